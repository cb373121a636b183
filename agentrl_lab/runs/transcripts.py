"""A stored episode as text to read."""

import json
import textwrap

from agentrl_lab.data.columns import TOOLS
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.outcomes import tools_of

INDENT, MOST_CHARACTERS = 13, 600


def outcome(episode: Row) -> str:
    """Its reward, and anything unusual about how it ended."""
    judge, truth = episode["scores"].get("judge"), episode["task"]["ground_truth"]
    facts = [
        f"reward {episode['reward']:.3g}" if episode["reward"] or judge is None else "",
        *(f"{seat} {sum(own):+.3g}" for seat, own in episode["seat_rewards"].items()),
        "" if judge is None else f"judge {judge:.3g}",
        f"truth {truth}" if truth else "",
        "cut short" if episode["truncated"] else "",
        episode["end"].replace("_", " ") if episode["end"] != "done" else "",
        "set aside" if episode["set_aside"] else "",
    ]
    return ", ".join(filter(None, facts))


def details(episode: Row) -> dict[str, str]:
    """Its row's other columns, its tools, and its scores, which include each part of its reward."""
    info = {k: v for k, v in episode["task"].get("info", {}).items() if k not in TOOLS}
    scores = episode["scores"].items()
    found = {
        "row": json.dumps(info, ensure_ascii=False)[:MOST_CHARACTERS] if info else "",
        "tools": ", ".join(str(t.get("function", t).get("name")) for t in tools_of(episode)),
        "scores": ", ".join(f"{k} {v:.3g}" for k, v in scores if v or "tool_errors/" not in k),
    }
    return {name: text for name, text in found.items() if text}


def transcript(episode: Row) -> str:
    """Every line of a message is indented, so that none can pass for a heading or another turn."""
    source = episode["task"]["source"]
    when = f"{episode['split']} step {episode['step']}, " if "step" in episode else ""
    lines = [f"== {when}{source}: {outcome(episode)}"]
    lines += [f"-- {name}: {' '.join(text.split())}" for name, text in details(episode).items()]
    for name, seat in episode["seats"].items():
        if len(episode["seats"]) > 1:
            lines.append(f"-- seat {name}")
        for number, piece in enumerate([*seat["earlier"], seat]):
            lines += ["-- a new context"] if number else []
            for message in piece["messages"]:
                text = textwrap.indent(message["content"], " " * INDENT, lambda line: True)
                lines.append(f"  {message['role'] + ':':{INDENT - 2}}{text.lstrip(' ')}")
    if any(episode["rewards"][:-1]):
        lines.append(f"  rewards by turn: {', '.join(f'{r:.3g}' for r in episode['rewards'])}")
    return "\n".join(lines)
