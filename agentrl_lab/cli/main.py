"""The list of commands, and the one place where errors become exit codes.

Each command imports what it needs when it runs, so that `--help` and `hint` answer at once.
"""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable

import typer

from agentrl_lab.cli import backends, chat, course, demo, models, play, rollouts, runs, serve
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import printable

app = typer.Typer(
    help="Reinforcement learning for language agents: a course and a library.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "init": course.init,
    "start": course.start,
    "status": course.status,
    "hint": course.hint,
    "reset": course.reset,
    "update": course.update,
    "new": course.new,
    "train": runs.train,
    "eval": models.evaluate,
    "chat": chat.chat,
    "serve": serve.serve,
    "compare": models.compare,
    "cross-play": models.cross_play,
    "report": runs.report,
    "rollouts": rollouts.rollouts,
    "doctor": runs.doctor,
    "check-env": runs.check_env,
    "check-device": models.check_device,
    "play": play.play,
    "data": runs.data,
    "openrlhf-cpu": backends.openrlhf_cpu,
    "pretrain": runs.pretrain,
}
for name, command in COMMANDS.items():
    app.command(name)(command)
app.add_typer(backends.export, name="export")


def main() -> None:
    atexit.register(gc.freeze)  # or Python would search all that torch imported for garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every console can show a γ
    try:
        app(prog_name="agentrl-lab")
    except (UserError, OSError) as error:
        if os.environ.get("AGENTRL_LAB_DEBUG"):
            raise
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
