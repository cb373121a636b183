# %% [markdown]
# # Lab v0.1, lesson 3: Q-learning
#
# Value iteration reads the rules of the environment: the probability of every next state, and every expected reward. A real agent does not have them. Nobody can give a coding agent the probability of each possible test result. The agent can only run the tests, and see what happens.
#
# **How can an agent learn values, and a good policy, from its own episodes alone?** The answer joins two things that you know. The Bellman equation says that a value is an expectation, and a sample mean can estimate an expectation.
#
# You need the update rule and ε-greedy from [bandits](v0_1_1_bandits.ipynb), and the Bellman equation from [states, returns and values](v0_1_2_mdps.ipynb). Allow about an hour.

# %%
import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.classic.gridworld import GridWorld
from agentrl_lab.classic.pictures import draw_grid
from agentrl_lab.classic.planning import bellman_backup, policy_values, value_iteration
from agentrl_lab.classic.tabular import Transition, estimate_values, q_learning, q_learning_update
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_spread

lesson = Lesson()
GAMMA = 0.95
world = GridWorld()  # only we read its rules, to measure the agent's results
env = gym.make("AgentRL/GridWorld-v0")  # the agent can only call reset and step

# %% [markdown]
# ## Learning from experience
#
# We use the slippery grid again, with the discount $\gamma = 0.95$. Each call of `env.step` gives the agent one **transition**: the state $s$, the action $a$, the reward $r$, the next state $s'$, and whether the episode terminated. A method that learns from transitions alone, with no table of transition probabilities, is called **model-free**. ("Model" here means a model of the environment, and not a language model.)
#
# We begin with an easier problem than finding the best policy. The policy is fixed, and we only estimate its value for each state. This is **policy evaluation**. We write $V^\pi(s)$ for the true value, and $V(s)$ for the estimate.
#
# Keep a table with one estimate for each state, all 0 at first. When the agent has been in state $s_t$, update that state's estimate with the rule that we used for bandits:
#
# $$V(s_t) \leftarrow V(s_t) + \alpha\,\big(\text{target} - V(s_t)\big).$$
#
# The arrow means "is replaced with". The **target** is a sample of what the estimate should be. In a bandit, it was the reward.
#
# The step size $\alpha$ (alpha) is now a constant, such as 0.05, and not $1/N$. The rule can also be written as $(1 - \alpha)\,V(s_t) + \alpha \times \text{target}$. Each update therefore multiplies the weight of all earlier targets by $1 - \alpha$, and the estimate is an average in which recent targets count most. We need that, because some of our targets will improve as the agent learns.
#
# What should the target be? There are two natural answers.
#
# ## The Monte Carlo target
#
# By definition, $V^\pi(s_t)$ is the expectation of the return $G_t$, so play the episode to its end, compute the return of each step, and use it:
#
# $$\text{target} = G_t = r_t + \gamma\, r_{t+1} + \gamma^2 r_{t+2} + \dots$$
#
# This is the **Monte Carlo** method, a general name for estimating an expectation from random samples.
#
# The **bias** of a target is the difference between its expectation and the true value. The Monte Carlo target has no bias, so we call it *unbiased*. But its variance is high, because it depends on every random event until the end of the episode. From the same cell, one episode reaches the goal and has a return near +1. The next slips into a pit, and has a return near −1.
#
# ## The temporal-difference target
#
# The Bellman equation gives a second way to write the same value. It is the expected reward of one step, plus the discounted value of the next state:
#
# $$V^\pi(s_t) = \mathbb{E}\big[\, r_t + \gamma\, V^\pi(s_{t+1}) \,\big].$$
#
# Value iteration computed such an expectation exactly, as a sum over all the next states. We cannot do that. But the environment chooses the next state with exactly the probabilities of that sum, so one transition is one sample of it. We do not know the true $V^\pi(s_{t+1})$ either, so we use the estimate in our table:
#
# $$\text{target} = r_t + \gamma\, V(s_{t+1}).$$
#
# This is **temporal-difference (TD) learning**. Using one estimate to update another is called **bootstrapping**. The target minus the old estimate is the **TD error**, written $\delta$ (delta):
#
# $$\delta_t = r_t + \gamma\, V(s_{t+1}) - V(s_t).$$
#
# A positive $\delta_t$ means that this step went better than the table predicted. The update is then simply $V(s_t) \leftarrow V(s_t) + \alpha\, \delta_t$.
#
# ![Three ways to get a target for a state. Value iteration averages over all next states. Monte Carlo follows one episode to its end. TD follows one step, and then uses its own estimate.](diagrams/q_learning_targets.svg)
#
# The TD target depends on one random step only, so its variance is lower. It is also available at once, before the episode ends. But it is biased for as long as the estimate $V(s_{t+1})$ is wrong.
#
# The end of an episode needs care. If the step *terminated* the episode, no reward can follow, so the target is $r_t$ alone. If a time limit *truncated* the episode, the next state still has a value, and the target keeps it.
#
# ## An example
#
# The agent walks through the states A, B and C, and then reaches the goal. The rewards are 0, 0 and 1. Use $\gamma = 0.9$ and $\alpha = 0.5$, and start with all estimates at 0.
#
# | State | Monte Carlo target | New estimate | TD target | New estimate |
# |---|---|---|---|---|
# | A | 0.81 | 0.405 | 0 + 0.9 × 0 = 0 | 0 |
# | B | 0.9 | 0.45 | 0 + 0.9 × 0 = 0 | 0 |
# | C | 1 | 0.5 | 1 (terminated) | 0.5 |
#
# Monte Carlo has improved all three estimates. TD has improved only that of C, because the estimates in the other two targets were still 0.
#
# Suppose that the same episode happens again. B's TD target is now 0 + 0.9 × 0.5 = 0.45, so its estimate becomes 0.225. A's estimate first changes in the third episode. TD passes a reward back by one state in each episode.
#
# **Exercise.** Write `td_target` in [labs/v0_1/td_target.py](../labs/v0_1/td_target.py).

# %%
lesson.check("td_target")

# %% [markdown]
# ## Comparing the two targets
#
# We evaluate the risky policy that walks straight along the pits, on the slippery floor. `estimate_values` plays 300 episodes, and applies the update rule to each step. `policy_values` computes the true values from the rules, for comparison. We repeat the experiment with ten seeds.
#
# **Predict.** Which method brings its estimate of the start near the true value sooner? Which one varies less at the end?


# %%
def solve(grid):
    """The optimal values and the optimal policy, from the rules."""
    values = value_iteration(grid.transitions, grid.rewards, GAMMA, 1e-8)
    return values, bellman_backup(values, grid.transitions, grid.rewards, GAMMA).argmax(axis=1)


SEEDS = range(lesson.size(10, quick=2))
_, risky = solve(GridWorld(slip=0))
truth = policy_values(risky, world.transitions, world.rewards, GAMMA)[world.start]

axes = panels(width=6)
for method in ("monte_carlo", "td"):
    settings = {"episodes": 300, "step_size": 0.05, "gamma": GAMMA}
    tables = np.array([estimate_values(env, risky, method, **settings, seed=s) for s in SEEDS])
    start = tables[:, :, world.start]
    print(f"{method}: {start[:, 39].mean():.2f} after 40 episodes,", end=" ")
    print(f"{start[:, -1].mean():.2f} ± {start[:, -1].std():.2f} after 300")
    plot_spread(axes, start, method)
print(f"true value: {truth:.2f}")
axes.axhline(truth, color="black", linestyle=":")
axes.set(xlabel="episode", ylabel="estimated value of the start")
plt.show()

# %% [markdown]
# The dotted line is the true value, 0.31. Each band holds the middle 80% of the runs.
#
# Monte Carlo is near the true value after 40 episodes, but its band stays wide. Each fall into a pit lowers the estimate sharply, and the successes then raise it again. That is variance.
#
# TD starts slowly. Its estimate even falls below 0 at first, because the pits are nearer to the start than the goal is, so their rewards are passed back sooner. In the end its standard deviation is about a third of Monte Carlo's. But while Monte Carlo's line crosses the true value many times, TD's line stays below it. TD's targets use the estimates of other cells, which started at 0, and some of those cells are rarely visited. That is bias.
#
# Reducing one kind of error has increased the other. This is the **bias–variance trade-off**. [The lesson on GAE](v0_1_6_gae.ipynb) shows how to choose a target between these two.
#
# ## Q-learning
#
# Now we return to the whole problem: find the best policy from experience alone.
#
# **1. Learn $Q$ instead of $V$.** To choose an action from $V$, the agent would have to know where each action leads. With a table of action values $Q(s, a)$, it only has to find the largest number in the row of its state.
#
# **2. Write the optimality equation for $Q$.** The last lesson gave us two facts about the optimal values. An action's value is $Q^\ast(s, a) = \mathbb{E}[\,r + \gamma\, V^\ast(s')\,]$, and a state's value is that of its best action, $V^\ast(s') = \max_{a'} Q^\ast(s', a')$. Put the second into the first:
#
# $$Q^\ast(s, a) = \mathbb{E}\big[\, r + \gamma \max_{a'} Q^\ast(s', a') \,\big].$$
#
# Here $a'$ stands for each action that is possible in the next state.
#
# **3. Replace the expectation with a sample.** As in TD learning, use one transition and the present table to make a target. Then move the estimate towards it:
#
# $$Q(s, a) \leftarrow Q(s, a) + \alpha \Big(r + \gamma \max_{a'} Q(s', a') - Q(s, a)\Big).$$
#
# This is **Q-learning**. If the step terminated the episode, leave out the term with the maximum.
#
# **4. The whole algorithm.** Start with $Q = 0$. In each step, choose an action by applying ε-greedy to the table's row for the state $s$, as if the state were a bandit. Take the action, update the one entry $Q(s, a)$, and continue from $s'$. When an episode ends, start another with the same table.
#
# Notice that two policies are involved. The **behaviour policy** chooses the actions, and here it is ε-greedy. But the target assumes that the *best* action comes next, whatever the agent really does next, so the table learns the values of the greedy policy. Learning about one policy from the actions of another is **off-policy** learning. Our policy evaluation was **on-policy**: it learned about the same policy that chose the actions.
#
# Watkins and Dayan proved that the table converges to $Q^\ast$. The main conditions are that the agent keeps trying every action in every state, and that the step size shrinks at a suitable rate, such as $1/N$ for an entry's $N$th update. With our constant step size, the estimates keep varying a little around the true values.
#
# ## An example of Q-learning
#
# Take the coding agent of the last lesson. Its code is a `draft` or `checked`, and it can `submit` or `test`. This time it does not know the probabilities. Use $\gamma = 0.9$ and $\alpha = 0.5$, and start with $Q = 0$. The agent plays two episodes.
#
# | Episode | State, action | Reward | Next state | Target | New $Q(s, a)$ |
# |---|---|---|---|---|---|
# | 1 | draft, test | 0 | checked | 0 + 0.9 × max(0, 0) = 0 | 0 |
# | 1 | checked, submit | 1 | the end | 1 | 0 + 0.5 × (1 − 0) = 0.5 |
# | 2 | draft, test | 0 | checked | 0 + 0.9 × max(0.5, 0) = 0.45 | 0 + 0.5 × (0.45 − 0) = 0.225 |
# | 2 | checked, test | 0 | checked | 0 + 0.9 × max(0.5, 0) = 0.45 | 0 + 0.5 × (0.45 − 0) = 0.225 |
# | 2 | checked, submit | 0 | the end | 0 | 0.5 + 0.5 × (0 − 0.5) = 0.25 |
#
# In the third row, testing a draft gets a positive value, although no test ever paid a reward. In the fourth row, the agent explores, and tests again without need. The third row's target did not use this next action. It used the best one, which is to submit. In the last row, the submitted code happens to be wrong, so the estimate falls. Over many episodes, the targets of this entry average to its true value, 0.9.
#
# **Exercise.** Write `q_learning_update` in [labs/v0_1/q_learning_update.py](../labs/v0_1/q_learning_update.py). It can call `td_target`. The code after the check repeats the example with it. A terminated step's next state is ignored, so the code just puts `CHECKED` there.

# %%
lesson.check("q_learning_update")

# %%
DRAFT, CHECKED = 0, 1
SUBMIT, TEST = 0, 1
table = np.zeros((2, 2))
for step in [
    Transition(DRAFT, TEST, 0, CHECKED, terminated=False),
    Transition(CHECKED, SUBMIT, 1, CHECKED, terminated=True),
    Transition(DRAFT, TEST, 0, CHECKED, terminated=False),
    Transition(CHECKED, TEST, 0, CHECKED, terminated=False),
    Transition(CHECKED, SUBMIT, 0, CHECKED, terminated=True),
]:
    q_learning_update(table, step, step_size=0.5, gamma=0.9)
    print(f"{table[step.state, step.action]:.3f}", end="  ")

# %% [markdown]
# ## Q-learning on the grid
#
# The rewards that an agent earns while it explores do not show how good its table is, so we take the table's greedy policy, and compute that policy's exact value from the rules, which the agent never sees.
#
# We try three amounts of exploration. With ε = 0 the agent never explores. With ε = 1 it only ever moves at random. This cell may take a minute or two.
#
# **Predict.** Can an agent that never uses its table to act still learn a good table?

# %%
EPISODES = np.arange(0, lesson.size(1201, quick=51), 50)
best_values, _ = solve(world)


def learn(epsilon, seed):
    settings = {"episodes": EPISODES[-1] + 1, "step_size": 0.05, "gamma": GAMMA}
    return q_learning(env, epsilon=epsilon, **settings, seed=seed)[EPISODES]


def true_value(q_values):
    policy = q_values.argmax(axis=1)
    return policy_values(policy, world.transitions, world.rewards, GAMMA)[world.start]


learned = {epsilon: [learn(epsilon, seed) for seed in SEEDS] for epsilon in (1.0, 0.2, 0.0)}

left, right = panels(2)
for epsilon, runs in learned.items():
    scores = np.array([[true_value(q_values) for q_values in run] for run in runs])
    final = scores[:, -1]
    print(f"ε = {epsilon}: the final policy is worth {final.mean():.2f} ± {final.std():.2f}")
    plot_spread(left, scores, f"ε = {epsilon}", EPISODES)
print(f"the best possible is {best_values[world.start]:.2f}")
left.axhline(best_values[world.start], color="black", linestyle=":")
left.set(xlabel="episode", ylabel="true value of the greedy policy", ylim=(-0.15, 0.65))
left.legend(loc="lower center", ncols=3)
q_values = learned[1.0][0][-1]
draw_grid(right, world, q_values.max(axis=1), q_values.argmax(axis=1), "one learned table, ε = 1")

# %% [markdown]
# The agent that only moves at random learns the best table. Its greedy policy goes round the wall, and its value is within about 0.01 of the optimum, 0.61. The agent never followed that policy during training. This is off-policy learning.
#
# The grid on the right shows each state's highest $Q$, and the action that has it. The cell below the goal stays at 0, because the agent cannot reach it. The other numbers are still below the optimal values of the last lesson. A good policy does not need exact values. It needs only that the best action has the highest estimate.
#
# ## What breaks without enough exploration
#
# With ε = 0, Q-learning fails in the same way as the greedy bandit agent. It keeps the first route that happened to pay, and its policy has a value of only about 0.2.
#
# Even ε = 0.2 is too little for these 1,200 episodes: its policy has a value of about 0.3. Once the agent prefers the short route, it can discover the long one only with several exploring moves in a row. There are four actions, so each such move has the probability 0.2 × 1/4 = 0.05. Three particular ones in a row happen once in 8,000 attempts. Exploration is much harder when a reward needs a sequence of actions.
#
# **What this does not show.** Random moves are enough here only because the grid has 20 cells. In a large problem, they would almost never reach a reward. A program that writes random tokens will not pass a test. This is why RL for language agents starts from a model that has already been trained on text, and that sometimes succeeds.
#
# ## From tables to language agents
#
# A table also cannot hold a language agent's values. Its state is the text so far, and almost no text occurs twice. An update to one entry of a table teaches nothing about similar entries. We need a function that gives similar results for similar states, such as a neural network.
#
# Q-learning with a network in place of the table is called a deep Q-network (DQN), and it learned to play many Atari video games. It is rarely used for language models. A trained language model already gives a probability for each next token, so it is already a policy, and it gives no action values. It is simpler to improve that policy directly, as the next lesson does.
#
# The ideas of this lesson remain in use. Later methods train a network to estimate $V$, and judge each action by TD errors. Others use only the Monte Carlo return of a whole episode.
#
# ## Summary
#
# - Without the rules, an agent estimates a value by moving it a little towards each sampled target.
# - The Monte Carlo target is the whole return. It has no bias, and a high variance.
# - The TD target is one reward plus the discounted estimate of the next state. It has a lower variance, and is biased while that estimate is wrong.
# - A terminated step has no next value. A truncated step keeps it.
# - Q-learning's target uses the best next action, so it learns the optimal values off-policy, provided that the agent explores enough.
#
# ## Questions
#
# <details><summary>1. Redo the example of Q-learning with α = 1. What are the five new values, and what goes wrong?</summary>
#
# Each estimate becomes its latest target, so they are 0, 1, 0.9, 0.9 and 0. After one wrong submission, the table says that submitting checked code is worth 0, and that testing it again is worth 0.9. When rewards are random, the step size must be small enough to average over many of them.
# </details>
#
# <details><summary>2. V(s) is 0.6. A step from s pays 0 and leads to a state with V = 0.8. With γ = 0.9 and α = 0.1, what are the TD error and the new V(s)?</summary>
#
# The target is 0 + 0.9 × 0.8 = 0.72, so $\delta = 0.12$. The new estimate is 0.6 + 0.1 × 0.12 = 0.612.
# </details>
#
# <details><summary>3. An episode is truncated at step 100. Should that step's TD target include the next state's value?</summary>
#
# Yes. More rewards were possible from that state, and we only stopped the episode. Leaving the value out would teach the agent that the cell where it stood at step 100 leads to no reward. That is why `td_target` takes `terminated`, and does not take `truncated`.
# </details>
#
# <details><summary>4. Suppose that the target used the action that the agent really takes next, in place of the maximum. What would the agent with ε = 1 learn?</summary>
#
# It would learn the action values of the random policy, which often falls into a pit, and not the optimal values. That on-policy method is called SARSA, after the five things in its update: $s, a, r, s', a'$.
# </details>
#
# ## Reading
#
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), chapters 5 and 6.
# - Watkins and Dayan, *Q-learning* (1992), which proves convergence.
# - Mnih et al., *Human-level Control through Deep Reinforcement Learning* (2015), for DQN.
#
# Next: [policy gradients](v0_1_4_policy_gradients.ipynb).
