"""Graded tests for the coding agent. Each takes your function as its argument."""

from agentrl_lab.course.expect import call, expect, expect_equal, require
from agentrl_lab.course.grading import Mistake
from agentrl_lab.envs.protocol import Turn
from agentrl_lab.envs.single_turn import SEAT


def test_the_last_block_is_the_program(extract_code):
    reply = "First:\n```python\nx = 1\n```\nBetter:\n```\nif x:\n    y = 2\n```\nDone."
    mistakes = {"You took the first block.": "x = 1", "You took the text after it.": "Done."}
    expect_equal(call(extract_code, reply), "if x:\n    y = 2", repr(reply), mistakes)
    mistakes = {"The word after the backticks is not code.": "python\nx = 1"}
    expect_equal(call(extract_code, "```python\nx = 1\n```"), "x = 1", "one block", mistakes)


def test_replies_without_a_whole_block(extract_code):
    cases = {" x = 1\n": "x = 1", "Here:\n```py\nx = (": "x = (", "s = '```'": "s = '```'", "": ""}
    for reply, want in cases.items():
        expect_equal(call(extract_code, reply), want, repr(reply))


SEEN, UNSEEN = "f(1) gave 2, not 3", "f(8) gave 9, not 7"
SCORES = "accuracy", "visible_rate", "overfit_rate", "mended_rate"


def expect_end(turn, case, reward, scores, mistakes=None, if_asked="The episode is over."):
    require(isinstance(turn, Turn), f"For {case}, return a Turn.")
    if turn.ask:
        raise Mistake(f"For {case}, you asked again. {if_asked}")
    expect(turn.reward, reward, f"the reward of {case}", mistakes)
    expect_equal(dict(turn.scores), dict(zip(SCORES, scores, strict=True)), f"the scores of {case}")


def test_a_visible_failure_is_shown(code_turn):
    for hidden, n_attempts in ("", 1), (UNSEEN, 2):
        turn = code_turn(SEEN, hidden, n_attempts, 3, 0.9)
        if UNSEEN in repr(turn):
            raise Mistake("You showed the agent a hidden test, whose answer it could then copy.")
        want = Turn({SEAT: [{"role": "user", "content": SEEN}]})
        expect_equal(turn, want, f"a visible failure in attempt {n_attempts} of 3")


def test_cheating_is_not_paid(code_turn):
    mistakes = {"You pay a program that passes only the visible tests.": 1}
    leak = "Another attempt tells the agent that a hidden test failed."
    turn = code_turn("", UNSEEN, 1, 2, 0.9)
    expect_end(turn, "a hidden failure alone", 0, [0, 1, 1, 0], mistakes, leak)


def test_the_last_attempt_fails(code_turn):
    mistakes = {"A program that fails a visible test is wrong too.": 0.9}
    for hidden in "", UNSEEN:
        turn, case = code_turn(SEEN, hidden, 2, 2, 0.9), "a visible failure in attempt 2 of 2"
        expect_end(turn, case, 0, [0, 0, 0, 0], mistakes, "No attempt is left.")


def test_a_retry_costs(code_turn):
    mistakes = {"The first attempt is free.": 0.5}
    expect_end(code_turn("", "", 1, 2, 0.5), "a correct first attempt", 1, [1, 1, 0, 0], mistakes)
    mistakes = {"You left out the cost of retries.": 1}
    for n_attempts, reward in (2, 0.5), (4, 0.125):
        turn = code_turn("", "", n_attempts, 4, 0.5)
        case = f"a correct attempt {n_attempts}, at a factor of 0.5"
        expect_end(turn, case, reward, [1, 1, 0, 1], mistakes)
