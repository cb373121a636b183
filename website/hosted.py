"""Open a lesson on a hosted notebook service with one click.

The services read a notebook from GitHub. So the site has a copy of each, with the repository's
address filled in, and is published on a branch that they can read.
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from agentrl_lab.course.notebooks import KERNEL, SETUP
from agentrl_lab.errors import UserError

BRANCH = "gh-pages"
# Only the owner and the name are kept, since a remote's address may hold a token.
GITHUB = re.compile(r"(?:\w+://)?(?:[^/]*@)?github\.com[:/]([\w-]+)/([\w.-]+?)(?:\.git)?/?")
IN_CHINESE = '\nfrom agentrl_lab.course.language import choose\nchoose(home, "zh")'


@dataclass(frozen=True)
class Repository:
    owner: str
    name: str

    @classmethod
    def find(cls, address: str | None, root: Path) -> "Repository | None":
        """From this address, or else from the remote `origin`, if that is on GitHub."""
        found = GITHUB.fullmatch((address or _remote(root)).strip())
        if address and not found:
            raise UserError("Give --repository as https://github.com/OWNER/NAME.")
        return cls(found[1], found[2]) if found else None

    @property
    def site(self) -> str:
        host = f"{self.owner.lower()}.github.io"
        return f"https://{host}/" + ("" if self.name.lower() == host else f"{self.name}/")

    def buttons(self, notebook: str) -> dict[str, str]:
        path = f"{self.owner}/{self.name}/blob/{BRANCH}/{notebook}"
        return {
            "Colab": f"https://colab.research.google.com/github/{path}",
            "Kaggle": f"https://www.kaggle.com/kernels/welcome?src=https://github.com/{path}",
            "ModelScope": f"https://modelscope.cn/notebook/share/github/{path}",
        }


def for_hosting(notebook: NotebookNode, repository: Repository, language: str) -> NotebookNode:
    address = f"https://github.com/{repository.owner}/{repository.name}.git"
    for cell in notebook.cells:
        if cell.source == SETUP:
            cell.source = SETUP.replace('REPOSITORY = ""', f'REPOSITORY = "{address}"')
            cell.source += IN_CHINESE if language == "zh" else ""
    notebook.metadata = {"kernelspec": KERNEL}
    return notebook


def _remote(root: Path) -> str:
    if not (root / ".git").exists():
        return ""
    command = ["git", "config", "--get", "remote.origin.url"]
    return subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8").stdout
