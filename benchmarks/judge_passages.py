"""What the judge is shown, on XQuAD (Artetxe et al. 2020): does it hold the reference answer, and how long is it?

The real graph runs, with the 240 passages as a `documents` folder. Models are scripted: the worker searches for the
question and gives a correct reply that is made from the reference answer, and the judge only records its prompt.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from signoff.policies.language.text import tokens
from signoff.testing import Request, Script, call

CHECK = {"check": "grounded", "judge": "always", "then": "log"}
WORKER = {"does": "Answers questions", "tools": [{"documents": "./pages"}], "checks": [CHECK]}
TEAM = {"models": {"cheap": {"model": "gpt-6-luna"}, "strong": {"model": "gpt-6-sol"}}, "workers": {"desk": WORKER}}


def size(request: Request) -> int:
    """As a provider bills it: the messages, with the tools or the reply's schema."""
    said = (
        json.dumps(request.body[key], ensure_ascii=False) for key in ("tools", "response_format") if key in request.body
    )
    return tokens(request.text) + sum(map(tokens, said))


def play(team: Path, cases: list[tuple[str, str, str]]) -> str:
    """A case is a question, its reference answer and the reply."""
    retrieved = held = judge = worker = last = 0
    reply = ["", ""]

    def desk(request: Request):
        searched = request.body["messages"][-1]["role"] == "tool"
        return reply[1] if searched else call(request.body["tools"][0]["function"]["name"], query=reply[0])

    with Script(desk=desk, reviewer={"sentences": []}) as script:
        for question, answer, text in cases:
            reply[:] = question, text
            script.requests.clear()
            script.run(question, team)
            own, asked = ([one for one in script.requests if one.agent == name] for name in ("desk", "reviewer"))
            if answer not in own[-1].body["messages"][-1]["content"]:
                continue  # No correct reply could have been given.
            shown = [
                one["text"] for its in asked for one in json.loads(its.body["messages"][-1]["content"])["passages"]
            ]
            retrieved, held = retrieved + 1, held + any(answer in one for one in shown)
            judge, worker, last = judge + sum(map(size, asked)), worker + sum(map(size, own)), last + size(own[-1])
    tokens_used = (
        f"{judge // retrieved} tokens, {judge / worker:.0%} of the worker's ({judge / last:.0%} of its last call)"
    )
    return f"{held} of {retrieved} ({held / retrieved:.1%}); {tokens_used}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--languages", nargs="+", default=["en"])
    given = parser.parse_args()
    for language in given.languages:
        articles = json.loads((given.data / "xquad" / f"xquad.{language}.json").read_text(encoding="utf-8"))["data"]
        paragraphs = [one for article in articles for one in article["paragraphs"]]
        pairs = [(qa["question"], qa["answers"][0]["text"]) for one in paragraphs for qa in one["qas"]]
        pairs = random.Random(given.seed).sample(pairs, given.questions)
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "pages")).mkdir()
            for number, paragraph in enumerate(paragraphs):
                (folder / f"{number}.txt").write_text(paragraph["context"], encoding="utf-8")
            (team := Path(name, "team.yaml")).write_text(json.dumps(TEAM))
            forms = {"the answer alone": "{answer}", "in the question's words": "{asked}: {answer}."}
            for label, form in forms.items():
                cases = [(q, a, form.format(asked=q.strip().rstrip("?\uff1f\u061f"), answer=a)) for q, a in pairs]
                print(f"{language}, {label}: {play(team, cases)}", flush=True)


if __name__ == "__main__":
    main()
