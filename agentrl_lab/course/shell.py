"""Commands for a learner to type, which must work in the terminal that they are in."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

LAUNCHER = "AGENTRL_LAB_LAUNCHER"  # run.py's Python and its own path, if it started this command


def our_command(folder: Path | None = None) -> str:
    """As typed in `folder`. After `python run.py`, their terminal has no `agentrl-lab`."""
    if LAUNCHER not in os.environ:
        return "agentrl-lab"
    python, launcher = json.loads(os.environ[LAUNCHER])
    with suppress(ValueError):  # on Windows, it may be on another drive
        launcher = os.path.relpath(launcher, folder)
    return f"{quoted(python)} {quoted(launcher)}"


def quoted(word: str | Path) -> str:
    if os.name != "nt":
        return shlex.quote(str(word))
    return str(word) if re.fullmatch(r"[\w.:\\/-]+", str(word)) else f'"{word}"'
