"""The scripted models' side of one conversation, metered."""

from collections.abc import Callable

from endpoint import Meter

from signoff.domain.contracts import Json
from signoff.testing import Request, Response
from signoff.testing.endpoint import Reply, completion


class Wire(Meter):
    """The cache is a busy service's: it has seen every agent's tools and system prompt, and not this conversation."""

    def __init__(self) -> None:
        super().__init__()
        self.turns: list[int] = []
        """How many calls there were before each of the customer's recorded messages."""

    def begin_turn(self) -> None:
        self.turns.append(len(self.calls))

    def metered(self, **agents: Callable[[Request], Reply]) -> Json:
        def answer(request: Request) -> Response:
            self.warm(request.body | {"messages": request.body["messages"][:1]})
            message = completion(request, agents[request.agent](request))["choices"][0]["message"]
            for made in message.get("tool_calls", ()):
                made["id"] = f"call_{len(self.calls)}"
            return self.respond(request, message)

        return dict.fromkeys(agents, answer)
