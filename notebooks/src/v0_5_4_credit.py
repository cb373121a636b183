# %% [markdown]
# # Lab v0.5, lesson 4: credit over many turns
#
# Our agent must fetch a key, open a box, and bring a friend the toy in it. It often walks to the box without the key, turns back, and succeeds just before its turns run out. GRPO gives every action of that episode the same positive advantage, the useless walk included.
#
# Deciding which actions caused a reward is the credit assignment problem. It grows with the **horizon**, the number of turns in an episode. It is hardest with a **sparse reward**, which is 0 in nearly all of them. PPO uses a critic, but that is a second large model to train.
#
# **Can we give each turn its own credit without a critic, and does it help?** You need [returns and values](v0_1_2_mdps.ipynb), [baselines](v0_1_5_baselines.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about two hours.

# %%
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.algos.steps import gigpo_advantages, group_by_state
from agentrl_lab.algos.turns import turn_advantages
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rl import Advantages, RLTrainer, Rollouts
from agentrl_lab.tasks.house import House

lesson = Lesson()

# %% [markdown]
# ## When rewards arrive during the episode
#
# Start with the easier case. A call costs 0.25, and a right answer pays 1. An episode makes a useless call, then a useful one, and then answers correctly.
#
# ![Three turns with the rewards −0.25, −0.25 and +1. With episode-level credit, each turn is scored with all three rewards. With turn-level credit, each is scored with its own reward and the later ones.](diagrams/turn_credit.svg)
#
# **Episode-level credit** scores every turn with the total, so the answer loses points for calls that it could not change. **Turn-level credit** scores turn $k$ of episode $i$ with its reward-to-go $G_{i,k}$: its own reward and all later ones. [Lab v0.1](v0_1_4_policy_gradients.ipynb) proved that leaving out the earlier rewards keeps the expected gradient, and removes their noise. The later rewards must stay. A call's cost comes at once and its benefit later, so an agent that was scored with each turn's own reward would learn never to call.
#
# The baseline is the mean of the group's $n$ episodes at the same turn:
#
# $$A_{i,k} = G_{i,k} - \frac{1}{n} \sum_{j=1}^{n} G_{j,k}.$$
#
# An episode that has ended stays in the mean, with the reward-to-go of its last turn. Otherwise a long episode would be its own baseline, and its answer would get 0 whether right or wrong. The table has those values in brackets.
#
# | Episode's rewards | Reward-to-go, turn 1 | Turn 2 | Turn 3 | Advantages |
# |---|---|---|---|---|
# | −0.25, −0.25, 1 | 0.5 | 0.75 | 1 | +0.083, +0.167, +0.333 |
# | −0.25, 1 | 0.75 | 1 | (1) | +0.333, +0.417 |
# | 0 | 0 | (0) | (0) | −0.417 |
# | Mean | 0.417 | 0.583 | 0.667 | |
#
# **Exercise.** Write `turn_advantages` in [labs/v0_5/turn_advantages.py](../labs/v0_5/turn_advantages.py). Its argument `compare` subtracts a group's mean, and may also divide by its standard deviation. The cell repeats the table's first row, and then pays the same totals in the last turn.
#
# **Predict.** What does turn-level credit change in that second case?

# %%
lesson.check("turn_advantages")
for group in [[-0.25, -0.25, 1], [-0.25, 1], [0]], [[0, 0, 0.5], [0, 0.75], [0]]:
    print("first episode:", turn_advantages(group, centred_advantages)[0].numpy().round(3))

# %% [markdown]
# Nothing: if only the last turn pays, every reward-to-go is the total. Pay each reward as early as it is known.
#
# We have never shown that turn-level credit trains a better agent. Our tool agents have at most four turns, which leaves little noise to remove, and we have not compared the two kinds of credit on them. The rest of the lesson is about the harder case, where only the end pays.

# %% [markdown]
# ## A long task
#
# A house has eight rooms in a row. The agent must take a key, open a box, take the toy in it, and give the toy to a friend. The toy and the friend change from house to house.
# A perfect player needs 10 to 14 turns. The reward is 1 if the friend has the toy within 24 turns, and otherwise 0.
#
# The model cannot write freely here. We restrict its replies to five commands: `left`, `right`, `take`, `open` and `give`. Every other token gets the probability 0, both in sampling and in the update. The agent therefore never has to learn a format, and exploring is far easier than in free text.

# %%
houses = GENERATED["houses", "prompts"]
tasks, held_out = houses.rows(held_out=False), houses.rows(held_out=True)[: lesson.size(100, 2)]
print(House(tasks[0]).reset().ask["assistant"][0]["content"])

# %% [markdown]
# A message says where the agent is, what it holds, and what lies to its left, in its room, and to its right. That is the whole situation, apart from how many turns are left. We treat the latest message as the state, and the agent reads nothing else. Each turn is then a training sample of its own, which we call a step. That is not a training step, which is one update.
#
# ## Compare steps from the same state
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
# ## The derivation
#
# We play a group of $n$ episodes of one task. In step $t$ of episode $i$, the policy $\pi_\theta$ reads the state $s_{i,t}$, takes the action $a_{i,t}$, and gets the reward $r_{i,t}$.
#
# **1. What followed a step.** Its discounted return is
#
# $$G_{i,t} = r_{i,t} + \gamma\, r_{i,t+1} + \gamma^2 r_{i,t+2} + \dots$$
#
# The discount $\gamma$ is a little below 1. When only the end pays, a step that was $k$ steps before the successful one has the return $\gamma^k$. A step on a short way to the goal gets more than a step on a long way. Every step of a failed episode has the return 0.
#
# **2. What usually follows that state.** $G_{i,t}$ is one sample of the action value $Q(s, a)$, and we want the advantage $Q(s, a) - V(s)$. Let $S(s)$ hold every step $u$ of every episode $j$ that was taken from $s$. Their mean return estimates $V(s)$:
#
# $$\hat V(s) = \frac{1}{|S(s)|} \sum_{(j, u) \in S(s)} G_{j,u}.$$
#
# This mean does the work of a critic. It needs the Markov property: what follows a state must not depend on how the agent reached it.
#
# **3. The step's advantage.** It is the difference of the two estimates:
#
# $$A^{\text{step}}_{i,t} = G_{i,t} - \hat V(s_{i,t}).$$
#
# A state that was met only once gives 0, since its one return is also the mean.
#
# **4. Keep the episode's advantage too.** It is the only signal for the states that were met once. With $R_i$ as the total of episode $i$'s rewards, without a discount, it is
#
# $$A^{\text{episode}}_i = R_i - \frac{1}{n} \sum_{j=1}^{n} R_j.$$
#
# **5. Add the two.** Give the step's advantage a weight $\omega$ (omega), and use the sum in GRPO's loss:
#
# $$A_{i,t} = A^{\text{episode}}_i + \omega\, A^{\text{step}}_{i,t}.$$
#
# With $\omega = 0$ this is GRPO. Otherwise it is not exactly the gradient of the success rate: the discount adds a preference for finishing soon, and $\hat V$ includes returns that the step's own action affected. Our runs divide each of the two differences by its group's standard deviation, with $\gamma = 0.95$ and $\omega = 1$.
#
# ## An example
#
# Take the two episodes in the diagram, with $\gamma = 0.5$, $\omega = 1$ and no division. The episodes' advantages are +0.5 and −0.5. The hall has $\hat V = (0.125 + 0.5 + 0) / 3 = 0.208$, and the cellar has $\hat V = 0.125$.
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
# Look at the two steps of episode 1 from the hall. Going left was a mistake, and going right was correct. GRPO gives both +0.5. GiGPO gives +0.79 to the correct step, and +0.42 to the mistake.
#
# **Exercise.** Write `step_advantages` in [labs/v0_5/step_advantages.py](../labs/v0_5/step_advantages.py), which turns the table's column of returns into the next column. `group_by_state` is given: for `["hall", "cellar", "hall"]` it returns the places `[[0, 2], [1]]`.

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
#
# GiGPO thus brings two things: comparisons within a state, and a preference for short episodes. Plain GRPO can have the second, if we discount the episode's reward. We need that control to know which of the two matters.
#
# ## Training
#
# The starting model, `tiny-agent`, was pretrained on synthetic episodes. They were played by *amateurs*: rules that we wrote, with mistakes on purpose. In the house, they hurry on without the key or the toy in about half of their steps.
#
# We measure by sampling, on houses that training never uses. A greedy agent that returns to a state gives the same command again, and repeats that loop until its turns run out.
#
# **Predict.** Each method gets 16 episodes in each of 12 training steps. Will the discount alone close the gap between GRPO and GiGPO?


# %%
class DiscountedHouse(House):
    discount = 1.0

    def step(self, replies):
        turn = super().step(replies)
        paid, self.discount = turn.reward * self.discount, self.discount * 0.95
        return replace(turn, reward=paid)


def make_trainer(seed, env=House, credit="episode"):
    policy = load_policy("tiny-agent", "cpu")
    rollouts = Rollouts(tasks, env, tasks_per_step=2, max_new_tokens=4, max_turns=24, seed=seed)
    optimizer = torch.optim.Adam(policy.parameters(), lr=3e-4)
    advantages = Advantages(credit=credit, step_gamma=0.95, step_weight=1.0)
    return RLTrainer(policy, rollouts, optimizer=optimizer, advantages=advantages)


seeds = lesson.size([0, 1, 2], quick=[0])
experiment = Experiment(held_out, lesson.size(12, quick=1), seeds, temperature=1.0)
runs = {
    "GRPO": experiment.train(make_trainer),
    "GRPO, discounted": experiment.train(partial(make_trainer, env=DiscountedHouse)),
    "GiGPO": experiment.train(partial(make_trainer, credit="step")),
}
success, turns = panels(2)
title = "The three methods overlap"
plot_trials(success, runs, "accuracy", ylabel="successful training episodes", title=title)
plot_trials(
    turns, runs, "turns", ylabel="turns in an episode", title="and all shorten their episodes"
)
plt.show()

# %%
print_figures(experiment.controls(make_trainer) | runs, "accuracy", "turns")

# %% [markdown]
# All three kinds of RL beat both controls. The best bias raises the sampled start of 44% to 67%, by making `take` likelier. One round of rejection sampling reaches 60% to 75%. Several rounds closed the gap on the sums, and we did not try them here, so this does not show that the house needs RL.
#
# Among the three, the differences are small. GRPO averages 86%, GRPO with a discounted reward 89%, and GiGPO 94%. The discounted runs lie between the others in turns too. One figure from 100 houses can be off by 4 points, and GiGPO's worst seed is below GRPO's best, so these runs do not settle the ranking. [The recipe's longer runs](../docs/results.md#Credit-for-each-step) favour GiGPO over plain GRPO, but have no discounted control.
#
# ## What breaks
#
# GiGPO needs states that repeat. We play one group of eight episodes with the starting model, and count the steps that were taken from an anchor state.
#
# **Predict.** What happens to that count if each message also says which turn it is? What if it also has the exact time?

# %%
start = make_trainer(seed=0)
steps = []  # (turn, message) for every step of the group
for episode in start.rollouts.play_held_out(start.policy, tasks[:1], temperature=1.0, samples=8):
    steps += enumerate(piece.messages[0]["content"] for piece in episode.trajectories)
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
# As the messages are, nearly every step has others to be compared with. With the turn in the message, two episodes share a state only if they reach it in the same turn, so the groups are much smaller. With the time, no state repeats at all. Every $A^{\text{step}}$ is 0, and GiGPO becomes GRPO without any error message.
#
# The opposite mistake is to say too little. If the message leaves out something that matters, such as whether the agent holds the key, different situations share a group. A step can then get a low advantage because its situation was worse, although its action was right. Our own messages do not say how many turns remain. We accept that error, to get states that repeat.
#
# **What this does not show.** Our house has few states, and the agent is told where everything is. Where states rarely repeat exactly, as with web pages that show changing advertisements, fewer steps can be compared. We have not measured such a task.
#
# ## Summary
#
# - Turn-level credit leaves out the rewards that came before a turn. It changes nothing if only the end pays.
# - GiGPO compares the steps that were taken from the same state. The mean of their returns takes the place of a critic.
# - A discount makes a shorter way better than a longer one, with or without GiGPO.
# - GiGPO needs states that repeat exactly, and that describe the whole situation.
#
# ## Questions
#
# <details><summary>1. All eight episodes of a group fail. What does GiGPO learn from them?</summary>
#
# Nothing. Every return is 0, so both advantages are 0. Better credit assignment does not help an agent that never succeeds. [Lab v0.7](v0_7_3_zero_reward.ipynb) shows what does.
# </details>
#
# <details><summary>2. Redo the example with γ = 1. What does episode 1's first step get?</summary>
#
# The returns from the hall are 1, 1 and 0, with the mean 0.667. The step gets 0.333 + 0.5 = 0.833, exactly as much as the correct step from the hall.
# </details>
#
# <details><summary>3. You could also pay 0.5 for taking the key. What is the risk, and what must you know about the task to write that reward?</summary>
#
# You must know the right way, as we do here. For most real tasks we do not know the steps, and an agent may learn to collect such rewards without finishing.
# </details>
#
# ## Reading
#
# - Feng et al., *Group-in-Group Policy Optimization for LLM Agent Training* (2025). Its loss also has a KL term, which we leave out.
# - Zeng et al., *Reinforcing Multi-Turn Reasoning in LLM Agents via Turn-Level Credit Assignment* (2025).
# - Kazemnejad et al., *VinePPO* (2024), which estimates a state's value by playing extra episodes from it.
#
# Next: [an agent that searches](v0_5_5_search.ipynb).
