# %% [markdown]
# # Lab v0.1, lesson 9: build REINFORCE and PPO from an empty page
#
# So far you have written formulas, and the library's training loop has called them. **Can you write the loop too?**
#
# Many faults in RL code are in the loop. A number that should be a constant carries a gradient, or an old gradient is never cleared. Such faults raise no error, and the policy simply learns badly. The loops that train language agents have the same parts as the two here, and can have the same faults. Here a whole run is short, so they are easier to find.
#
# A **build** is one file with a few functions, called its stages. Each has a signature and a docstring, and no body. Each is graded alone: while one is checked, the others use the library's version. The last stage really trains a policy, so its check takes up to a minute.
#
# You need [REINFORCE](v0_1_4_policy_gradients.ipynb), [baselines](v0_1_5_baselines.ipynb), [GAE](v0_1_6_gae.ipynb) and [PPO](v0_1_8_ppo.ipynb). Allow two hours for the two builds.

# %%
import gymnasium as gym
import torch
from torch import nn

from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.minimal.ppo import add_advantages, ppo_epochs, train_ppo
from agentrl_lab.minimal.reinforce import reinforce_update, train_reinforce

lesson = Lesson()

# %% [markdown]
# ## Three things that every loop needs
#
# **1. An environment.** Both builds solve CartPole. What the environment shows the agent in one step is an **observation**. In CartPole it is the whole state, which has four numbers: the cart's position and speed, and the pole's angle and angular speed. Action 0 pushes the cart to the left, and action 1 to the right. Every step pays 1.
#
# `reset` starts an episode, and `step` takes one action. The episode is terminated when the pole falls or the cart leaves the track. It is truncated after 500 steps. After either, you must reset before the next step. The goal is a mean total reward of at least 475.

# %%
env = gym.make("CartPole-v1")
observation, _ = env.reset(seed=0)
print("first observation:", observation.round(2))
observation, reward, terminated, truncated, _ = env.step(1)  # push right
print("after one step:   ", observation.round(2), reward, terminated, truncated)

# %% [markdown]
# **2. A policy.** The network gives one logit for each action, and the softmax turns the logits into probabilities. The loop uses the network in two ways. To *act*, it samples one action for one observation, and needs no gradient. To *learn*, it computes the log-probabilities of the stored actions for a whole batch, with a gradient.
#
# The environment gives NumPy arrays and expects a Python `int`, so convert in both directions.

# %%
torch.manual_seed(0)
network = nn.Linear(4, 2)

with torch.no_grad():  # acting
    probs = network(torch.tensor(observation)).softmax(dim=-1)
print("probabilities:", probs, "sampled action:", int(torch.multinomial(probs, 1)))

observations, actions = torch.randn(3, 4), torch.tensor([1, 0, 1])  # learning
every_action = network(observations).log_softmax(dim=-1)  # (3, 2)
taken = every_action.gather(1, actions[:, None]).squeeze(1)  # row i, column actions[i]
print("log-probabilities:", tuple(taken.shape), "with a gradient:", taken.requires_grad)

# %% [markdown]
# **3. An optimiser step.** It is three calls. `optimizer.zero_grad()` clears the stored gradient, `loss.backward()` *adds* the new gradient to the stored one, and `optimizer.step()` changes the parameters.
#
# **Predict.** The gradient of $3w$ with respect to $w$ is 3. What does `w.grad` hold after three calls of `backward`, with no `zero_grad` between them?

# %%
w = torch.tensor(1.0, requires_grad=True)
for _ in range(3):
    (3 * w).backward()
    print(w.grad.item(), end="  ")

# %% [markdown]
# It holds 9. Without `zero_grad`, each step would follow the sum of all the earlier gradients.
#
# ## Build 1: REINFORCE
#
# One training step plays 8 episodes, and takes one optimiser step on all their actions. In the picture, $T$ is the length of one episode, and $N$ is the number of steps in all 8.
#
# ![The data flow of REINFORCE, with the shape of each tensor. The rewards become constant weights. The observations and actions become log-probabilities, which carry the gradient.](diagrams/cartpole_build_reinforce.svg)
#
# The loss is
#
# $$L(\theta) = -\frac{1}{N} \sum_{t=1}^{N} w_t \, \log \pi_\theta(a_t \mid s_t), \qquad w_t = \frac{G_t - \text{mean}(G)}{\text{std}(G)}.$$
#
# Here $s_t$ is the observation, $a_t$ is the action, and $\pi_\theta$ is the policy. $G_t$ is the discounted return from step $t$ to the end of its own episode. The weight $w_t$ is that return, whitened with the mean and the standard deviation of all $N$ returns.
#
# ### A trace to test against
#
# A *trace* is one small update, computed by hand. Take two short episodes, and $\gamma = 0.5$. The policy has no input that matters: it is just two logits, both 0, so each action has the probability 0.5.
#
# | Episode | Action | Reward | Return $G_t$ | Weight $w_t$ |
# |---|---|---|---|---|
# | 1 | right | 1 | 1.75 | +1.347 |
# | 1 | right | 1 | 1.5 | +0.577 |
# | 1 | left | 1 | 1 | −0.962 |
# | 2 | left | 1 | 1 | −0.962 |
#
# The returns have the mean 1.3125 and the standard deviation 0.325. (`whiten` divides the sum of squares by $N$, and not by $N - 1$.) The third return is 1 and not 1.5, because the next row belongs to another episode.
#
# For a softmax, the derivative of $\log \pi_\theta(a)$ with respect to the logit of "right" is $1 - 0.5$ if $a$ is "right", and $-0.5$ if it is "left". The derivative of the loss with respect to that logit is
#
# $$-\tfrac{1}{4}\,\big(1.347 \times 0.5 + 0.577 \times 0.5 + 0.962 \times 0.5 + 0.962 \times 0.5\big) = -0.481.$$
#
# For the logit of "left" it is +0.481. The plainest optimiser, `SGD`, subtracts the learning rate times the gradient. With the learning rate 0.1, one step therefore moves the logits to −0.048 for "left" and +0.048 for "right".
#
# ### The stages
#
# Open [`build_reinforce.py`](../labs/v0_1/build_reinforce.py). Write one stage, save, and run its check. `lesson.hint("play_episode")` gives a hint, and a more detailed one each time.
#
# **Exercise.** Write `play_episode`. Reset the environment, and keep three lists. In each step, store the observation, sample an action, take it, and store the action and the reward. Store the observation *before* you call `step`, or each action will be paired with the state that followed it. At the end, `torch.stack` turns $T$ tensors of shape (4,) into one of shape ($T$, 4).

# %%
lesson.check("play_episode")

# %% [markdown]
# **Exercise.** Write `reinforce_update`. Call `discounted_returns` on each episode separately. Then join the episodes, with `torch.cat` for the tensors, and `whiten` all the returns together. Compute the log-probabilities with a gradient, call `reinforce_loss`, and take one optimiser step.
#
# The second cell below runs the trace through your function. It should print −0.048 and +0.048.

# %%
lesson.check("reinforce_update")


# %%
def linear(outputs, weight):
    """A network with one input, whose outputs start as weight × input."""
    layer = nn.Linear(1, outputs)
    nn.init.constant_(layer.weight, weight)
    nn.init.zeros_(layer.bias)
    return layer


policy = linear(2, weight=0)
episodes = [
    (torch.zeros(3, 1), torch.tensor([1, 1, 0]), [1.0, 1.0, 1.0]),
    (torch.zeros(1, 1), torch.tensor([0]), [1.0]),
]
reinforce_update(policy, torch.optim.SGD(policy.parameters(), lr=0.1), episodes, gamma=0.5)
print("logits of left and right:", policy.bias.detach().numpy().round(3))

# %% [markdown]
# If both signs are reversed, your loss has the wrong sign. If the numbers are four times too large, you summed over the steps where you should take their mean. If both are 0, no gradient reached the policy, or the optimiser took no step.
#
# **Exercise.** Write `greedy_return`, which measures a policy. It plays like `play_episode`, but takes the action with the largest logit. It adds up the rewards with no discount, and returns the mean over the episodes.

# %%
lesson.check("greedy_return")

# %% [markdown]
# **Exercise.** Write `train_reinforce`. Make the network with `nn.Sequential`: a linear layer from 4 to 64, `nn.Tanh`, and a linear layer from 64 to 2. (`nn.Tanh` maps each number into the range from −1 to 1, so that the network is not linear.) Make the optimiser once, before the loop, because Adam keeps running averages of the gradients between steps. Then, in each training step:
#
# 1. Set the learning rate to `lr * (1 - step / steps)`. It is stored in `optimizer.param_groups[0]["lr"]`. Smaller updates near the end make it less likely that one noisy batch damages a good policy.
# 2. Play 8 new episodes, and update the policy on them.
# 3. Call `log` with their mean total reward. This function is an argument, and records the number for the plot.

# %%
lesson.check("train_reinforce")

# %% [markdown]
# The next cell runs your loop, and then the library's own REINFORCE. Each policy is then measured on held-out episodes, which training never used.

# %%
curve = lesson.build(train_reinforce)
plot_build(curve, lesson.train("cartpole-reinforce"), "return")

# %% [markdown]
# Both reach the goal. The curves show training episodes, whose actions are sampled, so they can stay below the held-out figure, for which the policy takes its likeliest action. The two loops have different settings, and each ran with one seed, so compare the shapes of the curves and not their speeds.
#
# ## Build 2: PPO
#
# PPO changes two things. An advantage from a critic replaces the whitened return, and each batch is used for several optimiser steps. In the picture, $N$ is the number of steps in the batch, and $M$ is the number in one minibatch.
#
# ![The data flow of PPO, with the shape of each tensor. Collecting steps and adding advantages happen once for each batch, with no gradient. The actor and the critic then run again on each minibatch, with a gradient.](diagrams/cartpole_build_ppo.svg)
#
# First, the critic $V$ and GAE give each step a TD error $\delta_t$, an advantage $A_t$, and a target $\hat G_t$ for the critic:
#
# $$\delta_t = r_t + \gamma\, V(s_{t+1}) - V(s_t), \qquad A_t = \delta_t + \gamma \lambda\, A_{t+1}, \qquad \hat G_t = A_t + V(s_t).$$
#
# A terminated step leaves out $V(s_{t+1})$. The last step of any episode, terminated or truncated, leaves out $A_{t+1}$. The code calls the target `return`. Then the loss of a minibatch is
#
# $$L = \frac{1}{M} \sum_t \Big[ -\min\big(\rho_t \tilde A_t,\ \text{clip}(\rho_t, 1 - \epsilon, 1 + \epsilon)\, \tilde A_t\big) + \tfrac{1}{2} \big(V(s_t) - \hat G_t\big)^2 \Big], \qquad \rho_t = \frac{\pi_\theta(a_t \mid s_t)}{\pi_{\text{old}}(a_t \mid s_t)}.$$
#
# $\tilde A_t$ is the advantage, whitened within the minibatch. $\pi_{\text{old}}$ is the policy that played, and the clip range is $\epsilon = 0.2$. Take most care over which quantities carry a gradient:
#
# | Quantity | Computed | Gradient |
# |---|---|---|
# | $\log \pi_{\text{old}}$, $A_t$, $\hat G_t$ | once for each batch | none: they are constants |
# | $\log \pi_\theta$, and $V$ in the loss | again for each minibatch | yes |
#
# ### What breaks if a constant has a gradient
#
# **Predict.** On the first minibatch, $\pi_\theta$ equals $\pi_{\text{old}}$, so the ratio is exactly 1. Is its gradient 0?

# %%
log_prob = torch.tensor(-0.7, requires_grad=True)
for name, old in ("old is a constant", log_prob.detach()), ("old has a gradient", log_prob):
    ratio = (log_prob - old).exp()
    (slope,) = torch.autograd.grad(ratio, log_prob)
    print(f"{name:19} ratio {ratio.item()}, gradient {slope.item()}")

# %% [markdown]
# The ratio has the same value in both cases. But if the old log-probability carries a gradient too, the two gradients cancel, and the policy never learns. Printing the loss would not reveal this fault.
#
# ### A trace to test against
#
# This batch has three steps from two episodes. An observation is a single number, and the critic's value equals that number. Use $\gamma = \lambda = 0.5$. Every reward is 1.
#
# | Row | $V(s_t)$ | $V(s_{t+1})$ | End | $\delta_t$ | $A_t$ | $\hat G_t$ |
# |---|---|---|---|---|---|---|
# | 0 | 1 | 2 | no | 1 + 0.5 × 2 − 1 = 1 | 1 + 0.25 × (−1) = 0.75 | 1.75 |
# | 1 | 2 | 3, not used | terminated | 1 − 2 = −1 | −1 | 1 |
# | 2 | 1 | 4 | truncated | 1 + 0.5 × 4 − 1 = 2 | 2 | 3 |
#
# Now take one optimiser step on all three rows. The actor again gives each action the probability 0.5. To test the clip as well, we store an old probability of 0.25 in row 2, as if earlier minibatches had already changed the actor.
#
# | Row | Action | $\pi_{\text{old}}$ | $\rho_t$ | $\tilde A_t$ | Policy loss | $V(s_t) - \hat G_t$ |
# |---|---|---|---|---|---|---|
# | 0 | right | 0.5 | 1 | +0.135 | −0.135 | −0.75 |
# | 1 | left | 0.5 | 1 | −1.287 | +1.287 | +1 |
# | 2 | right | 0.25 | 2, clipped to 1.2 | +1.151 | −1.382 | −2 |
#
# Row 2 is clipped, so it gives the actor no gradient. The other two rows have the ratio 1, so their gradient is that of REINFORCE. For the logit of "right" it is −(0.135 × 0.5 + 1.287 × 0.5) / 3 = −0.237.
#
# The critic's last layer adds a constant to every value, which PyTorch calls its `bias`. The derivative of $\tfrac{1}{2} (V - \hat G)^2$ with respect to $V$ is $V - \hat G$. The gradient for that constant is the mean of the last column, −0.583. With the learning rate 0.1, the logit of "right" rises by 0.024, and the critic's `bias` by 0.058.
#
# ### The stages
#
# Open [`build_ppo.py`](../labs/v0_1/build_ppo.py).
#
# **Exercise.** Write `collect_steps`. Play as in `play_episode`, but store all seven `FIELDS` for each step. `log_prob` is the log-probability of the sampled action, computed with no gradient. You may use `Categorical(logits=...)`, which has the methods `sample()` and `log_prob(action)`. `next_observation` is what `step` returned, even at the end of an episode, and never the result of the following `reset`. Stop only when an episode has ended *and* you have at least `count` steps. Then stack each field into one tensor.

# %%
lesson.check("collect_steps")

# %% [markdown]
# **Exercise.** Write `add_advantages`. Run the critic on `observation` and on `next_observation`, with no gradient. `gae` expects tensors of shape (steps, environments), and you have one environment. The critic's output already has the shape ($N$, 1). Give the rewards and the two kinds of end that shape with `[:, None]`, and turn the results back into ($N$,) with `[:, 0]`.

# %%
lesson.check("add_advantages")

# %% [markdown]
# **Exercise.** Write `ppo_epochs`. In each epoch, `torch.randperm(N).split(size)` gives the row numbers of the minibatches, in a new random order. Select the same rows from every field. Run the actor and the critic on them, whiten the advantages, and call `clipped_policy_loss`, which returns one loss for each row. Add the two mean losses as in the formula, and take an optimiser step.
#
# The second cell below runs the trace through your two functions.

# %%
lesson.check("ppo_epochs")

# %%
actor, critic = linear(2, weight=0), linear(1, weight=1)
batch = {
    "observation": torch.tensor([[1.0], [2.0], [1.0]]),
    "action": torch.tensor([1, 0, 1]),
    "log_prob": torch.tensor([0.5, 0.5, 0.25]).log(),
    "reward": torch.ones(3),
    "next_observation": torch.tensor([[2.0], [3.0], [4.0]]),
    "terminated": torch.tensor([False, True, False]),
    "truncated": torch.tensor([False, False, True]),
}
batch = add_advantages(batch, critic, gamma=0.5, lam=0.5)
print("advantages:", batch["advantage"].tolist(), "targets:", batch["return"].tolist())

optimizer = torch.optim.SGD([*actor.parameters(), *critic.parameters()], lr=0.1)
ppo_epochs(actor, critic, optimizer, batch, epochs=1, size=3)
print("actor's bias:", actor.bias.detach().numpy().round(3))
print("critic's bias:", critic.bias.detach().numpy().round(3))

# %% [markdown]
# If row 2's advantage is 0, you treated truncation as termination. If the actor's numbers are ±0.062, the ratio was not clipped.
#
# **Exercise.** Write `train_ppo`. Make two separate networks, an actor with 2 outputs and a critic with 1, and give the parameters of both to one Adam. In each training step, set the learning rate and call your three stages in order. To log the mean total reward, divide the batch's total reward by its number of episodes. That is the number of rows that are terminated or truncated.

# %%
lesson.check("train_ppo")

# %%
curve = lesson.build(train_ppo)
plot_build(curve, lesson.train("cartpole-ppo"), "return")

# %% [markdown]
# Both reach the goal again. Each of the library's training steps holds fewer actions than the build's, so it takes more of them. It plays many copies of the environment at once, which makes it quicker. It also uses gradient clipping. Apart from that, the update is the same: a test of the library checks that its gradient equals the build's on the same batch. [The results](../docs/results.md#The-builds) have measurements of all the builds.
#
# ## Summary
#
# - The RL loops of this course have four parts. Collect experience with no gradient. Give each action a weight or an advantage. Compute the log-probabilities again with a gradient. Take an optimiser step.
# - Returns and advantages never pass from one episode into another.
# - Old log-probabilities, advantages and the critic's targets are constants.
# - A wrong loop often raises no error. Check the shapes, and compare one update with a small trace before you train.
#
# ## Questions
#
# <details><summary>1. Redo the REINFORCE trace with γ = 1. What are the returns, the weights and the new logits?</summary>
#
# The returns are 3, 2, 1 and 1, with the mean 1.75 and the standard deviation 0.829. The weights are +1.508, +0.302, −0.905 and −0.905. The derivative for the logit of "right" is −0.452, so the logits become −0.045 and +0.045.
# </details>
#
# <details><summary>2. Why does PPO store the old log-probabilities, when REINFORCE does not?</summary>
#
# REINFORCE takes one step on each batch, so the policy that it updates is still the one that played. PPO takes many. After the first, it needs the stored numbers to know how far the policy has moved.
# </details>
#
# <details><summary>3. Your values have the shape (256, 1) and your targets (256,). What is the shape of their difference?</summary>
#
# It is (256, 256). PyTorch broadcasts the two tensors, which means that it subtracts every target from every value. The mean of the squares is still one number, so no error appears. The critic then learns to predict the mean target for every state.
# </details>
#
# <details><summary>4. In the REINFORCE trace, the loss itself is exactly 0. Why does the policy still change?</summary>
#
# All four log-probabilities are equal, and whitened weights add up to 0, so the loss is 0. But the optimiser uses the gradient of the loss, which is not 0. The value of this loss does not measure how good the policy is. Watch the total reward instead.
# </details>
#
# ## Reading
#
# - Williams, *Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement Learning* (1992).
# - Schulman et al., *Proximal Policy Optimization Algorithms* (2017).
# - Huang et al., *The 37 Implementation Details of Proximal Policy Optimization* (2022).
#
# That is the end of lab v0.1. `pytest labs/v0_1` shows your scorecard.
#
# Next: [a language model as a policy](v0_2_1_language_models.ipynb).
