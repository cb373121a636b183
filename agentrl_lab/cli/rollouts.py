"""Read the episodes that a run stored."""

import json
import math
import re
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from agentrl_lab.cli.runs import Stored
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import printable
from agentrl_lab.utils.settings import expand_home


def rollouts(
    run: Stored,
    split: Annotated[Literal["train", "eval"] | None, typer.Option(help="By default both.")] = None,
    step: Annotated[str | None, typer.Option(help="One step, a range as in 5-9, or last.")] = None,
    task: Annotated[str, typer.Option(help="Text in the task's query or source.")] = "",
    min_reward: Annotated[
        float, typer.Option(help="Only episodes that earned this much.")
    ] = -math.inf,
    max_reward: Annotated[float, typer.Option(help="Only those that earned no more.")] = math.inf,
    limit: Annotated[int, typer.Option(min=0, help="The most to print. 0 prints all.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print the stored rows.")] = False,
    sft: Annotated[
        Path | None, typer.Option(help="Write all that match to this new file, as chats for SFT.")
    ] = None,
) -> None:
    """Print a run's episodes as transcripts, or write them as SFT data."""
    from agentrl_lab.runs import Run
    from agentrl_lab.runs.chats import write_chats
    from agentrl_lab.runs.transcripts import transcript

    opened, wanted = Run.open(run), task.casefold()
    if sft and not split:  # so that a run's held-out tasks stay held out
        split = opened.measurement.get("split", "train")
    first, last = _steps(step, opened.last_stored_step(split) if step == "last" else 0)
    found = (
        episode
        for episode in opened.episodes(split, first, last)
        if episode["reward"] <= max_reward
        and (episode["reward"] >= min_reward or (sft and episode["seat_rewards"]))
        and any(wanted in episode["task"][key].casefold() for key in ("query", "source"))
    )
    if sft:
        print(printable(write_chats(found, expand_home(sft), min_reward)))
        if split == "eval":
            print("They are of held-out tasks. `eval --split train` plays the training tasks.")
        return
    shown = 0
    for episode in islice(found, limit or None):
        print(json.dumps(episode) if as_json else printable(transcript(episode)) + "\n")
        shown += 1
    if not shown:
        typer.echo("No stored episode matches.", err=True)
    elif next(found, None):
        typer.echo(f"More than {limit} match. --limit 0 prints all.", err=True)


def _steps(text: str | None, latest: int) -> tuple[int, float]:
    if text is None:
        return 0, math.inf
    if text == "last":
        return latest, latest
    if not (match := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", text)):
        raise UserError(f"--step takes a number, a range such as 5-9, or last, not '{text}'.")
    return int(match[1]), int(match[2] or match[1])
