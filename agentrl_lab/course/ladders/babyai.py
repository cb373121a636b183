"""BabyAI: RL alone, against prompts, rejection sampling, and moves that ignore the view."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentrl_lab.base.splits import sample_of
from agentrl_lab.course.ladders.blind import best_moves
from agentrl_lab.course.ladders.ladder import UNMEASURED, Ladder
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import Reply
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.runs.chats import write_chats
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.tasks.babyai import MOVES, BabyAI

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEDS = range(3)
TESTS = 200
RULE = (
    "Find the mission's object in the list. If it is forward, reply forward. If it is only left, "
    "reply left. If it is only right, reply right. If it is not in the list, reply left."
)
EXAMPLES = (
    "go to the red ball\nblue key left one\nred ball forward two right one\nMove: forward\n\n"
    "go to the grey box\ngrey box right two\ngreen key forward three\nMove: right\n\n"
    "go to the blue key\nwall forward one\nMove: left"
)
PROMPTS = [RULE, f"Give the next move, as in these examples.\n\n{EXAMPLES}"]
# Episodes in each room, and steps of SFT. The two rounds take about as long as the recipe.
FIRST_ROUND, SECOND_ROUND = (8, 80), (4, 60)
SAMPLING = {"eval.limit": 256, "eval.temperature": 1.0}
SFT: Row = {"batch_size": 16, "eval.limit": 1}
SFT |= {"optim.lr": 1e-4, "optim.warmup": 4, "optim.schedule": "linear", "optim.freeze": "embed"}
LARGER = {"data.train": "babyai-local"}
CURRICULUM = LARGER | {"curriculum.easy_first": "objects", "steps": 60}


def study(folder: Path) -> Row:
    ladder = Ladder("babyai", folder)
    _add_blind(ladder, "blind", "babyai")
    start = ladder.test_starts(MODEL, {})
    ladder.test("best prompt", MODEL, ladder.best_prompt(MODEL, PROMPTS, 50, {}), start)
    for seed in SEEDS:
        once = _imitate(ladder, MODEL, "tries", f"sft-{seed}", seed, FIRST_ROUND)
        ladder.test(sft := f"own successes, seed {seed}", once, {}, start)
        twice = _imitate(ladder, once, f"more-tries-{seed}", f"more-sft-{seed}", seed, SECOND_ROUND)
        ladder.test(again := f"a second round, seed {seed}", twice, {}, sft)
        trained = ladder.train(f"rl-{seed}", UNMEASURED | {"seed": seed})
        ladder.test(f"RL, seed {seed}", trained.path, {}, ladder.better(sft, again, "best prompt"))

    _add_blind(ladder, "GoToLocal, blind", "babyai-local")
    ladder.test(
        small := "GoToLocal, RL in small rooms", folder / "rl-0", LARGER, "GoToLocal, blind"
    )
    grown = ladder.train("curriculum", UNMEASURED | CURRICULUM | {"model": folder / "rl-0"})
    ladder.test("GoToLocal, curriculum", grown.path, LARGER, small)
    longer = ladder.train("longer", UNMEASURED | LARGER | {"model": grown.path, "steps": 28})
    ladder.test("GoToLocal, more RL", longer.path, LARGER, "GoToLocal, curriculum")
    return ladder.save()


def _imitate(
    ladder: Ladder, model: str | Path, tries: str, name: str, seed: int, sizes: tuple[int, int]
) -> Path:
    """A round of rejection sampling: play training rooms, and do SFT on the episodes that won."""
    samples, steps = sizes
    tried = ladder.measure(tries, model, SAMPLING | {"eval.samples": samples}, split="train")
    if not (chats := ladder.folder / f"{tries}.jsonl").exists():
        write_chats(tried.result_episodes(), chats, min_reward=1)
    keys = SFT | {"model": model, "data.train": chats, "steps": steps, "seed": seed}
    return ladder.train(name, keys, "sft").path


def held_out_rooms(data: str) -> list[Task]:
    """In the order of a rung's scores."""
    rooms = sample_of(GENERATED[data, "prompts"].rows(held_out=True), TESTS)
    return sorted(rooms, key=lambda task: task.source)


def _add_blind(ladder: Ladder, name: str, data: str) -> None:
    rooms: Any = GENERATED[data, "prompts"]
    tests = held_out_rooms(data)
    alike = [t for t in rooms.rows(held_out=False) if t.info["level"] == tests[0].info["level"]]
    moves = [MOVES[number] for number in best_moves(alike[:300])]
    scores = {"accuracy": [_play(task, moves) for task in tests]}
    ladder.rungs[name] = {"below": None, "scores": scores, "moves": moves}


def _play(task: Task, moves: Sequence[str]) -> float:
    (env := BabyAI(task)).reset()
    return float(any(env.step({SEAT: Reply(move, 1)}).reward for move in moves))
