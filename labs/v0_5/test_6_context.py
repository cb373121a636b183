"""Graded tests for managing a context. Each takes your function as its argument."""

from agentrl_lab.course.expect import call, expect_equal

SYSTEM, TASK = {"role": "system", "content": "S"}, {"role": "user", "content": "T", "name": "Ada"}
A, B, C = (
    [{"role": "assistant", "content": name}, *[{"role": "tool", "content": name.lower()}] * count]
    for name, count in [("A", 1), ("B", 2), ("C", 1)]
)


def test_the_task_and_the_latest_turns_stay(windowed):
    mistakes = {
        "You dropped the opening, so the agent no longer knows its task.": [*B, *C],
        "You kept the first exchanges, not the latest.": [SYSTEM, TASK, *A, *B],
        "You counted messages. The window counts whole exchanges.": [SYSTEM, TASK, *C],
    }
    got = call(windowed, [SYSTEM, TASK], [A, B, C], 2)
    expect_equal(got, [SYSTEM, TASK, *B, *C], "three exchanges and a window of 2", mistakes)


def test_a_window_that_is_not_full(windowed):
    expect_equal(call(windowed, [TASK], [A, B], 3), [TASK, *A, *B], "two exchanges and room for 3")
    expect_equal(call(windowed, [TASK], [], 1), [TASK], "no exchange")


def test_notes_join_the_task(with_notes):
    noted = {**TASK, "content": "T\nNotes: N"}
    mistakes = {
        "You dropped the latest exchange, which the agent has not read yet.": [SYSTEM, noted],
        "You dropped the earlier messages of the opening.": [noted, *B],
        "Keep the message's other keys.": [SYSTEM, {"role": "user", "content": "T\nNotes: N"}, *B],
    }
    got = call(with_notes, [SYSTEM, dict(TASK)], "N", B)
    expect_equal(got, [SYSTEM, noted, *B], "a system message, a task and the notes 'N'", mistakes)
    expect_equal(call(with_notes, [dict(TASK)], "N", A), [noted, *A], "an opening of one message")
