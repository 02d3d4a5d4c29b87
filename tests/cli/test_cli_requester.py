"""What `signoff run` shows the person who asked: words and receipts on stdout, and all of it in their language."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.home import home
from signoff.testing import Response, Script, call, plan

CONFIRM = "Soll ich das so ausführen? Bitte antworten Sie mit Ja oder Nein."
GO_ON = 'So setzen Sie das Gespräch fort: signoff run --thread t --context language=de "..."'


def cli(*args, stdin=None):
    return CliRunner().invoke(app, [str(arg) for arg in args], input=stdin, catch_exceptions=False)


def lines(text):
    """Without what differs from run to run."""
    text = re.sub(r"(?<=signoff audit )\S+", "RUN", re.sub(r"(?<=Kosten: )~?\$[\d.]+", "X", text))
    return [line for line in text.replace("\xa0", " ").splitlines() if line]


def in_german(*request, stdin=None):
    """The exit code, and every line of a real process's stdout and stderr."""
    command = [sys.executable, "-m", "signoff", "run", *request, "--thread", "t", "--context", "language=de"]
    ran = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=120)
    return ran.returncode, lines(ran.stdout), lines(ran.stderr)


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Puts the example shop in the working folder, on a script's models."""
    folder = shutil.copytree(Path(signoff.__file__).parent / "examples/shop", tmp_path / "example")
    monkeypatch.chdir(folder)

    def on(script):
        with (folder / "team.yaml").open("a") as team:
            team.write(f"models: {{cheap: {{model: gpt-5-mini, base_url: '{script.url}'}}}}\n")

    return on


def refund(amount):
    return call("refund", order_id=1042, amount=amount)


def paid():
    return (home() / "refunds.csv").read_text().split()[1:] if (home() / "refunds.csv").exists() else []


def test_a_refund_is_asked_for_confirmed_and_receipted_in_german(example):
    with Script(billing=["Das tut mir leid." + refund(25), "Die 25 $ sind unterwegs."]) as script:
        example(script)
        assert in_german("Bitte erstatten Sie 25 $ für Bestellung 1042") == (
            3,
            ["Das tut mir leid.", CONFIRM, "- Erstattung von 25,00 $ für Bestellung 1042"],
            ["Kosten: X", GO_ON],
        )
        assert paid() == []
        assert in_german("Ja") == (
            0,
            ["Die 25 $ sind unterwegs.", "Erledigt: Erstattung von 25,00 $ für Bestellung 1042"],
            ["Kosten: X", GO_ON],
        )
    assert paid() == ["1042,25.00"]


def test_a_large_refund_is_confirmed_in_a_german_chat_and_then_waits_for_an_approver(example):
    words = "Erstattung von 150,00 $ für Bestellung 1042"
    with Script(billing=[refund(150), "Die 150 $ sind unterwegs."]) as script:
        example(script)
        assert in_german(stdin="Erstatten Sie 150 $ für Bestellung 1042\nJa\n") == (
            3,
            [
                CONFIRM,
                f"- {words}",
                "Das muss noch jemand aus unserem Team freigeben. Ich mache weiter, sobald entschieden ist.",
                f"Noch nicht ausgeführt: {words}",
            ],
            [
                "Sie sind im Gespräch t. Mit Strg-D beenden Sie es.",
                "Kosten: X",
                "Für das Team: signoff approvals list",
                "Kosten: X",
                GO_ON,
            ],
        )
        card = lines(cli("approvals", "list").stdout)
        assert card[:2] == [f"Waiting: {words}", "  Call: refund(order_id=1042, amount=150.0)"]
        assert paid() == []
        approved = cli("approvals", "approve", card[-2].split()[-1])
    assert lines(approved.stdout)[:2] == ["Die 150 $ sind unterwegs.", f"Erledigt: {words}"]
    assert paid() == ["1042,150.00"]


def test_a_denied_refund_is_told_in_german_whatever_the_worker_says(example):
    with Script(billing=[refund(600), "Ihr Geld ist unterwegs."]) as script:
        example(script)
        code, said, aside = in_german("Erstatten Sie 600 $ für Bestellung 1042")
    assert (code, paid()) == (4, [])
    assert said == ["Ihr Geld ist unterwegs.", "Nicht ausgeführt: Erstattung von 600,00 $ für Bestellung 1042"]
    assert aside == ["Für das Team: signoff audit RUN", "Kosten: X", GO_ON]


def test_a_failure_is_told_in_german_and_its_reason_is_in_the_audit(example):
    with Script(billing=Response(401, {"error": {"message": "bad key"}})) as script:
        example(script)
        ran = cli("run", "Erstatten Sie 25 $", "--context", "language=de")
    assert lines(ran.stdout) == ["Etwas ist schiefgegangen, und ich konnte das nicht abschließen."]
    assert lines(ran.stderr)[0] == "Für das Team: signoff audit RUN"
    assert "401" in cli(*re.search(r"audit \S+", ran.stderr)[0].split()).stdout


@pytest.mark.parametrize(("language", "heading"), [("en", "Sources"), ("de", "Quellen")])
def test_sources_are_headed_in_the_runs_language(example, language, heading):
    replies = [call("search_documents", query="return"), "30 days."]
    with Script(router=[plan(("handbook", "returns"))], handbook=replies) as script:
        example(script)
        ran = cli("run", "How long do I have to return an item?", "--context", f"language={language}")
    assert re.fullmatch(rf"30 days\.\n\n{heading}: \S*returns\.md.*\n", ran.stdout)


def test_a_confirmation_is_its_words_alone_and_an_approvers_card_is_on_stderr(example):
    with Script(billing=[refund(150)]) as script:
        example(script)
        asked, confirmed = (cli("run", text, "--thread", "t") for text in ("Refund 150 on order 1042", "yes"))
    assert asked.stdout == "Shall I do this? Reply yes or no.\n- Refund $150.00 on order 1042\n"
    assert "signoff approvals" not in asked.stderr
    assert lines(confirmed.stdout)[1:] == ["This has not been done yet: Refund $150.00 on order 1042"]
    assert "signoff approvals approve" in confirmed.stderr


def test_a_rollback_shows_its_receipt_and_opens_the_next_reply_only(shop):
    with Script(billing=[call("hold", order="7"), "It is held.", "Hello.", "Bye."]) as script:
        options = ["--team", shop.team(script.url), "--worker", "billing", "--thread", "t"]
        held = json.loads(cli("run", "Hold order 7", *options, "--json").stdout)
        undone = cli("rollback", held["run"])
        second, third = (cli("run", text, *options).stdout for text in ("Hi", "Bye"))
    assert held["actions"] == [{"tool": "hold", "args": {"order": "7"}, "text": "Hold with order 7", "status": "done"}]
    assert undone.stdout.count("This was undone: Hold with order 7") == 1
    assert (second, third) == ("This was undone: Hold with order 7\n\nHello.\n", "Bye.\n")


def test_receipts_stay_out_of_an_answer_that_a_program_reads(shop):
    tools = [{"python": "shop:hold", "effect": "reversible", "undo": "shop:unhold"}]
    billing = {"does": "Holds", "tools": tools, "output": {"type": "object"}}
    with Script(billing=[call("hold", order="7"), {"held": True}]) as script:
        ran = cli("run", "Hold order 7", "--team", shop.team(script.url, workers={"billing": billing}))
    assert json.loads(ran.stdout) == {"held": True}
    assert "This was done: Hold with order 7" in ran.stderr
