"""Which text encoder a team routes and searches with."""

import os
import re
from pathlib import Path

Source = str | Path
"""A name on Hugging Face, or a folder."""
ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def chosen(named: str | None, language: str, base: Path) -> Source:
    """A folder goes before a model of the same name."""
    if named is None:
        return ENGLISH if language == "en" else MULTILINGUAL
    folder = (base / os.path.expanduser(named)).absolute()  # noqa: PTH111 (pathlib raises on an unknown user)
    hosted = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", named, re.ASCII)
    return named if hosted and not os.path.isdir(folder) else folder  # noqa: PTH112 (pathlib raises on a long name)
