"""A request that is turned away, and how each kind of client expects to be told."""

from starlette.responses import JSONResponse

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.policies.language.text import clean

_KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class Refused(SignoffError):
    def __init__(
        self,
        status: int,
        reason: str,
        param: str | None = None,
        code: str | None = None,
        *,
        headers: dict[str, str] | None = None,
    ) -> None:
        """`param` and `code` are those of OpenAI's errors."""
        super().__init__(clean(reason))
        self.status, self._param, self._code, self._headers = status, param, code or _CODES.get(status), headers or {}

    def for_openai(self) -> Json:
        kind = "server_error" if self.status >= 500 else _KINDS.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self._param, "code": self._code}}

    def response(self, path: str) -> JSONResponse:
        if not path.startswith("/v1/"):
            return JSONResponse({"detail": str(self)}, self.status, self._headers)
        # The `openai` client would send a failed request twice more, and the gateway has already retried what can be.
        final = {"x-should-retry": "false"} if self.status >= 500 else {}
        return JSONResponse(self.for_openai(), self.status, self._headers | final)
