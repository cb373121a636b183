"""The clinic's five cases, each with one fault. Reading this file gives them away."""

from collections.abc import Callable

from agentrl_lab.course.clinic import Case
from agentrl_lab.lm.sampling import Completion, Request
from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.rollout.collector import EpisodeState


def action_masks(spans: list[tuple[int, int]], per_turn: bool) -> list[list[bool]]:
    samples = [[span] for span in spans] if per_turn else [spans]
    return [[place >= own[0][0] for place in range(own[-1][1])] for own in samples]


def verify_integer(response: str, truth: int) -> bool:
    stated = formatted_answer(response) or ""
    if len(stated) > 100 or not stated.removeprefix("-").isdecimal():
        return False
    return abs(int(stated) - truth) <= 0.2 * abs(truth)


def play_together(
    games: list[EpisodeState],
    generate: Callable[[list[Request]], list[Completion]],
    advance: Callable[[list[tuple[EpisodeState, list[Completion]]]], None],
) -> None:
    while playing := [game for game in games if game.waiting]:
        requests = [request for game in playing for request in game.waiting.values()]
        completions = generate(requests)
        advance([(game, [completions.pop() for _ in game.waiting]) for game in playing])


# Every case lists the same settings, so that the list does not point at the fault.
USUAL = {"steps": 16, "optim.lr": 1e-4, "rollout.prompts": 8, "rollout.samples": 8}
USUAL |= {"eval.limit": 100, "eval.temperature": 1.0}
SUMS = USUAL | {"rollout.temperature": 1.0, "rollout.max_new_tokens": 56}
TOOLS = USUAL | {"rollout.temperature": 1.0, "rollout.max_new_tokens": 24}
THRIFTY = {"reward": "strict_integer-0.01*length", "eval.metric": "accuracy"}

CASES = {
    "a": Case("rlvr", SUMS | {"rollout.max_new_tokens": 24}),
    "b": Case("rlvr", SUMS | {"rollout.temperature": 0.02}),
    "c": Case("rlvr", SUMS | THRIFTY, {"verify_integer": verify_integer}),
    "d": Case("rlvr", SUMS, {"play_together": play_together}),
    "e": Case("calculator", TOOLS, {"action_masks": action_masks}),
}
