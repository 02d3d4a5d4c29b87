"""With no keys, only this machine is served, and in a browser only pages that are on it or were named."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from signoff.domain.settings import ORIGINS
from signoff.server.refusals import Refused


def require_local(request: HTTPConnection, origins: frozenset[str]) -> None:
    """The Host header gives away a foreign page whose name was pointed at this machine."""
    host = _hostname(f"//{request.headers.get('host', '')}")
    listening, _ = request.scope.get("server") or (None, None)
    if _is_remote(request.client.host if request.client else "") or not (_is_loopback(host) or host == listening):
        raise Refused(403, "With no access keys, only localhost is served. To serve others, run `signoff keys add`.")
    origin = request.headers.get("origin")
    if origin is not None and origin not in origins and not _is_loopback(_hostname(origin)):
        raise Refused(403, f"With no access keys, a page at {origin} needs --allow-origin (or {ORIGINS}).")


def _hostname(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _is_remote(peer: str) -> bool:
    """A peer in this process or on a Unix socket has no address."""
    with suppress(ValueError):
        return not ipaddress.ip_address(peer).is_loopback
    return False
