"""Published sets of rules. A version is never changed or removed, and the newest is in force."""

import json
import time
from collections.abc import Sequence
from functools import lru_cache

from signoff.domain.contracts import Contract
from signoff.domain.errors import SignoffError
from signoff.ledger.database import Row, Store
from signoff.team.schema import Rule


class RuleSet(Contract):
    name: str
    version: int
    by: str
    at: float
    source: str
    """The file that it came from, or the version that it repeats."""
    rules: tuple[Rule, ...]

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


class RuleSets(Store):
    def publish(self, name: str, rules: Sequence[Rule], by: str, source: str) -> RuleSet:
        with self._db.atomic("rule sets", durable=True):
            [row] = self._db.rows(
                "INSERT INTO rule_sets (name, version, publisher, at, source, rules)"
                " SELECT :name, COALESCE(MAX(version), 0) + 1, :by, :at, :source, :rules"
                " FROM rule_sets WHERE name = :name RETURNING *",
                name=name,
                by=by,
                at=time.time(),
                source=source,
                rules=json.dumps([rule.model_dump(exclude_defaults=True) for rule in rules]),
            )
        return _set(row)

    def in_force(self, name: str) -> RuleSet:
        if row := self._db.row("SELECT * FROM rule_sets WHERE name = :name ORDER BY version DESC LIMIT 1", name=name):
            return _set(row)
        others = ", ".join(row.name for row in self._db.rows("SELECT DISTINCT name FROM rule_sets ORDER BY name"))
        raise SignoffError(
            f"The rules `{name}` were never published to this ledger{f', which has: {others}' if others else ''}. "
            "Run `signoff rules publish FILE`, or check `published_rules` and SIGNOFF_HOME."
        )

    def get(self, name: str, version: int) -> RuleSet:
        if not 1 <= version <= (newest := self.in_force(name).version):
            raise SignoffError(f"The rules `{name}` have no version {version}. They go from 1 to {newest}.")
        [row] = self._db.rows("SELECT * FROM rule_sets WHERE name = :name AND version = :it", name=name, it=version)
        return _set(row)

    def versions(self, name: str) -> list[RuleSet]:
        """Oldest first."""
        return list(map(_set, self._db.rows("SELECT * FROM rule_sets WHERE name = :name ORDER BY version", name=name)))


@lru_cache(maxsize=32)
def _set(row: Row) -> RuleSet:
    rules = json.loads(row.rules)
    return RuleSet(name=row.name, version=row.version, by=row.publisher, at=row.at, source=row.source, rules=rules)
