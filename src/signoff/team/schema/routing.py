"""Routes, flows, the classifier and branches."""

import re
from typing import Any, Literal

from pydantic import Field

from signoff.team.schema.base import Names, NamesOrObjects, Pattern, Section


class FlowStep(Section):
    worker: str
    """Who does the step."""
    goal: str = "{request}"
    """What the worker is asked to do. May use `{request}` and, with `for_each`, `{item}`."""
    name: str = Field("", pattern=r"^[\w-]*$")
    """What later steps call it. The default is the worker's name."""
    after: Names | None = None
    """The steps whose results it gets. The default is the step before, and `[]` starts it at once."""
    for_each: str | list[Any] | None = None
    """A list, or the step (`step` or `step.field`) whose answer is one. Each item gets a handoff of its own."""
    writes: Names = []
    """A write scope in place of the worker's."""
    exclusions: Names = []
    """What the step must leave alone."""
    success: str = ""
    """When the step is done."""
    flag: str = ""
    """What the worker should report as left open."""
    stop: str = ""
    """When the worker should give up."""

    @property
    def source(self) -> str:
        """The step that gives the items."""
        return self.for_each.split(".")[0] if isinstance(self.for_each, str) else ""


class Flow(Section):
    """A plan that needs no model. Only the last step's answer goes to the user, as it is."""

    steps: list[FlowStep] = Field(min_length=1)
    """In order. A step refers only to earlier ones."""

    def name(self, place: int) -> str:
        step = self.steps[place]
        repeated = any(earlier.worker == step.worker and not earlier.name for earlier in self.steps[:place])
        return step.name or (f"{step.worker}-{place + 1}" if repeated else step.worker)

    def needs(self, place: int) -> list[str]:
        after = self.steps[place].after
        return after if after is not None else [self.name(place - 1)] if place else []


class Route(Section):
    match: Pattern
    """A regular expression, searched for in the request."""
    to: str
    """The worker or the flow that gets a request that matches."""

    def matches(self, request: str) -> bool:
        return re.search(self.match, request) is not None


class Router(Section):
    precision: float = Field(0.95, gt=0, lt=1)
    """The share of requests that the classifier must get right, of those that it routes with no model asked."""
    tiers: NamesOrObjects = ["routes", "follow_up", "classifier", "model"]
    """Who is asked about a request, in order. [Your own](extending.md) has its installed name, or is `module:name`."""


class Branches(Section):
    """Other workers try the same step with their read tools, and the answers are compared."""

    workers: Names = Field(min_length=1, max_length=7)
    """Up to seven, in the order in which they start. The worker itself goes first, unless it has effects."""
    agree: int = Field(2, ge=1)
    """How many independent branches have to agree. With 1, the first answer that passes review is taken."""
    at_once: int | None = Field(None, ge=1)
    """How many start together. The others start only if needed. The default is `agree`, and at least 2."""
    when: Literal["always", "uncertain"] = "always"
    """`uncertain` branches only where the router was unsure."""
