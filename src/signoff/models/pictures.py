"""Pictures in a request to a model: what they may cost, how they stay out of records, and a model that takes none."""

import re
from typing import Any

from signoff.domain.errors import ModelError
from signoff.models.backends import quirks
from signoff.team.schema import Model

TOKENS = 10_000
"""For 1,536 pixels square at a token for every 16 by 16, which is finer than providers count."""
_DEARER = {"gpt-4o-mini": 37_000}
"""OpenAI gives this model's low price back in tokens: 2,833 for a picture and 5,667 for each of up to six tiles."""
_DATA = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]*")


class NoPictures(ModelError):
    """The model does not take the request's pictures."""

    @classmethod
    def declared(cls, model: str) -> "NoPictures":
        return cls(f"The model {model} takes no pictures. Give the worker a `model` that does.")

    @classmethod
    def rejected(cls, said: str) -> "NoPictures":
        fix = "Give the worker a `model` that takes pictures, or set `pictures: false` on this one."
        return cls(f"A request with a picture was rejected. {scrubbed(said).rstrip('.')}. {fix}")


def is_rejection(model: Model, status: int, said: str, *, explained: bool = False) -> bool:
    """Whether an HTTP error on a request with pictures is about them. `explained`: it names another cause.

    Where the team has not said that the model takes pictures, so is a bad request in words that are not known.
    """
    # Its name says nothing, as in "llama-vision does not support tools".
    said = re.sub(rf"\b{re.escape(model.model)}\b", "", scrubbed(said))
    if quirks.means(said, "too long"):
        return False
    if status in (400, 415, 422):
        return quirks.means(said, "picture") or not (explained or model.pictures)
    # OpenRouter answers 404, and llama.cpp 500.
    return quirks.means(said, "picture") and (status == 404 or (status >= 500 and quirks.means(said, "unsupported")))


def scrubbed(said: str) -> str:
    """Endpoints repeat in their errors what they were sent."""
    return _DATA.sub("[data]", said)


def taken_out(messages: Any) -> tuple[Any, int]:
    """Chat messages with a note in the place of each picture, and how many there were."""
    shown, count = [], 0
    for message in messages:
        if not isinstance(parts := message.get("content"), list):
            shown.append(message)
            continue
        count += sum(map(_is_picture, parts))
        noted = [{"type": "text", "text": "[picture]"} if _is_picture(part) else part for part in parts]
        shown.append(message | {"content": noted})
    return shown, count


def _is_picture(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "image_url"


def most_tokens(model: str) -> int:
    return next((most for name, most in _DEARER.items() if name in model), TOKENS)
