"""One experiment on several seeds, beside its controls, for the lessons that train from objects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from matplotlib.axes import Axes

from agentrl_lab.course.controls import best_logit_bias, rejection_sampling
from agentrl_lab.course.live import LiveLine
from agentrl_lab.data import Task
from agentrl_lab.rl import RLTrainer

Figures = dict[str, float]
MakeTrainer = Callable[[int], RLTrainer]  # from a seed to a trainer with a fresh policy
MOST_TUNING_TASKS = 100


@dataclass(frozen=True)
class Trial:
    """A finished run, the metrics of each of its steps, and its held-out figures."""

    trainer: RLTrainer
    history: list[Figures]
    held_out: Figures


@dataclass(frozen=True)
class Experiment:
    """What RL and its controls share. Every held-out figure is taken at `temperature`."""

    held_out: Sequence[Task]
    steps: int
    seeds: Sequence[int] = (0, 1, 2)
    temperature: float = 0.0

    def train(self, make_trainer: MakeTrainer) -> list[Trial]:
        """Take `steps` steps of RL with each seed."""
        trials, line = [], LiveLine("RL", len(self.seeds) * self.steps)
        for number, seed in enumerate(self.seeds):
            torch.manual_seed(seed)
            trainer, history = make_trainer(seed), []
            for step in range(1, self.steps + 1):
                history.append(trainer.step())
                line.update(number * self.steps + step, f"Now: seed {seed}")
            trials.append(Trial(trainer, history, self._measure(trainer, self.temperature)))
        return trials

    def controls(self, make_trainer: MakeTrainer) -> dict[str, list[Figures]]:
        """The held-out figures of the starting model, its best bias, and rejection sampling.

        The bias is chosen once, on training tasks. Rejection sampling runs with each seed.
        """
        line = LiveLine("Controls", len(self.seeds) + 1, "run")
        torch.manual_seed(self.seeds[0])
        start = make_trainer(self.seeds[0])
        policy, rollouts = start.policy, start.rollouts
        rows = {
            "start, sampled": [self._measure(start, 1.0)],
            "start, greedy": [self._measure(start, 0.0)],
        }
        (source,) = rollouts.sources.values()
        tuning = list(islice(cycle(source.tasks), min(MOST_TUNING_TASKS, len(self.held_out))))
        bias = best_logit_bias(policy, rollouts, tuning, self.temperature)
        token = policy.chat.text([bias.token], show_control=True)
        name = f"{bias.amount:+g} on {token!r}" if bias.amount else "none helps"
        with bias.on(policy):
            rows[f"logit bias: {name}"] = [self._measure(start, self.temperature)]
        rows["rejection sampling"] = []
        for number, seed in enumerate(self.seeds, start=1):
            line.update(number, f"Now: rejection sampling with seed {seed}")
            torch.manual_seed(seed)
            rejection_sampling(trainer := make_trainer(seed), self.steps)
            rows["rejection sampling"].append(self._measure(trainer, self.temperature))
        line.update(line.total, "Done.")
        return rows

    def _measure(self, trainer: RLTrainer, temperature: float) -> Figures:
        return trainer.rollouts.evaluate(trainer.policy, self.held_out, temperature=temperature)


def print_figures(rows: Mapping[str, Sequence[Figures | Trial]], *metrics: str) -> None:
    """A table of held-out figures, with a column for each metric and in it every seed."""
    table = [["held out", *metrics]]
    for label, seeds in rows.items():
        figures = [each.held_out if isinstance(each, Trial) else each for each in seeds]
        table.append([label, *(" ".join(f"{f[m]:.2f}" for f in figures) for m in metrics)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("    ".join(map(str.ljust, cells, widths)).rstrip())


def plot_trials(
    axes: Axes, groups: Mapping[str, Sequence[Trial]], metric: str, smooth: int = 4, **labels: str
) -> None:
    """A line for each seed and a colour for each group, averaged over `smooth` steps.

    `labels` are for `axes.set`, such as `title` and `ylabel`.
    """
    for colour, (name, trials) in enumerate(groups.items()):
        for number, trial in enumerate(trials):
            values = [metrics.get(metric, np.nan) for metrics in trial.history]
            steps = range(1, len(values) + 1)
            means = [np.mean(values[max(0, step - smooth) : step]) for step in steps]
            axes.plot(steps, means, f"C{colour}", alpha=0.8, label=None if number else name)
    axes.set(xlabel="training step", **labels)
    if len(groups) > 1:
        axes.legend()
