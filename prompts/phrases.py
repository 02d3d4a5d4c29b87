"""The sentences that Signoff itself says to a requester. Each language has a file in `catalogues/`."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

ENGLISH = "en"
PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FOLDER = files("signoff.prompts") / "catalogues"
SHIPPED = tuple(sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir()))


@cache
def catalogue(language: str) -> Mapping[str, str]:
    name = language if language in SHIPPED else ENGLISH
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def primary(tag: object) -> str:
    """`de` for `de-AT`, `de_DE.UTF-8` and `DE`."""
    return re.split(r"[-_.,;]", str(tag).strip().lower())[0]


@dataclass(frozen=True)
class Phrases:
    """One requester's language, with the sentences that the team has worded itself."""

    language: str = ENGLISH
    own: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, key: str, /, **values: object) -> str:
        """Values are only ever inserted, never read as templates."""
        sentence = self.own.get(key) or catalogue(self.language)[key]
        return PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), sentence)

    def says(self, text: str) -> bool:
        """Whether it is one of these sentences, with any values."""
        forms = (PLACEHOLDER.split(self(key))[::2] for key in catalogue(self.language))
        # A form that is little more than its values would fit any text.
        patterns = (".*".join(map(re.escape, parts)) for parts in forms if len(parts) == 1 or len("".join(parts)) > 20)
        return any(re.fullmatch(pattern, text, re.DOTALL) for pattern in patterns)

    @property
    def foreign(self) -> str:
        """The language's name for a model's prompt, or nothing for English."""
        if self.language == ENGLISH:
            return ""
        from babel import Locale  # only such a team pays for the import

        return str(Locale(ENGLISH).languages.get(self.language, self.language))
