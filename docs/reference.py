"""Writes commands.md, python.md and lifecycles.md, from their marks on, out of the code. `make docs` runs it."""

import ast
import inspect
import itertools
import re
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer.main

import signoff
from signoff import testing
from signoff.cli import app
from signoff.cli.results import EXIT_CODES, INTERRUPTED
from signoff.domain import records
from signoff.policies.lifecycle import moves

DOCS = Path(__file__).parent
MARK = "<!-- `make docs` writes the rest from the code. -->"
CODES = {
    EXIT_CODES["done"]: "The command did its job. For a run, the outcome is `done`.",
    1: "An error, which stderr explains. No run began, or the ledger cannot be written.",
    2: "Bad usage, such as an unknown flag.",
    EXIT_CODES["waiting"]: "`waiting`: for an approver, or for the user's reply.",
    EXIT_CODES["refused"]: "`refused`: review, a rule or a person said no.",
    EXIT_CODES["stopped"]: "`stopped`: by a limit, a rule or a person.",
    EXIT_CODES["failed"]: "`failed`: the work could not be done, as when a model is down.",
    INTERRUPTED: "Ctrl-C or SIGTERM stopped the run. Its thread can be continued.",
}
VARIABLES = {
    "SIGNOFF_HOME": "The folder of the ledger and of what the router learns: by default the user's data folder."
    " On Linux that is `~/.local/share/signoff`.",
    "SIGNOFF_CACHE": "The folder of downloaded models: by default the user's cache folder.",
    "SIGNOFF_EMBEDDED_MODEL": "A GGUF file of your own, to be the `embedded` model.",
    "SIGNOFF_DATABASE_URL": "Keeps the ledger in this PostgreSQL database, for every command.",
    "SIGNOFF_REDIS_URL": "With the database, makes `signoff serve` one server of a [cluster](deployment.md).",
    "SIGNOFF_TEAM": "The team file of a server that LangGraph's own tools start. Commands take `--team` instead.",
    "SIGNOFF_ALLOW_ORIGINS": "As `--allow-origin`, separated by spaces or commas.",
    "SIGNOFF_MAX_BODY": "As `--max-body`.",
    "SIGNOFF_RATE": "As `--rate`.",
    "SIGNOFF_DRAIN": "As `--drain`.",
    "SIGNOFF_MAX_RUNS": "As `--max-runs`, and in Python too.",
    "SIGNOFF_MAX_QUEUE": "As `--max-queue`, and in Python too.",
    "SIGNOFF_OPENWEBUI_JWT_SECRET": "Verifies the user that [Open WebUI signs](security.md#a-frontends-key).",
    "SIGNOFF_LOG": "`json` makes a server [log](operations.md) each run and effect on stderr.",
    "SIGNOFF_REVIEWER_TOKEN": "What the graph shows an [isolated reviewer](reviewer.md). `token_env` can name another.",
    "SIGNOFF_ANSWER": "Set by Signoff for a check's command: the file that holds the answer.",
}


def commands(command=None, words="signoff"):
    """Every command that does something, by the words that call it."""
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands") or command.invoke_without_command:
        yield words, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{words} {name}")


def choices(parameter):
    annotation = parameter.type_descriptor.annotation
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def variables():
    """Those that the code names."""
    sources = (
        path for folder in ("src", "graphs", "nodes", "policies") for path in (DOCS.parent / folder).rglob("*.py")
    )
    return {name for path in sources for name in re.findall(r"\bSIGNOFF_[A-Z_]*[A-Z]\b", path.read_text("utf-8"))}


def exports():
    for module in (signoff, testing):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, dict)):
                yield f"{module.__name__}.{name}", value


def attributes(kind):
    """A class's public attributes, each with the docstring below its assignment, which Python does not keep."""
    [tree] = ast.parse(inspect.getsource(kind)).body
    made = next((node.body for node in tree.body if getattr(node, "name", "") == "__init__"), [])
    for node, after in itertools.pairwise([*tree.body, *made, None]):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if name := re.fullmatch(r"(?:self\.)?([a-z]\w*)", target):
                told = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
                yield name[1], after.value.value if told else ""


def methods(kind):
    public = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
    public = {
        name: getattr(kind, name).__func__ if isinstance(one, classmethod) else one for name, one in public.items()
    }
    return {name: value for name, value in public.items() if inspect.isfunction(value) or isinstance(value, property)}


def parameters(value):
    if isinstance(value, property) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    return [one for one in inspect.signature(value).parameters.values() if one.name not in ("self", "cls")]


def _commands_page():
    every = dict(commands())
    common = [one for one in every["signoff run"].params if one.opts[0] in ("--team", "--context", "--json")]
    yield _table(("flag", "meaning"), map(_flag_row, common))
    yield "## Commands"
    for words, command in every.items():
        usage = (_written(one) if one.required else f"[{_written(one)}]" for one in command.params)
        yield f"### {words}"
        yield f"`{' '.join([words, *usage])}`"
        yield inspect.cleandoc(command.help)
        own = [one for one in command.params if one.help not in {shared.help for shared in common}]
        yield "\n".join("- {}: {}".format(*_flag_row(one)) for one in own)
    yield "## Exit codes"
    yield "Only `run`, `resume`, `approvals approve` and `approvals deny` exit with the code of a run's outcome."
    yield _table(("code", "meaning"), sorted(CODES.items()))
    yield "## Environment variables"
    if odd := variables() ^ VARIABLES.keys():
        raise ValueError(f"VARIABLES in docs/reference.py and the code differ in {', '.join(sorted(odd))}.")
    yield _table(("variable", "meaning"), ((f"`{name}`", about) for name, about in VARIABLES.items()))
    yield "[Models](models.md) has the variables of providers, and [costs](costs.md) those of Langfuse."


def _written(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return f"{parameter.opts[0]} {parameter.metavar or '|'.join(choices(parameter))}".strip()


def _flag_row(parameter):
    default = f" The default is `{parameter.default}`." if parameter.default else ""
    name = parameter.metavar if parameter.param_type_name == "argument" else parameter.opts[0]
    return f"`{name}`", parameter.help + default


def _python_page():
    for module, named in itertools.groupby(exports(), lambda export: export[0].rpartition(".")[0]):
        yield f"## {module}"
        for name, value in sorted(named, key=lambda export: inspect.getsourcelines(export[1])[1]):
            yield f"### {name.rpartition('.')[2]}"
            yield f"`{'await ' * inspect.iscoroutinefunction(value)}{_call(name, value)}`"
            yield inspect.getdoc(value)
            if inspect.isclass(value):
                members = [(one, about) for one, about in attributes(value) if about]
                own = {one: method for one, method in methods(value).items() if not hasattr(method, "__wrapped__")}
                members += [(_call(one, method), method.__doc__) for one, method in own.items()]
                yield "\n".join(f"- `{one}`: {_line(about or '')}".rstrip(": ") for one, about in members)
    yield "## The result"
    yield "A run's result is a dict, and `--json` prints the same."
    for kind in (records.Result, records.Cost, records.Approval, records.Handover, records.Spoken):
        hints = get_type_hints(kind)
        yield f"### {kind.__name__}"
        rows = ((f"`{name}`", _type(hints[name], about), about) for name, about in attributes(kind))
        yield _table(("key", "value", "meaning"), rows)


def _call(name, value):
    if (taken := parameters(value)) is None:
        return name
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in taken])
    return f"{name}{bare}".replace("<factory>", "...")


def _type(hint, about):
    if get_origin(hint) is Literal:  # Where the meaning names several choices, the others do not occur.
        named = [choice for choice in get_args(hint) if f"`{choice}`" in about]
        return ", ".join(f"`{choice}`" for choice in (named if len(named) > 1 else get_args(hint)))
    return "`{}`".format(re.sub(r"(\w+\.)+", "", hint.__name__ if inspect.isclass(hint) else str(hint)))


def _line(text):
    return " ".join(str(text).split())


def _table(columns, rows):
    lines = (" | ".join(_line(cell).replace("|", r"\|") for cell in row) for row in rows)
    return "\n".join([f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *(f"| {line} |" for line in lines)])


def _lifecycles_page():
    for lifecycle in (moves.RUN, moves.HANDOFF, moves.ACTION):
        lines = [f"[*] --> {status}" for status in lifecycle.starts]
        for place, (sources, targets, why) in enumerate(lifecycle.rows):
            if len(sources) > 3:  # an arrow from each would hide the rest of the diagram
                lines.append(f'state "any of {", ".join(sources)}" as any{place}')
                sources = [f"any{place}"]
            lines += [f"{was} --> {to}: {why}" for was in sources for to in targets]
        yield f"## {lifecycle.name}"
        yield "\n".join(["```mermaid", "stateDiagram-v2", *(f"    {line}" for line in ["direction LR", *lines]), "```"])


def pages():
    generated = {"commands.md": _commands_page(), "python.md": _python_page(), "lifecycles.md": _lifecycles_page()}
    for name, parts in generated.items():
        path = DOCS / name
        head = path.read_text(encoding="utf-8").partition(MARK)[0]
        yield path, "\n\n".join([head + MARK, *filter(None, parts)]) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, encoding="utf-8")
