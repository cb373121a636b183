"""Time each thing that a user waits for, on a small and a large input, with the tiny model.

    python benchmarks/interfaces.py [WORD ...] [--install]

Run it on an idle machine. With words, only the rows whose names hold one are timed. A command runs
in a fresh process, so its time includes starting Python.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

from agentrl_lab.api.server import Server
from agentrl_lab.data import as_json
from agentrl_lab.data.documents import read_documents
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.tasks.sums import sum_tasks
from agentrl_lab.tools.sandbox import run_python
from agentrl_lab.tools.search import Index

ROOT = Path(__file__).resolve().parents[1]
AGENT = ROOT / "examples" / "agents" / "openai_agent.py"
Work = Callable[[], object]
# A name, and a command for each size. Later ones read what earlier ones wrote.
COMMANDS = {
    "--help": ["--help"],
    "init": ["init course"],
    "status": ["status"],
    "hint": ["hint gae"],
    "reset": ["reset gae"],
    "new": ["new project"],
    "data: 100 or 50,000 rows": ["data 100.jsonl", "data 50000.jsonl"],
    "check-env": ["check-env calculator"],
    "train: 2 or 40 steps": [
        "train calculator steps=2 eval.limit=8 --out small",
        "train calculator --out large",
    ],
    "train --dry-run": ["train calculator --dry-run"],
    "eval: 8 or 2,000 episodes": [
        "eval small --out few",
        "eval large eval.limit=500 eval.samples=4 eval.temperature=1 --out many",
    ],
    "eval with agent=: 8 or 300 episodes": [
        f"eval small agent={AGENT}",
        f"eval large agent={AGENT}",
    ],
    "report": ["report small", "report large"],
    "rollouts": ["rollouts small", "rollouts large --step last"],
    "rollouts --sft": ["rollouts small --sft few.jsonl", "rollouts large --sft many.jsonl"],
    "doctor": ["doctor small", "doctor large"],
    "compare": ["compare few small", "compare many large"],
    "chat": ["chat large"],
    "export openrlhf": ["export openrlhf large --out for-openrlhf"],
    "export verl": ["export verl large --out for-verl"],
}
SETS_UP = ("init", "train: ", "eval: ")


def run(*words: object, cwd: Path) -> None:
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, cwd=cwd, input=b"What is 12+13?\n", capture_output=True)
    if done.returncode:
        sys.exit(
            f"{command} failed:\n{(done.stdout + done.stderr).decode(errors='replace')[-2000:]}"
        )


def commands(folder: Path) -> Iterator[tuple[str, list[Work]]]:
    rows = [json.dumps(as_json(task)) + "\n" for task in sum_tasks(100, held_out=False)]
    for count in 100, 50_000:
        (folder / f"{count}.jsonl").write_text("".join(rows * (count // 100)), encoding="utf-8")
    for name, lines in COMMANDS.items():
        cwd = folder / "course" if name in ("status", "hint", "reset") else folder
        yield name, [partial(run, "-m", "agentrl_lab", *line.split(), cwd=cwd) for line in lines]
    grade = partial(run, "-m", "pytest", "--solutions", cwd=ROOT)
    sizes = [partial(grade, "labs/v0_3", "-k", "dpo_loss"), partial(grade, "labs/v0_3")]
    yield "grading: an exercise or a lab", [*sizes]


def serve(count: int) -> None:
    body = {"messages": [{"role": "user", "content": "What is 123+456?"}], "max_tokens": 48}
    with closing(Server(BatchedWriter(load_policy("tiny"), 32, 48), "tiny")) as server:
        url, headers = f"{server.address}/v1/chat/completions", {"Content-Type": "application/json"}
        request = Request(url, json.dumps(body).encode(), headers)
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda _: urlopen(request).read(), range(count)))


def sandbox(count: int) -> None:
    for number in range(count):
        assert not run_python(f"import math\nprint(math.factorial({number}))").error


def search(folder: Path, count: int) -> None:
    """Read and index this many paragraphs of 80 words, and search them 100 times."""
    texts = (" ".join(f"w{n * k % 9973}" for k in range(80)) for n in range(count))
    (file := folder / f"{count}.md").write_text("\n\n".join(texts), encoding="utf-8")
    index = Index([text for part in read_documents(file) for text in part.passages(100, 20)])
    for number in range(100):
        index.search(f"w{number} w{2 * number} w0", 3)


def install(folder: Path) -> None:
    """From the last commit. The first call installs, and the second finds that done."""
    if not (clone := folder / "clone").exists():
        subprocess.run([shutil.which("git") or "git", "clone", "-q", ROOT, clone], check=True)
    run("run.py", "status", cwd=clone)


def seconds(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--install", action="store_true", help="also time it. It downloads 2 GB.")
    arguments = parser.parse_args()
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    load_policy("tiny")  # so that no row pays for importing transformers
    with tempfile.TemporaryDirectory() as scratch:
        rows = dict(commands(folder := Path(scratch)))
        rows["serve: 1 or 256 requests"] = [partial(serve, n) for n in (1, 256)]
        rows["sandbox: 1 or 200 programs"] = [partial(sandbox, n) for n in (1, 200)]
        rows["search: 100 or 20,000 passages"] = [partial(search, folder, n) for n in (100, 20_000)]
        if arguments.install:
            rows["run.py: installing, or installed"] = [partial(install, folder)] * 2
        print("| Seconds for | Small | Large |\n|---|---|---|")
        for name, sizes in rows.items():
            is_named = any(word in name for word in arguments.words or [""])
            if is_named or name.startswith(SETS_UP):
                cells = [f"{seconds(work):.1f}" for work in sizes]
                print(f"| {name} | {' | '.join([*cells, ''][:2])} |", flush=True)


if __name__ == "__main__":
    main()
