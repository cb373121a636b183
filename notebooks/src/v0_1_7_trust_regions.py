# %% [markdown]
# # Lab v0.1, lesson 7: trust regions
#
# REINFORCE plays a batch of episodes, makes one small update, and discards the batch. Playing is often the expensive part. For a language agent, it means generating text and running tools, so we would like to learn more from each batch.
#
# But a large update is dangerous. In supervised learning, the data stay the same after a bad update, and later updates can repair it. In RL, the damaged policy collects the next batch. If it has stopped trying the good actions, that batch cannot show that they are good.
#
# **How far may one batch move the policy?** You need [policy gradients](v0_1_4_policy_gradients.ipynb), [advantages](v0_1_5_baselines.ipynb), and the sum of TD errors from [the lesson on GAE](v0_1_6_gae.ipynb). Allow about 90 minutes.

# %%
import math
import random

import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.algos.trust_regions import categorical_kl, importance_estimate, trust_region_step
from agentrl_lab.classic.gridworld import GridWorld
from agentrl_lab.classic.pictures import draw_grid
from agentrl_lab.classic.planning import bellman_backup
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Call the policy that played the batch $\pi_{\text{old}}$, and a candidate for the next policy $\pi_\theta$. We will use the batch to predict how good the candidate is, without playing it. The prediction is reliable only for candidates that are similar to $\pi_{\text{old}}$. For that reason, we improve the prediction, but only among those candidates. They form the **trust region**.
#
# ![A step from the old policy is halved twice. The full step and the half step end outside the trust region. The quarter step ends inside it, and is accepted.](diagrams/trust_region_halving.svg)
#
# We need three things: the prediction, a measure of how much two policies differ (the "KL" in the picture), and a way to find a step that stays inside the region. A step in this sense is one change of the parameters.
#
# ## Importance sampling
#
# We want the expectation of some quantity $f(a)$ when the actions come from $\pi_\theta$. But our samples come from $\pi_{\text{old}}$. Write the expectation as a sum, and then multiply and divide each term by $\pi_{\text{old}}(a)$:
#
# $$\mathbb{E}_{a \sim \pi_\theta}[f(a)] = \sum_a \pi_\theta(a)\, f(a) = \sum_a \pi_{\text{old}}(a)\, \frac{\pi_\theta(a)}{\pi_{\text{old}}(a)}\, f(a) = \mathbb{E}_{a \sim \pi_{\text{old}}}[\rho\, f(a)].$$
#
# The subscript $a \sim \pi$ means that $a$ is drawn from $\pi$. The fraction $\rho$ (rho) is the **probability ratio**, or importance weight. Code computes it from log-probabilities:
#
# $$\rho = \frac{\pi_\theta(a)}{\pi_{\text{old}}(a)} = \exp\big(\log \pi_\theta(a) - \log \pi_{\text{old}}(a)\big).$$
#
# We multiply each old sample by its ratio, and take the mean. This is **importance sampling**. It is unbiased, provided that $\pi_{\text{old}}$ can take every action that $\pi_\theta$ can take.
#
# For example, left pays 3 and right pays 1. The old policy takes each with the probability 0.5, and the batch has one sample of each. The new policy goes left with the probability 0.8.
#
# | Sample | Reward | $\pi_{\text{old}}$ | $\pi_\theta$ | $\rho$ | $\rho$ × reward |
# |---|---|---|---|---|---|
# | left | 3 | 0.5 | 0.8 | 1.6 | 4.8 |
# | right | 1 | 0.5 | 0.2 | 0.4 | 0.4 |
#
# The mean of the last column is 2.6. The new policy's true expected reward is $0.8 \times 3 + 0.2 \times 1 = 2.6$. The two agree exactly here, because this batch has the old policy's exact proportions. Other batches are right only on average.
#
# **The cost.** When the ratios are unequal, a few samples decide the result. To measure that, give sample $i$ the share $w_i = \rho_i / \sum_j \rho_j$. The ratios have a mean near 1, so our estimate is close to the mean of the samples, weighted by these shares. Suppose that the samples are independent, and each has the variance $\sigma^2$. A factor $w_i$ multiplies a variance by $w_i^2$, so their weighted mean has the variance $\sigma^2 \sum_i w_i^2$. A plain mean of $m$ samples has the variance $\sigma^2 / m$. These are equal when
#
# $$m = \frac{1}{\sum_i w_i^2} = \frac{\big(\sum_i \rho_i\big)^2}{\sum_i \rho_i^2}.$$
#
# This is the **effective sample size**. It equals the batch's size when all ratios are equal, and it is near 1 when one ratio is much larger than the rest. In the example, it is $2^2 / (1.6^2 + 0.4^2) = 1.47$. It is only a rough guide, because it ignores $f$, and knows nothing about actions that were never sampled.
#
# **Exercise.** Write `importance_estimate` in [labs/v0_1/importance_estimate.py](../labs/v0_1/importance_estimate.py). Its `values` are the $f(a)$. For the size, subtract the largest log-ratio from all of them before you take the exponential. That divides all ratios by the same number, and makes the largest one 1. The size stays the same, and very small ratios cannot all round to 0.

# %%
lesson.check("importance_estimate")

# %% [markdown]
# We could apply this to whole episodes. An episode's probability is a product over its steps, and the environment's factors are the same under both policies. An episode's ratio is therefore the product of its actions' ratios.
#
# **Predict.** We have 10,000 episodes from the old policy of the example. In every step, the new policy goes left with the probability 0.8. What is the effective sample size if an episode has 40 steps?

# %%
torch.manual_seed(0)
old, new = torch.tensor([0.5, 0.5]), torch.tensor([0.8, 0.2])
for length in (1, 5, 10, 20, 40):
    actions = torch.randint(2, (10_000, length))
    mean_rewards = torch.tensor([3.0, 1.0])[actions].mean(dim=1)
    log_probs, old_log_probs = new.log()[actions].sum(dim=1), old.log()[actions].sum(dim=1)
    estimate, size = importance_estimate(mean_rewards, log_probs, old_log_probs)
    print(f"{length:2} steps: estimate {estimate:.2f} (truth 2.60), effective size {size:5.0f}")

# %% [markdown]
# With 40 steps, the effective sample size is less than 1% of the 10,000 episodes, and the estimate is far from the truth. Products of many ratios are too unequal. We need a prediction that uses only one ratio for each step.
#
# ## The surrogate objective
#
# Let $J_{\text{old}}$ and $J(\theta)$ be the expected total rewards of the two policies. Let $V_{\text{old}}$ and $A_{\text{old}}$ be the old policy's true values and advantages. We take $\gamma = 1$ and episodes that end. With a discount, the same steps work with a factor $\gamma^t$ in each term.
#
# **1. Add up the TD errors.** Take any episode, with the total reward $R$. As in the lesson on GAE, each later value appears once with each sign, and the value after the last step is 0. Only the first value remains:
#
# $$\sum_t \big(r_t + V_{\text{old}}(s_{t+1}) - V_{\text{old}}(s_t)\big) = R - V_{\text{old}}(s_0).$$
#
# **2. Take the expectation over the new policy's episodes.** On the right, $R$ has the expectation $J(\theta)$. The first state does not depend on the policy, so $V_{\text{old}}(s_0)$ has the expectation $J_{\text{old}}$. On the left, a TD error's expectation for a given state and action is $A_{\text{old}}(s_t, a_t)$. So
#
# $$J(\theta) - J_{\text{old}} = \mathbb{E}_{\text{episodes of } \pi_\theta}\Big[\sum_t A_{\text{old}}(s_t, a_t)\Big].$$
#
# This is exact. The improvement is the sum of the old policy's advantages, over the states and actions of the new policy. But we have not played the new policy.
#
# **3. Use the old policy's states.** If the two policies are similar, they visit similar states, so we use the states in the batch, and keep the new policy's choice of action in each. This step is the only approximation:
#
# $$J(\theta) - J_{\text{old}} \approx \mathbb{E}_{\text{states of } \pi_{\text{old}}}\Big[\sum_t \mathbb{E}_{a \sim \pi_\theta}\big[A_{\text{old}}(s_t, a)\big]\Big].$$
#
# **4. Use the old policy's actions.** The inner expectation is over a single action, so importance sampling needs a single ratio. Now everything comes from the batch. We use its estimated advantages $A_t$, and take the mean over its $N$ steps:
#
# $$J_{\text{sur}}(\theta) = \frac{1}{N} \sum_t \rho_t A_t, \qquad \rho_t = \frac{\pi_\theta(a_t \mid s_t)}{\pi_{\text{old}}(a_t \mid s_t)}.$$
#
# This is the **surrogate objective**. "Surrogate" means substitute: we maximise it in place of $J$. Its rise, times the mean length of an episode, is the predicted improvement. In code, it is the `importance_estimate` of the advantages.
#
# **5. Check its gradient.** Only the numerator of $\rho_t$ depends on $\theta$, so the log-derivative trick gives $\nabla \rho_t = \rho_t\, \nabla \log \pi_\theta(a_t \mid s_t)$, and
#
# $$\nabla J_{\text{sur}} = \frac{1}{N} \sum_t \rho_t A_t\, \nabla \log \pi_\theta(a_t \mid s_t).$$
#
# At the old policy, every $\rho_t$ is 1, and this is exactly the policy gradient with a baseline. The surrogate therefore starts in the right direction. Further away, it has two errors. The new policy visits other states than those in the batch. And the ratios enlarge the noise in the advantages: the surrogate is highest when an action that was lucky once gets the probability 1.
#
# ## How much do two policies differ?
#
# The distance between their parameters is a poor measure. With two actions, raising one logit from 0 to 2 changes its probability from 0.5 to 0.88. Raising it from 6 to 8 changes the probability from 0.9975 to 0.9997, so we compare the probabilities themselves.
#
# The **Kullback-Leibler (KL) divergence** between two distributions $p$ and $q$ over the same actions is
#
# $$\text{KL}(p \parallel q) = \sum_a p(a) \log \frac{p(a)}{q(a)}.$$
#
# It is the expectation, under $p$, of the difference between the two log-probabilities. Its unit is called the **nat**, because the logarithm is the natural one. For the old and the new policy of our example,
#
# $$\text{KL}(\pi_{\text{old}} \parallel \pi_\theta) = 0.5 \log \frac{0.5}{0.8} + 0.5 \log \frac{0.5}{0.2} = -0.235 + 0.458 = 0.223.$$
#
# It has four properties that we need.
#
# - It is 0 when the distributions are equal, because $\log 1 = 0$.
# - It is never negative. The curve $\log x$ is never above the line $x - 1$, so $-\text{KL} = \sum p \log(q / p) \le \sum p\,(q / p - 1) = \sum q - \sum p = 0$.
# - The order matters. The other order gives $0.8 \log 1.6 + 0.2 \log 0.4 = 0.193$.
# - It grows without limit as $q(a)$ approaches 0 for an action that $p$ takes. A limit on $\text{KL}(\pi_{\text{old}} \parallel \pi_\theta)$ therefore prevents one update from removing an action that the old policy often took.
#
# An action with $p(a) = 0$ adds nothing to the sum. A distribution over a finite list of choices is called *categorical*, which gives the exercise its name.
#
# **Exercise.** Write `categorical_kl` in [labs/v0_1/categorical_kl.py](../labs/v0_1/categorical_kl.py). `torch.where(condition, a, b)` takes its entries from `a` where the condition holds, and from `b` elsewhere.

# %%
lesson.check("categorical_kl")

# %% [markdown]
# ## The whole objective
#
# A policy has one distribution in each state, so we average the KL over the batch's steps. With a limit $\kappa$ (kappa), often about 0.01, each update tries to solve this problem:
#
# $$\text{maximise } \frac{1}{N} \sum_t \rho_t A_t \quad \text{subject to} \quad \frac{1}{N} \sum_t \text{KL}\big(\pi_{\text{old}}(\cdot \mid s_t) \parallel \pi_\theta(\cdot \mid s_t)\big) \le \kappa.$$
#
# The dot stands for all the actions. This is **trust region policy optimisation (TRPO)**. Its paper writes $\delta$ for the limit, and our code writes `max_kl`.
#
# For a discount below 1, the paper proves that the error of step 3 is at most a constant times the largest KL in any state. If the exact surrogate predicts a larger improvement than this bound, $J$ is certain to rise. But the constant is so large that only tiny steps meet this condition. Also, we have only estimated advantages and a mean KL. In practice, an improvement is likely but not guaranteed.
#
# We solve the problem approximately, with a **backtracking line search**:
#
# 1. Propose a long step along the surrogate's gradient.
# 2. Compute the surrogate and the KL at the end of the step. This needs no new episodes.
# 3. Accept the step if the KL is within the limit and the surrogate has risen. Otherwise halve the step, and return to 2.
# 4. If many halvings all fail, keep the old policy.
#
# The surrogate needs its own check because a gradient describes only very small steps. A long step can pass the highest point, and end lower than it began.
#
# Full TRPO also chooses a better direction, the **natural gradient**. That is the direction in which the surrogate rises most for a given small KL. Finding it needs the second derivatives of the KL. We keep the plain gradient.
#
# ## An example
#
# Take the batch of two samples again. The old policy's value is 2, so the advantages are +1 for left and −1 for right. Both logits are 0, and the surrogate starts at 0. Let $\kappa = 0.05$.
#
# By the formula for $\nabla J_{\text{sur}}$, the gradient for the logit of left is $\frac{1}{2}\big(1 \times 0.5 + (-1) \times (-0.5)\big) = 0.5$. For the other logit, it is −0.5. With the step size 2, the full step is $(+1, -1)$.
#
# | Fraction | Logits | Probabilities | Ratios | Surrogate | KL | Result |
# |---|---|---|---|---|---|---|
# | 1 | +1, −1 | 0.881, 0.119 | 1.762, 0.238 | 0.762 | 0.434 | too far |
# | 1/2 | +0.5, −0.5 | 0.731, 0.269 | 1.462, 0.538 | 0.462 | 0.120 | too far |
# | 1/4 | +0.25, −0.25 | 0.622, 0.378 | 1.245, 0.755 | 0.245 | 0.031 | accepted |
#
# Halving a small step divides the surrogate's rise by about 2, but the KL by about 4. The KL has its minimum at the old policy, so near that policy it grows with the square of the step. A short enough step therefore meets both conditions, unless the gradient is 0.
#
# **Exercise.** Write `line_search` in [labs/v0_1/line_search.py](../labs/v0_1/line_search.py). It does items 2 to 4 of the list above, and gets the surrogate and the KL from a function that it is given.

# %%
lesson.check("line_search")

# %% [markdown]
# Now combine the three functions. To keep the code short, the policy is a table of logits, with a row for each state and a column for each action. The table is the parameters $\theta$.
#
# For the batch's steps, `table.log_softmax(dim=-1)[states, actions]` gives the log-probabilities, and `table[states].softmax(dim=-1)` gives the whole distributions. To get a gradient, compute the surrogate from `logits.clone().requires_grad_()`.
#
# **Exercise.** Write `trust_region_step` in [labs/v0_1/trust_region_step.py](../labs/v0_1/trust_region_step.py). Its tests include the example above.

# %%
lesson.check("trust_region_step")

# %% [markdown]
# ## How far is the surrogate right?
#
# We return to the slippery grid of [the lesson on MDPs](v0_1_2_mdps.ipynb). The goal pays +1, a pit pays −1, and here an episode ends after at most 30 steps. We know the grid's rules, so we can compute any policy's true $J$ with Bellman backups. We also use the exact values as the baseline, in place of a critic.

# %%
world, LIMIT = GridWorld(), 30
UNIFORM = torch.zeros(len(world.rewards), 4)
draw_grid(panels(width=3.2, height=2.4), world)


def exact_values(logits):
    """The policy's value of each state at each step: (LIMIT + 1, states)."""
    policy, values = logits.softmax(dim=-1).numpy(), [np.zeros(len(logits))]
    for _ in range(LIMIT):
        q_values = bellman_backup(values[0], world.transitions, world.rewards, 1.0)
        values.insert(0, (policy * q_values).sum(axis=1))
    return np.array(values)


def true_return(logits):
    return exact_values(logits)[0, world.start]


def play(logits, episodes, rng):
    """The states, actions and advantages of a batch. Only an episode's last step pays."""
    policy, values, steps = logits.softmax(dim=-1).tolist(), exact_values(logits).tolist(), []
    for _ in range(episodes):
        state, _ = world.reset(seed=rng.randrange(2**31))
        visited, terminated = [], False
        while not terminated and len(visited) < LIMIT:
            (action,) = rng.choices(range(4), policy[state])
            visited.append((state, action))
            state, reward, terminated, _, _ = world.step(action)
        steps += [(s, a, reward - values[t][s]) for t, (s, a) in enumerate(visited)]
    return [torch.tensor(column) for column in zip(*steps, strict=True)]


# %% [markdown]
# We start from the uniform policy, which gives all four actions the same probability. Its $J$ is −0.70. We play one batch, and take a single step with each of several limits $\kappa$. The search only halves, so a step's KL is usually well below its limit. Then we compare the improvement that the surrogate predicts with the true one. The curves are means over ten batches.
#
# **Predict.** No policy can earn more than 1, so the true improvement is at most 1.70. Can the surrogate predict more than that?


# %%
def one_step(batch, episodes, max_kl):
    """The KL that a step reached, its predicted and true gain, and its effective share."""
    states, actions, advantages = batch
    new = trust_region_step(UNIFORM, *batch, 3000.0, max_kl)
    log_probs = [table.log_softmax(dim=-1)[states, actions] for table in (new, UNIFORM)]
    surrogate, size = importance_estimate(advantages, *log_probs)
    kl = categorical_kl(UNIFORM.softmax(dim=-1), new.softmax(dim=-1))[states].mean()
    predicted = (surrogate - advantages.mean()) * len(states) / episodes
    return kl, predicted, true_return(new) - true_return(UNIFORM), size / len(states)


plots = panels(2)
for axes, episodes in zip(plots, (16, lesson.size(400, quick=20)), strict=True):
    batches = [play(UNIFORM, episodes, random.Random(s)) for s in range(lesson.size(10, quick=1))]
    limits = (0.001, 0.01, 0.05, 0.2, 1, 3, 10)
    results = [[one_step(batch, episodes, limit) for limit in limits] for batch in batches]
    kl, predicted, true, share = np.array(results, dtype=float).mean(axis=0).T
    for i in (2, -1):
        print(
            f"{episodes:3} episodes, KL {kl[i]:.2f}: predicted gain {predicted[i]:.2f},",
            f"true gain {true[i]:.2f}, effective size {share[i]:.0%} of the batch",
        )
    axes.semilogx(kl, predicted, marker="o", label="predicted by the surrogate")
    axes.semilogx(kl, true, marker="o", label="true")
    axes.set(xlabel="KL of the step", ylabel="improvement", title=f"{episodes} episodes")
plots[0].legend()
plt.show()

# %% [markdown]
# Look first at the right plot, where 400 episodes leave little noise. For short steps, the prediction and the truth agree. From a KL of about 1, the prediction is clearly too high, because the new policy visits other states than those in the batch.
#
# The left plot has 16 episodes in a batch, and a different vertical scale. Here the prediction is about three times too high even for short steps. We chose the step with the same noisy batch that now judges it, so the surrogate counts lucky actions as good ones. The error grows with the step. For the longest step, the surrogate predicts more than twice the largest improvement that is possible, and the effective sample size is only about 30% of the batch.
#
# A short step does not remove the noise. It limits how far the noise of one batch can move the policy.
#
# ## What breaks
#
# In that experiment, the longest step still had the largest true gain. But it was only one step, and its policy must collect the next batch. Now we train for 25 updates of 16 episodes each, with eight seeds. We compare a small fixed step, a large fixed step, and the same large step with a trust region. An infinite limit switches the trust region off.
#
# **Predict.** Which of the three is ahead after two updates? Which is ahead after 25?


# %%
def learn(step_size, max_kl, seed):
    """The true return before training and after each update, and the last policy."""
    rng, logits = random.Random(seed), UNIFORM
    curve = [true_return(logits)]
    for _ in range(lesson.size(25, quick=2)):
        logits = trust_region_step(logits, *play(logits, 16, rng), step_size, max_kl)
        curve.append(true_return(logits))
    return curve, logits.softmax(dim=-1)


METHODS = {
    "step size 10": (10.0, math.inf),
    "step size 3000": (3000.0, math.inf),
    "step size 3000, KL ≤ 0.05": (3000.0, 0.05),
}
for axes, (label, settings) in zip(panels(3, width=3.6), METHODS.items(), strict=True):
    runs = [learn(*settings, seed) for seed in range(lesson.size(8, quick=1))]
    curves = np.array([curve for curve, _ in runs])
    likeliest = np.mean([policy[world.start].max().item() for _, policy in runs])
    print(
        f"{label:>25}: final return {curves[:, -1].min():+.2f} to {curves[:, -1].max():+.2f},",
        f"probability of the start's likeliest action {likeliest:.2f}",
    )
    axes.plot(curves.T, color="C0", alpha=0.6)
    axes.set(xlabel="update", ylabel="true return", title=label, ylim=(-1, 1))
plt.show()

# %% [markdown]
# Each line is one seed. The small step (left) improves in every seed, but slowly.
#
# The large step (middle) is ahead after two updates. Then most seeds stop improving, several of them near a return of 0. The printed probability of 1.00 shows why. The large steps made the policy certain of whatever had worked in a few episodes. It hardly ever tries another action, so later batches cannot show that another action is better.
#
# With the trust region (right), every seed ends at about 0.9 or more. The proposed step is just as long, but the line search shortens it. The policy keeps trying other actions, and later batches can correct the errors of earlier ones.
#
# **What this does not show.** We tried only two fixed step sizes, on one small grid. A step size between them may work well too. The benefit of the trust region is that we did not have to search for one. The limit $\kappa$ is a change in probabilities, so its meaning does not depend on the scale of the rewards or of the parameters.
#
# ## Summary
#
# - Importance sampling estimates an expectation under a new policy from an old policy's samples, by weighting each with its probability ratio.
# - Unequal ratios lower the effective sample size. The ratios of whole episodes are very unequal.
# - The surrogate objective is the mean of $\rho_t A_t$. At the old policy, its gradient is the policy gradient. Far from the old policy, it is unreliable.
# - The KL divergence measures how much two distributions differ.
# - TRPO raises the surrogate while it keeps the mean KL below a limit. A line search enforces that limit.
#
# ## Questions
#
# <details><summary>1. Redo the example of importance sampling for a new policy that goes left with the probability 0.9. What are the estimate, the effective sample size and the KL?</summary>
#
# The ratios are 1.8 and 0.2. The estimate is $(5.4 + 0.2) / 2 = 2.8$. The effective sample size is $4 / (3.24 + 0.04) = 1.22$. The KL is $0.5 \log(0.5 / 0.9) + 0.5 \log(0.5 / 0.1) = 0.511$.
# </details>
#
# <details><summary>2. Multiply all the advantages in the example of the line search by 8. Which step is accepted?</summary>
#
# The full step becomes (+8, −8). The search halves it five times, and accepts (+0.25, −0.25) again. A fixed step size would have moved the logits eight times as far.
# </details>
#
# <details><summary>3. The mean KL of an update is 0.01. Can the policy still have changed greatly in some state?</summary>
#
# Yes. A state that makes up 1% of the batch can have a KL of 1, if the others do not change. A state that is not in the batch is not measured at all. A table leaves such a state unchanged, but a network may not.
# </details>
#
# <details><summary>4. Every update obeys the limit. Does the policy stay near the one that training started from?</summary>
#
# No. Each update is compared only with the policy that played its batch. Many small updates can move the policy any distance.
# </details>
#
# ## Reading
#
# - Schulman et al., *Trust Region Policy Optimization* (2015).
# - Kakade and Langford, *Approximately Optimal Approximate Reinforcement Learning* (2002), the source of the identity in step 2.
# - Owen, *Monte Carlo Theory, Methods and Examples* (2013), chapter 9, on importance sampling.
#
# Next: [PPO](v0_1_8_ppo.ipynb).
