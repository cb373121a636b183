"""Writing a run folder, by one process at a time and never over an earlier run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout

from agentrl_lab.errors import UserError
from agentrl_lab.runs import jsonl, migrations
from agentrl_lab.runs.board import Board
from agentrl_lab.runs.folder import FORMAT, FORMAT_FILE, Run, check_format
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.utils.failures import is_full_disk, is_out_of_memory
from agentrl_lab.utils.files import replacing, write_json, write_text

LOCK, BEST = ".lock", "best.pt"
# All that a run can leave if it is killed before config.yaml is in place.
FALSE_START = {LOCK, FORMAT_FILE, f"{FORMAT_FILE}.partial", "config.yaml.partial"}
WRITTEN_INTO = (
    f"{LOCK} metrics.jsonl rollouts checkpoints tensorboard model best data warm-start".split()
)
DAMAGED = "is damaged, or is not a checkpoint. Move it away to go back further."


def refuse_if_used(out: Path, advice: str = "Choose another --out, or add --resume.") -> None:
    if out.exists() and (not out.is_dir() or {p.name for p in out.iterdir()} - FALSE_START):
        raise UserError(f"{out} is already in use. {advice}")


def refuse_links(out: Path) -> None:
    """Writing through a link would change a file that is not the run's."""
    for name in WRITTEN_INTO:
        for path in (out / name, *(out / name).glob("*")):
            if path.is_symlink() and not path.resolve().is_relative_to(out.resolve()):
                raise UserError(
                    f"{path} is a link that leads out of the run. Put a copy in its place."
                )


class RunWriter:
    """Appends to a run. Get one from `writing`."""

    def __init__(self, run: Run, checkpoint: dict[str, Any], board: Board) -> None:
        self.run, self.checkpoint, self._board = run, checkpoint, board

    def log(self, step: int, metrics: dict[str, float]) -> None:
        jsonl.append(self.run.path / "metrics.jsonl", [{"step": step, **metrics}])
        self._board.log(step, metrics)

    def store(
        self, split: str, step: int, episodes: Sequence[Row], metrics: dict[str, float]
    ) -> None:
        """Keep a step's episodes, and one line that sums them up."""
        if episodes:
            rows = ({"step": step, "split": split, **episode} for episode in episodes)
            jsonl.append(self.run.rollout_file(split, step), rows)
            summary = {"step": step, "split": split, "episodes": len(episodes), **metrics}
            jsonl.append(self.run.rollout_file("steps", step), [summary])

    def store_other_start(self, episodes: Sequence[Row]) -> None:
        with replacing(self.run.rollout_file("start", 0)) as file:
            file.write(jsonl.as_bytes({"step": 0, "split": "start", **each} for each in episodes))

    def save_checkpoint(self, step: int, state: dict[str, Any], keep: int) -> None:
        with replacing(self.run.path / "checkpoints" / f"step_{step:06d}.pt") as file:
            torch.save({"format": FORMAT, "step": step, **state}, file)
        for old in _checkpoints(self.run)[:-keep]:
            old.unlink()

    def save_best(self, step: int, weights: dict[str, torch.Tensor]) -> None:
        with replacing(self.run.path / "checkpoints" / BEST) as file:
            torch.save({"format": FORMAT, "step": step, "network": weights}, file)

    def forget_evaluations(self) -> None:
        for log in (self.run.path / "rollouts").glob("*.jsonl"):
            if log.name.startswith(("eval_", "start_", "steps_")):
                kept = [row for row in jsonl.rows(log) if row.get("split") == "train"]
                with replacing(log) as file:
                    file.write(jsonl.as_bytes(kept))

    def finish(self, summary: dict[str, Any]) -> None:
        write_json(self.run.path / "summary.json", {"format": FORMAT, **summary})


@contextmanager
def writing(out: Path, config: dict[str, Any], *, resume: bool) -> Iterator[RunWriter]:
    """Lock a folder and set it up. On resuming, wind its logs back to the last checkpoint."""
    out.mkdir(parents=True, exist_ok=True)
    refuse_links(out)
    try:
        lock = FileLock(out / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another process is writing to {out}.") from error
    with lock:
        if not resume:
            refuse_if_used(out)
        run = Run(out)
        checkpoint = latest_checkpoint(run)
        if not checkpoint and (out / "summary.json").exists():
            raise UserError(f"{out} is finished, and has no checkpoint left to go on from.")
        # First, or a kill would leave a longer run's config beside the shorter one's result.
        for result in (run.report, out / "summary.json"):
            result.unlink(missing_ok=True)
        write_text(out / FORMAT_FILE, json.dumps({"format": FORMAT}) + "\n")
        write_text(out / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        for name in ("checkpoints", "rollouts"):
            (out / name).mkdir(exist_ok=True)
        _wind_back(run, checkpoint)
        yield RunWriter(run, checkpoint, Board(out / "tensorboard", checkpoint.get("step", 0) + 1))


@contextmanager
def explaining_full_disk(out: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not is_full_disk(error):
            raise
        raise UserError(
            f"The disk is full, so the run in {out} stopped. Free some space and add --resume "
            "to the same command. It goes on from its last checkpoint, if it has one."
        ) from error


def _wind_back(run: Run, checkpoint: dict[str, Any]) -> None:
    """Drop all that was written after the checkpoint, since it is about to be written again."""

    def is_covered(row: Row) -> bool:
        # A checkpoint of the last step can be older than that step's evaluation.
        known = row.get("split") != "eval" or row["step"] in checkpoint.get("measured", ())
        return known and row["step"] <= checkpoint.get("step", -1)

    for log in [run.path / "metrics.jsonl", *(run.path / "rollouts").glob("*.jsonl")]:
        jsonl.keep_while(log, is_covered)
    for scratch in (run.path / "checkpoints").glob("*.pt.partial"):
        scratch.unlink()


def _checkpoints(run: Run) -> list[Path]:
    return sorted((run.path / "checkpoints").glob("step_*.pt"), key=lambda p: (len(p.name), p.name))


def has_checkpoint(run: Run) -> bool:
    return bool(_checkpoints(run))


def latest_checkpoint(run: Run) -> dict[str, Any]:
    if not (paths := _checkpoints(run)):
        return {}
    saved = migrations.checkpoint(
        _load(paths[-1], {"step", "network", "optimizer", "measured", "code"})
    )
    if not saved["best"]:  # earlier releases kept only best.pt, perhaps of a lost step
        best = best_checkpoint(run)
        saved["best"] = best if best and best["step"] <= saved["step"] else {}
    return saved


def best_checkpoint(run: Run, *, mmap: bool = False) -> dict[str, Any]:
    path = run.path / "checkpoints" / BEST
    return _load(path, {"step", "network"}, mmap) if path.exists() else {}


def _load(path: Path, keys: set[str], mmap: bool = False) -> dict[str, Any]:
    try:
        # weights_only: a checkpoint is data, and must not be able to run code.
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except Exception as error:  # there is no end to what a damaged pickle can raise
        if is_out_of_memory(error):
            raise
        raise UserError(f"{path} {DAMAGED}") from error
    check_format(checkpoint, path)
    if not checkpoint.keys() >= keys:
        raise UserError(f"{path} {DAMAGED}")
    return checkpoint
