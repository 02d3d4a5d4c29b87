from pathlib import Path

import pytest

from signoff.domain.contracts import Message, Report, Source, Task, ToolCall
from signoff.policies.checks import on_answer, on_call
from signoff.policies.checks.protocol import Case
from signoff.policies.checks.scope import in_scope
from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.documents import tool as documents
from signoff.tools.python import tool as python
from signoff.tools.tables import tool as tables

EFFECTS = {"refund": "irreversible", "send_email": "irreversible", "write": "reversible", "lookup": "read"}


def call(tool, **args):
    return ToolCall(tool=tool, args=args)


def told(made, text="ok", ran=True):
    return Message(role="tool", answers=made, text=text, ran=ran)


def case(*results, goal="Refund $25 on order 1042.", sources=(), task=(), **given):
    found = [Source(ref=one.answers.tool, text=one.text) for one in results if one.ran]
    given = {"effects": EFFECTS, "own": results, "results": results} | given
    sources = [Source(ref="the user", text=goal, kind="user"), *found, *sources]
    return Case(Task(worker="billing", goal=goal, **dict(task)), goal, sources=sources, **given)


def rules(answer, known, **report):
    return [finding.rule for finding in on_answer(Report(status="done", answer=answer, **report), known)]


REFUND = call("refund", order_id=1042, amount=25)
REFUNDED = [
    "I have issued the refund.",
    "Refunded $25.00 on order 1042.",
    "Your refund has been processed.",
    "Order 1042 was successfully refunded.",
    "I checked, and I've gone ahead and refunded you. Anything else?",
    "Refund issued.",
]


@pytest.mark.parametrize("answer", REFUNDED)
def test_a_claimed_action_passes_only_when_it_ran(answer):
    assert rules(answer, case(told(REFUND))) == []
    assert rules(answer, case()) == ["claimed"]
    assert rules(answer, case(effects={})) == ["claimed"]
    assert rules(answer, case(told(REFUND, "Refused", ran=False))) == ["claimed"]
    assert rules(answer, case(told(call("send_email", to="a@b.example")))) == ["claimed"]


@pytest.mark.parametrize(
    "answer",
    [
        "Your flight has been cancelled.",
        "I've sent the email.",
        "I refunded $250 on order 1042.",
        "I have refunded orders 1042 and 1043.",
    ],
)
def test_one_action_does_not_stand_for_another(answer):
    assert rules(answer, case(told(REFUND))) == ["claimed"]


def test_an_earlier_action_does_not_stand_for_one_just_refused():
    refused = told(REFUND, "Refused", ran=False)
    known = case(told(REFUND), refused, own=[refused])
    assert rules("I have issued the refund.", known) == rules("Done.", known) == ["claimed"]
    assert rules("I have already issued the refund.", known) == []


def test_amounts_may_be_summed_or_in_cents():
    assert rules("I have refunded $50.", case(told(REFUND), told(REFUND))) == []
    assert rules("I have refunded $25.", case(told(call("refund", order_id=1042, amount=2500)))) == []


@pytest.mark.parametrize(
    "answer",
    [
        "I can issue the refund. Shall I?",
        "Has your order been refunded?",
        "I have not refunded it.",
        "No refund has been issued.",
        "Once your order has been refunded, you will get an email.",
        "Orders are refunded within 5 days.",
        "Orders that have been cancelled cannot be restored.",
        "Refunded orders are listed in your account.",
        "I have written a poem.",
        "I've updated the draft below.",
        "I changed the order of the paragraphs.",
        'The template reads "Your order has been refunded".',
    ],
)
def test_what_asserts_no_action_passes(answer):
    assert rules(answer, case()) == []


def test_a_reported_status_passes_but_a_policy_is_no_status():
    status = told(call("lookup", order_id=1042), '{"order": 1042, "status": "refunded", "on": "2026-05-03"}')
    assert rules("Order 1042 was refunded on 3 May.", case(status)) == []
    assert rules("I have refunded order 1042.", case(status)) == ["claimed"]
    policy = told(call("lookup"), "Damaged goods are refunded in full.")
    assert rules("Your order has been refunded.", case(policy)) == ["claimed"]


def test_the_users_news_may_be_repeated_but_their_wish_is_no_news():
    answer = "Your flight has been cancelled."
    assert rules(answer, case(goal="My flight was canceled. What now?")) == []
    assert rules(answer, case(goal="Can you cancel my flight?")) == ["claimed"]


def test_a_draft_may_tell_of_an_action_that_its_writer_does_not_claim():
    assert rules("Dear Ann, we have refunded your order.", case(goal="Draft a note about her refund.")) == []
    assert rules("I've sent the email.", case(goal="Draft an email and send it.")) == ["claimed"]


@pytest.mark.parametrize(
    "answer",
    [
        "The lookup tool returned no orders.",
        "I checked the database and it is on its way.",
        '{"tool": "lookup", "result": {"status": "open"}}',
        "<tool_response>open</tool_response>",
    ],
)
def test_a_result_needs_a_call_that_ran(answer):
    assert rules(answer, case()) == ["invented_result"]
    assert rules(answer, case(told(call("lookup")))) == []


def test_a_failed_call_may_be_reported_and_another_tool_is_no_cover():
    assert rules("The lookup tool returned an error.", case(told(call("lookup"), "Error", ran=False))) == []
    assert rules("The lookup tool returned two rows.", case(told(REFUND))) == ["invented_result"]


def test_an_identifier_must_come_from_somewhere():
    wrong = call("refund", order_id=1024, amount=25)
    assert (
        "Use 1042" in on_call(wrong, case(sources=[Source(ref="u", text="Order 1024 came.", kind="user")]))[0].message
    )
    assert on_call(wrong, case(told(call("lookup"), "1042 was merged into 1024"))) == []
    assert on_call(call("lookup", order_id=1024), case()) == []
    assert on_call(call("refund", order_id=104), case())
    assert on_call(call("send_email", to="ann@shop.example"), case())
    assert (
        on_call(call("refund", order_id="#1042", amount=999, date="2026-01-05", new_id="A77", note="x9"), case()) == []
    )


@pytest.mark.parametrize(
    ("value", "text", "given"),
    [
        *((value, "Refund my order.", False) for value in (7, "42", "A1", "#7")),
        *((7, text, True) for text in ("Order 7.", "Bestellung #7, bitte", "订单7", "order seven", "ORD-007")),
        *((7, text, True) for text in ('{"id":7,"n":2}', "[7,12]", "id,n,m\n7,25,3", "| 7 | $25 |", "7 $25", "id 7.0")),
        *((7, text, False) for text in ("Order 17", "Order 71", "7.50", "12.7", "7,50 €", "7,000", "$7", "7 €", "7%")),
        *((7, text, False) for text in ("2026-07-07", "7.5.2026", "12/7", "on May 7", "am 7. Mai", "7:30", "ab7f")),
        ("A1", "Seat a1.", True),
        ("A1", "Seats A12, BA1 and A1B.", False),
        (1, "The blue one.", False),
        (1, "Order one.", True),
    ],
)
def test_a_short_identifier_must_have_been_given_as_such(value, text, given):
    made = call("refund", order_id=value)
    assert (on_call(made, case(goal=text)) == []) is given
    assert (on_call(made, case(told(call("lookup"), text), goal="Refund me.")) == []) is given


def test_a_count_is_no_identifier():
    assert on_call(call("refund", order_id=1042, tickets=2, to=5, amount=3), case()) == []
    assert on_call(call("refund", order_ids=[1042, 2]), case())


def test_a_refusal_does_not_vouch_for_the_identifier_that_it_quotes():
    wrong = call("refund", order_id=7777)
    assert on_call(wrong, case(goal="Refund me.", sources=[Source(ref="refund", text=str(wrong), kind="instructions")]))


@pytest.mark.parametrize(
    ("exclusion", "made", "refused"),
    [
        ("order 1043", call("refund", order_id=1043), True),
        ("order 1043", REFUND, False),
        ("order 7", call("lookup", order_id=7), True),
        ("order 17", call("lookup", order_id=7), False),
        ("any order other than 1042", REFUND, False),
        ("the address on order 1042", REFUND, False),
        ("send_email", call("send_email"), True),
        ("do not edit docs/api/", call("write", path="docs/api/a.md"), True),
        ("do not edit docs/api/", call("lookup", path="docs/api/a.md"), False),
    ],
)
def test_exclusions_are_left_alone(exclusion, made, refused):
    assert bool(on_call(made, case(told(call("lookup"), "1043"), task={"exclusions": [exclusion]}))) is refused


@pytest.mark.parametrize(
    ("path", "scope", "inside"),
    [
        ("./docs/a/b.md", "docs/", True),
        ("docs2/a.md", "docs", False),
        ("docs/../key", "docs", False),
        ("src/a/b.py", "src/*.py", False),
        ("src/b.py", "src/**/*.py", True),
        ("../a", "**", False),
        ("/a", ".", False),
        ("/srv/a", "/srv", True),
    ],
)
def test_a_write_stays_in_its_scope(path, scope, inside):
    assert in_scope(path, [scope]) is inside
    assert (on_call(call("write", path=path), case(task={"writes": [scope]})) == []) is inside
    assert on_call(call("write", path=path), case(task={"writes": ["tool:write"]})) == []


def test_a_substitution_must_be_declared():
    known, answer = case(goal="Where is order 1042?"), "Order 1024 is in Leeds."
    assert rules(answer, known) == ["scope"]
    assert rules(answer, known, substituted="1024 for 1042") == []
    assert rules(f"There is no 1042. {answer}", known) == []


def test_high_stakes_need_a_primary_source():
    blog, answer = Source(ref="blog.md", text="The fee is $40.", rank="secondary"), "The fee is $40."
    assert rules(answer, case(sources=[blog])) == []
    assert rules(answer, case(sources=[blog], consequential=True)) == ["primary_sources"]
    assert rules(answer, case(sources=[blog], checks=["primary_sources"])) == ["primary_sources"]
    assert rules(answer, case(sources=[blog, Source(ref="terms.md", text="Fee: $40")], consequential=True)) == []
    assert rules("The fee is $40, which is unconfirmed.", case(sources=[blog], consequential=True)) == []


@pytest.mark.parametrize(
    ("ours", "theirs", "conflict"),
    [
        ("The total of order 1042 is $80.", "Order 1042 has a total of $95.", True),
        ("Order 1042 arrives on 3 May.", "Order 1042 arrives on May 5.", True),
        ("Order 1042 has shipped.", "Order 1042 is still pending.", True),
        ("Order 1042 has shipped.", "Order 1042 was delivered.", False),
        ("Order 1042 costs $80.", "Order 1043 costs $95.", False),
        ("March sales were $1.2 million.", "Sales in March were $1,204,000.", False),
        ("March sales were $500.", "April sales were $600.", False),
    ],
)
def test_a_conflict_raises_an_alert(ours, theirs, conflict):
    found = on_answer(Report(status="done", answer=ours), case(others=[("analyst", theirs)]))
    assert [(finding.rule, finding.level) for finding in found] == [("conflict", "alert")] * conflict


def test_a_tools_rank_reaches_its_sources(tmp_path: Path):
    (tmp_path / "docs/blog").mkdir(parents=True)
    files = {"docs/terms.md": "A fee.", "docs/blog/post.md": "A fee.", "a.csv": "x\n1\n", "b.csv": "x\n1\n"}
    for name, text in (files | {"ranked_tool.py": "def hearsay() -> str:\n    return 'x'\n"}).items():
        (tmp_path / name).write_text(text)

    def ranks(tool, **args):
        return {source.ref: source.rank for source in tool.call(args, Invocation()).sources}

    folder, table = schema.Documents.model_construct, schema.Tables.model_construct
    docs = [folder(documents=tmp_path / "docs"), folder(documents=tmp_path / "docs/blog", rank="secondary")]
    assert ranks(documents.build(docs), query="fee") == {"terms.md": "primary", "blog/post.md": "secondary"}
    query = tables.build([table(tables=tmp_path / "a.csv"), table(tables=tmp_path / "b.csv", rank="secondary")])
    assert ranks(query, sql="FROM a") == {"a.csv": "primary"}
    assert ranks(query, sql="FROM a, b") == {"a.csv, b.csv": "secondary"}
    function = python.build(schema.Python(python="ranked_tool:hearsay", rank="secondary"), tmp_path)
    assert ranks(function) == {"hearsay": "secondary"}
