"""Try an environment before training on it."""

from typing import Annotated

import typer

from agentrl_lab.cli.runs import Overrides
from agentrl_lab.utils.log import notes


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
