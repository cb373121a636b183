"""Graded tests for the tool-use exercises. Each takes your function as its argument."""

import itertools
import json
import operator
import random
import tracemalloc
from fractions import Fraction

import torch

from agentrl_lab.course.expect import call, expect, require
from agentrl_lab.course.grading import Mistake, Wrong
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Turn
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.lm.sampling import Completion, Request
from agentrl_lab.rollout.collector import EpisodeState
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.maths.arithmetic import bits
from agentrl_lab.tools.toolbox import Observation


def expect_equal(got, want, case, mistakes=None, show=repr):
    """Like `expect`, for a result that is not made of numbers."""
    if got == want:
        return
    seen = f"For {case}, expected {show(want)} but got {show(got):.300}."
    for mistake, value in (mistakes or {}).items():
        if got == value:
            raise Mistake(f"{mistake} {seen}")
    raise Wrong(seen)


def is_list_of(value, kind):
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


OPEN, CLOSE = "<tool_call>", "</tool_call>"
F, G = ToolCall("f", {"x": 1}), ToolCall("g", {"y": "z"})


def body(tool_call, **options):
    return json.dumps({"name": tool_call.name, "arguments": tool_call.arguments}, **options)


def tagged(text):
    return f"{OPEN}{text}{CLOSE}"


def quoted(text):
    """A reply as a message shows it, with the middle of a long one left out."""
    return repr(text) if len(text) <= 160 else f"{text[:60]!r} ... {text[-40:]!r}"


def parsed(parse_tool_calls, reply):
    try:
        got = parse_tool_calls(reply)
    except Wrong:
        raise
    except Exception as error:
        if reply == str(F):
            raise  # the fault is not in how junk is handled, so the line number helps more
        raise Mistake(
            f"A reply made your parser raise, which would stop a whole run. For {quoted(reply)}, "
            f"you raised {type(error).__name__}: {error!s:.80}"
        ) from error
    advice = "Always return a list, of ToolCall(name, arguments) and None."
    message = f"For {quoted(reply)}, you returned {got!r:.80}. {advice}"
    require(is_list_of(got, ToolCall | None), message)
    return got


def expect_plain_calls(parse_tool_calls):
    """Tests start with plain cases, so that a slip there is not blamed on something subtler."""
    mistakes = {"You took the text before the first opening for a call.": [None, F]}
    expect_calls(parse_tool_calls, str(F), [F], mistakes)
    mistakes = {
        "You read from the first opening to the last closing, as a greedy .* does.": [None],
        "You kept only the first call. Is your `return` inside the loop?": [F],
        "You kept only the last call. Add to the list instead of replacing it.": [G],
        "You returned the calls backwards.": [G, F],
    }
    expect_calls(parse_tool_calls, f"{F}{G}", [F, G], mistakes)


def expect_calls(parse_tool_calls, reply, want, mistakes=None):
    expect_equal(parsed(parse_tool_calls, reply), want, quoted(reply), mistakes)


def expect_found(parse_tool_calls, mistake, reply, want):
    """The reply holds one good call, and `mistake` is why a learner might miss or refuse it."""
    missed = parsed(parse_tool_calls, reply) == []
    expect_calls(parse_tool_calls, reply, [want], {mistake: [] if missed else [None]})


def expect_well_formed(parse_tool_calls, mistake, text, want):
    expect_found(parse_tool_calls, mistake, tagged(text), want)


def expect_malformed(parse_tool_calls, mistake, *texts):
    skipped = "You left out a malformed call. Give None for it, so that the model can be told."
    for reply in map(tagged, texts):
        got = parsed(parse_tool_calls, reply)
        mistakes = {skipped: [], mistake: got} if len(got) == 1 else {skipped: []}
        expect_calls(parse_tool_calls, reply, [None], mistakes)


def test_a_reply_with_no_call(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    mistakes = {
        "You gave a None though nothing was opened. With no call, the list is empty.": [None],
        "You found a call that has no opening tag.": [F],
    }
    for reply in ["The answer is 4.", "", body(F), body(F) + CLOSE, "<tool_call", "tool_call"]:
        expect_calls(parse_tool_calls, reply, [], mistakes)


def test_the_same_call_twice(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    mistakes = {"You merged two calls that are alike. Each opening gets an item.": [F]}
    expect_calls(parse_tool_calls, f"{F}{F}", [F, F], mistakes)


def test_text_outside_the_tags(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    mistake = "You let text outside the tags spoil a call."
    for reply in [f"Let me see.\n{F}", f"{F} That is {{it}}.", f"{CLOSE}{F}"]:
        expect_found(parse_tool_calls, mistake, reply, F)
    mistakes = {"You read on to the last closing, as a greedy .* does. Stop at the first.": [None]}
    expect_calls(parse_tool_calls, f"{F} and {CLOSE}", [F], mistakes)


def test_any_json_object_will_do(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    mistake = "You refused white space around the JSON."
    expect_well_formed(parse_tool_calls, mistake, f"  {body(F)}\t", F)
    mistake = "You refused a call of several lines. A . stops at a line's end without re.DOTALL."
    for text in [f"\n{body(F)}\n", body(F, indent=2)]:
        expect_well_formed(parse_tool_calls, mistake, text, F)
    mistake = "You refused other keys, or keys in another order. Neither matters."
    for text in ['"arguments":{"x":1},"name":"f"', '"id": 7, "name": "f", "arguments": {"x": 1}']:
        expect_well_formed(parse_tool_calls, mistake, f"{{{text}}}", F)
    mistake = "You refused empty arguments or an empty name. Test each one's type, not its truth."
    for empty in [ToolCall("f", {}), ToolCall("", {"x": 1})]:
        expect_well_formed(parse_tool_calls, mistake, body(empty), empty)
    mistake = "You refused arguments for what is in them. Leave the JSON to json.loads."
    for arguments in [{"a": {"b": [1, {}]}}, {"x": "1 < 2 } > {"}, {"é": None, "it's": True}]:
        odd = ToolCall("Look up", arguments)
        expect_well_formed(parse_tool_calls, mistake, body(odd, ensure_ascii=False), odd)


def test_bad_json(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    texts = ["", "f(1)", body(F)[:-1], body(F).replace('"', "'"), f"{body(F)} ok", body(F) * 2]
    mistake = "You accepted text that is not JSON. Give json.loads all that is between the tags."
    expect_malformed(parse_tool_calls, mistake, *texts, f"Call {body(F)}")
    mistakes = {
        "You stopped at a malformed call. Carry on to the next.": [F, None],
        "You repeated the call before a malformed one. Forget it first.": [F, F, G],
    }
    expect_calls(parse_tool_calls, f"{F}{tagged('{oops}')}{G}", [F, None, G], mistakes)


def test_json_of_the_wrong_shape(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    texts = ["7", "null", '"name arguments"', '["name", "arguments"]', f"[{body(F)}]"]
    expect_malformed(parse_tool_calls, "You accepted JSON that is not an object.", *texts)
    texts = ['{"name": "f"}', '{"arguments": {}}', "{}", '{"name": "f", "parameters": {}}']
    expect_malformed(parse_tool_calls, "You accepted a call that lacks a key.", *texts)
    texts = [body(ToolCall(name, {})) for name in (7, None, ["f"])]
    expect_malformed(parse_tool_calls, "You accepted a name that is not a string.", *texts)
    texts = [body(ToolCall("f", arguments)) for arguments in ("{}", [], [["x", 1]], None, 7)]
    expect_malformed(parse_tool_calls, "You accepted arguments that are not an object.", *texts)


def test_a_call_that_is_never_closed(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    accepted = "You accepted a call with no closing tag, as when a reply is cut short."
    skipped = "You left out an opening that is never closed. It gets a None."
    expect_calls(parse_tool_calls, OPEN + body(F), [None], {accepted: [F], skipped: []})
    expect_calls(parse_tool_calls, f"{F}{OPEN}", [F, None], {skipped: [F]})
    mistakes = {
        "You let an unclosed call swallow the next one. A new opening ends it.": [None],
        accepted: [F, G],
        skipped: [G],
    }
    expect_calls(parse_tool_calls, f"{OPEN}{body(F)}{G}", [None, G], mistakes)


def test_a_tag_inside_a_string(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    for tag, want in [(CLOSE, [None]), (OPEN, [None, None])]:
        inner = ToolCall("f", {"x": tag})
        mistakes = {"You passed over a tag inside a JSON string. It counts there too.": [inner]}
        expect_calls(parse_tool_calls, tagged(body(inner)), want, mistakes)


def test_json_that_python_cannot_hold(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    expect_malformed(parse_tool_calls, "You accepted junk.", "[" * 100_000, "9" * 5000)


def test_random_replies(parse_tool_calls):
    expect_plain_calls(parse_tool_calls)
    rng = random.Random(0)
    for _ in range(100):
        reply, want = rng.choice(["", "Hm. ", "{\n"]), []
        for _ in range(rng.randint(0, 12)):
            made = ToolCall(rng.choice(["add", "look_up"]), {"n": rng.randint(-99, 99)})
            text, item = rng.choice([(str(made), made)] * 2 + [(tagged("{"), None), (OPEN, None)])
            reply += text + rng.choice(["", "\n", " So, ", "}"])
            want.append(item)
        expect_calls(parse_tool_calls, reply, want)


OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
HALF = Fraction(1, 2)
REFUSALS = (ValueError, OverflowError, ZeroDivisionError)

# No case here is truly huge, so an answer with no guard at all still finishes at once.


def exact(tree):
    """The tree with a Fraction for each plain number."""
    if isinstance(tree, tuple):
        return tree[0], exact(tree[1]), exact(tree[2])
    return Fraction(tree)


def of_bits(count):
    return 2 ** (count - 1)


def written(value):
    """A tree, a number or a kind of error, as a message shows it."""
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, tuple):
        sides = [written(side) for side in value[1:]]
        left, right = (side if side.isdigit() else f"({side})" for side in sides)
        return f"{left} {value[0]} {right}"
    size = bits(Fraction(value))
    return str(value) if size <= 200 else f"a number of {size} bits"


def expect_outcome(evaluate_arithmetic, tree, want, mistakes=None, otherwise=None):
    """An outcome is a value or a kind of error. `otherwise` is the mistake of raising nothing."""
    case = written(tree)
    try:
        got = evaluate_arithmetic(exact(tree))
    except REFUSALS as error:
        got = next(kind for kind in REFUSALS if isinstance(error, kind))
        if got not in (want, *(mistakes or {}).values()):
            seen = f"For {case}, expected {written(want)}, but you raised {error!r:.100}."
            raise Wrong(seen) from None
    require(got is not None, f"For {case}, you returned None. Is a `return` missing?")
    if otherwise and not isinstance(got, type):
        raise Mistake(f"{otherwise} For {case}, expected {written(want)}, but you raised nothing.")
    if not isinstance(got, Fraction | type):
        raise Mistake(f"For {case}, your result's type is {type(got).__name__}. Return a Fraction.")
    expect_equal(got, want, case, mistakes, written)


def expect_single_steps(evaluate_arithmetic):
    swapped = "You swapped the left side and the right."
    rounded = "You went through a float, which rounds. Stay with Fractions."
    for tree, want, mistakes in [
        (7, 7, {}),
        (("+", 7, 2), 9, {}),
        (("-", 7, 2), 5, {swapped: -5}),
        (("*", 7, 2), 14, {}),
        (("/", 7, 2), Fraction(7, 2), {swapped: Fraction(2, 7), "You divided with //.": 3}),
        (("^", 7, 2), 49, {swapped: 128, "You used Python's ^, which is not a power. Use **.": 5}),
        (("+", Fraction(1, 10), Fraction(2, 10)), Fraction(3, 10), {rounded: 0.1 + 0.2}),
        (("/", 1, 3), Fraction(1, 3), {rounded: 1 / 3}),
        (("^", 3, 40), 3**40, {rounded: 3.0**40}),
    ]:
        expect_outcome(evaluate_arithmetic, tree, want, mistakes)


def test_steps_within_steps(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    expect_outcome(evaluate_arithmetic, ("*", ("-", 1, 6), ("+", 3, 4)), -35)
    expect_outcome(evaluate_arithmetic, ("-", 1, ("-", 2, ("/", 3, 4))), Fraction(-1, 4))


def test_exponents(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    mistakes = {
        "You refused a negative exponent. It is a whole number too.": ValueError,
        "You dropped the exponent's sign. Only the prediction uses its size alone.": 8,
    }
    expect_outcome(evaluate_arithmetic, ("^", 2, -3), Fraction(1, 8), mistakes)
    expect_outcome(evaluate_arithmetic, ("^", Fraction(-2, 3), 3), Fraction(-8, 27))
    expect_outcome(evaluate_arithmetic, ("^", 0, 0), 1, {"You took 0^0 for 0.": 0})
    mistakes = {"You judged the exponent before working it out. Its value counts.": ValueError}
    expect_outcome(evaluate_arithmetic, ("^", 5, ("*", HALF, 4)), 25, mistakes)


def test_an_exponent_must_be_whole(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    mistake = "You accepted an exponent that is not a whole number."
    for base, exponent in [(4, HALF), (2, Fraction(-7, 3)), (1, HALF), (0, HALF), (-1, HALF)]:
        expect_outcome(evaluate_arithmetic, ("^", base, exponent), ValueError, otherwise=mistake)


def test_division_by_zero(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    mistake = "You hid a division by 0. Work out both sides, and let Fraction raise."
    bad = ("/", 1, 0)
    for tree in [bad, ("/", 0, ("-", 2, 2)), ("^", 0, -1), ("*", 0, bad), ("^", bad, 0)]:
        expect_outcome(evaluate_arithmetic, tree, ZeroDivisionError, otherwise=mistake)


def expect_a_limit_on_powers(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    mistake = (
        "You allowed a power whose predicted size is over MAX_BITS. Go by bits(left) × |right|, "
        "not by the size of the result."
    )
    for tree in [("^", 2, 5001), ("^", of_bits(100), 101), ("^", of_bits(10_001), 1)]:
        expect_outcome(evaluate_arithmetic, tree, OverflowError, otherwise=mistake)


def test_the_limit_on_powers(evaluate_arithmetic):
    expect_a_limit_on_powers(evaluate_arithmetic)
    mistakes = {"You refused a power predicted at less than MAX_BITS.": OverflowError}
    expect_outcome(evaluate_arithmetic, ("^", 2, 4999), 2**4999, mistakes)
    expect_outcome(evaluate_arithmetic, ("^", of_bits(10_001), 0), 1, mistakes)
    mistakes = {"You refused a prediction of exactly MAX_BITS, which is allowed.": OverflowError}
    for base, exponent in [(3, 5000), (of_bits(100), 100), (HALF, -5000)]:
        tree = ("^", base, exponent)
        expect_outcome(evaluate_arithmetic, tree, Fraction(base) ** exponent, mistakes)
    for tree, mistake in [
        (("^", 2, -5001), "You let a negative exponent past the limit. Use abs(right)."),
        (("^", HALF, 5001), "You let a base between -1 and 1 past the limit. Its bottom grows."),
        (("^", -2, 5001), "You let a negative base past the limit."),
        (("^", 9, ("^", 9, 4)), "You let a tower of powers past the limit."),
        (("*", 0, ("^", 2, 5001)), "You let an inner step past the limit. Check every step."),
    ]:
        expect_outcome(evaluate_arithmetic, tree, OverflowError, otherwise=mistake)


def test_a_huge_power_is_never_computed(evaluate_arithmetic):
    expect_a_limit_on_powers(evaluate_arithmetic)
    # This power takes a moment and 130 kB to compute, and the memory gives it away.
    tree, was_tracing = ("^", 2**100, 10_000), tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        expect_outcome(evaluate_arithmetic, tree, OverflowError)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        if not was_tracing:
            tracemalloc.stop()
    if peak - before > 100_000:
        raise Mistake(
            "You computed a huge power before refusing it, which for 9^9^9 would take hours. Raise "
            f"first. For (2^100) ^ 10000, you used {(peak - before) // 1000} kB of memory."
        )


def test_powers_that_never_grow(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    mistakes = {"You refused a power of 0, 1 or -1, whose predicted size is 0.": OverflowError}
    for base, exponent in itertools.product([1, -1, 0], [20_000, 20_001, -20_001]):
        want = Fraction(base) ** exponent if base or exponent > 0 else ZeroDivisionError
        expect_outcome(evaluate_arithmetic, ("^", base, exponent), want, mistakes)


def test_the_limit_on_other_steps(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    mistakes = {"You refused a lone Fraction, which is its own value at any size.": OverflowError}
    expect_outcome(evaluate_arithmetic, of_bits(10_001), of_bits(10_001), mistakes)
    under = {"You refused a step predicted at less than MAX_BITS.": OverflowError}
    level = {"You refused a prediction of exactly MAX_BITS, which is allowed.": OverflowError}
    for (sign, apply), size in itertools.product(OPERATORS.items(), [5000, 9000, 2]):
        left, right = Fraction(of_bits(size)), Fraction(of_bits(10_000 - size))
        expect_outcome(evaluate_arithmetic, (sign, left, right / 2), apply(left, right / 2), under)
        expect_outcome(evaluate_arithmetic, (sign, left, right), apply(left, right), level)
        over = f"You allowed a {sign} with bits(left) + bits(right) over MAX_BITS."
        for tree in [(sign, left, right * 2), (sign, -1 / left, 1 / (right * 2))]:
            expect_outcome(evaluate_arithmetic, tree, OverflowError, otherwise=over)


def test_the_first_fault_is_the_one_raised(evaluate_arithmetic):
    expect_a_limit_on_powers(evaluate_arithmetic)
    expect_outcome(evaluate_arithmetic, ("^", 4, HALF), ValueError)
    expect_outcome(evaluate_arithmetic, ("/", 1, 0), ZeroDivisionError)
    mistakes = {"You checked the size first. Check that the exponent is whole.": OverflowError}
    expect_outcome(evaluate_arithmetic, ("^", 2, 5001 + HALF), ValueError, mistakes)
    mistakes = {"You looked for a division by 0 too soon. It comes last.": ZeroDivisionError}
    expect_outcome(evaluate_arithmetic, ("^", 0, -HALF), ValueError, mistakes)
    expect_outcome(evaluate_arithmetic, ("/", of_bits(10_001), 0), OverflowError, mistakes)
    mistakes = {"You worked out the right side first. The left comes first.": ValueError}
    for sign in "+-*/^":
        tree = (sign, ("/", 1, 0), ("^", 2, HALF))
        expect_outcome(evaluate_arithmetic, tree, ZeroDivisionError, mistakes)


def test_random_trees(evaluate_arithmetic):
    expect_single_steps(evaluate_arithmetic)
    rng = random.Random(0)

    def grow(depth):
        """A tree and its value."""
        if depth == 0:
            leaf = Fraction(rng.randint(-9, 9), rng.choice([1, 1, 2, 7]))
            return leaf, leaf
        (left, a), (right, b) = grow(depth - 1), grow(rng.randrange(depth))
        sign = rng.choice("+-*/^" if a and b else "+-*")
        if sign == "^":
            exponent = rng.randint(-3, 3)
            return (sign, left, exponent), a**exponent
        return (sign, left, right), OPERATORS[sign](a, b)

    for _ in range(100):
        expect_outcome(evaluate_arithmetic, *grow(rng.randint(1, 3)))


WORKED, FAILED = Observation("12"), Observation("Error: no tool 'g'.", "unknown")


def turn_after(tool_turn, reply, observations, truth):
    """The learner's turn, and the case in words."""
    case = f"{quoted(reply)} with {len(observations)} observation(s) and truth {truth!r}"
    turn = call(tool_turn, reply, list(observations), truth)
    require(isinstance(turn, Turn), f"For {case}, you returned {turn!r:.80}. Return a Turn.")
    if turn.reward != 0:
        mistake = "You set the turn's reward. Leave it at 0: the reward function pays later."
        raise Mistake(f"{mistake} For {case}, it was {turn.reward!r:.80}.")
    require(not turn.dropped, f"For {case}, you dropped the episode. It must be trained on.")
    return turn, case


def expect_results(tool_turn, observations, mistake, words="", truth="42", scores=None):
    """The calls' results must go back to the model. `mistake` is why a learner might stop."""
    turn, case = turn_after(tool_turn, str(F) * len(observations) + words, observations, truth)
    if not turn.ask:
        raise Mistake(f"{mistake} For {case}, you asked nobody.")
    if "accuracy" in turn.scores:
        raise Mistake(f"You graded a reply that made calls. For {case}, there is no accuracy yet.")

    def asking(texts, role="tool"):
        return {SEAT: [{"role": role, "content": text} for text in texts]}

    texts = [each.text for each in observations]
    mistakes = {
        "You gave the results another role. It must be `tool`.": asking(texts, "user"),
        "You passed on each Observation. The content is its text.": asking(observations),
        'You asked a seat called "SEAT". SEAT is a constant.': {"SEAT": asking(texts)[SEAT]},
        "You left out failed calls. The model must see its errors to mend them.": asking(
            each.text for each in observations if each.failure is None
        ),
        "You passed on only the first result.": asking(texts[:1]),
        "You passed on only the last result.": asking(texts[-1:]),
        "You joined the results. Each call gets its own message.": asking(["\n".join(texts)]),
    }
    expect_equal(turn.ask, asking(texts), f"`ask` after {case}", mistakes)
    errors = len([each for each in observations if each.failure])
    want = {"tool_calls": len(texts), "tool_errors": errors}
    expect_equal(turn.scores, want, f"`scores` after {case}", scores)


def expect_one_result(tool_turn):
    scores = {
        "You left out tool_errors when it is 0.": {"tool_calls": 1},
        "You counted a call that worked as an error.": {"tool_calls": 1, "tool_errors": 1},
    }
    mistake = "You ended the episode at a call, so the model never sees the result."
    expect_results(tool_turn, [WORKED], mistake, scores=scores)


def expect_final(tool_turn, reply, truth, want, mistakes=None):
    turn, case = turn_after(tool_turn, reply, [], truth)
    if turn.ask:
        mistake = "You asked again after a reply with no call. It is final, right or wrong."
        raise Mistake(f"{mistake} For {case}, you asked {turn.ask!r:.80}.")
    counts = {"tool_calls": 0, "tool_errors": 0}
    mistakes = {"You gave a final reply the tool scores too.": want | counts, **(mistakes or {})}
    expect_equal(turn.scores, want, f"`scores` after {case}", mistakes)


def test_each_call_gets_a_message(tool_turn):
    expect_one_result(tool_turn)
    observations = [Observation("7"), Observation(""), Observation(" 3\n"), Observation("7")]
    expect_results(tool_turn, observations, "You ended the episode after several calls.")
    expect_results(tool_turn, [WORKED], "You ended a task early for having no truth.", truth="")


def test_failed_calls_are_answered_too(tool_turn):
    expect_one_result(tool_turn)
    mistake = "You ended the episode at a failed call. The model may try again."
    scores = {
        "You counted only the calls that worked.": {"tool_calls": 1, "tool_errors": 2},
        "You told whether any call failed. Count them.": {"tool_calls": 3, "tool_errors": 1},
    }
    expect_results(tool_turn, [FAILED, WORKED, FAILED], mistake, scores=scores)
    expect_results(tool_turn, [FAILED], mistake)
    by_text = "You judged a call by its text. Look at its `failure`."
    scores = {by_text: {"tool_calls": 1, "tool_errors": 0}}
    expect_results(tool_turn, [Observation("1 2 [Cut]", "oversized")], mistake, scores=scores)


def test_an_answer_beside_a_call(tool_turn):
    expect_one_result(tool_turn)
    mistake = "You accepted an answer beside a call. The model wrote it before seeing the result."
    for observation, answer in itertools.product([WORKED, Observation("42")], [42, 41]):
        expect_results(tool_turn, [observation], mistake, f"\n#### {answer}")
    mistake = "You ended the episode at a failed call. The model may try again."
    expect_results(tool_turn, [FAILED], mistake, "\n#### 42")


def test_a_reply_with_no_call_is_final(tool_turn):
    right, wrong = {"accuracy": 1.0}, {"accuracy": 0.0}
    refused = {"You refused a right answer. Use grade_answer(reply, truth), in that order.": wrong}
    for reply, truth in [("6 * 7 = 42\n#### 42", "42"), ("#### 0.5", "1/2"), ("#### 0", "0")]:
        expect_final(tool_turn, reply, truth, right, refused)
    mistakes = {
        "You accepted a wrong answer. Let grade_answer decide.": right,
        "You gave a wrong answer no score. Its accuracy is 0.0.": {},
    }
    for reply in ["#### 41", "#### 142", "Not 42.\n#### 7", "Let me think.", ""]:
        expect_final(tool_turn, reply, "42", wrong, mistakes)


def test_a_task_with_no_truth(tool_turn):
    mistakes = {"You scored a task that has no truth. It would count as wrong.": {"accuracy": 0.0}}
    for reply in ["#### 42", ""]:
        expect_final(tool_turn, reply, "", {}, mistakes)


def test_random_observations(tool_turn):
    expect_one_result(tool_turn)
    rng, failures = random.Random(0), [None, None, "timeout", "malformed", "failed"]
    for count in range(1, 13):
        observations = [Observation(str(rng.random()), rng.choice(failures)) for _ in range(count)]
        expect_results(tool_turn, observations, "You ended the episode at a reply that made calls.")


class WatchedState(EpisodeState):
    """A game that stops a loop which would look at it for ever."""

    looks = 0

    def __getattribute__(self, name):
        if name == "waiting":
            self.looks += 1
            if self.looks > 2000:
                raise Mistake("Your loop never ends. Stop once no game has anyone waiting.")
        return super().__getattribute__(name)


class Table:
    """Some games, with a `generate` and an `advance` that check every call.

    A script such as "ab c" is a game in which seats a and b reply in round 1, and c in round 2.
    """

    def __init__(self, scripts, same_prompts):
        self.scripts, self.same_prompts = [script.split() for script in scripts], same_prompts
        self.games = [WatchedState(object(), Episode(Task("", "")), 8) for _ in scripts]
        self.ids, self.round, self.completions = itertools.count(1), 0, None
        self.next_round()

    def next_round(self):
        self.requests, self.playing = [], []
        for game, script in zip(self.games, self.scripts, strict=True):
            seats = script[self.round] if self.round < len(script) else ""
            game.waiting = {s: Request([0 if self.same_prompts else next(self.ids)]) for s in seats}
            game.looks = 0
            self.requests += game.waiting.values()
            self.playing += [(game, len(seats))] if seats else []
        self.round, self.completions = self.round + 1, None

    def check(self, condition, mistake):
        if not condition:
            lengths = [len(script) for script in self.scripts]
            raise Mistake(f"{mistake} That was in round {self.round} of games lasting {lengths}.")

    def generate(self, requests):
        kind = "generate takes one flat list of requests, the values of each `waiting`."
        self.check(is_list_of(requests, Request), f"{kind} You gave it {requests!r:.80}.")
        self.check(requests, "You gave generate an empty list. Stop once nobody is waiting.")
        self.check(self.completions is None, "You called generate again before calling advance.")
        if requests != self.requests:
            self.check(
                all(request in self.requests for request in requests),
                "You sent a request that no seat is waiting on. Read `waiting` anew each round.",
            )
            self.check(
                len(self.playing) == 1 or requests != self.requests[: self.playing[0][1]],
                "You played the games one at a time. All of a round's requests share one batch.",
            )
            self.check(
                len(requests) == len(self.requests),
                f"You sent {len(requests)} request(s), but {len(self.requests)} seats are waiting.",
            )
            self.check(False, "You reordered the requests. Go game by game, in `waiting`'s order.")
        self.completions = [Completion([next(self.ids)], [0.0], True) for _ in requests]
        return list(self.completions)

    def advance(self, moves):
        pairs = is_list_of(moves, tuple | list) and all(
            len(move) == 2 and isinstance(move[0], EpisodeState) and is_list_of(move[1], Completion)
            for move in moves
        )
        self.check(pairs, "advance takes a list of pairs: a game, and a list of its completions.")
        self.check(moves, "You gave advance an empty list.")
        self.check(self.completions, "You called advance without calling generate in that round.")
        self.check(
            all(game.waiting for game, _ in moves),
            "You kept a finished game in the batch. Leave out those with nobody waiting.",
        )
        self.check(
            len(moves) == len(self.playing),
            f"You advanced {len(moves)} game(s), but {len(self.playing)} are in play. "
            "One call takes them all.",
        )
        left = self.completions
        for (game, completions), (due, count) in zip(moves, self.playing, strict=True):
            self.check(game is due, "You must give advance the games themselves, in their order.")
            own, left = left[:count], left[count:]
            self.check(
                all(completion in own for completion in completions),
                "You handed a completion to the wrong game. Each takes as many as it has seats "
                "waiting, from where the game before it stopped.",
            )
            self.check(completions == own, "A game must get one completion a seat, in their order.")
        self.next_round()


def play(play_together, *scripts, same_prompts=False):
    table = Table(scripts, same_prompts)
    games = list(table.games)
    play_together(games, table.generate, table.advance)
    if list(map(id, games)) != list(map(id, table.games)):
        raise Mistake("You changed games in place. The caller reads every episode from that list.")
    table.check(not table.playing, "You stopped while a game still had a seat waiting.")


def test_games_share_each_batch(play_together):
    play(play_together, "a a", "a a", "a a")


def test_games_end_at_different_times(play_together):
    play(play_together, "a a", "a a", "a a")
    play(play_together, "a", "a a a", "a a", "a a a a", "a")
    play(play_together, "a " * 150, "a")


def test_games_with_several_seats(play_together):
    play(play_together, "a a", "a a", "a a")
    play(play_together, "ba c", "a cab", "dca bd")


def test_games_that_are_over_from_the_start(play_together):
    play(play_together, "a a", "a a", "a a")
    play(play_together, "", "a a", "", "a")
    play(play_together, "", "")
    play(play_together)


def test_games_with_the_same_prompt(play_together):
    # A group's episodes all start alike, and each must still get a sample of its own.
    play(play_together, "a a", "a a", "a a")
    play(play_together, "a ab", "a ab", "a ab", same_prompts=True)


def test_random_games(play_together):
    play(play_together, "a a", "a a", "a a")
    rng = random.Random(0)

    def script():
        rounds = [rng.sample("abcdefg", rng.randint(1, 5)) for _ in range(rng.randint(0, 6))]
        return " ".join(map("".join, rounds))

    for count in (1, 2, 3, 5, 8, 20):
        play(play_together, *(script() for _ in range(count)))


def expect_masks(action_masks, spans, per_turn, want, mistakes=None):
    """Like `expect`, for masks written like "011 00001"."""
    case = f"spans {spans} and per_turn {per_turn}"
    got = call(action_masks, list(spans), per_turn)
    well_formed = isinstance(got, list) and all(is_list_of(mask, bool) for mask in got)
    advice = "Return a list of masks, even if there is one, each a list of True and False."
    require(well_formed, f"For {case}, you returned {got!r:.80}. {advice}")
    digits = " ".join("".join(str(int(flag)) for flag in mask) or "[]" for mask in got)
    expect_equal(digits, want, case, mistakes, lambda masks: f"masks {masks or 'of nothing'}")


def expect_one_reply(action_masks, per_turn):
    mistakes = {
        "You trained the prompt too. Only what the model wrote is true.": "11111",
        "You left the prompt out. A sample starts at the first token.": "111",
        "You trained the token at `end`. As in a slice, it is one past the reply.": "001111",
        "You left out the reply's last token, so the model would not learn to stop.": "00110",
        "You left out the reply's first token.": "00011",
        "Your mask runs past the last token that it trains.": "001110",
        "You took `end` for the reply's length.": "0011111",
        "You swapped true and false. True means trained.": "11000",
    }
    expect_masks(action_masks, [(2, 5)], per_turn, "00111", mistakes)


def test_tool_output_is_not_trained(action_masks):
    expect_one_reply(action_masks, False)
    mistakes = {
        "You trained on the tool's output, so the model would learn to make results up.": "011111",
        "You trained only the last reply. Without per_turn, one sample trains them all.": "000001",
        "You trained only the first reply. Without per_turn, one sample trains them all.": "011",
        "You gave each reply its own sample, though per_turn is false.": "011 000001",
        "You counted `start` from the reply before. It counts from the first token.": "011000001",
        "You left out the tool's output. It stays in the sample, as false.": "0111",
    }
    expect_masks(action_masks, [(1, 3), (5, 6)], False, "011001", mistakes)


def test_a_sample_for_each_turn(action_masks):
    expect_one_reply(action_masks, True)
    mistakes = {
        "You trained an earlier reply again. In a later sample it is only context.": "011 011001",
        "You made every mask full length. Each ends with its own reply.": "011000 000001",
        "You made one sample, though per_turn is true.": "011001",
        "You cut off the earlier turns. Every sample starts at the first token.": "011 001",
        "You trained on the tool's output, so the model would learn to make it up.": "011 000111",
        "Your samples are all the same list. Start a new one for each.": "011001 011001",
        "You returned the samples backwards.": "000001 011",
    }
    expect_masks(action_masks, [(1, 3), (5, 6)], True, "011 000001", mistakes)


def test_replies_with_nothing_before_them(action_masks):
    for per_turn, want in [(False, "11101"), (True, "11 001 00001")]:
        expect_one_reply(action_masks, per_turn)
        expect_masks(action_masks, [(0, 2), (2, 3), (4, 5)], per_turn, want)


def test_random_conversations(action_masks):
    rng = random.Random(0)
    for _ in range(30):
        whole, spans, own = "", [], []
        for _ in range(rng.randint(1, 6)):
            read, wrote = "0" * rng.randint(0, 6), "1" * rng.randint(1, 5)
            start, whole = len(whole + read), whole + read + wrote
            spans.append((start, len(whole)))
            own.append("0" * start + wrote)
        expect_masks(action_masks, spans, False, whole)
        expect_masks(action_masks, spans, True, " ".join(own))


def centred(groups):
    return groups - groups.mean(dim=-1, keepdim=True)


def behind_the_best(groups):
    return groups - groups.amax(dim=-1, keepdim=True)


def judged(turn_advantages, rewards, estimator):
    episodes, longest = len(rewards), max(map(len, rewards))

    def compare(groups):
        is_table = isinstance(groups, torch.Tensor) and groups.ndim == 2
        if not (is_table and groups.dtype == torch.float32):
            advice = "compare takes a float32 tensor of shape (groups, episodes)."
            raise Mistake(f"{advice} For rewards {rewards}, you gave it {groups!r:.80}.")
        rows, members = groups.shape
        if members == episodes:
            return estimator(groups)
        if rows == episodes or members == longest == min(map(len, rewards)):
            mistake = "You compared an episode's turns with each other. Make a row for each turn."
        elif members > episodes:
            mistake = "You took one baseline over all the turns. Each turn has a group of its own."
        else:
            mistake = "You left an episode out of a group. One that is over stays in."
        seen = f"For rewards {rewards}, you gave compare shape {(rows, members)}"
        raise Mistake(f"{mistake} {seen}, but a row must hold all {episodes} episodes.")

    got = call(turn_advantages, [list(paid) for paid in rewards], compare)
    kind = got.dtype if isinstance(got, torch.Tensor) else type(got).__name__
    require(kind == torch.float32, f"Your result's type is {kind}. Return a float32 tensor.")
    return got


def expect_two_turns(turn_advantages):
    # The returns are 3 and 2, 4 and 4, 8 and 0. Their means are 5 at turn 0 and 2 at turn 1.
    rewards = [[1.0, 2.0], [0.0, 4.0], [8.0, 0.0]]
    returns = torch.tensor([[3.0, 2], [4, 4], [8, 0]])
    mistakes = {
        "You judged each turn by its own reward. Add the later ones.": [[-2, 0], [-3, 2], [5, -2]],
        "You counted rewards that were paid before the turn.": [[-2, -2], [-1, -1], [3, 3]],
        "You added up the earlier rewards. A return looks ahead.": [[-2, -2], [-3, -1], [5, 3]],
        "You left out the turn's own reward.": [[0, 0], [2, 0], [-2, 0]],
        "You returned the returns. Pass them through compare.": returns,
        "You took one baseline over all the turns. Each turn has its own.": returns - 3.5,
        "You returned (turns, episodes). Transpose it.": [[-2, -1, 3], [0, 2, -2]],
    }
    got = judged(turn_advantages, rewards, centred)
    expect(got, [[-2, 0], [-1, 2], [3, -2]], f"rewards {rewards}, less each row's mean", mistakes)


def test_the_given_estimator_is_used(turn_advantages):
    expect_two_turns(turn_advantages)
    rewards = [[1.0, 2.0], [0.0, 4.0], [8.0, 0.0]]
    mistake = "You subtracted the mean yourself. Leave that to compare, which may do otherwise."
    mistakes = {mistake: [[-2, 0], [-1, 2], [3, -2]]}
    got = judged(turn_advantages, rewards, behind_the_best)
    expect(got, [[-5, -2], [-4, 0], [0, -4]], f"rewards {rewards}, less each row's best", mistakes)


def test_an_episode_that_is_over_stays_in(turn_advantages):
    expect_two_turns(turn_advantages)
    # At turn 2, the first episode still counts, with its last turn's return of 4.
    rewards = [[2.0, 4.0], [0.0, 0.0, 2.0]]
    zero = "You gave a finished episode a return of 0. It keeps that of its last turn."
    total = "You gave a finished episode its total. It keeps the return of its last turn."
    padded = "You padded the rewards, so the last one counts again. Pad the returns instead."
    past = "You blanked the places past an episode's end. Leave what compare gave there."
    mistakes = {
        zero: [[2, 1, -1], [-2, -1, 1]],
        total: [[2, 1, 2], [-2, -1, -2]],
        padded: [[4, 3, 1], [-4, -3, -1]],
        "You cut every episode to the shortest. Go on to the longest.": [[2, 1], [-2, -1]],
        past: [[2, 1, 0], [-2, -1, -1]],
    }
    got = judged(turn_advantages, rewards, centred)
    expect(got, [[2, 1, 1], [-2, -1, -1]], f"rewards {rewards}, less each row's mean", mistakes)


def test_only_last_turns_pay(turn_advantages):
    expect_two_turns(turn_advantages)
    rewards = [[1], [0, 0, 0], [0, 1], [0]]
    got = judged(turn_advantages, rewards, centred)
    expect(got, [[0.5] * 3, [-0.5] * 3] * 2, f"rewards {rewards}, less each row's mean")


def test_random_episodes(turn_advantages):
    expect_two_turns(turn_advantages)
    rng = random.Random(0)
    for lengths in [(1,), (4,), (1, 1), (3, 3, 3), (2, 5, 1, 4), (9, 1, 6, 2, 7, 3)]:
        rewards = [[round(rng.uniform(-2, 2), 2) for _ in range(length)] for length in lengths]
        returns = torch.zeros(len(lengths), max(lengths))
        for row, paid in zip(returns, rewards, strict=True):
            row += paid[-1]
            for turn, reward in enumerate(paid[:-1]):
                row[: turn + 1] += reward
        got = judged(turn_advantages, rewards, lambda groups: groups + centred(groups) ** 2 / 10)
        want = returns + centred(returns.T).T ** 2 / 10
        expect(got, want, f"random episodes of {list(lengths)} turns")
