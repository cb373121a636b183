"""Take a trainer's steps: measure, train, log, checkpoint, and measure again."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from agentrl_lab import exercise
from agentrl_lab.base.evaluator import Evaluator, RolloutEvaluator
from agentrl_lab.base.settings import RunConfig
from agentrl_lab.base.trainer import MEND, Trainer
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.trajectory import as_records
from agentrl_lab.runs.scores import lower_is_better
from agentrl_lab.runs.trackers import tracking
from agentrl_lab.runs.writer import RunWriter, best_checkpoint
from agentrl_lab.train.checkpoints import learned_weights, load_weights, restore
from agentrl_lab.train.memory import MemoryGauge, explaining_full_memory
from agentrl_lab.utils.files import filling
from agentrl_lab.utils.interrupts import Interrupts
from agentrl_lab.utils.log import log
from agentrl_lab.utils.progress import progress
from agentrl_lab.utils.seeds import derive_seed

Callback = Callable[[int, dict[str, float]], Any]

SHOWN = ("return", "loss", "reward", "judge", "accuracy", "win_rate", "length")
FIRST_STEPS = 4


@dataclass
class TrainingLoop:
    """One stretch of a run, from its start or its last checkpoint.

    Attributes:
        inputs: a digest of all that the held-out figures depend on, apart from the weights.
        done: the number of the last whole step.
        measured: the held-out figures, by step.
        counts: how many cases each of those measurements covered.
        starts: the starting model's metric, `greedy` and `sampled`, and the `best` of the two.
        best: the step whose weights are in `best.pt`.
        stopped_by: what ended the run before its last step, if anything did.
    """

    config: RunConfig
    trainer: Trainer
    evaluator: Evaluator
    writer: RunWriter
    callbacks: Sequence[Callback] = ()
    inputs: str = ""
    done: int = 0
    measured: dict[int, dict[str, float]] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)
    starts: dict[str, float] = field(default_factory=dict)
    best: int | None = None
    stopped_by: str | None = None
    mid_update: bool = False

    def run(self, started: float, memory: MemoryGauge, remarks: dict[str, Any]) -> None:
        """`remarks` are added to the summary."""
        config, trainer, self.started = self.config, self.trainer, started
        self.interrupts = Interrupts()
        trainer.optimizer.register_step_pre_hook(self._before_update)
        if self.writer.checkpoint:
            self._go_on_from(self.writer.checkpoint)
        else:
            self._measure_start()
            self._keep_if_best(0)
        with self.interrupts.handled():
            try:
                with explaining_full_memory(config):
                    self._take_steps()
            except BaseException:
                # Half-updated weights belong to no step, so then the last checkpoint must do.
                if self.done and not self.mid_update:
                    self._save_checkpoint()
                    log.info(f"Saved step {self.done}. Add --resume to the same command to go on.")
                raise
            self._save_checkpoint()
        with filling(self.writer.run.path / "model") as folder:
            trainer.save(folder)
        self.writer.finish(self._summary() | remarks | {"peak_memory": memory.peak()})

    def _go_on_from(self, saved: dict[str, Any]) -> None:
        """The best weights are those that the checkpoint holds, and not those of a lost step."""
        network, run, best = self.trainer.network, self.writer.run, saved.pop("best")
        self.done, self.stopped_by = saved["step"], saved["stopped_by"].get(self.config.steps)
        self.started -= saved["seconds"]
        if saved["inputs"] in (None, self.inputs):
            self.measured, self.counts = saved["measured"], saved["counts"]
            self.starts = saved["starts"]
        else:  # the earlier figures could not be compared with the later ones
            self.writer.forget_evaluations()
        self._measure_start()
        if self.config.checkpoint.best and best:
            if best["step"] not in self.measured:
                start = {k: w.to("cpu", copy=True) for k, w in learned_weights(network).items()}
                load_weights(network, best["network"], run)
                self._measure(best["step"], f"Measuring step {best['step']}, the best, again...")
                load_weights(network, start, run)
            self.writer.save_best(best["step"], best["network"])
            self.best = best["step"]
        self._keep_if_best(0)
        restore(self.trainer, saved, run)
        if self.config.checkpoint.best and not best:
            self._measure(self.done)
            self._keep_if_best(self.done)
        exercise.called.update(saved["code"])
        log.info(f"Going on from the checkpoint of step {self.done}.")

    def _take_steps(self) -> None:
        config, name = self.config, self.writer.run.path.resolve().name
        with (
            tracking(config.log, name, config.model_dump()) as track,
            progress("step", config.steps, done=self.done) as bar,
        ):
            while self.done < config.steps and not self.stopped_by:
                track(self.done + 1, metrics := self._step(self.done + 1))
                shown = (f"{key} {metrics[key]:.2f}" for key in SHOWN if key in metrics)
                bar.set_postfix_str("  ".join(shown), refresh=False)
                bar.update()
                self.stopped_by = self._reason_to_stop(metrics)
                every = config.checkpoint.every
                if every and self.done % every == 0 and self.done < config.steps:
                    self._save_checkpoint()
        if self.done not in self.measured:
            self._measure(self.done, "Measuring again...")
            self._keep_if_best(self.done)

    def _step(self, step: int) -> dict[str, float]:
        config, began = self.config, time.monotonic()
        # Seeding each step afresh means that a resumed run needs no saved random state.
        torch.manual_seed(derive_seed(config.seed, step))
        scale = config.optim.scale(step, config.steps)
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * scale
        own = self.trainer.step()
        if not math.isfinite(own.get("loss", 0.0)):
            # Its gradient was finite, or the update would not have begun. Still, it is not saved.
            raise UserError(f"The loss at step {step} is not finite, so training stopped. {MEND}")
        metrics = own | {"lr": config.optim.lr * scale}
        metrics["seconds"] = time.monotonic() - began
        try:
            if config.eval.every and step % config.eval.every == 0:
                metrics |= {f"eval/{name}": value for name, value in self._measure(step).items()}
                self._keep_if_best(step)
        finally:  # the step is whole, even if measuring it failed
            if isinstance(config, RLConfig) and _is_stored(step, config):
                self.writer.store("train", step, as_records(self.trainer.episodes), own)
            self.writer.log(step, metrics)
            self.done, self.mid_update = step, False
        self.interrupts.release()
        return metrics

    def _reason_to_stop(self, metrics: dict[str, float]) -> str | None:
        answers = [callback(self.done, dict(metrics)) for callback in self.callbacks]
        patience = self.config.eval.patience
        if self.done == self.config.steps:
            return None
        # Only a truth value counts, so that a callback may end in `return file.write(...)`.
        if any(_is_true(answer) for answer in answers):
            return "a callback"
        if (
            patience
            and sum(step > self._best_of(self.measured) for step in self.measured) >= patience
        ):
            return "eval.patience"
        return None

    def _measure(self, step: int, note: str = "") -> dict[str, float]:
        """The network must hold this step's weights, unless they have been measured."""
        if step not in self.measured:
            if note:
                log.info(note)
            outcome = self.evaluator.measure()
            self.writer.store("eval", step, outcome.episodes, outcome.metrics)
            self.measured[step], self.counts[step] = outcome.metrics, outcome.n_cases
        return self.measured[step]

    def _measure_start(self) -> None:
        config, evaluator, metric = self.config, self.evaluator, self.evaluator.metric
        own = self._measure(0, f"Measuring on {evaluator.n_eval} held-out cases...")[metric]
        is_wanted = isinstance(config, RLConfig) and config.eval.both_starts and not self.starts
        if is_wanted and isinstance(evaluator, RolloutEvaluator):
            ways = ["sampled", "greedy"] if evaluator.temperature else ["greedy", "sampled"]
            log.info(f"Measuring the {ways[1]} start too...")
            other = evaluator.measure_other_way()
            self.writer.store_other_start(other.episodes)
            self.starts = dict(zip(ways, [own, other.metrics[metric]], strict=True))
            choose = min if lower_is_better(metric, config.eval.goal) else max
            self.starts["best"] = choose(self.starts.values())

    def _keep_if_best(self, step: int) -> None:
        """The network must hold this step's weights."""
        rivals = {step, step if self.best is None else self.best}
        if self.config.checkpoint.best and step != self.best and self._best_of(rivals) == step:
            self.writer.save_best(step, learned_weights(self.trainer.network))
            self.best = step

    def _best_of(self, steps: Iterable[int]) -> int:
        """The earliest of these measured steps with the best metric."""
        metric = self.evaluator.metric
        choose = min if lower_is_better(metric, self.config.eval.goal) else max
        return choose(sorted(steps), key=lambda step: self.measured[step][metric])

    def _before_update(self, *_: object) -> None:
        self.interrupts.hold()
        self.mid_update = True

    def _save_checkpoint(self) -> None:
        state = {
            "network": learned_weights(self.trainer.network),
            "optimizer": self.trainer.optimizer.state_dict(),
            "history": self.trainer.history(self.done),
            "best": {} if self.best is None else best_checkpoint(self.writer.run, mmap=True),
            "measured": self.measured,
            "counts": self.counts,
            "starts": self.starts,
            "inputs": self.inputs,
            # Under the number of steps, so that a run which is made longer does go on.
            "stopped_by": {self.config.steps: self.stopped_by},
            "seconds": time.monotonic() - self.started,
            "code": exercise.called,
            "own_code": self._own_code(),
        }
        self.writer.save_checkpoint(self.done, state, self.config.checkpoint.keep)

    def _own_code(self) -> list[str]:
        return sorted({*self.writer.checkpoint.get("own_code", []), *exercise.unchecked()})

    def _summary(self) -> dict[str, Any]:
        metric, n_eval = self.evaluator.metric, self.counts.get(self.done, self.evaluator.n_eval)
        before, after = self.measured[0], self.measured[self.done]
        summary = {"metric": metric, "before": before[metric], "after": after[metric]}
        summary |= {"n_eval": n_eval, "n_before": self.counts.get(0, n_eval), "steps": self.done}
        summary |= {"seconds": time.monotonic() - self.started, "stopped_by": self.stopped_by}
        summary |= {"code": exercise.called, "own_code": self._own_code()}
        if self.best is not None:
            summary["best"] = {"step": self.best, "score": self.measured[self.best][metric]}
        return summary | {"starts": self.starts, "eval_before": before, "eval_after": after}


def _is_stored(step: int, config: RLConfig) -> bool:
    """A run that is short, or soon stopped, still leaves episodes to read."""
    every = config.rollout.store_every
    return step % every == 0 or (step <= FIRST_STEPS and every > min(FIRST_STEPS, config.steps))


def _is_true(answer: Any) -> bool:
    is_tensor = isinstance(answer, torch.Tensor) and answer.dtype == torch.bool
    return (is_tensor or isinstance(answer, bool | np.bool_)) and bool(answer)
