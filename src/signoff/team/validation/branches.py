"""Whether a worker's branches can be run, and whether their agreement would mean anything."""

from collections.abc import Mapping

from signoff.domain.contracts import digest
from signoff.policies.review import opinions
from signoff.policies.work import branches
from signoff.team.problems import Problems, suggest
from signoff.team.schema import Branches, Review, Team
from signoff.tools.base import Tool


def check_branches(team: Team, tools: Mapping[str, Mapping[str, Tool]], problems: Problems) -> None:
    for name, worker in team.workers.items():
        if worker.branches and _usable(team, name, worker.branches, problems):
            effects = {key: tool.effect for key, tool in tools[name].items()}
            names = branches.means(name, worker, effects)
            if not branches.acts(worker, effects) and worker.stakes != "high":
                _check_adoption(team, name, names, problems)
            _check_means(team, name, worker.branches, {one: tools[one] for one in names}, problems)


def _usable(team: Team, name: str, declared: Branches, problems: Problems) -> bool:
    faults = {}
    for at, other in enumerate(declared.workers):
        if other not in team.workers:
            faults[at] = f"There is no worker `{other}`. {suggest(other, team.workers)}"
        elif other in (name, *declared.workers[:at]):
            faults[at] = f"`{other}` would only repeat itself. Name each other worker once."
        elif team.workers[other].unsupervised_effects:
            faults[at] = f"`{other}` has `unsupervised_effects`, and a branch must cause none. Name another worker."
    for at, fault in faults.items():
        problems.add(("workers", name, "branches", "workers", at), fault)
    return not faults


def _check_adoption(team: Team, name: str, names: list[str], problems: Problems) -> None:
    for other in names:
        if team.workers[other].output != team.workers[name].output:
            fault = f"The answer of `{other}` may become that of `{name}`. Give both the same `output`."
            problems.add(("workers", name, "branches"), fault)
        try:
            Review(rubric=opinions.rubric(team.workers[name].review.rubric, team.workers[other].review.rubric))
        except ValueError:
            fault = f"`{other}` is held to its own rubric and to that of `{name}`, which together are too long."
            problems.add(("workers", name, "branches"), f"{fault} Shorten one.")


def _check_means(
    team: Team, name: str, declared: Branches, tools: Mapping[str, Mapping[str, Tool]], problems: Problems
) -> None:
    place = ("workers", name, "branches")
    if declared.agree > len(tools):
        fault = f"`agree` is {declared.agree}, and the branches are only {', '.join(tools)}."
        problems.add(place, f"{fault} Lower it, or name more workers.")
        return
    alike: dict[str, list[str]] = {}
    for other, own in tools.items():
        worker = team.workers[other]
        model = worker.agent.python if worker.agent else team.model(worker.model or "cheap").model
        # A tool's name does not say which files or server it reads.
        read = (spec for spec in worker.tools if not hasattr(spec, "python"))
        places = [spec.model_dump(mode="json", include={"documents", "tables", "workspace", "mcp"}) for spec in read]
        reads = sorted(key for key, tool in own.items() if tool.effect == "read")
        alike.setdefault(digest([model, reads, sorted(map(digest, places))]), []).append(other)
    for same in (names for names in alike.values() if len(names) > 1):
        fault = f"False diversity: {', '.join(same)} have the same model, tools and sources, so they count as one."
        short = f" `agree: {declared.agree}` is out of reach, so a person will choose." * (len(alike) < declared.agree)
        problems.warn(place, f"{fault}{short} Give them different models, tools or sources.")
