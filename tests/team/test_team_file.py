import json
from pathlib import Path

import pytest

from signoff.domain.errors import TeamError
from signoff.team.loader import EXAMPLE, find, load

TEAM = """\
models:
  cheap: {model: gpt-5-mini}
workers:
  billing:
    does: Issues refunds
    instructions: {file: billing.md}
    checks: [grounded]
    tools:
      - python: "shop:refund"
        effect: irreversible
        bind: {customer: context.user}
routes:
  - {match: refund, to: billing}
rules:
  - {name: small, tool: refund, when: "args.amount <= 50", then: confirm}
limits: {usd: 0.5}
"""
SHOP = """\
from pydantic import BaseModel
class Sales(BaseModel):
    total: float
def refund(customer: str, amount: float): ...
def report(): ...
"""
SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
CHECKS = "checks: [grounded]"
ISOLATION = f"url: 'http://127.0.0.1:9', public_key: 'ed25519:{'0' * 64}'"


@pytest.fixture
def write(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "billing.md").write_bytes("Be kind, señor.\r\n".encode("utf-16"))
    (tmp_path / "sales.json").write_text(json.dumps(SCHEMA))

    def write(text=TEAM, encoding="utf-8"):
        (tmp_path / "team.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "team.yaml"

    return write


def problems(path):
    with pytest.raises(TeamError) as raised:
        load(path)
    return [line.removeprefix(f"{path}:") for line in str(raised.value).splitlines()]


def test_the_example_loads_without_warnings():
    loaded = load(EXAMPLE)
    assert {"search_documents", "query_tables", "refund"} <= {name for tools in loaded.tools.values() for name in tools}
    assert loaded.warnings == []


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_team_loads_however_an_editor_saved_it(write, encoding, newline):
    path = write(TEAM.replace("\n", newline), encoding)
    loaded = load(path)
    assert loaded.team.path == path
    assert loaded.team.workers["billing"].instructions == "Be kind, señor.\n"
    assert loaded.tools["billing"]["refund"].bind == {"customer": "user"}
    assert loaded.guessed is None


@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ("    does:", "\tdoes:", 5, "Use spaces"),
        ("does: ", "does:\xa0", 5, "non-breaking"),
        ("models:", "```yaml\nmodels:", 1, "Markdown code fence"),
        ("Issues refunds", "Issues: refunds", 5, "in quotes"),
        ("Issues refunds", "!urgent refunds", 5, "Quote the text"),
        ("{usd: 0.5}", "{usd: 0.5", 16, "Close the bracket"),
        (CHECKS, "does: Again", 7, "already given on line 5"),
        ("match: refund", r'match: "\d+\."', 13, "single quotes"),
        ("match: refund", r'match: "\brefund"', 13, "backspace"),
        ("workers:", "wokers:", 3, "Did you mean `workers`?"),
        ("does:", "dose:", 5, "Did you mean `does`?"),
        ("    does: Issues refunds\n", "", 4, "`does` is missing"),
        ("does: Issues refunds", "does:", 5, "is empty"),
        ("{file:", "{fil:", 6, "Did you mean `file`?"),
        ("effect:", "efect:", 10, "Did you mean `effect`?"),
        ("- python:", "- pyton:", 9, "Did you mean `python`?"),
        ("[grounded]", "[gronded]", 7, "Did you mean `grounded`?"),
        ("[grounded]", "{a: b}", 7, "must be a list"),
        (CHECKS, "limits: {usd: 1}", 7, "Indent it less"),
        ("then: confirm", "then: Confirm", 15, "Did you mean `confirm`?"),
        ("usd: 0.5", "usd: $5", 16, "must be a number"),
        ("usd: 0.5", "usd: -1", 16, "greater than or equal to 0"),
        ("to: billing", "to: biling", 13, "Did you mean `billing`?"),
        ("match: refund", "match: '(refund'", 13, "not a regular expression"),
        ("tool: refund", "tool: refunds", 15, "Did you mean `refund`?"),
        ("<= 50", "<=", 15, "The condition of `small`"),
        ("args.amount", "arg.amount", 15, "args"),
        ("args.amount", "args.amuont", 15, "no argument of refund. Did you mean `amount`?"),
        ("then: confirm", "then: pause, at: answer", 15, "Remove `tool` or `at`"),
        ("rules:", "rules:\n  - {name: small, then: log}", 16, "Two rules are called `small`"),
        ("usd: 0.5", "usd: true", 16, "must be a number"),
        ("usd: 0.5", "seconds: 1e10", 16, "less than or equal to 1000000"),
        ("usd: 0.5", "tokens: 99999999999999999999", 16, "less than or equal to"),
        ("limits: {usd: 0.5}", "escalate: {keywords: ['']}", 16, "is empty"),
        ("limits: {usd: 0.5}", r'tracing: {mask: "\bsecret"}', 16, "backspace"),
        (
            "limits:",
            "flows: {f: {steps: [{worker: billing, goal: '{item}', for_each: ''}]}}\nlimits:",
            16,
            "No earlier",
        ),
        ("billing.md", "biling.md", 6, "Did you mean `billing.md`?"),
        ("    tools:\n", "    tools:\n      - documents: nowhere\n", 9, "`nowhere` does not exist"),
        ("cheap:", "chaep:", 2, "Did you mean `cheap`?"),
        ("cheap:", "strong:", 1, "no `cheap` model"),
        ("workers:\n", "workers:\n  router: {does: x}\n", 4, "Rename the worker"),
        ("workers:\n", "workers:\n  my worker: {does: x}\n", 4, "cannot be a worker's name"),
        ("shop:refund", "shop.refund", 9, "`module:name`"),
        ("shop:refund", "shopp:refund", 9, "Did you mean `shop`?"),
        ("shop:refund", "shop:refnd", 9, "Did you mean `refund`?"),
        ("effect: irreversible", "effect: reversible", 10, "Add `undo"),
        ("{customer:", "{client:", 11, "no argument `client`"),
        ("routes:", "      - python: shop:refund\nroutes:", 12, "two tools called `refund`"),
        ("routes:", "      - python: shop:report\nroutes:", 12, "its own tool called `report`"),
        (CHECKS, "output: {type: objekt}", 7, "not a valid JSON Schema"),
        (CHECKS, "output: {total: number}", 7, "would accept anything"),
        (CHECKS, "output: {$ref: other.json}", 7, "none is fetched"),
        (CHECKS, "output: shop:refund", 7, "not a Pydantic model"),
        (CHECKS, "output: {file: billing.md}", 7, "not JSON"),
    ],
)
def test_a_mistake_is_named_once_with_its_line_and_fix(write, old, new, line, says):
    [problem] = problems(write(TEAM.replace(old, new)))
    assert problem.startswith(f"{line}: ")
    assert says in problem


def test_problems_of_different_kinds_are_listed_together_in_order(write):
    text = TEAM.replace("usd", "uds").replace("to: billing", "to: nobody").replace("billing.md", "gone.md")
    assert [problem.split(":")[0] for problem in problems(write(text))] == ["6", "13", "16"]


@pytest.mark.parametrize("secret", ["sk-proj-" + "Ab1" * 12, "gsk_" + "Ab1" * 12, "0f" * 16])
@pytest.mark.parametrize("entry", ["api_key: {}", "api_key_env: {}", "{}", "base_url: {}", "timeout: {}", "a: *{}"])
def test_a_pasted_secret_is_refused_and_not_shown(write, entry, secret):
    [problem] = problems(write(TEAM.replace("gpt-5-mini", "m, " + entry.format(secret))))
    assert secret[-12:] not in problem


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "a mapping"),
        ("#" * 1_000_001, "1,000,000 bytes"),
        ("a: " + "[" * 60 + "]" * 60, "50 deep"),
        ("- " * 5000, "50 deep"),
        ("a: &a [*a]", "50 deep"),
        ("a: &a {<<: *a}", "50 deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "100,000 values"),
    ],
    ids=["empty", "large", "deep", "very deep", "circular", "circular merge", "aliases"],
)
def test_a_file_that_is_empty_or_past_a_limit_is_refused(write, text, says):
    [problem] = problems(write(text))
    assert says in problem


def test_merges_dates_and_empty_sections_are_read_as_meant(write):
    text = "workers:\n  a: &a {does: x, examples: [no, 2026-01-31]}\n  b: {<<: *a, does: y}\nroutes:\n"
    worker = load(write(text)).team.workers["b"]
    assert (worker.does, worker.examples) == ("y", ["no", "2026-01-31"])


@pytest.mark.parametrize("output", ["shop:Sales", "{file: sales.json}", json.dumps(SCHEMA)])
def test_an_output_becomes_a_schema_and_a_check(write, output):
    loaded = load(write(TEAM.replace(CHECKS, f"output: {output}")))
    assert loaded.team.workers["billing"].output == SCHEMA
    assert loaded.outputs["billing"]({"total": 3}) == {"total": 3}
    with pytest.raises(ValueError, match="total"):
        loaded.outputs["billing"]({"total": "many"})
    with pytest.raises(ValueError, match="NaN"):
        loaded.outputs["billing"]({"total": float("nan")})


@pytest.mark.parametrize(("key", "model"), [("set", "gpt-6-luna"), ("", "embedded")])
def test_a_team_without_models_is_told_which_it_got(write, monkeypatch, key, model):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    loaded = load(write("workers: {a: {does: x}}"))
    assert loaded.team.model("cheap").model == model
    assert model in loaded.guessed


def test_a_tool_with_no_stated_effect_is_irreversible_and_warned_of(write):
    loaded = load(write(TEAM.replace("        effect: irreversible\n", "")))
    assert loaded.tools["billing"]["refund"].effect == "irreversible"
    assert "effect: read" in loaded.warnings[0]


def test_the_given_team_wins_over_the_local_one_and_that_over_the_example(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find(None) == EXAMPLE
    write()
    assert find(None) == Path("team.yaml")
    assert find(EXAMPLE.parent) == find(str(EXAMPLE)) == EXAMPLE
    with pytest.raises(TeamError, match=r"Did you mean team\.yaml"):
        find("team.yml")


@pytest.mark.parametrize(
    ("reviewer", "warning"),
    [("gpt-5", "models of one family"), ("gpt-5-mini", "a person will"), ("claude-haiku-4-5", "")],
)
def test_a_reviewer_that_is_not_independent_is_warned_of(shop, reviewer, warning):
    workers = {"writer": {"does": "Writes", "review": {"rubric": "Is polite."}}}
    warnings = load(shop.team(models={"cheap": "gpt-5-mini", "reviewer": reviewer}, workers=workers)).warnings
    assert [warning in line for line in warnings] == ([True] if warning else [])


def test_a_rule_may_read_bound_arguments_and_quote_any_text(write):
    when = "args.amount > 5 && args.customer != 'args.x answer' && args.size() == 2 // was args.total"
    assert load(write(TEAM.replace("args.amount <= 50", when))).warnings == []


@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ('tool: refund, when: "args.amount', 'when: "args.amuont', 15, "no argument of any tool"),
        ("then: confirm", "then: confirm, owner: ann", 15, "Write `then: pause`"),
        ("args.amount <= 50", "answer.contains('x')", 15, "Write `at: answer`"),
        ("tool: refund", "at: answer", 15, "Write `at: call`"),
        ("rules:", "rules:\n  - {name: a, at: answer, then: allow}", 15, "overrules no check"),
        (CHECKS, "review: {strictness: strict}", 7, "Add a `rubric`"),
        ("limits: {usd: 0.5}", "thresholds: [{usd: 1, then: allow}]", 16, "only tightens"),
        ("workers:", "  strong: {model: embedded, headers: {X-A: b}}\nworkers:", 3, "no use for `headers`"),
        ("mini}", "mini, fallback: b}\n  b: {model: m, fallback: c}\n  c: n", 3, "never tried"),
        ("limits:", f"isolation: {{{ISOLATION}, token_env: UNSET}}\nlimits:", 16, "`token_env` names is not set"),
    ],
)
def test_a_key_that_would_do_nothing_is_warned_of(write, old, new, line, says):
    [warning] = load(write(TEAM.replace(old, new))).warnings
    assert f"team.yaml:{line}: " in warning and says in warning


def test_an_amount_to_escalate_that_no_tool_takes_is_warned_of(write):
    assert load(write(TEAM + "escalate: {amount: 5}")).warnings == []
    [warning] = load(write("workers: {a: {does: x}}\nescalate: {amount: 5}")).warnings
    assert "No tool has an argument `amount`" in warning


def test_a_team_is_the_same_by_any_way_to_its_file(write, tmp_path):
    (tmp_path / "below").mkdir()
    assert load(write()).team.path == load(tmp_path / "below/../team.yaml").team.path


def test_an_emoji_as_json_writes_it_is_one_character(write):
    text = json.dumps({"workers": {"a": {"does": "Greets \N{WAVING HAND SIGN}"}}})
    assert load(write(text)).team.workers["a"].does == "Greets \N{WAVING HAND SIGN}"


def test_a_condition_written_as_in_python_is_told_the_operators(write):
    [problem] = problems(write(TEAM.replace("<= 50", "<= 50 and args.amount > 0")))
    assert "CEL writes `&&`" in problem


def test_documents_that_hold_nothing_to_search_are_warned_of(write, tmp_path):
    (tmp_path / "sales.csv").write_text("total\n1\n")
    team = "workers: {a: {does: Things, tools: [{documents: '%s'}]}}"
    [warning] = load(write(team % "sales.csv")).warnings
    assert "`sales.csv` holds nothing to search" in warning and "use `tables`" in warning
    assert load(write(team % ".")).warnings == []
    assert "cannot be a pattern" in problems(write(team % "*.md"))[0]
