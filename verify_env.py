"""Check that this machine can run the course, and say how to mend whatever cannot.

    python verify_env.py

It checks the project's .venv if there is one, unless you run it from another virtual environment.
It installs nothing, and exits with 1 if a required piece is missing or broken.

This file runs before anything is installed, so it keeps to the standard library and to Python 3.8.
Each package is tried in a process of its own, so that even one that crashes Python gets reported.
"""

from __future__ import annotations

import argparse
import ctypes
import io
import json
import math
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

OLDEST_PYTHON = (3, 11)
OLDEST_MACOS = 14
WINDOWS = os.name == "nt"
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if WINDOWS else "bin/python")
REQUIREMENTS = ROOT / "requirements"
PROBE_SECONDS = 180  # a first import from a cold disk, past a virus scanner, can take minutes
GB = 2**30

PROJECT = "agentrl_lab"
GPU_VENV = ROOT / ".venv-gpu"
OPTIONAL = {"Ray": "ray.txt", "vLLM": "gpu.txt", "OpenRLHF": "gpu.txt"}
NOT_NEEDED_BY_V0_1 = {"transformers", "tokenizers", "safetensors", "datasets", "pyarrow", "peft"}
# Training Qwen3-4B with Adam takes 16 bytes a parameter, and the sampler needs room as well.
LARGE_GPU_GB = 80
CUDA_WHEELS = "https://download.pytorch.org/whl/cu130"


# ---- What to try ----


class Check(NamedTuple):
    """A required piece. Its code runs in the Python being checked, and ends by calling report()."""

    title: str
    packages: list[str]
    code: str


CHECKS = [
    Check(
        "NumPy",
        ["numpy"],
        """
        import numpy
        product = (numpy.array([[1.0, 2.0], [3.0, 4.0]]) @ numpy.ones((2, 2))).tolist()
        assert product == [[3, 3], [7, 7]], f"a matrix product came out wrong: {product}"
        report(f"{numpy.__version__}, a matrix product is right")
        """,
    ),
    Check(
        "PyTorch",
        ["torch"],
        """
        import shutil, torch
        device, found, gpu_bytes = "cpu", "CPU only (no CUDA or MPS; the labs need neither)", 0
        if torch.cuda.is_available():
            gpus = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
            names = ", ".join(f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GB)" for gpu in gpus)
            device, found = "cuda", f"CUDA {torch.version.cuda}, {len(gpus)} GPU(s): {names}"
            gpu_bytes = sum(gpu.total_memory for gpu in gpus)
            try:
                torch.tensor(1.0, device="cuda").mul(2).item()
            except RuntimeError:
                device, gpu_bytes = "cpu", 0
                found = f"CPU only: this PyTorch cannot run on {names}, which may be too old"
        elif torch.backends.mps.is_available():
            device, found = "mps", "MPS (Apple GPU)"
        x = torch.tensor(3.0, device=device, requires_grad=True)
        (x * x).backward()
        assert x.grad.item() == 6, f"a gradient came out wrong on {device}"
        report(f"{torch.__version__}, {found}", gpu_bytes=gpu_bytes,
               unused_gpu=bool(shutil.which("nvidia-smi")) and not torch.version.cuda)
        """,
    ),
    Check(
        "Gymnasium",
        ["gymnasium"],
        """
        import gymnasium
        env = gymnasium.make("CartPole-v1")
        observation, _ = env.reset(seed=0)
        space = env.observation_space
        assert space.contains(observation), "CartPole's observation is outside its space"
        spaces = f"observations {type(space).__name__}{space.shape}, actions {env.action_space}"
        report(f"{gymnasium.__version__}, CartPole-v1 resets: {spaces}")
        """,
    ),
    Check(
        "transformers",
        ["transformers"],
        """
        # The package loads lazily, so only asking for a model shows that it works.
        from transformers import AutoTokenizer, Qwen3ForCausalLM, __version__
        report(f"{__version__}, has the Qwen3 architecture")
        """,
    ),
    Check(
        "Jupyter",
        ["jupyterlab", "ipykernel"],
        """
        import jupyterlab.labapp
        from jupyter_client.manager import run_kernel
        with run_kernel(kernel_name="python3") as kernel:
            ask = {"same": f"__import__('os').path.samefile(sys.prefix, {sys.prefix!r})"}
            reply = kernel.execute("import sys", silent=True, user_expressions=ask, reply=True)
        same = reply["content"]["user_expressions"]["same"]["data"]["text/plain"]
        assert same == "True", "the python3 kernel starts a different Python"
        report(f"JupyterLab {jupyterlab.__version__}, a kernel starts and answers")
        """,
    ),
    Check("pytest", ["pytest"], "import pytest; report(pytest.__version__)"),
    Check(
        PROJECT,
        [PROJECT],
        """
        import subprocess
        command = [sys.executable, "-P", "-m", "agentrl_lab", "--help"]
        if code := subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            sys.exit(code)
        report("its command line starts")
        """,
    ),
]

# What is installed, found without importing any of it: importing vLLM can claim a GPU.
INVENTORY = """
    import importlib.metadata, importlib.util
    def version(name):
        try:
            return importlib.metadata.version(name)
        except Exception:  # absent or damaged
            return None
    modules = [name for name in {modules!r} if importlib.util.find_spec(name)]
    report("", modules=modules, versions={{name: version(name) for name in {packages!r}}})
"""

# Packages print all sorts of things as they load, so the answer goes on a marked line.
MARK = "probe result: "
PREAMBLE = f"""
import sys
sys.path[:] = filter(None, sys.path)  # a folder in the working directory is not an install
import json
def report(detail, **facts):
    print("\\n" + {MARK!r} + json.dumps([detail, facts]))
"""


class Result(NamedTuple):
    ok: bool
    detail: str
    facts: dict[str, Any]


def probe(python: Path, code: str) -> Result:
    """Run code in a fresh process, and return what it reported or why it did not."""
    try:
        process = subprocess.run(
            [str(python), "-c", PREAMBLE + textwrap.dedent(code)],
            env=dict(os.environ, PYTHONIOENCODING="utf-8"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Result(False, f"gave no answer in {PROBE_SECONDS} seconds", {})
    except OSError as error:
        return Result(False, f"does not start: {error.strerror}", {})

    answers = [line for line in process.stdout.splitlines() if line.startswith(MARK)]
    if process.returncode == 0 and answers:
        detail, facts = json.loads(answers[-1][len(MARK) :])
        return Result(True, detail, facts)
    lines = process.stderr.strip().splitlines()
    if process.returncode == 1 and lines:
        # An exception's message may run over many lines, and its first says the most.
        errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
        return Result(False, (errors or lines)[-1], {})
    return Result(False, f"crashed Python (exit code {process.returncode})", {})


# ---- How to mend it ----


def read_pins() -> dict[str, str]:
    """Map each package in requirements/base.txt to its line there."""
    pins = {}
    for line in (REQUIREMENTS / "base.txt").read_text(encoding="utf-8").splitlines():
        pin = line.partition("#")[0].strip()
        name = re.match(r"\w[\w.-]*", pin)
        if name and ";" not in pin:  # a line with a marker may be meant for another platform
            pins[name.group().lower()] = pin
    return pins


def shell(*words: str | Path) -> str:
    """Write a command so that it can be pasted into this platform's shell, in this folder."""
    texts = [shorten(word) if isinstance(word, Path) else word for word in words]
    if not WINDOWS:
        return " ".join(shlex.quote(text) for text in texts)
    line = " ".join(text if re.fullmatch(r"[\w.:\\/-]+", text) else f'"{text}"' for text in texts)
    return f"& {line}" if line.startswith('"') else line  # PowerShell's way to run a quoted path


def shorten(path: Path) -> str:
    try:
        short = path.relative_to(Path.cwd())
    except ValueError:
        return str(path)
    # A shell would look for a bare "python" on PATH, not here.
    return str(path if short.parent == Path() and short.stem.startswith("python") else short)


def launcher_command() -> str:
    """`python run.py status`, which installs everything, under a name that works here."""
    for name in ["python", "python3"]:
        found = shutil.which(name)
        if found and Path(found).resolve() == Path(sys.executable).resolve():
            break
    else:
        name = sys.executable
    if sys.version_info < OLDEST_PYTHON:
        newer = ["py", "-3.11"] if WINDOWS else ["python3.11"]
        return shell(*newer, ROOT / "run.py", "status")
    return shell(name, ROOT / "run.py", "status")


class Setup(NamedTuple):
    """The Python being checked, and what is installed in it."""

    python: Path
    pins: dict[str, str]
    modules: list[str]
    versions: dict[str, str | None]

    @property
    def awaits_launcher(self) -> bool:
        """Whether run.py has yet to install the course. It serves no environment but .venv."""
        return PROJECT not in self.modules and not in_other_venv()

    def pip(self, *args: str | Path) -> list[str]:
        if self.awaits_launcher:  # by the time this is of use, .venv will exist
            return [shell(VENV_PYTHON, "-m", "pip", "install", *args)]
        get_pip = [] if "pip" in self.modules else [shell(self.python, "-m", "ensurepip")]
        return [*get_pip, shell(self.python, "-m", "pip", "install", *args)]

    def install(self, packages: list[str]) -> list[str]:
        """The commands that add missing packages."""
        if self.awaits_launcher:
            return [launcher_command()]
        if PROJECT in packages or PROJECT not in self.modules:
            return self.pip("-r", REQUIREMENTS / "base.txt", "-e", ROOT)
        return self.pip(*(self.pins.get(name, name) for name in packages))

    def reinstall(self, packages: list[str]) -> list[str]:
        """The commands that replace broken packages."""
        if PROJECT in packages or (self.awaits_launcher and self.python != VENV_PYTHON):
            return self.install(packages)
        # The fault may lie in a dependency, so those are replaced too, and then pinned again.
        replace = self.pip("--force-reinstall", *(self.pins.get(name, name) for name in packages))
        return [*replace, self.pip("-r", REQUIREMENTS / "base.txt")[-1]]


# ---- The machine ----


def cgroup_values(controller: str, name: str, root: Path) -> list[list[str]]:
    """Read a Linux limit from this process's control group, and from each group above it.

    A container sees its host's memory and cores, and only these files say how much it may use.
    In cgroup v2 the controller is "".
    """
    values = []
    for line in read_if_present(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in [relative, *relative.parents]:
                path = root / "sys/fs/cgroup" / controller / folder / name
                values.append(read_if_present(path).split())
    return [value for value in values if value]


def read_if_present(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def memory_bytes(root: Path = Path("/")) -> int | None:
    """The memory that this process may use, or None if the system does not say."""
    limits = cgroup_values("", "memory.max", root)
    limits += cgroup_values("memory", "memory.limit_in_bytes", root)
    sizes = [int(limit[0]) for limit in limits if limit[0].isdigit()]
    if sys.platform == "win32":
        # MEMORYSTATUSEX is eight 64-bit words: first its own size, then the physical memory.
        status = (ctypes.c_uint64 * 8)(64)
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else None
    else:
        try:
            return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *sizes])
        except (OSError, ValueError):
            return None


def core_count(root: Path = Path("/")) -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = cgroup_values("", "cpu.max", root)  # microseconds of CPU time, and in what period
    periods = cgroup_values("cpu", "cpu.cfs_period_us", root)
    for level, quota in enumerate(cgroup_values("cpu", "cpu.cfs_quota_us", root)[: len(periods)]):
        quotas.append(quota + periods[level])
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([cores or 1, *limits])


def has_gb(size: int | None, nominal: int) -> bool:
    """Allow a tenth: a machine sold with 8 GB reports about 7.6. Unknown counts as enough."""
    return size is None or size >= 0.9 * nominal * GB


# ---- The report ----


def show(status: str, title: str, detail: str, mends: list[str] | None = None) -> None:
    print(f"  {status:<9}{title:<15}{detail}", flush=True)
    for command in mends or []:
        print(f"{'':<26}run: {command}", flush=True)


def in_other_venv() -> bool:
    return sys.prefix != sys.base_prefix and Path(sys.prefix).resolve() != VENV.resolve()


def check_python() -> Setup | None:
    """Choose the Python to check, and list what it holds. None means that it is no use."""
    if VENV.exists() and not in_other_venv():
        python = VENV_PYTHON
        print(f"Checking the project's .venv: {python}\n")
    else:
        python = Path(sys.executable)
        print(f"Checking the Python that is running this script: {python}\n")

    result = probe(python, "report(sys.version.split()[0], version=sys.version_info[:2])")
    if result.ok and tuple(result.facts["version"]) < OLDEST_PYTHON:
        advice = "install 3.11 or newer (https://www.python.org/downloads/), then"
        show("TOO OLD", "Python", f"{result.detail}; {advice}", [launcher_command()])
        return None

    macos, machine = platform.mac_ver()[0], platform.machine()
    if macos and (machine != "arm64" or int(macos.split(".")[0]) < OLDEST_MACOS):
        needs = f"PyTorch needs Apple silicon, an arm64 Python and macOS {OLDEST_MACOS}"
        instead = "docs/course.md says how to use a hosted notebook service instead"
        show("TOO OLD", "Mac", f"macOS {macos} on {machine}; {needs}. {instead}")
        return None

    pins = read_pins()
    modules = ["pip", *(name for check in CHECKS for name in check.packages)]
    packages = [*pins, *(name.lower() for name in OPTIONAL)]
    found = probe(python, INVENTORY.format(modules=modules, packages=packages))
    if not found.ok:
        show("BROKEN", "Python", found.detail, [launcher_command()])
        return None
    show("ok", "Python", result.detail)
    return Setup(python, pins, found.facts["modules"], found.facts["versions"])


def check_required(setup: Setup) -> tuple[set[str], int]:
    """Try each required piece. Return the packages that failed, and the bytes of GPU memory."""
    failed: set[str] = set()
    facts: dict[str, Any] = {}
    for title, packages, code in CHECKS:
        missing = [name for name in packages if name not in setup.modules]
        if missing:
            show("MISSING", title, f"not installed: {', '.join(missing)}", setup.install(missing))
            failed.update(missing)
            continue
        result = probe(setup.python, code)
        facts.update(result.facts)
        if result.ok:
            show("ok", title, result.detail)
        else:
            show("BROKEN", title, result.detail, setup.reinstall(packages))
            failed.update(packages)
        if result.facts.get("unused_gpu"):  # PyPI's build for Windows has no CUDA
            pin = setup.pins.get("torch", "torch")
            mends = setup.pip("--force-reinstall", "--no-deps", pin, "--index-url", CUDA_WHEELS)
            show("-", "NVIDIA card", "this PyTorch is a CPU build. To use the card:", mends)

    tried = {name for check in CHECKS for name in check.packages}
    missing = [name for name in setup.pins if name not in tried and not setup.versions[name]]
    if missing:
        show("MISSING", "Other packages", ", ".join(missing), setup.install(missing))
    else:
        show("ok", "Other packages", "the rest of requirements/base.txt is installed")
    return failed.union(missing), facts.get("gpu_bytes", 0)


def check_optional(setup: Setup) -> list[str]:
    """Show the optional tiers, and return the names of those that are absent."""
    print("\nOptional, for training at scale (vLLM and OpenRLHF need Linux and a CUDA GPU)")
    absent = []
    for title, file in OPTIONAL.items():
        apart = ROOT.glob(f".venv-*/lib/*/site-packages/{title.lower()}-*.dist-info")
        version = setup.versions[title.lower()] or next(
            (f"{path.stem.partition('-')[2]}, in {path.parents[3].name}" for path in apart), None
        )
        if version:
            show("ok", title, version)
            continue
        absent.append(title)
        if file == "gpu.txt" and sys.platform != "linux":
            show("-", title, "it runs only on Linux" + ", or within WSL 2" * WINDOWS)
            continue
        tier = REQUIREMENTS / file
        mends = setup.pip("-r", tier) if tier.exists() else setup.pip(title.lower())
        if file == "gpu.txt":  # it would replace the course's own torch and transformers
            pip = GPU_VENV / "bin" / "pip", "install"
            mends = [
                shell(setup.python, "-m", "venv", GPU_VENV),
                shell(*pip, "vllm==0.22.1", "wheel"),
                shell(*pip, "--no-build-isolation", "-r", tier),
            ]
        slow = " (compiles for an hour, with the CUDA 13 toolkit)" if title == "OpenRLHF" else ""
        show("-", title, f"not installed{slow}", mends)
    return absent


def show_what_runs(failed: set[str], absent: list[str], memory: int | None, gpu_bytes: int) -> None:
    def verdict(title: str, about: str, needs: dict[str, bool]) -> None:
        unmet = ", ".join(need for need, met in needs.items() if not met)
        show("no" if unmet else "yes", title, f"{about}: needs {unmet}" if unmet else about)

    def needs(broken: set[str], gb: int) -> dict[str, bool]:
        return {"the mends above": not broken, f"{gb} GB of memory": has_gb(memory, gb)}

    labs = sorted(path.name for path in (ROOT / "labs").glob("v[0-9]*") if path.is_dir())
    print("\nLabs" if labs else "\nLabs: none found in labs/")
    for lab in labs:
        if lab == "v0_1":
            verdict(lab, "classic RL", needs(failed - NOT_NEEDED_BY_V0_1, 4))
        else:
            verdict(lab, "on the tiny model", needs(failed, 4))

    print("\nModel sizes")
    blocking = failed - {"jupyterlab", "ipykernel", "pytest"}  # training does without these
    verdict("tiny", "the bundled model, on any CPU", needs(blocking, 4))
    verdict("small", "SmolLM2-135M", needs(blocking, 8))
    large = needs(blocking, 8)
    large[f"{LARGE_GPU_GB} GB of CUDA GPU memory"] = has_gb(gpu_bytes, LARGE_GPU_GB)
    verdict("large", "Qwen3-4B and up", {**large, **dict.fromkeys(absent, False)})


def main() -> int:
    # A path or an error message may hold characters that this console cannot show.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    ).parse_args()

    setup = check_python()
    failed, gpu_bytes = check_required(setup) if setup else ({"python"}, 0)
    memory = memory_bytes()
    size = "unknown" if memory is None else f"{memory / GB:.1f} GB of"
    show("ok" if has_gb(memory, 4) else "low", "Machine", f"{size} memory, {core_count()} core(s)")
    absent = check_optional(setup) if setup else list(OPTIONAL)
    show_what_runs(failed, absent, memory, gpu_bytes)

    if failed:
        print("\nNot ready. Run the commands beside the lines in capitals, then check again.")
        return 1
    print("\nEverything required is installed and works.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
