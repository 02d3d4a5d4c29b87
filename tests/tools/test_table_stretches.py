"""A large text file is mostly copied as it stands, and gives what reading each of its cells gives."""

import csv
import io
import random

import duckdb
import pytest

from signoff.domain.errors import SignoffError
from signoff.team import schema
from signoff.tools.tables import table_layout, table_readers, table_text
from signoff.tools.tables.table_stretches import Stretches

KINDS = {
    "whole": lambda n: str(n - 50),
    "point": lambda n: f"{n / 8:.2f}",
    "comma": lambda n: f"{n / 8:.2f}".replace(".", ","),
    "dollars": lambda n: f"${n * 37.5:,.2f}",
    "share": lambda n: f"{n - 9}%",
    "owed": lambda n: (f"({n}.5)", f"{n}.25-", f"\u2212{n}")[n % 3],
    "euros": lambda n: f"{n},50 €",
    "iso": lambda n: f"2026-{1 + n % 12:02}-{1 + n % 28:02}",
    "moment": lambda n: f"2026-01-{1 + n % 28:02}T10:{n % 60:02}:00",
    "either": lambda n: f"{1 + n % 12}/{1 + n % 11}/2026",
    "named": lambda n: f"Mar {1 + n % 28}, 2026",
    "truth": lambda n: ("true", "FALSE")[n % 2],
    "sparse": lambda n: "" if n % 3 else str(n),
    "empty": lambda n: "",
    "words": lambda n: ("Zoë", "a, b; c", 'a 5" pipe', "two\nlines", "", "東京")[n % 6],
    "plain": lambda n: f"item {n}",
}
ODD_CELLS = [
    *("", "n/a", "#REF!", "007", "1.5", "1,5", "1,234", "(5)", "5-", "1e+3", "€5", "9" * 19, "-0", "soon", "Total"),
    *(" 5", "x ", "a\xa0b", "a\u200bb", "e\u0301", "\uff11\uff12", "a\0b", "\ufeff5", "\u3000x", "٣", "true"),
    *("13/1/2026", "1/13/2026", "1/2/2026 10:00", "2026-01-02 10:00", "2026-01-02T10:00:00+02:00", "2026-02-30"),
]


def saved(draw):
    """A table of some kinds of column in some dialect, with something odd far down."""
    kinds, text = draw.sample(list(KINDS), draw.choice([1, 2, 3, 5])), io.StringIO()
    rows = [[KINDS[kind](draw.randrange(100)) for kind in kinds] for _ in range(700)]
    figures, blank = ["5"] * (len(kinds) - 1), [""] * (len(kinds) - 1)
    top = [["Report", *blank]] * draw.randrange(2) + [kinds]
    odd_rows = [top, [[]], [["", *blank]], [[], ["other"] * len(kinds)], [rows[0][:-1]], [[*rows[0], "more"]]]
    odd_rows += [[["Total", *figures]], [["North, total", *figures]], [["", "Sum", *figures[1:]]], [["x", "Sum", "5"]]]
    at = draw.randrange(300, 700)
    if draw.randrange(3):
        rows[at][draw.randrange(len(kinds))] = draw.choice(ODD_CELLS)
    else:
        rows[at:at] = draw.choice(odd_rows)
    rows += draw.choice([[], [["Total", *figures]], [[], ["Source: us"]]])
    quoting, ending = draw.choice([csv.QUOTE_MINIMAL] * 2 + [csv.QUOTE_ALL]), draw.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=draw.choice(",,;\t|"), quoting=quoting, lineterminator=ending).writerows(top + rows)
    return (text.getvalue() + draw.choice([""] * 9 + ['"open'])).encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))


def outcome(path):
    try:
        [part] = table_readers.read(path, schema.Tables(tables=path, dates="day-first"), path.parent)
    except SignoffError as error:
        return str(error)
    if not part.parquet:
        return part.notes
    table = duckdb.read_parquet(part.parquet)
    # Of several cells that make a column text, either may be quoted.
    return [note.partition("it holds")[0] for note in part.notes], table.columns, table.types, table.fetchall()


@pytest.fixture
def skipped(monkeypatch):
    """Makes a small file count as large. Holds how many rows each stretch had."""
    monkeypatch.setattr(table_layout, "SUMMED_CELLS", 100)
    monkeypatch.setattr(table_readers, "_BATCH_CELLS", 100)
    monkeypatch.setattr(table_text, "BLOCK_CHARS", 9000)
    counts, find = [], Stretches.find
    monkeypatch.setattr(Stretches, "find", lambda *args: (found := find(*args), counts.append(found[1]))[0])
    return counts


def test_stretches_change_no_row_type_note_or_error(tmp_path, monkeypatch, skipped):
    for seed in range(30):
        (path := tmp_path / "t.csv").write_bytes(saved(random.Random(seed)))
        with monkeypatch.context() as by_cell:
            by_cell.setattr(Stretches, "learn", lambda *_: None)
            expected = outcome(path)
        assert outcome(path) == expected, seed
    assert sum(skipped) > 250 * 30
