"""What Signoff spends before it does any work, on the team that `signoff init` writes. The model is scripted.

`call`: the CPU time of `signoff.run`, and of its set-up, beside the same call with the team set up afresh.
`commands`: the CPU time of three commands, beside that of importing `langgraph.graph`.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import signoff
from signoff.graphs import api
from signoff.runs.services import Services
from signoff.testing import Script, call

SIGNOFF = str(Path(sys.executable).with_name("signoff"))
BASELINE = "import langgraph.graph"
COMMANDS = {BASELINE: [sys.executable, "-c", BASELINE]} | {
    f"signoff {words}": [SIGNOFF, *words.split()] for words in ("check", "costs", "approvals list")
}


def calls(rounds: int) -> None:
    """In a process of its own, so that the scripted model's CPU time is not counted."""
    ways = {"kept": api._runners.of, "afresh": lambda team: api.Runner(Services.open(team))}
    taken = {way: ([], []) for way in ways}
    for _ in range(rounds):
        for way, (setups, wholes) in taken.items():

            def timed(team, way=way, setups=setups):
                began, runner = time.process_time(), ways[way](team)
                setups.append(time.process_time() - began)
                return runner

            api._runners.of, began = timed, time.process_time()
            assert signoff.run("Hello", worker="billing")["outcome"] == "done"
            wholes.append(time.process_time() - began)
    for way, (setups, wholes) in taken.items():
        setup, whole = median(setups) * 1000, median(wholes) * 1000
        print(f"{way:7} {setup:6.1f} of {whole:6.1f} ms is set-up: {setup / whole:.0%}", flush=True)


def cpu(command: list[str], env: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=os.environ | env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def commands(rounds: int, folder: Path) -> None:
    """Each condition has a folder of bytecode, so the environment's own is neither read nor changed."""
    every, standard, library = folder / "every", folder / "standard", Path(sysconfig.get_path("stdlib"))
    for command in COMMANDS.values():
        cpu(command, {"PYTHONPYCACHEPREFIX": str(every), "PYTHONDONTWRITEBYTECODE": ""})
    inside = library.relative_to(library.anchor)
    shutil.copytree(every / inside, standard / inside, ignore=shutil.ignore_patterns("site-packages"))
    for name, cache in {"no bytecode": folder / "none", "the standard library's": standard, "all": every}.items():
        env = {"PYTHONPYCACHEPREFIX": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        taken = [{what: cpu(command, env) for what, command in COMMANDS.items()} for _ in range(rounds)]
        times = {what: median(one[what] for one in taken) for what in COMMANDS}
        for what, seconds in times.items():
            print(f"{name:23} {seconds:5.2f} s  {seconds / times[BASELINE]:.2f}  {what}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("call", "commands"))
    parser.add_argument("--rounds", type=int)
    given = parser.parse_args()

    def billing(request):
        return call("refund", order_id=1042, amount=150) if "Refund 150" in request.text else "Which order is it?"

    with tempfile.TemporaryDirectory() as folder, Script(billing=billing) as script:
        os.chdir(folder)
        os.environ |= {"SIGNOFF_HOME": f"{folder}/home", "OPENAI_API_KEY": "unused"}
        subprocess.run([SIGNOFF, "init"], check=True, capture_output=True)
        written = (team := Path("team.yaml")).read_text()
        team.write_text(re.sub(r"\{provider: openai,", f'{{base_url: "{script.url}",', written))
        assert signoff.run("Refund 150 on order 1042")["outcome"] == "waiting"
        if given.what == "call":
            with ProcessPoolExecutor(1, get_context("spawn")) as other:
                other.submit(calls, given.rounds or 100).result()
        else:
            team.write_text(written)
            commands(given.rounds or 5, Path(folder))
