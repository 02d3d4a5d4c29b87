"""`signoff keys`: who may use the server."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from signoff.cli.ledger import open_ledger
from signoff.cli.options import AsJson, pairs
from signoff.cli.screen import opened

app = typer.Typer(no_args_is_help=True, help="Add, list and revoke the server's access keys. No restart is needed.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose key it is. Rules and tools see it as context.user.")]


@app.command()
def add(
    name: Name,
    role: Annotated[Literal["user", "approver", "admin"], typer.Option(help="What the key may do.")] = "user",
    frontend: Annotated[bool, typer.Option("--frontend", help="The key vouches for users named in headers.")] = False,
    context: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Text that the key vouches for. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it, once. From the first key on, the server asks everybody for one."""
    vouched = pairs(context, "--context")
    with opened(as_json) as screen:
        secret = open_ledger().keys.add(name, role, frontend=frontend, context=vouched)
        screen.answer({"name": name, "role": role, "key": secret}, secret)
        screen.note("Keep this key now: only its hash is stored.")


@app.command("list")
def show(as_json: AsJson = False) -> None:
    """Show whose keys there are, oldest first."""
    with opened(as_json) as screen:
        keys = open_ledger().keys.all()
        if as_json:
            screen.json([key.model_dump() for key in keys])
        elif not keys:
            screen.say("There are no keys, so the server admits this machine only. `signoff keys add NAME` makes one.")
        else:
            rows = [
                (
                    key.name,
                    "frontend" if key.frontend else key.role,
                    " ".join(f"{name}={value}" for name, value in key.context.items()),
                    _day(key.created),
                    _day(key.revoked),
                )
                for key in keys
            ]
            screen.table(("name", "role", "context", "added", "revoked"), rows, [""] * 5, words=5)


@app.command()
def revoke(name: Name, as_json: AsJson = False) -> None:
    """Refuse a key from its next request on. A new key of the same name gets the same threads."""
    with opened(as_json) as screen:
        keys = open_ledger().keys
        keys.revoke(name)
        screen.answer({"name": name}, f"Revoked the key of {name}.")
        if all(key.revoked for key in keys.all()):
            screen.note("That was the last one. The server admits nobody until you run `signoff keys add`.")


def _day(moment: float | None) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d}" if moment else ""
