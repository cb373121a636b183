"""The `@tool` decorator: a typed, documented function becomes something a model can call."""

import copy
import functools
import inspect
import json
import re
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from agentrl_lab.errors import UserError
from agentrl_lab.utils.plugins import USER_MODULE

Params = ParamSpec("Params")
Result = TypeVar("Result")

_SECTION = re.compile(r"^(Args|Arguments|Returns|Raises|Examples?):\s*$", re.MULTILINE)


class Tool(Generic[Params, Result]):
    """A function with the JSON schema that describes it. Calling the tool calls the function."""

    limits_itself = False  # if so, it needs no time limit, which would depend on the machine's load

    def __init__(self, function: Callable[Params, Result]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name = function, function.__name__
        description, notes = _read_docstring(inspect.getdoc(function) or "")
        if not description:
            raise UserError(f"The tool {self.name} needs a docstring, to tell a model its use.")
        # Models often write 42 where "42" is asked for.
        rules = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        try:
            fields = _fields(function, notes)
            self._arguments = create_model(self.name, __config__=rules, **fields)
            parameters = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        except (PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"JSON cannot hold the arguments of {self.name}: {cause}") from error
        del parameters["title"], parameters["additionalProperties"]
        described = {"name": self.name, "description": description, "parameters": parameters}
        self.schema: dict[str, Any] = {"type": "function", "function": described}

    def __call__(self, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """A method that is a tool, as the tool of one instance."""
        if instance is None:
            return self
        bound = copy.copy(self)
        bound.function = types.MethodType(self.function, instance)
        return bound

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A model's arguments as the annotated types. Raises pydantic's `ValidationError`."""
        try:
            values = self._arguments.model_validate(arguments)
        except ValidationError as error:
            # Some formats write every argument as text, and so a list or an object as its JSON.
            wrong = {fault["loc"][0] for fault in error.errors() if fault["loc"]}
            parsed = {name: _parsed(v) if name in wrong else v for name, v in arguments.items()}
            values = self._arguments.model_validate(parsed)
        fields = self._arguments.model_fields
        # Defaults are passed too, since Python would hand over a `Field(3)` itself.
        return {str(field.alias): getattr(values, key) for key, field in fields.items()}


defined: dict[str, Tool] = {}


def tool(function: Callable[Params, Result]) -> Tool[Params, Result]:
    """Make a tool of a plain or async function.

    Its annotations give the argument types. Its docstring gives the description and, under
    `Args:`, a line for each argument.

    `tools.use` can then name it, in the process that defined it. Mark the methods of a class to
    get tools with state: each episode has an instance of its own.
    """
    made = Tool(function)
    # A file's tools are named by the file, and a class's by the class.
    is_method = "self" in inspect.signature(function).parameters
    if not (is_method or function.__module__.startswith(USER_MODULE)):
        defined[made.name] = made
    return made


def _parsed(value: Any) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value.lstrip().startswith(("[", "{", "null")):
            return json.loads(value)
    return value


def _fields(function: Callable[..., Any], notes: dict[str, str]) -> dict[str, Any]:
    hints, fields = get_type_hints(function, include_extras=True), dict[str, Any]()
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            continue
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not (by_name and name in hints):
            raise UserError(
                f"The tool {function.__name__} must take '{name}' by name, with a type annotation."
            )
        # Under an alias, an argument may share its name with one of pydantic's, such as `schema`.
        note = {"description": notes[name]} if name in notes else {}
        field = Field(alias=name, **note)  # type: ignore[call-overload]
        default = ... if parameter.default is parameter.empty else parameter.default
        if isinstance(default, FieldInfo):
            fields[f"argument_{name}"] = Annotated[hints[name], default, field]
        else:
            fields[f"argument_{name}"] = Annotated[hints[name], field], default
    return fields


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and what is said of each argument."""
    description, *parts = _SECTION.split(text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    listed = inspect.cleandoc("\n" + sections.get("Args", sections.get("Arguments", "")))
    entries = re.findall(r"^(\w+)(?: \(.*?\))?:(.*(?:\n\s.*)*)", listed, re.MULTILINE)
    return " ".join(description.split()), {name: " ".join(note.split()) for name, note in entries}


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the argument's name, at a cost in tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
