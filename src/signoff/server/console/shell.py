"""The page and its files. They hold no data, so they are served without a key."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

# By suffix and not by `mimetypes`, which on Windows may call a script plain text.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {
    path.name: (path.read_bytes(), _TYPES[path.suffix])
    for path in Path(__file__).with_name("static").iterdir()
    if path.suffix in _TYPES
}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses every way of turning a string into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


async def without_slash(_: Request) -> Response:
    """The page's addresses are relative, so that a proxy can serve it under a prefix."""
    return RedirectResponse("../console")


async def asset(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name not in _FILES:
        return PlainTextResponse("The console has no such file.", 404)
    content, kind = _FILES[name]
    return Response(content, headers=_HEADERS, media_type=kind)
