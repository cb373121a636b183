"""Stored episodes as chats for SFT. With only the good ones, that is rejection sampling."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

from agentrl_lab.errors import UserError
from agentrl_lab.runs import jsonl
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.outcomes import is_usable
from agentrl_lab.utils.files import replacing


def write_chats(episodes: Iterable[Row], file: Path, min_reward: float = -math.inf) -> str:
    """A chat for each context of each seat, with no duplicates. Returns what was done, in words."""
    if file.exists():
        raise UserError(f"{file} exists already. Choose another name.")
    if file.suffix.lower() != ".jsonl":
        raise UserError(
            f"The chats are JSON Lines, so name a file that ends in .jsonl, not {file}."
        )
    chats: dict[str, Row] = {}
    tasks, n_episodes = set(), 0
    # A reply that was cut short would teach the model to stop in the middle.
    for episode in (e for e in episodes if is_usable(e) and not e["truncated"]):
        tasks.add(str(episode["task"]))
        n_episodes += 1
        for name, seat in episode["seats"].items():
            earned = sum(episode["rewards"]) + sum(episode["seat_rewards"].get(name, []))
            for piece in [*seat["earlier"], seat] if earned >= min_reward else []:
                if piece["turns"]:
                    chats.setdefault(json.dumps(chat := _chat(piece)), chat)
    if not chats:
        raise UserError("No stored episode that was played to its end matches. Nothing is written.")
    with replacing(file) as opened:
        opened.write(jsonl.as_bytes(chats.values()))
    return f"Wrote {len(chats)} chats to {file}, from {n_episodes} episodes of {len(tasks)} tasks."


def _chat(piece: Row) -> Row:
    messages = piece["messages"]
    replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    written = piece.get("reply_places") or replies[-len(piece["turns"]) :]
    if piece["tools"] is None and any("<tool_call>" in messages[n]["content"] for n in written):
        raise UserError(
            "An earlier release stored these episodes, without their tools. Play new ones with "
            "`agentrl-lab eval RUN --split train --out DIR`."
        )
    chat = [
        message | {"loss": False} if n in replies and n not in written else message
        for n, message in enumerate(messages[: written[-1] + 1])
    ]
    return {"messages": chat} | ({"tools": piece["tools"]} if piece["tools"] else {})
