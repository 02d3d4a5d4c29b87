"""Ends the run, and puts what was signed off into the chat."""

from langchain_core.messages import AIMessage

from signoff.runs import lifecycle, replies
from signoff.runs.node import NodeRuntime
from signoff.work import streaming


def reply(node: NodeRuntime) -> AIMessage:
    services, run = node.services, node.run
    lifecycle.finish(services, run, told=node.by_requester)
    if node.by_requester and run.status != "running":
        services.ledger.runs.tell(run.thread, only=run.id)
    result = replies.result(services.ledger, run.id)
    text = replies.for_chat(services, result, keyed=node.caller.keyed)
    shared = ("outcome", "run", "sources", "claims", "data", "actions")
    about = {name: value for name, value in result.items() if name in shared}
    streaming.close(node, text, **about)
    # With the run as its id, a second resume replaces the message and does not repeat it.
    return AIMessage(text, id=f"signoff-{run.id}", response_metadata=about)
