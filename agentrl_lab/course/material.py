"""Which files make up the course, and where this installation keeps them.

`setup.py` runs this file to fill the wheel, so it imports the standard library alone.
"""

from pathlib import Path

# Beside the package and not in it, so that nothing which walks the package takes it for source.
WHEEL_FOLDER = "agentrl_lab_material"
PATTERNS = (
    "README*.md",
    "CHANGELOG.md",
    "LICENSE",
    "verify_env.py",
    "requirements/*.txt",
    "labs/**/*",
    "solutions/**/*",
    "notebooks/*.ipynb",
    "notebooks/src/*.py",
    "notebooks/diagrams/*",
    "notebooks/zh/**/*",
    "docs/**/*",
    "examples/**/*",
)
LEFTOVERS = ("__pycache__", "runs")


def material_root() -> Path:
    """The wheel's copy of the course, or else the checkout that the package is in."""
    home = Path(__file__).resolve().parents[2]
    return home / WHEEL_FOLDER if (home / WHEEL_FOLDER).is_dir() else home


def material_files(root: Path) -> list[Path]:
    """The course's files, relative to `root`, less the exercises, which may hold answers."""
    found = {path for pattern in PATTERNS for path in root.glob(pattern) if path.is_file()}
    for solution in root.glob("solutions/*/*.py"):
        # Not only gae.py, but also the likes of gae-Copy1.py and gae.py.bak.
        found -= set(root.glob(f"labs/{solution.parent.name}/{solution.stem}*.py*"))
    files = sorted(path.relative_to(root) for path in found)
    return [file for file in files if not any(map(_is_leftover, file.parts))]


def _is_leftover(name: str) -> bool:
    return name.startswith(".") or name in LEFTOVERS
