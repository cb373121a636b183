tis_weights:
  - You are given logarithms, and w is a ratio of probabilities. What does a ratio become in logs?
  - Subtract first and take the exponential after, since exp(-900) is 0 and 0 / 0 is NaN. The bounds
    are on w, not on its logarithm, and there is one on each side.
  - w is (trainer - sampler).exp(). Tensor.clamp takes a lower and an upper bound.
icepop_weights:
  - The w is that of tis_weights. What differs is the fate of a token outside the bounds.
  - Make a bool tensor that is true where w meets both bounds. Do not multiply by it, because
    infinity times 0 is NaN.
  - Join low <= w and w <= high with &, each in its own brackets. torch.where then chooses between w
    and 0.0.
sequence_log_ratios:
  - Each row becomes one number, a mean. Which tokens belong in its sum, and which in its count?
  - .mean(dim=1) divides by the width of the table, padding included. Sum and count separately, and
    stay in torch so that the gradient survives.
  - Multiply log_probs - old_log_probs by the mask, sum over dim 1, and divide by mask.sum(dim=1).
sequence_masked_weights:
  - There are two steps. Decide for each row whether it is kept, then give each token its weight.
    Which earlier exercise does most of the first?
  - The exponential of sequence_log_ratios is each row's geometric mean. The decision has shape
    (rows,), and needs [:, None] to spread over the tokens. Off the actions w may be infinite, so
    do not multiply it by a mask.
  - Let kept be true where that mean meets both bounds. Where mask & kept[:, None] holds, torch.where
    takes (trainer - sampler).exp(), and elsewhere 0.0.
overlong_penalty:
  - Sketch it for a limit of 100 and a buffer of 20. It is flat, then sloped, then flat. Where are
    the two corners?
  - The slope starts at limit - buffer, and each token past that costs 1 / buffer.
  - The line is (limit - buffer - n_tokens) / buffer. Hold it between -1.0 and 0.0 with max and min.
fill_batch:
  - Keep one list across the rounds. When is the earliest moment at which you know that it is full?
  - A set of a group's rewards has more than one member just when the group has a signal, and needs
    no special case for an empty group. The last round may bring more groups than you need.
  - Loop max_rounds times. Add the groups of draw() that have a signal, then break if you have at
    least count. After the loop, return the first count.
play_until_balanced:
  - Keep a pool of episodes for each task. In each round, find the unfinished pools, call play once,
    and deal the groups back.
  - Equal tasks would share an entry in a dict, so work with places in the list. Make the pools with
    [[] for _ in tasks], since [[]] * n is one list n times. Judge a task by its whole pool.
  - In each of max_rounds rounds, list the places whose pool has fewer than keep // 2 successes or
    fewer than keep // 2 failures. Stop if there are none. Otherwise zip them with
    play([tasks[n] for n in places]), and extend each pool with its group.
choose_balanced:
  - Split the pool into two lists, each in the pool's order. All that remains is how many to take
    from the front of each.
  - Try keep 4 with five successes and one failure, and then the other way round. The successes get
    half of the places, or more if the failures cannot fill the rest.
  - Take the first max(keep // 2, keep - len(failures)) successes. A slice stops by itself if there
    are fewer. Count those that you got, and fill up to keep from the failures.
repair_case_a:
  - Look at the curve of `truncated`. What share of a healthy run's replies should end
    before the model has finished?
  - Read the longest replies. They work through the sum and stop before the answer, so they are paid
    nothing, and a guess pays better. They all have the same number of tokens.
  - The fault is a setting, rollout.max_new_tokens. A worked answer needs about twice what the case
    allows. Leave some room to spare.
repair_case_b:
  - Look at the curve of `idle_groups`. What is each advantage in a group whose rewards are all
    equal?
  - Read the replies of one group. They are nearly always the same, so more of them would not help.
    What decides how much samples differ?
  - The fault is a setting, rollout.temperature. Choose the value that leaves the model's
    probabilities as they are. Far above it, the replies are nonsense.
repair_case_c:
  - Put the curve of `reward` beside that of `accuracy`. Could so few right answers earn so much?
  - Read the top-scoring episodes, and compare each answer with its ground truth. The reward has two
    parts, and each is logged. Which of them pays for a guess?
  - strict_integer calls verify_integer. Print case.source("verify_integer"), and read its last
    line. Give with_function a version that accepts only the exact number, such as the one in
    agentrl_lab.rewards.shaping.
repair_case_d:
  - Look at the curve of `sampler_gap`. The sampler and the trainer have the same weights here, so
    how far apart should their log-probabilities be?
  - Read each reply beside its question. The replies are well formed, but whose numbers are in them?
    Compare the first episode of a step with the last.
  - Print case.source("play_together"), and see from which end it deals the completions. Give
    with_function a version that deals them in order, such as the one in
    agentrl_lab.rollout.collector.
repair_case_e:
  - Look at the curve of `sampler_gap`. The transcripts read well, so the fault comes after
    sampling. For which tokens did the sampler never record a log-probability?
  - The gap comes only from episodes that call the calculator. Which of their tokens did the model
    write, and which function tells the update so?
  - Print case.source("action_masks"), and try it on the spans [(1, 3), (4, 5)]. Token 3 is the
    tool's. Give with_function a version that is true only within the spans, such as the one in
    agentrl_lab.rollout.masks.
sample_useful_groups:
  - Your sample_groups does the sampling. This stage decides how many tasks to give it, and what to keep.
  - Keep three lists, for the kept rows, their rewards, and every reward. A group is useful if its
    lowest reward is below its highest.
  - In each round, count the missing groups and stop at 0. Sample that many, walk through the result
    SIZE rows at a time, and add each useful group to the kept lists.
split_by_tokens:
  - A padded micro-batch has its number of rows times its longest row's length in tokens.
  - Sort the rows' numbers by length. Then the row that you add is always the longest so far.
  - For each number, start a new list if there is none, or if one more row of this length would pass
    the budget. Then append the number to the last list.
accumulate_update:
  - backward adds to the stored gradient. So what must the micro-batches' losses add up to?
  - They must add up to the whole batch's loss, so each divides by the whole batch's written tokens.
    With one epoch, the loss of a token can be minus its advantage times its log-probability.
  - Call zero_grad once. For each part, pad its rows, call written_log_probs, multiply by
    advantages[part, None], and call backward on minus the sum, divided by the whole batch's
    written tokens. Then call clip_grad_norm_ and step.
train_dapo:
  - This is train_grpo with your two new stages in it.
  - The list of rows can be empty. Log the mean in that case too.
  - In each step, call sample_useful_groups. If there are rows, call row_advantages and
    accumulate_update. Then call log.
rollout_faults:
  - Work out a bool for each of the five rules, and then list the names of the true ones.
  - For the ranges, remember the earliest place where the next one may start. At first that is 1.
  - A range is good if earliest <= start < end <= the number of tokens. Then set earliest to end.
    Test isinstance(reward, float) before math.isfinite(reward), which raises on None.
read_steps:
  - Take one line at a time. First find the step's number and the text between the braces. Then
    split that text into names and values.
  - ast.literal_eval cannot read nan, and eval must never run on a log, which holds text that the
    model wrote. Use re.search for the line, and float for each value.
  - 'Search for r"Global step (\d+): \{(.*?)\}". In the second group, re.findall with
    r"''([^'']+)'': ([^,]+)" gives the pairs. Assigning to steps[number] replaces an earlier line.'
warning_signs:
  - Keep a count for each metric of how many times in a row it has been outside its limits.
  - Loop over sorted(steps), and within a step over the metrics that it has. A metric with no
    limits can be given (-math.inf, math.inf).
  - Set the count to 0 if low <= value <= high, and otherwise add 1. If it has reached patience, or
    math.isfinite(value) is false, call signs.setdefault(name, step), which keeps the first step.
