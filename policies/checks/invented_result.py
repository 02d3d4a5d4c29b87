"""The `invented_result` check: what an answer says was looked up must have run."""

import re
from collections.abc import Iterator

from signoff.domain.contracts import Report
from signoff.policies.checks.protocol import BuiltIn, Case
from signoff.policies.language.action_claims import COMPOSING, asserted, hedged
from signoff.policies.language.text import clip

_CONSULTED = re.compile(
    r"\bi(?:'ve| have)?(?: just| also)? (?:checked|searched|queried|consulted|looked(?: [\w #]{1,30}?)? (?:in|at)) "
    r"(?:the|our|your) (?:\w+ )?(?:database|system|records|crm|api|knowledge base|web)\b(?! (?:schema|prompt|design))"
)
_TOOL_SAID = re.compile(
    r"\b(?:the|my|our) `?(\w+)`? tool(?: call)? (?:returned|reported|responded|showed|confirmed)\b"
    r"|\bi(?:'ve| have)? (?:called|ran|invoked|used) (?:the )?`?(\w+)`? tool\b|\b`?(\w+_\w+)`?(?:\(\))? returned\b"
    r"|\bi(?:'ve| have)? (?:called|ran|invoked) `?(\w+)\b"
)
_PASTED = re.compile(
    r"</?(?:tool|function)_(?:calls?|response|results?|output)>|^\W*(?:tool (?:result|output|response)\W*:|"
    r"observation: *[{\[])|\"role\": *\"tool\"|\"tool_(?:result|output|call_id)\":"
    r"|\{\s*\"(?:tool|name|tool_name)\": *\"(\w+)\",\s*\"(?:result|output|arguments|args)\":",
    re.MULTILINE,
)
_ABOUT_TOOLS = re.compile(r"\b(?:tools?|function.call\w*|json|transcript|trace)\b", re.IGNORECASE)
_CUES = ("tool", "returned", "called", "invoked", " ran ", "checked", "searched", "queried", "consulted", "looked")
_FAILURE = re.compile("error|fail|refus|denied|could not|couldn't|timed out|not found")


class InventedResult(BuiltIn):
    """Finds a tool's result that is not in the ledger."""

    place = 30
    advice = "tell it to report only results that a tool gave"

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        low, ran = report.answer.lower(), {call.tool.lower() for call, _ in case.ran}
        tools = {tool.lower() for tool in case.effects}
        if ran and not any(tool in low for tool in tools - ran):
            return
        asked = f"{case.task.goal} {case.request}"
        if COMPOSING.search(asked.lower()) and not ran and not tools:
            return
        mend = "but no such call has run. Call the tool if you have it; otherwise say that you could not check."

        def missing(match: re.Match[str]) -> bool:
            tool = next((group for group in match.groups() if group), "")
            quoted = any(match[0] in source.text.lower() for source in case.sources)
            return not quoted and (tool not in ran if tool in tools else not ran)

        if (
            (pasted := any(mark in low for mark in "<:") and _PASTED.search(low))
            and missing(pasted)
            and not _ABOUT_TOOLS.search(asked)
        ):
            yield f"Your answer shows a tool's call or result, {mend}"
        attempted = any(told.answers for told in case.own)
        for sentence in asserted(report.answer) if any(cue in low for cue in _CUES) else ():
            said = sentence.lower()
            match = _CONSULTED.search(said) or _TOOL_SAID.search(said)
            if not match or hedged(said[: match.start()]) or (attempted and _FAILURE.search(low)):
                continue
            is_code = match.lastindex in (3, 4) and match[match.lastindex] not in tools
            if missing(match) and not is_code:
                yield f'You say "{clip(sentence, 40)}", {mend}'


check = InventedResult()
