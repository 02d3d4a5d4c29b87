"""The console's views and searches on a ledger with 100,000 runs and 2,000 waiting approvals.

A few runs go through the real graph on scripted models. SQL then copies them in bulk under new ids and customers, over
30 days, so the copies would not verify. A real `signoff serve` answers the requests. It needs Linux and Chromium.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from playwright.sync_api import sync_playwright

from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.ledger import Ledger, move, summaries
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Script, call, plan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import databases
import served

DAYS, REPEATS, CUSTOMERS, IDLE = 30, 5, 5000, 40
POLL, STALE = 4, 120
"""As in app.js: the seconds between an idle tab's pulses, and between its loads of the whole view."""
TEAM = """
models:
  cheap: {model: gpt-5-mini, base_url: URL}
  strong: {model: gpt-5, base_url: URL}
without: [classifier]
workers:
  writer: {does: Writes short texts, checks: [{name: polite, cel: "answer.contains('please')", message: Say please.}]}
  billing: {does: Issues refunds, tools: [{python: "till:refund"}]}
"""
TILL = 'def refund(order: str, amount: float) -> str:\n    """Refund an order."""\n    return "Refunded."\n'
ASKED = "Hello, the lamp that I ordered last week came with a cracked shade, and I would like to know what to do next."
ANSWER = (
    "I am sorry about the lamp. Keep its box, take a picture of the shade, and send it to us with your address. " * 2
)
TABLES = ("runs", "entries", "calls", "handoffs", "actions", "action_index")
# Columns that get a copy's number appended, entry numbers that are shifted, and times.
NAMED = ("id", "run", "thread", "thread_name", "handoff", "same", "alike")
SHIFTED, DATED = ("id", "entry", "plan", "report", "result"), ("started", "ended", "at", "asked", "moved")


def play(ledger, folder):
    """Returns the runs that have ended, of which one in five has a finding, and one that waits for an approval."""

    def writer(request):
        return ANSWER + ("" if "Quick" in request.text and "Say please." not in request.text else "Write back, please.")

    def billing(request):
        done = request.body["messages"][-1]["role"] == "tool"
        return "I have refunded it." if done else call("refund", order="1042", amount=25)

    def router(request):
        return plan(("billing", "Refund 25") if "Refund 25" in request.text else ("writer", "Reply"))

    def ask(request):
        return runner.run(request, api.Order(Caller(name="customer-0", context={"user": "customer-0"})), None)

    with Script(router=router, writer=writer, billing=billing, reviewer={"verdict": "pass", "confidence": 1}) as script:
        (folder / "team.yaml").write_text(TEAM.replace("URL", f'"{script.url}"'))
        (folder / "till.py").write_text(TILL)
        runner = api.Runner(Services.of(loader.load(folder / "team.yaml"), ledger))
        ended = [ask(f"{ASKED} {more}") for more in ("Thanks.", "Danke schön.", "Спасибо.", "Quick!")]
        ended.append(runner.decide(ask("Refund 25 on order 1042")["approvals"][0]["id"], Caller(name="lead"), True))
        return [result["run"] for result in ended], ask("Refund 25 on order 1042, please")["run"]


def copy(db, runs, first, copies, size):
    """Oldest first, as a ledger grows. `size` is the number of entries before any was copied."""
    numbers = (
        f"WITH RECURSIVE copy(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM copy WHERE n < {first + copies - 1})"
    )
    listed = ", ".join(f"'{run}'" for run in runs)
    for table in (table for table in move.tables(db) if table.name in TABLES):
        columns = {}
        for column in table.columns:
            name, value, kind = column.name, f't."{column.name}"', column.type.python_type
            if kind is str and name in NAMED:
                value = f"CASE {value} WHEN '' THEN '' ELSE {value} || '-' || n END"
            elif kind is int and name in SHIFTED:
                value = f"CASE {value} WHEN 0 THEN 0 ELSE {value} + n * {size} END"
            elif name in DATED:
                value += f" - ({first + copies} - n) * {(DAYS - 0.1) * 86_400 / copies}"
            elif name in ("requester", "context", "customer", "whose", "words"):
                value = f"REPLACE({value}, 'customer-0', 'customer-' || (n % {CUSTOMERS}))"
            elif (table.name, name) == ("actions", "body"):
                value = f"REPLACE(REPLACE({value}, t.id, t.id || '-' || n), t.run, t.run || '-' || n)"
                for (handoff,) in db.rows(f"SELECT id FROM handoffs WHERE run IN ({listed})"):
                    value = f"REPLACE({value}, '{handoff}', '{handoff}-' || n)"
            columns[f'"{name}"'] = "1" if name == "stale" else value
        originals = f"SELECT * FROM {table.name} WHERE {'id' if table.name == 'runs' else 'run'} IN ({listed})"
        with db.atomic("fill"):
            db.rows(
                f"INSERT INTO {table.name} ({', '.join(columns)}) {numbers}, t AS MATERIALIZED ({originals})"
                f" SELECT {', '.join(columns.values())} FROM copy CROSS JOIN t"
            )


def fill(ledger, folder, runs, waiting):
    db, (ended, waits) = ledger.db, play(ledger, folder)
    size, copies = ledger.entries.newest(), (runs - waiting) // len(ended) - 1
    copy(db, ended, 1, copies, size)
    copy(db, [waits], copies + 1, waiting - 1, size)
    postgres = db.driver.dialect == "postgresql"
    if postgres:
        db.rows("ANALYZE")
    wall, cpu = time.perf_counter(), time.process_time()
    summaries.catch_up(db)
    print(
        f"Summarizing, as after an upgrade: {time.perf_counter() - wall:.0f} s, CPU {time.process_time() - cpu:.0f} s"
    )
    if postgres:
        db.rows("VACUUM ANALYZE")  # as autovacuum would have, in a ledger that grew over a month
    print({name: db.rows(f"SELECT COUNT(*) FROM {name}")[0][0] for name in (*TABLES, *summaries.TABLES)})
    return ended[-1]


def views(run, runs):
    now = int(time.time())
    costs = f"costs?days={DAYS}&step=86400&periods={DAYS + 1}&since={(now // 86_400 - DAYS) * 86_400}"
    searches = ["", "q=СПАСИБО", "q=nowhere", "customer=customer-77", "customer=nobody", "worker=billing"]
    searches += ["finding=polite", "status=failed", f"until={now - 20 * 86_400}", f"page={runs // 51}"]
    searches += ["figure=declined", "figure=missed&worker=writer&model=gpt-5-mini", "worker=writer&q=nowhere"]
    found = {f"runs?{search}": f"runs?{search}" for search in searches}
    found |= {"runs?thread=ID": "runs?thread=THREAD", "runs/ID": f"runs/{run}?full=true", "costs, 30 days": costs}
    others = ("scorecard?days=30", "scorecard?days=7", "approvals", "approvals?q=nowhere")
    others += ("approvals?customer=customer-77", "handover", "chats", "session", "pulse")
    return found | {path: path for path in others}


def cpu_seconds(pid):
    """Of a process, its threads and its children."""
    total = time.clock_gettime(~pid << 3 | 2)  # Linux's id for the CPU clock of that process
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            total += sum(cpu_seconds(int(child)) for child in (task / "children").read_text().split())
    return total


def idle_tabs(server, keys):
    """The share of a core that the server takes with no tab open, and with each of these open in Chromium."""

    def share():
        wall, cpu = time.perf_counter(), cpu_seconds(server.process.pid)
        page.wait_for_timeout(IDLE * 1000)
        return f"{(cpu_seconds(server.process.pid) - cpu) / (time.perf_counter() - wall):.2%}"

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        found = {"no tab": share()}
        for view, key in keys.items():
            page.goto(f"{server.url}/console#{view}")
            page.get_by_label("Access key").fill(key)
            page.keyboard.press("Enter")
            page.wait_for_timeout(2 * POLL * 1000)
            found[view] = share()
            page.get_by_role("button", name="Sign out").click()
    return found


def measure(where, folder, runs, waiting):
    ledger = Ledger(where)
    run = fill(ledger, folder, runs, waiting)
    env, thread = {"SIGNOFF_HOME": str(folder)}, ledger.runs.get(run).thread
    env |= {"SIGNOFF_DATABASE_URL": where} if isinstance(where, str) else {}
    staff, user = ledger.keys.add("boss", "admin"), ledger.keys.add("customer-77", "user")
    ledger.db.close()
    rows, spent = [], {}
    with served.running([*served.SIGNOFF, "serve", "--team", str(folder)], env) as server, httpx.Client() as client:
        pid = server.process.pid
        for name, path in views(run, runs).items():
            url, headers = f"{server.url}/console/api/{path}", {"X-Api-Key": user if path == "chats" else staff}
            walls, cpus = [], []
            for _ in range(REPEATS):
                wall, cpu = time.perf_counter(), cpu_seconds(pid)
                reply = client.get(url.replace("THREAD", thread), headers=headers, timeout=300).raise_for_status()
                walls.append(1000 * (time.perf_counter() - wall)), cpus.append(1000 * (cpu_seconds(pid) - cpu))
            spent[name] = statistics.median(cpus)
            times = " | ".join(f"{ms:,.0f} ms" for ms in (statistics.median(walls), max(walls), spent[name]))
            rows.append(f"| `{name}` | {times} | {len(reply.content) / 1000:,.1f} kB |")
        tabs = idle_tabs(server, {"approvals": staff, "chat": user})
    print(f"{ledger.db.driver.dialect}, load average {os.getloadavg()[0]:.1f}")
    print("| request | median | slowest | the server's CPU | size |\n|---|--:|--:|--:|--:|", *rows, sep="\n")
    idle = spent["pulse"] / POLL + max(spent.values()) / STALE
    print(f"The server's share of a core, measured: {tabs}")
    print(f"An idle tab on the dearest view, computed: {idle / 10:.2f}%\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    given = parser.parse_args()
    runs = max(given.runs, 500)
    for kind in [given.only] if given.only else ["sqlite", "postgres"]:
        with ExitStack() as held:
            os.environ["SIGNOFF_HOME"] = folder = held.enter_context(tempfile.TemporaryDirectory())
            server = held.enter_context(databases.postgres()) if kind == "postgres" else None
            measure(server.new_database() if server else Path(folder, "ledger.sqlite"), Path(folder), runs, runs // 50)


if __name__ == "__main__":
    main()
