import json
import os
import signal
import sqlite3
import textwrap
from contextlib import closing

import databases
import pytest
from ruamel.yaml import YAML

from signoff.domain.home import home
from signoff.ledger import Ledger
from signoff.ledger.database import Database

# A shell's background job ignores Ctrl-C, and so would each process that a test starts and then interrupts.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

OUTSIDE = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "LANGFUSE_", "LANGSMITH_", "LANGCHAIN_")
OUTSIDE += ("SIGNOFF_DATABASE_", "SIGNOFF_REDIS_")
SHOP = '''
import json
from pathlib import Path

LOG = Path(__file__).with_name("effects.jsonl")


def _did(tool, **args):
    with LOG.open("a") as log:
        log.write(json.dumps({"tool": tool, **args}) + "\\n")


def refund(order: str, amount: float) -> str:
    """Refund an order."""
    _did("refund", order=order, amount=amount)
    return f"Refunded {amount:g} on order {order}."


def lookup(order: str) -> dict:
    """Look an order up."""
    return {"order": order, "total": 178, "status": "delivered"}


def hold(order: str) -> str:
    """Put an order on hold."""
    _did("hold", order=order)
    return "held"


def unhold(order: str) -> None:
    _did("unhold", order=order)
'''


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test reads the developer's ledger or keys."""
    monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path / "signoff-home"))
    for name in list(os.environ):
        if name.startswith(OUTSIDE):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def blank_ledger(tmp_path_factory):
    Database(path := tmp_path_factory.mktemp("blank") / "ledger.sqlite").close()
    with closing(sqlite3.connect(path)) as stored:
        stored.backup(blank := sqlite3.connect(":memory:", check_same_thread=False))
    with closing(blank):
        yield blank


@pytest.fixture(autouse=True)
def migrated_once(request, blank_ledger, monkeypatch):
    """A new SQLite ledger is a copy of one that was migrated, which is faster. The ledger's own tests migrate each."""
    migrate = Database._migrate

    def copied(db):
        if db.driver.dialect == "sqlite" and not db.rows("SELECT 1 FROM sqlite_master"):
            db.driver.alone(lambda connection: blank_ledger.backup(connection) or [])
        migrate(db)

    if request.path.parent.name != "ledger":
        monkeypatch.setattr(Database, "_migrate", copied)


@pytest.fixture(scope="session")
def postgres():
    with databases.postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, monkeypatch):
    """Where an empty ledger is, of each kind in turn. `open_ledger` finds it too."""
    if request.param == "sqlite":
        return home() / "ledger.sqlite"
    monkeypatch.setenv("SIGNOFF_DATABASE_URL", url := request.getfixturevalue("postgres").new_database())
    return url


@pytest.fixture
def ledgers(database):
    """Two holds on one ledger, which share no lock, as two processes would have."""
    opened = [Ledger(database) for _ in range(2)]
    yield opened
    for one in opened:
        one.db.close()


class Shop:
    """A small team in a folder. Its tools write each effect to a file, so tests count effects at the tool's end."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "shop.py").write_text(SHOP)

    def team(self, url=None, code="", **sections):
        """Writes team.yaml. `sections` replace the defaults, `code` is added to shop.py, and `url` is a Script's."""
        at = {"base_url": url} if url else {}
        team = {
            "models": {"cheap": {"model": "gpt-5-mini", **at}, "strong": {"model": "gpt-5", **at}},
            "workers": {
                "writer": {"does": "Writes short texts"},
                "orders": {
                    "does": "Answers questions about orders",
                    "tools": [{"python": "shop:lookup", "effect": "read"}],
                    "checks": ["grounded"],
                },
                "billing": {
                    "does": "Issues refunds",
                    "tools": [
                        {"python": "shop:refund"},
                        {"python": "shop:hold", "effect": "reversible", "undo": "shop:unhold"},
                    ],
                },
            },
        } | sections
        if code:
            (self.folder / "shop.py").write_text(SHOP + textwrap.dedent(code))
        YAML().dump(team, self.folder / "team.yaml")
        return self.folder / "team.yaml"

    @property
    def effects(self):
        log = self.folder / "effects.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    return Shop(tmp_path / "shop")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    import browsing  # Not every environment that runs tests has Playwright.

    with browsing.site(tmp_path_factory.mktemp("store")) as served:
        yield served


@pytest.fixture
def sign_in(site):
    import browsing

    with browsing.tabs(site) as opened:
        yield opened
