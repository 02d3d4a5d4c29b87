"""What a node is given, and how it tells the caller what it is doing."""

from dataclasses import dataclass

from langgraph.types import StreamWriter

from signoff.domain.records import Caller, Run
from signoff.prompts.phrases import Phrases
from signoff.runs.services import Services


@dataclass(frozen=True)
class NodeRuntime:
    """One execution of one node. The run is read from the ledger, not from graph state."""

    services: Services
    run: Run
    caller: Caller
    writer: StreamWriter
    patient: bool = False
    """The caller takes only text that has been signed off."""

    @property
    def by_requester(self) -> bool:
        return self.caller.name == self.run.requester

    @property
    def phrases(self) -> Phrases:
        return self.services.phrases(self.run.context)

    def say(self, agent: str, text: str, failed: str = "") -> None:
        """A progress event. Clients see these, so none may hold a draft or quote from one.

        `failed` names checks and rules. With access keys it is left out, so that a customer cannot map the rules,
        and the requester is told only that the work goes on.
        """
        text += f" ({failed})" if failed and not self.caller.keyed else ""
        text = self.phrases("working") if self.caller.keyed and self.by_requester else text
        self.writer({"type": "progress", "run": self.run.id, "agent": agent, "text": text})

    def show(self, agent: str, text: str, *, first: bool) -> None:
        """A piece of an answer that is released before its review. The `first` of an attempt voids all before it."""
        self.writer({"type": "text", "run": self.run.id, "agent": agent, "text": text, "first": first})
