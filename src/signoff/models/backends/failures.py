"""What a failed request means: whether it was paid for, and whether to wait, to ask otherwise or to give up."""

import json
import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from signoff.domain.errors import ModelError
from signoff.models.backends import quirks
from signoff.models.backends.replies import Tokens
from signoff.models.dialects import Feature
from signoff.policies.language.text import clean


@dataclass(eq=False)
class Failure(ModelError):
    message: str
    billed: bool
    """The provider may have charged for the call."""
    passing: bool = False
    outage: bool = False
    """Nothing shows that a model was at work. The run is charged the worst case, and the day is not."""
    lacks: Feature | None = None
    lasting: bool = True
    """It lacks that for all requests, and not only for what this one holds."""
    tokens: Tokens | None = None
    """What the endpoint says that the call used all the same."""
    wait: float = 0
    """The seconds that the endpoint asked for."""
    share: float = 0
    """How much of the run's limit the attempt was charged. The gateway fills it in."""
    status: int = 0
    """Of an HTTP error that was not the model's own slip."""

    def __str__(self) -> str:
        return self.message


def shown(said: str, secrets: Collection[str]) -> str:
    """Endpoints repeat in their errors what they were sent, and of `Bearer KEY` perhaps only the key."""
    hidden = {*secrets, *(secret.partition(" ")[2] for secret in secrets)}
    for secret in sorted((secret for secret in hidden if len(secret) > 3), key=len, reverse=True):
        for form in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]):
            said = said.replace(form, "[key]")
    return clean(" ".join(said.split())[:300])


def late(who: str, seconds: float) -> Failure:
    said = f"{who} did not answer in {seconds:g} s. Try again, or raise the model's `timeout`."
    return Failure(said, billed=True, passing=True)


def wrong_key(who: str, variable: str, otherwise: str) -> Failure:
    return Failure(f"{who} refused the key (HTTP 401). {f'Check {variable}.' if variable else otherwise}", billed=False)


def refusal(
    message: str,
    status: int,
    said: str,
    headers: Mapping[str, str],
    sent: Collection[str] = (),
    params: Collection[str] = (),
    words: str = "",
) -> Failure:
    """An HTTP error. `said` is its whole body, and `words` its message. Signoff wrote the fields `sent`."""
    wait, words = retry_after(headers, said), words or said
    if quirks.means(said, "fumbled"):
        return Failure(message, billed=True, passing=True, wait=wait)
    lacks, down = rejected(status, words, sent, params), status == 408 or status >= 500
    passing = (down or status in (409, 429)) and not quirks.means(said, "no quota")
    lasts = lasting(lacks, words)
    return Failure(message, down, passing, outage=down, lacks=lacks, lasting=lasts, wait=wait, status=status)


def rejected(status: int, said: str, sent: Collection[str], params: Collection[str]) -> Feature | None:
    """The feature that an error complains of, if Signoff `sent` its field. The team's `params` always stay."""
    if quirks.means(said, "too long") or not (status in (400, 404, 422) or quirks.means(said, "unsupported")):
        return None
    if quirks.means(said, "needs no reasoning") and "tools" in sent and "reasoning_effort" not in params:
        return "tools" if "reasoning_effort" in sent else "reasoning"  # some cannot turn it off
    rejections = quirks.REJECTIONS.items()
    return next((name for name, one in rejections if one.field in sent and re.search(one.sign, said, re.I)), None)


def lasting(lacks: Feature | None, said: str) -> bool:
    """Tools and schemas go for good only where the endpoint says that it has none."""
    has_none = quirks.means(said, "unsupported") and not quirks.means(said, "this request")
    return has_none or lacks not in ("tools", "json_schema")


def retry_after(headers: Mapping[str, str], said: str = "") -> float:
    """Seconds, from a header or from the error's body."""
    for name, unit in quirks.WAIT_HEADERS.items():
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    if asked := quirks.WAIT_IN_BODY.search(said):
        return float(asked[1])
    try:
        return max(mktime_tz(date) - time.time(), 0) if (date := parsedate_tz(value)) else 0
    except (ValueError, OverflowError):
        return 0


def kinds(error: BaseException) -> set[str]:
    """The names of the classes of a library's error, and of what caused it."""
    return {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}


def http_error(error: BaseException) -> tuple[int, Mapping[str, str], str] | None:
    """The status, headers and words behind a library's error, wherever it keeps them."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            about = response.get("ResponseMetadata", {})
            status, headers = about.get("HTTPStatusCode"), about.get("HTTPHeaders", {})
        else:
            status = getattr(cause, "status_code", None) or getattr(response, "status_code", None)
            headers = getattr(response, "headers", {})
        if isinstance(status, int) and status >= 300:
            return status, headers, str(cause)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
