"""What a package needs to add a part to Signoff. These names are not yet covered by the promise of compatibility.

| a part | is | registered under |
| a check | a `Check`, which finds fault with an answer or a call | `signoff.checks` |
| a router tier | a `Tier`: from an `Unrouted` request to a `Routing`, or to None | `signoff.tiers` |
| a kind of tool | a `ToolKind`: the keys of a `ToolSection`, and how they become `Tool`s | `signoff.tools` |
"""

from signoff.domain.contracts import Report, Routing, ToolCall
from signoff.domain.errors import ToolError
from signoff.policies.checks import Case, Check
from signoff.routing.tiers import Tier, Unrouted
from signoff.team.schema import TeamPath, ToolSection
from signoff.tools.base import Tool, ToolKind
from signoff.tools.python.tool import function_tool

__all__ = [
    "Case",
    "Check",
    "Report",
    "Routing",
    "TeamPath",
    "Tier",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolKind",
    "ToolSection",
    "Unrouted",
    "function_tool",
]
