"""A case in the clinic: a training run that can be examined and changed, one thing at a time."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any
from unittest.mock import patch

from agentrl_lab.course.catalogue import PACKAGE, marked_functions
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.exercise import stand_ins


@dataclass(frozen=True)
class Case:
    """A training run: a recipe, its settings, and any functions that replace the library's."""

    recipe: str
    settings: Mapping[str, Any]
    code: Mapping[str, Callable[..., Any]] = field(default_factory=dict, repr=False)

    def with_setting(self, key: str, value: Any) -> "Case":
        """A copy with one setting changed, as in `case.with_setting("optim.lr", 1e-4)`."""
        return replace(self, settings={**self.settings, key: value})

    def with_function(self, name: str, function: Callable[..., Any]) -> "Case":
        """A copy that calls this function in place of the exercise with that name."""
        _library(name)
        return replace(self, code={**self.code, name: function})

    def function(self, name: str) -> Callable[..., Any]:
        """What this case calls for an exercise."""
        return inspect.unwrap(self.code.get(name) or _library(name))

    def source(self, name: str) -> str:
        """That function's code, without its docstring."""
        text = inspect.getsource(self.function(name))
        return re.sub(r'(?s)\n +""".*?"""', "", text[text.index("def ") :], count=1)

    def running(self) -> AbstractContextManager[object]:
        """Within the block, the library calls this case's functions."""
        return patch.dict(stand_ins, {name: _once(name, code) for name, code in self.code.items()})


def _once(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in that may itself call the library's function, without coming back to itself."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        del stand_ins[name]
        try:
            return function(*args, **kwargs)
        finally:
            stand_ins[name] = stand_in

    return stand_in


def _library(name: str) -> Callable[..., Any]:
    if name not in (marked := marked_functions()):
        raise UserError(f"There is no exercise '{name}'. {suggest(name, marked)}")
    module = marked[name][1].relative_to(PACKAGE.parent).with_suffix("")
    return getattr(import_module(".".join(module.parts)), name)
