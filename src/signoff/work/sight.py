"""Which of a thread's pictures a worker is shown, and what happens if its model takes none."""

from collections.abc import Callable
from dataclasses import replace

from signoff.domain.contracts import Handoff, Picture
from signoff.domain.records import Ending
from signoff.models.dialects import Completion, Prompt
from signoff.models.pictures import NoPictures
from signoff.policies.routing.plans import SYNTHESIS
from signoff.prompts import render
from signoff.prompts.phrases import Phrases
from signoff.runs.node import NodeRuntime
from signoff.team.schema import Team

MOST_SHOWN = 5
TURNS = 10
"""For so many requests a picture is shown, its own included. Every call pays for it again."""


def takes_pictures(team: Team, role: str) -> bool:
    """As far as the team file says."""
    model = team.model(role)
    return any(one.pictures is not False for one in (model, *(team.models[name] for name in model.fallback)))


def blind(team: Team) -> NoPictures | None:
    """Why no worker of the team could be shown a picture, if that is so."""
    roles = {worker.model or "cheap" for worker in team.workers.values()}
    if any(worker.agent for worker in team.workers.values()) or any(takes_pictures(team, role) for role in roles):
        return None
    return NoPictures.declared(team.model(min(roles)).model)


def refusal(error: NoPictures, say: Phrases) -> Ending:
    return Ending(status="refused", reason=str(error), answer=say("no_pictures"))


class Sight:
    """Pictures join a prompt only as it is sent, so no transcript holds them and no other agent is shown them."""

    def __init__(self, node: NodeRuntime, handoff: Handoff) -> None:
        self._node, self._handoff = node, handoff
        ledger, run = node.services.ledger, node.run
        self._shown: list[Picture] = []
        self._own = 0
        """How many came with this run's request."""
        self._sent = len(ledger.pictures.of_thread(run.thread))
        if self._sent:
            oldest, *_ = ledger.runs.of_thread(run.thread, before=run.entry + 1, most=TURNS)
            # A run that waited for a person keeps its own pictures, however many have come since.
            own = ledger.pictures.of_run(run.id)
            others = [one for one in ledger.pictures.of_thread(run.thread, after=oldest.entry) if one not in own]
            found = (ledger.pictures.whole(run.thread, one.id) for one in [*others, *own][-MOST_SHOWN:])
            self._shown, self._own = [one for one in found if one], len(own)

    @property
    def open(self) -> bool:
        return bool(self._shown)

    def ask(self, prompt: Prompt, send: Callable[[Prompt], Completion]) -> Completion:
        """Raises NoPictures if the request's own pictures would be seen by nobody."""
        if not self._sent:
            return send(prompt)
        try:
            return send(self._with_pictures(prompt))
        except NoPictures as error:
            if not self._shown or (self._own and not self._seen_by_another()):
                raise
            # A picture of an earlier turn must not close the thread to this worker.
            worker, self._shown = self._handoff.worker, []
            alert = f"{worker} worked without the user's pictures. {error}"
            self._node.services.ledger.entries.alert(self._node.run.id, worker, alert)
            return send(self._with_pictures(prompt))

    def _seen_by_another(self) -> bool:
        """Another step of the plan is there to look at them."""
        services, handoff = self._node.services, self._handoff
        team, parts = services.team, services.ledger.handoffs.parts(self._node.run.id)
        roles = [part.handoff.role for part in parts if part.handoff.worker not in (handoff.worker, SYNTHESIS)]
        if handoff.step:  # a flow's later steps have no handoffs yet
            roles += [worker.model or "cheap" for name, worker in team.workers.items() if name != handoff.worker]
        earlier = any(part.handoff.id in handoff.inputs for part in parts)
        return earlier or any(team.model(role).pictures for role in roles)

    def _with_pictures(self, prompt: Prompt) -> Prompt:
        """On the message that gives the worker its task, which is never cut."""
        messages = list(prompt.messages)
        asked = [at for at, one in enumerate(messages) if one.role == "user" and not one.aside]
        tasks = [at for at in asked if messages[at].handoff in ("", self._handoff.id) and messages[at].id]
        at, shown = (tasks or asked)[-1], len(self._shown)
        note = render("pictures", shown=shown, earlier=max(shown - self._own, 0), unseen=self._sent - shown)
        changes = {"text": f"{messages[at].text}\n\n{note}", "pictures": tuple(self._shown)}
        messages[at] = messages[at].model_copy(update=changes)
        return replace(prompt, messages=messages)
