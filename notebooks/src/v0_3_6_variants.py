# %% [markdown]
# # Lab v0.3, lesson 6: variants of GRPO
#
# GRPO's objective contains three choices that do not follow from the policy gradient. It divides by the group's standard deviation. It divides by the reply's length. And it clips the ratio by the same amount in both directions.
#
# Each choice changes which tokens get the most weight, so the policy can learn something that does not raise its reward. This matters for agents, because their episodes differ greatly in length and in difficulty.
#
# **What does each choice do, and when should we change it?** You need [GRPO](v0_3_5_grpo.ipynb) and [the estimators](v0_3_4_estimators.ipynb). Allow about 90 minutes.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.algos.groups import (
    centred_advantages,
    group_norm_advantages,
    leave_one_out_advantages,
)
from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.algos.tokens import loss_weights, whiten_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.logprobs import token_entropy

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Take the first update on a batch, with no KL term. Reply $i$ of a group of $n$ has the reward $R_i$ and $T_i$ tokens. The group's rewards have the mean $\bar R$ and the standard deviation $\sigma$. Each token's log-probability is then raised in proportion to one number:
#
# $$\text{policy gradient: } \frac{R_i - \bar R}{n}, \qquad \text{GRPO: } \frac{R_i - \bar R}{n} \times \frac{1}{\sigma} \times \frac{1}{T_i}.$$
#
# A factor that is the same for all tokens only changes the learning rate. But $1 / \sigma$ differs between prompts, and $1 / T_i$ differs between replies, so they change the gradient's direction. The picture shows the second factor for two replies.
#
# ![A reply of two tokens and a reply of six. The sequence mean gives their tokens the weights 1/4 and 1/12. The token mean gives every token 1/8.](diagrams/grpo_length_weights.svg)
#
# We study the two factors in turn, and then the clip.
#
# ## Dividing by the standard deviation
#
# Let the rewards be 0 or 1, and let $p$ be the share of right replies in a group. Add up the absolute values of the group's advantages, and call that sum the group's weight. The weight says roughly how much this prompt counts in the update.
#
# **1. Without the division.** The mean is $\bar R = p$. Each of the $np$ right replies has the advantage $1 - p$, and each of the $n(1 - p)$ wrong ones has $-p$. So the weight is
#
# $$np\,(1 - p) + n(1 - p)\,p = 2n\,p(1 - p).$$
#
# **2. The standard deviation.** The squared differences from the mean add up to $np\,(1 - p)^2 + n(1 - p)\,p^2 = n\,p(1 - p)$. So
#
# $$\sigma = \sqrt{\frac{n}{n - 1}\, p(1 - p)}.$$
#
# **3. With the division.** Divide the first result by the second. GRPO's weight is
#
# $$2 \sqrt{n(n - 1)}\ \sqrt{p(1 - p)}.$$
#
# One weight is proportional to $p(1 - p)$, and the other to its square root. For $n = 8$:
#
# | Right replies | $p$ | Weight without the division | $\sigma$ | GRPO's weight |
# |---|---|---|---|---|
# | 1 | 0.125 | 1.75 | 0.354 | 4.95 |
# | 4 | 0.5 | 4 | 0.535 | 7.48 |
# | First row as a share of the second | | 44% | | 66% |
#
# The plot shows all the cases. Its label Dr. GRPO stands for the group's mean without the division.
#
# **Predict.** Which groups have the largest weight, and which have none? Does GRPO give a very hard prompt more weight than an evenly split one?

# %%
rewards = (torch.arange(8) < torch.arange(9)[:, None]).float()
axes = panels(width=6)
for name, advantages, style in (
    ("Dr. GRPO", centred_advantages(rewards), "o-"),
    ("RLOO", leave_one_out_advantages(rewards), "x--"),
    ("GRPO", group_norm_advantages(rewards), "s-"),
):
    weight = advantages.abs().sum(dim=1)
    axes.plot(weight / weight.max(), style, label=name)
axes.set(xlabel="right replies in the group of 8", ylabel="weight, as a share of the largest")
axes.legend()
plt.show()

# %% [markdown]
# An even split has the largest weight under all three estimators. A group that is all right or all wrong has none. RLOO and Dr. GRPO lie on one curve, because their advantages differ only by the factor $n / (n - 1)$.
#
# Compared with them, GRPO gives more weight to the prompts that are nearly always or nearly never solved. This is the **difficulty bias**. It is not always harmful, since you may want hard prompts to count for more.
# It is harmful when a group's rewards differ only by noise, because the division makes that noise as large as a real difference.
#
# ## Dividing by the length
#
# The log-probability of a reply is the sum of its tokens' log-probabilities, so the policy gradient gives every token the same weight. The sequence mean divides by $T_i$, which is the same as giving the reply the advantage $A_i / T_i$.
#
# Take a group of four, with two right replies and two wrong ones. Without the division by $\sigma$, their advantages are +0.5 and −0.5.
#
# | Reply | $T_i$ | $A_i$ | $A_i / T_i$ |
# |---|---|---|---|
# | short and right | 2 | +0.5 | +0.25 |
# | long and right | 20 | +0.5 | +0.025 |
# | short and wrong | 2 | −0.5 | −0.25 |
# | long and wrong | 20 | −0.5 | −0.025 |
#
# The short right reply is encouraged ten times as much as the long right one. The long wrong reply is discouraged a tenth as much as the short wrong one. The reward made no such difference.
# This is the **response-level length bias**. It comes from the loss, so it differs from a reward model's preference for long replies.
#
# ### What breaks with the sequence mean
#
# We train a policy that chooses between exactly these four replies. Its first token makes the choice, and the other tokens follow with certainty. All four start equally likely, so the mean length is 11.
#
# **Predict.** The reward ignores length. What happens to the mean length of the wrong replies under each reduction?

# %%
LENGTHS, REWARDS = torch.tensor([2, 20, 2, 20]), torch.tensor([1.0, 1, 0, 0])


def mean_lengths(reduction):
    """Train a choice between four replies. Return the mean length of the right and wrong ones."""
    torch.manual_seed(0)
    logits, history = torch.zeros(4, requires_grad=True), []
    optimizer = torch.optim.SGD([logits], lr=1.0)
    for _ in range(60):
        probs = logits.detach().softmax(dim=0)
        history.append((probs * LENGTHS).view(2, 2).sum(dim=1) / probs.view(2, 2).sum(dim=1))
        replies = torch.multinomial(probs, 512, replacement=True)
        advantages = centred_advantages(REWARDS[replies].view(-1, 8)).flatten()
        mask = torch.arange(20) < LENGTHS[replies, None]
        weights = loss_weights(mask, reduction)[:, 0]  # only the first token is a choice
        optimizer.zero_grad()
        (-weights * advantages * logits.log_softmax(dim=0)[replies]).sum().backward()
        optimizer.step()
    return torch.stack(history)


for axes, reduction in zip(panels(2), ["sequence_mean", "token_mean"], strict=True):
    axes.plot(mean_lengths(reduction), label=["right replies", "wrong replies"])
    axes.set(title=reduction, xlabel="training step", ylabel="mean length", ylim=(0, 20))
    axes.legend()
plt.show()

# %% [markdown]
# With the sequence mean, the right replies shrink to about 4 tokens, and the wrong ones grow to about 15. The policy becomes wrong less often, but when it is wrong, it is usually long. With the token mean, both lengths stay at 11, and the two lines lie on each other.
#
# When the replies in a GRPO run grow longer, that does not prove that the model reasons more. Plot the lengths of the right and the wrong replies separately.
#
# ### Dr. GRPO
#
# **Dr. GRPO**, short for "GRPO done right", removes both divisions. It divides by a constant $T_{\max}$, the longest reply that is allowed, and it has no KL term. With $\rho_{i,t}$ for the probability ratio of token $t$ and $\epsilon$ for the clip range, its whole objective is
#
# $$J(\theta) = \mathbb{E} \Bigg[ \frac{1}{n\, T_{\max}} \sum_{i=1}^{n} \sum_{t=1}^{T_i} \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 1 - \epsilon, 1 + \epsilon)\, A_i\big) \Bigg], \qquad A_i = R_i - \bar R.$$
#
# The token mean divides by the batch's number of written tokens. It also gives all the tokens of a batch the same weight, but that weight changes from one batch to the next. Dr. GRPO's authors count that as a length bias too. **DAPO** (decoupled clip and dynamic sampling policy optimisation) is another variant of GRPO. It uses the token mean and no KL term, and so does our trainer by default.
#
# ## Keeping the replies different
#
# A group teaches only while its replies differ. The entropy, which you met in [the PPO lesson](v0_1_8_ppo.ipynb), measures how much the policy's choices vary. At one position, with the probability $\pi(a)$ for token $a$, it is
#
# $$H = -\sum_a \pi(a) \log \pi(a).$$
#
# It is 0.693 for two equally likely tokens, and 0 for a certain choice.
#
# RL usually lowers the entropy. A good reply that is already likely gets sampled often, so it is reinforced often, and becomes still more likely. If the entropy falls to nearly 0 before the policy has found the best replies, learning stops. This is **entropy collapse**. Two changes work against it.
#
# **1. The entropy bonus.** Subtract $\alpha H$ from each token's loss, where $\alpha$ is a coefficient that we choose. The policy is then trained to keep some variety, also in idle groups.
#
# **2. A wider upper clip.** The clip limits a ratio, so it treats rare and common tokens differently. With $\epsilon = 0.2$, a token with the probability 0.8 is clipped at 0.96, a gain of 0.16. A token with the probability 0.01 is clipped at 0.012, a gain of 0.002. A token with 0.9 is never clipped from above, because 0.9 × 1.2 is more than 1.
# The upper clip mainly slows the rare tokens. DAPO's **clip-higher** uses two ranges:
#
# $$\text{clip}(\rho, 1 - \epsilon_{\text{low}}, 1 + \epsilon_{\text{high}}), \qquad \epsilon_{\text{low}} = 0.2, \quad \epsilon_{\text{high}} = 0.28.$$
#
# Suppose that a token grows by the full amount in every batch. To go from 0.01 to 0.5, it needs 22 batches with the factor 1.2, and 16 with the factor 1.28. The lower range stays at 0.2, because a wider one would let tokens fall towards 0 faster.
#
# Like every clip, this matters only if a batch is used for several updates. At the first update, every ratio is 1.
#
# **Exercise.** Write `token_entropy` in [labs/v0_3/token_entropy.py](../labs/v0_3/token_entropy.py). Start from `log_softmax`, which stays finite where a probability rounds to 0.

# %%
lesson.check("token_entropy")

# %% [markdown]
# The next policy chooses between three replies. The usual reply has the probability 0.5 and earns 0.5. A wrong reply has 0.49 and earns 0. The best reply has 0.01 and earns 1, so only about 8% of the first groups of eight contain it.
# Each training step samples one group and updates on it 16 times. The plots show the mean of 500 runs.
#
# **Predict.** Will GRPO find the best reply? Which change helps more, and what does a very large entropy bonus do?

# %%
START = torch.tensor([0.5, 0.49, 0.01])  # the usual reply, a wrong one, and the best one
PAYS = torch.tensor([0.5, 0.0, 1.0])


def explore(clip_high=0.2, entropy_coef=0.0, runs=500):
    """Many independent runs at once. Return each step's probabilities, (steps, runs, 3)."""
    torch.manual_seed(0)
    logits, history = START.log().repeat(runs, 1).requires_grad_(), []
    optimizer = torch.optim.SGD([logits], lr=0.1)
    for _ in range(lesson.size(100, 3)):
        history.append(probs := logits.detach().softmax(dim=1))
        replies = torch.multinomial(probs, 8, replacement=True)
        old, advantages = probs.log().gather(1, replies), group_norm_advantages(PAYS[replies])
        for _ in range(16):
            new = logits.log_softmax(dim=1).gather(1, replies)
            losses = clipped_policy_loss(new, old, advantages, 0.2, clip_high).mean(dim=1)
            optimizer.zero_grad()
            (losses - entropy_coef * token_entropy(logits, 1.0)).sum().backward()
            optimizer.step()
    return torch.stack(history)


entropy, best = panels(2)
for label, settings in {
    "GRPO": {},
    "clip-higher, 0.28": {"clip_high": 0.28},
    "entropy bonus, 0.3": {"entropy_coef": 0.3},
    "entropy bonus, 2": {"entropy_coef": 2.0},
}.items():
    probs = explore(**settings)
    entropy.plot(token_entropy(probs.log(), 1.0).mean(dim=1))
    best.plot(probs[:, :, 2].mean(dim=1), label=label)
    found, reward = (probs[-1].argmax(dim=1) == 2).float().mean(), (probs[-1] @ PAYS).mean()
    print(f"{label:20} {found:4.0%} of the runs prefer the best reply. Mean reward {reward:.2f}")
entropy.set(xlabel="training step", ylabel="entropy")
best.set(xlabel="training step", ylabel="probability of the best reply")
best.legend(loc="upper left")
plt.show()

# %% [markdown]
# The two plots use the same colours. Plain GRPO almost never moves to the best reply within these 100 steps. It quickly raises the usual reply, which makes both other replies rarer, and its entropy falls below 0.1. Soon nearly every group holds eight copies of the usual reply, and is idle. The reward stays at 0.5.
#
# Clip-higher helps only a little here. It lets a rare reply grow faster after it has been sampled, but in this task the rare reply is seldom sampled at all.
#
# The entropy bonus of 0.3 keeps the rare reply in the samples, and every run finds it. The bonus of 2 finds it sooner, but keeps the policy so random that the reward stays below 0.7.
#
# **What this does not show.** We built this task to show a collapse, and tried several coefficients. A language model has thousands of tokens, and a bonus on all of them can make it write nonsense, so do not copy our coefficients.
# DAPO's authors report that clip-higher did prevent the collapse in their large runs on mathematics. DAPO's other two parts come later: [a penalty for overlong replies](v0_6_3_length.ipynb) and [dynamic sampling](v0_6_4_dynamic_sampling.ipynb).
#
# ## Six methods on the same budget
#
# We have now met six advantage estimators. In our trainer they share one loop and one clipped loss. `algo.estimator` picks one, by its common name or by its name in OpenRLHF. It picks [only the advantage](../agentrl_lab/algos/estimators.py). The reduction, the clip and the KL term are separate settings.
#
# The table shows what each does with the rewards 1, 0, 0, 0. PPO's critic predicts 0 here, as it does before training.

# %%
print(f"{'algo.estimator':20}{'known as':22}{'critic':8}{'whitens':9}rewards 1 0 0 0 become")
mask = torch.ones(4, 1, dtype=torch.bool)
for name, it in ESTIMATORS.items():
    group = torch.tensor([[1.0, 0, 0, 0]])
    advantages = (it.within_group(group) if it.within_group else group).T
    if it.whitens:
        advantages = whiten_tokens(advantages, mask)
    shown = " ".join(f"{value:5.2f}" for value in advantages.flatten())
    print(f"{name:20}{it.known_as:22}{it.has_critic!s:8}{it.whitens!s:9}{shown}")

# %% [markdown]
# On a single group, they differ only in scale. (Whitening gives 1.73 where GRPO gives 1.5, because its standard deviation divides by $n$ and not by $n - 1$.) Other differences appear when a batch has several prompts, or when the critic has learned something.
#
# The recipe `rlvr` (RL with verifiable rewards) asks the tiny model for sums of a few digits, and pays 1 for the right answer. The model can add step by step, but it often guesses. Each method gets the same prompts and the same number of replies, on three seeds.
# We stop after 12 steps, before they all reach 100%, and we measure on sampled replies to 64 held-out sums. The 18 runs can take a few minutes.
#
# **Predict.** Which method will be best, and by how much?

# %%
budget = {"steps": 12, "rollout.prompts": 4, "optim.lr": 2e-4}
budget |= {"eval.temperature": 1.0, "eval.limit": 64}
comparison = lesson.compare("rlvr", budget, {"algo.estimator": list(ESTIMATORS)})
print(f"\n{comparison}")

left, right = panels(2, width=5.4)
comparison.plot_column(left, "held-out")
comparison.plot_column(right, "seconds")
plt.show()

# %% [markdown]
# All six learn, from 36% to about 80%. Each dot is a seed, each diamond is a mean, and each bar is its 95% confidence interval. With only three seeds, a bar can extend to impossible values, such as an accuracy above 100%. The six means lie within about 5 points of each other, while two seeds of one method can differ by more than 15. With one seed each, we would have named a winner by chance.
#
# PPO does more work in each step, because it also runs and trains a critic. But these runs take only a few seconds, and their times depend on what else the computer is doing. The right plot is therefore too noisy to show that cost reliably. [The results](../docs/results.md#The-six-estimators) have longer runs on three seeds, with their times.
#
# **What this does not show.** "Within the noise" does not mean equal. Our sums are all about equally hard, and the reward depends on one early choice: to add step by step or to guess. For that reason, this task cannot show the difficulty bias, or what a critic adds in a long reply.
# For your own task, run the comparison yourself:
#
# ```
# agentrl-lab compare rlvr --vary algo.estimator=ppo,rloo,grpo --seeds 5 --out runs/mine
# ```
#
# ## Summary
#
# - Dividing by the group's standard deviation gives relatively more weight to very easy and very hard prompts.
# - Dividing by a reply's length favours short right replies and long wrong ones. The token mean avoids that. Dr. GRPO removes both divisions.
# - RL lowers the entropy, and a group of equal replies teaches nothing. An entropy bonus and clip-higher work against that.
# - On our small task, the six estimators differ by less than the seeds do. Compare methods on several seeds before you choose one.
#
# ## Questions
#
# <details><summary>1. Redo the example of the weights with 2 right replies out of 8. What share of the even split's weight does this group get?</summary>
#
# p = 0.25, so the weight without the division is 16 × 0.25 × 0.75 = 3, which is 75% of 4. With σ = 0.463, GRPO's weight is 6.48, which is 87% of 7.48. That share is the square root of 0.75.
# </details>
#
# <details><summary>2. Two wrong episodes of an agent have 100 and 1,000 tokens, and the same advantage. How do their tokens' weights compare?</summary>
#
# With the sequence mean, each token of the long episode is discouraged a tenth as much. An agent that fails slowly is therefore corrected less than one that fails at once. With the token mean, all the tokens have the same weight.
# </details>
#
# <details><summary>3. You set algo.clip_high=0.28 and change nothing else. The run is exactly the same. Why?</summary>
#
# By default the trainer takes one update on each batch. Every ratio is then 1, and neither clip acts.
# </details>
#
# <details><summary>4. Is a falling entropy always a fault?</summary>
#
# No. A policy that has found the best reply should choose it, so its entropy should fall. The warning sign is a low entropy together with many idle groups, while the reward is still low.
# </details>
#
# ## Reading
#
# - Liu et al., *Understanding R1-Zero-Like Training: A Critical Perspective* (2025), for Dr. GRPO and both biases.
# - Yu et al., *DAPO: An Open-Source LLM Reinforcement Learning System at Scale* (2025), for clip-higher and the token mean.
#
# Next: [write DPO and GRPO from an empty page](v0_3_7_build.ipynb).
