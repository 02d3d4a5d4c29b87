"""A cheap-to-strong cascade on GSM8K through the real graph. The models are scripted to give recorded responses."""

import argparse
import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path

from chart import Played, draw
from doubt import WEIGHTS, score, signs
from problems import Problem, load

from signoff.domain.records import Result
from signoff.graphs import api
from signoff.ledger import Ledger
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Request, Script

HERE = Path(__file__).parent


def play(problems: list[Problem]) -> list[Played]:
    """Each problem goes once through the cascade, and once to the strong model alone."""
    loaded = loader.load(HERE / "team.yaml")
    cheap, strong = (loaded.team.model(role).model for role in ("cheap", "strong"))
    weights = json.loads(WEIGHTS.read_text(encoding="utf-8"))["weights"]
    played: list[Played] = []

    def recorded(request: Request) -> str:
        problem = problems[len(played)]
        return {cheap: problem.cheap, strong: problem.strong}[request.body["model"]]

    def usd(result: Result, model: str) -> float:
        return sum(cost["usd"] for cost in result["costs"] if cost["model"] == model)

    with Script(solver=recorded, strong_alone=recorded) as script, tempfile.TemporaryDirectory() as folder:
        models = {role: one.model_copy(update={"base_url": script.url}) for role, one in loaded.team.models.items()}
        served = replace(loaded, team=loaded.team.model_copy(update={"models": models}))
        runner = api.Runner(Services.of(served, Ledger(Path(folder, "ledger.sqlite"))))
        for problem in problems:
            cascade = runner.run(problem.question, api.order_for("solver", None))
            alone = runner.run(problem.question, api.order_for("strong_alone", None))
            played.append(
                Played(
                    score=score(signs(problem.question, problem.cheap), weights),
                    released=cascade["outcome"] == "done",
                    right=cascade["outcome"] == "done" and problem.solved_by(cascade["answer"]),
                    cheap_right=problem.solved_by(problem.cheap),
                    strong_right=alone["outcome"] == "done" and problem.solved_by(alone["answer"]),
                    cheap_usd=usd(cascade, cheap),
                    retry_usd=usd(cascade, strong),
                    strong_usd=usd(alone, strong),
                )
            )
    return played


def report(played: list[Played]) -> None:
    total = Played(*map(sum, zip(*played, strict=True)))
    escalated = sum(one.retry_usd > 0 for one in played)
    share, gain = escalated / len(played), total.strong_right - total.cheap_right
    rows = {
        "the cheap model alone": (total.cheap_right, 0, total.cheap_usd),
        "random escalation, expected": (
            total.cheap_right + share * gain,
            escalated,
            total.cheap_usd + share * (total.strong_usd - total.cheap_usd),
        ),
        "the cascade": (total.right, escalated, total.cheap_usd + total.retry_usd),
        "the strong model alone": (total.strong_right, len(played), total.strong_usd),
    }
    print(f"| of {len(played)} | right | sent to the strong model | dollars |\n|---|---|---|---|")
    for name, (right, sent, usd) in rows.items():
        print(f"| {name} | {right:.0f} ({right / len(played):.1%}) | {sent} | {usd:.2f} |")
    wrong, right = sum(one.retry_usd > 0 and not one.cheap_right for one in played), total.right / len(played)
    print(f"Held back: {len(played) - total.released}.")
    print(f"Doubted: {wrong} of {len(played) - total.cheap_right} wrong drafts.")
    print(f"Doubted: {escalated - wrong} of {total.cheap_right} right drafts.")
    affordable = total.retry_usd / (total.strong_usd - total.cheap_usd)
    print(f"Random escalation for the cascade's dollars: {total.cheap_right + affordable * gain:.0f} right.")
    print(f"The standard error of the cascade's count: {math.sqrt(len(played) * right * (1 - right)):.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=("fit", "test"), default="fit", help="the first 660, or the last 659")
    parser.add_argument("--chart", type=Path, help="where to draw quality against cost")
    options = parser.parse_args()
    played = play(load(options.data, options.split))
    report(played)
    if options.chart:
        draw(played, options.chart)
