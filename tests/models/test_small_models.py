"""What code does for a small model. The model is scripted, and the encoder is the real one."""

import pytest
from endpoints import whole

import signoff
from signoff.testing import Script, call

GUIDE = """# Neutering
Spaying a cat costs 95 pounds.
# Health plan
The health plan is 19 pounds a month for a dog, and 14 for a cat.
"""


def clinic(shop, script, **sections):
    (shop.folder / "guide.md").write_text(GUIDE)
    (shop.folder / "pets.csv").write_text("Pet name,Weight,Order\nPepper,4.5,A1042\nMog,3,A1043\n")
    workers = {
        "desk": {"does": "Answers general questions", "tools": [{"documents": "guide.md"}], "checks": ["grounded"]},
        "records": {"does": "Looks things up", "tools": [{"tables": "pets.csv"}]},
        "billing": {"does": "Handles money", "tools": [{"python": "shop:refund"}]},
    }
    return shop.team(
        workers=workers, models={"cheap": {"model": "tiny", "base_url": script.url, "small": True}}, **sections
    )


@pytest.mark.parametrize(
    ("request_", "worker"),
    [
        ("How much is it to get my cat spayed?", "desk"),
        ("How much does Pepper weigh?", "records"),
        ("Refund order 1042", "billing"),
        ("Please refund 1042 for the pet Pepper", "billing"),
    ],
)
def test_with_no_examples_a_request_goes_to_the_worker_whose_data_is_nearest(shop, request_, worker):
    with Script(desk="Hm.", records="Hm.", billing=call("refund", order="1042", amount=1042)) as script:
        signoff.run(request_, clinic(shop, script))
    assert {request.agent for request in script.requests} == {worker}


def test_a_yes_is_held_back_when_the_search_found_nothing(shop):
    with Script(desk="Yes, we have parking.") as script:
        result = signoff.run("Do you have parking?", clinic(shop, script), worker="desk")
    assert "No passage matches" in script.requests[0].text and result["outcome"] == "refused"


def test_a_follow_up_does_not_ask_for_the_earlier_effect_again(shop):
    first, again = call("refund", order="1042", amount=20), call("refund", order="1043", amount=20)
    with Script(billing=[first, "Refunded 20.", again, "Refunded 20."]) as script:
        team = clinic(shop, script, rules=[{"name": "free", "then": "allow"}])
        for said in ("Refund 20 on order 1042", "Same for order 1043"):
            signoff.run(said, team, thread="t")
    assert script.requests[2].body["messages"][-1]["content"].strip() == "Same for order 1043"


def test_a_follow_up_is_searched_with_its_subject(shop):
    with Script(desk="The health plan is 19 pounds a month.") as script:
        for said in ("What does the health plan cost each month for a dog?", "And for a puppy?", "And for a cat?"):
            signoff.run(said, clinic(shop, script), thread="t")
    assert "14 for a cat" in script.requests[-1].text and "And for a cat?" in script.requests[-1].text


def test_a_small_model_is_no_reader_and_code_says_what_was_changed(shop):
    with Script(billing=[call("nothing")] * 3 + ["Das Geld ist unterwegs."], reader=[]) as script:
        result = signoff.run("Mein Geld, bitte", clinic(shop, script), worker="billing")
    assert {request.agent for request in script.requests} == {"billing"}
    assert result["answer"] == "Das Geld ist unterwegs.\n\nI have not made any change just now."


def test_an_endpoint_that_drops_tools_in_silence_gets_a_schema_from_then_on(shop):
    lines = [whole("Which order?", usage={"prompt_tokens": 20, "completion_tokens": 3})]
    lines += [call("lookup", order="1042"), "The total is 178."] * 2
    with Script(orders=lines) as script:
        team = shop.team(models={"cheap": {"model": "untooled", "base_url": script.url, "small": True}})
        results = [signoff.run("Total of order 1042?", team, worker="orders") for _ in range(2)]
    assert [(result["answer"], result["costs"][0]["calls"]) for result in results] == [
        ("The total is 178.", 3),
        ("The total is 178.", 2),
    ]
    assert ["tools" in request.body for request in script.requests] == [True, False, False, False, False]
