"""One page's translations, in a gettext file."""

import difflib
from pathlib import Path

import polib

from translations.agreement import differences

HEADER = {"Language": "zh_CN", "MIME-Version": "1.0", "Content-Type": "text/plain; charset=UTF-8"}


class Catalogue:
    """It notes each message that it is asked for, and so knows what its file should hold."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stored = polib.pofile(str(path), encoding="utf-8") if path.exists() else []
        self._stored = {(entry.msgctxt, entry.msgid): entry for entry in stored}
        self.asked: dict[tuple[str | None, str], polib.POEntry] = {}

    def translate(self, english: str, context: str | None = None) -> str:
        """`context` names a diagram, a specification or a hint. Markdown has none."""
        entry = self._stored.get((context, english))
        if entry is None:
            entry = polib.POEntry(msgctxt=context, msgid=english)
        self.asked[context, english] = entry
        return entry.msgstr if entry.translated() else english

    def problems(self) -> list[str]:
        lines = []
        for (context, english), entry in self.asked.items():
            if not entry.translated():
                faults = ["It is new or has changed, and its translation has not"]
            else:
                faults = differences(english, entry.msgstr, is_markdown=context is None)
            lines += [f"{self.path.name}, at {english[:50]!r}: {fault}" for fault in faults]
        return lines

    def text(self) -> str:
        """A changed paragraph keeps its old translation, marked as fuzzy until someone mends it."""
        unused = {each.msgid: each for key, each in self._stored.items() if key not in self.asked}
        file = polib.POFile(wrapwidth=0)
        file.metadata = HEADER
        for entry in self.asked.values():
            if not entry.msgstr and (near := difflib.get_close_matches(entry.msgid, unused, 1)):
                entry.msgstr, entry.previous_msgid = unused[near[0]].msgstr, near[0]
                entry.fuzzy = True
            file.append(entry)
        return str(file)
