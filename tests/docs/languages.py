"""Runs the manual's blocks that are not Python."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

PROLOGUE = f"""
trap 'kill $(jobs -p) 2> /dev/null || true; wait' EXIT
make() {{ command make --dry-run --directory {shlex.quote(str(Path(__file__).parents[2]))} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
mpirun() {{ eval "command $MPIRUN" '"$@"'; }}
"""


def run_sh(text):
    subprocess.run(["bash", "-ec", PROLOGUE + text], check=True)


def run_console(text):
    """Each command follows `$ `, goes on after `> `, and prints the lines below. `...` is any text."""
    for command, shown in re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", text, re.M):
        printed = subprocess.check_output(["bash", "-ec", command.replace("\n> ", "\n")], text=True)
        pattern = ".*?".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, printed, re.S), f"{command} prints:\n{printed}"


def run_json(text):
    Path("options.json").write_text(text)
    run_sh("kiln compile configured.txt -o configured.kiln --config options.json")


def run_graphir(text):
    Path("graph.txt").write_text(text)
    run_sh("kiln verify graph.txt")
