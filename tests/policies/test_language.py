"""The catalogues of sentences, and a team's own `language` and `phrases`."""

import re
from pathlib import Path

import pytest

import signoff
from signoff.domain.errors import TeamError
from signoff.prompts.phrases import PLACEHOLDER, SHIPPED, catalogue
from signoff.testing import Script, call

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_a_catalogue_has_every_sentence_with_the_same_placeholders(language):
    def shape(name):
        return {key: sorted(PLACEHOLDER.findall(text)) for key, text in catalogue(name).items() if text.strip()}

    assert language in SHIPPED
    assert shape(language) == shape("en")


def test_every_sentence_that_the_code_asks_for_is_in_the_catalogue():
    files = [path for folder in ("graphs", "nodes", "policies", "src") for path in (ROOT / folder).rglob("*.py")]
    asked = re.compile(r'(?:(?<![\w.])say|phrases(?:\([\w.]+\))?)\("(\w+)"')
    keys = {key for path in files for key in asked.findall(path.read_text(encoding="utf-8"))}
    assert "confirm" in keys
    assert keys <= catalogue("en").keys()


@pytest.mark.parametrize(
    ("sections", "context", "sentence"),
    [
        ({"language": "de"}, {}, catalogue("de")["needs_approval"]),
        ({"language": "de"}, {"language": "es-MX"}, catalogue("es")["needs_approval"]),
        ({"language": "de"}, {"language": "tlh"}, catalogue("de")["needs_approval"]),
        ({"phrases": {"needs_approval": "Hold on."}}, {}, "Hold on."),
        ({"phrases": {"needs_approval": "Hold on."}}, {"language": "fr"}, catalogue("fr")["needs_approval"]),
        ({"phrases": {"needs_approval": {"it": "Un momento."}}}, {"language": "it"}, "Un momento."),
    ],
)
def test_the_context_then_the_team_picks_the_sentences(shop, sections, context, sentence):
    with Script(billing=call("refund", order="1042", amount=25)) as script:
        result = script.run("Refund 25 on 1042", shop.team(**sections), worker="billing", context=context)
    assert result["answer"] == sentence


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"language": "german"}, "such as `de`"),
        ({"language": "it"}, "Use one of: de, en, es, fr"),
        ({"phrases": {"confrim": "OK?"}}, "Did you mean `confirm`"),
        ({"phrases": {"refused": "No."}}, "same names in braces"),
    ],
)
def test_a_language_or_a_phrase_that_cannot_work_is_refused(shop, sections, said):
    with pytest.raises(TeamError, match=said):
        signoff.build_graph(shop.team(**sections))


def test_the_manual_names_every_phrase():
    page = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
    assert [key for key in catalogue("en") if f"`{key}`" not in page] == []
