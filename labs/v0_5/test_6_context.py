"""Graded tests for managing a context. Each takes your function as its argument."""

from agentrl_lab.course.expect import call, expect_equal, require
from agentrl_lab.envs.context import ContextSettings

SYSTEM, TASK = {"role": "system", "content": "S"}, {"role": "user", "content": "T", "name": "Ada"}
A, B, C = (
    [{"role": "assistant", "content": name}, *[{"role": "tool", "content": name.lower()}] * count]
    for name, count in [("A", 1), ("B", 2), ("C", 1)]
)
WINDOW, NOTES = ContextSettings(window=2), ContextSettings(notes_every=2, notes_prompt="Notes?")


def expect_move(got, move, messages, case, mistakes=None):
    require(isinstance(got, tuple) and len(got) == 2, "Return a pair: the move and the messages.")
    expect_equal(got[1], messages, f"the messages after {case}", mistakes)
    expect_equal(got[0], move, f"the move after {case}")


def test_a_context_with_room_only_grows(next_context):
    mistakes = {"The context already holds the reply, so the agent would read it twice.": B}
    for settings in WINDOW, NOTES, ContextSettings():
        got = call(next_context, [TASK], [A, B], None, settings)
        expect_move(got, "append", B[1:], "two exchanges, with room for both", mistakes)
    got = call(next_context, [TASK], [A, B, C], None, ContextSettings())
    expect_move(got, "append", C[1:], "three exchanges, with no rule switched on")


def test_the_window_keeps_the_task_and_the_latest_turns(next_context):
    mistakes = {
        "You dropped the opening, so the agent no longer knows its task.": [*B, *C],
        "You kept the first exchanges, not the latest.": [SYSTEM, TASK, *A, *B],
        "You counted messages. The window counts whole exchanges.": [SYSTEM, TASK, *C],
    }
    got = call(next_context, [SYSTEM, TASK], [A, B, C], None, WINDOW)
    case = "three exchanges and a window of 2"
    expect_move(got, "replace", [SYSTEM, TASK, *B, *C], case, mistakes)
    got = call(next_context, [TASK], [A, B], None, ContextSettings(window=1))
    expect_move(got, "replace", [TASK, *B], "two exchanges and a window of 1")


def test_notes_are_asked_for(next_context):
    for every in 1, 2:
        settings = ContextSettings(notes_every=every, notes_prompt="Notes?")
        got = call(next_context, [TASK], [A, B, C], None, settings)
        want = [{"role": "user", "content": "Notes?"}]
        expect_move(got, "ask", want, f"three exchanges, with notes_every={every}")


def test_notes_join_the_task(next_context):
    noted = {**TASK, "content": "T\nNotes: N"}
    mistakes = {
        "You dropped the latest exchange, which the agent has not read yet.": [SYSTEM, noted],
        "You dropped the earlier messages of the opening.": [noted, *B],
        "Keep the message's other keys.": [SYSTEM, {"role": "user", "content": "T\nNotes: N"}, *B],
    }
    got = call(next_context, [SYSTEM, dict(TASK)], [A, C, B], "N", NOTES)
    expect_move(got, "replace", [SYSTEM, noted, *B], "the notes 'N'", mistakes)
    mistakes = {"Empty notes are still notes.": A[1:]}
    got = call(next_context, [dict(TASK)], [A], "", NOTES)
    expect_move(got, "replace", [{**TASK, "content": "T\nNotes: "}, *A], "empty notes", mistakes)
