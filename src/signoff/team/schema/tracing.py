"""What Langfuse may see."""

from signoff.team.schema.base import Patterns, Section


class Tracing(Section):
    content: bool = True
    """`false` sends no requests, prompts, answers, arguments, error messages or comments: only names and figures."""
    mask: Patterns = []
    """Regular expressions. What they match is sent as `[masked]`."""
