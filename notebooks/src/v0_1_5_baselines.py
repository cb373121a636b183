# %% [markdown]
# # Lab v0.1, lesson 5: baselines
#
# In CartPole every return is positive, so REINFORCE makes every sampled action more likely, even one that made the pole fall. It learns only because good actions get slightly larger weights than bad ones. That small difference is hard to detect in a small batch.
#
# A language model has the same problem. A reward of 0.9 for a reply says little, unless we know whether such a prompt usually earns 0.5 or 0.95.
#
# **Can we lower the noise of the policy gradient without changing its expectation?** You need [the lesson on policy gradients](v0_1_4_policy_gradients.ipynb), and the TD target from [the lesson on Q-learning](v0_1_3_q_learning.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.classic.experience import make_envs, play_episodes
from agentrl_lab.classic.reinforce import ReinforceSettings, actor_gradient
from agentrl_lab.classic.trainer import load_agent
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Compare each return with the return that was to be expected. Subtract a number $b$ from every weight, so that the weight becomes $G_t - b$. This number is a **baseline**. An action that did better than the baseline becomes more likely, and one that did worse becomes less likely.
#
# ![Two actions pay 12 and 10. Without a baseline, each sample makes its own action more likely, so the two disagree. With the baseline 11, both samples favour the better action.](diagrams/baseline_two_samples.svg)
#
# ## An example
#
# Take one state with two actions. Left always pays 12, and right always pays 10. Each has the probability 0.5. We estimate the gradient for the logit of "left" from a single sample.
#
# As in the last lesson, the derivative of the log-probability with respect to that logit is +0.5 if the agent went left, and −0.5 if it went right. The estimate is the weight times that derivative.
#
# | Baseline $b$ | Estimate after left | Estimate after right | Expectation | Variance |
# |---|---|---|---|---|
# | 0 | 12 × 0.5 = 6 | 10 × −0.5 = −5 | 0.5 | 30.25 |
# | 10 | 2 × 0.5 = 1 | 0 × −0.5 = 0 | 0.5 | 0.25 |
# | 11 | 1 × 0.5 = 0.5 | −1 × −0.5 = 0.5 | 0.5 | 0 |
# | 20 | −8 × 0.5 = −4 | −10 × −0.5 = 5 | 0.5 | 20.25 |
#
# The expectation is 0.5 in every row. But without a baseline, half of the samples point the wrong way, and each is 5.5 away from the truth. The standard error of a mean of $n$ samples is then $5.5 / \sqrt{n}$, so we need 121 samples to reduce it to the size of the gradient itself. With $b = 11$, one sample gives the exact answer.
#
# ## The proof that a baseline adds no bias
#
# The baseline may be different in each state, so we write $b(s)$. It must not depend on the action.
#
# **1. Split the estimator.** The expectation of a difference is the difference of the expectations:
#
# $$\mathbb{E}\Big[\sum_t \big(G_t - b(s_t)\big) \nabla \log \pi_\theta(a_t \mid s_t)\Big] = \mathbb{E}\Big[\sum_t G_t \nabla \log \pi_\theta(a_t \mid s_t)\Big] - \sum_t \mathbb{E}\big[b(s_t)\, \nabla \log \pi_\theta(a_t \mid s_t)\big].$$
#
# The first term on the right is the policy gradient $\nabla J$. We must show that each of the other terms is 0.
#
# **2. Write one of them as a sum.** Let $d_t(s)$ be the probability that the agent is in state $s$ at step $t$. It then draws the action from its policy, so the term of step $t$ is
#
# $$\sum_s d_t(s) \sum_a \pi_\theta(a \mid s)\, b(s)\, \nabla \log \pi_\theta(a \mid s).$$
#
# **3. Move the baseline out of the inner sum.** This is allowed only because $b(s)$ is the same for every action:
#
# $$\sum_s d_t(s)\, b(s) \sum_a \pi_\theta(a \mid s)\, \nabla \log \pi_\theta(a \mid s).$$
#
# **4. The inner sum is zero.** This is [the zero-mean identity](v0_1_4_policy_gradients.ipynb): the probabilities sum to 1, and a constant has no gradient.
#
# The estimator's expectation is $\nabla J$, for any baseline. The proof never assumed that the baseline is accurate. A bad baseline can raise the variance, but it cannot add bias.
#
# ## Which baseline is best?
#
# Take one state and one parameter. Write $u$ for the derivative of the sampled action's log-probability, so that the estimate is $(G - b)\,u$. Any quantity $x$ with the expectation $\mu$ has the variance $\mathbb{E}[(x - \mu)^2] = \mathbb{E}[x^2] - 2\mu\, \mathbb{E}[x] + \mu^2 = \mathbb{E}[x^2] - \mu^2$. We have just proved that our estimate's $\mu$ does not depend on $b$, so we minimise the expectation of its square:
#
# $$\mathbb{E}\big[(G - b)^2 u^2\big] = \mathbb{E}[G^2 u^2] - 2b\, \mathbb{E}[G u^2] + b^2\, \mathbb{E}[u^2].$$
#
# This is a parabola in $b$. Its derivative, $-2\,\mathbb{E}[G u^2] + 2b\, \mathbb{E}[u^2]$, is zero at
#
# $$b = \frac{\mathbb{E}[G u^2]}{\mathbb{E}[u^2]}.$$
#
# In words, the best baseline is a mean of the returns, weighted by $u^2$. Computing $u^2$ for every step and parameter is expensive, so nearly everyone uses the plain expected return from the state. That is the state's value, $V(s)$.
#
# **Predict.** Suppose that the policy of the example now goes left 80% of the time, so that $V = 11.6$. How much of the variance does the baseline $V$ remove? Can a baseline be worse than none?

# %%
REWARDS, PROBS = np.array([12.0, 10.0]), np.array([0.8, 0.2])
DERIVATIVES = np.array([1.0, 0.0]) - PROBS[0]  # u, after left and after right


def mean_and_variance(baseline):
    """The exact expectation and variance of an estimate from one sample."""
    estimates = (REWARDS - baseline) * DERIVATIVES
    mean = PROBS @ estimates
    return mean, PROBS @ (estimates - mean) ** 2


best = PROBS @ (REWARDS * DERIVATIVES**2) / (PROBS @ DERIVATIVES**2)
for label, baseline in [("none", 0), ("the value", PROBS @ REWARDS), ("the best", best)]:
    mean, variance = mean_and_variance(baseline)
    print(f"{label:>9}: b = {baseline:4.1f}, expectation {mean:.2f}, variance {variance:5.2f}")

baselines = np.linspace(0, 25, 101)
means, variances = zip(*map(mean_and_variance, baselines), strict=True)
left, right = panels(2)
left.plot(baselines, means)
left.set(xlabel="baseline", ylabel="expectation", ylim=(0, 0.6))
right.plot(baselines, variances)
right.axvline(PROBS @ REWARDS, color="black", linestyle=":")
right.set(xlabel="baseline (dotted: the value)", ylabel="variance")
plt.show()

# %% [markdown]
# The expectation is 0.32 for every baseline. The value is not quite the best baseline, but it removes 99% of the variance. A baseline above 20.8 is worse than none.
#
# ## The advantage
#
# With the baseline $V(s_t)$, an action's weight is $G_t - V(s_t)$. The expected return after action $a$ in state $s$ is $Q(s, a)$. So the expected weight of that action is
#
# $$A(s, a) = Q(s, a) - V(s).$$
#
# This is the action's **advantage**: how much more return it gives than the policy's average action in that state. In the first example, $V = 11$, and the advantages are +1 and −1. Since $V$ is the policy's mean of $Q$, the policy's mean advantage in any state is 0.
#
# We do not know the true advantage, and $G_t - V(s_t)$ is only an estimate of it. Code and papers call any such estimate "the advantage" too. We do not know $V$ either. The next two sections give two ways to estimate it.
#
# ## The batch's mean as a baseline
#
# The cheapest estimate ignores the state, and uses the mean of all the returns in the batch. It is usual to divide by their standard deviation as well:
#
# $$w_t = \frac{G_t - \text{mean}(G)}{\text{std}(G)}.$$
#
# The two operations together are **whitening**. The returns 12, 10, 10 and 8 have the mean 10. Their differences from it are 2, 0, 0 and −2, so the standard deviation is $\sqrt{8 / 4} = 1.41$. The weights are 1.41, 0, 0 and −1.41. Returns that are 100 times as large give the same weights, so one learning rate can serve tasks with different scales of reward.
#
# Whitening does not fully meet the proof's condition, because the mean and the deviation include the action's own return. In a large batch, one action has little effect on them, and the bias is small. [A later lesson](v0_3_4_estimators.ipynb) studies small batches.
#
# One case needs care. When all the values are equal, the deviation is 0. Adding a tiny constant to the divisor is not enough. In floating-point arithmetic, the mean of equal numbers can be slightly wrong, and a rounding error divided by a tiny number is a large weight with no meaning. Comparing the deviation with 0 fails for the same reason. Test whether the values themselves are all equal.
#
# **Exercise.** Write `whiten` in [labs/v0_1/whiten.py](../labs/v0_1/whiten.py). By default, PyTorch's `std` divides by $n - 1$. Use `std(correction=0)` to divide by $n$, as in the example.

# %%
lesson.check("whiten")

# %% [markdown]
# ## A learned baseline
#
# One mean for all states is inaccurate. Suppose that the batch's mean return is 40, and the pole is already falling. A good push gives the return 8, and a bad push gives 4. Both get a large negative weight, −32 or −36, which mostly describes the state. With this state's own value, 6, the weights are +2 and −2.
#
# We can learn $V(s)$ with a second network, the **critic**. The policy is then called the **actor**. The critic has its own parameters $\phi$ (phi). It learns to bring its output $V_\phi(s_t)$ close to a target $\hat G_t$, by minimising the squared error. The number with the least expected squared error is the target's expectation: put $u = 1$ into the formula for the best baseline. As a result, if the target is the return, the critic learns the value.
#
# ![The state goes to the actor and to the critic. The target minus the critic's value is the advantage. It is a constant weight in the actor's loss, and its square is the critic's loss.](diagrams/baseline_actor_critic.svg)
#
# One loss trains both networks. The number $c$ sets the weight of the critic's part:
#
# $$L = -\frac{1}{N} \sum_t A_t \log \pi_\theta(a_t \mid s_t) + \frac{c}{N} \sum_t \big(V_\phi(s_t) - \hat G_t\big)^2, \qquad A_t = \hat G_t - V_\phi(s_t).$$
#
# There are two usual targets.
#
# - The return, $\hat G_t = G_t$. This is *REINFORCE with a baseline*. The proof applies, so a wrong critic adds no bias.
# - The TD target, $\hat G_t = r_t + \gamma V_\phi(s_{t+1})$. This is the one-step **actor-critic** method, and $A_t$ is then the TD error. The proof does not cover $V_\phi(s_{t+1})$, because the next state depends on the action. Here a wrong critic does add bias.
#
# Two quantities must be constants, so you must detach them.
#
# - $A_t$ in the first term. Otherwise the optimiser could lower the actor's loss by changing the critic, which would make the critic's values wrong.
# - The target. A TD target is computed by the critic too. If it kept its gradient, the optimiser would also move the target towards the prediction.
#
# For example, take one step with $\log \pi_\theta = -0.7$, the value 6, the target 8, and $c = 0.5$. The advantage is 2. The loss is $-2 \times (-0.7) + 0.5 \times (6 - 8)^2 = 3.4$. Its derivative is −2 for the log-probability, and $0.5 \times 2 \times (6 - 8) = -2$ for the value. The optimiser moves against the derivative, so both rise.
#
# **Exercise.** Write `actor_critic_loss` in [labs/v0_1/actor_critic_loss.py](../labs/v0_1/actor_critic_loss.py). Its `value_coef` is $c$, and it can call `reinforce_loss`.

# %%
lesson.check("actor_critic_loss")

# %% [markdown]
# ## Measuring the noise
#
# We now have four ways to weight an action. The setting `algo.estimator` chooses one.
#
# | Estimator | Weight of an action |
# |---|---|
# | `returns` | $G_t$ |
# | `whitened` | $(G_t - \text{mean}) / \text{std}$ |
# | `baseline` | $G_t - V_\phi(s_t)$ |
# | `actor_critic` | $r_t + \gamma V_\phi(s_{t+1}) - V_\phi(s_t)$ |
#
# To compare them, we train an actor and a critic on CartPole for a short time, and then stop changing them. We play 200 batches of four episodes, and compute the actor's gradient from each batch in all four ways. An estimator with little noise gives nearly the same gradient from every batch.
#
# We add up the variances of all the gradient's entries. The estimators also differ in scale, which does not matter, because we can choose the learning rate. To compare them, we divide the variance by the *signal*: the sum of the squared entries of the mean gradient, which is its squared length.
#
# **Predict.** Rank the four from the most noise to the least.

# %%
ESTIMATORS = ["returns", "whitened", "baseline", "actor_critic"]
agent = load_agent(lesson.train("cartpole-reinforce", {"algo.estimator": "baseline", "steps": 25}))
episodes = play_episodes(make_envs("CartPole-v1", lesson.size(800, quick=12)), agent, seed=0)
batches = [episodes[start : start + 4] for start in range(0, len(episodes), 4)]

noise = {}
for estimator in ESTIMATORS:
    settings = ReinforceSettings(estimator=estimator)
    gradients = torch.stack([actor_gradient(agent, batch, settings) for batch in batches])
    variance = gradients.var(dim=0).sum().item()
    noise[estimator] = variance / gradients.mean(dim=0).square().sum().item()
    print(
        f"{estimator:>12}: variance {variance:8.4f}, relative to the signal {noise[estimator]:5.2f}"
    )

axes = panels(width=6, height=2.2)
axes.barh(ESTIMATORS[::-1], [noise[name] for name in ESTIMATORS[::-1]])
axes.set(xlabel="variance ÷ squared length of the mean gradient")
plt.show()

# %% [markdown]
# Relative to the signal, whitening removes about two thirds of the noise, and a learned baseline removes more. The TD error has by far the least noise, because it contains the randomness of one step and not of a whole episode. But this experiment measures only variance. It does not tell us whether an estimator points in the right direction.
#
# ## Training
#
# Each training step plays 16 episodes and makes one update of the actor. Where there is a critic, it gets ten more updates on the same batch, so that its values follow the changing policy. RL runs vary a lot, so we train three seeds of each estimator. This cell may take a few minutes.
#
# **Predict.** Will the estimator with the least noise learn fastest?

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
# The plot shows the training episodes, and the printed scores are for the likeliest action. Without a baseline (blue), two seeds learn well, and one is far below them. That one is the last lesson's run. With `whitened` or `baseline`, all three seeds score near 500. This suggests that a baseline makes learning more reliable, but three seeds are weak evidence, and are too few to rank those two.
#
# The one-step actor-critic has the least noise, and it learns the slowest. In CartPole every reward is 1, so the TD error can distinguish two actions only through the critic's value of the next state. At the start, the critic's values are arbitrary. This is the bias that the proof did not cover.
#
# ## What breaks
#
# The proof needs a baseline that does not depend on the action. Let us violate that condition in the small example, where left has the probability 0.8. We give each action a baseline of its own.
#
# **Predict.** Suppose that each action's baseline is that action's own expected reward, $Q(s, a)$. The variance will be 0. What will the expectation be?

# %%
for label, baseline in {
    "11.6 for both actions": [11.6, 11.6],
    "Q: 12 for left, 10 for right": [12, 10],
    "13 for left, 9 for right": [13, 9],
}.items():
    mean, variance = mean_and_variance(np.array(baseline))
    print(f"{label:>28}: expectation {mean:+.2f}, variance {variance:.2f}")

# %% [markdown]
# With $Q$ as the baseline, every weight is 0, and the agent learns nothing. The last baseline even reverses the gradient, so the agent learns the worse action. In real code, such a bias appears if the critic can see the action, for example when an index is off by one and $V(s_{t+1})$ is subtracted in place of $V(s_t)$.
#
# ## Summary
#
# - Subtracting a baseline that does not depend on the action leaves the expected gradient unchanged.
# - A baseline near the state's value usually removes much of the variance.
# - The advantage $Q(s, a) - V(s)$ says how much better an action is than the policy's average action.
# - Whitening uses the batch's mean as the baseline. A critic learns a baseline for each state.
# - A critic that is only subtracted adds no bias. A critic that replaces the later rewards adds bias when it is wrong.
#
# ## Questions
#
# <details><summary>1. Redo the first example with the rewards 3 and 1. What are the expectation and the variance with b = 0, and with b = V?</summary>
#
# With $b = 0$, the estimates are 1.5 and −0.5. Their expectation is 0.5, and their variance is 1. With $b = V = 2$, both are 0.5, and the variance is 0. The gradient is the same as with 12 and 10, because only the difference between the rewards matters.
# </details>
#
# <details><summary>2. Add 100 to every return. What happens to <code>returns</code> and to <code>whitened</code>?</summary>
#
# This is the baseline −100, so the expected gradient of `returns` stays the same, and its variance grows. `whitened` does not change at all.
# </details>
#
# <details><summary>3. Is the reward-to-go a kind of baseline?</summary>
#
# Yes. It is the total reward minus the rewards that came before the action. Those earlier rewards do not depend on the action, so they are a valid baseline. That is why the two proofs use the same identity.
# </details>
#
# ## Reading
#
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), sections 13.4 and 13.5.
# - Greensmith, Bartlett and Baxter, *Variance Reduction Techniques for Gradient Estimates in Reinforcement Learning* (2004), on the best baseline.
#
# Next: [generalised advantage estimation](v0_1_6_gae.ipynb).
