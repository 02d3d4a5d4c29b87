"""What carries one notice to one address: the team's webhook, or a chat or mail service through Apprise."""

import base64
import hmac
import html
import json
import logging
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from signoff.domain.contracts import Json, digest
from signoff.models.backends.failures import retry_after
from signoff.team.apprise_urls import connected
from signoff.team.schema import Escalate

THREAD = "signoff-webhook"
SECONDS = 20
_MARKUP = str.maketrans("<>[]*`~|\\", "\u2039\u203a()\u2217\u02cb\u223c\u00a6\u29f5")
# These log the address of each request, which is often a secret.
for _name in ("httpx", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(lambda record: record.threadName != THREAD)


class Undelivered(NamedTuple):
    why: str
    wait: float = 0
    """The seconds that the receiver asked for."""


class Notifier(Protocol):
    @property
    def key(self) -> str:
        """Where the team file names it."""

    def takes(self, event: Json) -> bool: ...

    def send(self, event: Json) -> Undelivered | None: ...


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    secret: bytes = field(repr=False)
    key: str = "escalate.webhook"

    def takes(self, event: Json) -> bool:
        return True

    def send(self, event: Json) -> Undelivered | None:
        # Chat services show `text`, and would read <...> in it as a link or a mention.
        import httpx  # slow to import

        body = json.dumps(event | {"text": html.escape(event["text"], quote=False)}).encode()
        headers = {"webhook-id": event["id"], "webhook-timestamp": str(int(time.time()))}
        if self.secret:  # as Standard Webhooks specifies
            signed = hmac.digest(self.secret, ".".join([*headers.values(), ""]).encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signed).decode()}"
        try:
            headers["content-type"] = "application/json"
            with httpx.stream("POST", self.url, content=body, headers=headers, timeout=SECONDS) as reply:
                return (
                    None if reply.is_success else Undelivered(f"HTTP {reply.status_code}", retry_after(reply.headers))
                )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return Undelivered(type(error).__name__)  # its message has the address


@dataclass(frozen=True)
class Service:
    url: str = field(repr=False)
    key: str

    def takes(self, event: Json) -> bool:
        """Only what somebody has to act on."""
        return bool(event["event"] != "ended")

    def send(self, event: Json) -> Undelivered | None:
        lines = [*map(_inert, event["text"].split("\n")), event.get("link", "")]
        title = f"Signoff: a request of {_inert(event['requester'])[:60]}"
        sent = (service := connected(self.url)) and service.notify(
            "\n".join(filter(None, lines)), title, body_format="text"
        )
        return None if sent else Undelivered("the service did not take it")


def _inert(text: str) -> str:
    """Each service has markup of its own, and some have no escapes. So look-alikes stand in, and links are broken."""
    return re.sub(r"@|:(?=\S)|\.(?=[^\W\d_]{2})", "\\g<0>\u200b", " ".join(text.split()).translate(_MARKUP))


def of(escalate: Escalate) -> dict[str, Notifier]:
    """By a digest of their addresses."""
    urls = [one.get_secret_value() for one in escalate.notify]
    found: dict[str, Notifier] = {
        digest(url)[:16]: Service(url, f"escalate.notify[{at}]") for at, url in enumerate(urls)
    }
    return found | ({"webhook": Webhook(escalate.webhook, escalate.signing_key)} if escalate.webhook else {})
