"""The pictures of a thread. They are entries, so they are chained and erased like all else that a user sent."""

from signoff.domain.contracts import Picture
from signoff.domain.records import Run
from signoff.ledger.entries import Entries, Entry


class Pictures:
    """A `picture` entry says that one was sent. Its bytes are in a `pixels` entry, which a thread has once."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries

    def add(self, run: Run, picture: Picture) -> None:
        if earlier := self._sent(run.thread, picture.id):
            pixels = earlier.body["pixels"]
        else:
            pixels = self._entries.add(run.id, "pixels", "intake", {"data": picture.data})
        self._entries.add(run.id, "picture", "intake", picture.model_dump() | {"pixels": pixels})

    def of_run(self, run: str) -> list[Picture]:
        """Without their data."""
        return list(dict.fromkeys(Picture(**entry.body) for entry in self._entries.of_run(run, "picture")))

    def of_thread(self, thread: str, *, after: int = 0) -> list[Picture]:
        """Without their data, each once, in the order in which they were last sent."""
        sent = self._entries.of_thread(thread, "picture", "intake", after=after)
        return list(dict.fromkeys(Picture(**entry.body) for entry in reversed(sent)))[::-1]

    def whole(self, thread: str, picture: str) -> Picture | None:
        sent = self._sent(thread, picture)
        pixels = sent and self._entries.get(sent.body["pixels"], thread)
        return Picture(**sent.body, **pixels.body) if sent and pixels else None

    def _sent(self, thread: str, picture: str) -> Entry | None:
        sent = self._entries.of_thread(thread, "picture", "intake")
        return next((entry for entry in sent if entry.body["id"] == picture), None)
