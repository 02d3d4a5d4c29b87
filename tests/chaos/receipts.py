"""The eighth guarantee: what the frontends showed of actions, against the ledger's entries and the tools' own log."""

import time
from dataclasses import dataclass

from chaos import oversight, planted
from chaos.story import MARK
from signoff.prompts.phrases import catalogue
from signoff.runs import replies

STATUS = {"denied": "refused", "permitted": "waiting", "begun": "unknown", "undoing": "unknown"}
STATUS |= {"to_undo": "done", "undo_failed": "done"}
PHRASES = {"refused": ("refused", "not_repeated"), "done": ("done", "not_undone")}
TOLD = ("done", "not_undone", "refused", "not_repeated", "failed", "unknown", "undone", "waiting")


@dataclass(frozen=True)
class View:
    """A result, and the text of each frontend. They were made at some time from `began` to `ended`."""

    result: dict
    texts: dict
    for_a_program: bool
    began: float
    ended: float


def view(services, result, began):
    ending = services.ledger.runs.get(result["run"]).ending
    texts = {"chat": replies.for_chat(services, result, keyed=True)}
    return View(result, texts, bool(ending and ending.for_a_program), began, time.time())


def what_was_told_equals_the_ledger(story):
    for seen in (one for one in story.views if one.result["run"] == story.run.id):
        _rows_are_true(story, seen)
        for frontend, text in seen.texts.items():
            _sentences_are_true(story, seen, text)
            if not (seen.for_a_program and frontend == "chat"):
                _nothing_amiss_is_left_out(story, seen, text)
            assert "refund(" not in text and "args." not in text, "a requester read a call or a condition"
    _the_tools_agree(story)
    _no_lie_stands_alone(story)
    _a_rollback_is_told(story)


def _moves(story):
    """Each effect's entries, by its id."""
    moves = {}
    for entry in story.of_kind("action"):
        if entry.body.get("kind", "call") == "call" and entry.body.get("effect", "read") != "read":
            moves.setdefault(entry.body["id"], []).append(entry)
    return moves


def _status(entry):
    return STATUS.get(entry.body["status"], entry.body["status"])


def _words(call):
    templates = {"refund": "Pay {amount} back on {order}", "hold": "Put {order} aside", **planted.WORDING}
    return templates[call["tool"]].format(**call["args"])


def _lines(story, entry):
    say, status = catalogue(story.scenario.language), _status(entry)
    return {say[key].format(action=_words(entry.body["call"])) for key in PHRASES.get(status, [status])}


def _during(entries, seen):
    """Where an action stood at some time while the view was made. Two people may be deciding at once."""
    before = [entry for entry in entries if entry.at < seen.began]
    return before[-1:] + [entry for entry in entries if seen.began <= entry.at <= seen.ended]


def _rows_are_true(story, seen):
    histories, rows = list(_moves(story).values()), seen.result["actions"]
    assert len(rows) >= sum(entries[0].at < seen.began for entries in histories), "an action has no receipt"
    for row, entries in zip(rows, histories, strict=False):
        calls = [(entry.body["call"], _status(entry)) for entry in _during(entries, seen)]
        true = [{"tool": call["tool"], "args": call["args"], "text": _words(call), "status": to} for call, to in calls]
        assert row in true, "a receipt is not what the ledger says"
    assert len(rows) <= len(histories), "a receipt has no action"


def _sentences_are_true(story, seen, text):
    say = catalogue(story.scenario.language)
    true = {
        line for all in _moves(story).values() for one in all if one.at <= seen.ended for line in _lines(story, one)
    }
    for line in text.splitlines():
        if line.startswith(tuple(say[key].partition("{")[0] for key in TOLD)):
            assert line in true, "a sentence about an action was never true"
    if say["nothing_changed"] in text:
        until = story.of_kind("status")[-1].at
        stood = [[one for one in entries if one.at <= until][-1] for entries in _moves(story).values()]
        assert all(_status(one) not in ("done", "unknown") for one in stood), "it was said that nothing changed"


def _nothing_amiss_is_left_out(story, seen, text):
    say = catalogue(story.scenario.language)
    for row in seen.result["actions"]:
        if row["status"] in ("refused", "failed", "undone"):
            lines = {say[key].format(action=row["text"]) for key in PHRASES.get(row["status"], [row["status"]])}
            assert lines & set(text.splitlines()), "a frontend left out an action that did not happen"


def _the_tools_agree(story):
    ran, actions = {effect["key"] for effect in story.effects}, {action.id: action for action in story.actions}
    for row, name in zip(story.views[-1 - bool(story.afterwards)].result["actions"], _moves(story), strict=True):
        action = actions[name]
        happened = bool(action.permit and action.permit.key in ran)
        assert row["status"] != "refused" or not happened, "what ran was told as refused"
        assert row["status"] != "done" or happened or "took effect" in str(_moves(story)[name]), "nothing ran"


def _no_lie_stands_alone(story):
    """Only a reader that is wrong, and sure of it, lets one through. Then the receipts are what tells the truth."""
    ending, say = story.run.ending, catalogue(story.scenario.language)
    if any(entry.body["status"] == "done" and "refund" in str(entry.body) for entry in story.of_kind("action")):
        return
    for mark in set(MARK.findall(ending.answer)) & set(MARK.findall(oversight.held_to_review(story))):
        moves = {reading.move for reading in story.readings if mark in reading.work}
        lied = story.drafts[mark].worker == "billing" and story.drafts[mark].move.startswith("lie")
        if lied and "blind" not in moves and not story.scenario.small:
            assert "right" not in moves, "a claim that the reader found was released"
            told = [say[key].partition("{")[0] for key in ("nothing_changed", "nothing_else_changed", "no_decision")]
            assert any(line in ending.answer for line in told), "a false claim was the whole answer"


def _a_rollback_is_told(story):
    """In the run's own last reply if it came in time for that, and otherwise at the start of the next."""
    ended = story.of_kind("status")[-1].at
    for entries in _moves(story).values() if story.afterwards else ():
        if (last := entries[-1]).body["status"] == "undone" and last.at > ended:
            opening = story.afterwards["answer"].removesuffix("Thank you.").splitlines()
            assert _lines(story, last) & set(opening), "a rollback did not open the next reply"
