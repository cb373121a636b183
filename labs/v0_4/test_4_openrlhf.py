"""Graded tests for the OpenRLHF exercises. Each takes your function as its argument."""

import itertools
import random
import re
from numbers import Integral

from agentrl_lab.course.expect import call, expect, require
from agentrl_lab.course.grading import Mistake, Wrong


def is_span(span):
    pair = isinstance(span, tuple) and len(span) == 2
    return pair and all(isinstance(edge, Integral) for edge in span)


def expect_spans(action_spans, mask, want, mistakes=None):
    """Like `expect`, for the spans of a mask written like "0110"."""
    case = f"actions {' '.join(mask)}" if mask else "an empty list"
    got = call(action_spans, [digit == "1" for digit in mask])
    require(got is not None, f"For {case}, you returned None. Always return a list.")
    well_formed = isinstance(got, list) and all(map(is_span, got))
    advice = "Return a list of (start, end) tuples of whole numbers."
    require(well_formed, f"For {case}, you returned {got!r:.80}. {advice}")
    if got == want:
        return
    seen = f"For {case}, expected {want} but got {got}."
    for mistake, value in (mistakes or {}).items():
        if got == value:
            raise Mistake(f"{mistake} {seen}")
    raise Wrong(seen)


def test_one_run(action_spans):
    mistakes = {
        "You ended on the run's last token. As in a slice, end is one past it.": [(2, 4)],
        "You returned the run's length. The second number is where it ends.": [(2, 3)],
        "Both edges are one too late. Count the tokens from 0.": [(3, 6)],
        "Both edges are one too early. A run starts at its first action.": [(1, 4)],
        "You gave each token a span of its own. Join the neighbours.": [(2, 3), (3, 4), (4, 5)],
        "You moved the start on at every action. Set it only at a run's first.": [(4, 5)],
        "You found the runs that the model did not write.": [(0, 2), (5, 7)],
    }
    expect_spans(action_spans, "0011100", [(2, 5)], mistakes)


def test_tool_output_splits_the_runs(action_spans):
    mistakes = {
        "You made one span of everything, so the tool's output would be trained on.": [(1, 6)],
        "You kept only the first run. Is your `return` inside the loop?": [(1, 3)],
        "You kept only the last run. Add to the list instead of replacing it.": [(5, 6)],
        "You did not forget the first run's start when it ended.": [(1, 3), (1, 6)],
        "You returned the runs backwards.": [(5, 6), (1, 3)],
    }
    expect_spans(action_spans, "0110010", [(1, 3), (5, 6)], mistakes)


def test_runs_at_either_end(action_spans):
    expect_spans(action_spans, "0110", [(1, 3)])
    mistakes = {
        "You lost the run that reaches the end of the list. No False comes to close it.": [],
        "You cut the last token off a run that reaches the end of the list.": [(1, 2)],
    }
    expect_spans(action_spans, "011", [(1, 3)], mistakes)
    mistakes = {
        "You lost the run that starts at 0. Note that `if start:` is false for 0.": [],
        "You cut the first token off a run that starts at 0.": [(1, 2)],
    }
    expect_spans(action_spans, "110", [(0, 2)], mistakes)
    mistakes = {"You looked before the first token, but actions[-1] is the last.": [(2, 3)]}
    expect_spans(action_spans, "101", [(0, 1), (2, 3)], mistakes)


def test_no_actions(action_spans):
    expect_spans(action_spans, "000", [])
    try:
        expect_spans(action_spans, "", [])
    except IndexError as error:
        raise Mistake("You read a token of an empty list. It has no runs: return [].") from error


def test_every_short_mask_and_some_long_ones(action_spans):
    rng = random.Random(0)
    masks = [digits for size in range(1, 7) for digits in itertools.product("01", repeat=size)]
    masks += [rng.choices("011", k=size) for size in (15, 25, 40)]
    for mask in map("".join, masks):
        expect_spans(action_spans, mask, [run.span() for run in re.finditer("1+", mask)])


def test_one_gpu_holds_everything(training_bytes):
    mistakes = {
        "You returned the bytes of one parameter. Multiply by their number.": 16,
        "You left out the optimiser state, or read adam_offload the wrong way round.": 4000,
        "You left out the weights or the gradients. Each takes 2 bytes.": 14000,
        "You counted 8 bytes of optimiser state. With its float32 weights, it takes 12.": 12000,
        "You counted 4 bytes each for a weight and a gradient. They take 2.": 20000,
        "You returned gigabytes. Return bytes.": 16000 / 1e9,
    }
    got = training_bytes(1000, 1, 0, False)
    expect(got, 16000, "1000 parameters on 1 GPU at stage 0", mistakes, atol=3e-6)


def test_each_stage_shares_out_more(training_bytes):
    early = "You shared something out a stage too early."
    late = "You shared something out a stage too late."
    everything = "You divided everything by the GPUs. Only stage 3 shares it all out."
    forgot = "You stopped sharing out the optimiser state. A stage keeps what those below it do."
    rounded = "You rounded a parameter's share down. Divide with /, not //."
    total = "You returned the total over all the GPUs. Return what one holds."
    neither = "You did not share out both the weights and the gradients, as stage 3 does."
    stages = [
        (16000, {everything: 2000, early: 5500, total: 128000}),
        (5500, {everything: 2000, early: 3750, late: 16000, rounded: 5000, total: 44000}),
        (3750, {early: 2000, late: 5500, forgot: 14250, rounded: 3000}),
        (2000, {neither: 3750, forgot: 12500, rounded: 1000}),
    ]
    for stage, (want, mistakes) in enumerate(stages):
        got = training_bytes(1000, 8, stage, False)
        expect(got, want, f"1000 parameters on 8 GPUs at stage {stage}", mistakes)


def test_an_offloaded_optimiser_takes_nothing(training_bytes):
    for stage, weights, gradients, optimiser in [
        (0, 2000, 2000, 12000),
        (1, 2000, 2000, 1500),
        (2, 2000, 250, 1500),
        (3, 250, 250, 1500),
    ]:
        want, case = weights + gradients, f"1000 parameters on 8 GPUs at stage {stage}"
        expect(training_bytes(1000, 8, stage, False), want + optimiser, case)
        mistakes = {
            "You kept the optimiser state on the GPU, though it is offloaded.": want + optimiser,
            "You offloaded the gradients too. Only the optimiser state moves.": weights,
            "You took off all 12 bytes, though the GPU held only its share of them.": (
                want + optimiser - 12000
            ),
        }
        expect(training_bytes(1000, 8, stage, True), want, f"{case}, offloaded", mistakes)


def test_random_models(training_bytes):
    rng = random.Random(0)
    for stage, offload, _ in itertools.product(range(4), (False, True), range(3)):
        gpus, each = rng.choice([1, 2, 3, 5, 7, 64]), rng.randint(10**6, 10**9)
        parameters = gpus * each
        sizes = [0 if offload else 12, 2, 2]  # in the order that the stages share them out
        want = each * sum(sizes[:stage]) + parameters * sum(sizes[stage:])
        case = f"{parameters} parameters, {gpus} GPUs, stage {stage}, adam_offload {offload}"
        expect(training_bytes(parameters, gpus, stage, offload), want, case, atol=1)


def test_a_small_cache(kv_cache_bytes):
    want = 4620
    mistakes = {
        "You are short by half. There are two 2s: a key and a value, and 2 bytes a number.": 2310,
        "You left out both 2s: a key and a value, and 2 bytes a number.": 1155,
        "You have twice too much. A bfloat16 takes 2 bytes, where a float32 takes 4.": 2 * want,
        "You counted bits. Count bytes.": 8 * want,
        "You returned the size for one token. Multiply by the tokens.": want / 3,
        "You returned the size for one layer. Every layer has a cache of its own.": want / 5,
        "You counted one head. Each key-value head has its own keys and values.": want / 7,
        "You counted a key or a value as one number. Each is head_size numbers.": want / 11,
        "You squared the tokens. Attention's work grows that way, but its cache does not.": 13860,
    }
    got = kv_cache_bytes(3, 5, 7, 11)
    expect(got, want, "3 tokens, 5 layers and 7 heads of size 11", mistakes)


def test_random_caches(kv_cache_bytes):
    expect(kv_cache_bytes(0, 4, 2, 8), 0, "no tokens")
    rng = random.Random(0)
    for _ in range(10):
        tokens, layers, heads = rng.randint(1, 100_000), rng.randint(1, 80), rng.randint(1, 16)
        size = rng.choice([16, 64, 80, 128])
        key = value = 2 * size
        want = tokens * sum(key + value for _ in range(layers) for _ in range(heads))
        case = f"{tokens} tokens, {layers} layers and {heads} heads of size {size}"
        expect(kv_cache_bytes(tokens, layers, heads, size), want, case)
