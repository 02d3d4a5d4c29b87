"""XQuAD's passages and questions (Artetxe et al. 2020)."""

import json
import re
from pathlib import Path
from typing import NamedTuple


class Question(NamedTuple):
    request: str
    answer: str
    file: str
    article: int


def articles(data: Path, language: str = "en") -> list[dict]:
    return json.loads((data / "xquad" / f"xquad.{language}.json").read_text(encoding="utf-8"))["data"]


def write(data: Path, folder: Path, language: str = "en") -> list[Question]:
    """Writes one file a passage, named after its article, and returns every question."""
    folder.mkdir(parents=True, exist_ok=True)
    questions = []
    for place, article in enumerate(articles(data, language)):
        for number, passage in enumerate(article["paragraphs"], 1):
            path = folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', article['title'])}_{number}.txt"
            if not path.exists():
                path.write_text(passage["context"], encoding="utf-8")
            questions += [Question(qa["question"], qa["answers"][0]["text"], path.name, place) for qa in passage["qas"]]
    return questions
