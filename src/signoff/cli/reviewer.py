"""`signoff reviewer`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from signoff.cli.options import AsJson, Port, TeamFile
from signoff.cli.screen import opened
from signoff.domain.errors import SignoffError
from signoff.domain.home import home

app = typer.Typer(subcommand_metavar="[keys]")
KeyFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The key file. The default is reviewer.key under SIGNOFF_HOME.")
]


def _key_file(given: Path | None) -> Path:
    return given or home() / "reviewer.key"


@app.callback(invoke_without_command=True)
def reviewer(
    context: typer.Context,
    team: TeamFile = None,
    key: KeyFile = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. Put TLS before any but loopback.")
    ] = "127.0.0.1",
    port: Port = 2025,
) -> None:
    """Run review as a process of its own. It has no tools, no ledger and none of the workers' credentials."""
    if context.invoked_subcommand:
        for name in context.params:
            if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
                raise typer.BadParameter("it does not go before `keys`.", param_hint=f"--{name}")
        return
    from signoff.models.backends import backend_for
    from signoff.policies.review import rules
    from signoff.review.isolation.process import judging, serving
    from signoff.review.isolation.signatures import Keys
    from signoff.team import loader

    with opened() as screen:
        own, keys = judging.own_copy(loader.find(team)), Keys.read(_key_file(key))
        if own.isolation and own.isolation.public_key != keys.public:
            raise SignoffError(f"The team expects another key. Change `--key`, or set `public_key: {keys.public}`.")
        if "reviewer" in own.models:
            backend_for(own.models["reviewer"])  # a missing key is found now, and not by the first run
        server = serving.Reviewer(own, keys, host, port)
        screen.note(f"Reviewing at {server.url}, with version {rules.version(rules.of_team(own))} of the rules.")
        with suppress(KeyboardInterrupt):
            server.serve_forever()


@app.command()
def keys(key: KeyFile = None, as_json: AsJson = False) -> None:
    """Make the reviewer's key pair, and the graph's token for it."""
    from signoff.review.isolation.signatures import Keys

    with opened(as_json) as screen:
        made, token = Keys.new()
        made.write(path := _key_file(key))
        if as_json:
            screen.json({"file": str(path), "public_key": made.public, "token": token})
            return
        screen.note(f"Wrote {path}, which only the reviewer should be able to read. Add to the team file:")
        screen.say(f"isolation:\n  url: http://127.0.0.1:2025\n  public_key: {made.public}")
        screen.note("Set this where the graph runs. Keep it now: only its hash is stored.")
        screen.say(f"SIGNOFF_REVIEWER_TOKEN={token}")
