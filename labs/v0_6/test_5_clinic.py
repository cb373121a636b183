"""Graded tests for the clinic. Reading this file gives the cases away.

Each plays one small step of your repaired case. The trainer is slow to import, so that waits until
a test needs it.
"""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import torch

from agentrl_lab.course.clinic import Case
from agentrl_lab.course.expect import require
from agentrl_lab.course.grading import Mistake

# What the tests' step fixes, whatever the case says. No fault is among these.
SMALL_STEP = {
    "model": "tiny",
    "device": "cpu",
    "seed": 0,
    "rollout.engine": "local",
    "rollout.prompts": 4,
    "rollout.samples": 8,
    "eval.limit": 1,
}


def one_change(repair, broken):
    """The repaired case, and the name of the one setting or function that differs."""
    given = replace(broken, settings=dict(broken.settings), code=dict(broken.code))
    case = repair(given)
    if given != broken:
        raise Mistake("You changed the case in place. with_setting and with_function make a copy.")
    require(isinstance(case, Case), f"You returned {case!r:.60}. Return a Case.")
    if case.recipe != broken.recipe:
        raise Mistake(f"You changed the recipe. Keep {broken.recipe}, and mend its fault.")
    keys, names = {**broken.settings, **case.settings}, {**broken.code, **case.code}
    changes = [key for key in keys if case.settings.get(key, ...) != broken.settings.get(key, ...)]
    changes += [name for name in names if case.function(name) is not broken.function(name)]
    if not changes:
        advice = "with_setting and with_function return a copy, which must differ from the case."
        raise Mistake(f"You changed nothing that the case did not have already. {advice}")
    if len(changes) > 1:
        raise Mistake(f"You changed {' and '.join(changes)}. There is one fault: change one thing.")
    return case, changes[0]


def play_a_step(case):
    from agentrl_lab.train.builder import build
    from agentrl_lab.train.resolve import load_config

    config = load_config(case.recipe, {**case.settings, **SMALL_STEP})
    # Building seeds torch, and a notebook's own random numbers must not notice.
    with (
        torch.random.fork_rng(devices=[]),
        case.running(),
        closing(build(config)[0]) as trainer,
    ):
        return SimpleNamespace(metrics=trainer.step(), episodes=trainer.episodes)


def expect_repair(repair, letter, symptom, causes, advice):
    """`symptom` says what is still wrong with a step, if anything. `causes` are what may change."""
    from agentrl_lab.course.cases import CASES

    case, change = one_change(repair, CASES[letter])
    if change not in SMALL_STEP and (seen := symptom(play_a_step(case))):
        raise Mistake(f"With your change to {change}, {seen} {advice}")
    if change not in causes:
        raise Mistake(f"Changing {change} can only hide the symptom. The fault remains. {advice}")
    return case, change


def cut_short(step):
    if (share := step.metrics["truncated"]) > 0.1:
        return f"{share:.0%} of the replies are still truncated."
    return None


def test_replies_reach_their_end(repair_case_a):
    advice = "Read how the longest replies end, and ask what stopped them."
    expect_repair(repair_case_a, "a", cut_short, ["rollout.max_new_tokens"], advice)


def nothing_to_learn(step):
    if (accuracy := step.metrics["accuracy"]) < 0.25:
        return f"only {accuracy:.0%} of the answers are right, where half were. That goes too far."
    if (idle := step.metrics.get("idle_groups", 0)) > 0.5:
        return f"{idle:.0%} of the groups are still idle."
    return None


def test_groups_have_a_signal(repair_case_b):
    advice = "Read the replies of one group side by side. They should differ, and make sense."
    expect_repair(repair_case_b, "b", nothing_to_learn, ["rollout.temperature"], advice)


def wrongly_paid(step):
    right = [each.reward > 0 for each in step.episodes if each.scores.get("accuracy")]
    wrong = [each.reward > 0 for each in step.episodes if not each.scores.get("accuracy")]
    if any(wrong):
        return f"{sum(wrong)} of {len(wrong)} wrong answers are still paid."
    if sum(right) < 0.75 * len(right):  # a right answer may break the format
        return f"only {sum(right)} of {len(right)} right answers are paid."
    return None


def test_only_right_answers_are_paid(repair_case_c):
    advice = "Read some episodes, and compare what each was paid with what it deserved."
    causes = ["verify_integer", "reward"]
    case, change = expect_repair(repair_case_c, "c", wrongly_paid, causes, advice)
    if change == "reward":
        return
    for truth in (0, 7, -40, 10**6):
        for stated in (truth, truth - 1, truth + 1, -truth):
            accepted = case.function(change)(f"### ANSWER: {stated} ###", truth)
            if bool(accepted) != (stated == truth):
                verb = "accepts" if accepted else "refuses"
                raise Mistake(f"Your {change} {verb} {stated} when the truth is {truth}.")


def disagreement(step):
    if (gap := step.metrics.get("sampler_gap")) is None:
        return "every group is idle, so nothing is trained and there is no sampler_gap to see."
    if not gap < 0.01:
        return f"sampler_gap is still {gap:.2f} nats a token, where a healthy run has 0."
    return None


def test_replies_fit_their_questions(repair_case_d):
    from agentrl_lab.lm.sampling import Completion, Request
    from agentrl_lab.rollout.collector import EpisodeState

    advice = "Read some episodes, each reply beside its question."
    case, change = expect_repair(repair_case_d, "d", disagreement, ["play_together"], advice)

    # The step's games had one seat and one turn. These have several, and lose a seat each round.
    seats = [[1, 2, 3], [4], [5, 6]]
    games = [EpisodeState(None, None, 8, {str(n): Request([n]) for n in own}) for own in seats]

    def generate(requests):
        return [Completion(request.tokens, [0.0], True) for request in requests]

    def advance(moves):
        for game, completions in moves:
            if [each.tokens for each in completions] != [r.tokens for r in game.waiting.values()]:
                raise Mistake(f"Your {change} gives a seat a completion that is not its own.")
            game.waiting = dict(list(game.waiting.items())[1:])

    case.function(change)(list(games), generate, advance)
    if any(game.waiting for game in games):
        raise Mistake(f"Your {change} stops before a game of several turns is over.")


def test_only_sampled_tokens_are_trained(repair_case_e):
    advice = "Ask which tokens of an episode the sampler wrote, and which the update reads."
    case, change = expect_repair(repair_case_e, "e", disagreement, ["action_masks"], advice)

    # Training too few tokens closes the gap as well.
    spans = [(1, 3), (4, 5)]
    for per_turn, want in [(False, [[0, 1, 1, 0, 1]]), (True, [[0, 1, 1], [0, 0, 0, 0, 1]])]:
        got = [list(map(int, mask)) for mask in case.function(change)(list(spans), per_turn)]
        if got != want:
            seen = f"For spans {spans} and per_turn {per_turn}, expected {want} but got {got}."
            raise Mistake(f"The gap is gone, but your {change} has a fault of its own. {seen}")
