"""The labs and their exercises, read from the source, since importing it all would be slow."""

import ast
import functools
from dataclasses import dataclass
from pathlib import Path

import yaml

from agentrl_lab.errors import UserError, suggest

PACKAGE = Path(__file__).resolve().parents[1]
OUTLINES = "labs/v*/lab.yaml"
BUILD = "build_"  # starts the name of a file that holds all the stages of a build


@dataclass(frozen=True)
class Exercise:
    """A function marked `@exercise`, and the places where the course keeps its parts."""

    name: str
    lab: str
    notebook: str
    source: Path
    root: Path

    @property
    def is_stage(self) -> bool:
        """Whether it is one stage of a build, which shares its file with the other stages."""
        return self.source.parent.name == "minimal"

    @property
    def stem(self) -> str:
        return BUILD + self.source.stem if self.is_stage else self.name

    @property
    def file(self) -> Path:
        """The learner's own file."""
        return self.root / "labs" / self.lab / f"{self.stem}.py"

    @property
    def solution(self) -> Path:
        return self.root / "solutions" / self.lab / f"{self.stem}.py"

    @property
    def short_path(self) -> str:
        return f"labs/{self.lab}/{self.stem}.py"


@dataclass(frozen=True)
class Course:
    """A folder with `labs/` in it. Labs and exercises are in course order."""

    root: Path
    titles: dict[str, str]
    exercises: dict[str, Exercise]

    @classmethod
    def find(cls, start: Path | None = None) -> "Course":
        """Read the course that `find_root` finds."""
        root = require_root(start)
        titles, exercises, marked = {}, {}, marked_functions()
        for path in sorted(root.glob(OUTLINES)):
            lab, outline = path.parent.name, yaml.safe_load(path.read_text(encoding="utf-8"))
            titles[lab] = outline["title"]
            for notebook, names in outline["notebooks"].items():
                for name in names:
                    if name not in marked:
                        raise UserError(
                            f"{path} lists {name}, which this agentrl_lab lacks. If you have "
                            "upgraded the package, run `agentrl-lab update`."
                        )
                    exercises[name] = Exercise(name, lab, notebook, marked[name][1], root)
        return cls(root, titles, exercises)

    def exercise(self, name: str) -> Exercise:
        """Look an exercise up by its name or its file's."""
        name = Path(name).stem
        if stages := [e.name for e in self.exercises.values() if e.is_stage and e.stem == name]:
            raise UserError(f"{name} has several stages. Name one: {', '.join(stages)}.")
        if name not in self.exercises:
            raise UserError(f"There is no exercise '{name}'. {suggest(name, self.exercises)}")
        return self.exercises[name]


def is_course(folder: Path) -> bool:
    return any(folder.glob(OUTLINES))


def find_root(start: Path | None = None) -> Path | None:
    """The course around `start` or the working folder, or else the package's own checkout."""
    start = (start or Path.cwd()).resolve()
    return next(filter(is_course, (start, *start.parents, PACKAGE.parent)), None)


def require_root(start: Path | None = None) -> Path:
    if not (root := find_root(start)):
        raise UserError(
            "There is no course here. Run this inside your course's folder, "
            "or make one with `agentrl-lab init DIR`."
        )
    return root


@functools.cache
def marked_functions() -> dict[str, tuple[str, Path]]:
    """Every `@exercise` function in the package: name -> (lab, source file)."""
    found: dict[str, tuple[str, Path]] = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        for node in ast.parse(text).body if "\n@exercise(" in text else []:
            match node:
                case ast.FunctionDef(
                    decorator_list=[ast.Call(ast.Name("exercise"), [ast.Constant(str(lab))])]
                ):
                    if node.name in found:
                        raise RuntimeError(f"Two exercises are called {node.name}.")
                    found[node.name] = lab, path
    return found
