# %% [markdown]
# # Lab v0.6, lesson 3: replies that are too long
#
# A batch is ready only when its longest reply is finished, and every token takes memory. Every run therefore has a limit on the length of a reply. A reply that reaches the limit is truncated: the sampler stops it, usually before it has stated an answer.
#
# A reply's *working* is its chain of thought. RL on reasoning tasks often makes replies longer, because more working gives more right answers. A coding agent may also keep repeating itself. A long run is likely to meet the limit, and we must decide what such a reply earns.
#
# **How should the reward treat a reply that is near the limit, or reaches it?** You need [GRPO](v0_3_5_grpo.ipynb) and [verifiers](v0_4_1_rlvr.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.rewards.shaping import overlong_penalty

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# If we do nothing, the verifier finds no answer in a truncated reply, and gives it 0. This has two faults.
#
# First, the reward does not say what was wrong. A correct solution that needed one more token gets the same 0 as a short wrong answer. Second, the reward gives no warning. A right reply that ends one token before the limit earns as much as one of half the length. The policy learns about the limit only from replies that were cut off, and those are the most expensive to sample.
#
# The DAPO paper adds an **overlong penalty** to the reward. The last part of the allowed length is called the *buffer*. A reply that ends before the buffer loses no reward. Within the buffer, each further token costs a little more reward.
#
# ![With a limit of 56 tokens and a buffer of 16, the first 40 tokens are free. Replies of 30 and 20 tokens lose nothing, one of 48 tokens loses 0.5, and one that is cut off at 56 loses 1.](diagrams/overlong_buffer.svg)
#
# ## The derivation
#
# Write $T$ for the number of tokens that the model wrote, $M$ for the limit, and $B$ for the size of the buffer. In the exercise they are `n_tokens`, `limit` and `buffer`.
#
# **1. The two ends.** The buffer starts at $M - B$. We want the penalty $P(T)$ to be 0 there, and −1 at the limit $M$. One unit is the whole reward of a right answer.
#
# **2. The line between them.** A reply within the buffer has used $T - (M - B)$ of its $B$ tokens. The penalty is minus that share:
#
# $$P(T) = -\frac{T - (M - B)}{B} = \frac{M - B - T}{B}.$$
#
# Each token in the buffer costs $1/B$.
#
# **3. Outside the buffer.** For a shorter reply, the line would be positive, and would reward the model for saying little. We do not want that, so we keep the penalty at 0. Beyond the limit we keep it at −1. That case arises when $M$ is set below the sampler's own limit. Together,
#
# $$P(T) = \begin{cases} 0 & \text{if } T \le M - B \\ (M - B - T) / B & \text{if } M - B < T \le M \\ -1 & \text{if } T > M. \end{cases}$$
#
# **4. The whole objective.** Let $R(x, y)$ be the verifier's reward for the reply $y$ to the prompt $x$. We add the penalty with a factor $\alpha$, and maximise
#
# $$J(\theta) = \mathbb{E}_{x,\ y \sim \pi_\theta}\big[R(x, y) + \alpha\, P(T)\big].$$
#
# The paper uses $\alpha = 1$ with rewards of ±1. That equals $\alpha = 0.5$ with our rewards of 0 and 1.
#
# The length is a count, so it has no gradient. It needs none, because the penalty is part of the reward. It reaches the policy through each reply's advantage, and GRPO's loss stays as it is.
#
# **5. When is a longer reply still worth writing?** Suppose that the policy can guess, in a reply that ends before the buffer, and is then right with the probability $p_{\text{guess}}$. Or it can work the answer out in $T$ tokens, and is then right with the probability $p_{\text{work}}$. The expected rewards are $p_{\text{guess}}$ and $p_{\text{work}} + \alpha P(T)$. The objective prefers working only if
#
# $$p_{\text{work}} - p_{\text{guess}} > -\alpha\, P(T).$$
#
# The gain in accuracy must be larger than the penalty. The penalty changes which policy is best, and it can make a less accurate policy the best one.
#
# ## An example
#
# Take the four replies in the picture as one group, with $M = 56$, $B = 16$ and $\alpha = 1$. The buffer starts at 40, and the penalty lowers the mean reward from 0.5 to 0.125. The advantages below are not yet divided by the standard deviation.
#
# | Reply | Tokens | Verifier | Advantage without the penalty | Penalty | Reward with it | Advantage with it |
# |---|---|---|---|---|---|---|
# | 1, right | 30 | 1 | +0.5 | 0 | 1 | +0.875 |
# | 2, right | 48 | 1 | +0.5 | −0.5 | 0.5 | +0.375 |
# | 3, wrong | 20 | 0 | −0.5 | 0 | 0 | −0.125 |
# | 4, cut off | 56 | 0 | −0.5 | −1 | −1 | −1.125 |
#
# Without the penalty, replies 1 and 2 have the same advantage, and so do replies 3 and 4. With it, the shorter right reply is reinforced more than the longer one. That signal needs no truncated reply. And the truncated reply is now worse than the one that was only wrong.
#
# **Exercise.** Write `overlong_penalty` in [labs/v0_6/overlong_penalty.py](../labs/v0_6/overlong_penalty.py). It is $P(T)$, without the factor $\alpha$. Compute the line of step 2, and then limit it on both sides.

# %%
lesson.check("overlong_penalty")
print({n: overlong_penalty(n, limit=56, buffer=16) for n in (30, 40, 44, 48, 56, 60)})

# %% [markdown]
# ## Which length is best?
#
# Our tiny model's replies are too short to approach a sensible limit, so we study a synthetic task, in which we can compute $J$ exactly.
#
# In this task, longer working always helps. A finished reply of $T$ tokens is right with the probability $1 - e^{-T/100}$, which is 39% at 50 tokens and 63% at 100. The policy chooses only a *typical length*. Its replies vary around that by about 25%, since a model cannot plan its length exactly. For each typical length, we average the reward over all the possible replies, weighted by their probabilities.
#
# We compare three settings. The first has a limit of 100 and no penalty. The second makes the last 20 of those tokens the buffer. The third adds the buffer after them, so its limit is 120.
#
# **Predict.** With no penalty, will the best typical length be close to 100? Will the penalty raise the accuracy?

# %%
lengths, typical = np.arange(1, 601), np.arange(20, 201)
# One row for each typical length: the probability that a reply would need each number of tokens.
chances = np.exp(-0.5 * (np.log(lengths / typical[:, None]) / 0.25) ** 2) / lengths
chances /= chances.sum(axis=1, keepdims=True)
right = 1 - np.exp(-lengths / 100)

of_reply, of_policy = panels(2)
for limit, buffer in (100, 0), (100, 20), (120, 20):
    finished, label = lengths <= limit, f"limit {limit}, buffer {buffer}"
    penalty = np.array([overlong_penalty(n, limit, buffer) if buffer else 0 for n in lengths])
    reward = right * finished + penalty
    objective = chances @ reward
    best = objective.argmax()
    of_reply.plot(lengths[:140], reward[:140], label=label)
    of_policy.plot(typical, objective, marker="o", markevery=[best])
    print(
        f"{label:21} best typical length {typical[best]}, "
        f"truncated {chances[best] @ ~finished:.1%}, right {chances[best] @ (right * finished):.1%}"
    )
of_reply.set(xlabel="tokens that a reply needs", ylabel="its mean reward")
of_policy.set(xlabel="typical length of the policy", ylabel="objective J")
of_reply.legend(loc="lower left")
plt.show()

# %% [markdown]
# The left plot shows the reward of one reply. With no penalty, it is highest at the limit, and one token later it is 0. With the penalty, it starts to fall earlier. The right plot shows the objective, with a dot at each best policy. Two of the three dots overlap.
#
# Even with no penalty, the best typical length is only 69, because the longer replies of that policy are lost. In other words, a limit is already a kind of length penalty. That policy still has 6.6% of its replies cut off.
#
# With the buffer inside the limit, under 1% are cut off, and the replies are shorter. But the accuracy falls from 45.7% to 42.2%, as step 5 warned. With the buffer added after the 100 tokens, the typical length stays almost the same, only 1.1% are cut off, and the accuracy is 48.9%. That gain comes from the higher limit, which lets more replies finish. Choose the length that a good reply may need, and put the buffer *after* it. DAPO does that: it allows 16,384 tokens, and then a buffer of 4,096.
#
# This calculation finds the best policy for each reward. It does not show how fast or how steadily training gets there. DAPO's authors trained a model of 32 billion parameters on competition problems, and report that the penalty raised its accuracy from 38% to 41%.
#
# ## What breaks
#
# **1. Ignoring the truncated replies.** We do not know whether a truncated reply would have been right. For that reason, it may seem fair to remove it from its group, before we compute the advantages. The policy is then scored only on the replies that finished.
#
# **Predict.** What is the best typical length now?

# %%
finished = lengths <= 100
accuracy, share = chances @ (right * finished), chances @ finished
axes = panels(width=6)
axes.plot(typical, accuracy / share, label="right, among the finished replies")
axes.plot(typical, accuracy, label="right, among all replies")
axes.plot(typical, 1 - share, ":", color="0.4", label="truncated")
axes.set(xlabel="typical length of the policy", ylabel="share")
axes.legend(loc="upper left")
plt.show()

# %% [markdown]
# There is no best length. The score among the finished replies keeps rising, while nearly all replies are cut off and the true accuracy falls to 0. A behaviour that never enters the comparison is never discouraged.
#
# DAPO tests a related method, **overlong filtering**, which leaves the tokens of truncated replies out of the loss. Its authors found that this made training steadier. TRL's version of it differs from our experiment, because the rewards of those replies still enter the group's mean. The finished replies are then compared with them, so the policy keeps a reason to finish. That reason is weak while few replies are truncated. If you use such a setting, watch the share of truncated replies.
#
# **2. A buffer that covers the working.** Now we train the tiny model on sums, with a limit of 56. It can guess in 8 tokens, or write out its working in about 20 to 40. One run has a buffer of 8, which starts after the working has ended. The other has a buffer of 48 and $\alpha = 2$, so only a guess is free.
#
# **Predict.** In the second run, working of 32 tokens has the penalty −1. Use step 5. What will the model learn?

# %%
BRIEF = {"steps": 12, "eval.limit": 100, "eval.temperature": 1}
runs = {
    "buffer 8": [lesson.train("rlvr", BRIEF | {"overlong.buffer": 8})],
    "buffer 48": [lesson.train("rlvr", BRIEF | {"overlong.buffer": 48, "overlong.factor": 2})],
}
for axes, metric in zip(panels(3, width=3.4), ("length", "accuracy", "reward"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)
plt.show()

# %% [markdown]
# With the small buffer, the model learns to write its working, so its replies get longer and more accurate. With the wide buffer, working costs as much as a right answer earns. The model learns to guess: its replies get shorter, and its accuracy falls. Its reward *rises* meanwhile, because it loses less to the penalty. Always plot the accuracy beside a reward that has several parts.
#
# This is one seed, and we chose the second setting to be harmful. It shows the direction of the effect, and not the best size of a buffer.
#
# ## Summary
#
# - A limit on length changes what is learned, because a truncated reply usually earns 0.
# - The overlong penalty is 0 before the buffer, and falls in a straight line to −1 at the limit. It is added to the reward before the advantages are computed.
# - It discourages long replies before they are cut off. It costs accuracy if the buffer covers lengths that good replies need.
# - If truncated replies are removed from the comparison, nothing discourages them.
#
# ## Questions
#
# <details><summary>1. Redo the example with a buffer of 32. What are the advantages?</summary>
#
# The buffer starts at 24. The penalties are −0.1875, −0.75, 0 and −1, so the rewards are 0.8125, 0.25, 0 and −1. Their mean is 0.016. The advantages are +0.797, +0.234, −0.016 and −1.016.
# </details>
#
# <details><summary>2. All the replies of a group are cut off. What does the penalty teach?</summary>
#
# Nothing. All get −1, so every advantage is 0. The penalty needs some replies that are shorter than others. If there are none, raise the limit.
# </details>
#
# <details><summary>3. All four replies are right, and one goes a single token into the buffer. Is its advantage small?</summary>
#
# Not with GRPO. Its reward is only $1/B$ below the others, but the standard deviation is just as small. After the division its advantage is −1.5, the same as for one wrong reply among three right ones. [Dr. GRPO](v0_3_6_variants.ipynb) does not divide, and keeps it small.
# </details>
#
# <details><summary>4. How does this differ from charging a small cost for every token?</summary>
#
# That cost applies to every reply, so it always favours the shorter of two equally good ones. The overlong penalty leaves the policy free below the buffer.
# </details>
#
# ## Reading
#
# - Yu et al., *DAPO: An Open-Source LLM Reinforcement Learning System at Scale* (2025). Its name for this penalty is soft overlong punishment.
# - Liu et al., *Understanding R1-Zero-Like Training: A Critical Perspective* (2025), on how the loss itself can make wrong replies longer.
#
# Next: [groups that teach nothing](v0_6_4_dynamic_sampling.ipynb).
