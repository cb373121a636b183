# %% [markdown]
# # Lab v0.3, lesson 4: a baseline without a critic
#
# [RLHF with PPO](v0_3_2_rlhf.ipynb) keeps four models in memory. [DPO](v0_3_3_dpo.ipynb) needs only two, but it gives up sampling. An agent has to learn from its own attempts, so we want to keep sampling.
#
# The critic is then the costly part. It is as large as the policy, and it is trained at every step. Its main job is to supply a baseline: the reward that was to be expected. A reply is reinforced, which means made more likely, only if it does better than that.
#
# **Can we get a good baseline without a critic?** You need [policy gradients](v0_1_4_policy_gradients.ipynb) and [baselines](v0_1_5_baselines.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import centred_advantages, leave_one_out_advantages
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.rewards import register_reward

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# A critic learns to predict the mean reward for a prompt. But a language model can answer the same prompt several times, so we can measure that mean, and we do not need to predict it. The replies that we sample for one prompt are a **group**, and their number $n$ is the **group size**.
#
# A simpler choice is the mean reward of the whole batch, over all its prompts. The picture compares the two, for rewards on a scale from 0 to 10.
#
# ![Four replies to an easy prompt and four to a hard one. Against the batch's mean, all replies to the easy prompt are positive and all replies to the hard one are negative. Against the group's mean, the best reply to each prompt is positive.](diagrams/batch_or_group_baseline.svg)
#
# Against the batch's mean, the worst reply to the easy prompt gets +2, and the best reply to the hard prompt gets −1. These numbers mostly say which prompt it was, and the policy cannot choose its prompt.
# Against the group's mean, each number says whether the reply was better than the policy's other replies to the same prompt.
#
# A rule that turns rewards into advantages is an **advantage estimator**. This lesson derives three.
#
# ## The derivation
#
# Write $x$ for a prompt, and $y_1, \dots, y_n$ for the replies that the policy $\pi_\theta$ sampled for it. Reply $i$ gets one reward $R_i$, at its end. We want the gradient of the expected reward $J$. $\mathbb{E}$ stands for the average over everything that might be sampled.
#
# **1. The policy gradient.** Give a short name to the direction in which the weights $\theta$ make reply $i$ more likely:
#
# $$g_i = \nabla \log \pi_\theta(y_i \mid x).$$
#
# The log-probability of a reply is the sum of its tokens' log-probabilities, so a number that multiplies $g_i$ applies equally to every token of the reply. The earlier lessons proved two facts:
#
# $$\mathbb{E}[R_i\, g_i] = \nabla J, \qquad \mathbb{E}[g_i] = 0.$$
#
# The first is REINFORCE. The second is the zero-mean identity.
#
# **2. Which baselines are allowed.** The advantage is $A_i = R_i - b_i$, where $b_i$ is the baseline. If $b_i$ is independent of reply $i$, then $\mathbb{E}[b_i\, g_i] = \mathbb{E}[b_i]\ \mathbb{E}[g_i] = 0$, and [the estimate stays unbiased](v0_1_5_baselines.ipynb). A baseline may depend on the prompt, and on the other replies, because we sample each reply separately. It must not depend on the reply that it is subtracted from.
#
# **3. Which baseline is good.** Let $V(x)$ be the expected reward for prompt $x$, which a perfect critic would predict. Split the advantage into two parts:
#
# $$R_i - b_i = \big(R_i - V(x)\big) + \big(V(x) - b_i\big).$$
#
# The first part says how good the reply was. The second part is the baseline's error. By step 2, its product with $g_i$ averages to 0. But in a single batch that product is not 0, so it adds noise. A good baseline is therefore close to $V(x)$ for every prompt.
#
# **4. The batch's mean.** Take one baseline for all the replies in the batch:
#
# $$A_i = R_i - \text{mean}\{\text{all the rewards in the batch}\}.$$
#
# It averages many rewards, so it is stable, and it works with a single reply to each prompt. But its error $V(x) - b$ is large whenever a prompt is much easier or harder than the others.
#
# This is the baseline of **REINFORCE++**, which is PPO without the critic. You wrote its parts in [the RLHF lesson](v0_3_2_rlhf.ipynb). Call `token_gae` with all values 0 and $\gamma = \lambda = 1$, which gives each token the sum of the rewards from there on. As in that lesson, those rewards include each token's KL penalty, if you use one.
# Then call `whiten_tokens`, which subtracts the mean over the batch's tokens and divides by their standard deviation.
#
# **5. The group's mean.** The mean reward of a group estimates $V(x)$ for its own prompt:
#
# $$A_i = R_i - \bar R, \qquad \bar R = \frac{1}{n} \sum_{j=1}^{n} R_j.$$
#
# Anything that is added to all the rewards of a prompt is also added to $\bar R$, so it cancels. GRPO, the method of the next lesson, starts from this advantage. Its variant Dr. GRPO uses it unchanged. If you also whiten it over the batch, the method is called **REINFORCE++-baseline**.
#
# **Exercise.** Write `centred_advantages` in [labs/v0_3/centred_advantages.py](../labs/v0_3/centred_advantages.py). Each row of its input is a group. `keepdim=True` keeps a row's mean lined up with its row.
# A group of equal rewards must get advantages of exactly 0. In 32-bit floats, the mean of eight copies of 0.1 is not exactly 0.1, so the subtraction alone is not enough. Find such groups by comparing the largest reward with the smallest.

# %%
lesson.check("centred_advantages")

# %% [markdown]
# **6. Leave the reply out.** The mean $\bar R$ contains $R_i$, which breaks the rule of step 2. To keep the rule, compare each reply with the mean of the other $n - 1$:
#
# $$A^{\text{RLOO}}_i = R_i - \frac{1}{n - 1} \sum_{j \ne i} R_j.$$
#
# This is **REINFORCE leave-one-out (RLOO)**. Its estimate of the gradient is unbiased.
#
# **7. How the two are related.** All the rewards of the group add up to $n \bar R$, so the others add up to $n \bar R - R_i$. Put that in, and bring both terms over one denominator:
#
# $$A^{\text{RLOO}}_i = \frac{(n - 1) R_i - (n \bar R - R_i)}{n - 1} = \frac{n}{n - 1} \big(R_i - \bar R\big).$$
#
# The two advantages differ only by a constant factor. With the group's mean, the average gradient is $(n - 1) / n$ times the true one. Its direction is right, and it is only shorter. That has the same effect as a smaller learning rate.
#
# **8. The whole objective.** Choose one of the three advantages, and treat it as a constant. For one prompt, the loss is
#
# $$L(\theta) = -\frac{1}{n} \sum_{i=1}^{n} A_i \sum_t \log \pi_\theta(y_{i,t} \mid x, y_{i,\lt t}).$$
#
# Here $y_{i,t}$ is token $t$ of reply $i$, and $y_{i,\lt t}$ stands for the tokens before it. The batch's loss is the mean over its prompts. No critic appears in it.
#
# Removing the critic has two costs. A group estimator needs at least two replies to each prompt, so a batch of the same size holds fewer prompts. And all the tokens of a reply share one advantage, where a critic can give each token its own.
#
# ## An example
#
# Take the rewards in the picture. The easy prompt has 9, 8, 7 and 8, which add up to 32. The hard prompt has 1, 4, 1 and 2, which add up to 8. The batch's mean is 40 / 8 = 5. Follow two of the replies:
#
# | Estimator | The worst reply to the easy prompt | The best reply to the hard prompt |
# |---|---|---|
# | batch mean | 7 − 5 = +2 | 4 − 5 = −1 |
# | group mean | 7 − 32/4 = −1 | 4 − 8/4 = +2 |
# | leave one out | 7 − (9 + 8 + 8)/3 = −1.33 | 4 − (1 + 1 + 2)/3 = +2.67 |
#
# The last row is 4/3 of the row above it, as step 7 says for $n = 4$.
#
# **Exercise.** Write `leave_one_out_advantages` in [labs/v0_3/leave_one_out_advantages.py](../labs/v0_3/leave_one_out_advantages.py). The cell after the check repeats the example for all eight replies.

# %%
lesson.check("leave_one_out_advantages")

# %%
METHODS = {
    "no baseline": lambda rewards: rewards,
    "batch mean": lambda rewards: rewards - rewards.mean(),
    "group mean": centred_advantages,
    "leave one out": leave_one_out_advantages,
}
example = torch.tensor([[9.0, 8, 7, 8], [1, 4, 1, 2]])
for name, method in METHODS.items():
    groups = (" ".join(f"{value:+.2f}" for value in group) for group in method(example))
    print(f"{name:15}", "  |  ".join(groups))

# %% [markdown]
# ## Measuring the bias and the noise
#
# We can test the derivation on a policy so small that we know its true gradient. It has one weight $\theta$, and it gives the right reply with the probability $p = 1 / (1 + e^{-\theta})$. A right reply earns 1, and a wrong one 0.
#
# The derivative of $p$ with respect to $\theta$ is $p(1 - p)$. The expected reward is $p$, so the true gradient at $p = 0.5$ is 0.25. For a right reply, $g$ is the derivative of $\log p$, which is $1 - p$. For a wrong reply, it is the derivative of $\log(1 - p)$, which is $-p$. The code writes both as `right - P`.
#
# To make the prompts differ, we add a random bonus to all the rewards of each prompt. No reply can change the bonus, so the true gradient stays 0.25. We draw 2,000 batches of 8 prompts with 4 replies each, and estimate the gradient from each batch.
# The plot shows the noise: the standard deviation of those estimates, divided by their mean.
#
# **Predict.** What is the mean estimate with the group's mean as the baseline? Which estimator has the least noise with no bonus, and which with a large bonus?

# %%
torch.manual_seed(0)
P, BATCHES, SPREADS = 0.5, lesson.size(2000, 20), [0, 0.5, 1, 2, 3]
right = (torch.rand(BATCHES, 8, 4) < P).float()  # 8 prompts in a batch, 4 replies to each
bonus = torch.randn(BATCHES, 8, 1)  # the same for all the replies to a prompt


def estimates(method, spread):
    """Each batch's estimate of the gradient."""
    advantages = torch.stack([method(rewards) for rewards in right + spread * bonus])
    return (advantages * (right - P)).mean(dim=(1, 2))


axes = panels(width=6)
for (name, method), style in zip(METHODS.items(), ["o-", "s-", "^-", "x--"], strict=True):
    found = [estimates(method, spread) for spread in SPREADS]
    print(f"{name:15} mean estimate with no bonus: {found[0].mean():.3f}")
    axes.plot(SPREADS, [each.std() / each.mean() for each in found], style, label=name)
axes.set(xlabel="standard deviation of the prompts' bonus", ylabel="noise, relative to the mean")
axes.set_ylim(bottom=0)
axes.legend()
plt.show()

# %% [markdown]
# With no baseline and with leave-one-out, the mean estimate is the true 0.25. The group's mean gives about 3/4 of that, because $n = 4$. The batch's mean also contains each reply's own reward, but only as one of 32, so it gives about 31/32.
#
# With no bonus, all the prompts are alike, and the batch's mean has the least noise. It estimates the same $V(x)$ from 32 rewards, where a group has only 4. As the prompts become more different, its noise grows, until it is hardly better than no baseline.
# The two group estimators lie on one flat line, because the bonus cancels exactly.
#
# ## What breaks without the group
#
# Now do the same with a language model. The recipe `rlvr` asks the tiny model for sums of a few digits, and pays 1 for the right answer. We add a bonus that depends only on the prompt: a fifth of the true sum. The best policy is the same as without the bonus.
#
# We train REINFORCE++ and RLOO for 12 steps, on three seeds each. Both get the same prompts and the same number of replies. We measure each run on sampled replies to 64 held-out sums. Before training, about 36% of those replies are right.
#
# **Predict.** Both estimators are unbiased, or nearly so. Will both learn equally fast?


# %%
@register_reward
def prompt_bonus(attempt):
    return int(attempt.task.ground_truth) / 5


budget = {"steps": 12, "rollout.prompts": 4, "optim.lr": 2e-4}
budget |= {"eval.temperature": 1.0, "eval.limit": 64}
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
# The left plot shows the held-out accuracy. Each dot is one seed, and the diamond is their mean. Each bar is a 95% **confidence interval**: the range in which the mean of many seeds plausibly lies. With only three seeds it is wide. The right plot shows the accuracy on the training batches. These hold other sums, and a score on so few sums is rough, so the curves do not start at 36%.
#
# RLOO reaches about 80%. The bonus cancels within each group, so it has no effect. REINFORCE++ ends about 20 points lower. Its advantages mostly measure the bonus, so it reinforces whatever was written for the larger sums, right or wrong.
# Without the bonus, [both reach about 80%](v0_3_6_variants.ipynb). In the plot, the two intervals overlap, but the printed verdict tests the difference between the means, which is a more sensitive test. "Beyond the noise" means that chance is unlikely to explain that difference.
#
# Real data sets mix easy prompts with hard ones, and that acts like this bonus. If you can sample several replies to each prompt, start with a group estimator.
#
# **What this does not show.** Our bonus varies more than rewards of 0 or 1 can, and a batch has only four prompts. Both make the effect large. With more prompts in a batch, or more steps, more of the noise averages out.
#
# ## Summary
#
# - A baseline leaves the gradient unbiased if it does not depend on the reply that it is subtracted from. It removes noise if it is close to the prompt's expected reward.
# - The batch's mean needs only one reply to each prompt. It is noisy when the prompts differ in difficulty.
# - The mean of a group of replies to one prompt takes the place of a critic. Whatever depends only on the prompt cancels.
# - RLOO leaves each reply out of its own baseline. Its advantages are $n / (n - 1)$ times those from the group's mean.
#
# ## Questions
#
# <details><summary>1. Redo the example with the groups 1, 1, 1, 0 and 1, 0, 0, 0. What does each estimator give to a right reply in each group?</summary>
#
# The batch's mean is 0.5, so both get +0.5. The group means are 0.75 and 0.25, which gives +0.25 and +0.75. Leaving one out gives 1 − 2/3 = +0.33 and 1 − 0 = +1. With a group baseline, a success counts for more where it is rare.
# </details>
#
# <details><summary>2. Which methods can learn from one reply to each prompt?</summary>
#
# PPO and REINFORCE++, whose baselines come from the critic and the batch. In a group of one, the reward equals the mean, and RLOO has no other reply to compare with. Our trainer refuses `rollout.samples=1` for the group estimators.
# </details>
#
# <details><summary>3. With groups of 8, RLOO's advantages are 8/7 of those from the group's mean. Why do the two runs hardly differ?</summary>
#
# Adam divides each gradient by its recent size, so a constant factor cancels. The factor matters only beside another term that does not grow with it, such as a KL penalty or an entropy bonus.
# </details>
#
# <details><summary>4. All the replies in a group are wrong. What does a group estimator learn from them?</summary>
#
# Nothing, because every advantage is 0. The batch's mean would give all of them a negative advantage, but it could not say which other reply is better either.
# </details>
#
# ## Reading
#
# - Kool, van Hoof and Welling, *Buy 4 REINFORCE Samples, Get a Baseline for Free!* (2019), for the leave-one-out baseline.
# - Ahmadian et al., *Back to Basics* (2024), for RLOO on language models.
# - Hu et al., *REINFORCE++* (2025).
#
# Next: [GRPO](v0_3_5_grpo.ipynb).
