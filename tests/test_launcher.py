"""run.py, on a stand-in project with a real virtual environment and a pip that takes notes."""

import ast
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "run.py"
BASE = "install -r requirements/base.txt -e ."
DEV = "install -r requirements/base.txt -r requirements/dev.txt -e ."

FAKE_PIP = """
import os, pathlib, sys, time
if sys.argv[1] == "install":
    print("Collecting things", flush=True)
    print(os.environ.get("PIP_SAYS", ""), file=sys.stderr)
    time.sleep(float(os.environ.get("PIP_SECONDS", 0)))
    with open("pip.log", "a", encoding="utf-8") as log:
        print(*sys.argv[1:], file=log)
    pathlib.Path(__file__).with_name("project.pth").write_text(os.getcwd(), encoding="utf-8")
    sys.exit(int(os.environ.get("PIP_EXIT", 0)))
"""

FAKE_PROGRAM = """
import json, os, sys, time
if "wait" in sys.argv:
    try:
        print("waiting", flush=True)
        time.sleep(30)
    except KeyboardInterrupt:
        time.sleep(0.5)  # longer than subprocess.run() would wait before killing us
        print("saved")
        sys.exit(7)
print(json.dumps({
    "program": __spec__.name, "args": sys.argv[1:], "cwd": os.getcwd(),
    "prefix": sys.prefix, "path": os.environ["PATH"],
}))
sys.exit(3 if "fail" in sys.argv else 0)
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def site_packages(folder):
    return Path(sysconfig.get_path("purelib", "venv", vars={"base": str(folder)}))


def make_fake_venv(folder):
    venv.create(folder, clear=True, symlinks=os.name != "nt")
    write(site_packages(folder) / "pip.py", FAKE_PIP)
    write(site_packages(folder) / "pytest.py", FAKE_PROGRAM)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    root = tmp_path.resolve() / "my course"
    for name in ["pyproject.toml", "requirements/base.txt", "requirements/dev.txt", "pip.log"]:
        write(root / name)
    write(root / "agentrl_lab/__init__.py")
    write(root / "agentrl_lab/__main__.py", FAKE_PROGRAM)
    shutil.copy(SOURCE, root)
    make_fake_venv(root / ".venv")
    return root


def launch(root, *args, **env):
    command = [sys.executable, root / "run.py", *args]
    env = {**os.environ, **env}
    return subprocess.run(command, cwd=root.parent, env=env, capture_output=True, encoding="utf-8")


def installs(root):
    return (root / "pip.log").read_text(encoding="utf-8").splitlines()


def load(root):
    spec = importlib.util.spec_from_file_location("launcher", root / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def prepare_with_fake_venv(root):
    """Run the set-up, and return whether it made .venv again."""
    launcher, made = load(root), []
    launcher.make_venv = lambda: made.append(make_fake_venv(root / ".venv"))
    launcher.prepare("base")
    return bool(made)


def test_runs_the_command_from_the_venv_in_the_callers_folder(project):
    write(project.parent / "json.py", "raise SystemExit('a stray file hid the standard library')")
    result = launch(project, "train", "two words", "fail")
    seen = json.loads(result.stdout)  # nothing of pip's is mixed in
    assert seen["program"] == "agentrl_lab.__main__"
    assert seen["args"] == ["train", "two words", "fail"]
    assert Path(seen["cwd"]) == project.parent
    assert Path(seen["prefix"]) == project / ".venv"
    assert Path(seen["path"].split(os.pathsep)[0]).parent == project / ".venv"
    assert "Collecting things" not in result.stderr and "install.log" in result.stderr
    assert "Collecting things" in (project / ".venv/install.log").read_text(encoding="utf-8")
    assert result.returncode == 3


def test_no_arguments_shows_the_help(project):
    assert json.loads(launch(project).stdout)["args"] == ["--help"]


def test_test_runs_pytest_in_the_repository(project):
    seen = json.loads(launch(project, "test", "-k", "gae").stdout)
    assert (seen["program"], seen["args"], Path(seen["cwd"])) == ("pytest", ["-k", "gae"], project)


def test_site_installs_its_tools_once_and_runs_the_builder(project):
    write(project / "requirements/site.txt", "")
    write(project / "website/__main__.py", "import sys; print(*sys.argv[1:])")
    for command in ["site", "test", "site"]:
        done = launch(project, command, "--out", "here")
    assert done.stdout.split() == ["--out", "here"]
    assert len(installs(project)) == 1


def test_alternating_commands_installs_each_tier_once(project):
    for command in ["demo", "test", "demo", "test"]:
        assert launch(project, command).returncode == 0
    assert installs(project) == [BASE, DEV]


@pytest.mark.parametrize(
    ("changed", "count"),
    [("requirements/base.txt", 2), ("pyproject.toml", 2), ("agentrl_lab/new.py", 1)],
)
def test_installs_again_only_when_the_requirements_change(project, changed, count):
    launch(project, "demo")
    write(project / changed, "# changed")
    launch(project, "demo")
    assert installs(project) == [BASE] * count


def test_a_failed_install_is_retried_even_if_the_change_is_undone(project):
    launch(project, "demo")
    write(project / "requirements/base.txt", "something-new")
    failed = launch(project, "demo", PIP_EXIT="1")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "install failed" in failed.stderr and "Traceback" not in failed.stderr
    write(project / "requirements/base.txt")
    assert launch(project, "demo").returncode == 0
    assert installs(project) == [BASE] * 3


@pytest.mark.parametrize(
    ("output", "remedy"),
    [
        ("ERROR: [Errno 28] No space left on device", "disk space"),
        (
            "Retrying (Retry(total=0))\nERROR: No matching distribution found for torch",
            "connection",
        ),
        ("ERROR: No matching distribution found for torch", "no build for this Python"),
    ],
)
def test_a_failed_install_shows_the_cause_and_the_remedy(project, output, remedy):
    shown = launch(project, "demo", PIP_EXIT="1", PIP_SAYS="noise\n" * 99 + output).stderr
    assert output.splitlines()[-1] in shown and remedy in shown and "noise" not in shown


def test_a_long_install_shows_progress(project, monkeypatch, capsys):
    launcher = load(project)
    launcher.PROGRESS_SECONDS = 0.1
    monkeypatch.setenv("PIP_SECONDS", "1")
    launcher.prepare("base")
    assert "fetching package 1, things" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("release", "machine", "cause"),
    [("15.1", "x86_64", "Intel Mac"), ("13.6", "arm64", "macOS 14")],
)
def test_a_mac_with_no_torch_is_told_before_installing(
    project, monkeypatch, release, machine, cause
):
    monkeypatch.setattr("platform.mac_ver", lambda: (release, "", ""))
    monkeypatch.setattr("platform.machine", lambda: machine)
    with pytest.raises(SystemExit, match=cause):
        load(project).main(["demo"])
    assert installs(project) == []


def test_an_interrupted_install_says_how_to_finish(project):
    result = launch(project, "demo", PIP_EXIT="130")
    assert result.returncode == 130
    assert "same command again" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("damage", ["record", "package"])
def test_a_working_venv_is_mended_in_place(project, damage):
    launch(project, "demo")
    if damage == "record":
        write(project / ".venv/installed.json", '{"root": "/cut sh')
    else:
        (site_packages(project / ".venv") / "project.pth").unlink()
    assert not prepare_with_fake_venv(project)
    assert installs(project) == [BASE, BASE]


@pytest.mark.parametrize("lost", ["python", "pyvenv.cfg"])
def test_a_half_made_venv_is_made_again(project, lost):
    (load(project).PYTHON if lost == "python" else project / ".venv" / lost).unlink()
    assert prepare_with_fake_venv(project)
    assert launch(project, "demo").returncode == 0


@pytest.mark.parametrize("original_remains", [False, True])
def test_a_moved_or_copied_checkout_gets_a_new_venv(project, original_remains):
    launch(project, "demo")
    moved = shutil.copytree(project, project.with_name("elsewhere"), symlinks=True)
    if not original_remains:
        shutil.rmtree(project)
    assert prepare_with_fake_venv(moved)
    assert not prepare_with_fake_venv(moved)
    assert installs(moved) == [BASE, BASE]


def test_a_python_without_ensurepip_gets_advice(project, tmp_path):
    shutil.rmtree(project / ".venv")
    write(tmp_path / "debian/venv.py", "raise SystemExit('ensurepip is not available')")
    result = launch(project, "demo", PYTHONPATH=str(tmp_path / "debian"))
    assert result.returncode == 1
    assert f"apt install python3.{sys.version_info.minor}-venv" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="making links takes privileges")
def test_never_empties_a_folder_that_venv_links_to(project, tmp_path):
    shutil.rmtree(project / ".venv")
    write(tmp_path / "theirs/keep.txt")
    (project / ".venv").symlink_to(tmp_path / "theirs")
    assert "Remove the link" in launch(project, "demo").stderr
    assert (tmp_path / "theirs/keep.txt").exists()


def test_an_old_python_gets_advice(project, monkeypatch):
    ast.parse(SOURCE.read_text(encoding="utf-8"), feature_version=(3, 8))
    launcher = load(project)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"3\.11 or newer"):
        patch.setattr(sys, "version_info", (3, 10, 13))
        launcher.main(["demo"])
    assert installs(project) == []


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
def test_ctrl_c_lets_the_command_finish_cleaning_up(project):
    with subprocess.Popen(
        [sys.executable, project / "run.py", "wait"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and the launcher would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "waiting\n"
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        out, err = process.communicate(timeout=20)
    assert (out, process.returncode) == ("saved\n", 7)
    assert "Traceback" not in err
