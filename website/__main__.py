"""Build the website, with the Chinese edition under DIR/zh, and check its links and formulas."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.errors import UserError
from translations.edition import Edition
from website.faults import faults
from website.formulas import katex_folder
from website.hosted import Repository
from website.site import Site
from website.sources import write_sources

HERE = Path(__file__).parent
UNSEARCHED = ".katex, .headerlink, .hide"  # formulas and folded code would fill the excerpts
MARK = ".agentrl-site"  # in a folder that an earlier build made, and that the next may replace


def build(out: Path, repository: Repository | None) -> None:
    if out.exists() and not (out / MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} holds something else. Name a new or empty folder.")
    edition, katex = Edition(Course.find(PACKAGE)), katex_folder()
    with tempfile.TemporaryDirectory() as scratch:
        built, linked = Path(scratch) / "built", set[str]()
        for language, folder in ("en", built), ("zh", built / "zh"):
            print(f"Building the pages in {language}", flush=True)
            site, source = Site(edition, language, repository), Path(scratch) / language
            site.write(source)
            locale = f"language={'zh_CN' if language == 'zh' else 'en'}"
            _run("sphinx", "-qW", "-D", locale, "-c", HERE, "-d", source / ".trees", source, folder)
            if repository:
                site.write_hosted(folder)
            linked |= site.linked
        write_sources(edition.root, linked, built / "source")
        shutil.copytree(katex / "fonts", built / "katex" / "fonts")
        shutil.copy(katex / "katex.min.css", built / "katex")
        print("Indexing and checking", flush=True)
        _run("pagefind", "--silent", "--site", built, "--exclude-selectors", UNSEARCHED)
        if found := faults(built):
            raise UserError("\n".join(found))
        for name in (MARK, ".nojekyll"):  # without the second, GitHub drops `_static`
            (built / name).touch()
        if out.exists():
            for old in list(out.iterdir()):
                if old.name not in (".git", "CNAME"):
                    shutil.rmtree(old) if old.is_dir() else old.unlink()
        shutil.copytree(built, out, dirs_exist_ok=True)


def _run(module: str, *words: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", module, *words]).returncode:
        raise UserError(f"{module} failed, as it says above.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python run.py site", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--repository", help="its address on GitHub; by default, the git remote's")
    arguments = parser.parse_args()
    try:
        repository = Repository.find(arguments.repository, PACKAGE.parent)
        if not repository:
            print("No remote is on GitHub, so no lesson has a button for Colab. See --repository.")
        build(arguments.out, repository)
    except UserError as error:
        sys.exit(str(error))
    print(f"The site is in {arguments.out}. To read it, run there: python -m http.server")
