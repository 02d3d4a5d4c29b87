"""The arguments of a tool that takes one piece of text."""

from dataclasses import dataclass

from signoff.domain.contracts import Json
from signoff.domain.errors import ToolError


@dataclass(frozen=True)
class TextArgument:
    name: str
    description: str

    @property
    def schema(self) -> Json:
        return {
            "type": "object",
            "properties": {self.name: {"type": "string", "description": self.description}},
            "required": [self.name],
            "additionalProperties": False,
        }

    def validate(self, args: Json) -> Json:
        value = args.get(self.name)
        if set(args) != {self.name} or type(value) not in (str, int, float) or not str(value).strip():
            raise ToolError(f"Give exactly one argument, `{self.name}`, as text. {self.description}")
        # JSON can carry half of a surrogate pair, which no database accepts.
        return {self.name: str(value).encode(errors="replace").decode()}
