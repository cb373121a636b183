"""Granite 350M on SNIPS, XQuAD and SVAMP. Each recipe is SFT on labels, and then RL."""

from collections.abc import Sequence
from pathlib import Path

from agentrl_lab.course.ladders.ladder import UNMEASURED, Ladder
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.single_turn import labelled_reply
from agentrl_lab.rl.config import WARM_START
from agentrl_lab.runs import Run
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.tasks.calls import CATEGORIES, INTENTS, snips

MODEL = "ibm-granite/granite-4.0-350m"
COPY = (
    "Call the tool that fits the request. Copy each argument word for word from the request, and "
    "leave out those that it does not give."
)
SEARCH_PROMPTS = [
    "Search for the question. Then reply with only the few words of the result that answer it.",
    "Call search with the whole question. Then give the answer alone, with no sentence around it. "
    'For "Who built it?", write "Ada Marsh", and not "It was built by Ada Marsh."',
]
SVAMP_PROMPTS = [
    "Write one expression that solves the whole problem, and give it to the calculator. Leave out "
    "numbers that the question does not need. Then reply with only the number.",
    "Solve the problem with one call to the calculator, and then reply with only the number. For "
    '"Ann had 9 pens and 4 cups. She lost 2 pens and found 5. How many pens has she now?", the '
    'expression is "9 - 2 + 5".',
]
ROOM = {"rollout.max_new_tokens": 256, "rollout.max_turns": 6}  # an untrained model is wordy


def function_calling(folder: Path) -> Row:
    ladder = Ladder("function-calling", folder, ("accuracy", "reward", "right_tool_rate"))
    tasks = snips("dev")  # which neither training nor the choice of a prompt sees
    firsts = [next(task for task in tasks if name in task.ground_truth) for name in INTENTS]
    examples = "\n\n".join(f"{task.query}\n{labelled_reply(task, [])}" for task in firsts)
    run = _climb(ladder, [COPY, f"{COPY} For example:\n\n{examples}"], {"data.train": "snips"})
    for category in CATEGORIES:
        keys = {"data.eval": f"bfcl-{category}", "eval.limit": 100}
        before, after = (f"BFCL {category}, {stage}" for stage in ("untrained", "trained"))
        for name, model, below in (before, MODEL, None), (after, run.path, before):
            ladder.test(name, model, keys, below, transcripts=0)
    return ladder.save()


def wiki_search(folder: Path) -> Row:
    ladder = Ladder("wiki-search", folder, ("f1", "lenient_accuracy", "retrieved_rate"))
    run = _climb(ladder, SEARCH_PROMPTS, {})
    keys = {"data.train": "xquad-zh", "search.documents": "xquad-zh"}
    ladder.test("Chinese, untrained", MODEL, keys)
    ladder.test("Chinese, trained in English", run.path, keys, "Chinese, untrained")
    return ladder.save()


def svamp(folder: Path) -> Row:
    ladder = Ladder("svamp", folder, ("lenient_accuracy", "accuracy"))
    _climb(ladder, SVAMP_PROMPTS, ROOM)
    start = ladder.better("untrained", "untrained, sampled", "best prompt")
    ladder.add_part(before := f"two operations, {start}", start, _has_two_operations, None)
    ladder.add_part("two operations, SFT and RL", "SFT and RL", _has_two_operations, before)
    return ladder.save()


def _has_two_operations(task: Task) -> bool:
    return sum(word in "+-*/" for word in task.info["Equation"].split()) == 2


def _climb(ladder: Ladder, prompts: Sequence[str], untrained: Row) -> Run:
    """`untrained` holds the settings of the rungs that come before training."""
    start = ladder.test_starts(MODEL, untrained)
    prompt = ladder.best_prompt(MODEL, prompts, 48, untrained)
    ladder.test("best prompt", MODEL, {**untrained, **prompt}, start)
    run = ladder.train("run", UNMEASURED)
    ladder.keep_curves(WARM_START, taught := Run(run.path / WARM_START))
    ladder.test("SFT", taught.path, {}, ladder.better(start, "best prompt"))
    ladder.test("SFT and RL", run.path, {}, "SFT")
    return run
