"""Print docs/settings.md from the config classes: `python -m agentrl_lab.train.reference`."""

import sys
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from agentrl_lab.rl.config import WARM_START
from agentrl_lab.train.resolve import TRAINERS, all_keys

INTRODUCTION = """\
# Settings

Generated from the config classes. These are each trainer's defaults, which the
[recipes](../agentrl_lab/train/recipes) change. On the command line, `key=null` clears a setting."""


def settings_page() -> str:
    lines = [INTRODUCTION]
    for trainer, kind in TRAINERS.items():
        if trainer == WARM_START:  # a stage of `rl`, with the same settings
            continue
        lines += ["", f"## Trainer `{trainer}`", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [_row(key, field) for key, field in all_keys(kind).items() if key != "trainer"]
    return "\n".join(lines)


def _row(key: str, field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    default = "required" if field.is_required() else "" if value in (None, "", {}) else f"`{value}`"
    meaning = " ".join((field.description or "").split())
    if get_origin(field.annotation) is Literal:
        meaning += f" One of: {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
    return f"| `{key}` | {default} | {meaning} |"


if __name__ == "__main__":
    sys.stdout.buffer.write(settings_page().encode("utf-8") + b"\n")
