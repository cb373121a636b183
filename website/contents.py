"""The site's contents: the labs in reading order, and then the manual as the README lists it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from nbformat import NotebookNode

from translations.links import headings, link

FRONT, MAP = "website/index.md", "notebooks/v0_0_map.ipynb"
RENAMED = {FRONT: "index", "README.md": "about"}
COLON = re.compile(": |：")


def name_of(page: str) -> str:
    """Its address within one language's site, with no suffix."""
    return RENAMED.get(page) or str(PurePosixPath(page).with_suffix("")).replace("README", "index")


def contents(pages: Mapping[str, NotebookNode]) -> dict[str, list[str]]:
    """For each page that has others under it, Sphinx's directives that list them."""

    def title(page: str) -> str:
        whole = headings(pages[page].cells[0].source)[0].replace("`", "")
        if found := re.search(r"^notebooks/v\d_\d_(\d+)_", page):  # its lab stands above it
            short = COLON.split(whole, maxsplit=1)[-1]
            return f"{found[1]}. {short[0].upper()}{short[1:]}"
        return whole

    def tree(parent: str, children: Iterable[str], caption: str = "") -> str:
        lines = [f"{title(each)} <{link(name_of(parent), name_of(each))}>" for each in children]
        options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
        return "\n".join(["```{toctree}", *options, "", *lines, "```"])

    labs = [page for page in pages if page.startswith("labs/")]
    trees = {FRONT: [tree(FRONT, [MAP, *labs])]}
    for lab in labs:
        start = f"notebooks/{PurePosixPath(lab).parent.name}_"
        trees[lab] = [tree(lab, (page for page in pages if page.startswith(start)))]
    table = pages["README.md"].cells[0].source.rsplit("|---|---|", 1)[1]
    for number, (caption, links) in enumerate(re.findall(r"^\| (.+?) \| (.+) \|$", table, re.M)):
        listed = [each for each in re.findall(r"\]\(([^)#]+)", links) if each in pages]
        trees[FRONT].append(tree(FRONT, ["README.md"] * (number == 0) + listed, caption))
    return trees
