# %% [markdown]
# # Lab v0.1, build: REINFORCE and PPO from an empty page
#
# So far you have written formulas, and the library's loop has called them. **Can you write the loop too?**
# Most faults in RL code are in the loop: a gradient that should have been cut, or one that was never cleared.
# Such faults raise no error. The policy just learns badly.
#
# A **build** is one file with a few functions, called its **stages**. Each has a signature and a docstring,
# and no body. Each is graded alone: while one is checked, the others use the library's version. The last
# stage trains for real, so its check takes up to a minute. Allow two hours for the two builds here.

# %%
import gymnasium as gym
import torch

from agentrl_lab.course.diagrams import draw_loop
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.minimal.ppo import train_ppo
from agentrl_lab.minimal.reinforce import train_reinforce

lesson = Lesson()

# %% [markdown]
# ## Two things that every loop needs
#
# **Talking to an environment.** `reset` starts an episode, and `step` takes one action. An episode is
# **terminated** when the task itself ends, here when the pole falls. It is **truncated** when a time limit
# stops it, here after 500 steps. After either, you must reset before the next step.

# %%
env = gym.make("CartPole-v1")
observation, _ = env.reset(seed=0)
print("first observation:", observation.round(2))
observation, reward, terminated, truncated, _ = env.step(1)  # push right
print("after one step:   ", observation.round(2), reward, terminated, truncated)

# %% [markdown]
# **Taking an optimiser step.** It is three calls. `optimizer.zero_grad()` clears the stored gradient,
# `loss.backward()` *adds* the new gradient to the stored one, and `optimizer.step()` moves the weights.
#
# **Predict:** the gradient of $3w$ is 3. What does `w.grad` hold after three calls of `backward`, with no
# `zero_grad` between them?

# %%
w = torch.tensor(1.0, requires_grad=True)
for _ in range(3):
    (3 * w).backward()
    print(w.grad.item(), end="  ")

# %% [markdown]
# Without `zero_grad`, each step would follow the sum of all earlier gradients.
#
# ## Build 1: REINFORCE

# %%
draw_loop(
    {
        "play_episode\n8 times": "observations,\nactions, rewards",
        "reinforce_update\none optimiser step": "",
    },
    back="a better policy (train_reinforce repeats this)",
)

# %% [markdown]
# For a batch of $N$ steps, the loss is
#
# $$L = -\frac{1}{N} \sum_{t=1}^{N} \hat{G}_t \, \log \pi(a_t \mid s_t).$$
#
# Here $s_t$ is the observation, $a_t$ is the action, and $\pi$ is the policy. $\hat{G}_t$ is the discounted
# return from step $t$ to the end of its own episode, whitened over the whole batch.
#
# Suppose that one episode has the rewards 1, 1, 1 and another has 1, with γ = 0.5. The returns are 1.75, 1.5, 1
# and 1. Their mean is 1.31, so after whitening the first two are positive and the last two are negative.
# The update makes the first two actions more likely, and makes both final actions less likely.
#
# Open [`build_reinforce.py`](../labs/v0_1/build_reinforce.py). Write one stage, save, and run its check.
# `lesson.hint("play_episode")` gives a hint, and a stronger one each time.

# %%
lesson.check("play_episode")

# %%
lesson.check("reinforce_update")

# %%
lesson.check("greedy_return")

# %%
lesson.check("train_reinforce")

# %% [markdown]
# The next cell runs your loop, and then the library's recipe. Each is then measured on new episodes.

# %%
curve = lesson.build(train_reinforce)
plot_build(curve, lesson.train("cartpole-reinforce"), "return")

# %% [markdown]
# Both solve the task. The curves show training episodes, whose actions are sampled, so they can stay below the
# held-out figure, which takes the likeliest action. The two loops have different settings, so compare
# the shapes of the curves and not their speeds.
#
# ## Build 2: PPO
#
# PPO changes two things. A critic replaces the whitened return with an advantage, and each batch is used for
# several optimiser steps.

# %%
draw_loop(
    {
        "collect_steps\nno gradient": "steps, with old\nlog-probabilities",
        "add_advantages\nno gradient": "advantages,\nreturns",
        "ppo_epochs\nmany optimiser steps": "",
    },
    back="a better actor and critic (train_ppo repeats this)",
)

# %% [markdown]
# For a minibatch of $N$ steps, the loss is
#
# $$L = \frac{1}{N} \sum_t \Big[ -\min\big(\rho_t A_t,\ \text{clip}(\rho_t, 0.8, 1.2)\, A_t\big)
# + \tfrac{1}{2} \big(V(s_t) - R_t\big)^2 \Big], \qquad
# \rho_t = \frac{\pi(a_t \mid s_t)}{\pi_\text{old}(a_t \mid s_t)}.$$
#
# $A_t$ is the advantage, $V$ is the critic, and $R_t$ is the critic's target. $\pi_\text{old}$ is the policy
# that played. The most important thing to get right is which of these carry a gradient:
#
# | Quantity | Computed | Gradient |
# |---|---|---|
# | $\log \pi_\text{old}$, $A_t$, $R_t$ | once for each batch | none: they are constants |
# | $\log \pi$, $V$ | again for each minibatch | yes |
#
# **Predict:** on the first minibatch, $\pi$ equals $\pi_\text{old}$, so the ratio is exactly 1. Is its gradient 0?

# %%
log_prob = torch.tensor(-0.7, requires_grad=True)
for name, old in ("old is a constant", log_prob.detach()), ("old has a gradient", log_prob):
    ratio = (log_prob - old).exp()
    (slope,) = torch.autograd.grad(ratio, log_prob)
    print(f"{name:19} ratio {ratio.item()}, gradient {slope.item()}")

# %% [markdown]
# The value is the same in both cases. But if the old log-probability carries a gradient, the two gradients
# cancel, and the policy never learns.
#
# Now write [`build_ppo.py`](../labs/v0_1/build_ppo.py).

# %%
lesson.check("collect_steps")

# %%
lesson.check("add_advantages")

# %%
lesson.check("ppo_epochs")

# %%
lesson.check("train_ppo")

# %%
curve = lesson.build(train_ppo)
plot_build(curve, lesson.train("cartpole-ppo"), "return")

# %% [markdown]
# The library's steps hold fewer actions than the build's, so it takes more of them. It plays many copies of the environment at once, which makes it quicker. The algorithm is the same: a
# test of the library checks that its gradient equals the build's on the same batch.
#
# ## Summary
#
# Every loop in this course has these parts: collect experience with no gradient, give each action an advantage,
# compute the log-probabilities again with a gradient, and take an optimiser step.
#
# <details><summary>1. Why does PPO store the old log-probabilities, when REINFORCE does not?</summary>
#
# REINFORCE takes one step on each batch, so the policy that it updates is still the one that played. PPO takes
# many. After the first, it needs the stored numbers to know how far the policy has moved.
# </details>
#
# <details><summary>2. Your values have the shape (256, 1) and your returns (256,). What is the shape of their difference?</summary>
#
# (256, 256), by broadcasting. The mean hides this, and the critic learns to predict the batch's mean return for
# every state.
# </details>
#
# ## Reading
#
# - Williams, *Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement Learning* (1992).
# - Huang et al., *The 37 Implementation Details of Proximal Policy Optimization* (2022).
#
# That is the end of lab v0.1. `pytest labs/v0_1` shows your scorecard. Next: [a language model as a policy](v0_2_1_sft.ipynb).
