"""The gateway for calls that a user's own agent makes: each is recorded, limited and paid for before it is sent."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.outputs import LLMResult

from signoff.domain.contracts import Json
from signoff.domain.errors import Halted, ModelError, SignoffError
from signoff.ledger import Ledger
from signoff.ledger.calls import Usage
from signoff.models import budget, pictures
from signoff.models.backends import failures, providers, quirks
from signoff.models.backends import messages as replies
from signoff.models.backends.replies import Tokens
from signoff.observe import tracing
from signoff.team.schema import Model, Team

_FAULTS = {
    quirks.CUT_OFF: "The reply of the agent's model was cut off. Raise its `max_tokens`.",
    quirks.REFUSED: "The agent's model refused to answer.",
}


class Meter(BaseCallbackHandler):
    raise_error = True

    def __init__(self, team: Team, ledger: Ledger, speaker: budget.Speaker) -> None:
        self._team, self._ledger, self._speaker = team, ledger, speaker
        self._open: dict[UUID, tuple[int, Model, Usage, tracing.Ended]] = {}
        self._pictures = 0
        """In the last request."""
        self.model = ""
        """The last one called."""
        self.fault: SignoffError | None = None
        """Why it gave no whole reply. Kept, because middleware can catch an error and pass its text as the answer."""

    def on_chat_model_start(
        self, serialized: Json, messages: list[list[BaseMessage]], *, run_id: UUID, **given: Any
    ) -> None:
        try:
            self._reserve(run_id, messages[0], given.get("metadata") or {}, given.get("invocation_params") or {})
        except SignoffError as error:
            self.fault = error
            raise

    def _reserve(self, run_id: UUID, messages: list[BaseMessage], about: Json, params: Json) -> None:
        speaker = self._speaker
        name = self.model = str(about.get("ls_model_name") or params.get("model") or params.get("_type"))
        limit = params.get("max_completion_tokens") or params.get("max_tokens") or about.get("ls_max_tokens") or 0
        if limit <= 0:
            raise ModelError(f"The agent's model {name} has no output limit, so no budget holds. Set its `max_tokens`.")
        known = next((model for model in self._team.models.values() if model.model == name), None)
        declared: Json = {"price": known.price, "pictures": known.pictures} if known else {}
        # Bedrock and Vertex have prices of their own.
        provider = providers.ALIASES.get(str(about.get("ls_provider")))
        model = Model(model=name, provider=provider, max_tokens=limit, **declared)
        said = convert_to_openai_messages(messages)
        shown, self._pictures = pictures.taken_out(said)
        if self._pictures and model.pictures is False:
            raise pictures.NoPictures.declared(name)
        request = {"messages": said, "more": repr([params.get("tools"), params.get("response_format")])}
        call, worst = budget.reserve(self._ledger, speaker, model, request)
        if worst.output_tokens < limit:
            self._ledger.calls.settle(call, budget.priced(model, Tokens()), "not sent")
            raise Halted("The agent's next call could pass the run's limit. Raise `limits`, or lower its `max_tokens`.")
        self._open[run_id] = (call, model, worst, tracing.generation(speaker.run, speaker.agent, name, shown))

    def on_llm_start(self, serialized: Json, prompts: list[str], **_: Any) -> None:
        raise ModelError("The agent calls a text-completion model, which cannot be metered. Use a chat model.")

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = response.generations[0][0]
        message = getattr(reply, "message", None)
        how = (reply.generation_info or {}) | getattr(message, "response_metadata", {})
        told = _FAULTS.get(quirks.fault(replies.endings(message, how))) if message else None
        self.fault = ModelError(told) if told else None
        self._settle(run_id, getattr(message, "usage_metadata", None), reply.text, str(self.fault or ""))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        status, _headers, said = failures.http_error(error) or (0, {}, "")
        if run_id in self._open:
            self.fault = ModelError(f"The agent's model {self.model} failed with {type(error).__name__}.")
            if self._pictures and pictures.is_rejection(self._open[run_id][1], status, said):
                self.fault = pictures.NoPictures.rejected(str(self.fault))
        turned_away = bool(status or failures.kinds(error) & providers.UNREACHABLE)
        self._settle(run_id, None, None, type(error).__name__, outage=turned_away)

    def _settle(
        self, run_id: UUID, usage: Json | None, output: str | None, error: str, *, outage: bool = False
    ) -> None:
        if run_id not in self._open:
            return
        call, model, used, traced = self._open.pop(run_id)
        if counted := replies.tokens(usage):
            used = budget.priced(model, counted)
        self._ledger.calls.settle(call, replace(used, outage=outage), error)
        traced(used, output, error)
