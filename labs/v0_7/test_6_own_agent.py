"""Graded tests for training an unchanged agent. Each takes your function as its argument."""

from agentrl_lab.course.expect import call, expect_equal

CALL = '<tool_call>{"name": "f", "arguments": {"a": 1, "b": "x y"}}</tool_call>'
REWRITTEN = '<tool_call>{"arguments":{"b":"x y","a":1},"name":"f"}</tool_call>'


def say(role, content):
    return {"role": role, "content": content}


def test_what_counts_as_the_same_reply(same_reply):
    cases = [
        (CALL, REWRITTEN, True, "You compared the calls as text. Compare them as data."),
        ("Yes.\n", " Yes.", True, "White space around the words does not matter."),
        ("Hm.\n" + CALL, "Hm." + REWRITTEN, True, "Compare the words and the calls apart."),
        (CALL, CALL.replace("x y", "xy"), False, "You overlooked a changed argument."),
        (CALL, CALL * 2, False, "You overlooked an added call."),
        ("Hm." + CALL, CALL, False, "You overlooked the words, which the client removed."),
        ("Yes.", "No.", False, "You overlooked the words."),
    ]
    for sampled, sent_back, want, mistake in cases:
        got = call(same_reply, sampled, sent_back)
        expect_equal(got, want, f"{sampled!r} and {sent_back!r}", {mistake: not want})


EARLIER = [say("system", "S"), say("user", "Q")]
RESULTS = [say("tool", "1"), say("user", "Go on.")]


def test_a_history_that_only_grew(continuation):
    for added in (RESULTS, RESULTS[:1]):
        request = [*EARLIER, say("assistant", REWRITTEN), *added]
        got = call(continuation, EARLIER, CALL, request)
        mistakes = {
            "The reply is already in the sequence, so leave it out.": request[2:],
            "A client may write the call's JSON again. Use same_reply.": "None",
        }
        expect_equal("None" if got is None else got, added, "a call and its result", mistakes)


def test_a_history_that_changed(continuation):
    reply = say("assistant", CALL)
    cases = {
        "an edited system message": [say("system", "T"), EARLIER[1], reply, *RESULTS],
        "an edited reply": [*EARLIER, say("assistant", "Other."), *RESULTS],
        "the reply quoted by the user": [*EARLIER, say("user", CALL), *RESULTS],
        "nothing after the reply": [*EARLIER, reply],
        "the same request again": list(EARLIER),
    }
    for case, request in cases.items():
        got = call(continuation, EARLIER, CALL, request)
        mistakes = {"You joined a request that does not only add.": RESULTS}
        expect_equal("None" if got is None else got, "None", case, mistakes)


def joined(join_calls, calls):
    sequences = call(join_calls, calls)
    return sequences and [(ids, "".join(str(int(on)) for on in mask)) for ids, mask in sequences]


def test_calls_that_extend_each_other(join_calls):
    calls = [([1, 2], [3]), ([1, 2, 3, 4], [5, 6]), ([1, 2, 3, 4, 5, 6], [7])]
    ids = [1, 2, 3, 4, 5, 6, 7]
    mistakes = {
        "You lost the marks of the earlier replies.": [(ids, "0000001")],
        "You trained the tool's result too.": [(ids, "0011111")],
    }
    expect_equal(joined(join_calls, calls), [(ids, "0010111")], str(calls), mistakes)
    expect_equal(joined(join_calls, []), [], "no calls")


def test_a_changed_context_starts_a_sequence(join_calls):
    calls = [([1], [2]), ([1, 9, 3], [4]), ([1, 9, 3, 4, 5], [6]), ([1, 2, 7], [8])]
    want = [([1, 2], "01"), ([1, 9, 3, 4, 5, 6], "000101"), ([1, 2, 7, 8], "0001")]
    mistakes = {
        "You joined calls without comparing their ids.": [([1, 2, 7, 8], "0101011")],
    }
    expect_equal(joined(join_calls, calls), want, str(calls), mistakes)
