# %% [markdown]
# # Lab v0.5, lesson 7: credit over many turns
#
# An agent that operates a browser or a terminal may take dozens of actions before anyone can say whether it succeeded. In this lesson, a *step* is one turn with its one action, and a *training step* is one update. The number of steps in an episode is its **horizon**. A reward that is 0 in nearly all of them is a **sparse reward**.
#
# GRPO gives every action of an episode the same advantage. So in a successful episode, it also reinforces the bad actions. In a failed one, it also discourages the good ones. This is the credit assignment problem again.
# [Turn-level credit](v0_5_4_credit.ipynb) does not help here: if only the last step pays, every step's reward-to-go is the same. PPO uses a critic, but that is a second large model to train.
#
# **Can we give each step its own credit without a critic?** You need [returns and values](v0_1_2_mdps.ipynb), [baselines](v0_1_5_baselines.ipynb), [GRPO](v0_3_5_grpo.ipynb) and [credit for each turn](v0_5_4_credit.ipynb). Allow about an hour and a half.

# %%
import random

import matplotlib.pyplot as plt

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.algos.steps import gigpo_advantages, group_by_state
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.envs import Reply
from agentrl_lab.tasks.house import House, draw_task

lesson = Lesson()

# %% [markdown]
# ## The task
#
# A house has eight rooms in a row. The agent must take a key, open a box, take the toy in it, and give the toy to a friend. Below, the toy is a bell and the friend is Gus. Its commands are `left`, `right`, `take`, `open` and `give`.
# A perfect player needs 10 to 14 turns. The reward is 1 if the friend has the toy within 24 turns, and otherwise 0.

# %%
house = House(draw_task(random.Random(1), held_out=False))
print(house.reset().ask["assistant"][0]["content"], "\n\n> left\n")
print(house.step({"assistant": Reply("left", 1)}).ask["assistant"][0]["content"])

# %% [markdown]
# A message says where the agent is, what it holds, and what lies to its left, in its room, and to its right. That is the whole situation, apart from how many turns are left. So we treat the latest message as the state, and the agent reads nothing else.
# This differs from our tool agents, whose state was the whole conversation. A conversation only grows, so within an episode it never repeats. A message can repeat. Each step is therefore a training sample of its own, with the message as its prompt.
#
# ## The idea
#
# GRPO plays a group of episodes from one start, and compares their rewards. That comparison is fair because all of them started from the same state.
#
# The episodes of a group also pass through the same states later on. One episode may even visit a state twice. A state from which several steps were taken is an **anchor state**. Those steps started from the same
# state too, so we can compare what followed each of them. This needs no new episodes. We only sort the steps that we already have into groups.
#
# ![Two episodes in a simpler house. Three steps are taken from the hall, and two from the cellar.](diagrams/anchors.svg)
#
# The diagram shows a simpler house, where the agent only has to reach the garden and say `give`. Three steps start in the hall (orange), and two start in the cellar (purple). The garden and the attic were each visited once, so they are not anchor states.
#
# Groups of steps within a group of episodes give the method its name: **group-in-group policy optimisation (GiGPO)**.
#
# **Exercise.** Write `group_by_state` in [labs/v0_5/group_by_state.py](../labs/v0_5/group_by_state.py). For the states `["hall", "cellar", "hall"]` it returns the places `[[0, 2], [1]]`.

# %%
lesson.check("group_by_state")

# %% [markdown]
# ## The derivation
#
# We play a group of $n$ episodes of one task. In step $t$ of episode $i$, the policy $\pi_\theta$ reads the state $s_{i,t}$, takes the action $a_{i,t}$, and gets the reward $r_{i,t}$.
#
# **1. What followed a step.** Its discounted return is
#
# $$G_{i,t} = r_{i,t} + \gamma\, r_{i,t+1} + \gamma^2 r_{i,t+2} + \dots$$
#
# The discount $\gamma$ is a little below 1. When only the end pays, a step that was $k$ steps before the successful one has the return $\gamma^k$. So a step on a short way to the goal gets more than a step on a long way. Every step of a failed episode has the return 0.
#
# **2. The advantage that we want.** The action value $Q(s, a)$ is the expected return after the action $a$ in the state $s$. The state value $V(s)$ is the mean of that over the policy's actions. The advantage $Q(s, a) - V(s)$ says how much better this action is than the policy's usual one in the same state.
#
# **3. Estimate both from the group.** $G_{i,t}$ is one sample of $Q(s_{i,t}, a_{i,t})$. For $V(s)$ we need the returns of several steps from $s$, whose actions the policy chose. The group already has them. Let $S(s)$ be the set of all pairs $(j, u)$ for which step $u$ of episode $j$ was taken from $s$, and let $|S(s)|$ be their number. Then
#
# $$\hat V(s) = \frac{1}{|S(s)|} \sum_{(j, u) \in S(s)} G_{j,u}.$$
#
# The hat marks an estimate. This mean does the work of a critic. It needs the Markov property: what follows a state must not depend on how the agent reached it.
#
# **4. The step's advantage.** It is the difference of the two estimates:
#
# $$A^{\text{step}}_{i,t} = G_{i,t} - \hat V(s_{i,t}).$$
#
# A state that was met only once gives 0, since its one return is also the mean.
#
# **5. Keep the episode's advantage too.** It is the only signal for the states that were met once. With $R_i$ as the total of episode $i$'s rewards, without a discount, it is
#
# $$A^{\text{episode}}_i = R_i - \frac{1}{n} \sum_{j=1}^{n} R_j.$$
#
# **6. The whole objective.** Add the two with a weight $\omega$ (omega), and use the sum in GRPO's loss. With one update for each batch nothing is clipped, so the loss has the same gradient as this $L$:
#
# $$A_{i,t} = A^{\text{episode}}_i + \omega\, A^{\text{step}}_{i,t}, \qquad L(\theta) = -\frac{1}{N} \sum_{i=1}^{n} \sum_t A_{i,t} \log \pi_\theta(a_{i,t} \mid s_{i,t}).$$
#
# $N$ is the number of tokens that the policy wrote. With $\omega = 0$ this is GRPO. Otherwise it is not exactly the gradient of the success rate. The discount adds a preference for finishing soon, and $\hat V$ includes returns that the step's own action affected. We accept that bias to get less noise.
#
# As in GRPO, each of the two differences may also be divided by the standard deviation of its group. Our recipe does that, with $\gamma = 0.95$ and $\omega = 1$. In the exercises, the function `compare` stands for either choice.
#
# ## An example
#
# Take the two episodes in the diagram, with $\gamma = 0.5$ and $\omega = 1$, and with no division.
#
# 1. The totals are 1 and 0, with the mean 0.5. So the episodes' advantages are +0.5 and −0.5.
# 2. Episode 1's returns, from its last step backwards, are 1, 0.5, 0.25 and 0.125. Episode 2's are all 0.
# 3. The three steps from the hall give $\hat V = (0.125 + 0.5 + 0) / 3 = 0.208$. The two from the cellar give $\hat V = (0.25 + 0) / 2 = 0.125$.
# 4. Subtract the state's $\hat V$ from each return, and then add the episode's advantage.
#
# | Episode | State | Action | Return | Step's advantage | With the episode's |
# |---|---|---|---|---|---|
# | 1 | hall | left | 0.125 | −0.083 | +0.417 |
# | 1 | cellar | right | 0.25 | +0.125 | +0.625 |
# | 1 | hall | right | 0.5 | +0.292 | +0.792 |
# | 1 | garden | give | 1 | 0 | +0.5 |
# | 2 | hall | left | 0 | −0.208 | −0.708 |
# | 2 | cellar | left | 0 | −0.125 | −0.625 |
# | 2 | attic | left | 0 | 0 | −0.5 |
#
# Look at the two steps of episode 1 from the hall. Going left was a mistake, and going right was correct. GRPO gives both +0.5. GiGPO gives +0.79 to the correct step, and +0.42 to the mistake. We chose a small $\gamma$ to make the gap easy to see. With 0.95 the two returns are 0.95 and 0.857, so the gap is 0.09.
#
# **Exercise.** Write `step_advantages` in [labs/v0_5/step_advantages.py](../labs/v0_5/step_advantages.py), which is steps 3 and 4 of the derivation. It turns the table's column of returns into the next column.

# %%
lesson.check("step_advantages")

# %% [markdown]
# **Exercise.** Write `gigpo_advantages` in [labs/v0_5/gigpo_advantages.py](../labs/v0_5/gigpo_advantages.py). It computes the returns from the rewards, calls your `step_advantages`, and gives the table's last column.

# %%
lesson.check("gigpo_advantages")

# %% [markdown]
# The cell below repeats the example, and then changes it.
#
# **Predict.** Suppose that both episodes succeed, but one of them makes a detour: it walks to the cellar and back. What does GRPO learn from this group? What does GiGPO learn with $\gamma = 1$?


# %%
def show(label, rewards, states, gamma, weight):
    advantages = gigpo_advantages(rewards, states, gamma, weight, centred_advantages)
    parts = advantages.split([len(own) for own in states])
    print(f"{label:24}", "  |  ".join(" ".join(f"{a:+.3f}" for a in part) for part in parts))


detour = ["hall", "cellar", "hall", "garden"]
show("the example", [[0, 0, 0, 1], [0, 0, 0]], [detour, ["hall", "cellar", "attic"]], 0.5, 1)
both_win = [[0, 0, 0, 1], [0, 1]], [detour, ["hall", "garden"]]
show("both win, GRPO", *both_win, gamma=0.5, weight=0)
show("both win, gamma = 1", *both_win, gamma=1, weight=1)
show("both win, gamma = 0.5", *both_win, gamma=0.5, weight=1)

# %% [markdown]
# Each row has the first episode's steps, a bar, and the second episode's steps. When all episodes succeed, GRPO's advantages are all 0, and it learns nothing. The same holds for GiGPO without a discount. With the discount, the step into the detour is the only one with a negative advantage.
# So GiGPO goes on removing wasted turns after the first successes. That matters here, because an agent that wastes turns reaches the limit of 24 and fails.
#
# ## Training
#
# The starting model imitates the amateurs, which are simple rules that we wrote. They often go to the box without the key, or to the friend without the toy.
#
# We measure it by sampling, on houses that training never uses. Greedy decoding would be a poor test here. A greedy agent that returns to a state reads the same message and gives the same command, so it repeats that loop until it reaches the limit on turns.
#
# **Predict.** Both methods get 16 episodes in each training step, as two groups of eight. How much sooner will GiGPO reach 90%?

# %%
BRIEF = {"steps": 16, "eval.every": 4, "eval.limit": 100, "eval.temperature": 1}
BRIEF["rollout.store_every"] = 1  # keep the training episodes for the next experiment
runs = {
    label: [lesson.train("long-horizon", BRIEF | {"algo.credit": credit})]
    for label, credit in [("GiGPO", "step"), ("GRPO", "episode")]
}
success, turns = panels(2)
for label, (run,) in runs.items():
    steps, scores = run.curve("eval/accuracy")
    success.plot([0, *steps], [run.summary["before"], *scores], marker="o", label=label)
success.set(xlabel="training step", ylabel="held-out success")
success.legend()
plot_runs(turns, runs, "turns", smooth=4)
plt.show()

# %% [markdown]
# Both methods start below 50%. GiGPO reaches about 90% after 8 training steps, which is 128 episodes. GRPO first gets worse, and is near 80% after twice as many. The right plot shows the length of the training episodes. With GiGPO it falls from about 20 turns to about 15. With GRPO it stays higher.
#
# This is one seed, with 100 houses for each point, so a single point may be off by 10 percentage points. [The results](../docs/results.md#Credit-for-each-step) have three seeds. We chose the learning rate from the same three values for both methods.
#
# ## What breaks
#
# GiGPO needs states that repeat. We take the first group of eight episodes from its run, and count the steps that were taken from an anchor state.
#
# **Predict.** What happens to that count if each message also says which turn it is? What if it also has the exact time?

# %%
steps = []  # (turn, message) for every step of the group
for episode in runs["GiGPO"][0].rollouts("train", 1)[:8]:
    seat = episode["seats"]["assistant"]
    steps += enumerate(piece["messages"][0]["content"] for piece in [*seat["earlier"], seat])
versions = {
    "as they are": [message for _, message in steps],
    "with the turn": [f"Turn {turn}. {message}" for turn, message in steps],
    "with the time": [f"Time {time}. {message}" for time, (_, message) in enumerate(steps)],
}
for label, states in versions.items():
    sizes = [len(places) for places in group_by_state(states)]
    anchored = sum(size for size in sizes if size > 1)
    print(
        f"Messages {label}: {anchored} of {len(states)} steps are from an anchor state. "
        f"The largest group of steps has {max(sizes)}."
    )

# %% [markdown]
# As the messages are, nearly every step has others to be compared with. With the turn in the message, no state repeats within an episode. Two episodes then share a state only if they reach it in the same turn, so the groups are much smaller, and about a third of the steps are alone. With the time, no state repeats at all. Every $A^{\text{step}}$ is 0, and GiGPO becomes GRPO without any error message.
#
# The opposite mistake is to say too little. If the message leaves out something that matters, such as whether the agent holds the key, different situations share a group. A step can then get a low advantage because its situation was worse, although its action was right. Our own messages do not say how many turns remain. We accept that error, to get states that repeat.
#
# **What this does not show.** Our house has few states, and the agent is told where everything is. Where states rarely repeat exactly, as with web pages that show changing advertisements, fewer steps can be compared. We have not measured such a task.
#
# ## In other frameworks
#
# GiGPO's authors published verl-agent, which is built on verl. There it is `algorithm.adv_estimator=gigpo`, with `algorithm.gamma` for $\gamma$ and `algorithm.gigpo.step_advantage_w` for $\omega$. Its setting `algorithm.gigpo.enable_similarity` also groups states whose texts are only nearly equal.
# GRPO in OpenRLHF, TRL and verl itself gives one advantage to a whole episode. Here the settings are `algo.credit=step`, `algo.step_gamma` and `algo.step_weight`.
#
# ## Summary
#
# - With a long horizon and a sparse reward, an episode's advantage says little about any one action.
# - GiGPO compares the steps that were taken from the same state. The mean of their returns takes the place of a critic.
# - The discount makes a shorter way better than a longer one, even when both succeed.
# - The method needs states that repeat exactly, and that describe the whole situation.
#
# ## Questions
#
# <details><summary>1. All eight episodes of a group fail. What does GiGPO learn from them?</summary>
#
# Nothing. Every return is 0, so both advantages are 0. Better credit assignment does not help an agent that never succeeds. That needs easier tasks, or demonstrations.
# </details>
#
# <details><summary>2. Redo the example with γ = 1. What does episode 1's first step get?</summary>
#
# The returns from the hall are 1, 1 and 0, with the mean 0.667. The step gets 0.333 + 0.5 = 0.833, exactly as much as the correct step from the hall.
# </details>
#
# <details><summary>3. Why not simply pay the agent for taking the key?</summary>
#
# That works here, because we know the right way. For most real tasks we do not know the steps, and an agent may learn to collect such rewards without finishing.
# </details>
#
# ## Reading
#
# - Feng et al., *Group-in-Group Policy Optimization for LLM Agent Training* (2025). Its loss also has a KL term, which we leave out.
# - Shridhar et al., *ALFWorld* (2020), the household text world of that paper.
# - Kazemnejad et al., *VinePPO* (2024), which estimates a state's value by playing extra episodes from it.
#
# Next: [asynchronous sampling](v0_6_1_scale.ipynb), which starts [lab v0.6](../labs/v0_6/README.md).
