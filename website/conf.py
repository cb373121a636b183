"""Sphinx's settings. The pages come from `site.py`, with their links already made."""

from collections import Counter
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from translations.links import github_anchor

project = html_title = "AgentRL-Lab"
extensions = ["myst_nb", "website.formulas"]
exclude_patterns = [".trees"]
smartquotes = False
highlight_language = "none"
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = myst_all_links_external = True
nb_execution_mode = "off"

templates_path, html_static_path = ["templates"], ["static"]
html_css_files, html_js_files = ["site.css"], ["site.js"]
html_additional_pages = {"search": "search.html"}
html_copy_source = html_use_index = html_show_copyright = False
html_math_renderer = "katex"
html_context = {"default_mode": "auto"}
html_theme = "sphinx_book_theme"
html_theme_options = {
    "article_header_end": ["language.html", "article-header-buttons.html"],
    "navbar_persistent": [],
    "footer_content_items": ["notice.html"],
    "use_download_button": False,
    "use_fullscreen_button": False,
}


def in_the_language(app: Sphinx, config: Any) -> None:
    is_chinese = config.language == "zh_CN"
    config.nb_code_prompt_show = "显示代码" if is_chinese else "Show the code"
    config.nb_code_prompt_hide = "隐藏代码" if is_chinese else "Hide the code"


def name_sections(app: Sphinx, tree: nodes.document) -> None:
    """As GitHub does. Sphinx would number the Chinese headings."""
    seen: Counter[str] = Counter()
    for section in tree.findall(nodes.section):
        anchor = github_anchor(section[0].astext())
        section["ids"] = [f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor]
        section[0]["ids"] = [f"{section['ids'][0]}-heading"]  # which a search result links to
        seen[anchor] += 1


def setup(app: Sphinx) -> None:
    app.connect("config-inited", in_the_language)
    app.connect("doctree-read", name_sections, priority=100)
    # Pagefind searches, since it can find Chinese words.
    app.connect("builder-inited", lambda app: setattr(app.builder, "search", False))
