"""Splits an answer into sentences and words, and tells a statement from conversation."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENGLISH = _set("the of and to is are that with for you your it this be have has from by not can or which were been")
_FUNCTION = _ENGLISH | _set(
    """about above according accordingly across actually additional additionally after again against all almost along
    already also although always among and another answer any anything approximately around available based because
    before being below besides between both but cannot certain certainly conclusion consequently correct could
    currently depending depends details did different does doing done down during each either else especially etc even
    every example false finally first follow following follows further furthermore generally get given had having hence
    her here him his how however important include included includes including indeed information instead into its just
    last lastly less like likely made make many may meanwhile might more moreover most much must need needs neither
    next none nor note now off often okay once one only onto other others otherwise our out over overall own per
    provide provided provides question rather result results same second several she should simply since some specific
    specifically step steps still such summary sure than their them then there therefore these they third those though
    through thus together too total true two typically under unless until upon use used using usually various very via
    was way ways well what when where whereas whether while who whom whose why will within without would yes yet
    believe document documents found passage passages query source sources sql table think"""
)
_ONLY_ENGLISH = (_FUNCTION - _set("of to is for by have her was will also still per via over under even false")) | _set(
    "please thank thanks sorry"
)
_NEVER_ENGLISH = _set(
    """der das dem ein eine ist sind und von wird wurde sie Sie Ihr Ihre Das Der nicht het een
    niet uw zijn el los las una es su que le les est une vous votre il di che nie jest og ikke och inte"""
)
_COURTESY = _set(
    """i me my please sorry apologies apologize unfortunately thank thanks welcome hello hi hey goodbye bye glad
    hope enjoy wish congratulations let unable gracias hola siento merci bonjour desole danke bitte hallo leider
    grazie ciao obrigado obrigada ola bedankt"""
)
_NO_CLAIM = re.compile(
    r"(?:\bnot?\b|n't|cannot|\bnone\b|nothing).{0,40}\b(?:mention|provid|specif|contain|f[iou]+nd|information|match|"
    r"answer|determin|stated|results?\b|rows?\b|records?\b|data\b|know)|feel free|\bhave an? \w+ (?:day|trip|flight)|"
    r"safe travels|no problem|of course|anything else|all set|good (?:morning|afternoon|evening|luck)|"
    r"(?:other|further|more) (?:questions|assistance)|^unknown\b|"
    r"^(?:understood|alright|all right|noted|got it|great|perfect|take care|no worries|good choice|great choice)\W*$|"
    r"^(?:i|we|the (?:search|query)) found (?:nothing|none)\b[^,;]*$",
    re.IGNORECASE,
)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_LOWERED = "".join(letter.lower() if letter.isalnum() else " " for letter in map(chr, range(128)))
_ACCENTS = re.compile("[\u0300-\u036f]")
_BREAK = re.compile(
    r"[.!?\n\u3002\uff01\uff1f](?:(?<![.!?])|"
    r"(?<!\b[A-Z]\.)(?<!\b[DMS][rst]\.)(?<!Mrs\.)"
    r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bz\.)(?<!\bNr\.)(?<!\d\d\.(?= [A-Z]\w+ \d{4})) +(?=[^a-z\d ]))"
)
_BULLET = re.compile(r"^\s*(?:[-*•>]|#+) ")
_NUMBERING = re.compile(r"^[ \t#*>•-]{0,12}\(?\d{1,2}(?:\.\d\d?(?=\.))?[.)]\**(?:[ \t]+(?=\S)|(?=[A-Z]))", re.MULTILINE)


def unnumbered(text: str) -> str:
    """The text with a plain bullet in place of each list item's number."""
    return _NUMBERING.sub("- ", text)


def sentences(text: str) -> list[str]:
    """The sentences of a text, without bullets and list numbering."""
    text = unnumbered(text)
    parts = (text[start:end] for start, end in pairwise([0, *(end.end() for end in _BREAK.finditer(text)), len(text)]))
    return [_BULLET.sub("", part).strip() for part in parts if _WORDS.search(part)]


def words(text: str) -> list[str]:
    """Lower-case words without accents; a script that is written without spaces gives one for each character."""
    if text.isascii():
        return text.translate(_LOWERED).split()
    return _WORDS.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def spaced(name: str) -> str:
    """A field's name as words: OutdoorSeating and outdoor_seating are two."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """A crude stem, which needs no dictionary and so serves any language that inflects its endings."""
    if len(word) > 4:
        word = word.removesuffix("ing").removesuffix("ed")
    return (word.rstrip("seyi") or word)[:5]


def content(found: Sequence[str]) -> set[str]:
    """The stems of the words that carry meaning. Figures are judged apart."""
    return {stem(w) for w in found if w.isalpha() and w not in _FUNCTION and (len(w) > 2 or w >= "\u0e00")}


def is_english(found: Sequence[str]) -> bool:
    sample = found[:500]
    return sum(map(_ENGLISH.__contains__, sample)) > 0.08 * len(sample)


def is_foreign(sentence: str, found: Sequence[str]) -> bool | None:
    """Whether a sentence is in another language than English, or None if its grammar does not show."""
    if 2 * sum(not word.isascii() for word in found) > sum(map(str.isalpha, found)):
        return True
    english = sum(word in _ONLY_ENGLISH for word in found)
    # Capitals mark a name, such as Los Angeles, which any language may hold.
    other = sum(word in _NEVER_ENGLISH or (word.islower() and not word.isascii()) for word in _WORDS.findall(sentence))
    if english:
        return other > english + 1
    return True if other else None


def is_question(sentence: str) -> bool:
    return sentence.rstrip("*_) ").endswith(("?", "\uff1f", "\u061f"))


def is_small_talk(sentence: str) -> bool:
    """Whether it has one of the English phrases of courtesy, or of having found nothing."""
    return _NO_CLAIM.search(sentence) is not None


def is_statement(sentence: str, found: list[str]) -> bool:
    """False for courtesy, a question, a lead-in and an admission that nothing was found."""
    if is_question(sentence) or sentence.rstrip("*_ ").endswith(":"):
        return False
    opinion = found[:1] == ["i"] and found[1:2] in (["think"], ["believe"], ["found"])
    return _COURTESY.isdisjoint(found[1:] if opinion else found) and not is_small_talk(sentence)
