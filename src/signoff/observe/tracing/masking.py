"""What a team lets out of its users' and models' text."""

import os
import re
from typing import Any

from signoff.domain.contracts import digest
from signoff.team.schema import Team, secrets_of

MASKED = "[masked]"
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?(_|$)", re.IGNORECASE)
SHORTEST_SECRET = 8
"""A shorter value, such as `true`, would be found in ordinary text."""


class Mask:
    def __init__(self, team: Team | None) -> None:
        """With no team, its wishes are unknown, so nothing is let out."""
        self._content = bool(team and team.tracing.content)
        patterns = [*team.tracing.mask, *map(re.escape, _secrets(team))] if team else ["(?s).+"]
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def content(self, value: Any) -> Any:
        return self._within(value) if self._content else None

    def name(self, name: str) -> str:
        """A digest keeps users and threads apart where their names are masked, or are not what Langfuse takes."""
        return name if name.isascii() and len(name) <= 150 and self._text(name) == name else digest(name)[:16]

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._text(str(key)): self._within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._within(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        text = self._text(str(value))
        return value if isinstance(value, int | float) and text == str(value) else text

    def _text(self, text: str) -> str:
        # All patterns see the original: one's replacement could otherwise spoil another's match.
        found = sorted(match.span() for pattern in self._patterns for match in pattern.finditer(text) if match[0])
        pieces, done = [], 0
        for start, end in found:
            if start >= done:
                pieces += [text[done:start], MASKED]
            done = max(done, end)
        # A lone surrogate would cost the whole batch of spans.
        return "".join([*pieces, text[done:]]).encode(errors="replace").decode()


def _secrets(team: Team) -> set[str]:
    named = {model.api_key_env for model in team.models.values()}
    values = {value for name, value in os.environ.items() if name in named or _SECRET_NAME.search(name)}
    for section in (*team.models.values(), *(tool for worker in team.workers.values() for tool in worker.tools)):
        for given in (*getattr(section, "headers", {}).values(), *getattr(section, "env", {}).values()):
            values |= {given.get_secret_value(), given.get_secret_value().removeprefix("Bearer ")}
    for chat in (model.chat for model in team.models.values() if model.chat is not None):
        values |= {form for one in secrets_of(chat) for form in (one, one.removeprefix("Bearer "))}
    values.add(str(team.escalate.webhook or ""))
    values |= {one.get_secret_value() for one in (*team.escalate.notify, team.escalate.webhook_secret) if one}
    return {value.strip() for value in values if len(value.strip()) >= SHORTEST_SECRET}
