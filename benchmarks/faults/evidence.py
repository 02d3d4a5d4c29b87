"""What a run keeps in its folder as it goes. The tally reads nothing else, apart from the ledger."""

import json
from dataclasses import dataclass, field
from uuid import UUID


@dataclass
class Case:
    """One customer's conversation about one order, as the people in it saw it."""

    number: int
    user: str
    kind: str
    state: str = "under way"
    """Then `finished` or `given up`."""
    requests: list[dict] = field(default_factory=list)
    """The `text` of each, the `run` that the client believes it began, its `outcome` and any `receipts`."""
    consent: str = ""
    """The customer's reply to a confirmation, if it was in words."""
    read: dict[str, str] = field(default_factory=dict)
    """The replies in the customer's thread, by their ids."""
    looked_up: dict[str, str] = field(default_factory=dict)
    """By run, an answer that never came into the thread, as the console has it."""
    yes: dict[str, float] = field(default_factory=dict)
    """When the `customer` or the `approver` first said yes."""
    held: list[float] = field(default_factory=list)
    """From when the thread was known to be with staff, until they first asked to return it."""
    staff: dict = field(default_factory=dict)
    """Who was told that they `took` it, what they `said`, how often it was `returned`, and the page that they `saw`."""
    pairs: int = 0
    """Steps that were sent to both servers at once."""
    errors: list[str] = field(default_factory=list)

    @property
    def thread(self):
        return str(UUID(int=self.number, version=4))


def add(folder, name, line):
    """One write to a file that is opened to append, so that threads do not mix their lines."""
    with (folder / f"{name}.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(line).encode() + b"\n")


def lines(folder, name, start=0):
    """The whole lines after the byte `start`."""
    with (folder / f"{name}.jsonl").open("a+b") as file:
        file.seek(start)
        return [json.loads(line) for line in file if line.endswith(b"\n")]


def cases(folder):
    """A case is written as it begins, before anybody says yes, and as it ends."""
    return {line["number"]: Case(**line) for line in lines(folder, "cases")}
