"""Tables as people and their programs save them."""

import sqlite3
import zipfile
from contextlib import closing

import duckdb
import pytest

from signoff.domain.errors import SignoffError, ToolError
from signoff.routing.classifier.examples import read_csv
from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.tables import table_files, table_readers
from signoff.tools.tables import tool as tables

CLEAN = "name,zip,total\nZoë,01234,1234.5\nBob,90210,-7\n"
ROWS = [["Zoë", "01234", 1234.5], ["Bob", "90210", -7]]


def over(path, **options):
    return tables.build([schema.Tables(tables=path, **options)])


def ask(tool, sql="FROM t"):
    return tool.call({"sql": sql}, Invocation()).data


@pytest.fixture
def read(tmp_path):
    def read(content, saved_as="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(content.encode(saved_as))
        return ask(over(tmp_path / "t.csv", **options))

    return read


def workbook(path, sheets, merged=()):
    """Writes the least that is an xlsx file. A tuple holds the number of a day that is formatted as a date."""

    def cell(at, value):
        if isinstance(value, str):
            return f'<c r="{at}" t="inlineStr"><is><t>{value}</t></is></c>'
        return (
            f'<c r="{at}" s="1"><v>{value[0]}</v></c>'
            if isinstance(value, tuple)
            else f'<c r="{at}"><v>{value}</v></c>'
        )

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as file:
        names = links = ""
        for n, (name, rows) in enumerate(sheets.items(), 1):
            names += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
            links += f'<Relationship Id="r{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>'
            body = "".join(
                f'<row r="{r}">{"".join(cell(f"{c}{r}", v) for c, v in zip("BCDE", row, strict=False))}</row>'
                for r, row in enumerate(rows, 1)
            )
            merges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
            sheet = f"<worksheet><sheetData>{body}</sheetData><mergeCells>{merges}</mergeCells></worksheet>"
            file.writestr(f"xl/worksheets/{n}.xml", sheet)
        root = f'<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        file.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        file.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>')
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        file.writestr("xl/styles.xml", '<styleSheet><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>')
    return path


@pytest.mark.parametrize(
    "content",
    [
        "Sales, 2026\n\n" + CLEAN,
        "Account,1042\nExported,2026-01-05\n\n" + CLEAN + "Total,,1227.5\n\nSource: the till\n",
        "sep=;\nname;zip;total;\nZoë;01234;1.234,50 €;\n;;;\nBob;90210;-7,00 €;\n",
        'name, zip, total\r\n,,(USD)\r\nZoë, 01234, "$1,234.50"\nname,zip,total\rBob, 90210, ($7)',
        "name\tzip\ttotal\nZoë\t01234\t1\xa0234,5\nBob\t90210\t7-\n",
    ],
)
def test_a_file_laid_out_for_people_gives_the_clean_table(read, content):
    data = read(content)
    assert (data["columns"], data["rows"]) == (["name", "zip", "total"], ROWS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_common_encodings_are_recognised(read, encoding):
    assert read(CLEAN, encoding)["rows"] == ROWS


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("Region,2025,2026\nNorth,1999,5\n", ["Region", "2025", "2026"], [["North", 1999, 5]]),
        (",a\n0,x\n1,y\n", ["column_1", "a"], [[0, "x"], [1, "y"]]),
        (",n,fee\n,pcs,$\nx,1,2\ny,3,4\n", ["column_1", "n", "fee"], [["x", 1, 2], ["y", 3, 4]]),
        ("1,x\n2,y\n", ["column_1", "column_2"], [[1, "x"], [2, "y"]]),
        ("a,A\n1,2\n", ["a", "A_2"], [[1, 2]]),
        ("Account,Main\n\nitem,n\nx,1\ny,2\n", ["item", "n"], [["x", 1], ["y", 2]]),
        ("price\n1,5\n2,25\n", ["price"], [[1.5], [2.25]]),
        ('a\tb\n"Hi" she said\t5" nail\n', ["a", "b"], [['"Hi" she said', '5" nail']]),
    ],
)
def test_the_header_is_found(read, content, columns, rows):
    data = read(content)
    assert (data["columns"], data["rows"]) == (columns, rows)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["13/02/2026", "1/2/26"], ["2026-02-13", "2026-02-01"]),
        (["2/13/2026 1:05 PM", "1/2/2026"], ["2026-02-13 13:05:00", "2026-01-02 00:00:00"]),
        (["01.02.2026"], ["2026-02-01"]),
        (["5-Jan-26", "March 3, 2026"], ["2026-01-05", "2026-03-03"]),
        (["2026-01-05T01:00:00+02:00"], ["2026-01-04 23:00:00"]),
        (["2026-01-05 01:00:00 +0200", "2026-01-05T01:00Z"], ["2026-01-04 23:00:00", "2026-01-05 01:00:00"]),
        (["2026-01-05 01:00:00 UTC", "2026-01-05 01:00UTC"], ["2026-01-05 01:00:00"] * 2),
        (["5 Sept 2026", "6 DECEMBER 2026"], ["2026-09-05", "2026-12-06"]),
        (["5 Januar 2026"], None),
        (["1e-05", "-2.5E+3", "n/a", "\u22124", "1,23,456.5"], [1e-5, -2500, None, -4, 123456.5]),
        (["1.234"], [1.234]),
        (["$2,500", "$30"], [2500, 30]),
        (["NA", "DE"], None),
        (["+4915112345678", "12"], None),
        (["12345678901234567890"], None),
        (["555 123 456"], None),
        (["1.2.10", "1.2.11"], None),
        (["12E3", "14E5"], None),
        (["$5", "€5"], None),
    ],
)
def test_a_column_is_converted_only_if_every_cell_fits(read, cells, values):
    rows = read("k,v\n" + "".join(f'x,"{cell}"\n' for cell in cells))["rows"]
    assert [value for _, value in rows] == (values or cells)


@pytest.mark.parametrize(
    ("cell", "saved_as", "option", "value"),
    [
        ("01/02/2026", "utf-8", {"dates": "month-first"}, "2026-01-02"),
        ("1.234", "utf-8", {"decimal": ","}, 1234),
        ("1,234", "utf-8", {"decimal": ","}, 1.234),
        ("Привет", "cp1251", {"encoding": "cp1251"}, "Привет"),
        ("Müller", "mac_roman", {"encoding": "mac_roman"}, "Müller"),
        ("2026-02-30", "utf-8", {"text": ["V"]}, "2026-02-30"),
    ],
)
def test_a_doubt_names_the_key_that_settles_it(read, cell, saved_as, option, value):
    with pytest.raises(SignoffError, match=rf"t\.csv.*`{next(iter(option))}"):
        read(f"k;v\nx;{cell}\n", saved_as)
    assert read(f"k;v\nx;{cell}\n", saved_as, **option)["rows"] == [["x", value]]


def test_another_column_settles_a_doubt(read):
    rows = read("a;b;c;d\n1.500;2,5;01/02/2026;13/02/2026\n")["rows"]
    assert rows == [[1500, 2.5, "2026-02-01", "2026-02-13"]]


def test_what_was_left_out_or_left_as_text_is_said(read):
    content = "firm,n\nShell,1\nTotal,2\n"
    assert "row 3 on are left out" in read(content)["notes"][0]
    assert len(read(content, drop_totals=False)["rows"]) == 2
    assert "Row 3 may be a subtotal" in read(content + "Eni,3\n")["notes"][0]
    assert "Row 3 may be a subtotal" in read("area,firm,n\nN,a,1\nN,Total,1\nS,b,2\n")["notes"][0]
    assert "Row 6 may begin a second" in read("a,n\nx,1\ny,2\n\nStaff\nwho,age\nAnn,30\n")["notes"][0]
    assert "`header: 2`" in read("Who,Values\nname,n\nx,1\ny,2\n")["notes"][0]
    assert "as spreadsheets do" in read("a,date\nx,46027.5\n")["notes"][0]
    assert "holds 'about 3'" in read("a,n\nx,1\ny,2\nz,about 3\n")["notes"][0]


@pytest.mark.parametrize(
    ("top", "between"),
    [
        ("", "\nitem,n\n"),
        ("", ",\nITEM,N,\n"),
        ("Stock\n", "\nStock\nitem,n\n"),
        ("Shop,12\n\n", "\nShop,12\nitem,n\n"),
    ],
)
def test_a_repeated_header_loses_no_row_and_adds_none(read, top, between):
    data = read(f"{top}item,n\na,1\nb,2\n{between}c,4\nd,8\n")
    assert (data["columns"], data["rows"]) == (["item", "n"], [["a", 1], ["b", 2], ["c", 4], ["d", 8]])
    assert len(data.get("notes", [])) == bool(top)


@pytest.mark.parametrize(
    ("body", "closing"),
    [
        ("a;1.200,50 €;1\nb;-7,25 €;2\nc;30,00 €;4\n", "Gesamtergebnis;1.223,25 €;7\nQuelle: Kasse\n"),
        ("2024;10;x\n2025;20;y\n2026;30;z\n", "\n總和;60;\n"),
        ("a;10;EUR\nb;20;EUR\nc;30;EUR\n", ";60;EUR\n"),
        ("a;33.33;5%\nb;33.33;9%\nc;33.35;7%\n", "합계;100.02;7%\n"),
        ("".join(f"r{n};{n};\n" for n in range(30)), "Yhteensä;435;\n"),
        ("a;11;\nb;20;\nN Ergebnis;31;\nc;40;\nd;52;\nS Ergebnis;92;\n", "Razem;123;\n"),
    ],
    ids=["amounts and a footnote", "under years", "no label", "rounded, with an average", "long", "subtotals"],
)
def test_a_totals_row_is_known_by_its_sums_in_any_language(read, body, closing):
    data = read(f"k;v;w\n{body}{closing}")
    assert data["rows"] == read(f"k;v;w\n{body}", drop_totals=False)["rows"]
    assert "sums those above" in data["notes"][0] and closing.split(";")[1] in data["notes"][0]
    assert ("subtotals" in data["notes"][-1]) == ("Ergebnis" in body)


@pytest.mark.parametrize(
    ("body", "options", "noted"),
    [
        ("a,125,1\nb,250,2\nc,375,3\n", {}, True),
        ("a,10,\nb,20,\nc,30,\nd,60,\n", {}, True),
        ("a,125,\nb,0,\nc,0,\nd,125,\n", {}, False),
        ("a,101,Rome\nb,20,Oslo\nc,30,Bern\nd,151,Linz\n", {}, False),
        ("a,101,1\nb,20,2\nc,30,3\nd,151,4\n", {}, False),
        ("a,101,\nb,20,\nc,30,\na,151,\n", {}, False),
        ("a,101,\nb,20,\nc,30,\nRazem,151,\n", {"drop_totals": False}, False),
    ],
)
def test_a_record_that_happens_to_equal_a_sum_is_kept(read, body, options, noted):
    data = read(f"k,v,w\n{body}", **options)
    assert len(data["rows"]) == body.count("\n")
    assert ["equals the sum" in note for note in data.get("notes", [])] == [True] * noted


def test_copies_are_made_again_when_the_readers_change(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    tool = over(tmp_path / "t.csv")
    monkeypatch.setattr(table_files, "FORMAT", table_files.FORMAT + 1)
    monkeypatch.setattr(table_readers.table_text, "rows", lambda *_: iter([["name"], ["anew"]]))
    assert ask(tool)["rows"] == [["anew"]]


@pytest.mark.parametrize("content", ["name,city\nAnn,Rome\nSmith, Bob,Oslo\nEve,Bern\n", "a,b\nw,x\nx,y,z\n"])
def test_a_row_that_is_too_long_is_not_taken_for_the_header(read, content):
    with pytest.raises(SignoffError, match="row 3 has more cells"):
        read(content)


def test_an_unclosed_quote_does_not_swallow_rows(read):
    with pytest.raises(SignoffError, match="line 2: a quote"):
        read('a,b\n1,"x\n2,y\n')


def test_every_sheet_is_a_table(tmp_path):
    sales = [
        [],
        ["Sales"],
        ["day", "zip", "rate"],
        [(46027,), "01234", 1.234],
        [(46028,), 90210, 2],
        ["Total", "", 3.234],
    ]
    path = workbook(tmp_path / "Book.xlsx", {"Q1 sales": sales, "Empty": [], "Staff": [["name"], ["Ann"]]})
    for options in ({}, {"decimal": ","}):
        tool = over(path, **options)
        assert ask(tool, "FROM book_q1_sales")["rows"] == [["2026-01-05", "01234", 1.234], ["2026-01-06", "90210", 2]]
    assert ask(tool, "FROM book_staff")["rows"] == [["Ann"]]


def test_header_counts_rows_as_a_spreadsheet_does(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"S": [[], ["Who", "What"], ["name", "n"], ["Ann", 1]]})
    assert ask(over(path, header=3), "SELECT name, n FROM t")["rows"] == [["Ann", 1]]


def test_merged_cells_label_every_row_and_column_that_they_cover(tmp_path):
    rows = [
        ["Sales"],
        ["Year", "Area", "Plan"],
        ["", "", "Units", "Fee"],
        [2026, "N", 1, 5],
        ["", "", 2],
        [2027, "S", 3, 6],
    ]
    merged = ["B1:E1", "B2:B3", "C2:C3", "D2:E2", "B4:B5", "C4:C5", "E4:E5"]
    data = ask(over(workbook(tmp_path / "t.xlsx", {"S": rows}, merged)))
    assert data["columns"] == ["Year", "Area", "Plan Units", "Plan Fee"]
    assert data["rows"] == [[2026, "N", 1, 5], [2026, "N", 2, None], [2027, "S", 3, 6]]
    assert "merged over rows" in data["notes"][-1]


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ([["Who", "Note", "Sum"], ["Ann", "late", 1], ["Bo", "", 2], ["Total", "", 3]], ["C2:C4"]),
        ([["Who", "Note", "Sum"], ["Ann", "late", 1], [], ["Bo", "late", 2], []], ["B2:B3", "C2:C3", "D2:D3"]),
        ([["By:", "Jane Doe"], ["Who", "Note", "Sum"], ["Ann", "late", 1], ["Bo", "late", 2]], ["C1:D1"]),
        ([["", "Sales report"], ["Who", "Note", "Sum"], ["Ann", "late", 1], ["Bo", "late", 2]], ["C1:D1"]),
        ([["Details", "", "Money"], ["Who", "Note", "Sum"], ["Ann", "late", 1], ["Bo", "late", 2]], ["B1:C1", "D1:E1"]),
    ],
    ids=["a total beside a merged note", "tall records", "a label", "a title beside a logo", "captions"],
)
def test_merged_cells_add_no_row_and_rename_no_column_under_a_title(tmp_path, rows, merged):
    data = ask(over(workbook(tmp_path / "t.xlsx", {"S": rows}, merged)))
    assert (data["columns"], data["rows"]) == (["Who", "Note", "Sum"], [["Ann", "late", 1], ["Bo", "late", 2]])


def test_an_empty_file_in_a_folder_is_named_and_stops_nothing(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "returns.csv").touch()
    tool = over(tmp_path)
    assert ask(tool)["rows"] == ROWS
    with pytest.raises(ToolError, match="returns: The file is empty"):
        ask(tool, "FROM returns")


@pytest.mark.parametrize(("file", "table"), [("Cafe\u0301 (2)", "café_2"), ("बिक्री", "बिक्री")])
def test_a_tables_name_keeps_its_accents_and_vowel_marks(tmp_path, file, table):
    (tmp_path / f"{file}.csv").write_text(CLEAN, encoding="utf-8")
    assert ask(over(tmp_path), f"FROM {table}")["rows"] == ROWS


def test_a_folder_joins_sqlite_parquet_and_tsv(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = wal; CREATE TABLE Item (id INT, code TEXT, price INT, at, boss REFERENCES Item(id));"
            "INSERT INTO Item VALUES (1, '12', 2, '2026-01-05 10:00:00', NULL), (2, '', 2.5, NULL, 1);"
            "CREATE VIEW dear AS SELECT id FROM Item WHERE price > 2; CREATE VIEW broken AS SELECT absent(id) FROM Item"
        )
        duckdb.sql(f"COPY (SELECT 2 id, TIMESTAMPTZ '2026-01-05 10:00:00Z' sold) TO '{tmp_path}/sale.parquet'")
        (tmp_path / "stock.tsv").write_text("id\tn\n2\t7\n")
        over(tmp_path)
        tool = over(tmp_path)  # The copies are now inside the folder, and are no tables.
        assert len(tool.description.splitlines()) == 6
        assert "boss joins Item.id" in tool.description
        assert ask(tool, "SELECT code, price, year(item.at) FROM Item")["rows"] == [["12", 2, 2026], ["", 2.5, None]]
        joined = ask(tool, "FROM dear JOIN sale USING (id) JOIN stock USING (id)")
        assert joined["rows"] == [[2, "2026-01-05 10:00:00+00:00", 7]]
        with pytest.raises(ToolError, match="no such function"):
            ask(tool, "FROM broken")
        database.execute("DELETE FROM Item")
        assert ask(tool, "FROM item")["rows"] == []


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.sqlite"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("not what its name says\n" * 9)
    with pytest.raises(SignoffError, match=f"{name} cannot be read"):
        over(tmp_path / name)


def test_a_long_schema_is_shown_without_types(tmp_path):
    (tmp_path / "t.csv").write_text(f"day,{','.join(f'c{n}' for n in range(150))}\n2026-01-05{',1' * 150}\n")
    assert "t(day DATE, c0, c1," in over(tmp_path / "t.csv").description


def test_router_examples_in_another_code_page_are_not_garbled(tmp_path):
    (tmp_path / "r.csv").write_bytes("text,worker\nПривет,sales\n".encode("cp1251"))  # noqa: RUF001
    with pytest.raises(SignoffError, match=r"line 2.*Save it as UTF-8"):
        read_csv(tmp_path / "r.csv")


def test_a_slow_copy_shows_its_progress_and_is_made_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(table_readers, "PROGRESS_SECONDS", 0)
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    tool = over(tmp_path / "t.csv")
    out, err = capsys.readouterr()
    assert not out and "t.csv: 2 rows so far" in err and "saving all 2 rows" in err
    assert ask(tool)["rows"] == ROWS
    assert capsys.readouterr() == ("", "")
