# %% [markdown]
# # Lab v0.3, build: DPO and GRPO from an empty page
#
# **Can you write GRPO with no trainer to help you?** After this lesson you can, in about 50 lines. DPO comes first,
# because it needs the same log-probabilities and no sampling.
#
# Both use the rows, the padding and the sampler of [the last builds](v0_2_3_build.ipynb). If you have not written
# those, the library's versions run. Each stage is graded alone. Allow three hours.

# %%
import torch

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.diagrams import draw_loop
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.minimal.dpo import train_dpo
from agentrl_lab.minimal.grpo import row_advantages, sample_groups, train_grpo
from agentrl_lab.rewards import grade_answer

lesson = Lesson()

# %% [markdown]
# ## The log-probability of a written token
#
# A **row** is a conversation's ids, with a **loss mask** that says which of them the assistant wrote. The logits at
# one position predict the token at the *next* position. So the logits lose their last column, and the ids and the mask
# lose their first:
#
# | Position | 0 | 1 | 2 | 3 |
# |---|---|---|---|---|
# | `ids` | 2+3 | ? | 5 | end |
# | `written` | no | no | yes | yes |
# | `logits[:, :-1]` predict `ids[:, 1:]` | ? | 5 | end | |
# | `written[:, 1:]` | no | yes | yes | |
#
# ## Build 1: DPO

# %%
draw_loop(
    {
        "pair_rows\nfor each pair": "chosen and\nrejected rows",
        "written_log_probs\nof both models": "a number for\neach token",
        "dpo_update\none optimiser step": "",
    },
    back="other pairs, and the same reference (train_dpo repeats this)",
)

# %% [markdown]
# Let $y_w$ be the chosen reply and $y_l$ the rejected one. $\pi$ is the model that learns, and $\pi_\text{ref}$ is a frozen
# copy of its start. A reply's log-probability is the sum over its written tokens. The loss is
#
# $$L = \operatorname{mean}_\text{pairs} \Big[ -\log \sigma\big(r(y_w) - r(y_l)\big) \Big] + L_\text{SFT}(y_w),
# \qquad r(y) = \beta \log \frac{\pi(y)}{\pi_\text{ref}(y)}.$$
#
# $\sigma$ is the sigmoid. The second term is the SFT loss of the chosen replies. [The DPO lesson](v0_3_2_dpo.ipynb) showed
# that without it, this model learns to rank stories and forgets how to write them.
#
# You can check your first step by hand. There $\pi = \pi_\text{ref}$, so both rewards are 0, and the first term
# is $-\log \sigma(0) = 0.693$.
#
# The last stage gives the embedding table a higher learning rate than the other weights. In this tiny model that table also chooses the output words, and with one
# rate for everything, the win rate barely reaches its goal.
#
# Write [`build_dpo.py`](../labs/v0_3/build_dpo.py). The last check trains for about a minute.

# %%
lesson.check("pair_rows")

# %%
lesson.check("written_log_probs")

# %%
lesson.check("dpo_update")

# %%
lesson.check("train_dpo")

# %%
curve = lesson.build(train_dpo)
plot_build(curve, lesson.train("dpo"), "loss", smooth=10)

# %% [markdown]
# The build's loss first rises, because its first steps are large and it has no warm-up. In the end both losses have fallen only a little, because some labels are wrong and the SFT term cannot reach 0. The win rate
# is what shows that the stories improved. The library's recipe uses another optimiser, Muon, and larger batches.
#
# ## Build 2: GRPO

# %%
draw_loop(
    {
        "sample_groups\nno gradient": "rows,\nrewards",
        "row_advantages\nwithin each group": "one advantage\nfor each row",
        "grpo_update\nwith a gradient": "",
    },
    back="a better model, and other questions (train_grpo repeats this)",
)

# %% [markdown]
# For each question, sample a **group** of $G$ replies. Each sampled reply is a **rollout**. Reply $i$ gets the reward $r_i$, and its
# advantage compares it with its own group:
#
# $$A_i = \frac{r_i - \operatorname{mean}(r_1, \dots, r_G)}{\operatorname{std}(r_1, \dots, r_G)}.$$
#
# For token $t$ of reply $i$, $\rho_{i,t}$ is its probability now, divided by its probability when it was sampled. With
# $N$ for the number of written tokens in the batch, the whole loss is
#
# $$L = -\frac{1}{N} \sum_i \sum_{t \text{ written}} \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 0.8, 1.2)\, A_i\big).$$
#
# This is PPO's policy loss, with the group in place of the critic. The GRPO paper takes a mean within each reply first, and
# adds a KL term. Like DAPO, we take one mean over all tokens and leave the KL term out.
#
# Take the rewards 1, 0, 0, 0. Their mean is 0.25 and their sample standard deviation is 0.5, so the advantages are
# 1.5, −0.5, −0.5 and −0.5. Every token of the first reply becomes more likely, and every token of the others less likely.
#
# Write [`build_grpo.py`](../labs/v0_3/build_grpo.py).

# %%
lesson.check("sample_groups")

# %%
lesson.check("row_advantages")

# %% [markdown]
# **Predict:** below are four replies to each of two sums. If all four replies to one sum are wrong, what are their advantages?

# %%
torch.manual_seed(0)
model, tokenizer = pretrained()
tasks = [("What is 2+3?", "5"), ("What is 7+8+5+9?", "29")]
rows, rewards = sample_groups(model, tokenizer, tasks, grade_answer, size=4)
advantages = row_advantages(rewards, size=4)
print("reward  advantage  reply")
for (ids, written), reward, advantage in zip(rows, rewards, advantages, strict=True):
    reply = tokenizer.decode(ids[written.index(True) :], skip_special_tokens=True)
    print(f"{reward:6.0f}  {advantage:+9.2f}  {reply!r}")

# %% [markdown]
# A group whose rewards are all equal has advantages of 0, and teaches nothing. A baseline taken over both groups would
# instead punish every reply to the first question, although none of them is worse than another.

# %%
lesson.check("grpo_update")

# %%
lesson.check("train_grpo")

# %%
curve = lesson.build(train_grpo)
plot_build(curve, lesson.train("rlvr"), "reward")

# %% [markdown]
# The two curves rise together, and the library's recipe goes on for more steps. The tiny model already knew how to add step by
# step, and RL made that its habit. So this run shows that your loop works. It does not show that RL teaches new skills.
#
# The same settings in other libraries:
#
# | Here | TRL's `GRPOConfig` | OpenRLHF |
# |---|---|---|
# | `size` | `num_generations` | `--rollout.n_samples_per_prompt` |
# | `epochs` | `num_iterations` | `--train.max_epochs` |
# | `row_advantages` | `scale_rewards="group"` | `--algo.advantage.estimator group_norm` |
#
# ## Summary
#
# GRPO samples groups, grades them, subtracts each group's mean, and takes a clipped policy-gradient step on the written
# tokens. To test yourself, close this notebook tomorrow and write it again in an empty file.
#
# <details><summary>1. With one epoch, the ratio is always 1. Why does the model still learn?</summary>
#
# The ratio's value is 1, but its gradient is that of the log-probability, because the old log-probability is a constant. So one epoch of GRPO is REINFORCE
# with a group baseline. The clip acts only from the second epoch on.
# </details>
#
# <details><summary>2. Why does a row keep the sampled ids, and not the ids of the decoded text?</summary>
#
# The same text can be split into tokens in several ways. If you encode the text again, you may train on tokens that the model never chose.
# </details>
#
# <details><summary>3. The GRPO loss stays near 0 while the reward rises. Is that a fault?</summary>
#
# No. With a ratio of 1 the loss is minus the mean advantage of the tokens, and each group's advantages add up to 0. Only its gradient matters. Watch the reward.
# </details>
#
# ## Reading
#
# - Rafailov et al., *Direct Preference Optimization* (2023).
# - Shao et al., *DeepSeekMath* (2024), for GRPO.
# - Yu et al., *DAPO* (2025), for the mean over tokens.
#
# That is the end of lab v0.3. `pytest labs/v0_3` shows your scorecard. Next: [verifiable rewards](v0_4_1_rlvr.ipynb).
