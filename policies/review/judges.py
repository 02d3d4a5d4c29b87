"""The order of judges, for answers and for calls, in the graph and in the isolated reviewer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from signoff.domain.contracts import Finding
from signoff.policies.review.answers import refused, releasable

# Cheapest first, each with when it is asked. A person comes last, and gets what is left at `pause`.
ORDER: dict[str, Callable[["Matter"], bool]] = {
    "contract": lambda matter: True,
    "code": lambda matter: releasable(matter.findings),  # the checks that are found by name, and the rules
    "own_checks": lambda matter: not refused(matter.findings),
    "reader": lambda matter: not refused(matter.findings),
    "isolated": lambda matter: releasable(matter.findings),  # refused work too: only that reviewer may stop a worker
    "sources": lambda matter: not refused(matter.findings),  # the reviewer model, on each sentence
    "model": lambda matter: matter.open,
}


@dataclass(eq=False)
class Matter:
    """An answer or a call on its way past the judges. Each may settle it, or pass it on."""

    findings: list[Finding] = field(default_factory=list)
    settled: bool = False
    """A judge has left nothing for the reviewer model to decide."""
    by: str = "code"
    signed: tuple[Finding, ...] = ()
    """What an isolated reviewer has found."""

    @property
    def open(self) -> bool:
        return not self.settled and not refused(self.findings)

    def put_to(self, **judges: Callable[[], Sequence[Finding]]) -> None:
        for name in sorted(judges, key=list(ORDER).index):
            if ORDER[name](self):
                self.findings += judges[name]()
