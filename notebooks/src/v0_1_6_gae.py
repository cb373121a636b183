# %% [markdown]
# # Lab v0.1, lesson 6: generalised advantage estimation
#
# We have two ways to estimate an advantage with a critic. The return minus the value, $G_t - V(s_t)$, gives an unbiased gradient, but it contains the randomness of every later step. The TD error contains the randomness of only one step, but it is biased when the critic is wrong. On CartPole, that bias made learning slow.
#
# The choice matters more as episodes get longer, and a language model's reply may have thousands of steps.
#
# **Can we choose a point between these two estimates?** You need [the lesson on baselines](v0_1_5_baselines.ipynb). Allow about 45 minutes.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.advantages import gae
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Both estimates use some real rewards, and let the critic predict the rest. The TD error uses one real reward. The return uses all of them. We could also use two, or three.
#
# ![Four estimates of one advantage. Each uses one more real reward before the critic predicts the rest. GAE is a weighted mean of them all.](diagrams/gae_k_steps.svg)
#
# Each further reward adds noise, and makes the estimate depend less on the critic. No number of rewards is best in every task. **Generalised advantage estimation (GAE)** takes a weighted mean of all these estimates. One setting, $\lambda$ (lambda), moves the weight from the short ones to the long ones.
#
# ## The derivation
#
# In this lesson, $V$ is the critic's output, which may be wrong. The value after a terminal step is 0.
#
# **1. One step.** The TD error of step $t$ is
#
# $$\delta_t = r_t + \gamma V(s_{t+1}) - V(s_t).$$
#
# Before the step, the critic predicted the return $V(s_t)$. After it, the prediction is $r_t + \gamma V(s_{t+1})$, so $\delta_t$ says how much this step changed the prediction.
#
# If the critic is exact, the expectation of $r_t + \gamma V(s_{t+1})$ for a given action is $Q(s_t, a_t)$, by the Bellman backup. The expectation of $\delta_t$ is then $Q - V$, the true advantage.
#
# **2. Several steps.** The **k-step advantage** uses $k$ real rewards, and then the critic:
#
# $$A_t^{(k)} = r_t + \gamma\, r_{t+1} + \dots + \gamma^{k-1} r_{t+k-1} + \gamma^k V(s_{t+k}) - V(s_t).$$
#
# For $k = 1$, it is the TD error. Once $k$ reaches the end of the episode, it is $G_t - V(s_t)$, and a larger $k$ changes nothing.
#
# **3. It is a sum of TD errors.** Add the next step's TD error, discounted once:
#
# $$\delta_t + \gamma\, \delta_{t+1} = \big(r_t + \gamma V(s_{t+1}) - V(s_t)\big) + \big(\gamma\, r_{t+1} + \gamma^2 V(s_{t+2}) - \gamma V(s_{t+1})\big).$$
#
# The term $\gamma V(s_{t+1})$ appears once with each sign, so it cancels. What remains is $A_t^{(2)}$. Each further TD error cancels the last value in the same way, and adds one reward and a later value. Therefore
#
# $$A_t^{(k)} = \delta_t + \gamma\, \delta_{t+1} + \dots + \gamma^{k-1} \delta_{t+k-1}.$$
#
# **4. Choose the weights.** Take a $\lambda$ that is at least 0 and below 1. We want each estimate to have $\lambda$ times the weight of the one before it. Let $S = 1 + \lambda + \lambda^2 + \dots$ Then $S = 1 + \lambda S$, so $S = 1 / (1 - \lambda)$. The weights therefore sum to 1 if we multiply them by $1 - \lambda$:
#
# $$A_t = (1 - \lambda)\big(A_t^{(1)} + \lambda A_t^{(2)} + \lambda^2 A_t^{(3)} + \dots\big).$$
#
# **5. Collect each TD error.** By step 3, $\delta_t$ is in every estimate, so its total weight is 1. The term $\gamma\, \delta_{t+1}$ is in all but the first, so its total weight is $(1 - \lambda)(\lambda + \lambda^2 + \dots) = \lambda$. The term $\gamma^2 \delta_{t+2}$ is in all but the first two, which gives $\lambda^2$. So
#
# $$A_t = \delta_t + \gamma\lambda\, \delta_{t+1} + (\gamma\lambda)^2\, \delta_{t+2} + \dots$$
#
# The sum stops at the end of the episode. In this form, we may also set $\lambda = 1$.
#
# **6. Compute it backwards.** Take the factor $\gamma\lambda$ out of all terms but the first. What is left of them is $\delta_{t+1} + \gamma\lambda\, \delta_{t+2} + \dots$, which is $A_{t+1}$. So the whole method is
#
# $$\delta_t = r_t + \gamma V(s_{t+1}) - V(s_t), \qquad A_t = \delta_t + \gamma\lambda\, A_{t+1},$$
#
# with $A = 0$ after the last step. This is the same loop as for the return, with $\delta_t$ in place of $r_t$ and $\gamma\lambda$ in place of $\gamma$.
#
# With $\lambda = 0$, it gives the TD error. With $\lambda = 1$, it gives $G_t - V(s_t)$, by step 3.
#
# **7. The critic's target.** $A_t$ estimates the return minus $V(s_t)$, so $A_t + V(s_t)$ estimates the return. This is the **λ-return**, and we use it as the critic's target. Code usually calls it `returns`.
#
# ## An example
#
# An episode has three steps, and only the last pays. The critic's values are 0.5, 0.3 and 0.8. Take $\gamma = 1$ and $\lambda = 0.5$. Compute the TD errors first, and then fill in the advantages from the last row to the first.
#
# | Step | $r_t$ | $V(s_t)$ | $V(s_{t+1})$ | $\delta_t$ | $A_t$ | Critic's target |
# |---|---|---|---|---|---|---|
# | 0 | 0 | 0.5 | 0.3 | −0.2 | −0.2 + 0.5 × 0.6 = 0.1 | 0.6 |
# | 1 | 0 | 0.3 | 0.8 | 0.5 | 0.5 + 0.5 × 0.2 = 0.6 | 0.9 |
# | 2 | 1 | 0.8 | 0 | 0.2 | 0.2 | 1 |
#
# Look at step 0. The critic's prediction fell after that action, so with $\lambda = 0$ its advantage is −0.2. But the episode succeeded, so with $\lambda = 1$ its advantage is $1 - 0.5 = 0.5$. GAE gives 0.1, which is between the two.
#
# We can check that with the weights from step 4 of the derivation. The one-step, two-step and three-step advantages are −0.2, 0.3 and 0.5. The first two have the weights 0.5 and 0.25. All longer estimates equal the third, so it gets the remaining 0.25. The weighted mean is $-0.1 + 0.075 + 0.125 = 0.1$.
#
# ## Where episodes end
#
# The critic can predict the rewards that we have not seen, so we no longer need whole episodes. We can play a fixed number of steps in several copies of the environment. We keep them in tables, with a row for each step and a column for each copy. When an episode ends, its copy starts a new one.
#
# One column may hold the end of one episode and the start of the next. The state that a step led to is then not the state in the next row. For that reason, its value comes in a table of its own, `next_values`. There are four cases:
#
# | At step $t$ | Use $V(s_{t+1})$ in $\delta_t$? | Add $\gamma\lambda A_{t+1}$? |
# |---|---|---|
# | the episode continues | yes | yes |
# | it is terminated | no: no reward can follow | no: the next row is another episode |
# | it is truncated | yes: only the time limit stopped it | no: the next row is another episode |
# | it continues, but the table ends | yes | no: there is no next row |
#
# **Exercise.** Write `gae` in [labs/v0_1/gae.py](../labs/v0_1/gae.py). Its `lam` is $\lambda$. On bool tensors, `~` means *not* and `|` means *or*. Multiplying by a bool tensor treats it as 0 or 1.

# %%
lesson.check("gae")

# %% [markdown]
# The next cell repeats the example. It then takes an episode of 20 steps, with one reward of 1 at the end. The critic is untrained and predicts 0 everywhere, and $\gamma = 0.99$.
#
# **Predict.** With λ = 0, which of the 20 steps get a positive advantage?


# %%
def episode_gae(rewards, values, gamma, lam):
    """GAE where each column is one whole episode that terminates in the last row."""
    terminated = torch.zeros_like(rewards, dtype=torch.bool)
    terminated[-1] = True
    next_values = torch.cat([values[1:], torch.zeros_like(values[:1])])
    return gae(rewards, values, next_values, terminated, torch.zeros_like(terminated), gamma, lam)


rewards, values = torch.tensor([[0.0], [0.0], [1.0]]), torch.tensor([[0.5], [0.3], [0.8]])
for lam in (0.0, 0.5, 1.0):
    print(f"λ = {lam}:", *(f"{a:+.2f}" for a in episode_gae(rewards, values, 1.0, lam)[:, 0]))

rewards, values = torch.zeros(20, 1), torch.zeros(20, 1)
rewards[-1] = 1.0
axes = panels(width=6)
for lam in (0.0, 0.5, 0.9, 1.0):
    axes.plot(range(20), episode_gae(rewards, values, 0.99, lam), marker=".", label=f"λ = {lam}")
axes.set(xlabel="step", ylabel="advantage", xticks=[0, 5, 10, 15, 19])
axes.legend()
plt.show()

# %% [markdown]
# With λ = 0, only the last action gets credit for the reward, that is, a positive advantage. The earlier ones get none until the critic has learned. With λ = 1, all of them get credit, whether or not they helped.
#
# In between, the credit shrinks by the factor $\gamma\lambda$ for each step backwards. Like $S$ in the derivation, the sum $1 + \gamma\lambda + (\gamma\lambda)^2 + \dots$ is $1 / (1 - \gamma\lambda)$. This is a rough measure of how many earlier steps get credit for a reward. For λ = 0.9, it is about 9.
#
# ## Measuring bias and variance
#
# We build a task in which we know the true advantage. An episode has ten steps, and $\gamma = 1$. Only the first action matters. If it is good, the last step pays 1, and otherwise it pays 0. The policy chooses the good action half of the time. The first state's value is therefore 0.5, and the good action's true advantage is $1 - 0.5 = 0.5$.
#
# Every step also pays a random amount, with the mean 0 and the standard deviation 0.15. We play 20,000 episodes that start with the good action, and estimate its advantage from each. We compare three critics, which all know the first state's value:
#
# - The *exact* critic predicts 1 in all the later states, because they show that the good action was taken.
# - The *partly trained* critic's prediction rises evenly from 0.5 towards 1. It recognises a success only as the end comes near.
# - The *untrained* critic predicts 0.5 everywhere.
#
# The bias is the mean estimate minus 0.5. To combine both kinds of error, we use the **mean squared error**: the mean of the squared distance from the truth. It equals the squared bias plus the variance.
#
# **Predict.** For each critic, which λ gives the smallest mean squared error?

# %%
torch.manual_seed(0)
rewards = 0.15 * torch.randn(10, 20_000)
rewards[-1] += 1
CRITICS = {
    "exact": torch.tensor([0.5] + [1.0] * 9),
    "partly trained": 0.5 + 0.05 * torch.arange(10),
    "untrained": torch.full((10,), 0.5),
}
lams = [step / 50 for step in range(51)]

plots = panels(3, width=3.6)
for label, critic in CRITICS.items():
    values = critic[:, None].expand_as(rewards)
    errors = torch.stack([episode_gae(rewards, values, 1.0, lam)[0] for lam in lams]) - 0.5
    squared = errors.square().mean(dim=1)
    print(f"{label:>14}: least error {squared.min():.3f}, at λ = {lams[squared.argmin()]}")
    for axes, curve in zip(plots, (errors.mean(dim=1), errors.var(dim=1), squared), strict=True):
        axes.plot(lams, curve, label=label)
for axes, name in zip(plots, ("bias", "variance", "mean squared error"), strict=True):
    axes.set(xlabel="λ", ylabel=name)
plots[1].legend()
plt.show()

# %% [markdown]
# The left plot shows that the exact critic has no bias at any λ. The other two underestimate the advantage, and their bias reaches 0 only at λ = 1. In the middle plot, the variance grows tenfold from λ = 0 to λ = 1. The three curves coincide there, because in this task all the noise comes from the rewards.
#
# The right plot combines the two. With the exact critic, λ = 0 is best. With the others, the best λ is between the two ends, and it is higher for the worse critic. This is the bias–variance trade-off of [the lesson on Q-learning](v0_1_3_q_learning.ipynb), and λ sets how much bias we accept to get less variance.
#
# **What this does not show.** We chose the critics and the noise, and measured one estimate, not the speed of learning. A larger batch reduces the variance of the gradient but not its bias, so it favours a larger λ. On its own cart-pole task, the GAE paper got the best results with λ from 0.92 to 0.99.
#
# ## What breaks
#
# A common bug is to treat both kinds of episode end alike. Take a CartPole policy that never drops the pole. Every step pays 1, so with $\gamma = 0.99$ each state's value is $1 + 0.99 + 0.99^2 + \dots = 1 / (1 - 0.99) = 100$. The critic knows that. Every TD error is $1 + 0.99 \times 100 - 100 = 0$, so every advantage should be 0.
#
# **Predict.** The time limit stops the episode at step 500. What advantage does the last action get if we treat that as a termination?

# %%
rewards, values = torch.ones(500, 1), torch.full((500, 1), 100.0)
never, last = torch.zeros(500, 1, dtype=torch.bool), torch.arange(500)[:, None] == 499
for label, ends in {"truncated": (never, last), "terminated": (last, never)}.items():
    advantages = gae(rewards, values, values, *ends, 0.99, 0.9)[:, 0]
    print(f"As {label:>10}, the last five:", *(f"{a:6.1f}" for a in advantages[-5:]))

# %% [markdown]
# The last action gets $1 + 0 - 100 = -99$, and GAE passes much of that to the actions before it. None of them was a mistake. The critic's targets are wrong by the same amounts. The state does not include the step's number, so the critic cannot learn to expect this end.
#
# In CartPole, only good episodes reach the time limit, so this bug has no effect at the start of training, and appears when the agent has become good.
#
# ## Summary
#
# - A k-step advantage uses k real rewards, and then the critic. It is a discounted sum of k TD errors.
# - GAE is a weighted mean of all k-step advantages. It is computed backwards, by $A_t = \delta_t + \gamma\lambda A_{t+1}$.
# - A small λ has little variance, but is biased when the critic is wrong. With λ = 1 and whole episodes, the critic adds no bias.
# - A truncated step keeps the next state's value, and a terminated step does not. Neither takes anything from the next episode.
#
# ## Questions
#
# <details><summary>1. Redo the example with a last reward of 0. What are the three advantages?</summary>
#
# The TD errors are −0.2, 0.5 and −0.8. So $A_2 = -0.8$, $A_1 = 0.5 - 0.4 = 0.1$, and $A_0 = -0.2 + 0.05 = -0.15$. The episode failed, but step 1 still has a positive advantage, because the critic judged that it improved the situation.
# </details>
#
# <details><summary>2. A reply has 500 tokens, and its only reward comes at the end. With γ = 1 and λ = 0.95, how much of that reward is in the first token's advantage?</summary>
#
# The factor is $0.95^{499}$, which is less than $10^{-11}$. The first token's advantage therefore depends almost only on the critic. If the critic is poor, the early tokens learn nothing useful.
# </details>
#
# <details><summary>3. γ and λ appear as a product. Why do we need both?</summary>
#
# $\gamma$ is also inside $\delta_t$, and it defines what the critic predicts. Lowering it makes distant rewards matter less, even with an exact critic. Lowering $\lambda$ only replaces real rewards with the critic's predictions of them. With an exact critic, that adds no bias.
# </details>
#
# ## Reading
#
# - Schulman et al., *High-Dimensional Continuous Control Using Generalized Advantage Estimation* (2015).
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), chapters 7 and 12, on returns of several steps and the λ-return.
#
# Next: [trust regions](v0_1_7_trust_regions.ipynb).
