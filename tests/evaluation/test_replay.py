"""`signoff replay`: what a team would have said about recorded conversations."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from signoff.cli import app
from signoff.policies.review import cel

AIRLINE = Path(__file__).parents[2] / "benchmarks" / "airline" / "team.yaml"
AGENT = {"does": "Helps", "tools": [{"python": "absent:lookup", "effect": "read"}, {"tables": "absent.csv"}]}


def user(content):
    return {"role": "user", "content": content}


def says(content):
    return {"role": "assistant", "content": content}


def calls(tool, call_id="c", **args):
    made = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
    return {"role": "assistant", "content": None, "tool_calls": [made]}


def gives(value, call_id="c"):
    return {"role": "tool", "tool_call_id": call_id, "content": value if isinstance(value, str) else json.dumps(value)}


def rule(when, then="deny", **more):
    return {"name": "r", "when": when, "then": then, **more}


@pytest.fixture
def replay(tmp_path):
    def run(content, *options, team=None, worker=AGENT, **sections):
        (tmp_path / "team.yaml").write_text(json.dumps({"workers": {"agent": worker}, **sections}))
        (tmp_path / "log.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
        args = ["replay", str(tmp_path / "log.jsonl"), "--team", str(team or tmp_path / "team.yaml"), *options]
        return CliRunner().invoke(app, args, catch_exceptions=False)

    return run


@pytest.fixture
def found(replay):
    def run(*messages, line=None, **team):
        result = replay(json.dumps({"id": "a", "messages": messages, **(line or {})}), "--json", **team)
        assert result.exit_code == 0, result.stderr
        return [(one["index"], one["rule"], one["level"]) for one in json.loads(result.stdout)["findings"]]

    return run


def test_a_tool_that_is_not_declared_as_read_waits_for_a_person(replay):
    line = {"id": 7, "messages": [calls("lookup"), calls("query_tables"), calls("refund")]}
    finding = {"rule": "irreversible", "level": "pause", "message": "refund cannot be undone"}
    assert json.loads(replay(json.dumps(line), "--json").stdout) == {
        "id": 7,
        "findings": [finding | {"index": 2, "tool": "refund"}],
    }


def test_a_rule_sees_only_what_succeeded_before_its_call(found):
    unchecked = rule("!results.exists(r, r.result.paid)", tool="refund")
    messages = [calls("lookup"), gives("Error: no such order"), calls("refund"), gives({"error": "no"})]
    messages += [calls("lookup"), gives({"paid": True}), calls("refund")]
    assert found(*messages, rules=[unchecked]) == [(2, "r", "deny"), (6, "irreversible", "pause")]


def test_totals_add_up_by_turn_and_by_thread_without_failed_calls(found):
    rules = [rule(f"totals.{span}.refund.amount > 500", name=span) for span in ("run", "thread")]
    refund = calls("refund", amount=300)
    messages = [user("a"), refund, gives("Error: down"), refund, gives("ok"), user("b"), refund, gives("ok"), refund]
    denied = [one[:2] for one in found(*messages, rules=rules) if one[2] == "deny"]
    assert denied == [(6, "thread"), (8, "run"), (8, "thread")]


def test_calls_in_one_message_get_their_own_results_though_ids_repeat(found):
    both = {"role": "assistant", "tool_calls": [calls("lookup", n=n)["tool_calls"][0] for n in (1, 2)]}
    legacy = {"role": "assistant", "function_call": {"name": "lookup", "arguments": '{"n": 3}'}}
    messages = [calls("lookup", n=0), both, gives(1), gives(2), legacy]
    messages += [{"role": "function", "name": "lookup", "content": "3"}, says("Hello")]
    paired = rule("size(results) == 3 && results.all(r, r.args.n == r.result)", "log", at="answer")
    assert found(*messages, rules=[paired]) == [(6, "r", "log")]


def test_a_rule_sees_the_context_the_time_and_a_message_in_parts(found):
    asked = user([{"type": "image_url", "image_url": {"url": "x"}}, {"type": "text", "text": "yes"}])
    when = 'message == "yes" && context.user == args.who && now == timestamp("2024-05-15T20:00:00Z")'
    line = {"context": {"user": "ann"}, "now": "2024-05-15T15:00:00-05:00"}
    worker = {"does": "Helps", "tools": [{"python": "absent:refund", "bind": {"who": "context.user"}}]}
    assert found(asked, calls("refund"), rules=[rule(when, "allow")], line=line, worker=worker) == [(1, "r", "allow")]


def test_arguments_that_are_not_json_and_rules_that_fail_are_never_a_pass(found):
    garbled = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "lookup", "arguments": "{oops"}}]}
    findings = found(garbled, calls("lookup"), rules=[rule("args.amount > 5")])
    assert findings == [(0, "arguments", "deny"), (1, "r", "pause")]


def test_a_threshold_counts_repeats_within_a_turn(found):
    messages = [user("a"), calls("lookup"), user("b"), calls("lookup"), calls("lookup")]
    assert found(*messages, thresholds=[{"repeats": 2, "then": "deny"}]) == [(4, "threshold-repeats", "deny")]


def test_an_answer_is_grounded_in_instructions_and_earlier_results_only(found):
    messages = [{"role": "developer", "content": "A bag costs $35."}, says("A bag costs $35."), says("It is $178.")]
    messages += [calls("lookup"), gives({"total": 412}), says("The total is $412.")]
    assert found(*messages, worker=AGENT | {"checks": ["grounded"]}) == [(2, "grounded", "deny")]


def test_own_checks_are_replayed_unless_they_run_code(replay, tmp_path):
    checks = [{"name": "short", "cel": "size(answer) < 3"}, {"schema": {"type": "object"}}]
    checks += [{"python": "absent:check"}, {"command": f"touch {tmp_path / 'ran'}"}]
    result = replay(json.dumps({"messages": [says("Hello")]}), "--json", worker=AGENT | {"checks": checks})
    assert [one["rule"] for one in json.loads(result.stdout)["findings"]] == ["short", "schema"]
    assert "not replayed: absent:check, touch" in result.stderr
    assert not (tmp_path / "ran").exists()


LINES = [{"id": name, "messages": [user("a\u2028b")]} for name in ("é", "b")]
TEXT = "\n".join(json.dumps(line, ensure_ascii=False) for line in LINES)


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n \r\n"), json.dumps(LINES, indent=2)],
    ids=["bom", "utf-16", "crlf-and-blank", "array"],
)
def test_files_are_read_as_people_save_them(replay, content):
    assert [json.loads(line)["id"] for line in replay(content, "--json").stdout.splitlines()] == ["é", "b"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [("{oops", "is not JSON"), ('{"id": 1}', "`messages` is missing"), ('{"messages": [{}]}', "`messages[0].role`")],
)
def test_a_bad_line_is_named_by_number(replay, bad, cause):
    result = replay(f"{TEXT}\n\n{bad}\n", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Line 4 of" in result.stderr
    assert cause in result.stderr


def test_an_unknown_worker_and_a_broken_rule_are_refused(replay):
    assert "Choose with --worker: agent" in replay(TEXT, "--worker", "agnet").stderr
    assert "Did you mean `args`" in replay(TEXT, rules=[rule("arg.amount > 1")]).stderr


def test_the_report_sums_up_by_rule_and_names_rules_that_never_matched(replay):
    line = json.dumps({"id": "a", "messages": [calls("refund"), calls("refund", amount=1)]})
    report = replay(line, rules=[rule("true", message="No."), rule("true", name="typo", tool="refnud")]).stdout
    assert "message 1, refund: deny (r): No." in report
    assert ["r", "deny", "2", "1"] in [row.split() for row in report.splitlines()]
    assert "Never matched: typo." in report


@pytest.mark.parametrize(("cabin", "denied"), [("economy", True), ("business", False)])
def test_the_airline_cancels_by_the_newest_state_of_the_reservation(found, cabin, denied):
    booked = {"reservation_id": "A", "created_at": "2024-05-01T10:00:00", "insurance": "no", "flights": []}
    states = [booked | {"cabin": "economy"}, booked | {"cabin": cabin}, booked | {"reservation_id": "B"}]
    messages = [one for state in states for one in (calls("get_reservation_details"), gives(state))]
    findings = found(*messages, calls("cancel_reservation", reservation_id="A"), team=AIRLINE)
    assert findings == [(6, "confirm-changes", "confirm"), *[(6, "not-cancellable", "deny")] * denied]


@pytest.mark.parametrize(
    "condition",
    ["a.price + 1 == 3.5", "a.count * 0.5 == 1.5", 'a.all[0] + a.price > 3 && a.id == "no 1"', "max(0, a.count) == 3"],
)
def test_conditions_mix_whole_numbers_and_decimals(condition):
    assert cel.holds(condition, lambda _: {"price": 2.5, "count": 3, "all": [1], "id": "no 1"}, ["a"])


def test_a_count_times_a_decimal_is_explained():
    with pytest.raises(cel.Undecided, match=r"double\(size"):
        cel.holds("size([1]) * 1.5 > 1", lambda _: None, [])
