import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signoff.domain.contracts import Source
from signoff.policies.grounding.assessment import assess
from signoff.policies.language.citing import claims

RETURNS = "Items can be returned within 30 days of delivery. Refunds take 2 weeks. Express shipping costs $45."
ORDERS = (
    "| item | price | status |\n| --- | --- | --- |\n| mug | 12.5 | sent |\n| lamp | 80 | sent |\n| rug | 141 | open |"
)
TESLA = "The alternating current motor was patented by Nikola Tesla, who had moved to New York to work for Edison."


def tool(text, ref="doc"):
    return Source(ref=ref, text=text)


def user(text):
    return Source(ref="user", text=text, kind="user")


def ungrounded(answer, sources, **options):
    return [fault for sentence in assess(answer, sources, **options).sentences for fault in sentence.faults]


def messages(answer, *sources):
    found = ungrounded(answer, [tool(source) if isinstance(source, str) else source for source in sources])
    return " ".join(found)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("total 1234.5", "The total is $1,234.50."),
        ("total 1234.5", "Die Summe beträgt 1.234,50 €."),
        ("total 1234.5", "Le total est de 1 234,50 €."),
        ("total 1234.5", "总额是1234.5元。"),
        ("price 25.0", "$25"),
        ("id,price\n7,250", "The price is 250."),
        ("1,12.5,2024-05-20", "On May 20."),
        ("flight HAT-069", "HAT069"),
        ("rate 0.12", "The rate is 12%."),
        ("rate .5", "The rate is 0.5."),
        ("two hundred and five seats", "205 seats"),
        ("sales 1234567.891", "Sales were $1.2 million."),
        ("sales 1.5e+06", "Sales were 1.5M."),
        ("sales 49412", "Sales were about 50,000."),
        ("mean 23.6667", "The mean is 23.67."),
        (RETURNS, "Items can be returned within thirty days."),
        (RETURNS, "Refunds take 14 days."),
        ("2024-05-20T15:00:00", "May 20th, 2024 at 3 PM"),
        ("2024-05-20 09:30:00", "20 May, 9:30 a.m."),
        ("May 20, 2024", "El 20 de mayo de 2024"),
        ("2024-05-20", "20.05.2024"),
        ("2025-03-04T17:30:00Z", "Am 04.03. um 17.30 Uhr."),
        ("2024-05-20", "5/20/24"),
        ("2024-05-20", "In 2024."),
        ("card credit_card_4421486", "Your card ends in 4421486."),
        ("flight hat069, booking 4OG6T3", "HAT069 is the flight of booking 4OG6T3."),
    ],
)
def test_a_figure_is_sourced_in_any_spelling(source, answer):
    assert not messages(answer, source)


@pytest.mark.parametrize(
    ("source", "answer", "named"),
    [
        (RETURNS, "Items can be returned within 45 days.", "45"),
        (RETURNS, "Items can be returned within 60 days.", "60"),
        (RETURNS, "Items can be returned within sixty days.", "sixty"),
        (RETURNS, "Items can be returned within 30 weeks.", "30"),
        (RETURNS, "Sie haben 60 Tage Zeit.", "60"),
        (RETURNS, "Would you like me to refund $900?", "900"),
        ("Return clothes in 30 days and phones in 15 days.", "Return clothes in 45 days.", "45"),
        ("Return within 30 days, in 2 boxes.", "Return within 60 days, in 2 boxes.", "60"),
        ("| n |\n| --- |\n| 5 |", "1", "1"),
        ("| item | n |\n| --- | --- |\n| mug | 5 |", "There is 1 mug.", "1"),
        ("total 1234.5", "The total is 1,243.50.", "1,243.50"),
        ("founded in 1987", "It was founded in 1990.", "1990"),
        ("due 2024-05-20", "It is due on May 21.", "May 21"),
        ("due 2024-05-20", "$20 is due.", "20"),
        ("leaves 15:00", "It leaves at 3 AM.", "3 AM"),
        ("flight HAT069", "Your flight is HAT096.", "HAT096"),
        ("flight HAT069", "Your flight is HAT06.", "HAT06"),
        ("write to help@shop.example", "Write to care@shop.example.", "care@shop.example"),
        (ORDERS, "The total is $243.50.", "243.50"),
    ],
)
def test_an_invented_figure_is_named(source, answer, named):
    assert named in messages(answer, source)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        (ORDERS, "The total is $233.50."),
        (ORDERS, "The average price is $77.83."),
        (ORDERS, "There are 3 items, and 2 were sent."),
        (ORDERS, "The rug costs $61 more than the lamp."),
        (ORDERS, "The rug is 60.4% of the total."),
        (json.dumps([{"price": 17}, {"price": 21}, {"price": 40}]), "The price of all 3 is $78."),
        ("Bake at 350°F.", "Bake at 350°F (175°C)."),
        ("price 35, quantity 4", "4 at $35 each is $140."),
        ("price $80, discount 15%", "With the 15% discount, the $80 price is $68."),
        ("march 200, april 250", "From 200 in March to 250 in April, up 25%."),
        ("Delivered 2024-05-20. Return within 30 days.", "Return it within 30 days of May 20, so by June 19."),
        ("departs 09:00, arrives 13:00", "It departs at 9 AM and arrives at 1 PM, 4 hours later."),
    ],
)
def test_a_figure_computed_from_sourced_ones_counts(source, answer):
    assert not messages(answer, source)


def test_many_numbers_do_not_excuse_an_invented_one():
    prices = [101, 113, 127, 139, 151, 163, 179, 191, 211, 223, 239, 251]
    listed = ", ".join(f"${price}" for price in prices)
    passed = [total for total in range(260, 460) if not messages(f"{listed}. The total is ${total}.", listed)]
    assert len(passed) <= 10


def test_the_user_and_the_instructions_are_sources():
    instructions = Source(ref="instructions", text="Offer the Gold plan at $19.", kind="instructions")
    assert not messages("The Gold plan is $19 from 3 March.", instructions, user("Can I start on March 3rd?"))


def test_a_date_may_move_only_as_the_user_asked():
    booking = "departs 2024-05-18"
    assert not messages("It departs on May 19.", booking, user("Move it to the next day."))
    assert "May 19" in messages("It departs on May 19.", booking, user("When is it?"))


def test_an_answer_may_name_its_source_but_takes_no_figure_from_the_name():
    source = tool(RETURNS, "staff-handbook.md:60")
    assert not messages("According to the Staff Handbook, 30 days.", source)
    assert "60" in messages("60 days.", source)


def test_numbering_is_no_claim():
    assert not messages("7. Items can be returned [4].\n8) Refunds take 2 weeks, see step 9.", RETURNS)


def test_a_quotation_must_be_word_for_word():
    assert not messages("It says “items can be returned … within 30 days of delivery”.", RETURNS)
    assert "quotation" in messages('It says "items can be returned within 30 days of shipping".', RETURNS)


@pytest.mark.parametrize(
    ("answer", "held"),
    [("Yes, we have parking for our patients.", True), ("No, there is no parking.", True), ("I found nothing.", False)],
)
def test_a_question_is_no_source_for_its_own_answer(answer, held):
    assert bool(ungrounded(answer, [user("Do you have parking?")], empty_handed=True)) is held


def test_a_yes_may_paraphrase_what_was_found():
    assert not messages("Yes, you can send your kettle back.", user("Can I send my kettle back?"), RETURNS)


def test_what_others_found_or_did_not_is_a_claim():
    assert messages("Independent laboratories found no asbestos or lead in the toys.", RETURNS)


@pytest.mark.parametrize(
    "answer",
    [
        "Marconi",
        "I think it was Marconi.",
        "The motor was patented by Guglielmo Marconi.",
        "George Westinghouse patented the motor.",
        "The device relies on superconducting magnets cooled with liquid helium.",
    ],
)
def test_an_invented_short_answer_is_held_back(answer):
    assert messages(answer, user("Who patented the motor?"), TESLA)


def test_a_name_must_be_in_the_table():
    table, question = "| name | spent |\n| --- | --- |\n| Helena Holý | 49.62 |", user("Who spent most?")
    assert not messages("The biggest buyer overall is Helena Holy.", question, table)
    assert "John" in messages("The biggest buyer overall is John Smith.", question, table)


def test_an_invented_passage_is_named_in_a_long_answer():
    invented = (
        "Loyalty members collect bonus points redeemable against weekend spa vouchers at partner hotels. "
        "Damaged furniture gets repaired overnight by certified carpenters visiting your home."
    )
    assert "Loyalty members" in messages(f"{RETURNS} {invented}", RETURNS)


@pytest.mark.parametrize(
    "answer",
    [
        "Tesla",
        "Yes.",
        "Nikola Tesla invented it.",
        "I could not find that in the handbook.",
        "The documents do not mention Marconi.",
        "You're welcome! Have a wonderful day.",
        "Which warehouse should handle the replacement parcel?",
        "Der Wechselstrommotor wurde von Nikola Tesla patentiert, der zuvor nach Amerika gezogen war.",
        "特斯拉",
        "",
    ],
)
def test_paraphrase_courtesy_and_translation_pass(answer):
    assert not messages(answer, TESLA)


def test_a_huge_source_and_answer_give_a_few_findings():
    table = "id,amount\n" + "\n".join(f"{n},{n}.25" for n in range(20_000))
    findings = ungrounded(" ".join(f"${n}.75," for n in range(3000)), [tool(table)])
    assert findings


def cited(answer, *sources):
    return [claim.sources for claim in claims(answer, sources)]


def test_each_sentence_cites_only_what_it_used():
    sources = tool(TESLA, "tesla"), tool(RETURNS, "returns"), tool(ORDERS, "orders"), user("Tesla? 30 days?")
    answer = "Tesla patented the motor. Returns are open for 30 days. Can I help with delivery?"
    assert cited(answer, *sources) == [("tesla",), ("returns",), ()]


@pytest.mark.parametrize(("answer", "ref"), [("Tesla", "tesla"), ("141", "orders"), ("$233.50", "orders")])
def test_a_bare_answer_gets_its_source(answer, ref):
    assert cited(answer, tool(RETURNS, "returns"), tool(TESLA, "tesla"), tool(ORDERS, "orders")) == [(ref,)]


def test_a_bare_yes_cites_the_source_closest_to_the_question():
    assert cited("Yes.", user("Can items be returned?"), tool(TESLA), tool(RETURNS, "returns")) == [("returns",)]


def test_not_finding_an_answer_cites_nothing():
    assert cited("I could not find anything on delivery.", tool(RETURNS)) == [()]


PIECES = [*'0129.,:-/ \n|$%"[]{}tİ²٣', "e+99", "00", "2024", "9" * 400, "May ", " days", " million", "one ", " total "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text()


@settings(derandomize=True, deadline=None, max_examples=300)
@given(TEXTS, TEXTS)
def test_any_text_is_judged_and_supports_itself(answer, source):
    assert 0 <= assess(answer, [tool(source), user(source)]).doubt <= 1
    assert all(claim.sources in ((), ("doc",)) for claim in claims(answer, [tool(source)]))
    assert not messages(f"x {answer}".replace("\n", " "), f"x {answer}".replace("\n", " "))


SHOP = json.dumps(
    {
        "name": "Harbour Cafe",
        "hours": {"Monday": "17:30-23:0", "Tuesday": "9:0-21:0", "Wednesday": "9:0-21:0"},
        "OutdoorSeating": False,
        "WiFi": None,
        "rating": 4.5,
        "review": "Great place.\nCr\u00e8me tarts are the best in the town, and it is easy to find a table for you.",
    }
)


@pytest.mark.parametrize(
    "answer",
    [
        "On Monday it is open from 5:30 PM to 11 PM.",
        "On Tuesday it is open 9-9 PM.",
        "It is open three days a week.",
        "Its rating is 4.5 out of 5.",
        'A review says "Crème tarts are the best in the town".',
    ],
)
def test_a_record_may_be_put_into_words(answer):
    assert not messages(answer, SHOP)


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        (RETURNS, "Items can be returned within 30 days.", "Items cannot be returned within 30 days."),
        ("Gift cards are not refundable.", "Gift cards are not refundable.", "Gift cards are refundable."),
        (RETURNS, "Refunds take 2 weeks.", "Refunds take 30 days."),
        (
            "Return clothes in 30 days and phones in 15 days.",
            "Return phones in 15 days and clothes in 30 days.",
            "Return phones in 30 days and clothes in 15 days.",
        ),
        (ORDERS, "The lamp has a price of 80.", "The lamp has a price of 141."),
        (SHOP, "Harbour Cafe has no outdoor seating.", "Harbour Cafe has outdoor seating."),
        (SHOP, "Harbour Cafe has a rating of 4.5.", "Harbour Cafe has WiFi."),
        (SHOP, "Hours on Tuesday: 9 AM to 9 PM.", "Hours on Monday to Wednesday: 9 AM to 9 PM."),
        (RETURNS, "Thank you! Items can be returned.", "Please note that I can have items collected by courier."),
        (RETURNS, "Items can be returned.", "Shall I book the free courier pickup that members get?"),
    ],
)
def test_what_code_cannot_settle_is_doubtful_and_not_sent_back(source, right, wrong):
    assert not assess(right, [tool(source)]).doubtful
    assert assess(wrong, [tool(source)]).doubtful
    assert assess(wrong, [tool(source)]).doubt > assess(right, [tool(source)]).doubt
    assert not messages(wrong, source)


def test_a_flipped_sentence_is_doubtful_in_a_long_answer_too():
    assert not assess(f"{RETURNS} {TESLA}", [tool(RETURNS), tool(TESLA)]).doubtful
    assert assess(f"{RETURNS} {TESLA}".replace("can be", "can't be"), [tool(RETURNS), tool(TESLA)]).doubtful


TERMS = """Our returns policy applies to all orders placed online. Opened software cannot be returned.
Furniture can be returned within 14 days, and electronics within 30 days. Pets are allowed in the store.
We ship to Canada and Mexico, but we do not ship to Brazil. Standard shipping costs $5 and express shipping costs $15.
The drug is safe for children. Revenue rose from 120 million in 2021 to 150 million in 2022.
The store opens at 9:00 and closes at 17:30. A receipt is required for every exchange."""
AMID = "Our returns policy applies to all orders placed online. {} A receipt is required for every exchange."


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("You can't return opened software.", "You can return opened software."),
        ("We ship to Canada.", "We don't ship to Canada."),
        ("Pets are allowed in the store.", "Pets are prohibited in the store."),
        ("The drug is safe for children.", "The drug is unsafe for children."),
        ("Electronics can be returned within 30 days.", "Electronics can be returned within 14 days."),
        ("It is $15 for express shipping.", "It is $5 for express shipping."),
        ("Revenue was 150 million in 2022.", "Revenue was 120 million in 2022."),
        ("The store closes at 5:30 PM.", "The store closes at 9:00."),
    ],
)
def test_a_reversed_or_swapped_sentence_is_doubtful_among_right_ones(right, wrong):
    assert not assess(AMID.format(right), [tool(TERMS)]).doubtful
    assert assess(AMID.format(wrong), [tool(TERMS)]).doubtful


def test_one_changed_word_makes_a_brief_answer_doubtful():
    assert assess("Our returns policy applies to all orders placed abroad.", [tool(TERMS)]).doubtful


@pytest.mark.parametrize(
    "sentence",
    [
        "Rückerstattungen dauern leider ziemlich lange.",
        "De bestelling is gisteren verzonden naar uw adres.",
        "Kadi za zawadi zinaweza kurudishwa wakati wowote.",
        "Подарочные карты подлежат возврату.",
        "退款需要很长时间。",
    ],
)
def test_another_language_is_doubtful_and_has_no_fault(sentence):
    for answer in (sentence, AMID.format(sentence)):
        assert assess(answer, [tool(TERMS)]).doubtful
        assert not messages(answer, TERMS)


def test_a_sentence_in_its_source_s_other_language_is_doubtful_unless_it_is_repeated_whole():
    source = "Kartu hadiah tidak dapat ditukar dengan uang."
    assert assess(source.replace("tidak ", ""), [tool(source)]).doubtful
    assert not assess(source, [tool(source)]).doubtful


def test_an_excused_example_is_still_doubtful():
    assert assess("Which items, e.g. #W0000000?", [tool(RETURNS)]).doubtful


def test_an_allowed_text_counts_as_sourced():
    answer = "Items can be returned with form RX2041."
    assert ungrounded(answer, [tool(RETURNS)])
    assert not ungrounded(answer, [tool(RETURNS)], allow=["RX2041"])


def test_every_sentence_has_its_own_doubt_and_faults():
    found = assess("Hello!\n1. Refunds take 2 weeks.\n2. Quote voucher ZX9917 at our Leeds depot.", [tool(RETURNS)])
    hello, refunds, voucher = found.sentences
    assert (hello.text, refunds.text) == ("Hello!", "Refunds take 2 weeks.")
    assert not refunds.faults and refunds.doubt < 0.1
    assert "ZX9917" in voucher.faults[0] and voucher.doubt > 0.5


def test_json_is_judged_value_by_value():
    found = assess('{"shipping": {"price": 99}, "notes": ["Refunds take 2 weeks."]}', [tool(RETURNS)])
    assert [(one.text, bool(one.faults)) for one in found.sentences] == [
        ("price: 99", True),
        ("notes: Refunds take 2 weeks.", False),
    ]


@pytest.mark.parametrize(
    ("answer", "sure"),
    [
        ("Your return is RX20417.", True),
        ("Items can be returned within 60 days.", True),
        ("The total for several parcels is $317.", False),
        ("Refunds are made by Barclays.", False),
    ],
)
def test_code_is_sure_only_of_what_no_reading_could_support(answer, sure):
    (sentence,) = assess(answer, [tool(RETURNS)]).sentences
    assert sentence.faults and sentence.sure is sure
