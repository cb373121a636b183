# %% [markdown]
# # Lab v0.6, lesson 4: dynamic sampling
#
# GRPO learns by comparing the episodes of a group. A group is idle when all its rewards are equal. Every advantage in it is then 0, so it gives no gradient. An agent's episodes are expensive, and on a hard task most groups can be idle, because every episode fails. Late in a run most can be idle again, because every episode succeeds.
#
# **Can we choose what to sample, so that each update has something to learn from? What does that cost?** You need [the policy gradient](v0_1_4_policy_gradients.ipynb) and [GRPO](v0_3_5_grpo.ipynb). Allow about an hour and a half.

# %%
import random
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.rollout.selection import choose_balanced, play_until_balanced

lesson = Lesson()

# %% [markdown]
# ## How often is a group idle?
#
# In this lesson a reward is 1 for a success, and 0 for a failure. Let $p$ be the probability that the policy succeeds on a prompt, and $n$ the size of a group. A group is idle if all its episodes succeed, or all fail:
#
# $$P(\text{idle}) = p^n + (1 - p)^n.$$
#
# | Chance of success $p$ | 0.02 | 0.1 | 0.5 | 0.9 | 0.98 |
# |---|---|---|---|---|---|
# | Idle groups, $n = 4$ | 92% | 66% | 12.5% | 66% | 92% |
# | Idle groups, $n = 8$ | 85% | 43% | 0.8% | 43% | 85% |
#
# We call a group *useful* if it is not idle. When only two of a batch's groups are useful, those two prompts decide the whole update, and so the update is noisy.
#
# ## The idea
#
# We sample in *rounds*. In this lesson, a round plays one group of whole episodes for each of its prompts. We look at the rewards after each round. When a group is idle, there are two things that we can do.
#
# ![Filtering drops the idle groups of prompts B and C, and draws the new prompts D and E. Balanced sampling plays B and C again, and keeps four episodes of each.](diagrams/idle_group_rounds.svg)
#
# **1. Try another prompt.** **Dynamic sampling**, also called dynamic filtering, drops the idle groups. It draws new prompts until the batch is full of useful groups. The method comes from the DAPO paper. We call it *filtering*.
#
# **2. Try the same prompt again.** Filtering usually drops a very hard prompt, although there is much to learn from it. **Balanced sampling** keeps a fixed number of each prompt's episodes, half successes and half failures if possible. To keep four, it plays the prompt until it has at least two of each kind. It therefore also plays again after a useful group such as `0 1 0 0`. All the episodes played for a prompt are its *pool*. The method follows the Reinforce-Ada paper, with one difference that we derive below.
#
# Both methods need a limit on the rounds. Otherwise a task that is never solved would be sampled for ever. In the picture, prompt C reaches the limit of three rounds with only one failure, so we keep three successes.
#
# ## The derivation
#
# Choosing episodes by their rewards changes the mean gradient. We now find out how, for one prompt. To keep the algebra short, an advantage is the reward minus a baseline $b$, with no division by the standard deviation.
#
# **1. The mean gradient of a success.** Write $\pi(y)$ for the probability of the reply $y$, and $\nabla$ for the gradient with respect to the model's parameters. The chance of success $p$ is the sum of $\pi(y)$ over all right replies. Among the successes, reply $y$ has the share $\pi(y) / p$. So the mean of $\nabla \log \pi$ over the successes is
#
# $$g_+ = \sum_{y \text{ right}} \frac{\pi(y)}{p}\, \nabla \log \pi(y) = \frac{1}{p} \sum_{y \text{ right}} \nabla \pi(y) = \frac{\nabla p}{p}.$$
#
# The middle step is the log-derivative trick, $\pi \nabla \log \pi = \nabla \pi$.
#
# **2. The mean gradient of a failure.** The wrong replies have the total probability $1 - p$, whose gradient is $-\nabla p$. The same steps give
#
# $$g_- = -\frac{\nabla p}{1 - p}.$$
#
# **3. The gradient of a group.** Suppose that a share $h$ of the kept episodes are successes. Each success has the advantage $1 - b$, and each failure has $-b$. The mean gradient over the group is
#
# $$h\,(1 - b)\, g_+ + (1 - h)(-b)\, g_- = \underbrace{\left[\frac{h\,(1 - b)}{p} + \frac{(1 - h)\, b}{1 - p}\right]}_{W} \nabla p.$$
#
# Every method moves the parameters along $\nabla p$, which raises the chance of success. The methods differ only in the number $W$. We call it the prompt's *weight*, because it says how much this prompt counts beside the batch's other prompts.
#
# **4. Plain sampling.** In a large group, $h = p$ and $b = p$. Then $W = (1 - p) + p = 1$ for every prompt. This is the ordinary policy gradient, which maximises the mean success rate.
#
# **5. Filtering.** An idle group adds 0 to the sum of the gradients, whether we keep it or drop it, so filtering does not change how prompts count against each other. It puts more useful groups into each update. It does not make a useful group cheaper to find, since we pay for a group before we know that it is idle.
#
# **6. Balanced sampling.** Now $h = 1/2$ whatever $p$ is. Our library takes the baseline from the *kept* episodes, so $b = 1/2$ too:
#
# $$W = \frac{1}{4p} + \frac{1}{4(1 - p)} = \frac{1}{4\, p\, (1 - p)}.$$
#
# This weight is 1 at $p = 0.5$, and it grows towards both ends. It belongs to another objective. The *odds* of success are $p / (1 - p)$. The **log-odds** are their logarithm, $\log \frac{p}{1-p} = \log p - \log(1 - p)$. Their gradient is
#
# $$\nabla \log \frac{p}{1 - p} = \frac{\nabla p}{p} + \frac{\nabla p}{1 - p} = \frac{\nabla p}{p\,(1 - p)},$$
#
# which is $4 W \nabla p$. Our balanced sampling maximises the log-odds, and not the success rate. Going from 1% to 2% counts about as much as going from 50% to 67%, because both double the odds: from about 0.01 to 0.02, and from 1 to 2.
#
# **7. How we depart from Reinforce-Ada.** That paper also trains on the kept episodes only. But it takes the baseline from the *whole pool*, with the episodes that it did not keep. The pool's mean reward estimates $p$. With $h = 1/2$ and $b = p$,
#
# $$W = \frac{1}{2} \left[\frac{1 - p}{p} + \frac{p}{1 - p}\right].$$
#
# With the pool's baseline, a rare success gets an advantage near 1, and the common failures get nearly 0. With ours, they get +0.5 and −0.5 however rare the success was. Both weights are 1 at $p = 0.5$ and grow towards the ends, so both methods favour the hardest and the easiest prompts. Our version lets every estimator in the library treat the kept episodes as an ordinary group. Do not report a run of it as Reinforce-Ada.
#
# **8. The whole objective.** Both of our methods use GRPO's loss, and change only which episodes enter it. Each advantage is computed among the kept episodes of its prompt. Every half-and-half group has the same standard deviation, so the division does not change step 6's conclusion.
#
# ## An example
#
# Take prompt B in the picture. Its three rounds give `0 0 0 0`, `0 1 0 0` and `1 0 0 0`. The pool has 2 successes in 12 episodes, and we suppose that $p$ really is $1/6$. Plain sampling would have stopped after the first round, and learned nothing. Balanced sampling keeps `1 1 0 0`.
#
# | Baseline from | $b$ | Advantages of `1 1 0 0` | Weight $W$ |
# |---|---|---|---|
# | the kept episodes (ours) | 2/4 | +0.5, +0.5, −0.5, −0.5 | 1.5 + 0.3 = 1.8 |
# | the pool (Reinforce-Ada) | 2/12 | +0.833, +0.833, −0.167, −0.167 | 2.5 + 0.1 = 2.6 |
#
# A prompt with $p = 0.5$ has the weight 1 under both rules, so prompt B counts 1.8 or 2.6 times as much as that prompt. It also cost three times as many episodes as one round.
#
# **Exercise.** Write `fill_batch` in [labs/v0_6/fill_batch.py](../labs/v0_6/fill_batch.py), which is filtering. Its docstring says that a useful group "has a signal". Each call of `draw` plays a whole round, so you may get more useful groups than you need. Stop as soon as you have enough.

# %%
lesson.check("fill_batch")

# %% [markdown]
# **Exercise.** Write `play_until_balanced` in [labs/v0_6/play_until_balanced.py](../labs/v0_6/play_until_balanced.py), which collects the pools. Real rewards need not be 0 or 1, so a `threshold` decides what is a success. Keep one pool for each position in `tasks`, because two tasks may be equal.

# %%
lesson.check("play_until_balanced")

# %% [markdown]
# **Exercise.** Write `choose_balanced` in [labs/v0_6/choose_balanced.py](../labs/v0_6/choose_balanced.py), which takes the kept episodes from one pool. Test it by hand on prompts B and C.

# %%
lesson.check("choose_balanced")

# %% [markdown]
# ## The weights with a limit on the rounds
#
# Steps 6 and 7 assumed that every pool becomes balanced. Now we simulate your two functions with at most four rounds of four episodes. A task is only its number $p$, and an episode is a random reward. For each kept group we compute $W$ by step 3.
#
# **Predict.** The formula of step 6 gives $W = 25$ at $p = 0.01$. Will the simulation reach that?

# %%
rng = random.Random(0)


def play(tasks):
    return [[SimpleNamespace(reward=float(rng.random() < p)) for _ in range(4)] for p in tasks]


def mean_reward(episodes):
    return sum(episode.reward for episode in episodes) / len(episodes)


def simulate(p, rounds, count):
    """The mean weight with each baseline, and the mean size of a pool."""
    pools = play_until_balanced([p] * count, play, keep=4, max_rounds=rounds, threshold=0.5)
    h = np.array([mean_reward(choose_balanced(pool, 4, 0.5)) for pool in pools])
    baselines = h, np.array([mean_reward(pool) for pool in pools])
    weights = [np.mean(h * (1 - b) / p + (1 - h) * b / (1 - p)) for b in baselines]
    return *weights, np.mean([len(pool) for pool in pools])


chances = [0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99]
count = lesson.size(5000, quick=20)
plain, _, plain_cost = np.transpose([simulate(p, 1, count) for p in chances])
ours, pooled, cost = np.transpose([simulate(p, 4, count) for p in chances])
left, right = panels(2)
left.plot(chances, plain, marker=".", label="plain")
left.plot(chances, ours, marker=".", label="balanced, baseline of the kept")
left.plot(chances, pooled, marker=".", label="balanced, baseline of the pool")
left.set(xlabel="chance of success p", ylabel="weight W of the prompt", ylim=(0, None))
left.legend()
right.plot(chances, plain_cost, chances, cost, marker=".")
right.set(xlabel="chance of success p", ylabel="episodes played", ylim=(0, None))
plt.show()

# %% [markdown]
# It does not. At $p = 0.01$, most pools of 16 hold no success, so their groups stay idle. The limit on the rounds also limits the weight, to a little under 3 with our baseline, and under 4 with the pool's. The U shape remains, and the right plot shows its cost: balancing plays all 16 episodes for the extreme prompts, where plain sampling plays 4.
#
# Plain sampling gives every prompt the same weight, apart from noise. That weight is 0.75 and not 1, because each episode is part of its own baseline. This multiplies the gradient by $(n - 1)/n$, as in [the lesson on group baselines](v0_3_4_estimators.ipynb).
#
# ## Training
#
# We train the calculator agent with groups of four, and with each method. Filtering and balancing sample more in each step, so a plot against steps would hide their cost. We also plot against the sampled tokens, and choose the steps so that the totals are close.
#
# **Predict.** The agent starts with about 40% right. For the same number of sampled tokens, which method learns most?

# %%
SMALL_GROUPS = {"rollout.samples": 4, "eval.limit": 100, "eval.temperature": 1}
runs = {
    method: lesson.train("calculator", SMALL_GROUPS | {"selection.method": method, "steps": steps})
    for method, steps in {"all": 36, "filter": 24, "balanced": 26}.items()
}
by_step, by_token = panels(2)
for method, run in runs.items():
    reward, tokens = np.array(run.curve("reward")[1]), np.cumsum(run.curve("sampled_tokens")[1])
    smooth = [reward[max(0, step - 3) : step + 1].mean() for step in range(len(reward))]
    by_step.plot(range(1, len(reward) + 1), smooth, label=method)
    by_token.plot(tokens / 1000, smooth)
by_step.set(xlabel="training step", ylabel="reward in the first round")
by_token.set(xlabel="thousands of tokens sampled")
by_step.legend()
plt.show()
idle = np.mean(runs["all"].curve("idle_groups")[1][:12])
print(f"With plain sampling, {idle:.0%} of the groups were idle in the first 12 steps.")

# %% [markdown]
# Plain sampling, called `all`, wins here. In the left plot the three curves are almost the same, even in their noise, because the runs share a seed and the questions of each first round. The extra tokens did not help. The printed share of idle groups gives the likely reason: most groups were useful already. These methods are for tasks where most groups are idle, so look at `idle_groups` before you use one.
#
# This is one seed on one easy task, and it does not show what happens on a hard one. [The results](../docs/results.md#Scaling-out) have three seeds.
#
# ## What breaks
#
# **Predict.** Suppose that we log the mean reward of the kept episodes. What will it say for a policy that is right 20% of the time? And for one that is right 80% of the time?

# %%
for p in (0.2, 0.5, 0.8):
    pools = play_until_balanced([p] * count, play, keep=4, max_rounds=4, threshold=0.5)
    kept = np.mean([mean_reward(choose_balanced(pool, 4, 0.5)) for pool in pools])
    first = np.mean([mean_reward(pool[:4]) for pool in pools])
    print(f"p = {p}: the kept episodes' mean is {kept:.2f}, and the first round's is {first:.2f}")

# %% [markdown]
# The kept episodes' mean is near 0.5 for all three policies, because we chose them that way. It hides nearly all progress. The first round was sampled before any choice, so it is a fair measure. The library logs `reward` from the first round alone.
#
# There is a second danger. A rare success may be a lucky guess, or a mistake of the verifier. Balanced sampling keeps playing until it finds such episodes, and then gives them up to half of the group. It therefore strengthens [reward hacking](v0_4_2_reward_hacking.ipynb) as well as rare correct behaviour.
#
# ## Summary
#
# - A group is idle with the probability $p^n + (1-p)^n$, which is high for very hard and very easy prompts.
# - Filtering replaces idle groups with new prompts. It fills the batch, but a useful group costs as much as before.
# - Balanced sampling plays the same prompt again. It gives more weight to the hardest and the easiest prompts, which is a bias.
# - Our baseline comes from the kept episodes. Reinforce-Ada's comes from all that were played.
# - Compare methods at equal sampled tokens, and measure progress on the first round.
#
# ## Questions
#
# <details><summary>1. Redo the example for a pool with 2 successes in 16 episodes, and p = 1/8.</summary>
#
# Our advantages are still ±0.5, and $W = 2 + 0.286 = 2.286$. With the pool's baseline, the advantages are +0.875 and −0.125, and $W = 3.5 + 0.071 = 3.571$.
# </details>
#
# <details><summary>2. Every prompt has p = 0.1, and n = 4. About how many groups must filtering play to find 8 useful ones?</summary>
#
# A group is useful with the probability 0.344, so it needs about 23 groups.
# </details>
#
# <details><summary>3. The reward includes a small cost for each token. What happens to our filter?</summary>
#
# Eight wrong replies of different lengths now have different rewards, so the filter keeps their group. That group teaches only brevity. To avoid this, filter on correctness alone, as verl's `metric` allows.
# </details>
#
# <details><summary>4. The policy never solves a prompt. Does either method help with it?</summary>
#
# No. Filtering drops it, and balancing spends every round on it and still gets an idle group. Such a prompt needs demonstrations, or easier tasks first.
# </details>
#
# ## Reading
#
# - Yu et al., *DAPO: An Open-Source LLM Reinforcement Learning System at Scale* (2025), on dynamic sampling.
# - Xiong et al., *Reinforce-Ada: An Adaptive Sampling Framework for Reinforce-Style LLM Training* (2025). We describe the method of this title. A later version of the paper generalises it to other objectives.
#
# Next: [diagnosing a broken run](v0_6_5_clinic.ipynb).
