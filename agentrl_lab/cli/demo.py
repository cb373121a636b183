"""A three-minute tour: a bandit, PPO on CartPole, then a language model that learns to add."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from agentrl_lab import exercise
from agentrl_lab.cli.runs import Mine, learners_code
from agentrl_lab.course.catalogue import find_root
from agentrl_lab.utils.files import unused_path

PULLS, SEEDS = 2000, 10


def demo(
    out: Annotated[Path | None, typer.Option(help="A new folder. By default runs/demo-N.")] = None,
    mine: Mine = False,
) -> None:
    """See three agents learn, in about three minutes."""
    from agentrl_lab.runs.writer import refuse_if_used
    from agentrl_lab.train import train

    out = out or unused_path(Path("runs") / "demo")
    refuse_if_used(out, advice="Choose another --out.")
    with learners_code(mine):
        print("1/3  A bandit: five slot machines, and no way to know which pays best but to try.")
        _bandit()
        print("\n2/3  PPO on CartPole: keep a pole upright for 500 steps.")
        train("cartpole-ppo", out=out / "cartpole-ppo")
        print("\n3/3  GRPO on a tiny language model, rewarded only when its answer is right.")
        run = train("rlvr", out=out / "rlvr")

    print("\nIts answers to two sums that it never trained on:")
    pairs = zip(run.rollouts("eval", 0), run.rollouts("eval", run.summary["steps"]), strict=True)
    for before, after in list(pairs)[:2]:
        print(f"\n  {before['task']['query']}")
        for label, episode in ("before", before), ("after", after):
            reply = episode["seats"]["assistant"]["messages"][-1]["content"]
            verdict = "right" if episode["reward"] else "wrong"
            print(f"    {label} ({verdict}):\n{textwrap.indent(reply, ' ' * 6)}")
    print(f"\nOpen the report: {run.report.resolve()}\nThen start the course: {how_to_start()}")


def how_to_start() -> str:
    """A wheel brings no course folder, and only a checkout has the launcher."""
    root = find_root()
    if root is None:
        return "agentrl-lab init DIR"
    return "python run.py start" if (root / "run.py").exists() else "agentrl-lab start"


def _bandit() -> None:
    from agentrl_lab.classic.bandits import Bandit, explore_with, play

    bandit = Bandit()
    with exercise.recording() as calls:
        for label, epsilon in ("At random", 1.0), ("Exploring a tenth of the time", 0.1):
            games = [play(bandit, explore_with(epsilon), PULLS, seed) for seed in range(SEEDS)]
            share = sum((pulled == bandit.best_arm).mean() for pulled in games) / SEEDS
            print(f"{label}: {share:.0%} of {PULLS} pulls go to the best machine.")
        print(exercise.describe_code(calls))
