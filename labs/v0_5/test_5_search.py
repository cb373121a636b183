"""Graded tests for the search exercises. Each takes your function as its argument."""

from agentrl_lab.course.expect import call, expect_equal


def test_paragraphs(split_passages):
    text = "a b\nc\n\n\n d \n \t\ne  f\n"
    mistakes = {
        "A single line break does not end a paragraph.": ["a b", "c", "d", "e f"],
        "A line of white space ends a paragraph too.": ["a b c", "d e f"],
    }
    expect_equal(call(split_passages, text, 5, 1), ["a b c", "d", "e f"], repr(text), mistakes)
    expect_equal(call(split_passages, " \n\n", 5, 0), [], "a blank text")


def test_long_paragraphs(split_passages):
    mistakes = {
        "Your windows do not overlap.": ["a b c", "d e f", "g"],
        "Stop once a window has reached the end.": ["a b c", "c d e", "e f g", "g"],
    }
    got = call(split_passages, "a b c d e f g", 3, 1)
    expect_equal(got, ["a b c", "c d e", "e f g"], "7 words, windows of 3, overlap 1", mistakes)
    got = call(split_passages, "a b c d e", 4, 2)
    expect_equal(got, ["a b c d", "c d e"], "5 words, windows of 4, overlap 2")
    expect_equal(call(split_passages, "a b c", 2, 0), ["a b", "c"], "3 words, windows of 2")
    expect_equal(call(split_passages, "a", 4, 3), ["a"], "one word, and an overlap of 3")


def test_the_answer_in_a_result(was_retrieved):
    cases = [
        ("New York", ["Nothing.", "She lives in new  york."], True, "Compare words(...) of both."),
        ("cat", ["cat"], True, "The answer may be the first word or the last."),
        ("cat", ["The location."], False, "You matched a part of a word."),
        ("cat", ["Two cats."], False, "You matched a part of a word."),
        ("New York", ["York is new."], False, "The words must stand together, in order."),
        ("New York", ["It is new", "York"], False, "The answer must be within one result."),
        ("cat", [], False, "There may be no results yet."),
        ("?", ["?", "a"], False, "An answer with no words is never retrieved."),
    ]
    for answer, results, want, mistake in cases:
        got = call(was_retrieved, answer, results)
        expect_equal(got, want, f"{answer!r} in {results}", {mistake: not want})
