"""A page for each source file and folder that the course links to, so that no link needs GitHub."""

import html
from collections.abc import Iterable
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, find_lexer_class_for_filename

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.stubs import stub_text
from agentrl_lab.errors import UserError
from agentrl_lab.utils.files import write_text

LIGHT, DARK = (
    HtmlFormatter(style=name).get_style_defs("body") for name in ("xcode", "github-dark")
)
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{name}</title>
<style>{light} @media (prefers-color-scheme: dark) {{ {dark} a {{ color: #8cf }} }}
body {{ max-width: 56rem; margin: auto; padding: 1rem; font-family: sans-serif }}
pre, h3 {{ white-space: pre-wrap; overflow-wrap: anywhere }}</style>
<h3>{name}</h3>
{body}
</html>
"""


def source_page(root: Path, name: str) -> str:
    return f"{name}/index.html" if (root / name).is_dir() else f"{name}.html"


def write_sources(root: Path, names: Iterable[str], folder: Path) -> None:
    # An exercise's file may hold the answer of whoever builds the site.
    stubs = {each.short_path: each for each in Course.find(root).exercises.values()}
    waiting = sorted(names)
    for name in waiting:  # it grows by the files of each folder
        if (path := root / name).is_dir():
            files = sorted(each.name for each in path.glob("[!._]*.*") if each.is_file())
            waiting += [f"{name}/{file}" for file in files]
            body = "".join(
                f'<p><a href="{file}.html">{file}</a>' for file in map(html.escape, files)
            )
        elif path.is_file():
            text = stub_text(stubs[name]) if name in stubs else path.read_text(encoding="utf-8")
            lexer = find_lexer_class_for_filename(name) or TextLexer
            body = highlight(text, lexer(), HtmlFormatter())
        else:
            raise UserError(f"A page links to {name}, which does not exist.")
        page = PAGE.format(name=html.escape(name), body=body, light=LIGHT, dark=DARK)
        write_text(folder / source_page(root, name), page)
