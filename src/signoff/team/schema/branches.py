"""Several means to one step."""

from typing import Literal

from pydantic import Field

from signoff.team.schema.base import Names, Section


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
