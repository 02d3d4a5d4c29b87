"""A small model makes one decision at a time. Code makes the others."""

from collections.abc import Mapping, Sequence
from typing import Literal

from signoff.domain.contracts import Effect, Message, Report, Source, Task, ToolCall
from signoff.policies import checks

TRANSCRIPT_TOKENS = 1800
ATTEMPTS = 3
Move = Literal["call", "choose", "answer"]


def move(effects: Mapping[str, Effect], unused: bool, transcript: Sequence[Message]) -> Move:
    """Whether it must call a tool, may, or must answer. `unused`: it has a tool that it has not called."""
    results = [(effects.get(message.answers.tool), message.ran) for message in transcript if message.answers]
    if not effects or any(effect not in ("read", None) for effect, _ in results):
        return "answer"
    if not results or (not results[-1][1] and len(results) < ATTEMPTS):
        return "call"
    return "choose" if unused and len(results) <= len(effects) and not transcript[-1].aside else "answer"


def invented(call: ToolCall, sources: Sequence[Source]) -> list[str]:
    """The arguments whose figures nobody gave. Made to call a tool, a small model fills them in anyway."""
    case = checks.Case(Task(worker="", goal=""), "", sources=sources)
    return [
        name
        for name, value in call.args.items()
        if isinstance(value, str | int | float) and any(map(str.isdigit, str(value))) and " " not in str(value)
        if any(any(one.on_answer(Report(status="done", answer=str(value)), case)) for one in checks.vouching().values())
    ]
