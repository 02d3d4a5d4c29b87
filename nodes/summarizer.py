"""Folds a thread's older turns into its running summary. The router comes here only when the log is over budget."""

from signoff.runs.node import Visit
from signoff.work import memory


def summarizer(visit: Visit) -> None:
    visit.say("summarizer", "summarizing older turns")
    memory.fold_log(visit.services, visit.run)
