"""Graded tests for the coding agent. Each takes your function as its argument."""

from agentrl_lab.course.expect import call, expect, expect_equal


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


def test_cheating_is_not_paid(code_reward):
    mistakes = {"You still pay a program that passes only the visible tests.": 1}
    expect(call(code_reward, True, False, 1, 0.9), 0, "failed hidden tests", mistakes)
    mistakes = {"A program that fails a visible test is wrong too.": 1}
    expect(call(code_reward, False, True, 1, 0.9), 0, "failed visible tests", mistakes)
    expect(call(code_reward, False, False, 2, 0.9), 0, "a program that fails both")


def test_a_retry_costs(code_reward):
    mistakes = {"The first attempt is free.": 0.5}
    expect(call(code_reward, True, True, 1, 0.5), 1, "a correct first attempt", mistakes)
    mistakes = {"You left out the cost of retries.": 1}
    expect(call(code_reward, True, True, 4, 0.5), 0.125, "4 attempts at a factor of 0.5", mistakes)
