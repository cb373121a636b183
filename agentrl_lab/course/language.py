"""The course's editions, and which one a learner reads. They share exercises and progress."""

from pathlib import Path, PurePosixPath
from typing import Literal

from agentrl_lab.course.store import recall, remember

Language = Literal["en", "zh"]


def in_language(name: str, language: str) -> str:
    """Where an edition has this English file. Both paths are from the course's folder."""
    if language == "en":
        return name
    if name.startswith("notebooks/"):
        return name.replace("/", f"/{language}/", 1)
    path = PurePosixPath(name)
    return path.with_suffix(f".{language}{path.suffix}").as_posix()


def choose(root: Path, language: Language) -> None:
    remember(root, "settings", "language", language)


def chosen(root: Path) -> str:
    """A Chinese notebook is in Chinese, however it was opened."""
    if Path.cwd().resolve() == root / "notebooks" / "zh":
        return "zh"
    return recall(root, "settings").get("language", "en")


def notebook_path(root: Path, name: str) -> str:
    return in_language(f"notebooks/{name}.ipynb", chosen(root))
