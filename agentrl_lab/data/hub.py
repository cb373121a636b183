"""Data sets on the Hugging Face hub, written `owner/name:subset@split`."""

import re
from pathlib import Path

from agentrl_lab.data.records import Record, python_records
from agentrl_lab.errors import UserError

HUB_NAME = re.compile(
    r"(?P<prefix>hf:)?(?P<repository>\w[\w.-]*/[\w.-]+)(:(?P<subset>[\w.-]+))?(@(?P<split>\S+))?",
    re.ASCII,
)
FILE_SUFFIX = re.compile(r"\.[A-Za-z]+$")  # ".jsonl" or a mistyped ".jsnl", but not "-v2.5"


def match_hub_name(source: str) -> re.Match[str] | None:
    """The parts of a hub name, or None for what may be a path.

    `data/train` could be either. Doubt goes to the path, so that a typing mistake is reported at
    once and not after a network timeout. The prefix `hf:` settles it the other way.
    """
    name = HUB_NAME.fullmatch(source)
    if name is None or name["prefix"]:
        return name
    path = Path(name["repository"])
    return None if path.parent.exists() or FILE_SUFFIX.search(path.name) else name


def hub_records(name: re.Match[str]) -> list[Record]:
    """Every row of one split, `train` unless another is named."""
    import datasets  # slow to import, and files do not need it

    try:
        rows = datasets.load_dataset(
            name["repository"], name["subset"], split=name["split"] or "train"
        )
    except Exception as error:  # the network, the hub and the parsers each have their own kinds
        raise UserError(
            f"No such file: {name.string}, and it did not load as a hub data set"
            f" (owner/name:subset@split): {error}"
        ) from error
    return python_records(rows, name.string)
