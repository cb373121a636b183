"""Make the text of each Chinese file from its English one."""

import copy
import re
from functools import partial
from pathlib import Path, PurePosixPath

import nbformat
import yaml

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.hints import all_hints
from agentrl_lab.course.language import in_language
from agentrl_lab.course.notebooks import stamped
from translations.catalogue import Catalogue
from translations.links import github_anchor, headings, jupyter_anchor, link, relink
from translations.messages import translate_diagram, translate_page
from translations.specifications import add_specifications

PAGES = ["README.md", "labs/*/README.md", "notebooks/*.ipynb", "website/index.md"]
PAGES += ["docs/course.md", "docs/troubleshooting.md", "docs/china.md"]
DIAGRAM = re.compile(r"\]\((diagrams/\w+)\.svg\)")
NOTICE = "本页由模型译自[英文原文]({})。代码、图表和程序输出保留英文。"


class Edition:
    """Paths are from the course's folder, and are those of the English files.

    Attributes:
        pages: in Chinese, with the English links. A Markdown page is a notebook of one cell.
        diagrams: the Graphviz source of each picture, in Chinese.
        hints: by the file of each lab, and then by exercise.
    """

    def __init__(self, course: Course) -> None:
        self.course, self.root = course, course.root
        self.catalogues: dict[str, Catalogue] = {}
        self.pages: dict[str, nbformat.NotebookNode] = {}
        self.diagrams: dict[str, str] = {}
        self.hints: dict[str, dict[str, list[str]]] = {}
        self._headings: dict[str, list[tuple[str, str]]] = {}
        for path in (path for pattern in PAGES for path in sorted(self.root.glob(pattern))):
            self._translate(path.relative_to(self.root).as_posix())

    def files(self) -> dict[str, str]:
        """The text of each page and each file of hints, by its Chinese path."""
        files = {}
        for page, notebook in copy.deepcopy(self.pages).items():
            if page.startswith("website/"):
                continue
            for cell in prose_cells(notebook):
                cell.source = relink(cell.source, page, partial(self._lead, page))
            notice = NOTICE.format(link(own := in_language(page, "zh"), page))
            if page.endswith(".md"):
                files[own] = f"{notebook.cells[0].source}\n{notice}\n"
            else:
                cells = [*notebook.cells, nbformat.v4.new_markdown_cell(notice)]
                files[own] = nbformat.writes(stamped(nbformat.v4.new_notebook(cells=cells))) + "\n"
        for name, hints in self.hints.items():
            text = yaml.safe_dump(hints, allow_unicode=True, sort_keys=False, width=1000)
            files[in_language(name, "zh")] = text
        return files

    def anchor(self, page: str, anchor: str) -> str:
        """The Chinese heading's, in the same style. That of an untranslated page stays."""
        for english, chinese in self._headings.get(page, []):
            for style in (github_anchor, jupyter_anchor):
                if anchor == style(english):
                    return style(chinese)
        return anchor

    def _translate(self, page: str) -> None:
        name = PurePosixPath(page).with_suffix("").as_posix().removeprefix("notebooks/")
        catalogue = Catalogue(self.root / "translations" / "zh" / f"{name.replace('/', '-')}.po")
        notebook, english, chinese = read_page(self.root / page), [], []
        for cell in prose_cells(notebook):
            english += headings(cell.source)
            cell.source = translate_page(cell.source, catalogue.translate)
            chinese += headings(cell.source)
        self._headings[page] = list(zip(english, chinese, strict=False))
        for diagram in DIAGRAM.findall("".join(cell.source for cell in prose_cells(notebook))):
            if (picture := f"notebooks/{diagram}.svg") not in self.diagrams:
                graph = (self.root / "notebooks" / f"{diagram}.dot").read_text(encoding="utf-8")
                translate = partial(catalogue.translate, context=diagram)
                self.diagrams[picture] = translate_diagram(graph, translate)
        if page.endswith(".ipynb"):
            add_specifications(notebook, self.course, partial(catalogue.translate, context="spec"))
        for exercise in self.course.exercises.values():
            if exercise.notebook == name:
                hints = [catalogue.translate(hint, "hint") for hint in all_hints(exercise)]
                self.hints.setdefault(f"labs/{exercise.lab}/hints.yaml", {})[exercise.name] = hints
        self.catalogues[page], self.pages[page] = catalogue, notebook

    def _lead(self, page: str, target: str, anchor: str) -> str:
        anchor = self.anchor(target, anchor)
        if target in self.pages or target in self.diagrams:
            target = in_language(target, "zh")
        return link(in_language(page, "zh"), target, anchor)


def read_page(path: Path) -> nbformat.NotebookNode:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        return nbformat.reads(text, as_version=4)
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])


def prose_cells(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "markdown"]
