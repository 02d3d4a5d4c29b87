"""What every section of the team file is made of."""

import os
import re
import warnings
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WrapValidator,
    field_validator,
)
from pydantic_core import PydanticKnownError

_LARGEST = 10**15
"""Sums of such numbers still fit the ledger's columns."""


class Given(str):
    """Stands where a file has `module:name`, for an object that the program has handed over itself."""

    __slots__ = ("thing",)
    thing: object

    def __new__(cls, name: str, thing: object) -> "Given":
        made = super().__new__(cls, name)
        made.thing = thing
        return made

    def __deepcopy__(self, _: object) -> "Given":
        return self


def _beside(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("base", ".")) / os.path.expanduser(path)  # noqa: PTH111 (pathlib raises on an unknown user)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _compiles(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError(r"in double quotes YAML reads `\b` as a backspace. Use single quotes")
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's notes on what `[[` may mean one day.
            re.compile(pattern)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        fix = "Mend it, or put a backslash before a character that is meant literally"
        raise ValueError(f"it is not a regular expression: {error}. {fix}") from None
    return pattern


TeamPath = Annotated[Path, AfterValidator(_beside)]
_AS_GIVEN = WrapValidator(lambda value, validate: value if isinstance(value, Given) else validate(value))
Reference = Annotated[str, Field(pattern=r"^[^:]+:[\w.]+$"), _AS_GIVEN]
Language = Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*$")]
Sentence = Annotated[str, Field(min_length=1, max_length=2000)]
ONE_OR_MORE = BeforeValidator(listed, json_schema_input_type=str | list[str])
NamesOrObjects = Annotated[list[Annotated[str, Field(min_length=1), _AS_GIVEN]], ONE_OR_MORE]
Names = Annotated[list[Annotated[str, Field(min_length=1)]], ONE_OR_MORE]
Pattern = Annotated[str, AfterValidator(_compiles)]
Patterns = Annotated[list[Annotated[str, Field(min_length=1), AfterValidator(_compiles)]], ONE_OR_MORE]
# A chain of some 20,000 operators overflows the stack of CEL's parser, which kills the process.
Condition = Annotated[str, Field(max_length=10_000)]
# The system's calls that wait take no more than 2**31 milliseconds.
Seconds = Annotated[float, Field(gt=0, le=1_000_000)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic would read `confidence: true` as 1."""
        if isinstance(value, bool):
            kind = cls.model_fields[info.field_name or ""].annotation
            if any(one is int or one is float for one in (kind, *get_args(kind))):
                raise PydanticKnownError("float_type")
        return value

    @field_validator("*")
    @classmethod
    def _countable(cls, value: Any) -> Any:
        if isinstance(value, int | float) and value > _LARGEST:
            raise PydanticKnownError("less_than_equal", {"le": _LARGEST})
        return value


class File(Section):
    file: TeamPath
    """A file that holds the value."""
