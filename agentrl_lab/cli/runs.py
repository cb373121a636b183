"""Commands for training and for looking at data, environments and runs."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from agentrl_lab import exercise
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import notes, printable

Overrides = Annotated[list[str] | None, typer.Argument(help="Settings, each as key=value.")]
Stored = Annotated[
    Path, typer.Argument(help="A run folder, finished or not, or a stored evaluation.")
]
Mine = Annotated[bool, typer.Option("--mine", help="Use your code for the exercises you started.")]


def train(
    recipe: Annotated[str, typer.Argument(help="A recipe such as rlvr, or a YAML file.")],
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the run.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate time and memory. Nothing is written.")
    ] = False,
    mine: Mine = False,
) -> None:
    """Train a model and write a run folder with a report."""
    if not (out or dry_run):
        raise UserError("Name a new folder for the run with --out. Or add --dry-run.")
    from agentrl_lab.train import estimate, train
    from agentrl_lab.train.resolve import parse_overrides

    with learners_code(mine):
        if out and not dry_run:
            train(recipe, parse_overrides(overrides or []), out=out, resume=resume)
        else:
            print(estimate(recipe, parse_overrides(overrides or []), quiet=False))


@contextmanager
def learners_code(mine: bool) -> Iterator[None]:
    """Under --mine, switch to the learner's code, saying which of it is known to be wrong."""
    if not mine:
        yield
        return
    from agentrl_lab.course.catalogue import Course
    from agentrl_lab.course.mine import my_code
    from agentrl_lab.course.record import verdicts

    course = Course.find()
    failing = [name for name, verdict in verdicts(course).items() if verdict.state == "failed"]
    if failing:
        print(f"These fail their tests, and will run as they are: {', '.join(failing)}.")
    with my_code(course):
        try:
            yield
        except (UserError, OSError):
            raise
        except Exception as error:
            # A wrong result usually breaks something further on, outside the learner's file.
            if suspects := [name for name in failing if name in exercise.called]:
                raise UserError(
                    f"Training broke after calling your {', '.join(suspects)}: "
                    f"{type(error).__name__}: {error}\n`agentrl-lab status` says what is wrong."
                ) from error
            raise


def report(run: Stored) -> None:
    """Write a run's HTML report again."""
    from agentrl_lab.runs import Run
    from agentrl_lab.runs.report import write_report

    print(write_report(Run.open(run)))


def doctor(run: Stored) -> None:
    """Say what is wrong with an RL run, with the evidence and what to try."""
    from agentrl_lab.runs import Run
    from agentrl_lab.runs.doctor import CHECKS, diagnose, why_not

    opened = Run.open(run)
    findings = "\n\n".join(map(str, diagnose(opened)))
    print(
        printable(findings)
        or why_not(opened)
        or f"None of the {len(CHECKS)} checks found a problem."
    )


def check_env(
    file: Annotated[
        str, typer.Argument(help="A Python file with make_env, or a recipe or YAML file.")
    ],
    overrides: Overrides = None,
    tasks: Annotated[int, typer.Option(min=1, help="How many to play, a group of each.")] = 4,
) -> None:
    """Play a few episodes with no training, show one with its loss mask, and name what is wrong."""
    from agentrl_lab.train.env_check import check_env
    from agentrl_lab.train.resolve import parse_overrides

    with notes(to_stdout=True):
        check_env(file, parse_overrides(overrides or []), n_tasks=tasks)


def data(
    file: Annotated[str, typer.Argument(help="A data file or a hub data set.")],
    kind: Annotated[
        Literal["prompts", "sft", "preferences"], typer.Option(help="What to read the rows as.")
    ] = "prompts",
    column: Annotated[list[str] | None, typer.Option(help="A mapping, as in query=Body.")] = None,
    convert: Annotated[Path | None, typer.Option(help="A Python file with convert(row).")] = None,
    info: Annotated[
        bool, typer.Option("--info", help="Also print each task's other columns.")
    ] = False,
) -> None:
    """Print a file's rows as training will see them, as JSON Lines."""
    from agentrl_lab.data import as_json, read_rows

    if any("=" not in pair for pair in column or []):
        raise UserError("--column takes field=column, as in --column query=Body.")
    columns = dict(pair.split("=", 1) for pair in column or [])
    reader: Any = read_rows
    rows = reader(file, kind, columns=columns, convert=convert)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON Lines is UTF-8 on every system
    for row in rows:
        print(json.dumps(as_json(row, info=info), ensure_ascii=False, default=str))


def pretrain(
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    steps: Annotated[
        int | None, typer.Option(min=1, help="By default as many as the bundled model took.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the text and the weights.")] = 0,
    model: Annotated[
        Literal["tiny", "tiny-werewolf", "tiny-agent"],
        typer.Option(help="The bundled model to rebuild."),
    ] = "tiny",
) -> None:
    """Pretrain a bundled model, on generated text."""
    from agentrl_lab.train.pretrain import loop

    make, usual_steps = {
        "tiny": (loop.pretrain, 3200),
        "tiny-werewolf": (loop.pretrain_on_games, 2400),
        "tiny-agent": (loop.pretrain_on_agent_tasks, 1200),
    }[model]
    make(out, steps or usual_steps, seed)
    print(f"Saved. Train from it with model={out}")
