"""Runs tools. An effect gets here only from the `act` node, after its permit is claimed."""

import logging
from collections.abc import Callable
from copy import deepcopy

from signoff.domain.contracts import Json, ToolCall, ToolResult
from signoff.domain.deadline import within
from signoff.domain.errors import ToolError
from signoff.policies.language import describing
from signoff.policies.language.describing import Wording
from signoff.policies.language.text import clean, clip
from signoff.prompts.phrases import Phrases
from signoff.tools.base import Arguments, Invocation, Tool, shape_of
from signoff.tools.python.tool import finished
from signoff.tools.results import TooLarge, require_small

log = logging.getLogger(__name__)
Executor = Callable[[Tool, Json, Invocation], ToolResult]
Undoer = Callable[[Tool, Json, ToolResult], None]
GRACE = 30
"""Seconds past a tool's time-out after which an effect with no record counts as lost."""
DESCRIBE_SECONDS = 10
ERROR_TOKENS = 2000


def execute(tool: Tool, args: Json, invocation: Invocation) -> ToolResult:
    try:
        result = within(tool.timeout, lambda: tool.call(args, invocation), with_deps=bool(tool.deps))
        require_small(result.text)
    except TooLarge as limit:
        if tool.effect == "read":
            raise ToolError(f"The result of {tool.name} is {limit}. Ask for less at a time.") from None
        # It has happened. As a failure, it would be tried again.
        return ToolResult(text=f"{tool.name} ran, and must not be repeated. Its result is {limit}, and was not kept.")
    return result.model_copy(update={"text": clean(result.text)})


def cause(error: Exception) -> str:
    """An error's words as they are stored. It may quote all of a result."""
    return clip(clean(str(error)), ERROR_TOKENS)


def arguments(call: ToolCall) -> Arguments:
    """What a tool, its undo and its `describe` are handed. It is a copy, so none of them can change the record."""
    return Arguments(deepcopy(call.args), call.shape)


def undo(tool: Tool, args: Json, result: ToolResult) -> None:
    if reverse := tool.undo:
        within(tool.timeout, lambda: reverse(args, result), with_deps=bool(tool.deps))


def complete(tool: Tool, call: ToolCall, context: Json) -> ToolCall:
    """The call as it would run: bound arguments from the context, whatever the call says, and every value coerced."""
    for key in tool.bind.values():
        if key not in context:
            raise ToolError(
                f"{tool.name} needs `{key}` in the context, and the caller gave none (--context {key}=...)."
            )
    args = call.args | {name: context[key] for name, key in tool.bind.items()}
    valid = tool.validate(args)
    sent = None if valid == args else args
    return call.model_copy(update={"args": dict(valid), "shape": shape_of(valid), "sent": sent})


def edited(tool: Tool, call: ToolCall, changes: Json) -> ToolCall:
    """A completed call with a person's changes, which are in its own terms. Bound arguments stay as they are."""
    changes = {name: value for name, value in changes.items() if name not in tool.bind}
    valid = tool.edit(arguments(call), changes) if tool.edit else tool.validate(call.args | changes)
    sent = call.sent if valid == call.args else None
    return call.model_copy(update={"args": dict(valid), "shape": shape_of(valid), "sent": sent})


def worded(tool: Tool, call: ToolCall, context: Json, say: Phrases) -> Wording:
    """The call in words. A `describe` function that fails must not hold the action up, so plain words stand in."""
    describer = tool.describe
    if describer and (template := describer.template(say.language)):
        return describing.filled(template, call, say, tool.bind)
    if describer and (function := describer.function):
        try:
            seconds = min(tool.timeout, DESCRIBE_SECONDS)
            given = arguments(call), dict(context), say.language
            text = within(seconds, lambda: finished(function(*given)), with_deps=bool(describer.deps))
            if not isinstance(text, str) or not text.strip():
                raise TypeError("it returned no text")
            return describing.written(clean(text), call, {*describer.takes, *tool.bind})
        except Exception as error:
            log.warning("The `describe` function of %s failed (%s).", tool.name, type(error).__name__)
    return describing.plain(call, say, tool.bind)
