"""A function's parameters as JSON: the schema that a model is shown, and the way from its arguments to a call."""

import inspect
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from types import MethodType
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from signoff.domain.contracts import Json, digest
from signoff.domain.errors import ToolError
from signoff.tools.base import KEY, Arguments, shape_of
from signoff.tools.python import deps
from signoff.tools.python.classes import Classes, default_of
from signoff.tools.python.edits import overlaid
from signoff.tools.python.shapes import Misfit, Shaped, Shapes, joined, same

_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
Parser = Callable[[Json, bool], tuple[dict[str, Any], Collection[str]]]
"""Runs the user's validators, and gives each argument's value and the names of those that are set.

With True, the arguments are a card's, where a field that has no plain alias stands under its name.
"""


class PlainSchema(GenerateJsonSchema):
    """JSON Schema without what costs a model tokens and tells it nothing."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def decimal_schema(self, schema: Any) -> Json:
        either = super().decimal_schema(schema)
        return dict(either.get("anyOf", [either])[0])

    def generate(self, *args: Any, **kwargs: Any) -> Json:
        schema = super().generate(*args, **kwargs)
        for part in (schema, *schema.get("$defs", {}).values()):
            part.pop("title", None)
        return schema


class Signature:
    """Validators run in `validate`. What they made is read off as JSON, and `typed` makes it again without them."""

    def __init__(
        self,
        function: Callable[..., object],
        bound: Collection[str] = (),
        parser: Parser | None = None,
        fixed: Collection[str] = (),
    ) -> None:
        """`fixed` are parameters that have their value already, and are not the model's to give."""
        self._signature = deps.signature(function)
        self._function: Any = unvalidated(function)
        self._validates_again = validates(self._function)
        self.deps = deps.takers(self._signature.parameters.values())
        by_code = (KEY, *self.deps, *fixed)
        self._named = {name: p for name, p in self._signature.parameters.items() if is_named(p) and name not in by_code}
        self.names = list(self._named)
        self._shown = [name for name in self._named if name not in bound]
        self._model, self._parser = _model(self._named.values()), parser
        self._fields = dict(zip(self.names, self._model.model_fields.values(), strict=True))
        shown = _model([self._named[name] for name in self._shown])
        self.schema = shown.model_json_schema(schema_generator=PlainSchema)
        self._version = digest(self.schema)[:8]
        self._unfit = {name for name, field in self._fields.items() if field.default is None and not _nullable(field)}

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(Classes(self._model, getattr(getattr(self._function, "func", self._function), "__module__", "")))

    def validate(self, args: Json) -> Arguments:
        """The arguments as JSON values of their types. Defaults are filled in, so that rules see what will be used."""
        with _refusing():
            return self._settled(self._parse(args, card=False))

    def edit(self, args: Json, changes: Json) -> Arguments:
        """The changes are in the terms of `args`, so validators may refuse them but do not convert them."""
        with _refusing():
            self._require_known(changes)
            was = self._shaped(args)
            changed = {name: new for name, new in changes.items() if name not in args or not same(new, args[name])}
            like = self._like(args, changed, was) if changed else was
            parts = {name: was.part(name) for name in args}
            for name, new in changed.items():
                if name not in like.json:
                    raise Misfit(f"`{name}` cannot be given")
                parts[name] = overlaid(new, like.part(name), parts.get(name), name)
            built = {name: self._shapes.build(*parts[name]) for name in self.names if name in parts}
            return self._settled(joined({name: self._shapes.read(value) for name, value in built.items()}))

    def typed(self, args: Json) -> dict[str, Any]:
        """What the tool gets, which is proved to read back as exactly `args`."""
        with _refusing():
            self._require_known(args)
            values = self._built(self._shaped(args))
            for name, field in self._fields.items():
                if name not in values and field.is_required():
                    raise Misfit(f"`{name}` is missing")
                if name not in values:
                    values[name] = default_of(field, values)
            return values

    def call(self, typed: dict[str, Any], key: str) -> object:
        bound = self._signature.bind_partial()
        bound.arguments.update({**typed, KEY: key} if KEY in self._signature.parameters else typed)
        bound.arguments.update(deps.filled(self.deps))
        return self._function(*bound.args, **bound.kwargs)

    def _settled(self, read: Shaped) -> Arguments:
        values = self._built(read)  # so that nobody is asked to approve what could not run
        again = dict(self._model.model_validate(values)).values() if self._validates_again else ()
        for name, value in zip(self.names, again, strict=False):
            if name in values and not same(self._shapes.read(value).json, read.json[name]):
                raise Misfit(f"`@validate_call` would change `{name}` again. The team must take that decorator off")
        return Arguments(read.json, read.shape.model_copy(update={"detail": self._version}))

    def _built(self, whole: Shaped) -> dict[str, Any]:
        values = {name: self._shapes.build(*whole.part(name)) for name in whole.json}
        for name, value in values.items():
            if not same(self._shapes.read(value).json, whole.json[name]):
                raise Misfit(f"the tool would get another `{name}` than the one that is shown")
        return values

    def _shaped(self, args: Json) -> Shaped:
        """Arguments from before a release or a change to the tool have to pass today's validation, for their types."""
        shape = shape_of(args)
        if shape and shape.detail == self._version:
            return Shaped(dict(args), shape)
        like = self._parse(args, card=True)
        if shape:
            return Shaped(dict(args), shape)
        return joined({name: overlaid(args[name], like.part(name), None, name) for name in args if name in like.json})

    def _like(self, args: Json, changed: Json, was: Shaped) -> Shaped:
        """What validation makes of an edit. A complaint that the card itself would get is in other terms, such as
        a limit in dollars on a value that is now in cents. The edit then keeps the card's types."""
        only = None if self._parser else list(changed)
        try:
            return self._parse(args | changed, card=True, only=only)
        except Exception as error:
            try:
                self._parse(args, card=True, only=only)
            except Exception as before:
                if _faults(error) <= _faults(before):
                    self._require_schema(args, changed)
                    return was
            raise

    def _require_schema(self, args: Json, changed: Json) -> None:
        """A validator that fails on the card's terms hides the constraints behind it."""
        from signoff.tools.json_schema import validator  # slow to import

        errors = validator(self.schema).iter_errors
        known = {(error.json_path, error.validator) for error in errors(dict(args))}
        for error in errors(args | changed):
            if (error.json_path, error.validator) not in known:
                raise Misfit(f"{error.json_path.removeprefix('$.')}: {error.message[-200:]}")

    def _parse(self, args: Json, *, card: bool, only: Collection[str] | None = None) -> Shaped:
        self._require_known(args)
        if self._parser is not None:
            values, given = self._parser(args, card)
        else:
            names = self.names if only is None else list(only)
            model = self._model if only is None else _model([self._named[name] for name in names])
            text = json.dumps({name: args[name] for name in names if name in args})
            parsed = model.model_validate_json(text, by_name=card or None)
            values, given = dict(zip(names, dict(parsed).values(), strict=True)), args.keys()
        parts = {}
        for name, value in values.items():
            try:
                if name in given or value is not None or name not in self._unfit:
                    parts[name] = self._shapes.read(list(value) if isinstance(value, Iterator) else value)
            except Misfit as error:
                if name in given:  # A default that JSON cannot carry is the function's own business.
                    raise Misfit(f"{name}: {error}") from None
        return joined(parts)

    def _require_known(self, args: Json) -> None:
        if unknown := [name for name in args if name not in self.names]:
            shown = ", ".join(self._shown) or "none"
            raise ToolError(f"There is no argument `{unknown[0]}`. The arguments are: {shown}.")


@contextmanager
def _refusing() -> Iterator[None]:
    """The tool has not been called, so whatever goes wrong here is a definite failure."""
    try:
        yield
    except ToolError:
        raise
    except ValidationError as error:
        raise ToolError(f"The arguments are not valid. {complaints(error)}") from None
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, Misfit) else f"{type(error).__name__}: {error}"
        raise ToolError(f"The arguments cannot be used: {cause}.") from None


def _faults(error: Exception) -> set[object]:
    if isinstance(error, ValidationError):
        # A validator's own messages differ by the check that failed, but may quote the value.
        return {(one["loc"], one["type"], one["msg"].replace(str(one["input"]), "")) for one in error.errors()}
    return {type(error)}


def unvalidated(function: Any) -> Any:
    """Without its `@validate_call`, which would validate the arguments a second time."""
    if isinstance(function, partial):
        return partial(unvalidated(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(unvalidated(function.__func__), function.__self__)
    raw = getattr(function, "raw_function", function)
    return raw if raw is getattr(function, "__wrapped__", None) else function


def validates(function: Any) -> bool:
    """Its `@validate_call` lies under another decorator, and cannot be taken off."""
    inner = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
    return hasattr(function, "raw_function") or (inner is not None and validates(inner))


def is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def complaints(error: ValidationError) -> str:
    """What a model needs to know to mend a value."""
    return " ".join(f"{'.'.join(map(str, e['loc'])) or 'The value'}: {e['msg']}." for e in error.errors()[:5])


def _model(parameters: Collection[inspect.Parameter]) -> type[BaseModel]:
    # Fields are numbered, and named by alias, since a parameter may be called `schema`, `copy` or `_private`.
    fields: dict[str, Any] = {}
    for number, parameter in enumerate(parameters):
        kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"p{number}"] = (Annotated[kind, Field(alias=parameter.name)], default)
    return create_model("Arguments", __config__=_CONFIG, **fields)


def _nullable(field: Any) -> bool:
    """Pydantic does not validate a default, and many do not fit their type: `note: str = None`."""
    try:
        return TypeAdapter(field.annotation).validate_python(None) is None
    except Exception:
        return False
