import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from signoff.domain.errors import SignoffError, ToolError
from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.tables import table_files
from signoff.tools.tables import tool as tables

ORDERS = "id,day,status,total\n1,2026-01-05,paid,0.1\n2,2026-03-09,paid,0.2\n3,2026-02-01,open,\n"


@pytest.fixture
def orders(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text(ORDERS)
    return path


def over(path, **limits):
    return tables.build([schema.Tables(tables=path)], **limits)


def query(tool, sql, compact=False):
    return tool.call(tool.validate({"sql": sql}), Invocation(compact=compact))


def test_the_description_shows_columns_and_example_values(orders):
    assert over(orders).description.endswith(
        "orders(id BIGINT, day DATE e.g. '2026-01-05'|'2026-03-09', status VARCHAR e.g. 'open'|'paid', total DOUBLE)"
    )


def test_a_result_is_a_table_that_cites_its_file(orders):
    result = query(over(orders), "SELECT sum(total) AS sales FROM Orders;")
    assert result.text == "| sales |\n| --- |\n| 0.3 |"
    assert result.data == {"columns": ["sales"], "rows": [[pytest.approx(0.3)]]}
    assert [(source.ref, source.text) for source in result.sources] == [("orders.csv", result.text)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT Weight (kg) FROM pets WHERE Pet name = 'Pet name' ORDER BY 1",
        "SELECT `Weight (kg)` FROM pets WHERE [Pet name] = 'Pet name'",
        "SELECT weight_kg FROM pets WHERE pets.pet_name = 'Pet name' AND \"Order #\" = 7",
    ],
)
def test_a_header_that_needs_quotes_is_understood_without_them(tmp_path, sql):
    (path := tmp_path / "pets.csv").write_text("Pet name,Weight (kg),Order #\nPepper,4.5,6\nPet name,9.5,7\n")
    assert query(over(path), sql).data["rows"] == [[9.5]]


def test_a_table_named_like_its_column_keeps_its_name_and_the_real_error(tmp_path):
    (path := tmp_path / "exchange_rate.csv").write_text("Currency,Exchange Rate\nEUR,1.1\n")
    with pytest.raises(ToolError, match="curency"):
        query(over(path), "SELECT curency FROM exchange_rate")


def test_values_are_json(orders):
    sql = "SELECT day, total, 1.50, 'nan'::DOUBLE, [day], {'a': true} FROM orders WHERE id = 3"
    rows = query(over(orders), sql).data["rows"]
    assert json.dumps(rows) == '[["2026-02-01", null, 1.5, "nan", ["2026-02-01"], {"a": true}]]'


def test_a_folder_gives_a_table_a_file_and_only_those_used_are_cited(orders):
    (orders.parent / "Bob's notes [1].csv").write_text("id,order,Full name\n1,first,Bob\n")
    (orders.parent / "unused.csv").write_text("a\n1\n")
    tool = over(orders.parent)
    assert all(name in tool.description for name in ("bob_s_notes_1(", '"order" VARCHAR', '"Full name" VARCHAR'))
    result = query(tool, 'WITH o AS (FROM orders) SELECT "Full name" FROM o JOIN bob_s_notes_1 USING (id)')
    assert result.data["rows"] == [["Bob"]]
    assert result.sources[0].ref == "Bob's notes [1].csv, orders.csv"


def test_a_query_that_reads_no_table_is_no_source(orders):
    result = query(over(orders), "SELECT 900")
    assert (result.data["rows"], result.sources) == ([[900]], ())


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders",
        "SELECT 1; SELECT 2",
        "COPY (SELECT 1) TO '{folder}/orders.csv'",
        "ATTACH '{folder}/new.db'",
        "SET enable_external_access = true",
        "SELECT * FROM '{folder}/other.csv'",
        "SELECT (SELECT content FROM read_text('{folder}/other.csv'))",
        "SELECT * FROM (WITH \"{folder}/other.csv\" AS (SELECT 1) SELECT 1), '{folder}/other.csv'",
        "SELECT * FROM glob('{folder}/*')",
        "SELECT * FROM enable_logging()",
    ],
)
def test_nothing_is_written_and_no_other_file_is_read(orders, sql):
    (orders.parent / "other.csv").write_text("a\nprivate\n")
    with pytest.raises(ToolError):
        query(over(orders), sql.format(folder=orders.parent))
    assert orders.read_text() == ORDERS
    assert sorted(path.name for path in orders.parent.glob("*.*")) == ["orders.csv", "other.csv"]


def test_the_database_can_reach_no_address_and_fetch_no_extension(orders):
    settings = ["enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"]
    with table_files.connect(table_files.find([schema.Tables(tables=orders)])) as connection:
        values = [connection.sql(f"SELECT current_setting('{name}')").fetchall() for name in settings]
    assert values == [[(False,)]] * 3


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT totl FROM orders", "totl"),
        ("SELECT * FROM sales", "no table named sales"),
        ("SELEC 1", "syntax"),
        ("FROM orders WHERE day LIKE '2026-03%'", "Dates are not text"),
        ("FROM orders WHERE day = '2026-03'", "Dates are not text"),
    ],
)
def test_an_error_gives_the_cause_and_the_schema(orders, sql, cause):
    with pytest.raises(ToolError, match=rf"(?s){cause}.*orders\(id BIGINT"):
        query(over(orders), sql)


def test_a_cut_or_empty_result_says_so(orders):
    tool = over(orders, max_rows=2)
    cut = query(tool, "SELECT id FROM orders")
    assert cut.data == {"columns": ["id"], "rows": [[1], [2]], "cut": True}
    assert "showing 2 of more than 2 rows" in cut.text
    assert "Cut" not in query(tool, "SELECT id FROM orders LIMIT 2").text
    assert query(tool, "SELECT id FROM orders WHERE id = 9").text.endswith("No rows.")


def test_a_small_model_reads_fewer_rows_than_the_data_holds(orders):
    result = query(over(orders), "SELECT * FROM orders, range(100)", compact=True)
    assert len(result.data["rows"]) == 300
    assert "of 300 rows" in result.text
    assert len(result.text) < tables.COMPACT_CHARS + 100


def test_an_endless_query_is_stopped(orders):
    with pytest.raises(ToolError, match="stopped after"):
        query(over(orders, seconds=0.2), "SELECT sum(hash(range)) FROM range(1000000000000)")


@pytest.mark.parametrize("content", ["a;b\r\nx,y;2\r\n", '\ufeffa,b\n"x,y",2\n', "a\tb\nx,y\t2"])
def test_common_dialects_read_the_same(orders, content):
    orders.write_bytes(content.encode())
    assert query(over(orders), "FROM orders").data == {"columns": ["a", "b"], "rows": [["x,y", 2]]}


def test_a_late_fraction_is_not_rounded(orders):
    orders.write_text("n\n" + "1\n" * 30_000 + "0.5\n")
    assert query(over(orders), "SELECT sum(n) FROM orders").data["rows"] == [[30_000.5]]


def test_a_query_sees_the_file_as_it_is_now(orders):
    tool = over(orders)
    orders.write_text(ORDERS + "4,2026-04-01,paid,9\n")
    assert query(tool, "SELECT count(*) FROM orders").data["rows"] == [[4]]
    orders.unlink()
    with pytest.raises(ToolError, match=r"orders\.csv cannot be read"):
        query(tool, "SELECT count(*) FROM orders")


def test_threads_share_one_tool(orders):
    tool = over(orders)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: query(tool, f"SELECT max(id) + {n} FROM orders").data["rows"], range(8)))
    assert found == [[[3 + n]] for n in range(8)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", None, "does not exist"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"a,b\n\xff\x81,1\n", "UTF-8"),
        ("a.csv", b"a,b\n1,2\n3,4,5\n6,7\n", "as many fields"),
        ("a.bin", b"x", "holds no table"),
    ],
)
def test_a_file_that_is_no_table_is_refused_when_the_tool_is_built(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SignoffError, match=f"{name}.*{cause}"):
        over(tmp_path / name)
