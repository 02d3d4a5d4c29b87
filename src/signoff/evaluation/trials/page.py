"""A trial's report as one HTML file, with no script and nothing to fetch."""

from jinja2 import Environment, StrictUndefined

from signoff.domain.contracts import Json
from signoff.evaluation.trials import wording

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --muted: light-dark(#5f6863, #9da8a3);
  --line: light-dark(#d5d7d0, #3a413e); --first: light-dark(#2a59b0, #8db4ff); }
body { max-width: 48rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere;
  background: light-dark(#f7f7f4, #111413); color: light-dark(#1a211e, #e8ecea); }
h1 { margin: 0; } h2 { font-size: 1.05rem; margin: 2rem 0 .5rem; }
.keep { color: light-dark(#146c46, #67d29d); } .remove { color: light-dark(#b02a2a, #ff9189); }
.inconclusive { color: light-dark(#8a5300, #f0bb5e); }
dl { display: grid; grid-template-columns: 4rem 1fr; } dd { margin: 0; } dt, small { color: var(--muted); }
svg { display: block; width: 100%; overflow: visible; fill: currentColor; font-size: 13px; text-anchor: middle; }
table { width: 100%; border-collapse: collapse; table-layout: fixed; font-variant-numeric: tabular-nums; }
th, td { padding: .45rem 1rem .45rem 0; text-align: left; border-bottom: 1px solid var(--line); }
tbody th { font-weight: normal; } tbody .judged th { font-weight: bold; }
</style>
"""
# The plots are laid out in percent, with no viewBox, so that their text keeps its size on any screen.
_BODY = """<title>{{ verdict }} Trial {{ found.trial }}</title>
<h1 class="{{ found.verdict }}">{{ verdict }}</h1>
<p>{{ reason }}</p>
<dl>{% for label, text in facts %}<dt>{{ label }}</dt><dd>{{ text }}</dd>{% endfor %}</dl>
{% if at %}
<h2>The gain and its 95% interval</h2>
<svg height="130" role="img" aria-label="The interval, against zero and the gain that the rule asks for">
  <line x1="0" x2="100%" y1="104" y2="104" stroke="var(--line)"/>
  <line x1="{{ at.zero }}%" x2="{{ at.zero }}%" y1="26" y2="110" stroke="currentColor"/>
  <text x="{{ at.zero }}%" y="125">no gain</text>
  <line x1="{{ at.rule }}%" x2="{{ at.rule }}%" y1="20" y2="104" stroke="currentColor" stroke-dasharray="4 4"/>
  <text x="{{ at.rule }}%" y="13">the rule: {{ amount(found.keep_if.improves_by) }}</text>
  <g class="{{ found.verdict }}" fill="currentColor">
    <line x1="{{ at.low }}%" x2="{{ at.high }}%" y1="64" y2="64" stroke="currentColor" stroke-width="4"/>
    <circle cx="{{ at.estimate }}%" cy="64" r="7"/>
    <text x="{{ at.estimate }}%" y="48" font-weight="bold">{{ amount(found.improvement) }}</text>
    <text x="{{ at.low }}%" dx="-6" y="68" text-anchor="end">{{ end(found.interval[0]) }}</text>
    <text x="{{ at.high }}%" dx="6" y="68" text-anchor="start">{{ end(found.interval[1]) }}</text>
  </g>
</svg>
<small>Further right is better.{% if found.interval[0] < -1 %} The plot is cut off at -100%.{% endif %}</small>
{% endif %}
<h2>The arms</h2>
<table>
<thead><tr><td></td>{% for name in names %}<th scope="col">{{ name }}</th>{% endfor %}</tr></thead>
<tbody>{% for row, widths in rows %}
<tr{% if row.key == found.keep_if.metric %} class="judged"{% endif %}><th scope="row">{{ row.label }}</th>
{% for width in widths %}<td>{{ row.texts[loop.index0] }}<svg height="8" aria-hidden="true">
  <rect width="100%" height="8" fill="var(--line)"/>
  <rect width="{{ width }}%" height="8" fill="var(--{{ loop.cycle('first', 'muted') }})"/></svg></td>{% endfor %}
</tr>{% endfor %}</tbody>
</table>
<p><small>A share's bar runs to 100%. The others run to the larger of the two figures.</small></p>
{% if found.limits %}
<h2>Limits of this trial</h2>
<ul>{% for limit in found.limits %}<li>{{ limit }}</li>{% endfor %}</ul>
{% endif %}
"""
_SHARES = ("success", "wrong_released", "right_held_back", "escalations")


def render(body: str, **values: object) -> str:
    """`body` is a template that starts with the title."""
    return Environment(autoescape=True, undefined=StrictUndefined).from_string(f"{_HEAD}{body}</html>").render(values)


def page(found: Json) -> str:
    return render(
        _BODY,
        found=found,
        verdict=wording.verdict(found),
        reason=wording.reason(found),
        facts=wording.facts(found),
        names=wording.names(found),
        rows=[(row, _widths(row)) for row in wording.rows(found)],
        at=_places(found) if found["interval"] else None,
        amount=lambda share: wording.amount(found, share),
        end=lambda share: wording.amount(found, share).removesuffix(" points"),
    )


def _places(found: Json) -> dict[str, float]:
    """In percent of the width, with room for a label at each side. A loss in cost or time has no lower bound."""
    low, high = found["interval"]
    marks = {"zero": 0, "rule": found["keep_if"]["improves_by"], "estimate": found["improvement"]}
    marks = {name: max(value, -1) for name, value in (marks | {"low": low, "high": high}).items()}
    left, span = min(marks.values()), max(marks.values()) - min(marks.values()) or 1
    return {name: round(17 + 66 * (value - left) / span, 2) for name, value in marks.items()}


def _widths(row: wording.Row) -> list[float]:
    values = [value or 0 for value in row.values]
    whole = 1 if row.key in _SHARES else max(values) or 1
    return [round(100 * value / whole, 2) for value in values]
