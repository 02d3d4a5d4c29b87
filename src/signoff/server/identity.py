"""From a request's key, and a frontend's forwarded headers, to who is calling."""

import ipaddress
import json
import os
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import jwt
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.domain.settings import JWT_SECRET, ORIGINS
from signoff.ledger.keys import ANONYMOUS, Keys, check_name
from signoff.policies.language.text import clean
from signoff.server.refusals import Refused
from signoff.server.visitors import Visitor

ANYBODY = Visitor(Caller(name=ANONYMOUS), "admin")
CHALLENGE = {"WWW-Authenticate": "Bearer"}
CLOCK_SKEW = 30
"""Seconds by which a frontend's clock may differ from this one."""


def identify(keys: Keys, headers: Headers) -> Visitor:
    """Blocks. The ledger is asked every time, so a key works or stops working at once."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    secret = (token.strip() if scheme.lower() == "bearer" else "") or headers.get("x-api-key", "")
    if not secret:
        raise Refused(401, "Send an access key as `Authorization: Bearer KEY` or `X-Api-Key: KEY`.", headers=CHALLENGE)
    if not (key := keys.find(secret)):
        unknown = "This access key is unknown or revoked. `signoff keys add` makes a new one."
        raise Refused(401, unknown, headers=CHALLENGE)
    name, vouched = _forwarded(headers) if key.frontend else (key.name, {})
    context = vouched | key.context | {"user": name}
    return Visitor(Caller(name=name, context=context, approver=key.role != "user", keyed=True), key.role)


def _forwarded(headers: Headers) -> tuple[str, Json]:
    name = _one(headers, "X-Signoff-User") or _one(headers, "X-OpenWebUI-User-Id")
    # Open WebUI percent-encodes the name.
    about = {"email": _one(headers, "X-OpenWebUI-User-Email"), "name": unquote(_one(headers, "X-OpenWebUI-User-Name"))}
    token, secret = _one(headers, "X-OpenWebUI-User-Jwt"), os.environ.get(JWT_SECRET, "").strip()
    if token and (secret or not name):
        claims = _verified(token, secret)
        name, about = claims["sub"], {field: clean(str(claims.get(field) or "")) for field in about}
    if not name:
        raise Refused(
            403,
            "A frontend's key must say who the user is: send X-Signoff-User, "
            "or set ENABLE_FORWARD_USER_INFO_HEADERS=true in Open WebUI.",
        )
    try:
        check_name(name)
    except SignoffError as error:
        raise Refused(400, str(error)) from None
    try:
        context = json.loads(_one(headers, "X-Signoff-Context") or "{}")
        json.dumps(context, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        context = None
    if not isinstance(context, dict):
        raise Refused(400, 'X-Signoff-Context must be a JSON object, such as {"plan": "pro"}.')
    return name, {field: value for field, value in about.items() if value} | context


def _verified(token: str, secret: str) -> Json:
    advice = f"Set {JWT_SECRET} for Signoff to the value of Open WebUI's FORWARD_USER_INFO_HEADER_JWT_SECRET."
    if not secret:
        raise Refused(403, f"The user came as a signed token, and there is no secret to verify it with. {advice}")
    try:
        return jwt.decode(token, secret, ["HS256"], {"require": ["sub", "exp"]}, issuer="open-webui", leeway=CLOCK_SKEW)
    except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
        raise Refused(403, "The user's token has expired, or is not valid yet. Check both servers' clocks.") from None
    except jwt.PyJWTError:
        raise Refused(403, f"The user's token is not one that Open WebUI signed with this secret. {advice}") from None


def _one(headers: Headers, name: str) -> str:
    """A proxy that appends its header would leave the user's own in front of it."""
    first, *others = headers.getlist(name) or [""]
    if others:
        raise Refused(400, f"{name} was sent twice. The frontend must replace it, not add to it.")
    try:
        return first.encode("latin-1").decode()
    except UnicodeError:
        return first


def require_local(request: HTTPConnection, origins: frozenset[str]) -> None:
    """With no keys, only this machine is served, and in a browser only pages that are on it or were named.

    The Host header gives away a foreign page whose name was pointed at this machine.
    """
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
