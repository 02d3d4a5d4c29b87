"""What a failed request means: whether it was paid for, and whether to wait, to ask otherwise or to give up."""

import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from signoff.domain.errors import ModelError
from signoff.models.backends.replies import Tokens
from signoff.models.dialects import Feature

_UNSIGNED = r"thought.?signature|reasoning_(content|details)|thinking.{1,3}block"
_REJECTIONS: dict[Feature, tuple[str, str]] = {
    "tools": ("tools", rf"tool|function|{_UNSIGNED}"),
    "json_schema": ("response_format", r"response_format|schema|structured|grammar"),
    "max_tokens": ("max_tokens", r"max_completion_tokens"),
    "stream_options": ("stream_options", r"stream_options|include_usage"),
    "stream": ("stream", r"\bstream"),
    "temperature": ("temperature", r"temperature"),
}
_TOO_LONG = re.compile(r"context (length|size|window)|(?<!string )too long|too many tokens", re.I)
_UNSUPPORTED = re.compile(r"(not |n't |un)support|requires", re.I)
_CONTENT = re.compile(rf"{_UNSIGNED}|invalid schema|(messages|tools)\.?\[\d", re.I)


@dataclass(eq=False)
class Failure(ModelError):
    message: str
    billed: bool
    """The provider may have charged for the call."""
    passing: bool = False
    lacks: Feature | None = None
    lasting: bool = True
    """It lacks that for all requests, and not only for what this one holds."""
    tokens: Tokens | None = None
    """What the endpoint says that the call used all the same."""
    wait: float = 0
    """The seconds that the endpoint asked for."""
    share: float = 0
    """How much of the run's limit the attempt was charged. The gateway fills it in."""

    def __str__(self) -> str:
        return self.message


def rejected(status: int, said: str, sent: Collection[str], params: Collection[str]) -> Feature | None:
    """The feature that an error complains of, if Signoff `sent` its field. The team's `params` always stay."""
    # OpenAI's error for a long prompt counts the tokens "in the functions", and says nothing against tools.
    if _TOO_LONG.search(said) or not (status in (400, 404, 422) or _UNSUPPORTED.search(said)):
        return None
    if "reasoning_effort" in said and "tools" in sent and "reasoning_effort" not in params:
        # OpenAI's newer models take tools only with reasoning off, and some of them cannot turn it off.
        return "tools" if "reasoning_effort" in sent else "reasoning"
    named = (name for name, (key, sign) in _REJECTIONS.items() if key in sent and re.search(sign, said, re.I))
    return next(named, None)


def lasting(lacks: Feature | None, said: str) -> bool:
    """One tool's schema, or an earlier call that is unsigned or misnamed, says nothing of other requests."""
    return not (lacks in ("tools", "json_schema") and _CONTENT.search(said))


def retry_after(headers: Mapping[str, str]) -> float:
    """Seconds, from Azure's and OpenAI's milliseconds or from the standard header in either of its forms."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        return max(mktime_tz(date) - time.time(), 0) if (date := parsedate_tz(value)) else 0
    except (ValueError, OverflowError):
        return 0
