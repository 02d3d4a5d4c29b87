"""The opt-in parts: what each adds to the team, and an isolated reviewer that goes away."""

import json
import os
import random
import time
from contextlib import contextmanager
from unittest import mock

from reviewers import Reviewer

from chaos import planted, team
from signoff.review.isolation.process import serving
from signoff.review.isolation.process.judging import own_copy
from signoff.review.isolation.signatures import Keys

PARTS = ("isolation", "async", "shadow", "probing", "published_rules", "branches", "objects", "all")
_ARCHIVE = team.WORKERS["orders"] | {"does": "Looks in the archive", "model": "strong"}


def modes(scenario):
    """The workers whose review comes after release. Some stay `sync`, so that a leak from those would show."""
    late = [mode for mode in ("async", "shadow") if scenario.has(mode)]
    dice = random.Random(f"modes {scenario.seed}")
    chosen = [name for name in team.WORKERS if late and (scenario.lines or dice.random() < 0.75)]
    return {name: late[0] if scenario.lines else dice.choice(late) for name in chosen}


def sections(scenario):
    if scenario.part == planted.PART:
        return dict(planted.SECTIONS)
    workers = {name: {"review": {"mode": mode}} for name, mode in modes(scenario).items()}
    more, dice = {}, random.Random(f"branches {scenario.seed}")
    if scenario.has("probing"):
        workers = team.merged(workers, {name: {"review": {"questions": 2}} for name in ("writer", "billing")})
    if scenario.has("published_rules"):
        more |= {"published_rules": "till", "rules": team.DENIALS}
    if scenario.has("branches"):
        others = {"orders": ["archive"], "billing": ["orders", "archive"]}
        for name in ["orders"] if scenario.lines else dice.choice([["orders"], ["billing"], list(others)]):
            agree = 2 if scenario.lines else dice.choice([1, 2])
            workers = team.merged(workers, {name: {"branches": {"workers": others[name], "agree": agree}}})
        workers["archive"], more["limits"] = _ARCHIVE, {"hops": 16}
    return more | ({"workers": workers} if workers else {})


class _Handler(serving._Handler):
    def do_POST(self):
        if self.server.turns_away(self.path):
            self.close_connection = True
        else:
            super().do_POST()


class Truant(Reviewer):
    """It keeps its port while it is away. An outage is counted in dossiers, so that load cannot shorten it."""

    def __init__(self, copy, keys, story):
        super().__init__(copy, keys)
        self.RequestHandlerClass, self.story, self.away = _Handler, story, 0

    def leave(self, dossiers):
        self.away, self.story.outage = dossiers, (time.time(), float("inf"))
        for session in list(self.sessions.values()):
            self.story.cut = True
            session.over.set()

    def turns_away(self, path):
        if self.away <= 0:
            return False
        if path == "/review":
            if self.away == 1:
                self.story.outage = self.story.outage[0], time.time()
            self.away -= 1
        return True


@contextmanager
def reviewer(story, folder, url):
    """Yields it and the team's `isolation`. Its copy of the team has all the first rules, and never changes."""
    keys, token = Keys.new()
    copy = team.described(story.scenario, url, sections(story.scenario) | {"rules": team.RULES})
    (folder / "reviewer.yaml").write_text(json.dumps(copy))
    with (
        mock.patch.dict(os.environ, SIGNOFF_REVIEWER_TOKEN=token),
        Truant(own_copy(folder / "reviewer.yaml"), keys, story) as truant,
    ):
        yield truant, {"url": truant.url, "public_key": keys.public, "silence": 1.5}
