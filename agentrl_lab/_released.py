"""Keeps the import paths of earlier releases working. Nothing in the library uses them."""

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# A released module or package, and where it is now.
MOVED = {
    "backends.openrlhf.export": "train.exporting",
    "data.orders": "tasks.shop.orders",
    "data.stories": "tasks.stories.writing",
    "data.story_judge": "tasks.stories.judge",
    "data.sums": "tasks.sums",
    "envs.shop": "tasks.shop.env",
    "envs.werewolf": "tasks.werewolf",
    "lm.packing": "lm.fast.packing",
    "train.gym": "classic.trainer",
    "waiting": "utils.waiting",
}


def new_name(name: str) -> str | None:
    for old, new in MOVED.items():
        if f"{name}.".startswith(f"agentrl_lab.{old}."):
            return name.replace(old, new, 1)
    return None


class _OldNames(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives the very same module under its old name, so that no class exists twice."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if new_name(name) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(new_name(module.__name__)))


sys.meta_path.insert(0, _OldNames())
