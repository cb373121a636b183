"""The base of every config section, and dotted keys such as `optim.lr`."""

import enum
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from agentrl_lab.errors import UserError


class Settings(BaseModel):
    """Immutable, checked settings. An unknown key is an error, never ignored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Feature(Settings):
    """A section that is off, and false, until its first setting is changed."""

    def __bool__(self) -> bool:
        name, field = next(iter(type(self).model_fields.items()))
        return bool(getattr(self, name) != field.default)


class Mark(enum.Enum):
    """Facts about a setting or a whole section, as in `Annotated[int, Mark.RESUMABLE]`."""

    RESUMABLE = "a stopped run may go on with another value"
    MEMORY = "so may this, which bounds how much is worked on at once"
    REMEASURED = "so may this, but the held-out figures must then be measured again"
    TRAINING = "it has no effect where nothing is trained"


def marked(config: type[BaseModel], *marks: Mark) -> list[str]:
    """The dotted keys and sections that have any of these marks."""
    keys = []
    for name, field in config.model_fields.items():
        if any(mark in field.metadata for mark in marks):
            keys.append(name)
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys += [f"{name}.{key}" for key in marked(field.annotation, *marks)]
    return keys


def is_within(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def as_typed(value: Any) -> str:
    """A value as it is written on the command line."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def listed(setting: str) -> list[str]:
    """The names or files in a setting that has commas between them. One path may hold commas."""
    is_one_path = len(setting) < 255 and expand_home(setting).is_file()
    return [setting] if is_one_path else [name.strip() for name in setting.split(",")]


def expand_home(path: str | Path) -> Path:
    """`~/x` as a full path. For an unknown user, where `Path.expanduser` raises, it is kept."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def flatten(nested: Mapping[str, Any] | BaseModel, prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}. A config keeps the objects that it holds."""
    flat: dict[str, Any] = {}
    for key, value in dict(nested).items():
        is_section = isinstance(value, Mapping | Settings)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} -> {"a": {"b": 1}}."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
            if not isinstance(section, dict):
                raise UserError(f"'{part}' is a section, so it cannot be set to {section!r}.")
        section[name] = value
    return nested


def known_keys(config: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key of a config class, with its default and description."""
    for name, field in config.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from known_keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def explain(error: ValidationError, prefix: str = "") -> UserError:
    """The first thing that is wrong, with its key and value."""
    first = error.errors()[0]
    key, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        key += ".train" if key == "data" else ""
        return UserError(f"{prefix}{key} is needed, and has no default. Add {prefix}{key}=...")
    given = "" if isinstance(first["input"], dict) else f"={first['input']}"
    return UserError(f"{prefix}{key}{given}: {cause}." if key else f"{cause}.")
