"""Graded tests for planning a run on OpenRLHF. Each takes your function as its argument."""

from agentrl_lab.backends.memory import ModelSize
from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.grading import Mistake


def figures(function, names, flags, *before_and_after):
    """Call the function with a copy of the flags, and check the form of what it returns."""
    given = dict(flags)
    got = function(*before_and_after[:1], given, *before_and_after[1:])
    require(given == flags, "You changed flags in place. Only read from it.")
    well_formed = isinstance(got, dict) and got.keys() == set(names)
    require(well_formed, f"You returned {got!r:.80}. Return a dict with {', '.join(names)}.")
    return got


PLAN = ("steps", "samples", "updates", "accumulation")
BATCHES = {
    "data.max_samples": 1000,
    "train.num_episodes": 5,
    "rollout.batch_size": 120,
    "rollout.n_samples_per_prompt": 14,
    "train.max_epochs": 3,
    "train.batch_size": 420,
    "train.micro_batch_size": 7,
    "actor.num_nodes": 2,
    "actor.num_gpus_per_node": 3,
}


def test_the_samples_and_updates_of_a_step(step_plan):
    got = figures(step_plan, PLAN, BATCHES)
    mistakes = {"rollout.batch_size counts prompts. Each prompt has several samples.": 120}
    expect(got["samples"], 1680, "the samples of 120 prompts with 14 each", mistakes)
    mistakes = {
        "You left out the epochs. Each one goes through all of the step's samples.": 4,
        "You counted backward passes. An update has train.batch_size samples.": 720,
        "You divided by the GPUs, but train.batch_size is over all of them.": 2,
    }
    expect(got["updates"], 12, "the updates of 1680 samples, 420 at a time, in 3 epochs", mistakes)


def test_accumulation(step_plan):
    mistakes = {
        "You left out the GPUs. Each one takes its own micro-batch at the same time.": 60,
        "You counted the GPUs of one node. Multiply them by the nodes.": 20,
        "You returned each GPU's samples. Divide them into micro-batches.": 70,
        "You counted the passes of a whole step. Count those of one update.": 40,
    }
    got = figures(step_plan, PLAN, BATCHES)["accumulation"]
    expect(got, 10, "an update of 420 on 2 nodes of 3 GPUs, in micro-batches of 7", mistakes)


def test_the_steps_of_a_run(step_plan):
    mistakes = {
        "You left out the passes over the data, which OpenRLHF calls episodes.": 8,
        "Each pass drops its own leftover prompts, so divide before you multiply.": 41,
        "You kept a last step that is not full. It is dropped.": 45,
        "Divide with //, since a part of a step is dropped.": 5000 / 120,
    }
    got = figures(step_plan, PLAN, BATCHES)["steps"]
    expect(got, 40, "5 passes over 1000 prompts, with 120 in a step", mistakes)


def test_sizes_that_do_not_divide(step_plan):
    for change, case in [
        ({"train.batch_size": 630}, "1680 samples do not make whole updates of 630"),
        ({"train.batch_size": 3360}, "1680 samples do not fill one update of 3360"),
        ({"train.micro_batch_size": 4}, "6 GPUs cannot share 420 samples in micro-batches of 4"),
    ]:
        try:
            step_plan(BATCHES | change)
        except ValueError:
            continue
        raise Mistake(f"Raise ValueError here: {case}.")


BUDGET = ("training", "sampling", "sequences")
MODEL = ModelSize(parameters=6000, layers=2, kv_heads=1, head_size=5, vocabulary=11)
# State 16,000, weights 2,000, logits 1,848, engine 25,000, and 280 for each sequence's cache.
HYBRID = {
    "actor.num_nodes": 2,
    "actor.num_gpus_per_node": 3,
    "ds.zero_stage": 3,
    "data.max_len": 7,
    "train.micro_batch_size": 3,
    "algo.kl.init_coef": 0.0,
    "vllm.gpu_memory_utilization": 0.25,
    "vllm.tensor_parallel_size": 1,
    "vllm.enable_sleep": True,
    "ds.enable_sleep": True,
}


def check(gpu_budget, name, changes, want, mistakes):
    """A change to None removes the flag."""
    flags = {flag: value for flag, value in (HYBRID | changes).items() if value is not None}
    try:
        got = figures(gpu_budget, BUDGET, flags, MODEL, 100_000)[name]
    except KeyError as error:
        raise Mistake(f"There is no flag {error}. A switch may be missing: use .get.") from error
    case = f'"{name}" of 6000 parameters on 6 GPUs of 100,000 bytes, with {changes or "stage 3"}'
    expect(got, want, case, mistakes)


def test_the_training_phase(gpu_budget):
    mistakes = {
        "You left out the logits.": 16000,
        "You counted the logits of one sample. A micro-batch has several.": 16616,
        "You counted the GPUs of one node. Multiply them by the nodes.": 33848,
        "You added a reference model, or the weights twice. With no KL there is none.": 19848,
        "You counted the engine, which is asleep during training.": 42848,
    }
    check(gpu_budget, "training", {}, 17848, mistakes)
    mistakes = {"You did not pass ds.adam_offload on to training_bytes.": 17848}
    check(gpu_budget, "training", {"ds.adam_offload": True}, 5848, mistakes)


def test_the_sampling_phase(gpu_budget):
    mistakes = {
        "You left out the trainer's weights, which stay on the GPU while it sleeps.": 25000,
        "You counted the whole state, but the trainer is asleep.": 41000,
    }
    check(gpu_budget, "sampling", {}, 27000, mistakes)


def test_the_reference_model(gpu_budget):
    kl = {"algo.kl.init_coef": 0.01}
    check(gpu_budget, "training", kl, 19848, {"You left out the reference model.": 17848})
    mistakes = {"The reference model stays on the GPU during sampling too.": 27000}
    check(gpu_budget, "sampling", kl, 29000, mistakes)
    mistakes = {"Only stage 3 shares out the weights and the reference.": 29000}
    check(gpu_budget, "sampling", kl | {"ds.zero_stage": 2}, 49000, mistakes)
    check(gpu_budget, "training", kl | {"ds.zero_stage": 1}, 49848, {})


def test_without_sleep_mode(gpu_budget):
    for off in (False, None):
        mistakes = {"Without vllm.enable_sleep, the engine keeps its memory.": 17848}
        check(gpu_budget, "training", {"vllm.enable_sleep": off}, 42848, mistakes)
        check(gpu_budget, "sampling", {"vllm.enable_sleep": off}, 27000, {})
        mistakes = {"Without ds.enable_sleep, the whole state stays.": 27000}
        check(gpu_budget, "sampling", {"ds.enable_sleep": off}, 41000, mistakes)
        check(gpu_budget, "training", {"ds.enable_sleep": off}, 17848, {})


def test_the_sequences_in_the_cache(gpu_budget):
    mistakes = {
        "You left out the engine's own copy of the model.": 89,
        "ZeRO does not share out the engine's copy of the model.": 82,
        "Count whole sequences.": 13000 / 280,
    }
    check(gpu_budget, "sequences", {}, 46, mistakes)
    mistakes = {
        "An engine that spans two GPUs has its part of both.": 46,
        "The two GPUs hold one copy of the model between them.": 92,
    }
    check(gpu_budget, "sequences", {"vllm.tensor_parallel_size": 2}, 135, mistakes)
    mistakes = {"When the model does not fit, the cache holds 0 sequences.": -8}
    check(gpu_budget, "sequences", {"vllm.gpu_memory_utilization": 0.1}, 0, mistakes)
