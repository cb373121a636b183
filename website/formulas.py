"""A Sphinx extension that typesets formulas with KaTeX during the build, so a bad one stops it."""

import functools
from pathlib import Path
from typing import Any

import platformdirs
import pooch
from docutils import nodes
from py_mini_racer import JSEvalException, MiniRacer
from sphinx.application import Sphinx
from sphinx.util import logging

from agentrl_lab.errors import UserError

KATEX = "https://registry.npmjs.org/katex/-/katex-0.19.6.tgz"
DIGEST = "cf348da4fc30d70ef79a2f0a4def02c734c7fce26b0b401f995ec0f31a02b771"


def katex_folder() -> Path:
    cache = platformdirs.user_cache_path("agentrl-lab", appauthor=False) / "site"
    archive = cache / KATEX.rpartition("/")[2]
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(KATEX, DIGEST, archive.name, cache, processor=pooch.Untar())
    except (OSError, ValueError) as error:
        raise UserError(f"Could not download {KATEX}. Save it as {archive}. {error}") from error
    return cache / f"{archive.name}.untar" / "package" / "dist"


@functools.cache
def _javascript() -> MiniRacer:
    (engine := MiniRacer()).eval((katex_folder() / "katex.min.js").read_text(encoding="utf-8"))
    return engine


@functools.cache
def typeset(formula: str, *, display: bool) -> str:
    options = {"displayMode": display, "strict": "ignore"}
    return str(_javascript().call("katex.renderToString", formula, options))


def _visit(writer: Any, node: nodes.Element) -> None:
    try:
        writer.body.append(typeset(node.astext(), display=isinstance(node, nodes.math_block)))
    except JSEvalException as error:
        logging.getLogger(__name__).warning(f"{error!s:.200}", location=node)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("katex", (_visit, None), (_visit, None))
    app.connect("build-finished", lambda *_: _javascript().close())
