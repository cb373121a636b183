# %% [markdown]
# # Lab v0.1, lesson 2: states, returns and values
#
# In a bandit, an action earns its reward at once and changes nothing else. Most tasks are different. When a coding agent runs the tests, that action earns nothing. But the agent learns what is broken, so its later actions can earn more. An agent that looked only at the next reward would never run the tests.
#
# **How good is an action whose reward comes many steps later?** In this lesson the agent knows all the rules of its environment, and computes the answer exactly. In the next lesson it must learn the answer from experience.
#
# You need rewards and expectations, from [the lesson on bandits](v0_1_1_bandits.ipynb). Allow about an hour.

# %%
import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.classic.gridworld import GridWorld
from agentrl_lab.classic.pictures import draw_grid
from agentrl_lab.classic.planning import bellman_backup, value_iteration
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels

lesson = Lesson()
world = GridWorld()
draw_grid(panels(), world)

# %% [markdown]
# ## States and episodes
#
# The agent starts on the left of this grid, and can move up, right, down or left. Reaching the goal pays +1, and falling into a pit pays −1. All other moves pay 0. The floor is slippery: a move goes in the chosen direction with probability 0.8, and to each side of that direction with probability 0.1. This means that the move "right" sometimes goes up or down. If the dark wall or the edge is in the way, the agent stays where it is.
#
# The best action now depends on where the agent is. The agent's situation is called the **state**, written $s$. Here it is the cell.
#
# Time passes in steps, $t = 0, 1, 2, \dots$ In step $t$, the agent sees the state $s_t$ and chooses an action $a_t$. The environment answers with a reward $r_t$ and the next state $s_{t+1}$. All the steps from the start to the end form an **episode**. The goal and the pits end the episode, so each of them is a **terminal state**.
#
# ![The agent sends an action to the environment. The environment sends back a reward and the next state, and the loop repeats.](diagrams/mdp_agent_environment.svg)
#
# The policy, written $\pi$ (pi), now chooses an action for each state. It may choose at random, so in general $\pi(a \mid s)$ is the probability of action $a$ in state $s$. Read the vertical bar as "given".
#
# ## A Markov decision process
#
# A **Markov decision process (MDP)** describes such an environment with four things:
#
# - the states,
# - the actions,
# - the **transition probability** $P(s' \mid s, a)$, which is the probability that the next state is $s'$ after action $a$ in state $s$,
# - the expected reward $\bar r(s, a)$ of action $a$ in state $s$. The line above the $r$ marks an average.
#
# These depend only on the present state and action, and not on how the agent came to that state. This is the **Markov property**. It holds when the state includes everything that affects the future. If the grid had a locked door, the cell alone would not be enough. The state would also have to say whether the agent holds the key.
#
# A language agent fits this description in two ways. The course uses both.
#
# | | The grid | A language agent, by turns | A language model, by tokens |
# |---|---|---|---|
# | State | the cell | the conversation so far | the text so far |
# | Action | a move | a message, such as a tool call | the next token (a word, or a part of one) |
# | Next state | a cell, chosen partly by chance | the conversation, with the message and the tool's result added | the text, with that token added |
# | Reward | +1 or −1 at the end | 1 at the end, if the task is done | 1 at the end, if the answer is right |
#
# In code, most RL environments have the interface of the Gymnasium library. `reset` starts an episode, and `step` takes one action. Our states are numbered row by row from 0, so the start is state 10.

# %%
env = gym.make("AgentRL/GridWorld-v0")  # the same grid, with a limit of 100 steps
state, info = env.reset(seed=0)
for _ in range(2):
    next_state, reward, terminated, truncated, info = env.step(1)  # 0 up, 1 right, 2 down, 3 left
    print(f"{state} -> {next_state}  {reward=}  {terminated=}  {truncated=}")
    state = next_state

# %% [markdown]
# An episode can stop in two ways. It is **terminated** when it reaches a terminal state, so that no more reward is possible. It is **truncated** when a limit stops it, although the agent could have continued. Confusing the two is a common bug, and the next lesson shows where the difference matters.
#
# ## The return
#
# The agent should care about all its future rewards. Their sum from step $t$ onwards is the **return**:
#
# $$G_t = r_t + \gamma\, r_{t+1} + \gamma^2 r_{t+2} + \dots$$
#
# The **discount** $\gamma$ (gamma) is a number from 0 to 1 that we choose. A reward that comes $k$ steps later is multiplied by $\gamma^k$. With $\gamma = 0$, only the next reward counts. With $\gamma = 1$, all rewards count equally. With a value in between, a short way to the goal earns more than a long one, and the sum is finite even if the episode never ends.
#
# Every term after the first has a factor $\gamma$. Take that factor out, and what remains is the return of the next step:
#
# $$G_t = r_t + \gamma\,(r_{t+1} + \gamma\, r_{t+2} + \dots) = r_t + \gamma\, G_{t+1}.$$
#
# We can compute all the returns of an episode in one pass, from its end to its start. After the last step, the return is 0. Take the rewards 0, 0, 1 and $\gamma = 0.5$:
#
# | Step $t$ | Reward | Return |
# |---|---|---|
# | 2 | 1 | 1 + 0.5 × 0 = 1 |
# | 1 | 0 | 0 + 0.5 × 1 = 0.5 |
# | 0 | 0 | 0 + 0.5 × 0.5 = 0.25 |
#
# The first action earned no reward, but its return is positive because of what followed it.
#
# **Exercise.** Write `discounted_returns` in [labs/v0_1/discounted_returns.py](../labs/v0_1/discounted_returns.py).

# %%
lesson.check("discounted_returns")

# %% [markdown]
# ## Values
#
# The return is random, because the floor is slippery and the policy may be random too, so we take its expectation, as we did with an arm's reward. The **state value**, or just value, is the expected return from a state when the agent follows the policy $\pi$:
#
# $$V^\pi(s) = \mathbb{E}[\,G_t \mid s_t = s\,].$$
#
# The raised $\pi$ names the policy, and is not a power. The vertical bar again means "given": we average only over the episodes that are in state $s$ at step $t$. The action value is the expected return when the agent first takes action $a$, and follows $\pi$ afterwards:
#
# $$Q^\pi(s, a) = \mathbb{E}[\,G_t \mid s_t = s,\ a_t = a\,].$$
#
# For bandits, $Q$ was the agent's estimate. Here $Q^\pi$ is the true expectation, as $\mu_a$ was there.
#
# Both values depend on the policy. The cell beside the goal has a high value for a policy that moves towards the goal, and a low value for one that moves into the pit. A terminal state has no future rewards, so its value is 0. The goal's +1 is the reward of the move that enters it.
#
# We can now state the objective of RL. Find the policy with the highest expected return from the start, which we write $J(\pi)$:
#
# $$J(\pi) = \mathbb{E}[\,G_0\,] = V^\pi(s_0).$$
#
# ## The Bellman equation
#
# To compute a value from its definition, we would have to list every possible episode. There is a much shorter way, which relates the value of a state to the values of the next states.
#
# **1. Split the return.** Put $G_t = r_t + \gamma\, G_{t+1}$ into the definition of $Q^\pi$. An expectation is a weighted sum. It follows that the expectation of a sum is the sum of the expectations, and a constant factor can move outside:
#
# $$Q^\pi(s, a) = \mathbb{E}[\,r_t \mid s, a\,] + \gamma\, \mathbb{E}[\,G_{t+1} \mid s, a\,].$$
#
# The first term is the expected reward $\bar r(s, a)$.
#
# **2. Consider each next state.** The agent arrives in $s'$ with probability $P(s' \mid s, a)$. By the Markov property, what happens afterwards depends only on $s'$, so the expected return from there is $V^\pi(s')$. Multiply each case by its probability, and add:
#
# $$Q^\pi(s, a) = \bar r(s, a) + \gamma \sum_{s'} P(s' \mid s, a)\, V^\pi(s').$$
#
# This calculation is a **Bellman backup**. It is so named because it passes values *back*, from the next states to the present one.
#
# **3. Consider each action.** In state $s$, the policy takes action $a$ with probability $\pi(a \mid s)$. So
#
# $$V^\pi(s) = \sum_a \pi(a \mid s)\, Q^\pi(s, a).$$
#
# Steps 2 and 3 together are the **Bellman equation**. It says that a state's value is the expected reward of one step, plus the discounted expected value of the next state.
#
# **4. Choose the best action.** The sum in step 3 is a weighted average. It is largest when all the probability is on the action with the highest $Q$. An **optimal policy**, one with the highest value in every state, must therefore choose that action. Write $V^\ast$ for its values, replace the average with a maximum, and insert step 2:
#
# $$V^\ast(s) = \max_a \Big[\, \bar r(s, a) + \gamma \sum_{s'} P(s' \mid s, a)\, V^\ast(s') \Big].$$
#
# This is the **Bellman optimality equation**. Once we know $V^\ast$, one backup gives $Q^\ast$, and the optimal policy is the greedy choice from $Q^\ast$ in each state.
#
# ## An example
#
# Here is a very small MDP for a coding agent. Its code is either a `draft` or `checked`. It can `submit` the code, which ends the episode and pays 1 if the code is correct. A draft is correct with probability 0.5, and checked code with probability 0.9. Or it can `test` the code, which pays 0. We use $\gamma = 0.9$.
#
# | State | Action | Expected reward | Next state |
# |---|---|---|---|
# | draft | submit | 0.5 | the end |
# | draft | test | 0 | checked with probability 0.8, draft with 0.2 |
# | checked | submit | 0.9 | the end |
# | checked | test | 0 | checked |
#
# Take the policy that always submits at once. Its values are $V(\text{draft}) = 0.5$ and $V(\text{checked}) = 0.9$. What is it worth to test a draft once, and then follow that policy? One backup gives the answer. The first 0.9 is $\gamma$, and the second is $V(\text{checked})$:
#
# $$Q(\text{draft}, \text{test}) = 0 + 0.9 \times (0.8 \times 0.9 + 0.2 \times 0.5) = 0.738.$$
#
# ![A Bellman backup from the state draft. Each action's value is its reward plus the discounted average of the next states' values. The best action gives the state its new value.](diagrams/mdp_bellman_backup.svg)
#
# Read the picture from the bottom up. Testing pays nothing itself, but 0.738 is more than the 0.5 of submitting. This shows that the policy that always submits is not optimal.
#
# **Exercise.** Write `bellman_backup` in [labs/v0_1/bellman_backup.py](../labs/v0_1/bellman_backup.py), which does step 2 for all states and actions. Its docstring writes R(s, a) for $\bar r(s, a)$. You may use loops. Or use NumPy's `@`: for an array of shape (states, actions, states) and a vector of shape (states,), it multiplies along the last axis and adds.

# %%
lesson.check("bellman_backup")

# %% [markdown]
# ## Value iteration
#
# The optimality equation has the unknown $V^\ast$ on both sides. We can still solve it, by using it as an update:
#
# 1. Start with $V = 0$ in every state.
# 2. Compute $Q$ from $V$ with a backup, and set each $V(s)$ to $\max_a Q(s, a)$. One such update of all the states is a **sweep**. It reads only the values from before the sweep.
# 3. Repeat step 2 until the values stop changing.
#
# This algorithm is **value iteration**. Here are its first sweeps for the coding agent.
#
# | Sweep | $Q$(draft, submit) | $Q$(draft, test) | $V$(draft) | $V$(checked) |
# |---|---|---|---|---|
# | 1 | 0.5 | 0 | 0.5 | 0.9 |
# | 2 | 0.5 | 0.9 × (0.8 × 0.9 + 0.2 × 0.5) = 0.738 | 0.738 | 0.9 |
# | 3 | 0.5 | 0.9 × (0.8 × 0.9 + 0.2 × 0.738) = 0.781 | 0.781 | 0.9 |
# | 4 | 0.5 | 0.9 × (0.8 × 0.9 + 0.2 × 0.781) = 0.789 | 0.789 | 0.9 |
#
# $V(\text{checked})$ stays at 0.9, because another test there is worth only 0.9 × 0.9 = 0.81. $V(\text{draft})$ approaches 0.790. The optimal policy tests until the code is checked, and then submits.
#
# Why does this always work? Suppose that no value is further than $e$ from $V^\ast$. A weighted average of these values is then also wrong by at most $e$. The backup multiplies that average by $\gamma$, and adds the reward, which is exact. So no $Q$ is wrong by more than $\gamma e$, and neither is the largest $Q$. Each sweep therefore multiplies the largest error by $\gamma$ or less. If $\gamma < 1$, the error goes to 0, and we say that the values *converge*.
#
# **Exercise.** Write `value_iteration` in [labs/v0_1/value_iteration.py](../labs/v0_1/value_iteration.py). It can call `bellman_backup`. The code after the check runs both functions on the example. There the transition probabilities of `submit` are all 0, because the end has the value 0 and adds nothing to the sum.

# %%
lesson.check("value_iteration")

# %%
# States: 0 draft, 1 checked. Actions: 0 submit, 1 test. After submit there is no next state.
transitions = np.array([[[0, 0], [0.2, 0.8]], [[0, 0], [0, 1]]])
rewards = np.array([[0.5, 0], [0.9, 0]])
optimal = value_iteration(transitions, rewards, 0.9, 1e-8)
print("V:", optimal.round(3))
print("Q:", bellman_backup(optimal, transitions, rewards, 0.9).round(3).tolist())

# %% [markdown]
# ## Solving the grid
#
# **Predict.** We return to the grid, with $\gamma = 0.95$. After one sweep, which cells have a value above 0? How many sweeps pass before the start's value is above 0?

# %%
GAMMA = 0.95


def after_sweeps(grid, gamma, count):
    values = np.zeros(len(grid.cells))
    for _ in range(count):
        values = bellman_backup(values, grid.transitions, grid.rewards, gamma).max(axis=1)
    return values


for axes, count in zip(panels(3, width=3.4), (1, 2, 4), strict=True):
    draw_grid(axes, world, after_sweeps(world, GAMMA, count), title=f"after sweep {count}")
plt.show()

# %% [markdown]
# After one sweep, only the three cells beside the goal have a positive value. It is the expected reward of one move: 0.8, or 0.8 − 0.1 = 0.7 where the move can slip into a pit. Each sweep passes the values one cell further back. The start is four moves from the goal, so its value first changes in sweep 4. In general, the values after $k$ sweeps are the best expected returns of an agent that has only $k$ steps left.
#
# **Predict.** The short route takes four steps beside the pits. The route round the wall takes eight. Which is better with $\gamma = 0.95$? And on a floor that is not slippery?


# %%
def solve(grid, gamma):
    """The optimal values, and the policy that is greedy with respect to them."""
    values = value_iteration(grid.transitions, grid.rewards, gamma, 1e-8)
    return values, bellman_backup(values, grid.transitions, grid.rewards, gamma).argmax(axis=1)


dry = GridWorld(slip=0)
left, right = panels(2)
draw_grid(left, world, *solve(world, GAMMA), "slips 20% of the time")
draw_grid(right, dry, *solve(dry, GAMMA), "never slips")
plt.show()

# %% [markdown]
# Each cell shows its value and its best action. The start is the third cell from the top, on the left.
#
# On the floor that never slips, the agent walks straight to the goal. The rewards are 0, 0, 0, 1, so the start has the value $0.95^3 = 0.86$. On the slippery floor, each move along the pits has a 10% risk of falling. There the agent goes up and round the wall, and the start has the value 0.61. In the cell to the right of the start, the best move is up, into the wall. That move can slip only to the left or the right, so it never ends in the pit below.
#
# We wrote no rule that says "keep away from the pits". That behaviour follows from maximising the expected return.
#
# ## What breaks with a wrong discount
#
# **Predict.** What does the agent do on the slippery floor with $\gamma = 0.5$? And on the floor that never slips, with no discount at all ($\gamma = 1$)?

# %%
left, right = panels(2)
draw_grid(left, world, *solve(world, 0.5), "slippery, γ = 0.5")
values = after_sweeps(dry, 1.0, 50)
q_values = bellman_backup(values, dry.transitions, dry.rewards, 1.0)
draw_grid(right, dry, values, q_values.argmax(axis=1), "never slips, γ = 1")
plt.show()
print("Q at the start with γ = 1 (up, right, down, left):", q_values[dry.start])

# %% [markdown]
# With $\gamma = 0.5$, the arrow at the start points to the right, along the short route. The long route's four extra steps would divide the reward by 16, which costs more than the risk of the pits. A small $\gamma$ makes the agent accept risks in order to finish sooner.
#
# With $\gamma = 1$, a delay costs nothing. Every cell has the value 1, and every action that avoids a pit is equally good. `argmax` takes the first of them, which is "up". This policy walks to the top edge and pushes against it for ever. The values are correct, but they no longer say which action makes progress.
#
# The discount is a part of the objective. A different $\gamma$ can give a different optimal policy.
#
# **What this does not show.** Value iteration needs the table $P$, and it visits every state. A language agent has no such table, and has far too many possible conversations to list, so nobody trains one with value iteration. But later methods estimate the same $G$, $V$ and $Q$, and they rely on the Bellman equation.
#
# ## Summary
#
# - An MDP has states, actions, transition probabilities and rewards. Its state holds everything that affects the future.
# - The return is the discounted sum of future rewards, and $G_t = r_t + \gamma\, G_{t+1}$.
# - $V$ is the expected return from a state. $Q$ is the expected return after one chosen action in it.
# - A Bellman backup computes $Q$ from the reward and the values of the next states.
# - Value iteration repeats a backup and a maximum. It finds the optimal policy, if the rules are known and the states are few.
#
# ## Questions
#
# <details><summary>1. Redo the coding agent's example with γ = 0.5. Does the agent still test its draft?</summary>
#
# No. The first sweep gives the values 0.5 and 0.9 as before. Then $Q(\text{draft}, \text{test}) = 0.5 \times (0.8 \times 0.9 + 0.2 \times 0.5) = 0.41$, which is less than 0.5. The values stop changing, and the agent submits at once.
# </details>
#
# <details><summary>2. An episode has the rewards 1, 0, 2. What are its returns with γ = 0.9?</summary>
#
# From the end: 2, then 0 + 0.9 × 2 = 1.8, then 1 + 0.9 × 1.8 = 2.62. In the order of the steps they are 2.62, 1.8 and 2.
# </details>
#
# <details><summary>3. A move reaches the goal with probability 0.8. Otherwise it slips to cells of value 0.9. What is its Q with γ = 0.95?</summary>
#
# The expected reward is 0.8. The goal is a terminal state, so its value is 0. That gives $0.8 + 0.95 \times (0.8 \times 0 + 0.2 \times 0.9) = 0.971$. Giving the goal the value 1 would count its reward twice.
# </details>
#
# <details><summary>4. A chat agent is shown only the user's latest message. Does that message have the Markov property?</summary>
#
# Usually not. If the message is "Yes, the second one", the right action depends on what was said earlier. That is why a language agent's state is normally the whole conversation.
# </details>
#
# ## Reading
#
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), chapters 3 and 4. They write $R_{t+1}$ for our $r_t$.
# - Bellman, *Dynamic Programming* (1957), where the equation comes from.
#
# Next: [Q-learning](v0_1_3_q_learning.ipynb).
