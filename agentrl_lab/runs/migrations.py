"""Bring what an earlier release stored up to date, as it is read. No file is changed."""

import re
from typing import Any

Stored = dict[str, Any]


def config(stored: Any) -> Any:
    """1.0 put a random code after the label of each Python object."""
    if isinstance(stored, dict):
        return {key: config(value) for key, value in stored.items()}
    return re.sub(r"(python:\w*)#[0-9a-f]{8}", r"\1", stored) if isinstance(stored, str) else stored


def summary(stored: Stored) -> Stored:
    added: Stored = {"n_before": stored["n_eval"], "stopped_by": None, "own_code": [], "code": {}}
    return added | {"eval_before": {}, "eval_after": {}, "peak_memory": None, "starts": {}} | stored


def episode(stored: Stored) -> Stored:
    """What is added comes last, so that the stored keys keep their order."""
    for key, default in {"log": [], "set_aside": False, "seat_rewards": {}}.items():
        stored.setdefault(key, default)
    for seat in stored["seats"].values():
        for piece in [seat, *seat.setdefault("earlier", [])]:
            piece.setdefault("tools", None)  # not known
    return stored


def checkpoint(stored: Stored) -> Stored:
    added: Stored = {"counts": {}, "stopped_by": {}, "seconds": 0.0, "own_code": [], "history": []}
    return added | {"best": {}, "inputs": None, "starts": {}} | stored
