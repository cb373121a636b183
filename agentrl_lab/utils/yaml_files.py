"""Read a YAML file as plain data. No tag runs code, and no small file grows into a huge value."""

import math
from pathlib import Path
from typing import Any

import yaml

from agentrl_lab.errors import UserError

LARGEST = 1_000_000  # bytes in the file, and characters once its aliases are written out
MOST_VALUES = 10_000
DEEPEST = 20


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > LARGEST:
        raise UserError(f"{path} is over {LARGEST:,} bytes, which is too large for a config.")
    content = path.read_bytes()  # from bytes, PyYAML detects the encoding
    try:
        _check_size(content, path)
        return yaml.load(content, _NoRepeats)
    # The last three come from values that are not what they seem, such as the date 2024-13-01.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error


def is_plain(value: Any) -> bool:
    """Whether YAML can hold this value."""
    try:
        return bool(yaml.safe_dump(value))
    except yaml.YAMLError:
        return False


def _check_size(content: bytes, path: Path) -> None:
    """Measure before building: nine lines of aliases to aliases can stand for a billion values."""
    size, least = 0.0, LARGEST / MOST_VALUES  # what even the shortest value counts as
    named: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            size += named.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            named[event.anchor] = max(least, len(event.value))
            size += named[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            named[event.anchor] = math.inf  # an alias from inside it would never end
            opened.append((event.anchor, size))
            size += least
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before = opened.pop()
            named[anchor] = size - size_before
        if len(opened) > DEEPEST:
            raise UserError(f"{path} is nested more than {DEEPEST} levels deep.")
        if size > LARGEST:
            raise UserError(
                f"{path} is too large for a config. With its aliases written out, the limit is "
                f"{MOST_VALUES:,} values or {LARGEST:,} characters."
            )


class _NoRepeats(yaml.SafeLoader):
    """PyYAML would silently keep only the last of two sections with one name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats '{key.value}'.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
