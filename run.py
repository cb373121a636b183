"""Run AgentRL-Lab from a fresh clone, installing it into .venv first if need be.

    python run.py demo       watch three agents learn
    python run.py start      open your next lesson in JupyterLab
    python run.py test       run the project's own tests (further arguments go to pytest)
    python run.py site       build the website, into the folder that --out names
    python run.py            list every command

This file runs before anything is installed, so it uses the standard library alone. It also keeps
to syntax that Python 3.8 can read, so that an old Python gets advice and not a SyntaxError.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

OLDEST_PYTHON = (3, 11)
OLDEST_MACOS = 14
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
RECORD = VENV / "installed.json"  # inside .venv, so that deleting .venv forgets it too
TIERS = ["base", "dev", "site"]  # files of requirements/, each of which includes the one before
INTERRUPTED = 130  # the exit code that shells use for Ctrl-C
LOG = VENV / "install.log"
PROGRESS_SECONDS = 20
# What pip's output may show, and what to do then. The first that matches counts, since a failed
# connection also ends in "No matching distribution".
REMEDIES = [
    (r"No space left|Errno 28|not enough space", "Free about 10 GB of disk space"),
    (r"Long Path|WinError 206", "Move this folder to a shorter path"),
    (r"Permission denied|WinError (5|32)\b", "Close any program that uses .venv"),
    (r"CERTIFICATE_VERIFY_FAILED", "Set PIP_CERT to the certificate file of your network"),
    (
        r"ConnectionError|ConnectError|ProxyError|[Tt]imed out|Retrying \(",
        "Check the connection, or set PIP_INDEX_URL to a mirror of PyPI",
    ),
    (
        r"No matching distribution|Failed (to build|building)",
        "That package has no build for this Python or system. Try 64-bit Python 3.11 or 3.12",
    ),
]


def main(args: list[str]) -> int:
    """Install what is missing, run the command, and return its exit code."""
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            f"AgentRL-Lab needs Python 3.11 or newer, and this is {sys.version.split()[0]}.\n"
            "Install a newer one (https://www.python.org/downloads/) and run this file with it."
        )
    if args == ["update"] and Path.cwd() == ROOT and (ROOT / ".git").exists():
        # This file needs no other, so it can finish an update that left the package half new.
        return run([sys.executable, "-I", ROOT / "agentrl_lab/course/update.py"], cwd=ROOT)
    testing, building = args[:1] == ["test"], args[:1] == ["site"]
    try:
        prepare("dev" if testing else "site" if building else "base")
    except KeyboardInterrupt:
        say("\nSet-up was interrupted. Run the same command again to finish it.")
        return INTERRUPTED
    except OSError as error:
        sys.exit(f"Could not set up {VENV}: {error}")

    if testing:
        return run([PYTHON, "-m", "pytest", *args[1:]], cwd=ROOT)
    if building:
        os.environ["PYTHONPATH"] = str(ROOT)  # the builder is not part of the installed package
        return run([PYTHON, "-P", "-m", "website", *args[1:]])
    if not shutil.which("agentrl-lab"):  # so the commands that it prints must go through this file
        python = (
            Path(sys.executable).stem if shutil.which(Path(sys.executable).stem) else sys.executable
        )
        os.environ["AGENTRL_LAB_LAUNCHER"] = json.dumps([python, str(ROOT / "run.py")])
    # -P keeps the working directory off sys.path, where a random.py would hide the real one.
    return run([PYTHON, "-P", "-m", "agentrl_lab", *(args or ["--help"])])


def prepare(tier: str) -> None:
    """Bring .venv up to date with requirements/<tier>.txt, doing as little as possible."""
    record = read_record()
    # A virtual environment has its own path written into its scripts, so it cannot be moved.
    moved = record.get("root", str(ROOT)) != str(ROOT)
    wanted = fingerprint()
    if not moved and record.get(tier) == wanted and has_project():
        return

    if problem := mac_problem():
        sys.exit(problem)
    if moved:
        say("This folder has moved since it was set up, so .venv has to be made again.")
    if moved or not can_install():
        make_venv()

    # Success is recorded only afterwards, so an install that is cut short is tried again.
    write_record({})
    install(tier)
    write_record(dict.fromkeys(TIERS[: TIERS.index(tier) + 1], wanted))


def fingerprint() -> str:
    """A hash of the files that decide what gets installed."""
    digest = hashlib.sha256()
    for path in [ROOT / "pyproject.toml", *sorted((ROOT / "requirements").glob("*.txt"))]:
        digest.update(path.name.encode("utf-8") + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()


def read_record() -> dict[str, str]:
    """Where .venv was made, and the fingerprint of each tier that is fully installed in it."""
    try:
        record = json.loads(RECORD.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def write_record(tiers: dict[str, str]) -> None:
    RECORD.write_text(json.dumps({"root": str(ROOT), **tiers}, indent=2), encoding="utf-8")


def has_project() -> bool:
    """Whether .venv still starts and finds the package. Upgrading Python can undo either."""
    return succeeds("-c", "import importlib.util as u; assert u.find_spec('agentrl_lab')")


def can_install() -> bool:
    """Whether .venv is worth keeping: it may hold packages that its owner added by hand."""
    sound = f"import sys; assert sys.version_info >= {OLDEST_PYTHON}"
    sound += " and sys.prefix != sys.base_prefix"  # or pip would install into the system's Python
    if not succeeds("-c", sound):
        return False
    if succeeds("-m", "pip", "--version"):
        return True
    return succeeds("-m", "ensurepip") and succeeds("-m", "pip", "--version")


def succeeds(*args: str) -> bool:
    """Whether .venv's Python runs these arguments, unaided by PYTHONPATH or this folder (-I)."""
    try:
        return subprocess.run([str(PYTHON), "-I", *args], capture_output=True).returncode == 0
    except OSError:
        return False


def make_venv() -> None:
    if VENV.is_symlink():  # --clear would empty a folder that is not ours
        sys.exit(f"{VENV} links to an environment that cannot be used. Remove the link and retry.")
    say(f"Making a virtual environment in {VENV}")
    # This script may be running on the very .venv that is about to be emptied.
    python = getattr(sys, "_base_executable", sys.executable)
    command = [python, "-m", "venv", "--clear", str(VENV)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        return
    output = (result.stdout + result.stderr).strip()
    if "ensurepip" in output or "No module named venv" in output:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        sys.exit(
            f"{output}\n\nThis Python needs working venv and ensurepip modules. On Debian and "
            f"Ubuntu, run\n    sudo apt install python{version}-venv\n"
            "and try again. Elsewhere, install Python from https://www.python.org/downloads/."
        )
    sys.exit(f"Could not make {VENV}:\n{output}")


def mac_problem() -> str:
    """Why the pinned PyTorch cannot be installed on this Mac. Empty if it can."""
    release, machine = platform.mac_ver()[0], platform.machine()
    if not release:
        return ""
    instead = "Or run the notebooks on a hosted service, as docs/course.md describes."
    if machine != "arm64":
        return (
            "PyTorch has no build for an Intel Mac, or for a Python that was made for one.\n"
            f"On Apple silicon, install an arm64 Python. {instead}"
        )
    if int(release.split(".")[0]) < OLDEST_MACOS:
        return f"PyTorch needs macOS {OLDEST_MACOS}, and this is {release}. Update it. {instead}"
    return ""


def install(tier: str) -> None:
    say(f"Installing requirements/{tier}.txt. The first time takes several minutes.")
    say(f"pip's output goes to {LOG}")
    command: list[str | Path] = [PYTHON, "-m", "pip", "install", "-r", "requirements/base.txt"]
    if tier != "base":
        command += ["-r", f"requirements/{tier}.txt"]
    done = threading.Event()
    with LOG.open("wb") as log:
        progress = threading.Thread(target=show_progress, args=[done])
        progress.start()
        try:
            code = run([*command, "-e", "."], cwd=ROOT, log=log)
        finally:
            done.set()
            progress.join()
    if code == INTERRUPTED:
        raise KeyboardInterrupt
    if code != 0:
        sys.exit(explain_failure(read_log()))
    say("Installed.")


def read_log() -> str:
    return LOG.read_text(encoding="utf-8", errors="replace")


def show_progress(done: threading.Event) -> None:
    """A line now and then on stderr, so that `run.py data FILE > rows.jsonl` holds only rows."""
    began = time.monotonic()
    while not done.wait(PROGRESS_SECONDS):
        log = read_log()
        fetched = re.findall(r"(?m)^(?:Collecting |Processing \S*[/\\])([\w.]+)", log)
        if "Installing collected packages" in log:
            doing = f"unpacking {len(fetched)} packages"
        else:
            doing = f"fetching package {len(fetched)}, {fetched[-1]}" if fetched else "starting"
        minutes, seconds = divmod(round(time.monotonic() - began), 60)
        say(f"  {minutes}:{seconds:02}  {doing}")


def explain_failure(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"(?i)[\w.]*error\b", line)] or lines
    remedy = next((advice for sign, advice in REMEDIES if re.search(sign, log)), "Mend that")
    cause = "\n".join(f"  {line:.300}" for line in errors[-4:])
    return (
        f"The install failed:\n{cause}\n{remedy}, and run the same command again.\n"
        f"The whole log is in {LOG}. To start afresh, delete the .venv folder first."
    )


def run(command: list[str | Path], cwd: Path | None = None, log: BinaryIO | None = None) -> int:
    """Run a command as if .venv were activated, and return its exit code."""
    env = dict(os.environ, VIRTUAL_ENV=str(VENV))
    env["PATH"] = str(PYTHON.parent) + os.pathsep + env.get("PATH", os.defpath)
    env.pop("PYTHONHOME", None)
    child = subprocess.Popen(command, cwd=cwd, env=env, stdout=log, stderr=log)
    interrupted = False
    while child.returncode is None:
        try:
            child.wait()
        except KeyboardInterrupt:
            # The terminal sent Ctrl-C to the child as well. Wait for it: it may be saving a
            # checkpoint, or asking whether to shut Jupyter down.
            interrupted = True
    if interrupted and child.returncode == 1:  # pip reports Ctrl-C as an ordinary failure
        return INTERRUPTED
    # A child killed by signal N has the code -N, which shells write as 128 + N.
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
