"""A worker's `output`: the JSON Schema that its model is shown, and the check of what comes back."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from signoff.domain.contracts import Json
from signoff.domain.errors import TeamError
from signoff.policies.review import shapes
from signoff.team.problems import Problems
from signoff.team.reading import read_text, read_yaml
from signoff.team.schema import File
from signoff.tools.imports import resolve
from signoff.tools.python.signature import PlainSchema, complaints

Check = Callable[[Any], Any]


def build(output: str | File | Json, base: Path) -> tuple[Json, Check]:
    if isinstance(output, str):
        return _from_model(output, base)
    return checked(output, "output", "output")


def checked(given: File | Json, key: str, subject: str) -> tuple[Json, Check]:
    """The JSON Schema under `key`, and its check of a `subject`."""
    try:
        schema = _read_schema(given.file) if isinstance(given, File) else given
        return schema, shapes.validator(schema, key, subject)
    except RecursionError:
        raise TeamError(f"`{key}` is nested too deeply. Flatten it.") from None
    except (ValueError, OverflowError) as error:  # From an address, a pattern or a number that jsonschema cannot read.
        raise TeamError(f"`{key}` is not a valid JSON Schema: {error}. Mend that value.") from None


def _from_model(reference: str, base: Path) -> tuple[Json, Check]:
    model = resolve(reference, base)
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise TeamError(f"`{reference}` is not a Pydantic model. Name a subclass of BaseModel.")

    def check(value: Any) -> Any:
        try:
            result = model.model_validate_json(shapes.dumps(value)).model_dump(mode="json", by_alias=True)
        except ValidationError as error:
            raise ValueError(f"The output does not fit its schema. {complaints(error)}") from None
        return json.loads(shapes.dumps(result))

    try:
        return model.model_json_schema(schema_generator=PlainSchema), check
    except PydanticUserError as error:
        raise TeamError(f"`{reference}` has no JSON Schema. Give its fields types that JSON can carry.") from error


def _read_schema(path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        problems = Problems(path)
        schema = read_yaml(problems)
        problems.require_none()
        return schema
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise TeamError(f"{path.name} is not JSON: {error.msg}. Mend its line {error.lineno}.") from None
