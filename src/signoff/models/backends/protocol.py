"""What the gateway needs of whatever sends one request."""

from typing import Protocol

from signoff.domain.contracts import Json
from signoff.models.backends.replies import OnText, Response
from signoff.models.dialects import Feature
from signoff.team.schema import Model

AGENT_HEADER = "X-Signoff-Agent"


class Backend(Protocol):
    """One model at one address. It makes one attempt: retries, fallbacks and accounts are the gateway's."""

    model: Model
    identity: tuple[str, str]
    """Its address and its name there. What is learned about a model is kept under this, for the whole process."""
    lacks: frozenset[Feature]
    """What it is known not to take, before any call."""

    def send(self, request: Json, lacks: set[Feature], agent: str, max_tokens: int, on_text: OnText | None) -> Response:
        """`request` is in the form of a chat completion's. Raises Failure, or whatever `on_text` raises."""
