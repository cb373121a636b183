"""Check the built pages: each link and anchor leads somewhere, and none loads from elsewhere."""

import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

# TeX in a page's text is a formula that Markdown did not recognise.
RAW_FORMULA = re.compile(r"\$\$|\$[^$]*[\\^_][^$]*\$|\\[a-z]+\{")
VERBATIM = {"pre", "code", "script", "style", "annotation"}


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.ids: set[str | None] = {""}
        self.addresses: list[tuple[str, str]] = []  # with the tag that has each
        self.raw_formulas: list[str] = []
        self._verbatim = 0
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._verbatim += tag in VERBATIM
        self.ids.add(dict(attrs).get("id"))
        self.addresses += [(tag, to) for key, to in attrs if to and key in ("href", "src")]

    def handle_endtag(self, tag: str) -> None:
        self._verbatim -= tag in VERBATIM

    def handle_data(self, data: str) -> None:
        self.raw_formulas += [] if self._verbatim else RAW_FORMULA.findall(data)


def faults(site: Path) -> list[str]:
    site, found = site.resolve(), []
    # `_static` has the theme's templates, which are no pages.
    pages = {path: Page(path) for path in site.rglob("*.html") if "_static" not in path.parts}
    for path, page in pages.items():
        wrong = [f"the formula {each} is not typeset" for each in page.raw_formulas]
        for tag, address in dict.fromkeys(page.addresses):
            parts = urlsplit(address)
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            if parts.netloc:
                wrong += [] if tag == "a" else [f"it loads {address} from another host"]
            elif parts.scheme != "data" and not (target.is_relative_to(site) and target.is_file()):
                wrong.append(f"{address} leads nowhere")
            elif target in pages and unquote(parts.fragment) not in pages[target].ids:
                wrong.append(f"{address} names no heading")
        found += [f"{path.relative_to(site).as_posix()}: {each}" for each in wrong]
    return found
