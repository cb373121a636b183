"""Commands for taking the course."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from agentrl_lab.course import attempts
from agentrl_lab.course.catalogue import PACKAGE, Course, require_root
from agentrl_lab.course.hints import next_hint
from agentrl_lab.course.language import Language, choose, notebook_path
from agentrl_lab.course.migrations import migrate
from agentrl_lab.course.record import verdicts
from agentrl_lab.course.scorecard import advice, next_exercise, print_scorecard
from agentrl_lab.course.shell import our_command, quoted
from agentrl_lab.course.update import CannotUpdate, is_clone, update_clone
from agentrl_lab.course.working_copy import lay_out, update_copy
from agentrl_lab.errors import UserError

MAP = "v0_0_map"  # the opening notebook, which has no exercise
Name = Annotated[str, typer.Argument(help="An exercise, as `status` lists it.")]


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Make your own copy of the course, with no exercise started."""
    course = lay_out(folder)
    print(f"The course is in {course.root}, with {len(course.exercises)} exercises. Next:\n")
    _say_how_to_enter(folder)
    print(f"  {our_command(folder.resolve())} start\n")
    print("That opens the first notebook. `status`, in place of `start`, shows your progress.")
    print(f"Where the docs say `python run.py`, type `{our_command(folder.resolve())}`.")


def update() -> None:
    """Bring in the newest course, and keep your answers and notes."""
    root = require_root()  # an older copy may list exercises that are now retired
    try:
        lines = update_clone(root) if is_clone(root) else update_copy(root)
    except CannotUpdate as error:
        raise UserError(str(error)) from error
    print(*lines, sep="\n")
    if not is_clone(root):  # a clone has newer code now, which migrates when it first runs
        migrate(Course.find(root), notebooks=True)


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="A new or empty folder.")],
) -> None:
    """Lay out a small task of your own that trains as it stands."""
    from agentrl_lab.course.new_project import lay_out_project

    lay_out_project(folder)
    print(f"Your project is in {folder.resolve()}. Its README.md says what to change. Next:\n")
    _say_how_to_enter(folder)
    print(f"  {our_command(folder.resolve())} train config.yaml --out runs/first")


def _say_how_to_enter(folder: Path) -> None:
    if folder.resolve() != Path.cwd().resolve():
        print("  cd", quoted(folder))


def start(
    jupyter_options: Annotated[
        list[str] | None, typer.Argument(help="For JupyterLab, after `--`, as in `-- --port 9000`.")
    ] = None,
    language: Annotated[
        Language | None, typer.Option(help="Of the lessons and hints. It is remembered.")
    ] = None,
) -> None:
    """Open JupyterLab at your next notebook, or at the map if no exercise is started."""
    course = Course.find()
    if language:
        choose(course.root, language)
    notebook = notebook_path(course.root, _next_notebook(course))
    print(f"Opening {notebook}", flush=True)
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{notebook}"]
    # These settings make a link to a Markdown page open it as a page, and not in the editor.
    command.append(f"--LabApp.app_settings_dir={PACKAGE / 'course' / 'jupyter'}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        command.append("--allow-root")
    # This environment's kernel must win over any other that the user has called python3.
    environment = os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}
    server = subprocess.Popen(
        [*command, *(jupyter_options or [])], cwd=course.root, env=environment
    )
    while server.poll() is None:
        try:
            server.wait()
        except KeyboardInterrupt:
            continue  # JupyterLab got the Ctrl-C too, and asks before it stops
    raise typer.Exit(server.returncode)


def _next_notebook(course: Course) -> str:
    standing = verdicts(course)
    if all(verdict.state == "not started" for verdict in standing.values()):
        return MAP
    return (next_exercise(course, standing) or [*course.exercises.values()][-1]).notebook


def status() -> None:
    """Show your progress through every lab, and what to do next."""
    course = Course.find()
    standing = verdicts(course)
    print_scorecard(Console(), course, standing)
    print(advice(course, standing))


def hint(name: Name) -> None:
    """Show one more hint for an exercise."""
    print(next_hint(Course.find().exercise(name)))


def reset(name: Name) -> None:
    """Put an exercise's stub back, keeping a backup of your version."""
    exercise = Course.find().exercise(name)
    backup = attempts.reset(exercise)
    what = f"{exercise.name} in " * exercise.is_stage + exercise.short_path
    print(f"{what} is the stub." + (f" Your version is in {backup}" if backup else ""))
