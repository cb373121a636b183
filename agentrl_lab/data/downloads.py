"""The public sets' files, from their makers at a fixed commit, or from a folder of the user's."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from agentrl_lab.data.reader import read_rows
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.settings import expand_home

FOLDER = "AGENTRL_LAB_DATA"
HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class PublicSet:
    """`place` is the owner, repository, commit and folder that its files are in."""

    name: str
    credit: str
    place: str

    def file(self, path: str) -> Path:
        """`path` is within the set's own folder."""
        _say_once(f"{self.name}: {self.credit}")
        url = f"{HOST}/{self.place}/{path}"
        if folder := os.environ.get(FOLDER):
            names = [expand_home(folder) / self.name / each for each in (path, path.lower())]
            if not (found := next(filter(Path.is_file, names), None)):
                raise UserError(f"{FOLDER} is set, but there is no {names[0]}. It is at {url}")
            return found

        import pooch

        cache = platformdirs.user_cache_path("agentrl-lab", appauthor=False) / "data"
        file, digest = cache / self.name / path, _digests()[f"{self.name}/{path}"]
        if not file.exists():
            log.info(f"Downloading {url}")
        pooch.get_logger().setLevel("WARNING")
        try:
            return Path(pooch.retrieve(url, f"sha256:{digest}", file.name, file.parent))
        except (OSError, ValueError) as error:  # the network's, or a wrong hash
            raise UserError(
                f"Could not download {url}: {error!s:.200}\nGet the file another way, and save it "
                f"as {file}. Or set {FOLDER} to a folder that has {self.name}/{path}."
            ) from error

    @contextmanager
    def reading(self, path: str) -> Iterator[Path]:
        """For parsing a file, which may be one that a user put there by hand."""
        file = self.file(path)
        try:
            yield file
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{file} is not the file that was published: {error!r:.200}") from error

    def tasks(self, path: str) -> list[Task]:
        """Of a file in a layout that the reader knows. They do not name this machine's folder."""
        file = self.file(path)
        with notes(quiet=True):
            rows = read_rows(file, "prompts")
        return [replace(row, source=f"{path}, row {n}") for n, row in enumerate(rows, start=1)]


@functools.cache
def _digests() -> dict[str, str]:
    lines = Path(__file__).with_name("downloads.sha256").read_text(encoding="utf-8").splitlines()
    return {path: digest for digest, path in map(str.split, lines)}


@functools.cache
def _say_once(text: str) -> None:
    log.info(text)
