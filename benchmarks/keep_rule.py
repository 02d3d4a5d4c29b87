"""How often the keep rule is right, on simulated trials whose truth is known. No model or graph runs."""

import argparse
import random
from collections import Counter

from signoff.policies.measures.keeping import Score, judge

TASKS, IMPROVES_BY = 200, 0.05
# The metric, each arm's rate of success, and the first arm's cost and time as a share of the other's.
CASES = {
    "success, 50% and 50%": ("success", 0.5, 0.5, 1),
    "success, 90% and 90%": ("success", 0.9, 0.9, 1),
    "success, 65% against 50%": ("success", 0.65, 0.5, 1),
    "cost per success, identical": ("cost_per_success", 0.5, 0.5, 1),
    "cost per success, 40% cheaper": ("cost_per_success", 0.5, 0.5, 0.6),
    "latency, identical": ("latency", 0.5, 0.5, 1),
    "latency, 20% faster": ("latency", 0.5, 0.5, 0.8),
}


def verdicts(case: str, trials: int) -> Counter:
    """The arms succeed independently, so pairing gives no help there. A task's size is shared, and is log-normal."""
    metric, first, other, share = CASES[case]
    draw = random.Random(case)

    def score(task: int, rate: float, size: float) -> Score:
        spent = size * draw.lognormvariate(0, 0.5)
        return Score(task=task, arm="", success=draw.random() < rate, usd=spent, seconds=spent)

    def pair(task: int) -> tuple[Score, Score]:
        size = draw.lognormvariate(0, 0.75)
        return score(task, first, size * share), score(task, other, size)

    return Counter(judge([pair(task) for task in range(TASKS)], metric, IMPROVES_BY).verdict for _ in range(trials))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print("| metric and arms | keep | remove | inconclusive |\n|---|---|---|---|")
    for case in CASES:
        counts = verdicts(case, trials)
        print(f"| {case} |", *(f"{counts[name] / trials:.1%} |" for name in ("keep", "remove", "inconclusive")))
