# %% [markdown]
# # Lab v0.3, lesson 3: without a critic
#
# DPO saved two models by giving up sampling, and paid for it. Suppose that we keep sampling. PPO's critic is
# then the costly part: as large as the policy, and trained at every step. Its main job is to supply a
# **baseline**, the reward to be expected, so that a reply is reinforced only for doing better than that.
#
# **Can we get a baseline without a critic, and does it matter how?** This lesson builds five ways, and
# compares them with [PPO](v0_3_1_rlhf.ipynb) on equal terms. Allow about an hour.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.algos.groups import (
    centred_advantages,
    group_norm_advantages,
    leave_one_out_advantages,
)
from agentrl_lab.algos.tokens import loss_weights
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.rewards import register_reward

lesson = Lesson()

# %% [markdown]
# ## The batch as a baseline
#
# The simplest way is PPO with the critic taken out. Each token's advantage is the sum of the rewards from
# there on, and whitening the batch subtracts the batch's mean. This is **REINFORCE++**, and you have already
# written it: `token_gae` with all values 0 and $\lambda = 1$, then `whiten_tokens`.
#
# Its weakness is that prompts differ. A poor reply to an easy prompt can score above a fine reply to a hard
# one, and then the advantage mostly measures the prompt.
#
# ## The group as a baseline
#
# A language model can try the same prompt again. So sample a **group** of $n$ replies to each, and compare
# them only with each other. Every token of reply $i$ gets the same advantage:
#
# $$A_i = r_i - \text{mean}(r_1, \dots, r_n).$$
#
# This is **Dr. GRPO**'s advantage. Whiten it over the batch as well, and it is **REINFORCE++-baseline**.
#
# **Exercise.** Write [`centred_advantages`](../labs/v0_3/centred_advantages.py). `keepdim=True` keeps a
# row's mean lined up with its row. In float32 the mean of eight copies of 0.1 is not quite 0.1, so test for
# equal rewards by comparing the largest with the smallest.

# %%
lesson.check("centred_advantages")

# %% [markdown]
# A baseline leaves the gradient unbiased only if it does not depend on the reply, and that mean includes
# $r_i$ itself, which shrinks the gradient a little. **RLOO** (REINFORCE leave-one-out) uses the mean of the *others*:
#
# $$A_i = r_i - \frac{1}{n - 1} \sum_{j \ne i} r_j.$$
#
# **Exercise.** Write [`leave_one_out_advantages`](../labs/v0_3/leave_one_out_advantages.py).

# %%
lesson.check("leave_one_out_advantages")

# %% [markdown]
# **GRPO** (group relative policy optimisation) also divides by the group's standard deviation, so that the
# reward's scale drops out:
#
# $$A_i = \frac{r_i - \text{mean}(r)}{\text{std}(r) + 10^{-9}}.$$
#
# This is where a rounding error would do harm: divided by a deviation just as tiny, it becomes a full-sized
# advantage.
#
# **Exercise.** Write [`group_norm_advantages`](../labs/v0_3/group_norm_advantages.py).

# %%
lesson.check("group_norm_advantages")

# %% [markdown]
# Take groups of eight with rewards of 0 or 1, from none right to all right. A group's total push on the
# policy is the sum of the sizes of its advantages.
#
# **Predict.** Which groups push hardest, and which not at all?

# %%
rewards = (torch.arange(8) < torch.arange(9)[:, None]).float()
axes = panels(width=6)
for name, advantages, style in (
    ("Dr. GRPO", centred_advantages(rewards), "o-"),
    ("RLOO", leave_one_out_advantages(rewards), "x--"),
    ("GRPO", group_norm_advantages(rewards), "s-"),
):
    push = advantages.abs().sum(dim=1)
    axes.plot(push / push.max(), style, label=name)
axes.set(xlabel="right replies in the group of 8", ylabel="push, as a share of the largest")
axes.legend()
plt.show()

# %% [markdown]
# An even split pushes hardest, and a group that is all right or all wrong teaches nothing. RLOO and Dr. GRPO lie on one
# curve: RLOO's advantages are just $n / (n - 1)$ times as large. GRPO gives more weight than they do to the prompts that
# are nearly always or nearly never solved. Dr. GRPO's authors call that a difficulty bias, and removed it.
#
# That makes six methods. They share one loop and one clipped loss, and `algo.estimator` picks one, by its
# common name or by its name in the OpenRLHF library. It picks [only the advantage](../agentrl_lab/algos/estimators.py).
# The papers differ in more: GRPO's also has a KL in the loss and the sequence mean, which are separate settings here.

# %%
print(f"{'algo.estimator':20}{'known as':22}{'critic':8}{'whitens':9}rewards 1 0 0 0 become")
mask = torch.ones(4, 1, dtype=torch.bool)
for name, it in ESTIMATORS.items():
    compared = it.compare(torch.tensor([[1.0, 0, 0, 0]])).T
    advantages, _ = it.advantages(compared, None, mask, 1.0, 1.0)
    shown = " ".join(f"{value:5.2f}" for value in advantages.flatten())
    print(f"{name:20}{it.known_as:22}{it.has_critic!s:8}{it.whitens!s:9}{shown}")

# %% [markdown]
# ## From token losses to one number
#
# Each token now has a loss, and there are two ways to average them. The **token mean** weighs all the
# batch's tokens alike. The **sequence mean** averages each reply first, as the GRPO paper does, so a token
# in a long reply counts for less. We write both as a weight for each token.
#
# **Exercise.** Write [`loss_weights`](../labs/v0_3/loss_weights.py).

# %%
lesson.check("loss_weights")

# %%
mask = torch.arange(20) < torch.tensor([[2], [20]])
for reduction in "token_mean", "sequence_mean":
    short, long = loss_weights(mask, reduction)[:, 0]
    print(f"{reduction:14} a token weighs {short:.3f} in a reply of 2, and {long:.3f} in one of 20")

# %% [markdown]
# The policy gradient calls for the *sum* of a reply's log-probabilities, which weighs every token alike.
# The sequence mean in effect divides each advantage by the reply's length. That is a **length bias**: a
# short right answer is rewarded more than a long right one, and a long wrong answer is punished less than a
# short wrong one. Our default, `algo.reduction`, is the token mean.
#
# ## Keeping the policy curious
#
# A group teaches only while its replies differ. **Entropy**, $-\sum_a \pi(a) \log \pi(a)$, measures how
# random the policy still is, and RL tends to use it up. Two settings push back:
#
# - `algo.entropy_coef` subtracts a multiple of the entropy from the loss.
# - `algo.clip_high` widens the clip upwards only. With 20% both ways, the push on a token at 0.8 stops at
#   0.96, but on a rare one at 0.01 it stops at 0.012. The DAPO paper uses 0.28 above and 0.2 below. Either clip matters only
#   when a batch is used for several updates (`algo.epochs`, `algo.minibatches`).
#
# **Exercise.** Write [`token_entropy`](../labs/v0_3/token_entropy.py). Start from `log_softmax`.

# %%
lesson.check("token_entropy")

# %% [markdown]
# ## Six methods, one budget
#
# The recipe `rlvr` (RL with verifiable rewards) asks the tiny model for sums of a few digits, and pays 1 for the right answer. The model
# can add step by step, but often guesses. Each method gets the same prompts and the same number of replies,
# on three seeds. We stop at 12 steps, before they all reach 100%, and measure on sampled replies. The 18 runs take a few minutes.
#
# **Predict.** Which will be best, and by how much?

# %%
budget = {"steps": 12, "rollout.prompts": 4, "optim.lr": 2e-4, "eval.temperature": 1.0}
budget["eval.limit"] = 64
comparison = lesson.compare("rlvr", budget, {"algo.estimator": list(ESTIMATORS)})
print(f"\n{comparison}")

left, right = panels(2, width=5.4)
comparison.plot_column(left, "held-out")
comparison.plot_column(right, "seconds")
plt.show()

# %% [markdown]
# All six learn, to about 80%. A **95% interval** shows the range in which the mean of many seeds plausibly lies, and
# with three seeds it is wide. The seeds of one method (the dots) differ by more than the methods do. Had we run one
# seed each, we would have crowned a winner by luck. What does differ is the cost: PPO's critic about doubles
# the time. [Results](../docs/results.md) has the full budget, with memory.
#
# "Within the noise" does not mean equal. Our sums are all about equally hard, and the reward hangs on one
# early choice, to work or to guess. So this task cannot show what a critic adds over a long reply. For your own task, run the comparison yourself:
#
# ```
# agentrl-lab compare rlvr --vary algo.estimator=ppo,rloo,grpo --seeds 5 --out runs/mine
# ```
#
# ## What breaks without the group
#
# Let us make the prompts differ. We add a bonus that depends on the prompt alone, a fifth of its answer. No reply can
# change it, so the best policy is just what it was.
#
# **Predict.** Which of REINFORCE++ and RLOO will notice?


# %%
@register_reward
def prompt_bonus(attempt):
    return int(attempt.task.ground_truth) / 5


uneven = lesson.compare(
    "rlvr",
    budget | {"reward": "answer + prompt_bonus"},
    {"algo.estimator": ["reinforce++", "rloo"]},
)
print("", *uneven.verdicts(), sep="\n")
left, right = panels(2, width=5.4)
uneven.plot_column(left, "held-out")
plot_runs(right, uneven.groups, "accuracy", smooth=3)
plt.show()

# %% [markdown]
# RLOO ends just where it did before, since the bonus cancels within a group. For REINFORCE++ the bonus drowns the
# signal: it reinforces whatever was written for the larger sums, right or wrong, and ends some 20 points lower.
# The two intervals overlap, but the verdict tests the *difference* of the means, which is a sharper test.
# Real data sets mix easy prompts with hard ones, which acts like this bonus. So when you can afford several samples
# a prompt, a group estimator is the safer start.
#
# ## Questions
#
# <details><summary>1. Which of the six can learn from one sample a prompt?</summary>
#
# PPO and REINFORCE++, whose baselines are the critic and the batch. The other four would have nothing to
# compare a reply with, and refuse `rollout.samples=1`.
# </details>
#
# <details><summary>2. RLOO's advantages are 8/7 of Dr. GRPO's. Why do their runs hardly differ?</summary>
#
# Adam divides each gradient by its recent size, so a constant factor cancels. It would matter only next to
# another term, such as a KL penalty or an entropy bonus, which does not grow with it.
# </details>
#
# <details><summary>3. A group's rewards are 1.000, 1.001, 1.000, 1.000. What do GRPO and RLOO make of it?</summary>
#
# RLOO gives advantages of a thousandth or less. GRPO gives 1.5 and −0.5, just as for a right answer among
# wrong ones. A small length penalty or a reward model's noise then gets the same force as correctness.
# </details>
#
# ## Reading
#
# - Ahmadian et al., *Back to Basics* (2024), for RLOO.
# - Shao et al., *DeepSeekMath* (2024), for GRPO.
# - Hu, *REINFORCE++* (2025).
# - Liu et al., *Understanding R1-Zero-Like Training* (2025), for Dr. GRPO and both biases.
# - Yu et al., *DAPO* (2025), for the two clip ranges and the token mean.
#
# Next: [write DPO and GRPO from an empty page](v0_3_4_build.ipynb).
