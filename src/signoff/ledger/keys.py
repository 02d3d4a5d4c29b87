"""Access keys. Only a digest of each is kept."""

import hashlib
import json
import re
import secrets
import time
from typing import Literal, get_args

from signoff.domain.contracts import Contract, Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import TRIAL
from signoff.ledger.database import Row, Store

Role = Literal["user", "approver", "admin"]
ANONYMOUS = "anonymous"
"""Everybody on a server with no keys. Whoever took this name later would get their threads."""


class AccessKey(Contract):
    name: str
    role: Role
    frontend: bool
    context: Json
    created: float
    revoked: float | None


def check_name(name: str) -> None:
    if name == ANONYMOUS or not name.isprintable() or not re.fullmatch(r"\S(.{0,198}\S)?", name):
        raise SignoffError(f"A user's name has 1 to 200 printable characters and is not {ANONYMOUS!r}.")
    if name.startswith(TRIAL):  # Such runs hold no write scope, and no approver may decide or stop them.
        raise SignoffError(f"A user's name cannot start with {TRIAL!r}, which marks the runs of a trial.")


class Keys(Store):
    def add(self, name: str, role: Role, *, frontend: bool = False, context: Json | None = None) -> str:
        """Returns the secret, which cannot be had again."""
        check_name(name)
        if role not in get_args(Role):
            raise SignoffError(f"There is no role {role!r}. Choose one of: {', '.join(get_args(Role))}.")
        if frontend and role != "user":
            raise SignoffError("A frontend's users always have the role `user`. Give each approver a key of their own.")
        if "user" in (context or {}):
            raise SignoffError("`user` is the key's name, or whom a frontend vouches for. Leave it out of the context.")
        secret = f"so-{secrets.token_urlsafe(32)}"
        try:
            with self._db.atomic("keys", durable=True):
                self._db.insert(
                    "access_keys",
                    digest=_digest(secret),
                    name=name,
                    role=role,
                    context=json.dumps(context or {}),
                    frontend=int(frontend),
                    created=time.time(),
                )
        except self._db.driver.conflict:
            raise SignoffError(f"{name!r} has a key already. To replace it, `signoff keys revoke` it first.") from None
        return secret

    def revoke(self, name: str) -> None:
        with self._db.atomic("keys", durable=True):
            update = "UPDATE access_keys SET revoked = :now WHERE name = :name AND revoked IS NULL RETURNING name"
            if not self._db.row(update, name=name, now=time.time()):
                raise SignoffError(f"{name!r} has no key in use. `signoff keys list` shows who has.")

    def find(self, secret: str) -> AccessKey | None:
        row = self._db.row("SELECT * FROM access_keys WHERE digest = :it AND revoked IS NULL", it=_digest(secret))
        return _key(row) if row else None

    def all(self) -> list[AccessKey]:
        return [_key(row) for row in self._db.rows("SELECT * FROM access_keys ORDER BY created")]

    def required(self) -> bool:
        """Revoked keys count, so that revoking the last one does not open the server."""
        return self._db.row("SELECT name FROM access_keys LIMIT 1") is not None


def _digest(secret: str) -> str:
    """A secret is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _key(row: Row) -> AccessKey:
    fields = {name: getattr(row, name) for name in AccessKey.model_fields}
    return AccessKey.model_validate(fields | {"context": json.loads(row.context), "frontend": bool(row.frontend)})
