"""Short runs on a practitioner's own pieces."""

from agentrl_lab.envs import Turn
from agentrl_lab.train import train

SMALL = {"steps": 2, "eval.limit": 2, "rollout.prompts": 2, "rollout.samples": 2}
SMALL |= {"rollout.max_new_tokens": 6}
ROWS = [
    {"question": f"What is {n}+1?", "answer": n + 1, "level": n % 3, "tags": ["a"]}
    for n in range(20)
]


def run_with(out, keys=None, **options):
    return train("rlvr", SMALL | {"data.train": ROWS} | (keys or {}), out=out, **options)


def letters(attempt):
    """A reward that differs between nearly any two replies."""
    return sum(map(ord, attempt.response)) % 7


def ask(text="Go", seat="a", **fields):
    return Turn({seat: [{"role": "user", "content": text}]}, **fields)
