# %% [markdown]
# # Lab v0.1, lesson 3: policy gradients
#
# Q-learning kept one number for every state and action. That fails as soon as states are continuous,
# or are texts that never repeat.
#
# **Can we train a neural network to act directly, when the reward is not something we can
# differentiate?** We can, and the method is the one that trains language models. You need the basics
# of PyTorch (tensors, `backward`, an optimiser) and about an hour.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.classic.experience import make_envs, new_agent, play_episodes
from agentrl_lab.classic.pictures import draw_film
from agentrl_lab.classic.reinforce import ReinforceSettings, actor_gradient
from agentrl_lab.classic.trainer import load_agent
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()
torch.manual_seed(0)
untrained = new_agent(make_envs("CartPole-v1", 1))
draw_film(panels(5, width=1.9, height=1.5), untrained, "CartPole-v1")

# %% [markdown]
# ## CartPole
#
# A pole is hinged to a cart. The state is four numbers: the cart's position and speed, and the pole's
# angle and angular speed. The two actions push the cart left or right. Every step pays 1. The episode
# terminates when the pole leans more than 12° or the cart leaves the track, and it is truncated at
# 500 steps. So the total reward is the time survived, and 475 counts as solved. The untrained agent
# above does not last long.
#
# The policy $\pi_\theta(a \mid s)$ is a small network with weights $\theta$. It turns the state into a
# probability for each action, and the agent samples from those. The sampling is its exploration.
#
# ## The policy gradient
#
# Write $\tau$ for a whole episode, $G(\tau)$ for its total reward, and $p_\theta(\tau)$ for its probability
# under the policy. We want to raise the expected total, $J(\theta) = \sum_\tau p_\theta(\tau)\, G(\tau)$, so we
# need its gradient $\nabla J$ with respect to $\theta$.
#
# We cannot differentiate the environment, but we do not have to: $\theta$ only changes how *likely* each
# episode is. The derivative of $\log p$ is $\nabla p / p$, so $\nabla p = p\, \nabla \log p$, and
#
# $$\nabla J = \sum_\tau p_\theta(\tau)\, G(\tau)\, \nabla \log p_\theta(\tau) = \mathbb{E}\big[\,G(\tau)\, \nabla \log p_\theta(\tau)\,\big].$$
#
# $\mathbb{E}$ is the expectation: the average over episodes, which we can estimate by playing some. Two
# more steps make it usable.
#
# 1. An episode's probability is a product of the policy's choices and the environment's responses. The
#    logarithm turns that into a sum. The environment's terms do not depend on $\theta$, so only
#    $\sum_t \nabla \log \pi_\theta(a_t \mid s_t)$ is left.
# 2. An action cannot affect the rewards that came before it, so each action needs only the return $G_t$
#    from its own step on.
#
# $$\nabla J = \mathbb{E}\Big[\sum_t G_t\, \nabla \log \pi_\theta(a_t \mid s_t)\Big].$$
#
# This is **REINFORCE**: make each action that you took more likely, in proportion to the return that
# followed. The formula is exact for $\gamma = 1$. In practice $G_t$ is discounted (we use 0.99), which
# accepts a little bias for much less noise.
#
# To let PyTorch do the work, we write a loss with that gradient. It is negated because
# optimisers minimise, and averaged over steps so that its size does not grow with the batch:
#
# $$L = -\,\text{mean}_t\big(\,w_t \log \pi_\theta(a_t \mid s_t)\,\big), \qquad w_t = G_t.$$
#
# It is the cross-entropy loss of supervised learning, with the agent's own actions as the labels and a
# weight on each. The derivation treats the weights as plain numbers. `tensor.detach()` gives the same
# values with no gradient, which keeps it so when a weight comes out of another network.
#
# **Exercise.** Write [`reinforce_loss`](../labs/v0_1/reinforce_loss.py).

# %%
lesson.check("reinforce_loss")

# %% [markdown]
# ## Baselines
#
# In CartPole every return is positive, so REINFORCE pushes *every* action up, even the one that
# toppled the pole. It learns only because good actions are pushed harder, and that difference is a
# small signal on top of a large common one.
#
# We may subtract a **baseline** $b$ from the weights for free, as long as it does not depend on the
# action. Probabilities sum to 1, so the term that this adds is zero on average:
#
# $$\mathbb{E}_a\big[\,b\, \nabla \log \pi(a \mid s)\,\big] = b \sum_a \nabla \pi(a \mid s) = b\, \nabla 1 = 0.$$
#
# The return minus a baseline is called an **advantage**: how much better than expected things went.
# The cheapest baseline is the mean return of the batch, which in a large batch depends only slightly on
# any one action. Dividing by the batch's standard deviation as
# well makes the step size independent of the reward's scale. The two together are called **whitening**.
#
# It has a trap. When all the values are equal, the deviation is zero. The usual cure, adding a tiny
# constant to the divisor, is not enough: in floating point the mean of equal numbers can be slightly
# off, and a rounding error divided by a tiny number is a large, meaningless advantage. Testing
# the deviation against 0 fails for the same reason. Test the values themselves.
#
# **Exercise.** Write [`whiten`](../labs/v0_1/whiten.py).

# %%
lesson.check("whiten")

# %% [markdown]
# ## Actor and critic
#
# One mean for all states is crude. A pole that is already falling has a low return whatever you do.
# A better baseline is the state's own value $V(s)$, and we can learn it with a second network, the
# **critic**, by regression. The policy is then called the **actor**. With a target $y_t$,
#
# $$L = -\,\text{mean}\big(\underbrace{(y_t - V(s_t))}_{\text{held constant}} \log \pi(a_t \mid s_t)\big) + c\;\text{mean}\big((V(s_t) - y_t)^2\big).$$
#
# The target can be either of lesson 2's. With the return $G_t$, this is *REINFORCE with a baseline*.
# With the TD target $r_t + \gamma V(s_{t+1})$ it is **actor-critic**, and the advantage is the one-step
# **TD error**.
#
# Watch where the gradients go. If the first term could move $V$, the critic would be paid to distort
# the advantages. And a TD target is itself computed from $V$: if it could move, it would be pulled
# towards the prediction instead of the other way round.
#
# **Exercise.** Write [`actor_critic_loss`](../labs/v0_1/actor_critic_loss.py). Its `value_coef` is $c$.

# %%
lesson.check("actor_critic_loss")

# %% [markdown]
# ## Measuring the noise
#
# That makes four ways to weigh an action, which the code calls *estimators*:
#
# | Estimator | Weight of an action |
# |---|---|
# | `returns` | $G_t$ |
# | `whitened` | $(G_t - \text{mean}) / \text{deviation}$ |
# | `baseline` | $G_t - V(s_t)$ |
# | `actor_critic` | $r_t + \gamma V(s_{t+1}) - V(s_t)$ |
#
# To compare them, we train an agent with a critic part of the way and freeze it. Then we play many
# separate batches of four episodes, and compute the actor's gradient from each batch in all four ways.
# A good estimator gives nearly the same vector every time. The estimators differ in scale, which a
# learning rate would absorb, so we also divide the variance by the squared length of the mean gradient.
#
# **Predict.** Rank the four from the noisiest to the steadiest.

# %%
ESTIMATORS = ["returns", "whitened", "baseline", "actor_critic"]
agent = load_agent(lesson.train("cartpole-reinforce", {"algo.estimator": "baseline", "steps": 25}))
episodes = play_episodes(make_envs("CartPole-v1", lesson.size(800, quick=12)), agent, seed=0)
batches = [episodes[start : start + 4] for start in range(0, len(episodes), 4)]

noise = {}
for estimator in ESTIMATORS:
    settings = ReinforceSettings(estimator=estimator)
    gradients = torch.stack([actor_gradient(agent, batch, settings) for batch in batches])
    variance, signal = (
        gradients.var(dim=0).sum().item(),
        gradients.mean(dim=0).square().sum().item(),
    )
    noise[estimator] = variance / signal
    print(
        f"{estimator:>12}: variance {variance:8.4f}, relative to the signal {noise[estimator]:5.2f}"
    )

axes = panels(width=6, height=2.2)
axes.barh(ESTIMATORS[::-1], [noise[name] for name in ESTIMATORS[::-1]])
axes.set(xlabel="variance ÷ squared length of the mean gradient")
plt.show()

# %% [markdown]
# Subtracting the batch's mean removes about two thirds of the noise, and a learned baseline removes
# more. The TD error is by far the steadiest, since it holds one step's luck and not a whole episode's.
# But this measures only how much an estimator *scatters*, and not whether it points the right way.
#
# ## Training
#
# Each training step plays 16 episodes and makes one update. RL runs vary a lot, so never trust a
# single one: we train three seeds of each estimator. The printed scores come from 100 fresh episodes in
# which the agent always takes its likeliest action. (An untrained network's likeliest action is an
# arbitrary rule, so its score is luck.) The plot shows the training episodes, in which it samples. This
# cell takes two or three minutes.
#
# **Predict.** Will the steadiest gradient learn fastest?

# %%
SEEDS = range(lesson.size(3, quick=1))
runs = {
    estimator: [
        lesson.train("cartpole-reinforce", {"algo.estimator": estimator, "steps": 40, "seed": seed})
        for seed in SEEDS
    ]
    for estimator in ESTIMATORS
}
used = np.mean([sum(run.curve("env_steps")[1]) for run in runs["whitened"]])
print(f"A whitened run played {used:,.0f} environment steps on average.")
plot_runs(panels(width=7, height=3.6), runs, "return")

# %% [markdown]
# Without a baseline (blue), learning works but is less reliable: in the run shown, one seed falls far
# behind. With `whitened` or `baseline`, all three seeds score near 500. Three seeds are too few to rank those two.
#
# The surprise is actor-critic. It has the steadiest gradient, and it learns the slowest. In CartPole
# every reward is 1, so all that the TD error knows about an action comes from the critic, and the critic
# starts out knowing nothing. This is TD's bias from lesson 2. We would like its low variance without
# having to trust the critic completely.
#
# ## Questions
#
# <details><summary>1. The loss went up during training. Is something wrong?</summary>
#
# No. This loss is only a device for getting the right gradient on one batch. The data changes with the
# policy, so its value cannot be compared from step to step. Watch the return.
# </details>
#
# <details><summary>2. Add 100 to every return. What happens to each of <code>returns</code> and <code>whitened</code>?</summary>
#
# The 100 is just a badly chosen baseline, so the expected gradient of `returns` stays the same while
# its variance grows. `whitened` does not change at all.
# </details>
#
# <details><summary>3. Why not take ten gradient steps on each batch of episodes?</summary>
#
# The expectation is over episodes played by the *current* policy. After one step the batch comes from
# a policy that no longer exists, and the formula no longer holds. REINFORCE is **on-policy**: it throws
# every batch away after one use.
# </details>
#
# ## Reading
#
# - Williams, *Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement Learning* (1992).
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), chapter 13.
#
# **Next:** [lesson 4](v0_1_4_ppo.ipynb), which makes it safe to use a batch more than once.
