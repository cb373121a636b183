"""A line in a notebook that follows long work, and then links to its result."""

import html
import os
import time
from pathlib import Path
from urllib.parse import quote

from IPython import get_ipython
from IPython.display import HTML, display

LIVE = "agentrl_lab_live"  # marks these outputs, which a built notebook leaves out


class LiveLine:
    def __init__(self, label: str, total: int, unit: str = "step") -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, 0
        self._first: tuple[int, float] | None = None
        self._shown = 0.0
        opening = HTML(html.escape(f"{label}: getting ready..."))
        self._handle = get_ipython() and display(opening, display_id=True, metadata={LIVE: True})

    def update(self, done: int, note: str) -> None:
        now, self.done = time.monotonic(), done
        self._first = first, since = self._first or (done, now)
        if now - self._shown < 0.25 and done < self.total:
            return
        self._shown, text = now, f"{self.label}: {done} of {self.total} {self.unit}s"
        if first < done < self.total:
            seconds = (now - since) / (done - first) * (self.total - done)
            text += f", about {seconds:.0f} s left" if seconds < 100 else ""
            text += f", about {seconds / 60:.0f} minutes left" if seconds >= 100 else ""
        bar = f'<progress value="{done}" max="{self.total}"></progress>'
        self._show(f"{bar} {html.escape(f'{text}. {note}')}")

    def link(self, page: Path) -> None:
        # A kernel runs in its notebook's folder, which is where JupyterLab resolves links from.
        address = quote(Path(os.path.relpath(page)).as_posix())
        self._show(f'<a href="{address}">Open the report of {html.escape(page.parent.name)}</a>')

    def _show(self, markup: str) -> None:
        if self._handle:
            self._handle.update(HTML(markup), metadata={LIVE: True})
