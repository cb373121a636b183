# %% [markdown]
# # Lab v0.6, lesson 6: build your GRPO for a long run
#
# [Your GRPO](v0_3_7_build.ipynb) meets two problems in a long run with a large model. First, as the model improves, more groups are idle: all their rewards are equal, so they give no gradient. Second, the batch does not fit in memory. An agent's long episodes make the second problem worse.
#
# **Can you solve both, and keep the gradient correct?** The loop follows [DAPO](v0_3_6_variants.ipynb). You need your GRPO build and [dynamic sampling](v0_6_4_dynamic_sampling.ipynb). You write four functions in [`build_dapo.py`](../labs/v0_6/build_dapo.py), and each is graded alone. The goal is to get over 90% of the held-out sums right. Allow an hour and a half.

# %%
import copy

import torch
from torch.nn.utils import parameters_to_vector

from agentrl_lab.course.builds import pretrained, right_answer, training_data
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.minimal.dapo import accumulate_update, split_by_tokens, train_dapo
from agentrl_lab.minimal.grpo import row_advantages, sample_groups

lesson = Lesson()

# %% [markdown]
# ## The plan
#
# Each training step samples until it has 8 useful groups, which are groups that are not idle. It then splits their rows into micro-batches, which are parts small enough for the memory. It adds up the gradients of the parts, and changes the weights once.
#
# ![One training step. sample_useful_groups gives rows and rewards. These become advantages and micro-batches. Each micro-batch is padded, scored and passed backward. Then the gradient is clipped, and the optimiser takes one step.](diagrams/dapo_build_flow.svg)
#
# The blue boxes are yours to write. The grey ones come from earlier builds, and the stub imports them:
#
# | Function | What it returns |
# |---|---|
# | `sample_groups(model, tokenizer, tasks, reward, size)` | A list of rows and a list of rewards, with `size` of each for every task, group after group. |
# | `row_advantages(rewards, size)` | GRPO's advantage for each row, as a tensor with the shape (rows,). |
# | `pad_rows(rows)` | `ids`, `attention` and `written`, each with the shape (rows, tokens). |
# | `written_log_probs(model, ids, attention, written)` | Each written token's log-probability, with the same shape. It is 0 in all other places. |
#
# As before, a row is a list of token ids with [its loss mask](v0_2_4_build.ipynb), and a task is a question with its right answer.
#
# ## The objective
#
# As in your GRPO build, the loss takes the token mean and has no KL term. We make one update from each batch. The probability ratio is then 1, nothing is clipped, and the loss has the same gradient as
#
# $$L(\theta) = -\frac{1}{N} \sum_i \ \sum_{t \text{ written}} A_i \log \pi_\theta(y_{i,t} \mid x_i, y_{i,<t}).$$
#
# Here $i$ is a kept row, $x_i$ is its prompt, $y_{i,t}$ is token $t$ of its reply, and $A_i$ is its advantage. $N$ counts the written tokens of the *whole* batch. Each batch gets one update, so this build needs no old log-probabilities.
#
# Now split the rows into micro-batches $m$, and let $L_m$ be the same formula with only their rows in the sum. This is [gradient accumulation](v0_2_2_sft.ipynb): `backward` adds up the parts' gradients, and only one part is in memory at a time. It is correct only if every part divides by the same $N$.
#
# ## Stage 1: replace the idle groups
#
# If each reply is right with the probability $p$, a group of 8 is [idle](v0_6_4_dynamic_sampling.ipynb) with the probability $p^8 + (1 - p)^8$.
#
# **Predict.** What share of the groups is idle when the model is right 95% of the time?

# %%
for p in (0.5, 0.8, 0.95):
    print(f"right {p:.0%} of the time: {p**8 + (1 - p) ** 8:.0%} of the groups are idle")

# %% [markdown]
# Late in a run, two thirds of a batch can give no gradient. Dynamic sampling drops those groups, and samples new ones. Your function repeats the following for at most 4 rounds. Without that limit, a model that is always right would sample for ever.
#
# 1. Count the groups that are still missing. If there are none, stop.
# 2. Choose that many tasks with `random.sample`, and sample a group of `SIZE` replies for each.
# 3. Record all the rewards, for the mean that you will return.
# 4. Go through the result `SIZE` rows at a time. Keep a group's rows and rewards if the rewards are not all equal.
#
# Here is a trace with `wanted=3`.
#
# | Round | Missing | Right replies in each new group | Kept so far |
# |---|---|---|---|
# | 1 | 3 | 8, 6, 8 | 1 group |
# | 2 | 2 | 7, 8 | 2 groups |
# | 3 | 1 | 5 | 3 groups |
#
# The function returns 24 rows, their 24 rewards, and the mean of all 48 rewards, 0.875. The mean of the kept rewards would be 0.75, which understates how good the model is.
#
# **Exercise.** Write `sample_useful_groups` in [`build_dapo.py`](../labs/v0_6/build_dapo.py).

# %%
lesson.check("sample_useful_groups")

# %% [markdown]
# ## Stage 2: split the rows by tokens
#
# Memory depends on the number of tokens, and not on the number of rows. Padding counts too, so a micro-batch costs its number of rows times the length of its longest row. We keep that cost within a **token budget**.
#
# Rows of similar length need little padding. A row's *number* is its index in `rows`, and its length is that of its list of ids. Sort the numbers by length, shortest first, and add them one by one to the current micro-batch. The newest row is always the longest, so it sets the width. If adding it would exceed the budget, start a new micro-batch with it. A row that is longer than the budget ends up alone.
#
# Take the rows 0 to 3, with the lengths 7, 3, 4 and 3, and a budget of 8.
#
# | Next row | Its length | Cost if it joins | Micro-batches |
# |---|---|---|---|
# | 1 | 3 | 1 × 3 = 3 | `[1]` |
# | 3 | 3 | 2 × 3 = 6 | `[1, 3]` |
# | 2 | 4 | 3 × 4 = 12, too much | `[1, 3] [2]` |
# | 0 | 7 | 2 × 7 = 14, too much | `[1, 3] [2] [0]` |
#
# Return the rows' numbers, and not the rows. The next stage needs the numbers to find each row's advantage. A group's rows may now be in different micro-batches. That does no harm, because the advantages are computed before the split.
#
# **Exercise.** Write `split_by_tokens` in [`build_dapo.py`](../labs/v0_6/build_dapo.py). The cell also runs the trace.

# %%
lesson.check("split_by_tokens")
print(split_by_tokens([([1] * n, [True] * n) for n in (7, 3, 4, 3)], 8))

# %% [markdown]
# ## Stage 3: add up the gradient
#
# 1. Count $N$ over all the rows, and set the gradients to zero once.
# 2. Call your `split_by_tokens` with the budget. For each micro-batch, pad its rows, and compute their written log-probabilities.
# 3. Multiply each row by its advantage. The advantages need the shape (rows, 1) for that. Compute $L_m$, and call `backward` on it before you start the next micro-batch.
# 4. After the last one, call `torch.nn.utils.clip_grad_norm_` with the limit 1. It scales the whole gradient down if its length is above 1. Then take one optimiser step.
#
# We continue the trace. Suppose that every prompt has 2 tokens, so the rows 0 to 3 have 5, 1, 2 and 1 written tokens, and $N = 9$. Suppose too that every written token has the log-probability −1, and that the advantages are +1, −1, +1 and −1.
#
# | Micro-batch | Written tokens | Sum of $A \log \pi_\theta$ | $L_m$ | Mistake: its own mean |
# |---|---|---|---|---|
# | `[1, 3]` | 2 | +2 | −2/9 | −1 |
# | `[2]` | 2 | −2 | +2/9 | +1 |
# | `[0]` | 5 | −5 | +5/9 | +1 |
#
# The parts add up to $5/9$, which is the loss of the whole batch. The usual mistake is to take a mean within each micro-batch, and then to average the means. That gives $1/3$. Every token should weigh $1/9$, but row 2's then weigh $1/6$, and row 0's $1/15$.
#
# **Exercise.** Write `accumulate_update` in [`build_dapo.py`](../labs/v0_6/build_dapo.py).

# %%
lesson.check("accumulate_update")

# %% [markdown]
# ## What breaks: a mean in each micro-batch
#
# The token budget should decide only how much memory we use. The cell below tests that on real replies. It updates copies of the model with several budgets, and compares each change of the weights with that of one large micro-batch. To imitate the mistake, it scales each row's advantage by the wrong weight.
#
# **Predict.** Will your update depend on the budget? Will the mistaken one?

# %%
torch.manual_seed(0)
model, tokenizer = pretrained()
rows, rewards = sample_groups(model, tokenizer, training_data("rlvr")[:4], right_answer, 8)
advantages = row_advantages(rewards, 8)
counts = torch.tensor([sum(written) for _, written in rows])


def change_of_weights(advantages, budget):
    trained = copy.deepcopy(model)
    accumulate_update(trained, torch.optim.SGD(trained.parameters(), 1), rows, advantages, budget)
    return parameters_to_vector(trained.parameters()) - parameters_to_vector(model.parameters())


whole = change_of_weights(advantages, 10**6)
for budget in (1024, 512, 128):
    parts, mistaken = split_by_tokens(rows, budget), advantages.clone()
    for part in parts:
        mistaken[part] *= counts.sum() / (len(parts) * counts[part].sum())
    yours, wrong = (
        (change_of_weights(each, budget) - whole).norm() / whole.norm()
        for each in (advantages, mistaken)
    )
    print(f"budget {budget:4}: the update differs by {yours:.1%}, with the mistake by {wrong:.1%}")

# %% [markdown]
# The correct update is the same for every budget. The mistaken one differs from it by about 10% to 40% here, depending on the budget. The same settings would then give a different model on a machine with less memory, and no error would tell you.
#
# ## Stage 4: the loop
#
# Make one Adam optimiser with the learning rate 1e-4, before the loop. In each step, get 8 useful groups, compute their advantages, and update with a budget of 1,024 tokens. A step may find fewer groups, and then it trains on those. If it finds none, skip the update. In every case, give `log` the mean reward of all that the step sampled.
#
# **Exercise.** Write `train_dapo` in [`build_dapo.py`](../labs/v0_6/build_dapo.py).

# %%
lesson.check("train_dapo")

# %% [markdown]
# Now we run your loop, and then the library's trainer with dynamic sampling.

# %%
curve = lesson.build(train_dapo)
plot_build(curve, lesson.train("rlvr", {"selection.method": "filter", "steps": 16}), "reward")

# %% [markdown]
# In both loops, the reward rises from about 0.5 to about 0.8. They draw different questions, so the curves do not match point by point. The held-out accuracy is higher, near 100%, because it uses the likeliest token each time, while the curves show sampled replies.
#
# **What this does not show.** This is one seed. Sixteen steps end before most groups become idle. These sums are easy, and plain GRPO learns them too, so the run does not show that dynamic sampling is better. Your loop has two of DAPO's four parts: dynamic sampling, and a loss in which every token weighs the same. The others are [a higher upper clip](v0_3_6_variants.ipynb), which matters only with several updates in a step, and [the overlong penalty](v0_6_3_length.ipynb).
#
# ## Summary
#
# - Dynamic sampling spends more samples to fill the batch with useful groups. It needs a limit on the rounds.
# - The logged reward must include the groups that were dropped.
# - Sorting rows by length lets a token budget hold more rows, with less padding.
# - Gradient accumulation gives the gradient of the whole batch, if every part divides by the same count.
#
# ## Questions
#
# <details><summary>1. Redo the trace of stages 2 and 3 with a budget of 12. What is the loss, and what does the mistake give?</summary>
#
# The micro-batches are `[1, 3, 2]` and `[0]`. Their losses are 0 and 5/9, so the total is 5/9 again. Their own means are 0 and 1, so the mistake now gives 1/2, where it gave 1/3.
# </details>
#
# <details><summary>2. Why must the logged reward include the dropped groups?</summary>
#
# Every kept group has both right and wrong replies, so their mean is at most 7/8, however good the model becomes.
# </details>
#
# <details><summary>3. Why clip the gradient once, and not after each micro-batch?</summary>
#
# Clipping is not linear. If you clip the partial sums, the earlier micro-batches are scaled down more often, and count for less than the later ones.
# </details>
#
# <details><summary>4. You add up the losses of all the micro-batches, and call <code>backward</code> once. What is wrong?</summary>
#
# The gradient is correct, but no memory is saved. PyTorch keeps the values of every forward pass until `backward` has used them.
# </details>
#
# ## Reading
#
# - Yu et al., *DAPO: An Open-Source LLM Reinforcement Learning System at Scale* (2025).
#
# Next: [agents on OpenRLHF](v0_6_7_openrlhf_agents.ipynb). If you do not need that framework, go on to [GRPO on a real model](v0_7_1_real_grpo.ipynb).
