"""Reads text as editors save it, and YAML into plain values with the line of each."""

import codecs
import re
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from signoff.domain import inputs
from signoff.domain.errors import TeamError
from signoff.team.problems import Place, Problems

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 100_000
MAX_CHARACTERS = 20_000_000
_TOO_DEEP = f"Values are nested more than {MAX_DEPTH} deep, or an alias contains itself. Flatten them."
_TAG = "tag:yaml.org,2002:"
_SYNTAX_FIXES = {
    "unknown escape": "Put the text in single quotes, where a backslash is an ordinary character.",
    "escape sequence": "Put the text in single quotes, where a backslash is an ordinary character.",
    "mapping values are not allowed": "Put text that contains `: ` in quotes, or mend the indentation.",
    "quoted scalar": "Close the quote.",
    "flow": "Close the bracket, and put text that contains brackets or commas in quotes.",
    "single document": "Remove the `---`.",
    "alias": "Put text that starts with `*` in quotes.",
    "cannot start any token": "Put the text in quotes.",
}


def read_text(path: Path, most: int = MAX_BYTES, if_longer: str = "Move long text into `documents`.") -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with `\\n` between its lines."""
    try:
        raw = inputs.read(_head, path, most + 1)
    except OSError as error:
        raise TeamError(f"{path.name} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    if len(raw) > most:
        raise TeamError(f"{path.name} is over the limit of {most:,} bytes. {if_longer}")
    try:
        text = raw.decode(_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise TeamError(f"Line {line} of {path.name} is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(raw.find(b"\0", 0, 2), "utf-8-sig")


def read_yaml(problems: Problems) -> Any:
    """The value in `problems.path`. Fills in `problems.lines`, and raises TeamError if there is no value to check."""
    yaml = YAML(typ="safe", pure=True)
    text = ""
    try:
        text = read_text(problems.path)
        with warnings.catch_warnings(action="ignore"):  # They quote the file, which may hold a secret.
            root = yaml.compose(text)
        return None if root is None else _Values(yaml, problems).of(root, ())
    except TeamError as error:
        problems.add(next(reversed(problems.lines), ()), str(error))
    except RecursionError:
        problems.add(1, _TOO_DEEP)
    except ReaderError as error:
        problems.add(text.count("\n", 0, error.position) + 1, "There is a control character here. Remove it.")
    except MarkedYAMLError as error:
        problems.add(*_syntax(error, text.split("\n")))
    except (YAMLError, AssertionError, ValueError, OverflowError):  # From a `%YAML` or `\U` that is out of range.
        problems.add(1, "This is not YAML 1.2. Remove any `%YAML` line, and put backslashes in single quotes.")
    raise problems.error()


def _syntax(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    context = error.context or ""
    # What was left open is noticed far below the line that needs mending.
    left_open = any(word in context for word in ("quoted", "flow", "simple key"))
    line = (error.context_mark if left_open and error.context_mark else error.problem_mark).line
    if "'\\t'" in error.problem or lines[line].lstrip(" ").startswith("\t"):
        return line + 1, "YAML does not allow a tab here. Use spaces."
    if lines[line].lstrip(" ").startswith("\xa0"):
        return line + 1, "This line is indented with non-breaking spaces. Use ordinary ones."
    if lines[line].lstrip(" ").startswith("```"):
        return line + 1, "This is a Markdown code fence, not YAML. Remove it, and the one at the other end."
    # After such a space the line reads as plain text, and YAML only stumbles on the next.
    for near in (line, max(line - 1, 0)):
        if re.match(r" *(?:-|(?:- +)?[\w-]+:)[\xa0\u202f\u3000]", lines[near]):
            return near + 1, "A non-breaking or wide space follows the `:` or `-`. Use an ordinary one."
    if "flow" in context and "${" in lines[error.problem_mark.line]:
        return error.problem_mark.line + 1, 'Within `{...}` or `[...]` a variable needs quotes. Write "${NAME}".'
    cause = f"{context} {error.problem}".strip()
    fix = next((fix for sign, fix in _SYNTAX_FIXES.items() if sign in cause), "Check the indentation and the quotes.")
    return line + 1, f"This is not valid YAML: {cause}. {fix}"


class _Values:
    """Expands aliases within limits. Keys and dates stay text, so that the result is JSON."""

    def __init__(self, yaml: YAML, problems: Problems) -> None:
        self._yaml, self._problems = yaml, problems
        self._values = self._characters = 0

    def of(self, node: Node, place: Place, depth: int = 0) -> Any:
        self._values += 1
        self._characters += len(node.value)
        if depth > MAX_DEPTH:
            raise TeamError(_TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise TeamError(f"With its aliases expanded, the file is over the limit of {limit}. Use fewer.")
        self._problems.lines.setdefault(place, node.start_mark.line + 1)
        kind = str(node.tag).removeprefix(_TAG)
        if kind not in ("map", "seq", "str", "null", "bool", "int", "float", "timestamp", "value", "merge"):
            self._problems.add(place, "YAML reads a leading `!` as a tag, and tags are not allowed. Quote the text.")
        if isinstance(node, MappingNode):
            return self._mapping(node, place, depth + 1)
        if isinstance(node, SequenceNode):
            return [self.of(item, (*place, position), depth + 1) for position, item in enumerate(node.value)]
        if kind not in ("null", "bool", "int", "float"):
            return self._text(node)
        try:
            return self._yaml.constructor.construct_object(node)
        except (ValueError, LookupError):  # Such as `0x_`, which only looks like a number.
            return node.value

    def _text(self, node: Node) -> str:
        """JSON writes an emoji as two escapes, which YAML's reader leaves apart. Neither half alone can be stored."""
        text: str = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if "\0" in text or text.count("\ufffd") > node.value.count("\ufffd"):
            fix = "Remove it, or put the text in single quotes."
            self._problems.add(node.start_mark.line + 1, f"An escape here is no character that text may hold. {fix}")
        return text.replace("\0", "\ufffd")

    def _mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                self._problems.add(line, "A key must be text. Put a value that starts with `{` in quotes.")
            elif str(key.tag) == f"{_TAG}merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(source, MappingNode):
                        merged = {**self.of(source, place, depth), **merged}
                    else:
                        self._problems.add(line, "`<<` merges keys from a mapping. Give it an alias of one.")
            elif (name := self._text(key)) in own:
                first = self._problems.lines[(*place, name)]
                self._problems.add(line, f"`{name}` is already given on line {first}. Merge them or remove one.")
            else:
                self._problems.lines[(*place, name)] = line
                own[name] = self.of(value, (*place, name), depth)
        return {**merged, **own}
