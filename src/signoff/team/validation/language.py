"""Checks `language`, `encoder`, `phrases` and `consent`: what Signoff says to requesters, and how it reads them."""

import os

from signoff.domain import inputs
from signoff.domain.encoders import Source
from signoff.domain.errors import SignoffError
from signoff.prompts.phrases import ENGLISH, PLACEHOLDER, SHIPPED, catalogue, primary
from signoff.team.problems import Place, Problems, closest
from signoff.team.schema import Team


def check_language(team: Team, problems: Problems) -> None:
    places: dict[str, Place] = {primary(team.language): ("language",)}
    for key, sentence in team.phrases.items():
        by_language = sentence if isinstance(sentence, dict) else {team.language: sentence}
        places = {primary(tag): ("phrases", key) for tag in by_language} | places
        _check_phrase(key, list(by_language.values()), problems)
    for language, place in places.items():
        if language not in SHIPPED:
            _check_unshipped(team, language, place, problems)
    if team.consent == "read" and "reader" in team.without:
        fault = "`consent: read` needs the reader, which `without` switches off."
        problems.warn(("consent",), f"{fault} Only a plain yes is consent.")


def check_encoder(source: Source, problems: Problems) -> None:
    """Of a name on Hugging Face nothing is known before its first use."""
    if isinstance(source, str):
        return
    if not inputs.read(os.path.isdir, source):  # pathlib raises on a long name
        problems.add(("encoder",), f"There is no folder {source}. Give a folder, or a Hugging Face `owner/name`.")
        return
    from signoff.models import encoder  # slow to import

    try:
        inputs.read(encoder.check, source)
    except SignoffError as error:
        problems.add(("encoder",), str(error))


def _check_phrase(key: str, sentences: list[str], problems: Problems) -> None:
    if (shipped := catalogue(ENGLISH).get(key)) is None:
        close = closest(key, catalogue(ENGLISH))
        fix = f"Did you mean `{close}`?" if close else "docs/language.md lists them."
        problems.add(("phrases", key), f"There is no phrase `{key}`. {fix}")
    elif any(set(PLACEHOLDER.findall(one)) != set(PLACEHOLDER.findall(shipped)) for one in sentences):
        problems.add(("phrases", key), f"`{key}` must have the same names in braces as its default: {shipped}")


def _check_unshipped(team: Team, language: str, place: Place, problems: Problems) -> None:
    from babel.localedata import exists

    own = team.speaking(language).own
    if not (own and language.isalpha() and exists(language)):
        fix = f"Use one of: {', '.join(SHIPPED)}. For another, give its two-letter code and its sentences in `phrases`."
        problems.add(place, f"Signoff has no sentences in `{language}`. {fix}")
    elif missing := [key for key in catalogue(ENGLISH) if key not in own]:
        some = ", ".join(missing[:5]) + ", ..." * (len(missing) > 5)
        problems.warn(place, f"{len(missing)} sentences will be in English, as `phrases` lacks them: {some}")
