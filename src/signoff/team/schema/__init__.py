"""The team file. Validate it with the context `{"base": folder}`, which is where its paths start."""

from signoff.team.schema.base import File, Section, TeamPath
from signoff.team.schema.models import EMBEDDED, Model, secrets_of
from signoff.team.schema.review import (
    CelCheck,
    Check,
    CommandCheck,
    Escalate,
    Isolation,
    NamedCheck,
    PythonCheck,
    Review,
    Rule,
    SchemaCheck,
    Threshold,
)
from signoff.team.schema.routing import Branches, Flow, FlowStep, Route
from signoff.team.schema.team import READERS, SUPERVISORS, DayCap, Limits, Part, Parts, Team, Worker
from signoff.team.schema.tools import Documents, Handover, Mcp, McpTool, Python, Tables, ToolSection, Workspace
