"""Streamed text for a client that can only append: what to add so that no answer stands twice, and no draft stands."""

from dataclasses import dataclass

from signoff.prompts.phrases import Phrases


@dataclass
class Shown:
    say: Phrases
    text: str = ""
    """All that the client has been given."""
    draft: str = ""
    """What the latest attempt has written."""

    def add(self, piece: str, first: bool) -> str:
        """Returns what to append. The `first` piece of an attempt voids the one before."""
        lead = f"\n\n{self.say('draft')}\n\n" if first and self.draft else ""
        self.draft = piece if first else self.draft + piece
        self.text += lead + piece
        return lead + piece

    def rest(self, reply: str) -> str:
        """What to append when the whole reply is known."""
        if reply.startswith(self.draft):
            return reply.removeprefix(self.draft)
        before, found, after = f"\n\n{reply}\n\n".partition(f"\n\n{self.draft.strip()}\n\n")
        parts = [before, after] if found else [reply] if self.say("retraction") in reply else [self.say("draft"), reply]
        return "".join(f"\n\n{part.strip()}" for part in parts if part.strip())
