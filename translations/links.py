"""Find a page's links and headings, to lead the links somewhere else."""

import posixpath
import re
from collections.abc import Callable

from translations.messages import FENCE

LINK = re.compile(r"(?<=\]\()[\w./#:?=&%+~-]+(?=\))")
FENCE_OR_LINK = re.compile(f"{FENCE}|`[^`\n]+`|({LINK.pattern})", re.M)
HEADING = re.compile(rf"{FENCE}|^#+ (.*)", re.M)


def relink(markdown: str, page: str, lead: Callable[[str, str], str]) -> str:
    """`lead` gets each link's file, as a path from the course's folder, and its anchor."""

    def replace(found: re.Match[str]) -> str:
        if not found[1] or ":" in found[1]:
            return found[0]
        path, _, anchor = found[1].partition("#")
        target = posixpath.join(posixpath.dirname(page), path) if path else page
        return lead(posixpath.normpath(target), anchor)

    return FENCE_OR_LINK.sub(replace, markdown)


def link(page: str, target: str, anchor: str = "") -> str:
    """How a page refers to a file. Both are paths from the same folder."""
    path = posixpath.relpath(f"/{target}", posixpath.dirname(f"/{page}"))
    return f"{path}#{anchor}" if anchor else path


def headings(markdown: str) -> list[str]:
    return [*filter(None, HEADING.findall(markdown))]


def jupyter_anchor(heading: str) -> str:
    return heading.replace(" ", "-")


def github_anchor(heading: str) -> str:
    return re.sub(r"[^\w-]", "", jupyter_anchor(heading).lower())
