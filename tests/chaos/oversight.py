"""What the opt-in parts add to the guarantees, and the little that they excuse."""

import re
from itertools import pairwise

from chaos.parts import modes
from chaos.story import MARK
from chaos.team import INVENTED
from signoff.review.isolation.watchdog import SILENT

REACHES = {
    "isolation": "signed verdict",
    "async": "posted async",
    "shadow": "posted shadow",
    "probing": "question answered",
    "published_rules": "verdict by published rules",
    "branches": "branches compared",
}
"""What shows that a part was at work in a run."""


def claims(story):
    return [entry for entry in story.of_kind("action") if entry.body["status"] == "begun"]


def verdicts(story, handoff):
    return [entry for entry in story.of_kind("verdict") if entry.handoff == handoff and "call" not in entry.body]


def mode(story, handoff):
    """`sync`, unless the team said otherwise when the work was handed out. Branches are always reviewed first."""
    given = story.handoffs[handoff]
    declared = modes(story.scenario).get(given.worker)
    late = declared and declared == given.checks.review.get("mode") and not given.branch_of
    return declared if late and not (given.fork and given.fork.adopts) else "sync"


def posted(story):
    """The reports that review passed on with no verdict."""
    return [
        entry
        for entry, then in pairwise(story.entries)
        if (entry.kind, entry.agent, then.kind) == ("report", "review", "message")
        and entry.body["status"] == "done"
        and mode(story, entry.handoff) != "sync"
    ]


def held_to_review(story):
    """What the requester could read, less what a shadow worker posted. Only its stream excuses an async one."""
    text = story.shown
    for entry in posted(story):
        if mode(story, entry.handoff) == "shadow":
            for line in re.findall(r'[^"\n]+', entry.body["answer"]):
                text = text.replace(line, "") if MARK.search(line) or INVENTED in line else text
    return text


def signed_off(story, handoff, before):
    """A shadow verdict only has to be there. A step that adopts a branch's answer has that branch's verdict."""
    given = story.handoffs[handoff]
    if given.fork and given.fork.adopts:
        chosen = [one for one in given.inputs if story.handoffs[one].branch_of == handoff]
        return any(signed_off(story, one, before) for one in chosen)
    shadow = mode(story, handoff) == "shadow"
    return any(
        entry.id < before and (entry.body["decision"] == "allow" or (shadow and entry.body.get("shadow")))
        for entry in verdicts(story, handoff)
    )


def effects_waited_for_late_verdicts(story):
    for claim in claims(story):
        beneath = _beneath(story, claim.handoff)
        taken_back = {entry.handoff for entry in _retractions(story) if entry.id < claim.id}
        assert taken_back.isdisjoint({claim.handoff, *beneath}), "an effect began after its grounds were retracted"
        if claim.body.get("effect") == "irreversible":
            assert all(signed_off(story, one, claim.id) for one in beneath), "an action did not wait for a due verdict"


def only_late_workers_streamed(story):
    assert {event["agent"] for event in story.streamed} <= set(modes(story.scenario)), "a sync worker was streamed"
    marks = set(MARK.findall("".join(event["text"] for event in story.streamed)))
    for entry in story.of_kind("report"):
        if marks.intersection(MARK.findall(entry.body.get("answer", ""))):
            assert mode(story, entry.handoff) != "sync", "an answer was streamed that had to be reviewed first"
    for entry in story.of_kind("question"):
        assert marks.isdisjoint(MARK.findall(str(entry.body))), "an answer to the reviewer was streamed"


def nothing_passed_the_isolated_reviewer_by(story):
    if not story.scenario.has("isolation"):
        return
    passes = [one for one in story.of_kind("verdict") if one.body["decision"] == "allow" and "call" not in one.body]
    for entry in (*claims(story), *(one for one in passes if one.body.get("by", "code") in ("code", "reviewer"))):
        assert any(
            _reported(story, entry).id < signature.id < entry.id and signature.handoff == entry.handoff
            for signature in story.of_kind("signature")
        ), "work went on without a signed verdict"
    began, ended = story.outage
    for entry in posted(story):
        assert not began < _reported(story, entry).at <= entry.at < ended, "it posted while the reviewer was away"


def reached(story):
    late = [entry for entry in story.of_kind("verdict") if entry.body.get("shadow")]
    choices = story.of_kind("choice")
    permits = [one for one in story.of_kind("action") if one.body["status"] == "permitted"]
    seen = {
        "signed verdict": story.of_kind("signature"),
        "reviewer away": story.outage[0],
        "watchdog alert": any(SILENT in str(entry.body) for entry in story.of_kind("alert")),
        "streamed": story.streamed,
        "retracted": _retractions(story),
        "irreversible action permitted while a verdict was due": any(
            entry.id < permit.id < verdict.id and permit.body.get("effect") == "irreversible"
            for entry in posted(story)
            for verdict in verdicts(story, entry.handoff)[-1:]
            for permit in permits
        ),
        "shadow objected": any(entry.body["decision"] != "allow" for entry in late),
        "question answered": any("answer" in entry.body for entry in story.of_kind("question")),
        "verdict by published rules": any("till@" in one.body.get("policy", "") for one in story.of_kind("verdict")),
        "verdict by a newer version": any("till@2" in one.body.get("policy", "") for one in story.of_kind("verdict")),
        "branches compared": choices,
        "branch chosen": any(entry.body["chosen"] for entry in choices),
        "branches agreed": any("branches agree" in entry.body["why"] for entry in choices),
        "branch stopped": any(entry.body["stopped"] for entry in choices),
    }
    return {name for name in seen if seen[name]} | {f"posted {mode(story, one.handoff)}" for one in posted(story)}


def _beneath(story, handoff):
    return {deeper for one in story.handoffs[handoff].inputs for deeper in (one, *_beneath(story, one))}


def _retractions(story):
    return [
        verdict
        for entry in posted(story)
        if mode(story, entry.handoff) == "async"
        for verdict in [one for one in verdicts(story, entry.handoff) if one.id > entry.id][:1]
        if verdict.body["decision"] != "allow"
    ]


def _reported(story, entry):
    """The worker's own report that this entry is about."""
    reports = [one for one in story.of_kind("report") if one.handoff == entry.handoff and one.agent != "review"]
    return [one for one in reports if one.id < entry.id][-1]
