"""The README's first chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
from bills import WORKERS, Bill
from chart import OURS, STYLE, THEIRS
from matplotlib.figure import Figure

PARTS = (
    ("workers", WORKERS, THEIRS),
    ("routing and relaying", {"router", "supervisor", "summarizer"}, "#d08a2c"),
    ("checking answers: the reader and the judge", {"reader", "reviewer"}, OURS),
)


def draw(bills: Sequence[Bill], path: Path) -> None:
    bills = sorted(bills, key=lambda bill: -bill.usd(cached=False))
    names, one = [bill.name for bill in bills], bills[0]
    spans = [one.usd(cached=cached) + one.usd(cached=False) / 8 for cached in (False, True)]  # one scale for both
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(9.5, 3.6), layout="constrained")
        figure.suptitle("The whole bill of four workers, in dollars for 1,000 conversations", weight="bold", size=13)
        panels = figure.subplots(1, 2, sharey=True, width_ratios=spans)
        for axes, cached, span in zip(panels, (False, True), spans, strict=True):
            ends = [0.0] * len(bills)
            for label, agents, colour in PARTS:
                widths = [bill.usd(agents, cached=cached) for bill in bills]
                bars = axes.barh(names, widths, left=ends, color=colour, label=None if cached else label)
                ends = [end + width for end, width in zip(ends, widths, strict=True)]
            axes.bar_label(bars, [f"{end:.2f}" for end in ends], padding=3)
            axes.set_title(f"{'With' if cached else 'Without'} prompt caching", loc="left", size=10, weight="bold")
            axes.set(xticks=[], xlim=(0, span))
            axes.tick_params(left=False)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        note = f"{one.conversations} recorded airline conversations from tau-bench. Scripted models at one price."
        figure.legend(loc="outside lower center", ncols=len(PARTS), frameon=False, title=note, title_fontsize=9)
        figure.savefig(path, metadata={"Date": None})
