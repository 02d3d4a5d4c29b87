"""`signoff tool`: call a read tool as a worker would, with no model."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli.options import AsJson, Context, TeamFile, pairs
from signoff.cli.screen import opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.runs.services import Services
    from signoff.tools.base import Tool


def tool(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `signoff check` lists it.")],
    args: Annotated[str, typer.Argument(metavar="ARGS_JSON", help='Such as `{"query": "returns"}`.')] = "{}",
    team: TeamFile = None,
    worker: Annotated[str | None, typer.Option(metavar="NAME", help="Whose tool, if several have it.")] = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Call a read tool, and print its result. No model is asked, and no rule is applied."""
    from signoff.domain.contracts import ToolCall
    from signoff.runs import effects
    from signoff.runs.services import Services
    from signoff.tools.base import Invocation

    vouched = pairs(context, "--context")
    with opened(as_json) as screen:
        given = ToolCall(tool=name, args=_arguments(args))
        services = Services.open(team)
        found = _find(services, name, worker)
        try:
            with services.loaded.lending():
                whole = effects.arguments(effects.complete(found, given, vouched))
                result = services.execute(found, whole, Invocation())
        except SignoffError:
            raise
        except Exception as error:  # The team's own code may raise anything.
            raise SignoffError(f"{name} failed with {type(error).__name__}: {error}") from None
        data = result.text if result.data is None else result.data
        screen.answer(data if isinstance(data, dict) else {"result": data}, result.text)


def _arguments(text: str) -> dict[str, Any]:
    fix = """Write them as a JSON object in single quotes, such as '{"query": "returns"}'."""
    try:
        args = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SignoffError(f"The arguments are not JSON ({error}). {fix}") from None
    if not isinstance(args, dict):
        raise SignoffError(f"The arguments have no names. {fix}")
    return args


def _find(services: "Services", name: str, worker: str | None) -> "Tool":
    everyone = list(services.team.workers)
    if worker and worker not in everyone:
        raise SignoffError(f"The team has no worker {worker!r}. Choose one of: {', '.join(everyone)}.")
    workers = [worker] if worker else everyone
    owners = [each for each in workers if name in services.tools(each)]
    if not owners:
        reads = {tool.name for each in workers for tool in services.tools(each).values() if tool.effect == "read"}
        choices = ", ".join(sorted(reads)) or "none"
        raise SignoffError(f"{worker or 'The team'} has no tool {name!r}. Its read tools are: {choices}.")
    if any(services.team.workers[each].tools != services.team.workers[owners[0]].tools for each in owners):
        raise SignoffError(f"Several workers have a tool {name}. Choose with --worker: {', '.join(owners)}.")
    found = services.tools(owners[0])[name]
    if found.effect != "read":
        raise SignoffError(f"{name} is {found.effect}, so it runs only with a permit. Ask for it with `signoff run`.")
    return found
