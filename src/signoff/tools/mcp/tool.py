"""The tools of an MCP server, with the effects that the team file states."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

import httpx2
from jsonschema import SchemaError
from mcp import types

from signoff.domain import inputs
from signoff.domain.contracts import Json, ToolResult, new_id
from signoff.domain.errors import OutcomeUnknown, ToolError
from signoff.team.schema import Mcp, McpTool
from signoff.tools import describe
from signoff.tools.base import Invocation, Tool, ToolKind, offered_name
from signoff.tools.declared import Declared
from signoff.tools.mcp.mcp_session import Address, Invalid, session
from signoff.tools.python.tool import Unusable, bindings, blaming
from signoff.tools.results import TooLarge, as_result, require_small

_TO_CLOSE = 15
# The protocol has one flag for a tool's own error and for a result that the server refused after the tool had run.
_BAD_RESULT = re.compile(
    r"(?i)\b(?:output|response|result)[ _]?(?:validation|schema)|structured[ _]?(?:content|output)"
    r"|validating (?:tool )?output|invalid (?:tool |tools/call )?(?:output|result)|validation errors? for \w*Output\b"
)


def build(spec: Mcp, base: Path) -> list[Tool]:
    """Starts or reaches the server, since only it knows its tools."""
    server = _Server(spec, base)
    for name in spec.tools:
        server.require(name, "tools", name)
    for name in spec.only or ():
        server.require(name, "only")
    return [server.tool(name) for name in server.listed if spec.only is None or name in spec.only]


def _address(spec: Mcp, base: Path) -> Address:
    url = spec.mcp if isinstance(spec.mcp, str) and re.match(r"(?i)https?://", spec.mcp) else ""
    if spec.env if url else spec.headers:
        raise Unusable("A URL takes `headers` and a command takes `env`. Use the other.", "env" if url else "headers")
    try:
        command = () if url else tuple(shlex.split(spec.mcp) if isinstance(spec.mcp, str) else spec.mcp)
        usable = bool(httpx2.URL(url).host if url else command)
    except (ValueError, httpx2.InvalidURL):
        usable = False
    if not usable:
        raise Unusable("`mcp` cannot be read. Give a URL, or a command such as `[python, server.py]`.", "mcp")
    secrets = {name: value.get_secret_value() for name, value in (spec.headers or spec.env).items()}
    for name in secrets if url else ():
        secrets[name] = value = secrets[name].strip()
        if not (value.isascii() and value.isprintable()):
            raise Unusable(f"The header `{name}` must be one line of ASCII. Mend its value.", "headers", name)
    return Address(base.resolve(), url, command, tuple(sorted(secrets.items())))


class _Server:
    def __init__(self, spec: Mcp, base: Path) -> None:
        self._spec, self._base, self._session = spec, base, session(_address(spec, base))
        try:
            tools = inputs.read(self._session.tools, spec.start_timeout)
        except ToolError as error:
            fix = "Check its URL and `headers`." if self._session.address.url else "Try the command in this folder."
            raise Unusable(f"{str(error).rstrip('.')}. {fix}", "mcp") from None
        self.listed = {offered_name(tool.name): tool for tool in tools}
        self._hidden = {offered_name(one.name) for one in tools if self.listed[offered_name(one.name)].name != one.name}

    def require(self, name: str, *keys: str) -> None:
        if name not in self.listed:
            close = get_close_matches(name, self.listed, 1)
            fix = f"Did you mean `{close[0]}`?" if close else f"It has: {', '.join(self.listed) or 'none'}."
            raise Unusable(f"The MCP server has no tool `{name}`. {fix}", *keys)

    def tool(self, name: str) -> Tool:
        spec, listed = self._spec, self.listed[name]
        hinted = spec.trust_hints and listed.annotations and listed.annotations.read_only_hint
        stated = spec.tools.get(name) or McpTool(effect="read" if hinted else "irreversible")
        arguments = self._arguments(name, stated)
        bind = bindings(name, stated.bind, arguments.names, "tools", name)
        with blaming("tools", name, "describe"):
            describer = describe.build(stated.describe, arguments.names, self._base)

        def call(args: Json, invocation: Invocation) -> ToolResult:
            return self._call(name, arguments.keyed(args, invocation.key), read=stated.effect == "read")

        return Tool(
            name=name,
            description=listed.description or name,
            parameters=arguments.schema,
            validate=arguments.validate,
            call=call,
            effect=stated.effect,
            undo=self._undo(name, stated, arguments),
            bind=bind,
            describe=describer,
            close=self._session.release,
            timeout=spec.start_timeout + spec.timeout + _TO_CLOSE,  # The session keeps each of these limits itself.
        )

    def _arguments(self, name: str, stated: McpTool) -> Declared:
        if name in self._hidden:
            fix = "Rename one on the server, or leave them out with `only`."
            raise Unusable(f"Two of the server's tools would both be called `{name}`. {fix}", "mcp")
        try:
            return Declared(self.listed[name].input_schema, stated.bind)
        except SchemaError as error:
            fix = "Mend it on the server, or leave the tool out with `only`."
            raise Unusable(f"The schema of `{name}` is not valid: {error.message[:200]}. {fix}", "mcp") from None

    def _undo(self, name: str, stated: McpTool, arguments: Declared) -> Callable[[Json, ToolResult], None] | None:
        if (stated.effect == "reversible") != (stated.undo is not None):
            fix = "Write `{effect: reversible, undo: TOOL}`, with a tool of the same server."
            raise Unusable(f"`undo` and `effect: reversible` go together. {fix}", "tools", name)
        if (reverse := stated.undo) is None:
            return None
        self.require(reverse, "tools", name, "undo")
        wanted = self._arguments(reverse, McpTool())
        # Without an output schema, only the result itself can tell which fields it has.
        fields = (self.listed[name].output_schema or {}).get("properties")
        for needed in wanted.schema["required"] if fields else ():
            if needed not in (offered := [*arguments.names, *(fields or ())]):
                problem = f"`{reverse}` needs `{needed}`, which it cannot get. It may take: {', '.join(offered)}."
                raise Unusable(problem, "tools", name, "undo")

        def undo(args: Json, result: ToolResult) -> None:
            given = {key: value for key, value in args.items() if value is not None}
            known = (result.data if isinstance(result.data, dict) else {}) | given
            values = wanted.validate({key: known[key] for key in wanted.names if key in known})
            with suppress(TooLarge):
                self._call(reverse, wanted.keyed(values, new_id(16)), read=False)

        return undo

    def _call(self, name: str, args: Json, *, read: bool) -> ToolResult:
        spec, listed = self._spec, self.listed[name]
        try:
            got = self._session.call(listed.name, args, read=read, seconds=spec.timeout, to_start=spec.start_timeout)
        except Invalid as error:
            # The arguments have passed the tool's schema here, so it is as likely the result that is meant.
            if not read and (listed.output_schema or _BAD_RESULT.search(str(error))):
                raise OutcomeUnknown(str(error)) from None
            raise
        text, data = "\n".join(map(_text, got.content)), got.structured_content
        if not got.is_error:
            require_small(text)
        kept = None if data is None or got.is_error else as_result(name, data, spec.rank)
        if data is not None and not _told(data, text):
            text = f"{text}\n{json.dumps(data, ensure_ascii=False)}".lstrip()
        if got.is_error:
            said = self._session.address.redacted(text) or f"{name} failed, and gave no reason."
            raise OutcomeUnknown(said) if not read and _may_have_run(listed, text) else ToolError(said)
        result = as_result(name, text, spec.rank)
        return result.model_copy(update={"data": kept.data}) if kept else result


def _may_have_run(tool: types.Tool, error: str) -> bool:
    """Whether an error may be the server's about the result. With no reason given, nothing says that it is not."""
    schema = tool.output_schema or {}
    unexplained = not error.strip() or error.rstrip(" .:").endswith(f"tool {tool.name}")
    titled = "title" in schema and re.search(rf"validation errors? for {re.escape(str(schema['title']))}\b", error)
    return bool(_BAD_RESULT.search(error) or titled or (schema and unexplained))


def _told(data: object, text: str) -> bool:
    """Whether a result's text holds all of its structured content. Some servers give only a summary as text."""
    at = 0
    for value in _leaves(data):
        forms = (str(value), json.dumps(value).strip('"'), json.dumps(value, ensure_ascii=False).strip('"'))
        # Values mostly come in their order, and to search a long text from its start for each would take minutes.
        near = (text.find(form, at, at + len(form) + 1000) for form in forms)
        if (at := next((place for place in chain(near, map(text.find, forms)) if place >= 0), -1)) < 0:
            return False
    return bool(text)


def _leaves(data: object) -> Iterator[object]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif data is not None:
        yield data


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    return f"[{block.type}, which cannot be shown as text]"


kind = ToolKind(Mcp, lambda specs, base: build(specs[0], base))
