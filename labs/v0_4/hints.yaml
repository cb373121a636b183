formatted_answer:
  - Take the rules one at a time. First make sure that the opening occurs exactly once, then look
    only at the text that follows it.
  - response.split(opening) gives two pieces if it occurs once. The second must be x, three hashes,
    and perhaps white space. re.fullmatch checks a whole text, where re.search allows more after it.
  - 'Use re.fullmatch(r"([^#\n]*)###\s*", piece) on the second piece. Strip the group, and return
    None if there was no match or nothing is left.'
combine_rewards:
  - One dict says which parts count, and the other may hold more names than that. Which one should
    you loop over?
  - Loop over the weights and look each part up by its name, because the orders may differ. A
    penalty needs no special case, since its weight is already negative.
  - For each name and weight in weights.items(), add weight * parts[name] to the total.
pass_at_k:
  - The opposite is easier to count. In how many ways can you pick k samples that are all wrong?
  - math.comb(a, k) counts the ways to pick k of a things, and is 0 if k is larger than a. There are
    n - right wrong samples.
  - Divide math.comb(n - right, k) by math.comb(n, k), and take that from 1. Python divides huge
    whole numbers accurately, so do not turn them into floats first.
verify_integer:
  - Let formatted_answer find x, and look at nothing else in the reply. Then ask what a model could
    put in x to fool int() or to make it raise.
  - int() accepts "4_2", "+42" and the digits of other scripts, and \d and isdigit() accept those
    digits too. So check the text yourself before you convert it.
  - Return False if x is None, is over 100 characters long, or fails re.fullmatch(r"-?[0-9]+", x).
    Only then compare int(x) with the truth.
best_of_n_accuracy:
  - Go through the different scores, lowest first. For each, ask in how many draws it is the
    highest score, and how often the winner of such a draw is right.
  - Say that `below` samples have a lower score and `tied` have this one. math.comb(below + tied, n)
    draws hold nothing higher. Those that hold only lower scores must be taken away.
  - For each score in sorted(set(scores)), take math.comb(below + tied, n) - math.comb(below, n).
    Divide by math.comb(len(scores), n) first, then multiply by the share of the tied samples that
    are right, and add it to the total.
majority_vote:
  - Remove the Nones before you count, or a model that often gives no answer would elect None.
  - A dict keeps its keys in the order in which they first appeared, and max returns the first of
    several equal items. A set keeps no order.
  - Count the answers that are not None in a dict or a collections.Counter. Return None if it is
    empty, and otherwise max(votes, key=votes.get).
keep_successes:
  - Treat each prompt alone, and work with positions, not rewards. There are three steps, which are
    to filter, to sort and to cut.
  - sorted leaves equal items in their order, also with reverse=True. Reversing its result afterwards
    does not.
  - For each group, list the positions whose reward is >= threshold. Sort them by minus their
    reward, and append the first `most`.
action_spans:
  - Walk along the mask and watch for changes. A run starts where false turns true, and ends where
    true turns false.
  - Keep the start of the open run, or None if there is none. The index of the first false after a
    run is already one past its last token. What closes a run that reaches the end of the list?
  - Loop over enumerate([*actions, False]), so that every run is closed. At a true with no open run,
    note the start. At a false with `start is not None`, append (start, i) and forget the start.
training_bytes:
  - Work out one parameter's three costs separately. Each is either held in full or divided among
    the GPUs.
  - A stage shares out all that the stages below it do, so compare with >= and not ==. Offloading
    changes only the optimiser's cost, at any stage.
  - Start from 12, 2 and 2. Divide the optimiser's 12 by gpus if zero_stage >= 1, the gradient's 2
    if it is >= 2, and the weight's 2 if it is 3. Zero the first if it is offloaded, add them up,
    and multiply by the parameters.
kv_cache_bytes:
  - Start with one token in one head of one layer. How many numbers are kept for it?
  - A key and a value make 2 * head_size numbers, and each number takes 2 bytes.
  - Multiply those 4 * head_size bytes by the heads, the layers and the tokens.
step_plan:
  - Write down the unit of each flag first. Some count prompts, and some count samples.
  - In one backward pass, every GPU takes its own micro-batch. So the GPUs together take
    nodes * GPUs per node * train.micro_batch_size samples at once. a % b is 0 if b divides a.
  - samples is prompts times samples per prompt. updates is samples // train.batch_size, times the
    epochs. accumulation is train.batch_size // the samples taken at once. steps is
    data.max_samples // prompts, times the passes. Raise if either of the first two divisions has
    a remainder.
gpu_budget:
  - Give each of the five parts in the docstring a variable. Then add them up twice, once for each
    phase.
  - Call training_bytes and kv_cache_bytes. flags.get(name, False) reads a switch that may be
    missing. ZeRO shares out the trainer's weights, and never the engine's copy.
  - The cache has engine * vllm.tensor_parallel_size - 2 * model.parameters bytes. Divide that by
    kv_cache_bytes for data.max_len tokens with //, and take max(0, ...).
