"""A trial's report in words, the same for the terminal and the page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from signoff.domain.contracts import Json
from signoff.policies.measures.keeping import FEWEST

_RELATIVE = ("cost_per_success", "latency")
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "success": ("success", "{:.1%}".format),
    "wrong_released": ("wrong answers released", "{:.1%}".format),
    "right_held_back": ("right answers held back", "{:.1%}".format),
    "escalations": ("escalations", "{:.1%}".format),
    "cost_per_success": ("cost per success", "${:,.6f}".format),
    "latency": ("mean latency", "{:,.2f} s".format),
    "usd": ("total cost", "${:,.6f}".format),
    "tokens": ("total tokens", "{:,}".format),
}


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    values: list[float | None]
    texts: list[str]


def names(found: Json) -> list[str]:
    """What to call the two arms."""
    if found["without"]:
        return ["with", "without"]
    files = [Path(team).name for team in found["teams"]]
    return files if files[0] != files[1] else list(found["teams"])


def verdict(found: Json) -> str:
    first, other = names(found)
    subject = " and ".join(found["without"]) or f"{first} over {other}"
    words = {
        "keep": f"Keep {subject}.",
        "remove": f"Remove {subject}." if found["without"] else f"Remove {first}, and use {other}.",
        "inconclusive": f"Inconclusive on {subject}.",
    }
    return words[found["verdict"]]


def reason(found: Json) -> str:
    if found["verdict"] == "keep":
        return "The whole interval lies above zero, and the estimate reaches the rule."
    if found["verdict"] == "remove":
        return "Even the upper end of the interval falls short of the rule."
    if found["tasks_run"] < found["tasks"]:
        return "The trial has not finished."
    if found["tasks_run"] < FEWEST:
        return "There are too few tasks to tell."
    if not found["interval"]:
        return "The metric cannot be compared on these runs."
    return "These tasks neither show the gain that the rule asks for, nor rule it out."


def amount(found: Json, share: float, sign: str = "+") -> str:
    return f"{share * 100 + 0.0:{sign},.1f}" + ("%" if found["keep_if"]["metric"] in _RELATIVE else " points")


def facts(found: Json) -> list[tuple[str, str]]:
    rule = found["keep_if"]
    way = "rises" if rule["metric"] == "success" else "falls"
    lines = [("Rule", f"keep if {rule['metric']} {way} by at least {amount(found, rule['improves_by'], '')}")]
    if found["interval"]:
        estimate, low, high = (amount(found, share) for share in (found["improvement"], *found["interval"]))
        lines.append(("Gain", f"{estimate}, with a 95% interval from {low} to {high}"))
    tasks = f"{found['tasks_run']:,} of {found['tasks']:,} ran on both arms"
    if found["tasks_needed"]:
        tasks += f"; about {found['tasks_needed']:,} in all would likely settle it"
    return [*lines, ("Tasks", tasks), ("Trial", found["trial"])]


def rows(found: Json) -> list[Row]:
    table = []
    for key, (label, written) in _FIGURES.items():
        values = [arm[key] for arm in found["arms"]]
        missing = ["unknown" if arm["usd"] is None else "no success" for arm in found["arms"]]
        texts = [why if value is None else written(value) for value, why in zip(values, missing, strict=True)]
        table.append(Row(key, label, values, texts))
    return table
