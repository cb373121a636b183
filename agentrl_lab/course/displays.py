"""Showing tokens and replies in the notebooks."""

import html
import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
from IPython.display import HTML, display

from agentrl_lab.course.game_picture import game_picture
from agentrl_lab.course.live import LIVE
from agentrl_lab.lm.chat import Chat
from agentrl_lab.runs import Run
from agentrl_lab.runs.replay import replay_html

CHIP = "margin:1px;padding:1px 2px;display:inline-block;white-space:pre;color:#111;"
MARKED, UNMARKED = "background-color:#9be3a8;font-weight:bold", "background-color:#e4e6e9"


def show_tokens(chat: Chat, ids: Sequence[int], mask: Sequence[bool] | None = None) -> HTML:
    """Each token in a box of its own: green and bold where the mask is true, and grey elsewhere."""
    boxes = []
    for token, marked in zip(ids, mask or [False] * len(ids), strict=True):
        text = chat.text([token], show_control=True)
        shown = html.escape(text.replace("\n", "↵").replace(" ", "·"))
        box = f'<span style="{CHIP}{MARKED if marked else UNMARKED}">{shown}</span>'
        boxes.append(box + "<br>" * text.endswith("\n"))
    return HTML(f'<div style="font-family:monospace">{"".join(boxes)}</div>')


def show_replies(run: Run, count: int = 3) -> None:
    """Print a run's first held-out prompts, with the replies before and after training."""
    stages = {
        "before": run.rollouts("eval", 0),
        "after": run.rollouts("eval", run.summary["steps"]),
    }
    for number, episode in enumerate(stages["before"][:count]):
        print(episode["task"]["query"])
        for stage, episodes in stages.items():
            reply = episodes[number]["seats"]["assistant"]["messages"][-1]["content"]
            label = f"  {stage + ',':7} judge {episodes[number]['scores']['judge']:3.0f}: "
            print(textwrap.fill(label + reply, 100, subsequent_indent=" " * len(label)))


def show_episode(episode: Mapping[str, Any]) -> None:
    """Print a stored episode of one seat, context after context."""
    (seat,) = episode["seats"].values()
    for number, piece in enumerate([*seat["earlier"], seat], start=1):
        if seat["earlier"]:
            print(f"-- context {number} --")
        for message in piece["messages"]:
            print(f"{message['role']:>10}: " + message["content"].replace("\n", "\n" + " " * 12))
    print(f"reward {episode['reward']:.2g}")


def show_replay(log: Sequence[Mapping[str, Any]], title: str = "") -> None:
    """A picture of the game, and below it the replay, which a built notebook leaves out."""
    game_picture(log, title)
    # The picture keeps the log, from which the website makes the replay again.
    display(plt.gcf(), metadata={"replay": json.dumps({"log": log, "title": title})})
    plt.close()
    display(HTML(replay_html(log, title=title)), metadata={LIVE: True})
