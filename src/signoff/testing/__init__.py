"""Test a team with scripted models: its real graph, tools, rules and checks, and no provider.

with Script(billing=[call("refund", order_id=1042, amount=25), "I have refunded $25."]) as script:
    result = script.run("Refund $25 on order 1042", team="team.yaml", worker="billing")
    assert result["outcome"] == "waiting"
    assert script.approve(result["approvals"][0]["id"])["outcome"] == "done"
"""

import re
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from signoff.domain.contracts import Json
from signoff.domain.records import Caller, Result
from signoff.graphs import api
from signoff.ledger import Ledger
from signoff.models.backends.replies import NO_MODEL
from signoff.prompts import render
from signoff.runs.services import Services
from signoff.team import loader
from signoff.team.schema import READERS
from signoff.testing.agents import Scripted
from signoff.testing.endpoint import Calls, Endpoint, Reply, Request, Response, completion, framed
from signoff.work.uploads import Attachment

if TYPE_CHECKING:
    from signoff.graphs.embedding import Team
    from signoff.graphs.specs import History

__all__ = ["Request", "Response", "Script", "call", "plan"]


_READS = render("reader_consent").splitlines()[0]
"""Opens each of the reader's prompts, and not those of a worker that has its name."""
Line = Reply | Callable[[Request], Reply]


def call(tool: str, /, **args: Any) -> Calls:
    """A reply that calls a tool. Add several with `+` to make them in one step, and text before them to say it too."""
    return Calls(((tool, args),))


def plan(*steps: tuple[str, str] | tuple[str, str, list[int]], more: bool = False) -> Json:
    """A reply for the router. A step is a worker, its goal and, if it needs earlier steps, their numbers in a list."""
    return {"steps": [dict(zip(("worker", "goal", "after"), step, strict=False)) for step in steps], "more": more}


def _stand_in(request: Request) -> Response:
    """A draft that is in order claims nothing, and owns up to whatever did not happen."""
    said = {"done": [], "not_done": re.findall(r"^\* ([^\s:]+)", request.text, re.MULTILINE), "says": "unsure"}
    return framed(request, completion(request, said) | {"usage": NO_MODEL})


class Script:
    """An OpenAI-compatible endpoint on a free loopback port, with a ledger of its own.

    Each keyword is an agent: a worker, `router`, `synthesis`, `summarizer`, `reviewer` or `reader`. For a worker
    that is your own `agent`, the script takes the place of that agent's model. A list is played
    once, in order. Anything else answers every call. A reply is text, a dict (sent as JSON), `call(...)`,
    `Response(...)`, or a function from the `Request` to one of these. A call that the script has no reply for fails.
    Only the reader may be left out: it then finds every draft in order and is unsure of every consent and of
    whether an action was `asked` for, and its calls are in neither `requests` nor `costs`.
    """

    def __init__(self, **agents: list[Line] | Line) -> None:
        self._agents = {name: deque(lines) if isinstance(lines, list) else lines for name, lines in agents.items()}
        self._lock = threading.Lock()
        self._given: dict[str, tuple[object, object]] = {}
        """By run: its team if that is an object, and its deps."""
        self._folder = tempfile.TemporaryDirectory(prefix="signoff-")
        self._ledger = Ledger(Path(self._folder.name, "ledger.sqlite"))
        self._endpoint = Endpoint(self._reply)
        self.url = self._endpoint.url
        """For `base_url`, to script a team that runs in another process."""
        self.requests: list[Request] = []
        """Every model call that the script has received, in order."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._endpoint.close()
        self._ledger.db.close()
        self._folder.cleanup()

    def run(
        self,
        request: str,
        team: "str | Path | Team | None" = None,
        *,
        thread: str | None = None,
        worker: str | None = None,
        context: Json | None = None,
        attach: Attachment | Sequence[Attachment] = (),
        deps: object = None,
        history: "History" = (),
    ) -> Result:
        """As `signoff.run`, with every model of the team replaced by the script. The tools are the real ones."""
        services = self._services(team)
        with services.loaded.lending(deps):
            result = api.Runner(services).run(request, api.order_for(worker, context, None, attach, history), thread)
        self._given[result["run"]] = team if hasattr(team, "run") else None, deps
        return result

    def publish(self, name: str, file: str | Path) -> None:
        """Puts a file's rules in force in the script's ledger, for a team with `published_rules: NAME`."""
        self._ledger.rule_sets.publish(name, loader.read_rules(Path(file), None), "script", Path(file).name)

    def approve(self, approval: str, args: Json | None = None) -> Result:
        """Approves as an approver would, and goes on with the run and its deps. `args` edits the action."""
        return self._decide(approval, True, args)

    def deny(self, approval: str) -> Result:
        """Denies it, and goes on with the run."""
        return self._decide(approval, False, None)

    def _decide(self, approval: str, approve: bool, args: Json | None) -> Result:
        run = self._ledger.runs.get(self._ledger.actions.get(approval).run)
        team, deps = self._given.get(run.id, (None, None))
        services = self._services(team or run.team)
        with services.loaded.lending(deps):
            return api.Runner(services).decide(approval, Caller(name="approver"), approve, args=args)

    def _services(self, team: object) -> Services:
        loaded = loader.opened(team)
        own = {name: agent for name, agent in loaded.agents.items() if name in self._agents}
        scripted = {name: replace(one, graph=Scripted(one.graph, name, self.url)) for name, one in own.items()}
        loaded = replace(loaded, agents=loaded.agents | scripted)
        models = {name: model.played_at(self.url) for name, model in loaded.team.models.items()}
        return Services.of(replace(loaded, team=loaded.team.model_copy(update={"models": models})), self._ledger)

    def _reply(self, request: Request) -> Reply:
        if request.agent in READERS and request.agent not in self._agents and request.text.startswith(_READS):
            return _stand_in(request)
        with self._lock:
            self.requests.append(request)
            lines = self._agents.get(request.agent)
            line = (lines.popleft() if lines else None) if isinstance(lines, deque) else lines
        try:
            reply = line(request) if callable(line) else line
        except Exception as error:
            return Response(400, {"error": {"message": f"The script for {request.agent} raised {error!r}"}})
        if reply is None:
            return Response(400, {"error": {"message": f"The script has no reply left for {request.agent}."}})
        return reply
