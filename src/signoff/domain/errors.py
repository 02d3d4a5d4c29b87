"""Errors whose message is written for a person: it names the cause and the fix."""


class SignoffError(Exception):
    """Something that the user can mend. The CLI prints the message and no traceback."""


class TeamError(SignoffError):
    """A team file that cannot be used."""


class ModelError(SignoffError):
    """A model call that gave nothing usable."""


class ToolError(SignoffError):
    """A tool definitely did not do its job. The message goes back to the worker."""


class OutcomeUnknown(Exception):
    """A tool's call ended badly in a way that may have come after its effect."""


class Busy(SignoffError):
    """Another run holds the thread."""


class Unwritable(SignoffError, RuntimeError):
    """The ledger takes no writes. It is a RuntimeError because LangGraph's server hides the text of other types."""


class Overloaded(SignoffError):
    """The process has all the requests that it takes, so this one did not begin."""


class Paused(SignoffError):
    """A person holds the run. The work goes on from here when they let it."""


class Halted(SignoffError):
    """Work may not go on: a limit is reached, or the run or the handoff was stopped."""
