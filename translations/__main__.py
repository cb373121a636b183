"""Bring the catalogues up to date, and generate the Chinese edition: `python -m translations`.

It lists each paragraph whose translation is missing, is out of date, or disagrees with the English.
With `--check` it writes nothing, and lists the generated files that are out of date too.
"""

import argparse
import sys
from pathlib import Path

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.graphs import draw, stamp
from agentrl_lab.course.language import in_language
from agentrl_lab.course.notebooks import has_edits
from agentrl_lab.utils.files import write_text
from translations.edition import Edition

GENERATED = ("notebooks/zh/*.ipynb", "notebooks/zh/diagrams/*.svg", "translations/zh/*.po")


def generate(course: Course, *, check: bool) -> list[str]:
    """Returns what is wrong."""
    edition, root = Edition(course), course.root
    problems = [line for each in edition.catalogues.values() for line in each.problems()]
    files = {root / name: text for name, text in edition.files().items()}
    files |= {each.path: each.text() for each in edition.catalogues.values()}
    graphs = {root / in_language(name, "zh"): graph for name, graph in edition.diagrams.items()}
    stale = [path for path, text in files.items() if _read(path) != text]
    stale += [path for path, graph in graphs.items() if stamp(graph) not in _read(path)]
    for path in stale:
        if check:
            problems.append(f"{path.relative_to(root)} is out of date. Run: python -m translations")
        elif path.suffix == ".ipynb" and path.exists() and has_edits(path):
            problems.append(f"{path.name} has edits, which would be lost. Move it away first.")
        else:
            write_text(path, files.get(path) or draw(graphs[path]))
    present = {path for pattern in GENERATED for path in root.glob(pattern)}
    orphans = sorted(present - files.keys() - graphs.keys())
    return problems + [f"{path.relative_to(root)} has no English original." for path in orphans]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    problems = generate(Course.find(), check=parser.parse_args().check)
    print("\n".join(problems) or "The Chinese edition is up to date.")
    sys.exit(bool(problems))
