"""Check a run's move in every winning position: `python examples/nim/best_moves.py RUN`."""

import sys

from agentrl_lab.train import evaluate

WINNING = [stones for stones in range(1, 24) if stones % 4]


def best_move_rate(run: str) -> float:
    """Each position is a game that is cut off after its first move, which is greedy."""
    positions = [{"query": stones} for stones in WINNING]
    result = evaluate(run, {"data.eval": positions, "rollout.max_turns": 1})
    assert result.n_eval == len(WINNING)
    return result.figures["best_move_rate"]


if __name__ == "__main__":
    print(
        f"The best move in {best_move_rate(sys.argv[1]):.0%} of {len(WINNING)} winning positions."
    )
