"""A row's own tools, and the calls that it expects, in OpenAI's form or BFCL's."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentrl_lab.data.columns import TOOLS, first_filled, look_up
from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import as_tools, unpack
from agentrl_lab.errors import UserError
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.reading import as_call, read_calls

# BFCL and xLAM use Python's names for JSON's types.
TYPES = {"dict": "object", "float": "number", "tuple": "array", "list": "array", "set": "array"}
TYPES |= {"str": "string", "int": "integer", "bool": "boolean"}
TYPES |= {name: name for name in TYPES.values()} | {"null": "null"}


@dataclass(frozen=True)
class OneOf:
    """In BFCL, each argument has a list of right values. With "" among them, it is optional."""

    values: list[Any]

    @property
    def is_optional(self) -> bool:
        return "" in self.values or not self.values


def row_tools(task: Task) -> list[dict[str, Any]]:
    """The schemas in OpenAI's form. A column of that name with only words in it gives none."""
    given = first_filled(task.info, *TOOLS)
    if not holds_schemas(given):
        return []
    try:
        functions = [tool["function"] for tool in as_tools(given)]
    except UserError as error:
        raise UserError(f"{task.source}: {error}") from error
    return [{"type": "function", "function": _with_json_types(each)} for each in functions]


def offers_tools(columns: Mapping[str, Any]) -> bool:
    """An empty list counts too: it is a row in which no tool fits."""
    found = (look_up(dict(columns), name) for name in TOOLS)
    return any(unpack(value) == [] or holds_schemas(value) for value in found)


def holds_schemas(value: Any) -> bool:
    listed = unpack(value)
    first = next(iter(listed), None) if isinstance(listed, list | tuple) else listed
    return isinstance(first, dict) or str(first).lstrip("[ \n").startswith("{")


def _with_json_types(function: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters := function.get("parameters"), dict):
        return function
    is_schema = "properties" in parameters or isinstance(parameters.get("type"), str)
    if parameters and not is_schema:
        parameters = {"type": "object", "properties": parameters}  # xLAM lists them directly
    return function | {"parameters": _as_json_schema(parameters)}


def _as_json_schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    changed = dict(schema)
    if isinstance(kind := schema.get("type"), str):
        changed["type"] = TYPES.get(kind.lower().partition(",")[0].partition("[")[0])
        if not changed["type"]:  # such as "any"
            del changed["type"]
    if isinstance(properties := schema.get("properties"), dict):
        changed["properties"] = {name: _as_json_schema(each) for name, each in properties.items()}
    return changed | ({"items": _as_json_schema(schema["items"])} if "items" in schema else {})


@functools.lru_cache(maxsize=4096)
def expected_calls(truth: str) -> list[ToolCall] | None:
    """The calls that a ground truth lists, perhaps none. None if it is not a list of calls."""
    if "<tool_call>" in truth and not truth.startswith(("[", "{")):
        calls = read_calls(truth)
    elif isinstance(given := unpack(truth), list | dict):
        calls = [*map(_read_call, given if isinstance(given, list) else [given])]
    else:
        return None
    return [call for call in calls if call] if all(calls) else None


def _read_call(given: Any) -> ToolCall | None:
    match unpack(given):
        case {"function": {"name": str()} as function} | ({"name": str()} as function):
            arguments = first_filled(function, "arguments", "parameters", "args")
            return as_call(function["name"], arguments or {})
        case dict(only) if len(only) == 1:
            ((name, arguments),) = only.items()
            return as_call(name, _with_options(arguments))
    return None


def _with_options(value: Any) -> Any:
    """BFCL lists the right values for every key of every object, however deep."""
    if isinstance(value, dict):
        listed = {key: v if isinstance(v, list) else [v] for key, v in value.items()}
        return {key: OneOf([*map(_with_options, each)]) for key, each in listed.items()}
    return [*map(_with_options, value)] if isinstance(value, list) else value


def first_choice(value: Any) -> Any:
    """Expected arguments as a model could write them."""
    if isinstance(value, OneOf):
        return first_choice(next(each for each in value.values if each != ""))
    if isinstance(value, dict):
        empty = [k for k, v in value.items() if isinstance(v, OneOf) and v.values in ([], [""])]
        return {key: first_choice(each) for key, each in value.items() if key not in empty}
    return [*map(first_choice, value)] if isinstance(value, list) else value
