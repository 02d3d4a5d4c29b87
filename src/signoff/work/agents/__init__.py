"""A user's own agent or graph as a worker."""

from signoff.work.agents.adoption import Agent, adopt
from signoff.work.agents.stepping import step

__all__ = ["Agent", "adopt", "step"]
