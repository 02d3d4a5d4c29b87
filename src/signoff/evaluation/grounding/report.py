"""The figures for each setting, as JSON, in words and as a page with plots."""

from collections import Counter
from collections.abc import Mapping, Sequence

from signoff.domain.contracts import Json, Judge
from signoff.evaluation.grounding.labelled import Labelled
from signoff.evaluation.grounding.running import SETTINGS, Fate
from signoff.evaluation.trials.page import render
from signoff.policies.measures import keeping

Played = Sequence[tuple[Labelled, Mapping[Judge, Fate]]]
MEASURES = {
    "recall": "Recall: unsupported answers sent back",
    "unsupported_to_a_person": "Unsupported answers left to a person",
    "false_alarms": "False alarms: supported answers sent back",
    "supported_to_a_person": "Supported answers left to a person",
    "judged": "Answers sent to the judge",
    "usd_per_1000": "Dollars for 1,000 answers",
}
HELD_ONLY = (
    "These are only the answers that review held, and an approver may withhold one for another reason than its "
    "sources. The figures do not hold for all of the team's answers."
)
NO_JUDGE = (
    "The team has no model that can judge, so only code was measured. "
    "Add `reviewer` under `models`: another model than the worker's."
)

_BODY = """<title>Grounding on {{ found.answers }} answers</title>
<h1>Grounding, by the setting of <code>judge</code></h1>
<p>{{ heading }}</p>
{% for title, top, rows in plots %}
<h2>{{ title }}</h2>
<table>{% for setting, text, at in rows %}
<tr><th scope="row" style="width: 5rem">{{ setting }}</th><td style="width: 28%">{{ text }}</td><td>{% if at %}
<svg height="14" aria-hidden="true" style="color: var(--first)">
  <line x1="0" x2="100%" y1="7" y2="7" stroke="var(--line)" stroke-width="14"/>
  <line x1="{{ at[1] }}%" x2="{{ at[2] }}%" y1="7" y2="7" stroke="currentColor" stroke-width="3"/>
  <circle cx="{{ at[0] }}%" cy="7" r="6"/>
</svg>{% endif %}</td></tr>{% endfor %}
<tr><td colspan="2" style="border: 0"></td><td style="border: 0; padding-top: 0">
<small style="display: flex; justify-content: space-between"><span>0</span>{{ top }}</small></td></tr>
</table>
{% endfor %}
<ul>{% for note in found.notes %}<li>{{ note }}</li>{% endfor %}</ul>
"""


def report(played: Played, judges: Sequence[str], notes: Sequence[str]) -> Json:
    """With no `judges`, a setting that needs one has only the shares that it would send up."""
    settings = {setting: _figures([(one.wrong, its[setting]) for one, its in played]) for setting in SETTINGS}
    failed = Counter(its["always"].findings[-1] for _, its in played if judges and its["always"].no_verdict)
    for setting in () if judges else SETTINGS[1:]:
        settings[setting] = {name: one if "judged" in name else None for name, one in settings[setting].items()}
    return {
        "judges": list(judges),
        "answers": len(played),
        "unsupported": sum(one.wrong for one, _ in played),
        "settings": settings,
        "notes": [*notes, *(f"On {count} left to a person, {why.rstrip('.')}." for why, count in failed.items())],
        "each": [
            {"id": one.id, "label": "unsupported" if one.wrong else "supported"}
            | {setting: its[setting]._asdict() for setting in (SETTINGS if judges else SETTINGS[:1])}
            for one, its in played
        ],
    }


def _figures(fates: Sequence[tuple[bool, Fate]]) -> Json:
    every, wrong, right = ([fate for its, fate in fates if its in kinds] for kinds in ((0, 1), (1,), (0,)))
    costs = [1000 * fate.usd for fate in every if fate.usd is not None]
    return {
        "recall": _share([fate.outcome == "sent_back" for fate in wrong]),
        "unsupported_to_a_person": _share([fate.outcome == "to_a_person" for fate in wrong]),
        "false_alarms": _share([fate.outcome == "sent_back" for fate in right]),
        "supported_to_a_person": _share([fate.outcome == "to_a_person" for fate in right]),
        "judged": _share([fate.judged for fate in every]),
        "unsupported_judged": _share([fate.judged for fate in wrong]),
        "supported_judged": _share([fate.judged for fate in right]),
        "usd_per_1000": _figure(keeping.mean(costs)) if len(costs) == len(every) > 1 else None,
    }


def _share(hits: Sequence[bool]) -> Json | None:
    return {"count": sum(hits), "of": len(hits)} | _figure(keeping.share(sum(hits), len(hits))) if hits else None


def _figure(interval: keeping.Interval) -> Json:
    return {"value": round(interval[0], 6), "interval": [round(end, 6) for end in interval[1:]]}


def heading(found: Json) -> str:
    judged = f", judged by {' and '.join(found['judges'])}" if found["judges"] else ""
    return (
        f"Answers: {found['answers']}, of which {found['unsupported']} unsupported{judged}. In brackets: 95% intervals."
    )


def cell(figure: Json | None) -> str:
    if not figure:
        return "-"
    value, (low, high) = figure["value"], figure["interval"]
    if "count" in figure:
        return f"{value:.0%} ({100 * low:.0f}-{100 * high:.0f})"
    return f"${value:.2f} ({low:.2f}-{high:.2f})" if high else "$0"


def page(found: Json) -> str:
    plots = []
    for name, title in MEASURES.items():
        figures = {setting: own[name] for setting, own in found["settings"].items()}
        top = max((one["interval"][1] for one in figures.values() if one), default=0) if "usd" in name else 1
        rows = [
            (setting, cell(one), one and [round(100 * at / (top or 1), 2) for at in (one["value"], *one["interval"])])
            for setting, one in figures.items()
        ]
        plots.append((title, f"${top or 1:.2f}" if "usd" in name else "100%", rows))
    return render(_BODY, found=found, heading=heading(found), plots=plots)
