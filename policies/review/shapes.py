"""Whether a value fits a JSON Schema. No `$ref` is ever fetched."""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from signoff.domain.errors import TeamError

if TYPE_CHECKING:
    from referencing import Resource


def validator(schema: Any, key: str, subject: str) -> Callable[[Any], Any]:
    """Raises TeamError about `key` if the schema is unusable. What it returns raises ValueError about `subject`."""
    # They are slow to import, and most teams have no schema.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema, dict) or not schema.keys() & Draft202012Validator.VALIDATORS.keys():
        fix = "Give a JSON Schema such as `{type: object, properties: ...}`, or `{file: PATH}`"
        fix += ", or `module:Model`." if key == "output" else "."
        raise TeamError(f"`{key}` has no JSON Schema keyword, so it would accept anything. {fix}")
    named = isinstance(schema.get("$schema"), str)
    kind = validator_for(schema, Draft202012Validator) if named else Draft202012Validator
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        cause = error.context[0].message if error.context else error.message
        raise TeamError(f"`{key}` is not a valid JSON Schema: {cause}. Mend {error.json_path}.") from None
    registry: Registry[Any] = Registry()  # Unlike the default one, it fetches nothing.
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    for reference in _unresolved(resource, registry.resolver_with_root(resource)):
        raise TeamError(f"The $ref `{reference}` is not in the schema, and none is fetched. Copy it into `$defs`.")
    fitting = kind(schema, registry=registry, format_checker=kind.FORMAT_CHECKER)

    def check(value: Any) -> Any:
        value = json.loads(dumps(value))
        try:
            errors = [best_match([error]) for error in fitting.iter_errors(value)]
        except (Unresolvable, RecursionError):
            raise ValueError(f"The {subject} cannot be checked: a $ref of its schema leads nowhere.") from None
        if errors:
            found = " ".join(f"{error.json_path}: {_shortened(error.message)}." for error in errors[:5])
            raise ValueError(f"The {subject} does not fit its schema. {found}")
        return value

    return check


def _unresolved(resource: "Resource[Any]", resolver: Any) -> Iterator[str]:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            yield reference
    for part in resource.subresources():
        yield from _unresolved(part, resolver.in_subresource(part))


def _shortened(message: str) -> str:
    """A message starts with the whole value, and ends with what is wrong with it."""
    return message if len(message) <= 300 else f"{message[:100]} ... {message[-200:]}"


def dumps(value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise ValueError("The output must be JSON, with no NaN or infinity.") from None
