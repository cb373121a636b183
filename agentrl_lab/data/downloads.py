"""The public sets' files, from their makers at a fixed commit, or from a folder of the user's."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import log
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
            if not (file := expand_home(folder) / self.name / path).is_file():
                raise UserError(f"{FOLDER} is set, but there is no {file}. It is at {url}")
            return file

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


@functools.cache
def _digests() -> dict[str, str]:
    lines = Path(__file__).with_name("downloads.sha256").read_text(encoding="utf-8").splitlines()
    return {path: digest for digest, path in map(str.split, lines)}


@functools.cache
def _say_once(text: str) -> None:
    log.info(text)
