# %% [markdown]
# # Lab v0.1, lesson 4: GAE and PPO
#
# The last lesson left two problems. The return is noisy and the TD error is biased, and we had to pick
# one. And every batch was thrown away after a single gradient step, although playing is the expensive
# part. With a language model, playing means generating text.
#
# **How can we get a better advantage, and learn more from each batch without wrecking the policy?** The
# two answers together are proximal policy optimisation (PPO). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.algos.advantages import gae
from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.classic.experience import make_envs, new_agent
from agentrl_lab.classic.pictures import draw_film
from agentrl_lab.classic.trainer import load_agent
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## Generalised advantage estimation
#
# The TD error $\delta_t = r_t + \gamma V(s_{t+1}) - V(s_t)$ is the surprise of one step. Add the next
# step's surprise, and the critic's guess in the middle cancels:
#
# $$\delta_t + \gamma\, \delta_{t+1} = r_t + \gamma\, r_{t+1} + \gamma^2 V(s_{t+2}) - V(s_t).$$
#
# Each further term swaps one more guess for a real reward, until the sum is $G_t - V(s_t)$. So the TD
# error and the Monte Carlo advantage are the two ends of one sum. **Generalised advantage estimation**
# (GAE) lets the later terms fade by a factor $\lambda$ a step:
#
# $$A_t = \delta_t + \gamma\lambda\, \delta_{t+1} + (\gamma\lambda)^2 \delta_{t+2} + \dots = \delta_t + \gamma\lambda\, A_{t+1}.$$
#
# $\lambda = 0$ trusts the critic, and $\lambda = 1$ trusts the rewards. Like the return, it is computed
# backwards.
#
# Since the critic can stand in for the future, we no longer need whole episodes. PPO plays a fixed
# number of steps in several copies of the environment, and keeps them in tables with a row for each step
# and a column for each copy. So one column may hold the end of one episode and the start of the next.
# The state that a step led to is then not the next row's state, which is why its value comes in a table
# of its own, `next_values`. There are three cases:
#
# | At step $t$ the episode | Use $V(s_{t+1})$ in $\delta_t$? | Carry $A_{t+1}$ back? |
# |---|---|---|
# | goes on | yes | yes |
# | is terminated | no: there is no future | no: the next row is another episode |
# | is truncated | yes: only the clock ran out | no: the next row is another episode |
#
# **Exercise.** Write [`gae`](../labs/v0_1/gae.py). On bool tensors `~` is *not* and `|` is *or*, and
# multiplying by one treats it as 0 or 1.

# %%
lesson.check("gae")

# %% [markdown]
# Here is what λ does. In this 20-step episode the critic predicts 0 everywhere, and the only reward is
# a 1 at the very end. Which steps get the credit?

# %%
rewards, values = torch.zeros(20, 1), torch.zeros(20, 1)
rewards[-1] = 1.0
terminated, truncated = rewards > 0, torch.zeros(20, 1, dtype=torch.bool)

axes = panels(width=6)
for lam in (0.0, 0.5, 0.9, 1.0):
    advantages = gae(rewards, values, values, terminated, truncated, 0.99, lam)
    axes.plot(range(1, 21), advantages, marker=".", label=f"λ = {lam}")
axes.set(xlabel="step", ylabel="advantage", xticks=[1, 5, 10, 15, 20])
axes.legend()
plt.show()

# %% [markdown]
# With λ = 0 only the last action is credited, and the others must wait for the critic to learn. With
# λ = 1 all of them are, whether or not they helped.
#
# ## Using a batch more than once
#
# After one update, the batch comes from an old policy $\pi_\text{old}$. We can correct for that by
# weighing each action by how much more likely it has become. That is the **probability ratio**
#
# $$\rho_t = \frac{\pi_\theta(a_t \mid s_t)}{\pi_\text{old}(a_t \mid s_t)} = \exp\big(\log \pi_\theta - \log \pi_\text{old}\big),$$
#
# and the objective is the mean of $\rho_t A_t$. Since $\nabla \rho = \rho\, \nabla \log \pi_\theta$, at
# $\rho = 1$ its gradient is exactly REINFORCE's.
#
# But maximise it for long, and it drives every action with a positive advantage to probability 1, on
# the evidence of one noisy sample. The correction also covers only the actions: the states and the
# advantages are still the old policy's. So it holds only *near* the old policy, and PPO removes the
# reward for going far:
#
# $$L_t = -\min\big(\rho_t A_t,\;\; \text{clip}(\rho_t,\, 1 - \epsilon,\, 1 + \epsilon)\, A_t\big).$$
#
# This $\epsilon$, usually 0.2, has nothing to do with ε-greedy. Our function takes the lower and the upper
# one separately, because training language models often uses a wider range above than below.
#
# **Exercise.** Write [`clipped_policy_loss`](../labs/v0_1/clipped_policy_loss.py). You will want
# `tensor.clamp(smallest, largest)` and `torch.minimum(a, b)`.

# %%
lesson.check("clipped_policy_loss")

# %%
ratios = torch.linspace(0.4, 1.6, 121)
for axes, advantage in zip(panels(2, height=2.6), (1.0, -1.0), strict=True):
    losses = clipped_policy_loss(
        ratios.log(), torch.zeros(121), torch.full((121,), advantage), 0.2, 0.2
    )
    axes.axvspan(0.8, 1.2, color="0.92")
    axes.plot(ratios, losses)
    axes.set(xlabel="probability ratio", ylabel="loss", title=f"advantage {advantage:+.0f}")

# %% [markdown]
# Every action starts at a ratio of 1 and slides downhill. A good action (left) stops earning anything
# once it is 20% more likely, and a bad one (right) once it is 20% less likely. Where the loss is flat
# the gradient is zero. On the uphill sides there is no flat part: if other updates have pushed an
# action the wrong way, it is always pulled back. That is what the `min` is for.
#
# ## The update
#
# One round of PPO, `ppo_step` in [`classic/ppo.py`](../agentrl_lab/classic/ppo.py), goes like this:
#
# 1. Play a few steps in each copy of the environment, and record each action's log-probability.
# 2. Compute the advantages with GAE. An advantage estimates the return minus $V(s_t)$, so
#    $A_t + V(s_t)$ estimates the return. These `returns` are the critic's targets.
# 3. For several **epochs**, shuffle the steps, cut them into **minibatches**, and update on each.
#
# The update minimises three terms at once:
#
# $$L = \text{mean}(L_t) + c_v\, \text{mean}\big((V(s_t) - \text{return}_t)^2\big) - c_e\, \text{mean}\big(\text{entropy}_t\big).$$
#
# The **entropy** $-\sum_a \pi(a \mid s) \log \pi(a \mid s)$ is highest for a uniform policy and 0 for a
# certain one, so subtracting it pays the policy to keep exploring. Two habits keep the steps a sensible
# size: the minibatch's advantages are whitened, and a gradient longer than a set limit is scaled down.
# Remember too that `backward()` *adds* to any gradient that is already there.
#
# **Exercise.** Write [`ppo_update`](../labs/v0_1/ppo_update.py). It can call `whiten` and
# `clipped_policy_loss`.

# %%
lesson.check("ppo_update")

# %% [markdown]
# Our recipe plays 24 steps in each of 32 copies, then trains for 4 epochs of 2 minibatches. Its
# learning rate falls to zero over the 110 rounds.
#
# **Predict.** In the last lesson, REINFORCE played about 120,000 environment steps, and its training
# episodes still averaged less than 475. How many will PPO need to get there?

# %%
SEEDS = range(lesson.size(3, quick=1))
runs = {"PPO": [lesson.train("cartpole-ppo", {"seed": seed}) for seed in SEEDS]}

for run in runs["PPO"]:
    used = np.cumsum(run.curve("env_steps")[1])
    solved = [step for step, mean in zip(*run.curve("return"), strict=True) if mean >= 475]
    print(f"475 after {used[solved[0] - 1]:,} environment steps" if solved else "475 not reached")
plot_runs(panels(width=6), runs, "return")

# %% [markdown]
# Each line is one seed, and shows the mean of its last 20 episodes. PPO gets there on about a third of
# REINFORCE's experience, largely because it makes 8 updates from each batch where REINFORCE made one.
# The lines lag behind the policy, since an episode counts only when it ends, and a full one takes 21 rounds.
#
# Here is one episode before training and one after, from the same start. The numbers are the steps.

# %%
torch.manual_seed(0)
for agent in (new_agent(make_envs("CartPole-v1", 1)), load_agent(runs["PPO"][0])):
    draw_film(panels(5, width=1.9, height=1.5), agent, "CartPole-v1")

# %% [markdown]
# ## What breaks without the clip
#
# A clip range of a million never clips. Everything else stays the same. The middle plot shows the **KL
# divergence** between the policy before and after each round: a measure of how far it moved, which is
# 0 if it did not move at all.
#
# **Predict.** Will learning be faster, now that nothing holds it back?

# %%
runs["no clip"] = [lesson.train("cartpole-ppo", {"algo.clip": 1e6, "seed": seed}) for seed in SEEDS]
left, middle, right = panels(3, width=3.7)
plot_runs(left, runs, "return")
plot_runs(middle, runs, "kl")
plot_runs(right, runs, "entropy")
middle.get_legend().remove()
left.get_legend().remove()
middle.set_yscale("symlog", linthresh=1e-3)

# %% [markdown]
# Without the clip, early rounds move the policy tens or hundreds of times as far. Its entropy collapses:
# it has become sure of itself on the evidence of one small batch. The return keeps crashing. Some seeds
# recover as the learning rate decays, as one does here. But a policy
# whose entropy reaches 0 hardly ever tries anything else, and can stay stuck for good.
#
# ## From poles to words
#
# A language model is a policy too. The state is the text so far, an action is one token, and an episode
# is a reply. Group relative policy optimisation (GRPO), the method behind many reasoning models, is this
# lesson without the critic: it samples several replies to one question, and uses their mean reward as the
# baseline. Its loss is the `clipped_policy_loss` that you just wrote.
#
# The recipe `rlvr` (RL with verifiable rewards) uses it to teach a tiny language model to add, and `--mine`
# makes it call your function. Run this in a terminal:
#
# ```
# agentrl-lab train rlvr --mine --out runs/my-first-language-model
# ```
#
# ## Questions
#
# <details><summary>1. In the very first update of a round, what does the clip do?</summary>
#
# Nothing. The policy is still the old one, so every ratio is 1. With one epoch and one minibatch, PPO
# is just a policy gradient with GAE.
# </details>
#
# <details><summary>2. Does the clip guarantee that every ratio stays between 0.8 and 1.2?</summary>
#
# No. It only switches off an action's own gradient once the ratio is outside. One large step can jump
# past the edge, and the other actions in the batch move the same weights. Each run's `report.html`, in
# `runs/`, plots the share of ratios that ended up outside as `clipped`.
# </details>
#
# <details><summary>3. Suppose that <code>gae</code> treated truncation as termination. When would CartPole suffer most?</summary>
#
# Just as it gets good. Only good episodes reach step 500, and the agent would be told that a perfectly
# balanced state was suddenly worth nothing. Its state holds no clock, so the critic could not explain
# that away.
# </details>
#
# ## Reading
#
# - Schulman et al., *High-Dimensional Continuous Control Using Generalized Advantage Estimation* (2015).
# - Schulman et al., *Proximal Policy Optimization Algorithms* (2017).
# - Shao et al., *DeepSeekMath* (2024), which introduces GRPO.
#
# **Next:** [the builds](v0_1_5_build.ipynb), where you write the whole loop.
