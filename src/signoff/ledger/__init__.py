"""The record of calls, handoffs, verdicts, permits and effects. No SQL is written outside this package."""

import threading
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path

from signoff.domain import forks
from signoff.domain.home import database_url, home
from signoff.ledger import heartbeat, summaries
from signoff.ledger.actions import Actions
from signoff.ledger.calls import Calls
from signoff.ledger.database import Database
from signoff.ledger.entries import Entries
from signoff.ledger.handoffs import Handoffs
from signoff.ledger.handovers import Handovers
from signoff.ledger.keys import Keys
from signoff.ledger.learned import Learning
from signoff.ledger.outbox import Outbox
from signoff.ledger.pictures import Pictures
from signoff.ledger.repeats import Repeats
from signoff.ledger.rule_sets import RuleSets
from signoff.ledger.runs import Runs
from signoff.ledger.scopes import Scopes
from signoff.ledger.turns import Turns


class Ledger:
    def __init__(self, where: Path | str) -> None:
        self.db = Database(where)
        self.atomic = self.db.atomic
        self.entries = Entries(self.db, partial(summaries.catch_up, self.db))
        self.pictures = Pictures(self.entries)
        self.runs = Runs(self.db, self.entries)
        self.handoffs = Handoffs(self.db, self.entries)
        self.handovers = Handovers(self.db, self.entries)
        self.scopes = Scopes(self.db, self.handoffs)
        self.actions = Actions(self.db, self.entries, self.runs)
        self.calls = Calls(self.db, self.entries)
        self.repeats = Repeats(self.db)
        self.outbox = Outbox(self.db)
        self.turns = Turns(self.db)
        self.keys = Keys(self.db)
        self.rule_sets = RuleSets(self.db)
        self.learned = Learning(self.db)
        if self.db.migrated:
            summaries.catch_up(self.db)

    def holding(self, run: str) -> AbstractContextManager[object]:
        """Keeps the run's lease meanwhile."""
        return heartbeat.holding({run: self.runs})


_opened = lru_cache(maxsize=8)(Ledger)
_opening = threading.Lock()
forks.in_child(_opened.cache_clear)


def open_ledger() -> Ledger:
    """The ledger at SIGNOFF_DATABASE_URL, or else under SIGNOFF_HOME."""
    with _opening:  # or callers who come at once would each open one, with a pool of its own
        if url := database_url():
            return _opened(url)
        path = home() / "ledger.sqlite"
        if not path.exists():
            _opened.cache_clear()
        return _opened(path)
