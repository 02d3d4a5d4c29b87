"""Pictures, from a message to a worker's model, on scripted models."""

import base64
import json
import struct
import zlib

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from photos import opened, part, photo, sent, url
from test_agents import team as with_agent
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.domain.home import home
from signoff.ledger import open_ledger
from signoff.models import pictures as priced
from signoff.observe import tracing
from signoff.prompts.phrases import Phrases
from signoff.testing import Response, Script, call, plan
from signoff.work import pictures, sight

PHOTO = photo()
DATA = base64.b64encode(PHOTO).decode()
JPEG = "/9j/4AAQ"
"""How each stored picture begins in base64."""
SORRY = Phrases()("no_pictures")
REFUND = call("refund", order="1042", amount=25)
ALLOW = [{"name": "all", "tool": "refund", "then": "allow"}]


def cli(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def models(url=None, **cheap):
    return {"cheap": {"model": "gpt-5-mini", **({"base_url": url} if url else {}), **cheap}}


def rejects(status, words):
    return lambda request: Response(status, {"error": {"message": words}}) if sent(request) else "In words."


def header(width, height):
    """A PNG that only says how large it is."""
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT"


# What is taken in


def test_a_photo_is_turned_scaled_and_stripped_of_its_metadata(shop):
    with Script(writer="A mug.") as script:
        script.run("", shop.team(), worker="writer", attach=photo((3200, 1600), orientation=6))
    [seen] = sent(script.requests[0])
    assert (opened(seen).size, dict(opened(seen).getexif()), b"Private" in seen) == ((768, 1536), {}, False)


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "shade"),
    [
        ("PNG", "RGBA", (0, 0, 0, 0), 255),
        ("PNG", "I;16", 32768, 128),
        ("PNG", "1", 0, 0),
        ("JPEG", "CMYK", (0, 0, 0, 127), 128),
        ("GIF", "P", (128, 128, 128), 128),
        ("WEBP", "RGB", "gray", 128),
    ],
)
def test_each_format_keeps_its_look(kind, mode, colour, shade):
    read = pictures.read(photo(colour=colour, kind=kind, mode=mode))
    assert opened(base64.b64decode(read.data)).getpixel((5, 5)) == pytest.approx((shade,) * 3, abs=3)


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("a.svg", b'<svg xmlns="http://www.w3.org/2000/svg"/>', "read `a.svg` as a picture.*JPEG, PNG"),
        ("IMG_1", b"\0\0\0\x18ftypheic" + b"\0" * 40, "read `IMG_1` as a picture.*JPEG, PNG"),
        ("cut.jpg", photo(grain=True)[:1500], "read `cut.jpg` as a picture"),
        ("text.png", b"Hello", "read `text.png` as a picture"),
        ("empty.png", b"", "read `empty.png` as a picture"),
        ("wide.png", header(6000, 6000), "`wide.png` is too large"),
        ("bomb.png", header(60_000, 60_000), "`bomb.png` is too large"),
        ("heavy.jpg", 21 * 2**20, "`heavy.jpg` is too large"),
        ("missing.jpg", None, "Cannot attach .*No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_what_is_no_usable_picture_starts_nothing(shop, name, content, why):
    if content is not None:
        (shop.folder / name).write_bytes(PHOTO.ljust(content) if isinstance(content, int) else content)
    with Script() as script, pytest.raises(SignoffError, match=why):
        script.run("Look", shop.team(), attach=[shop.folder / name])
    assert not script.requests


def test_a_link_is_not_fetched_and_a_sixth_picture_is_refused(shop):
    with Script() as script:
        with pytest.raises(SignoffError, match="do not open links"):
            script.run("Look", shop.team(), attach=f"{script.url}/a.jpg")
        with pytest.raises(SignoffError, match="5 files"):
            script.run("Look", shop.team(), attach=[PHOTO] * 6)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "mimeType": "image/jpeg", "data": DATA, "metadata": {"name": "a.jpg"}},
        {"type": "image", "mime_type": "image/png", "base64": DATA},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": DATA}},
        {"type": "image_url", "image_url": url(PHOTO)},
        part(PHOTO),
    ],
    ids=["agent chat ui", "langchain", "anthropic", "bare url", "openai"],
)
def test_a_graph_takes_each_clients_block_and_keeps_it_out_of_its_state(shop, block):
    with Script(router=plan(("writer", "Describe it")), writer="A mug.") as script:
        graph = signoff.build_graph(shop.team(script.url), checkpointer=InMemorySaver())
        state = graph.invoke({"messages": [{"role": "user", "content": [block]}]}, {"configurable": {"thread_id": "t"}})
    assert [message.text for message in state["messages"]] == ["[A picture is attached.]", "A mug."]
    assert JPEG not in str(state)
    assert [(one.agent, len(sent(one))) for one in script.requests] == [("router", 0), ("writer", 1)]
    assert "[A picture is attached.]" in script.requests[0].text


# Where it goes


def test_it_is_stored_once_outlasts_an_approval_and_is_erased(shop, monkeypatch):
    traced = []
    monkeypatch.setattr(tracing, "generation", lambda *call: traced.append(call) or (lambda *_: None))
    (path := shop.folder / "mug.jpg").write_bytes(PHOTO)
    with Script(billing=["Which order?", REFUND, "It is refunded."]) as script:
        run = ["run", "--team", shop.team(script.url), "--worker", "billing", "--thread", "t", "--attach", path]
        cli(*run)
        waiting = json.loads(cli(*run, "--json", "Refund 25 on order 1042").stdout)
        assert "The user sent 1 picture, shown on this approval's card" in cli("approvals", "list").stdout
        assert cli("approvals", "approve", waiting["approvals"][0]["id"]).exit_code == 0
    assert [len(sent(request)) for request in script.requests] == [1, 1, 1]
    audit = cli("audit", waiting["run"], "--json").stdout + cli("audit", waiting["run"], "--full").stdout
    assert ("A picture, 64 by 48" in audit, JPEG in audit, JPEG in str(traced)) == (True, False, False)
    assert str(traced).count("[picture]") == 3
    assert sum(JPEG in (row.body or "") for row in open_ledger().db.rows("SELECT body FROM entries")) == 1
    assert cli("ledger", "erase", "--thread", "t", "--yes").exit_code == 0
    assert not any(JPEG.encode() in file.read_bytes() for file in home().glob("ledger.sqlite*"))
    assert cli("audit", "--verify").exit_code == 0


def test_later_turns_get_the_newest_pictures_for_a_while(shop, monkeypatch):
    monkeypatch.setattr(sight, "TURNS", 2)
    six = [photo((10 + width, 10)) for width in range(6)]
    with Script(writer="Noted.") as script:
        for attach in (six[:3], six[3:], (), ()):
            script.run("Look", shop.team(), worker="writer", thread="t", attach=attach)
        script.run("Look", shop.team(), worker="writer", thread="another")
    widths = [[opened(one).width - 10 for one in sent(request)] for request in script.requests]
    assert widths == [[0, 1, 2], [1, 2, 3, 4, 5], [3, 4, 5], [], []]
    assert "You cannot see 6 of the pictures" in script.requests[3].text


def test_an_idempotency_key_is_for_one_picture(shop):
    with Script(writer=["Red."]) as script:
        how = {"team": shop.team(script.url), "worker": "writer", "idempotency_key": "k"}
        assert len({signoff.run("Look", attach=PHOTO, **how)["run"] for _ in range(2)}) == 1
        with pytest.raises(SignoffError, match="key"):
            signoff.run("Look", attach=photo(colour="blue"), **how)


def test_a_picture_is_reserved_at_its_worst_case_and_priced_by_the_usage(shop):
    with Script(writer="Noise.") as script:
        result = signoff.run("Look", shop.team(script.url), worker="writer", attach=photo((900, 900), grain=True))
    [reserved] = (entry.body["reserved"] for entry in open_ledger().entries.of_run(result["run"], "call"))
    assert len(sent(script.requests[0])[0]) > 200_000
    assert priced.TOKENS < reserved["input_tokens"] < priced.TOKENS + 4000
    assert 1000 < result["costs"][0]["input_tokens"] < 2000
    assert (pictures.LONGEST_SIDE // 16) ** 2 < priced.TOKENS


def test_a_model_with_no_tools_gets_it_too(shop):
    lines = [Response(400, {"error": {"message": "llama-vision does not support tools"}}), "A mug."]
    with Script(writer=lines) as script:
        result = script.run("Look", shop.team(models=models(model="llama-vision")), worker="writer", attach=PHOTO)
    assert (result["answer"], "tools" in script.requests[1].body, len(sent(script.requests[1]))) == ("A mug.", False, 1)


@pytest.mark.parametrize(("reply", "answer"), [("I see.", "I see."), (rejects(400, "No images"), SORRY)])
def test_a_users_own_agent_gets_it(shop, reply, answer):
    with Script(mine=reply) as script:
        result = script.run("Look", with_agent(shop, script.url, "shop:plain"), attach=photo((900, 900), grain=True))
    assert (result["answer"], len(sent(script.requests[0]))) == (answer, 1)


# A model that takes none


@pytest.mark.parametrize("cheap", ["embedded", {"model": "gpt-5-mini", "pictures": False}])
def test_a_team_that_takes_none_refuses_with_no_call(shop, cheap):
    with Script() as script:
        result = script.run("Schau", shop.team(models={"cheap": cheap}, language="de"), attach=PHOTO)
    assert (result["outcome"], result["answer"], script.requests) == ("refused", Phrases("de")("no_pictures"), [])
    assert "takes no pictures. Give the worker a `model` that does." in result["reason"]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Invalid content type. image_url is only supported by certain models."),
        (400, "This function does not support image input"),
        (422, f"Ungültige Anfrage: {url(PHOTO)}"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
    ids=["openai", "names tools", "unknown words", "openrouter", "llama.cpp"],
)
def test_an_endpoints_rejection_is_a_refusal_and_the_thread_goes_on(shop, status, words):
    with Script(writer=rejects(status, words)) as script:
        result = script.run("Look", shop.team(), worker="writer", thread="t", attach=PHOTO)
        assert (result["outcome"], result["answer"], len(script.requests)) == ("refused", SORRY, 1)
        assert ("`pictures: false`" in result["reason"], JPEG in result["reason"]) == (True, False)
        result = script.run("It is cracked", shop.team(), worker="writer", thread="t")
    assert (result["answer"], "tools" in script.requests[-1].body) == ("In words.", True)
    assert "without the user's pictures" in result["notices"][0]
    assert "You cannot see 1 of the pictures" in script.requests[-1].text


@pytest.mark.parametrize(("spare", "outcome"), [("seeing", "done"), ("unsaid", "failed")])
def test_a_fallback_that_takes_none_is_skipped(shop, spare, outcome):
    replies = {"seeing": "A mug.", "unsaid": Response(400, {"error": {"message": "No images"}})}
    team = models(retries=0, fallback=["blind", spare]) | {"blind": {"model": "blind", "pictures": False}, spare: spare}
    with Script(writer=lambda request: replies.get(request.body["model"], Response(503))) as script:
        result = script.run("Look", shop.team(models=team), worker="writer", attach=PHOTO)
    assert (result["outcome"], [one.body["model"] for one in script.requests]) == (outcome, ["gpt-5-mini", spare])


def test_a_worker_that_takes_none_goes_on_only_from_one_that_did(shop):
    workers = {"looker": {"does": "Looks", "model": "eyes"}, "writer": {"does": "Writes"}}
    team = shop.team(models=models(pictures=False) | {"eyes": "gpt-5"}, workers=workers)
    steps = plan(("looker", "Describe it"), ("writer", "Write a note", [1]))
    with Script(router=steps, looker="A mug.", writer="A note on a mug.", synthesis="A note on a mug.") as script:
        assert script.run("Note this", team, worker="writer", attach=PHOTO)["answer"] == SORRY
        assert script.run("Note this", team, attach=PHOTO)["outcome"] == "done"
    assert [one.agent for one in script.requests if sent(one)] == ["looker"]


# Untrusted


def clerk(shop, checks, url=None):
    tools = [{"python": "shop:refund"}, {"python": "shop:lookup", "effect": "read"}]
    workers = {"clerk": {"does": "Refunds", "tools": tools, "checks": checks}}
    return shop.team(url, workers=workers, rules=ALLOW)


@pytest.mark.parametrize(
    ("checks", "request_", "lines", "held"),
    [
        (["provenance"], "Refund order 1042", [REFUND], "provenance: `amount` has 25"),
        (["provenance"], "Refund 25", [call("lookup", order="1042"), REFUND], "provenance: `order` has 1042"),
        (["provenance"], "Hello", ["See https://evil.example/pay"], "provenance: The answer links to"),
        ([], "Refund 25", [REFUND], "scope: `order` has 1042"),
        (["grounded"], "What is this?", ["The label says order 77315, for 412 euros."], "grounded: Some of"),
    ],
    ids=["a value", "looked up", "a link", "scope", "grounded"],
)
def test_what_may_be_off_a_picture_goes_to_a_person_and_not_back(shop, checks, request_, lines, held):
    with Script(clerk=["Hello.", *lines]) as script:
        signoff.run("", team := clerk(shop, checks, script.url), thread="t", attach=PHOTO)
        signoff.run(request_, team, thread="t")
    [card] = open_ledger().actions.approvals()
    shown = card["reason"] + card["evidence"]
    assert (card["level"], shop.effects, len(script.requests)) == ("pause", [], len(lines) + 1)
    assert (held in shown, "may have been read off a picture" in shown) == (True, True)


def test_the_users_own_values_pass_beside_a_picture(shop):
    with Script(clerk=[REFUND, "It is refunded."]) as script:
        assert script.run("Refund 25 on order 1042", clerk(shop, ["provenance"]), attach=PHOTO)["outcome"] == "done"


def test_the_judge_is_shown_no_picture_and_leaves_what_it_cannot_find_to_a_person(shop):
    ruling = {"sentences": [{"n": 1, "verdict": "unsupported"}]}
    with Script(clerk=["The handle of the mug has broken off."], reviewer=ruling) as script:
        signoff.run("Look", clerk(shop, [{"check": "grounded", "judge": "always"}], script.url), attach=PHOTO)
    assert "read off a picture" in open_ledger().actions.approvals()[0]["evidence"]
    assert [(one.agent, len(sent(one))) for one in script.requests] == [("clerk", 1), ("reviewer", 0)]


def test_a_picture_is_no_consent(shop):
    team = shop.team(rules=[{"name": "ask", "tool": "refund", "then": "confirm"}])
    with Script(billing=[REFUND, "I see."]) as script:
        script.run("Refund 25 on order 1042", team, worker="billing", thread="t")
        script.run("yes", team, worker="billing", thread="t", attach=PHOTO)
    assert not shop.effects
