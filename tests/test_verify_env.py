"""verify_env.py, on bare virtual environments that hold stand-ins for the real packages."""

import ast
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

SOURCE = Path(__file__).parents[1] / "verify_env.py"
GB = 2**30
PINS = "# A comment\nnumpy==1.2.3\ngymnasium[extra]==4.5  # why\ntransformers==6.7\nrich==8.9\n"
FAKE_TORCH = """
from types import SimpleNamespace as Bag
from unittest.mock import MagicMock
__version__, version = "2.0", Bag(cuda="12.8")
cuda = Bag(
    is_available=lambda: True,
    device_count=lambda: 2,
    get_device_properties=lambda i: Bag(name="Big GPU", total_memory=40 * 2**30),
)
tensor = lambda *args, **kwargs: MagicMock(grad=Bag(item=lambda: 6))
"""
posix_only = pytest.mark.skipif(os.name == "nt", reason="expects POSIX paths and limits")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def make_venv(folder):
    """Make an empty environment, and return its Python and its site-packages."""
    venv.create(folder, symlinks=os.name != "nt")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    return python, Path(sysconfig.get_path("purelib", "venv", vars={"base": str(folder)}))


def add_metadata(site, name):
    write(site / f"{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    root = tmp_path.resolve() / "my course"
    write(root / "requirements/base.txt", PINS)
    for name in ["labs/v0_1/README.md", "labs/v0_2/README.md", "agentrl_lab/__main__.py"]:
        write(root / name)
    shutil.copy(SOURCE, root)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def site(project):
    """The site-packages of a .venv that has the project and pip, and none of the rest."""
    _, site = make_venv(project / ".venv")
    for name in ["agentrl_lab/__init__.py", "agentrl_lab/__main__.py", "pip.py"]:
        write(site / name)
    return site


@pytest.fixture
def script(project, monkeypatch):
    """The script as a module, run from outside any virtual environment on a 16 GB machine."""
    spec = importlib.util.spec_from_file_location("verify_env", project / "verify_env.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.in_other_venv = lambda: False
    module.real_memory_bytes, module.memory_bytes = module.memory_bytes, lambda: 16 * GB
    monkeypatch.setattr(sys, "argv", ["verify_env.py"])
    return module


def verify(python=sys._base_executable, **env):
    command = [python, "verify_env.py"]
    result = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)
    assert result.stderr == ""
    return result


def entry(output, title):
    """The report's line for a title, with the commands under it and its spacing collapsed."""
    match = re.search(rf"^  .{{9}}{title} .*(\n +run: .*)*", output, re.MULTILINE)
    assert match, output
    return " ".join(match.group().split())


def only_try(script, site, *titles):
    """Keep the probes with these titles, and let the others pass on an empty module."""
    for index, check in enumerate(script.CHECKS):
        if check.title not in titles:
            script.CHECKS[index] = check._replace(code="report('fine')")
            for name in check.packages:
                write(site / name / "__init__.py")
    add_metadata(site, "rich")


def test_parses_on_python_3_8():
    ast.parse(SOURCE.read_text(encoding="utf-8"), feature_version=(3, 8))


def test_before_any_install_the_mend_is_the_launcher(project):
    python, _ = make_venv(project / ".venv")
    result = verify()
    assert result.returncode == 1
    assert f"Checking the project's .venv: {python}" in result.stdout
    # The agentrl_lab folder in the working directory must not pass for an install.
    for title in ["NumPy", "PyTorch", "Gymnasium", "transformers", "Jupyter", "agentrl_lab"]:
        assert re.fullmatch(r"MISSING .* run: .* run\.py status", entry(result.stdout, title))
    assert entry(result.stdout, "v0_1").startswith("no")


def test_another_virtual_environment_is_checked_and_mended_itself(project, site, tmp_path):
    python, _ = make_venv(tmp_path / "other")
    output = verify(python).stdout
    assert str(python) in output.splitlines()[0]
    assert "-m ensurepip" in entry(output, "NumPy")
    assert entry(output, "NumPy").endswith("base.txt -e .")


def test_a_half_made_venv_is_reported(project):
    (project / ".venv").mkdir()
    result = verify()
    assert result.returncode == 1
    assert re.fullmatch(r"BROKEN .* run\.py status", entry(result.stdout, "Python"))


def test_an_old_python_is_reported(script, site, capsys):
    script.OLDEST_PYTHON = (3, 99)
    assert script.main() == 1
    assert entry(capsys.readouterr().out, "Python").startswith("TOO OLD")


@posix_only
def test_each_fault_gets_its_own_mend_on_an_ascii_console(site):
    write(site / "numpy.py", "raise ImportError('libblas \u2192 gone\\nSee the manual.')")
    write(site / "torch.py", "import os; os._exit(139)")
    write(site / "transformers.py", "raise SystemExit(0)")
    write(site / "pytest.py", "print('noise', end=''); __version__ = '9.9'")
    write(site / "agentrl_lab/__main__.py", "import typer")
    result = verify(PYTHONIOENCODING="ascii")
    output, pip = result.stdout, "run: .venv/bin/python -m pip install"
    assert result.returncode == 1
    assert entry(output, "NumPy") == (
        r"BROKEN NumPy ImportError: libblas \u2192 gone "
        f"{pip} --force-reinstall numpy==1.2.3 {pip} -r requirements/base.txt"
    )
    assert "crashed Python (exit code 139)" in entry(output, "PyTorch")
    assert entry(output, "transformers").startswith("BROKEN")
    assert entry(output, "Gymnasium").endswith(f"{pip} 'gymnasium[extra]==4.5'")
    assert entry(output, "pytest") == "ok pytest 9.9"
    assert "No module named 'typer'" in entry(output, "agentrl_lab")
    assert entry(output, "Other packages").endswith(f"{pip} rich==8.9")


def test_a_package_that_hangs_is_reported(script):
    script.PROBE_SECONDS = 0.2
    result = script.probe(Path(sys.executable), "import time; time.sleep(30)")
    assert not result.ok and "no answer" in result.detail


def test_absent_optional_tiers_do_not_fail_it(script, project, site, capsys):
    only_try(script, site)
    write(project / "requirements/gpu.txt")
    assert script.main() == 0
    output = capsys.readouterr().out
    assert ("gpu.txt" in entry(output, "vLLM")) == (sys.platform == "linux")
    assert entry(output, "v0_2").startswith("yes")
    assert entry(output, "large").endswith("CUDA GPU memory, Ray, vLLM, OpenRLHF")


def test_windows_gets_no_command_that_needs_linux(script, project, site, monkeypatch, capsys):
    write(project / "requirements/gpu.txt")
    setup = SimpleNamespace(versions=defaultdict(str), pip=lambda *words: [f"pip install {words}"])
    script.WINDOWS, script.sys = True, SimpleNamespace(platform="win32")
    script.check_optional(setup)
    output = capsys.readouterr().out
    assert "WSL 2" in entry(output, "vLLM") and ".venv-gpu" not in output


def test_openrlhf_is_found_in_its_own_environment(script, project, site, capsys):
    only_try(script, site)
    write(project / ".venv-gpu/lib/python3.11/site-packages/openrlhf-0.10.4.dist-info/METADATA")
    assert script.main() == 0
    assert "0.10.4, in .venv-gpu" in entry(capsys.readouterr().out, "OpenRLHF")


def test_only_the_first_lab_runs_without_transformers(script, site, capsys):
    only_try(script, site, "transformers")
    assert script.main() == 1
    output = capsys.readouterr().out
    verdicts = [entry(output, title).split()[0] for title in ["v0_1", "v0_2", "tiny"]]
    assert verdicts == ["yes", "no", "no"]


def test_a_gpu_machine_runs_large_models_and_the_tiers_are_never_imported(script, site, capsys):
    only_try(script, site, "PyTorch")
    write(site / "torch.py", FAKE_TORCH)
    for name in ["ray", "vllm", "openrlhf"]:
        add_metadata(site, name)
        write(site / f"{name}.py", "open('imported', 'w')")
    assert script.main() == 0
    output = capsys.readouterr().out
    assert "CUDA 12.8, 2 GPU(s): Big GPU (40 GB)" in entry(output, "PyTorch")
    assert entry(output, "large").startswith("yes")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("gb", "expected"), [(2, ["no", "no"]), (3.8, ["yes", "no"]), (7.6, ["yes", "yes"])]
)
def test_model_sizes_follow_the_memory(script, capsys, gb, expected):
    script.show_what_runs(set(), [], int(gb * GB), 0)
    output = capsys.readouterr().out
    assert [entry(output, size).split()[0] for size in ["tiny", "small"]] == expected


@posix_only
@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/app/memory.max": "max",
                "pod/memory.max": "1000000",
                "pod/app/cpu.max": "50000 100000",
                "pod/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
            {
                "memory/memory.limit_in_bytes": "1000000",
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_container_limits_are_respected(script, tmp_path, groups, files):
    assert script.real_memory_bytes(tmp_path) > GB
    write(tmp_path / "proc/self/cgroup", groups)
    for name, text in files.items():
        write(tmp_path / "sys/fs/cgroup" / name, text + "\n")
    assert script.real_memory_bytes(tmp_path) == 1_000_000
    assert script.core_count(tmp_path) == 1


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        (False, "'my env/python' -m pip install 'a[b]>=1'"),
        (True, '& "my env/python" -m pip install "a[b]>=1"'),
    ],
)
def test_commands_are_quoted_for_the_platform(script, windows, expected):
    script.WINDOWS = windows
    assert script.shell("my env/python", "-m", "pip", "install", "a[b]>=1") == expected


@pytest.mark.slow
def test_the_real_environment_passes():
    result = subprocess.run([sys.executable, SOURCE], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Box(4,), actions Discrete(2)" in entry(result.stdout, "Gymnasium")


@posix_only
def test_a_cpu_build_beside_an_nvidia_card_gets_the_command(
    project, site, script, capsys, monkeypatch
):
    only_try(script, site, "PyTorch")
    cpu_build = "\ncuda.is_available, version.cuda = bool, None\nbackends = Bag(mps=cuda)"
    write(site / "torch.py", FAKE_TORCH + cpu_build)
    write(project / "bin/nvidia-smi")
    (project / "bin/nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(project / "bin"))
    assert script.main() == 0
    assert "--index-url https://download.pytorch.org" in entry(
        capsys.readouterr().out, "NVIDIA card"
    )


def test_an_intel_mac_is_told_before_installing(script, monkeypatch, capsys):
    monkeypatch.setattr("platform.mac_ver", lambda: ("15.1", "", ""))
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    assert script.main() == 1
    assert "needs Apple silicon" in entry(capsys.readouterr().out, "Mac")
