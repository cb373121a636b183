"""Install the course on a hosted notebook service, such as Colab, without breaking the service.

It runs before anything is installed, so it uses the standard library alone.
"""

import os
import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

BASE = Path(__file__).parents[2] / "requirements" / "base.txt"
# The service's own copy of these stays if it is at least this new. Its other packages were built
# for them, or the running kernel has imported them already.
KEPT: dict[str, tuple[int, ...]] = {
    "torch": (2, 8),
    "numpy": (2, 0),
    "matplotlib": (3, 8),
    "psutil": (5, 9),
    "pandas": (2, 2),
}
KEPT |= dict.fromkeys(["ipykernel", "ipython", "nbformat", "packaging", "tqdm"], (0,))
# Beside another torch than their own, these stop transformers from loading any model.
BUILT_FOR_TORCH = ("torchvision", "torchaudio", "torchcodec", "torchao")


def install() -> None:
    print("Installing the course. The first time takes a few minutes.", flush=True)
    lines = BASE.read_text(encoding="utf-8").splitlines()
    pins = {re.split(r"\[|==", line)[0]: line for line in lines if line[:1].isalpha()}
    pins.pop("jupyterlab", None)  # the service has its own pages
    kept = {name: f"{name}=={_installed(name)}" for name in KEPT if _will_do(name)}
    _pip("install", *(pins | kept).values())
    if "torch" in pins and "torch" not in kept:
        _pip("uninstall", "--yes", *BUILT_FOR_TORCH)


def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return ""


def _will_do(name: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", _installed(name)))) >= KEPT[name]


def _pip(*words: str) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", *words]
    # A notebook does not show what a child process prints, so the error is passed on.
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if result.returncode:
        raise RuntimeError(f"pip could not install the course:\n{result.stderr[-2000:]}")


if __name__ == "__main__":  # as the set-up cell runs it
    os.chdir(BASE.parents[1])
    sys.path.insert(0, str(BASE.parents[1]))
    install()
