"""Folds a thread's older turns into its running summary. The router comes here only when the log is over budget."""

from signoff.runs.node import NodeRuntime
from signoff.work import memory


def summarizer(node: NodeRuntime) -> None:
    node.say("summarizer", "summarizing older turns")
    memory.fold_log(node.services, node.run)
