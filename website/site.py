"""Lay out one language's pages as the source of a Sphinx project."""

import copy
import shutil
from functools import partial
from pathlib import Path, PurePosixPath

import nbformat
from nbformat import NotebookNode

from agentrl_lab.course.language import in_language
from agentrl_lab.utils.files import write_text
from translations.edition import Edition, prose_cells, read_page
from translations.links import github_anchor, link, relink
from translations.specifications import add_specifications
from website.cells import for_reading
from website.contents import contents, name_of
from website.hosted import Repository, for_hosting
from website.sources import source_page

PAGES = ["website/index.md", "README.md", "CHANGELOG.md", "docs/*.md", "labs/*/README.md"]
PAGES += ["notebooks/*.ipynb"]
UNTRANSLATED = "*本页属于参考手册，只有英文版。*"


class Site:
    """Attributes:
    pages: by the English file's path from the course's folder. Their links are the English ones.
    linked: the other files and folders that the pages link to, once they are written.
    """

    def __init__(self, edition: Edition, language: str, repository: Repository | None) -> None:
        self.edition, self.language, self.repository = edition, language, repository
        self.folder = "" if language == "en" else f"{language}/"
        paths = (path for pattern in PAGES for path in sorted(edition.root.glob(pattern)))
        names = [path.relative_to(edition.root).as_posix() for path in paths]
        self.pages = {name: self._read(name) for name in names if ".zh." not in name}
        self.linked: set[str] = set()

    def write(self, source: Path) -> None:
        trees = contents(self.pages)
        for page, original in self.pages.items():
            notebook, name = self._relinked(page, original, relative=True), name_of(page)
            notebook.cells += map(nbformat.v4.new_markdown_cell, trees.get(page, []))
            if page.endswith(".md"):
                text = "\n\n".join(cell.source for cell in notebook.cells)
                write_text(source / f"{name}.md", text + "\n")
            else:
                path = f"{self.folder}{page}"
                buttons = self.repository.buttons(path) if self.repository else {}
                write_text(source / page, nbformat.writes(for_reading(notebook, buttons)))
        for picture in self.edition.diagrams:
            (source / picture).parent.mkdir(exist_ok=True)
            shutil.copy(self.edition.root / in_language(picture, self.language), source / picture)
        for plot in self.edition.root.glob("docs/*.png"):
            shutil.copy(plot, source / "docs")

    def write_hosted(self, built: Path) -> None:
        """The notebooks that the buttons open, beside their pages."""
        assert self.repository
        for page, original in self.pages.items():
            if page.endswith(".ipynb"):
                notebook = self._relinked(page, original, relative=False)
                hosted = for_hosting(notebook, self.repository, self.language)
                write_text(built / page, nbformat.writes(hosted))

    def _read(self, page: str) -> NotebookNode:
        if self.language == "zh" and page in self.edition.pages:
            return self.edition.pages[page]
        notebook = read_page(self.edition.root / page)
        add_specifications(notebook, self.edition.course)
        if self.language == "zh":
            first = notebook.cells[0]
            first.source = first.source.replace("\n", f"\n\n{UNTRANSLATED}\n", 1)
        return notebook

    def _relinked(self, page: str, original: NotebookNode, *, relative: bool) -> NotebookNode:
        notebook = copy.deepcopy(original)
        for cell in prose_cells(notebook):
            cell.source = relink(cell.source, page, partial(self._lead, page, relative))
        return notebook

    def _lead(self, page: str, relative: bool, target: str, anchor: str) -> str:
        if target.endswith((".svg", ".png")):  # Sphinx copies a picture into `_images`
            if relative:
                return f"/{target}"
            address = f"{self.folder}_images/{PurePosixPath(target).name}"
        elif target in self.pages:
            address = f"{self.folder}{name_of(target)}.html"
            anchor = self.edition.anchor(target, anchor) if self.language == "zh" else anchor
        elif (english := target.replace(".zh.", ".")) in self.pages:
            address = f"zh/{name_of(english)}.html"
        else:
            self.linked.add(target)
            address = f"source/{source_page(self.edition.root, target)}"
        here = f"{self.folder}{name_of(page)}.html" if relative else ""
        base = self.repository.site if self.repository and not relative else ""
        return base + link(here, address, github_anchor(anchor))
