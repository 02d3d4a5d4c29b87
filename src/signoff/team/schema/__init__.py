"""The team file. Validate it with the context `{"base": folder}`, which is where its paths start."""

from signoff.team.schema.base import File, Names, Reference, Section, TeamPath
from signoff.team.schema.models import EMBEDDED, Model, Price
from signoff.team.schema.review import (
    CHECK_KINDS,
    CelCheck,
    Check,
    CommandCheck,
    Escalate,
    Isolation,
    OwnCheck,
    PythonCheck,
    Review,
    Rule,
    SchemaCheck,
    Threshold,
)
from signoff.team.schema.routing import Branches, Flow, FlowStep, Route, Router
from signoff.team.schema.team import READERS, SUPERVISORS, Alerts, DayCap, Limits, Part, Parts, Team, Worker
from signoff.team.schema.tools import (
    Describe,
    DescribeFunction,
    Documents,
    Mcp,
    McpTool,
    Python,
    Tables,
    ToolSection,
    ToolSpec,
    Workspace,
)
