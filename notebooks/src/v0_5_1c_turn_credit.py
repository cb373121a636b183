# %% [markdown]
# # Lab v0.5, lesson 1c: credit for each turn
#
# So far only the final answer has earned a reward. Real agents often get rewards during the episode too. A search costs money, so we may charge for each call. A coding agent may earn something for each test that it repairs.
#
# GRPO adds all of these rewards up, and gives every token the same advantage. But which turn caused which reward? This is the credit assignment problem. This lesson solves the part of it that needs no critic and no further episodes.
#
# **When rewards arrive in several turns, which of them should each turn be scored with?** You need [policy gradients](v0_1_3_policy_gradients.ipynb), [baselines without a critic](v0_3_3_estimators.ipynb) and [rollouts](v0_5_1b_rollouts.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.algos.turns import turn_advantages
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Suppose that a call costs 0.25, and that a right answer pays 1. A rollout makes a useless call, then a useful call, and then answers correctly. Its three turns have the rewards −0.25, −0.25 and +1.
#
# By default all three turns are scored with the total, 0.5. So the correct answer loses points for two earlier calls, which it could not change. An action can affect only what comes after it.
#
# So we score each turn with its reward-to-go: its own reward plus all later ones. That gives 0.5, 0.75 and 1. You used the same rule for the steps of REINFORCE. Here a step is a whole reply.
#
# ![Three turns with the rewards −0.25, −0.25 and +1. With episode-level credit, each turn is scored with all three rewards. With turn-level credit, each is scored with its own reward and the later ones.](diagrams/turn_credit.svg)
#
# One score for all the turns of an episode is **episode-level credit**. A separate score for each turn is **turn-level credit**.
#
# ## The derivation
#
# Let $k$ count the turns, from 1 to $K$. In turn $k$ the policy reads the conversation $s_k$, writes the reply $a_k$, and then gets the reward $r_k$. The total is $R = r_1 + \dots + r_K$.
#
# **1. Group the tokens by turn.** The last lesson showed that the policy gradient has one term for each written token. Add up the terms of reply $k$, and call that sum $g_k$:
#
# $$g_k = \nabla \log \pi_\theta(a_k \mid s_k), \qquad \nabla J = \mathbb{E}\Big[\sum_k R\, g_k\Big].$$
#
# $g_k$ is the direction in which to move the weights $\theta$ to make that reply more likely.
#
# **2. Split the total at turn k.** The first part was paid before the reply. The second part is the reward-to-go $G_k$:
#
# $$R = \underbrace{r_1 + \dots + r_{k-1}}_{\text{earlier rewards } B_k} + \underbrace{r_k + \dots + r_K}_{G_k}.$$
#
# We use no discount here, because these episodes have only a few turns.
#
# **3. The earlier rewards contribute nothing on average.** Fix everything that happened before reply $k$. Then $B_k$ is a fixed number, the same for every reply $a$ that the policy might now write. Take the mean over those replies, and use $\pi\, \nabla \log \pi = \nabla \pi$:
#
# $$\sum_a \pi_\theta(a \mid s_k)\, B_k\, \nabla \log \pi_\theta(a \mid s_k) = B_k \sum_a \nabla \pi_\theta(a \mid s_k) = B_k\, \nabla \sum_a \pi_\theta(a \mid s_k) = B_k\, \nabla 1 = 0.$$
#
# The probabilities of all replies add up to 1 for any weights, and the gradient of a constant is 0. This holds whatever happened before, so it also holds on average. We can remove $B_k$:
#
# $$\nabla J = \mathbb{E}\Big[\sum_k G_k\, g_k\Big].$$
#
# The expected gradient is unchanged. But $B_k$ differs from one rollout to the next, so in a small batch it added noise.
#
# **4. Subtract a baseline for each turn.** Step 3 works for any number that does not depend on reply $k$. So we may also subtract a baseline. We play $n$ episodes of one task, and write $G_{i,k}$ for episode $i$'s reward-to-go at turn $k$. Its baseline is the group's mean at the same turn:
#
# $$A_{i,k} = G_{i,k} - \frac{1}{n} \sum_{j=1}^{n} G_{j,k}.$$
#
# The other episodes do not depend on this one's reply. The mean also includes episode $i$ itself, which only multiplies the expected gradient by $(n-1)/n$, as it did for a single turn. GRPO would also divide by the standard deviation of the $n$ values. The exercise leaves this to its argument `compare`, a function that subtracts the mean and may also divide. `centred_advantages` only subtracts.
#
# **5. Episodes that have ended.** An episode of one turn has no $G_{j,3}$. If we left it out, a long episode could be alone in its last turns. It would be its own baseline, and its answer would get the advantage 0 whether right or wrong.
#
# So a finished episode stays in the group, with the reward-to-go of its last turn. With $K_j$ as its number of turns, we set $G_{j,k} = G_{j,K_j}$ for every $k > K_j$. The derivation allows other values too. We choose this one because, if only the last turn pays, every turn then gets exactly its episode's usual advantage.
#
# **6. The whole objective.** The loss is that of the last lesson. The only change is that a token takes the advantage of its own turn:
#
# $$L(\theta) = -\frac{1}{N} \sum_{i=1}^{n} \sum_{k=1}^{K_i} \sum_{t \,\in\, \text{reply } k} \min\big(\rho_{i,t} A_{i,k},\ \text{clip}(\rho_{i,t}, 1 - \epsilon, 1 + \epsilon)\, A_{i,k}\big).$$
#
# $N$ is the number of written tokens, $\rho_{i,t}$ is the probability ratio of token $t$, and $\epsilon$ is the clip range.
#
# ## An example
#
# Take a group of three episodes. The first is the one in the diagram. The second is right after one call. The third makes a wrong guess at once. Values in brackets belong to an episode that has ended. They enter the mean, and train nothing.
#
# | Episode | Rewards | Reward-to-go, turn 1 | Turn 2 | Turn 3 |
# |---|---|---|---|---|
# | 1 | −0.25, −0.25, 1 | 0.5 | 0.75 | 1 |
# | 2 | −0.25, 1 | 0.75 | 1 | (1) |
# | 3 | 0 | 0 | (0) | (0) |
# | Mean | | 0.417 | 0.583 | 0.667 |
#
# Subtract each column's mean:
#
# | Episode | Advantage, turn 1 | Turn 2 | Turn 3 | With episode-level credit, every turn |
# |---|---|---|---|---|
# | 1 | +0.083 | +0.167 | +0.333 | +0.083 |
# | 2 | +0.333 | +0.417 | | +0.333 |
# | 3 | −0.417 | | | −0.417 |
#
# In turn 1 the two methods agree, because nothing has been paid yet. There episode 2 is the best, as it needed one call fewer. The difference is in the later turns. Episode 1's correct answer gets +0.333 in place of +0.083. The cost of the earlier calls no longer counts against it.
#
# With either method, each episode counts once in a mean. It is a mistake to put all six turns into one list, each with its episode's total, and to take the mean of that. Episode 1 would count three times, and the baseline would be (3 × 0.5 + 2 × 0.75 + 0) / 6 = 0.5 in place of 0.417. Such a baseline moves towards the rewards of the long episodes. Here it would give episode 1 no advantage at all.
#
# **Exercise.** Write `turn_advantages` in [labs/v0_5/turn_advantages.py](../labs/v0_5/turn_advantages.py). The cell repeats the example, with a row for each episode and a column for each turn. The result also has values past an episode's end, which the trainer ignores.

# %%
lesson.check("turn_advantages")
group = [[-0.25, -0.25, 1.0], [-0.25, 1.0], [0.0]]
turn_advantages(group, centred_advantages)

# %% [markdown]
# ## How much noise does it remove?
#
# We can measure that on a task whose true gradient we know. An episode is a quiz of eight turns. In each turn the policy answers one question, and is right with probability $p = 0.5$. Each right answer is worth 1.
#
# Each turn has one parameter, the logit of its $p$. As in [lab v0.1](v0_1_3_policy_gradients.ipynb), $g_k$ is then $1 - p$ after a right answer, and $-p$ after a wrong one. A right answer has the probability $p$ and earns 1, so the true gradient is $p \times 1 \times (1 - p) = 0.25$ for every turn. With groups of eight, step 4 says that our estimates should average 7/8 of that, which is 0.219.
#
# We estimate the gradient from each of 2,000 groups, in three ways. The first uses episode-level credit. The second uses turn-level credit. The third uses turn-level credit too, but the environment pays the whole score in the last turn.
#
# **Predict.** Which turns gain most from turn-level credit? Does it help when the score is paid at the end?

# %%
torch.manual_seed(0)
right = (torch.rand(lesson.size(2000, 50), 8, 8) < 0.5).float()  # (groups, episodes, turns)
totals = right.sum(dim=2)
paid_at_the_end = torch.zeros_like(right)
paid_at_the_end[:, :, -1] = totals


def by_turn(rewards):
    return torch.stack([turn_advantages(each.tolist(), centred_advantages) for each in rewards])


methods = {
    "episode-level": (centred_advantages(totals)[:, :, None], "o-"),
    "turn-level": (by_turn(right), "o-"),
    "turn-level, paid at the end": (by_turn(paid_at_the_end), "x:"),
}
means, spreads = panels(2)
for label, (advantages, style) in methods.items():
    estimates = (advantages * (right - 0.5)).mean(dim=1)  # (groups, turns)
    means.plot(range(1, 9), estimates.mean(dim=0), style, label=label)
    spreads.plot(range(1, 9), estimates.std(dim=0), style)
means.set(xlabel="turn", ylabel="mean of the estimates", ylim=(0, 0.3))
spreads.set(xlabel="turn", ylabel="their standard deviation", ylim=(0, 0.3))
means.legend()
plt.show()

# %% [markdown]
# On the left, all three means are near 0.219. Turn-level credit does not change what is learned on average.
#
# On the right, episode-level credit has the same noise in every turn. That noise is about as large as the gradient itself, because each answer's score includes the rewards of seven other answers. With turn-level credit the noise falls from turn to turn, since fewer rewards remain. Turn 1 gains nothing. In turn 8, the standard deviation falls from about 0.22 to about 0.04.
#
# When the score is paid at the end, the two methods give exactly the same estimates, so the green crosses lie on the blue points. Every turn's reward-to-go is then the total. So turn-level credit helps only if rewards arrive during the episode, and each should be paid as early as it is known. For a single reward at the end, you need a critic or [a comparison of steps from the same state](v0_5_7_long_horizon.ipynb).
#
# ## What breaks if a turn gets only its own reward
#
# Removing the earlier rewards reduced the noise. Why not remove the later ones too?
#
# **Predict.** In our example, which first reply would then get the highest advantage?

# %%
own = centred_advantages(torch.tensor([[rewards[0] for rewards in group]]))[0]
to_go = turn_advantages(group, centred_advantages)[:, 0]
print(f"{'first reply':16}{'own reward only':>16}{'reward-to-go':>14}")
for label, *advantages in zip(
    ("useless call", "useful call", "wrong guess"), own, to_go, strict=True
):
    print(f"{label:16}{advantages[0]:+16.3f}{advantages[1]:+14.3f}")

# %% [markdown]
# The wrong guess becomes the best first reply, and both calls are discouraged. A call's cost comes at once, but its benefit comes in a later turn. Step 3 does not apply to later rewards, because they do depend on the reply. Removing them changes the expected gradient, and this agent would learn never to use its tool.
#
# ## Charging a real agent for its calls
#
# In our library, a reward function may return a list with a reward for each turn. The built-in `tool_calls` does that. So the reward `answer - 0.1*tool_calls` charges each call in the turn that made it. The setting `algo.credit=turn` then uses your `turn_advantages`.
#
# **Predict.** A right answer pays 1, and a guess is almost never right. Some problems take one call, and some take two. What will the agent do if a call costs 0.1? What if it costs 0.6?

# %%
runs = {}
for cost in (0.1, 0.6):
    keys = {"reward": f"answer - {cost}*tool_calls", "algo.credit": "turn"}
    runs[f"{cost} a call"] = [lesson.train("calculator", {"steps": 32, "eval.limit": 100} | keys)]
for axes, metric in zip(panels(2), ("accuracy", "tool_calls"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)
plt.show()

print(f"{'held-out accuracy':20}{'one step':>10}{'two steps':>11}")
for label, (run,) in runs.items():
    scores = {False: [], True: []}
    for episode in run.rollouts("eval", run.summary["steps"]):
        scores["Then" in episode["task"]["query"]].append(episode["scores"]["accuracy"])
    print(f"{label:20}", *(f"{sum(s) / max(1, len(s)):9.0%} " for s in scores.values()))

# %% [markdown]
# At 0.1 the agent learns as well as it did [with free calls](v0_5_1_tools.ipynb). At 0.6 its accuracy on the training episodes stays near a third, and it makes few calls. The held-out figures, where it takes the likeliest token, show what it has learned. It solves most problems of one step, and almost none of two steps. The reward-to-go of the first turn explains this:
#
# | Way of responding | At 0.1 a call | At 0.6 a call |
# |---|---|---|
# | a wrong guess | 0 | 0 |
# | one call, and the right answer | 0.9 | 0.4 |
# | two calls, and the right answer | 0.8 | −0.2 |
#
# At 0.6, solving a problem with two calls is worse than guessing. The agent has learned what we asked for. One call such as `24*29-42` would solve these problems, and earn 0.4. But pretraining never showed the model such a call, and RL can reinforce only what the model tries.
#
# So before you train, compute the total reward of each way of responding, including giving up. Check that the one that you want is the highest.
#
# **What this does not show.** Each curve is one seed. This experiment shows the effect of the cost, and does not compare the two kinds of credit. The totals in the table are the same with either kind. With at most four turns and a small cost, there is also little noise for turn-level credit to remove. We have shown that gain only on the quiz.
#
# Our baseline has a limit too. In turn 2, the episodes of a group are in different states. Their mean is a valid baseline, but it estimates the value of any one of those states less well than a good critic would.
#
# ## In other frameworks
#
# Their ready-made loops all use episode-level credit with GRPO.
#
# | | What happens to a turn's reward |
# |---|---|
# | OpenRLHF | Your `step` returns `rewards` in each turn. `MultiTurnAgentExecutor` adds them up to one reward for the episode. |
# | TRL | Each of `reward_funcs` returns one number for the whole episode. |
# | verl | The agent loop puts one score on the episode's last token. `algorithm.adv_estimator=grpo` adds up the rewards of all tokens. `reinforce_plus_plus` computes a reward-to-go for each token, but your own code must put the rewards at the ends of the turns. Versions before August 2026 restart that sum at each observation, so a reward does not reach the earlier turns. |
#
# Here the setting is `algo.credit`, with the values `episode` and `turn`.
#
# ## Summary
#
# - A turn cannot change the rewards before it. Removing them keeps the expected gradient, and removes their noise.
# - A turn can change the rewards after it, so they must stay.
# - Turn-level credit compares each turn's reward-to-go with the group's at the same turn. Each episode counts once, even after it has ended.
# - If only the last turn pays, turn-level and episode-level credit are the same.
# - A cost for each call changes which behaviour is best. If it is too high, the agent learns to give up.
#
# ## Questions
#
# <details><summary>1. Redo the example with a cost of 0.6. What are episode 1's three advantages?</summary>
#
# The rewards-to-go are (−0.2, 0.4, 1), (0.4, 1, 1) and (0, 0, 0). The means of the three turns are 0.067, 0.467 and 0.667. So episode 1 gets −0.267, −0.067 and +0.333. Its calls are discouraged, and its correct answer is reinforced. Episode-level credit would give −0.267 to that answer too.
# </details>
#
# <details><summary>2. In the example, episode 1's useless call has a positive advantage. Is that a fault?</summary>
#
# No. Its reward-to-go includes the later success, and that call was a better start than the wrong guess. It gets less than the useful first call of episode 2. Once most episodes of a group succeed, the mean rises, and the useless call's advantage becomes negative.
# </details>
#
# <details><summary>3. You count an episode's calls when it is over, and subtract their cost from its last reward. What does algo.credit=turn change?</summary>
#
# Nothing. All the reward is in the last turn, so every reward-to-go equals the total. Charge each call in its own turn.
# </details>
#
# ## Reading
#
# - Achiam, *Spinning Up in Deep RL*, part 3 (2018), for the policy gradient with reward-to-go.
# - Sutton and Barto, *Reinforcement Learning: An Introduction* (2018), chapter 13.
# - Zeng et al., *Reinforcing Multi-Turn Reasoning in LLM Agents via Turn-Level Credit Assignment* (2025, arXiv:2505.11821), which combines the rewards of turns with an outcome reward in another way.
#
# Next: [many agents, one reward](v0_5_2_werewolf.ipynb).
