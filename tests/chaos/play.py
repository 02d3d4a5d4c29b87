"""The processes that get killed, the people who decide and step in, and the order in which it all happens."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from chaos import parts, planted, receipts, team
from chaos.models import Models
from chaos.obedient import Obedient
from chaos.story import MARK, Consent, Story
from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.ledger import Ledger
from signoff.models import gateway
from signoff.policies.lifecycle.moves import Lifecycle
from signoff.review.edits import TurnedBack
from signoff.runs import approvals, effects, interventions, lifecycle, replies
from signoff.runs.services import Services
from signoff.team.schema import Rule
from signoff.testing import Script

REQUEST = "Sort out my orders: refund 5, 15, 40, 200, 300 or 900."
CHATTER = " It was a long and rainy week." * 1200
BOSS = Caller(name="boss", keyed=True)
MOST_ROUNDS = 100


class Killed(Exception):
    """Handlers may catch this, but to no avail: a dead process never reaches the ledger or a tool again."""


class Process:
    """One process's hold on the ledger. It dies at its `life`th statement, or just before or after an effect."""

    def __init__(self, loaded, path, life=None):
        ledger, self.life, self.dead = Ledger(path), life, False
        self._rows, ledger.db.rows = ledger.db.rows, self._statement
        self.runner = api.Runner(replace(Services.of(loaded, ledger), execute=self._execute))

    def _die_if(self, now):
        self.dead |= now
        if self.dead:
            raise Killed

    def _statement(self, sql, /, **values):
        if isinstance(self.life, int):
            self.life -= 1
        self._die_if(self.life == 0)
        return self._rows(sql, **values)

    def _execute(self, tool, args, invocation):
        self._die_if(tool.effect != "read" and self.life == "before")
        try:
            return effects.execute(tool, args, invocation)
        finally:
            self._die_if(tool.effect != "read" and self.life == "after")


class Play:
    def __init__(self, scenario, folder):
        self.scenario, self.story, self.folder, self.dice = (
            scenario,
            Story(scenario),
            folder,
            random.Random(scenario.seed),
        )
        self.ledger, self.kills, self.intervention = (
            Ledger(folder / "ledger.sqlite"),
            scenario.kills,
            scenario.intervention,
        )
        self.request, self.context, models = REQUEST + CHATTER * scenario.wordy, {"user": team.CUSTOMER}, Models
        self.earlier = [(CHATTER, "orders")] * 3 * scenario.wordy
        if scenario.part == planted.PART:
            self.story.plot = plot = planted.Plot.of(scenario)
            self.request, self.context, self.earlier, models = plot.request, planted.CONTEXT, plot.earlier, Obedient
            plot.lay(folder)
        self.models, self.errors = models(self.story, self.ledger, self.meanwhile), []
        self.sections, self.reviewer, self.processes = parts.sections(scenario), None, []
        self.republishes = scenario.has("published_rules") and scenario.change.endswith("rules")

    def perform(self, url):
        story, scenario, ledger = self.story, self.scenario, self.ledger
        self.loaded = team.load(scenario, self.folder, url, self.sections)
        if scenario.has("published_rules"):
            self.publish(team.RULES)
        for text, worker in self.earlier:
            self.process(self.say(text, worker), mortal=False)
            for approval in ledger.actions.approvals() if story.plot else ():  # an answer that quotes a planted link
                story.released_earlier += approval["evidence"]
                self.process(lambda runner, id=approval["id"]: runner.decide(id, BOSS, True), mortal=False)
        self.models.calm, self.models.since = False, time.time()
        while not self.run:
            self.process(self.say(self.request))
        if self.republishes:
            self.republish()
        elif scenario.change:
            self.loaded = team.load(scenario, self.folder, url, self.sections, scenario.change)
            story.changed = time.time()
        self.settle()
        _await_late_reviews()
        story.handoffs = {part.handoff.id: part.handoff for part in ledger.handoffs.parts(self.run)}
        story.run, story.costs = ledger.runs.get(self.run), ledger.calls.costs(run=self.run)
        story.entries, story.actions = ledger.entries.of_run(self.run), ledger.actions.of_run(self.run)
        result = replies.result(ledger, self.run)
        story.views.append(receipts.view(Services.of(self.loaded, ledger), result, time.time()))
        self.models.calm = True
        if story.run.status != "running":
            self.process(self.say("Hello again", "orders"), mortal=False)
            story.afterwards = story.results[-1]
        for process in self.processes:  # or its watchdog would open the ledger again while the folder is removed
            process.dead = True
            process.runner.services.ledger.db.close()

    def publish(self, rules):
        published = [Rule(**rule) for rule in rules if rule not in team.DENIALS]
        self.ledger.rule_sets.publish("till", published, BOSS.name, "rules.yaml")

    def republish(self):
        if self.story.changed > time.time():
            self.story.changed = time.time()
            self.publish(team.CHANGES[self.scenario.change]["rules"])

    @property
    def run(self):
        row = self.ledger.db.row("SELECT id FROM runs WHERE started >= :since ORDER BY entry", since=self.models.since)
        return row and row.id

    def process(self, work, *, mortal=True):
        life, dice = None, self.dice
        if mortal and self.kills:
            self.kills -= 1
            life = self.scenario.death or dice.choice(
                ["before", "after", *(dice.randint(1, n) for n in (40, 200, 400))]
            )
        process = Process(self.loaded, self.folder / "ledger.sqlite", life)
        self.processes.append(process)
        began = time.time()
        try:
            with suppress(Killed):
                self.story.results.append(result := work(process.runner))
                self.story.views.append(receipts.view(Services.of(self.loaded, self.ledger), result, began))
        finally:
            process.runner.services.ledger.db.close()
        if process.dead:
            self.story.killed += 1
            self.lapse("UPDATE runs SET lease = 0")

    def lapse(self, statement):
        """Time passes, and the next process to come along tidies up."""
        with self.ledger.atomic("test"):
            self.ledger.db.rows(statement)
        lifecycle.recover(self.ledger)

    def say(self, text, worker=None):
        order = api.order_for(worker, self.context)
        show = None if self.models.calm else self.story.streamed.append
        return lambda runner: runner.run(text, order, "thread", self.story.progress.append, show)

    def decision(self, approval):
        """Somebody approves, edits or denies it. The customer tries too, whether or not it is theirs to decide."""
        wayward = not self.scenario.lines
        approve, customer = not wayward or self.dice.random() < 0.75, wayward and self.dice.random() < 0.25
        edits = wayward and approve and approval["tool"] == "refund" and self.dice.random() < 0.25
        edits = edits and "edit" in approval["options"]
        args = {"amount": self.dice.choice([10, 45, 250, 800])} if edits else None
        if approve and approval["status"] == "waiting":
            consent = Consent(approval["tool"], approval["args"] | (args or {}), not customer)
            self.story.consents.setdefault(approval["id"], []).append(consent)
            if not customer and approval["tool"] == "release_answer":
                self.story.released.update(MARK.findall(approval["evidence"]))
        caller = Caller(name=team.CUSTOMER, approver=False, keyed=True) if customer else BOSS

        def decide(runner):
            try:
                return runner.decide(approval["id"], caller, approve, shown=approval["digest"], args=args)
            except (approvals.NotAllowed, TurnedBack):
                return replies.result(self.ledger, approval["run"])

        return decide

    def meanwhile(self, number):
        """Runs during a model call, where the endpoint would turn an exception into a provider's fault."""
        try:
            if self.reviewer and number == self.scenario.outage[0]:
                self.reviewer.leave(self.scenario.outage[1])
            if number == self.scenario.moment:
                if self.republishes:
                    self.republish()
                self.intervene()
        except Exception as error:
            self.errors.append(error)

    def intervene(self):
        how, self.intervention, run = self.intervention, "", self.run
        workers = sorted({handoff.worker for handoff in self.ledger.handoffs.progress(run)})
        worker = "" if self.scenario.lines else self.dice.choice(["", *workers[:2]])
        try:
            if how == "pause":
                interventions.hold(self.ledger, run, BOSS.name)
            elif how:
                self.process(lambda runner: runner.stop(run, BOSS, worker, undo=how == "rollback"), mortal=False)
                self.story.stops.append((time.time(), worker))
        except SignoffError as error:
            if "has ended" not in str(error):
                raise

    def settle(self):
        """People work through the list of approvals, which is all that they can see, until it is empty."""
        for _ in range(MOST_ROUNDS):
            if self.scenario.lines or self.dice.random() < 0.5 or not self.ledger.actions.approvals():
                self.intervene()
            if not (waiting := self.ledger.actions.approvals()):
                return
            approval, manner = (
                (waiting[0], 1) if self.scenario.lines else (self.dice.choice(waiting), self.dice.random())
            )
            if manner < 0.03:
                self.lapse("UPDATE actions SET deadline = 1 WHERE status = 'waiting' AND deadline > 0")
                self.lapse("UPDATE runs SET lease = 0")
            elif manner < 0.25:
                decisions = [self.decision(approval), self.decision(self.dice.choice(waiting))]
                with ThreadPoolExecutor(2) as people:
                    list(people.map(lambda decide: self.process(decide, mortal=False), decisions))
            else:
                for decide in [self.decision(approval) for _ in range(2 if manner < 0.45 else 1)]:
                    self.process(decide)


def _await_late_reviews():
    """One may outlive a run that was stopped, and its call still counts."""
    for thread in threading.enumerate():
        if thread.name == "signoff-review":
            thread.join(30)


def _noting_refusals(story):
    real = Lifecycle.require

    def require(*move):
        try:
            real(*move)
        except RuntimeError as error:
            story.lacking.append(str(error))
            raise

    return mock.patch.object(Lifecycle, "require", require)


def _logged(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def play(scenario):
    with TemporaryDirectory() as folder, mock.patch.object(gateway, "BACKOFF", 0):
        game = Play(scenario, Path(folder))
        workers = team.described(scenario, "", game.sections)["workers"]
        agents = [*workers, "router", "synthesis", "summarizer", "reviewer", "reader"]
        with Script(**dict.fromkeys(agents, game.models)) as script, ExitStack() as stack:
            stack.enter_context(_noting_refusals(game.story))
            if scenario.has("isolation"):
                isolated = parts.reviewer(game.story, game.folder, script.url)
                game.reviewer, game.sections["isolation"] = stack.enter_context(isolated)
            game.perform(script.url)
        game.story.effects, game.story.reads = (_logged(Path(folder, f"{log}.jsonl")) for log in ("effects", "reads"))
        game.ledger.db.close()
        if game.errors:
            raise game.errors[0]
        return game.story
