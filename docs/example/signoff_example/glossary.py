"""`{glossary: terms.toml}` gives a worker the tool `define`."""

import tomllib
from pathlib import Path

from signoff.extend import TeamPath, Tool, ToolError, ToolKind, ToolSection, function_tool


class Glossary(ToolSection):
    glossary: TeamPath


def build(entries: list[Glossary], folder: Path) -> list[Tool]:
    terms = {term: text for one in entries for term, text in tomllib.loads(one.glossary.read_text("utf-8")).items()}

    def define(term: str) -> str:
        """Says what a term means in this company."""
        if term not in terms:
            raise ToolError(f"The glossary has only: {', '.join(terms)}.")
        return str(terms[term])

    return [function_tool(define, effect="read")]


kind = ToolKind(Glossary, build, together=True)
