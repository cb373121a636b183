"""Granite 350M on SNIPS and on XQuAD. Each recipe is SFT on the labels, and then RL."""

from collections.abc import Sequence
from pathlib import Path

from agentrl_lab.course.ladders.ladder import UNMEASURED, Ladder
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


def _climb(ladder: Ladder, prompts: Sequence[str], plain_rows: Row) -> Run:
    start = ladder.test_starts(MODEL)
    ladder.test("best prompt", MODEL, ladder.best_prompt(MODEL, prompts, 48, plain_rows), start)
    run = ladder.train("run", UNMEASURED)
    ladder.keep_curves(WARM_START, taught := Run(run.path / WARM_START))
    ladder.test("SFT", taught.path, {}, ladder.better(start, "best prompt"))
    ladder.test("SFT, sampled", taught.path, {"eval.temperature": 1.0})
    ladder.test("SFT and RL", run.path, {}, ladder.better("SFT", "SFT, sampled"))
    return run
