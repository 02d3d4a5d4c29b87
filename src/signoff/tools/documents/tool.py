"""`search_documents`: finds the passages of a worker's documents that bear on a query."""

from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from signoff.domain.contracts import Json, ToolResult
from signoff.team import schema
from signoff.tools import files
from signoff.tools.base import Invocation, TextArgument, Tool, ToolKind
from signoff.tools.documents.passages import READERS

if TYPE_CHECKING:
    from signoff.tools.documents.passage_index import Hit, PassageIndex

HITS = 5
COMPACT_CHARS = 1400
"""About 350 tokens."""
NEARLY_AS_GOOD = 0.8
NAMED_FILES = 10
TIMEOUT = 3600
"""Seconds. The first search builds the index."""

_QUERY = TextArgument("query", "A question, or the words to look for.")


def build(specs: list[schema.Documents]) -> Tool:
    """One search over all of a worker's documents."""
    roots = {spec.documents.absolute(): spec.rank for spec in specs}
    for root in roots:
        files.require(root)

    @cache
    def index() -> "PassageIndex":
        from signoff.tools.documents.passage_index import PassageIndex  # slow to import

        return PassageIndex(roots, specs[0].encoder)

    def search(args: Json, invocation: Invocation) -> ToolResult:
        found = index().search(args["query"], HITS)
        sources = tuple(hit.source for hit in (_best(found.hits) if invocation.compact else found.hits))
        parts = [f"[{source.ref}]\n{source.text}" for source in sources] or ["No passage matches. Try other words."]
        if found.unreadable:
            parts.append(_not_searched(found.unreadable, 2 if invocation.compact else NAMED_FILES))
        data = [{"source": source.ref, "text": source.text} for source in sources]
        return ToolResult(text="\n\n".join(parts), data=data, sources=sources)

    return Tool(
        name="search_documents",
        description="Searches the documents and returns the best passages, each with its source.",
        parameters=_QUERY.schema,
        validate=_QUERY.validate,
        call=search,
        timeout=TIMEOUT,
        opening=lambda goal: {"query": goal},
        topics=lambda: index().vectors(),
    )


def _best(hits: "list[Hit]") -> "list[Hit]":
    """A small model is misled by a weaker passage, so it gets a second only when the ranking is a close call."""
    pair = hits[:2]
    close = len(pair) == 2 and pair[1].score >= NEARLY_AS_GOOD * pair[0].score
    return pair if close and sum(len(hit.source.text) for hit in pair) <= COMPACT_CHARS else hits[:1]


def _not_searched(unreadable: dict[str, str], limit: int) -> str:
    named = ", ".join(f"{name} ({reason})" for name, reason in islice(unreadable.items(), limit))
    more = f" and {len(unreadable) - limit} more" if len(unreadable) > limit else ""
    return f"Not searched: {named}{more}."


def _warning(spec: schema.Documents) -> str:
    if any(Path(name).suffix.lower() in READERS for name in files.locate([spec.documents])):
        return ""
    fix = "`documents` reads Markdown, text, HTML, PDF, .docx and .pptx. For a spreadsheet, use `tables`."
    return f"`{spec.documents.name}` holds nothing to search. {fix}"


kind = ToolKind(schema.Documents, lambda specs, _: [build(specs)], together=True, warning=_warning)
