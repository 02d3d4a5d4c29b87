"""Time and peak memory of `query_tables` on a generated CSV file, beside DuckDB's own import of it."""

import argparse
import os
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.tables import tool as tables

QUERIES = (
    "SELECT count(*), sum(qty) FROM orders",
    "SELECT region, year(day), sum(total) FROM orders GROUP BY ALL",
    "SELECT customer, sum(total) FROM orders GROUP BY 1 ORDER BY 2 DESC LIMIT 10",
    "SELECT count(*) FROM orders WHERE note LIKE '%abc%'",
    "SELECT * FROM orders ORDER BY total DESC LIMIT 10",
    "SELECT * FROM orders",
)


def write(path: Path, size: int) -> list[int]:
    """Returns the number of rows, and the sum of `qty`."""
    draw, rows, items = random.Random(0).getrandbits, 0, 0
    with path.open("w") as file:
        size -= file.write("id,day,customer,region,qty,total,note\n")
        while size > 0:
            n = draw(128)
            rows, items = rows + 1, items + n % 9
            size -= file.write(
                f"{rows},202{n % 7}-{1 + n % 12:02}-{1 + n % 23:02},Customer {n % 99991},Region {n % 5},{n % 9},"
                f'{n % 99989 / 100:.2f},"Order note, ref {n:032x} sent by standard post"\n'
            )
    return [rows, items]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SIGNOFF_HOME"] = f"{folder}/home"
        spec = schema.Tables(tables=Path(folder, "orders.csv"))
        expected = write(spec.tables, parser.parse_args().megabytes * 2**20)
        print(f"{expected[0]:,} rows", flush=True)
        for opening in ("first open", "second open"):
            began, cpu = time.monotonic(), time.process_time()
            tool = tables.build([spec])
            print(f"{time.monotonic() - began:6.2f} s ({time.process_time() - cpu:.1f} s of CPU) {opening}", flush=True)
        for sql in QUERIES:
            began = time.monotonic()
            rows = tool.call({"sql": sql}, Invocation()).data["rows"]
            print(f"{time.monotonic() - began:6.2f} s {sql}")
            assert sql != QUERIES[0] or rows == [expected]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{peak:.0f} MB at the peak")
        began, cpu = time.monotonic(), time.process_time()
        with duckdb.connect(f"{folder}/own.duckdb", config={"threads": 2}) as own:  # as many as Signoff uses
            own.execute("SET enable_progress_bar = false")
            own.execute("CREATE TABLE orders AS FROM read_csv(?)", [str(spec.tables)])
        print(f"{time.monotonic() - began:6.2f} s ({time.process_time() - cpu:.1f} s of CPU) DuckDB's own import")
