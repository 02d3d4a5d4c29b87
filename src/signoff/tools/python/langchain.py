"""A LangChain tool behind the same face as a plain function's signature."""

import inspect
from collections.abc import Collection
from copy import deepcopy
from functools import cached_property
from typing import Annotated, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import AliasPath, BaseModel, Field, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json, to_jsonable_python

from signoff.compat.langchain_tools import direct, function_of, has_coroutine
from signoff.domain.contracts import Json, new_id
from signoff.domain.errors import OutcomeUnknown, TeamError, ToolError
from signoff.tools.base import KEY
from signoff.tools.declared import Declared
from signoff.tools.python import deps
from signoff.tools.python.classes import default_of, key_of
from signoff.tools.python.signature import Signature, unvalidated, validates

_ONE_TEXT = {"properties": {"tool_input": {"type": "string"}}, "required": ["tool_input"]}
_BY_LANGCHAIN = ("run_manager", "callbacks")
_VARIADIC = ("args", "kwargs", "v__args", "v__kwargs")
"""LangChain makes fields of `*args` and `**kwargs`."""


class LangChainSignature:
    def __init__(self, tool: BaseTool, bound: Collection[str]) -> None:
        bare = {name: unvalidated(one) for name in ("func", "coroutine") if validates(one := getattr(tool, name, None))}
        self._tool = direct(tool.model_copy(update=bare) if bare else tool)
        self._pairs = tool.response_format == "content_and_artifact"
        self._model: Any = None
        self._ids: list[str] = []
        self.deps: deps.Takers = {}
        self._arguments: Signature | Declared
        if isinstance(tool, SimpleTool) and tool.args_schema is None:
            self._arguments = Declared(_ONE_TEXT, bound)
        elif isinstance(tool.args_schema, dict):
            self._arguments = Declared(tool.args_schema, bound)
        else:
            self._model = tool.get_input_schema()
            if issubclass(self._model, BaseModel):
                self._arguments = self._signature(tool, bound)
            else:
                self._arguments = Declared(convert_to_openai_tool(tool)["function"]["parameters"], bound)
        self.names, self.schema = self._arguments.names, self._arguments.schema

    def _signature(self, tool: BaseTool, bound: Collection[str]) -> Signature:
        shown, parameters = tool.args, []
        for name, field in self._model.model_fields.items():
            spellings = {name, field.alias, key_of(name, field, self._model.model_config)}
            if any(map(deps.marked, (field.annotation, *field.metadata))):
                self.deps = {**self.deps, name: field.is_required()}
            elif any(mark is InjectedToolCallId or isinstance(mark, InjectedToolCallId) for mark in field.metadata):
                self._ids.append(name)
            elif name in (*bound, KEY) or (name not in _BY_LANGCHAIN and shown.keys() & spellings):
                parameters.append(_parameter(name, field))
            elif field.is_required() and name not in _BY_LANGCHAIN:
                raise TeamError(
                    f"`{tool.name}` needs `{name}` to be injected, and Signoff has only the context and deps to give. "
                    f"Add `bind: {{{name}: context.KEY}}`, or annotate it as `signoff.Deps[...]`."
                )

        def arguments(**values: object) -> object:
            return values

        vars(arguments)["__signature__"] = inspect.Signature(parameters)
        arguments.__module__ = self._model.__module__
        self._loose = Declared(Signature(arguments).schema)
        if validates(inner := function_of(self._tool)):
            vars(arguments)["raw_function"] = inner
        return Signature(arguments, bound, self._parse)

    def _parse(self, args: Json, card: bool) -> tuple[dict[str, Any], Collection[str]]:
        """By the tool's own schema, since its validators may look at several arguments together."""
        model, fields = self._without_deps, self._model.model_fields
        given = {name: self._coerced(name, value) for name, value in args.items()}
        given |= {name: new_id(32) for name in (KEY, *self._ids) if name in fields}
        keyed = {key_of(name, fields[name], model.model_config): value for name, value in given.items()}
        by_name = card or any(isinstance(field.validation_alias, AliasPath) for field in fields.values())
        parsed = model.model_validate_json(to_json(keyed), by_name=by_name or None)
        return {name: getattr(parsed, name) for name in self.names}, parsed.model_fields_set

    @cached_property
    def _without_deps(self) -> Any:
        unchecked: dict[str, Any] = dict.fromkeys(self.deps, (Any, None))
        return create_model(self._model.__name__, __base__=self._model, **unchecked) if self.deps else self._model

    def _coerced(self, name: str, value: object) -> object:
        coerced = self._loose.coerced(name, value)
        return value if isinstance(coerced, float) and str(coerced) != value else coerced  # A decimal keeps its digits.

    def validate(self, args: Json) -> Json:
        values = self._arguments.validate(args)
        self.typed(values)
        return values

    def edit(self, args: Json, changes: Json) -> Json:
        if isinstance(self._arguments, Signature):
            return self._arguments.edit(args, changes)
        return self.validate(args | changes)

    def typed(self, args: Json) -> dict[str, Any]:
        if isinstance(self._arguments, Signature):
            return self._arguments.typed(args)
        values = deepcopy(self._arguments.validate(args))
        return self._by_pydantic_1(values) if self._model else values

    def _by_pydantic_1(self, args: Json) -> dict[str, Any]:
        """Its models cannot be made again without their validators, so those must leave the values as they are."""
        try:
            parsed = self._model.parse_obj(args | ({KEY: new_id(32)} if KEY in self._model.__fields__ else {}))
            read = to_jsonable_python(parsed.dict(by_alias=True, exclude_unset=True), fallback=str)
        except ValueError as error:
            raise ToolError(f"The arguments are not valid. {' '.join(str(error).split())}") from None
        for name in args:
            if read.get(name) not in (args[name], str(args[name])):
                fix = "Give it in the form that it is changed to, or move the tool's schema to Pydantic 2."
                raise ToolError(f"The tool's schema changes `{name}` to {read.get(name)!r}. {fix}")
        return {name: value for name, value in parsed if name != KEY}

    def _input(self, typed: Json, key: str) -> Json:
        if isinstance(self._arguments, Declared):
            return self._arguments.keyed(typed, key)
        fields, given = self._model.model_fields, deps.filled(self.deps)
        unshown = [name for name in fields if name not in (*typed, KEY, *self._ids, *_BY_LANGCHAIN, *given)]
        values = {name: default_of(fields[name]) for name in unshown} | typed | given
        values |= ({KEY: key} if KEY in fields else {}) | dict.fromkeys(self._ids, key or new_id(9))
        takes = inspect.signature(function_of(self._tool))
        return {
            name: value
            for name, value in values.items()
            if not (name in _VARIADIC and value is None)
            if not fields[name].exclude or name in takes.parameters  # Such a field may be for the validators alone.
        }

    def call(self, typed: dict[str, Any], key: str) -> object:
        tool, given = self._tool, self._input(typed, key)
        run = tool.run if _looks_like_a_call(given) else tool.invoke
        if isinstance(tool, StructuredTool | SimpleTool):
            return self._output(run(given)) if tool.func else self._awaited(given)
        try:
            return self._output(run(given))
        except NotImplementedError:  # A subclass must define `_run`, and this is how it says that it is async only.
            if not has_coroutine(tool):
                raise
        return self._awaited(given)

    async def _awaited(self, given: Json) -> object:
        run = self._tool.arun if _looks_like_a_call(given) else self._tool.ainvoke
        return self._output(await run(given))

    def _output(self, output: object) -> object:
        if not self._pairs:
            return _content(output)
        if not isinstance(output, tuple) or len(output) != 2:
            raise OutcomeUnknown("The tool ran, and did not return the content and the artifact that it declares")
        return _content(output[0])


def _looks_like_a_call(given: Json) -> bool:
    """`invoke` would take such arguments for a wrapper around others."""
    return given.get("type") == "tool_call"


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    drawn: Json = {"default_factory": field.default_factory} if field.default_factory else {}
    kind: Any = Annotated[(field.annotation, *field.metadata, Field(description=field.description, **drawn))]
    default = inspect.Parameter.empty if field.is_required() or drawn else field.default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)


def _content(output: object) -> object:
    if isinstance(output, ToolMessage):
        if output.status == "error":
            raise ToolError(output.text)
        output = output.content
    return list(map(_shown, output)) if isinstance(output, list) else output


def _shown(block: object) -> object:
    """As text, the bytes of a picture would only fill the worker's context."""
    if isinstance(block, dict) and "base64" in block and block.get("type") in ("image", "audio", "video", "file"):
        return f"[{block['type']}, which cannot be shown as text]"
    return block
