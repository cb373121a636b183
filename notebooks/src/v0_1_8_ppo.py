# %% [markdown]
# # Lab v0.1, lesson 8: PPO
#
# A trust region lets one batch move the policy far, but not too far. TRPO enforces it with second derivatives and a line search. Both are expensive for a large network, and neither fits the usual training loop of a loss, `backward()` and an optimiser.
#
# **Can an ordinary loss keep the policy near the old one, so that we can train on each batch several times?** The answer is **proximal policy optimisation (PPO)**. "Proximal" means near. Most methods that train language models with RL use its loss.
#
# You need [GAE](v0_1_6_gae.ipynb) and [trust regions](v0_1_7_trust_regions.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.classic.experience import make_envs, new_agent
from agentrl_lab.classic.pictures import draw_film
from agentrl_lab.classic.trainer import load_agent
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# TRPO forbids a large change. PPO allows it, but removes the gain from it. An action with a positive advantage should become more likely, and one with a negative advantage less likely. Once its probability has moved far enough in that direction, the action stops contributing to the gradient.
#
# We can then make several ordinary updates on one batch. As they proceed, more actions reach their limit, and the policy changes more slowly. Playing one batch and making all its updates is one *round*.
#
# ![One round of PPO. The policy plays, and GAE computes advantages and targets. These stay fixed while an inner loop makes several updates. Then the new policy plays.](diagrams/ppo_round_loops.svg)
#
# ## The derivation
#
# **1. Start from the surrogate.** The policy $\pi_{\text{old}}$ played the batch, and $\pi_\theta$ is the policy being trained. The last lesson showed that near $\pi_{\text{old}}$, we can improve the policy by raising the mean of $\rho_t A_t$. Here $A_t$ is the advantage of step $t$, and $\rho_t$ is its probability ratio:
#
# $$\rho_t = \frac{\pi_\theta(a_t \mid s_t)}{\pi_{\text{old}}(a_t \mid s_t)} = \exp\big(\log \pi_\theta(a_t \mid s_t) - \log \pi_{\text{old}}(a_t \mid s_t)\big).$$
#
# Every ratio starts at 1. If $A_t$ is positive, the term keeps rising until the action has the probability 1. One noisy sample cannot justify that. Also, the ratio corrects only for the action. The states and the advantages still belong to the old policy.
#
# **2. Measure the distance by the ratio.** If all the ratios in a state are near 1, their logarithms are near 0, and so is the KL divergence. We therefore replace the limit on the KL with a range for each ratio, from $1 - \epsilon$ to $1 + \epsilon$. The number $\epsilon$ (epsilon) is the **clip range**, usually 0.2. It is unrelated to the ε of ε-greedy.
#
# **3. Clip the ratio.** To *clip* a number is to replace it by the nearest number within a range. For example, $\text{clip}(\rho, 0.8, 1.2)$ is 0.8 for any $\rho$ below 0.8, is 1.2 for any $\rho$ above 1.2, and is $\rho$ otherwise. Consider the term
#
# $$\text{clip}(\rho_t,\ 1 - \epsilon,\ 1 + \epsilon)\, A_t.$$
#
# Outside the range, this term is constant, so its gradient is 0. That is what we want for a good action whose ratio has risen to 1.3.
#
# **4. Keep the gradient of a change in the wrong direction.** All the actions share one network, so updates for other actions can lower a good action's ratio to 0.6. The clipped term has no gradient there either, and nothing would correct the error.
#
# PPO therefore takes the smaller of the unclipped and the clipped term. With a minus sign to make it a loss, that is
#
# $$L_t = -\min\big(\rho_t A_t,\ \ \text{clip}(\rho_t,\ 1 - \epsilon,\ 1 + \epsilon)\, A_t\big).$$
#
# The minimum is the **clipped surrogate objective**. It is never above the plain surrogate. It ignores a predicted gain from outside the range, but it counts every predicted decrease in full.
#
# **5. Read it by cases.** Multiplying by a positive advantage keeps the order of two numbers. Multiplying by a negative one reverses it, so the smaller product comes from the larger ratio. Therefore
#
# $$L_t = -A_t \min(\rho_t,\ 1 + \epsilon) \quad \text{if } A_t > 0, \qquad L_t = -A_t \max(\rho_t,\ 1 - \epsilon) \quad \text{if } A_t < 0.$$
#
# A good action has only an upper limit, and a bad action has only a lower one.
#
# **6. The gradient.** Where the limit applies, the gradient is 0. Elsewhere $L_t = -\rho_t A_t$. Since $\nabla \rho_t = \rho_t \nabla \log \pi_\theta$, the gradient there is
#
# $$\nabla L_t = -\rho_t A_t\, \nabla \log \pi_\theta(a_t \mid s_t).$$
#
# In other words, PPO is REINFORCE with the weight $\rho_t A_t$, and with the weight 0 for the actions that have moved far enough.
#
# ## An example
#
# Take $\epsilon = 0.2$, and six actions that each had the old probability 0.5. Some updates have already changed the policy.
#
# | $A_t$ | New probability | $\rho_t$ | $\rho_t A_t$ | Clipped term | Loss $L_t$ | Weight in the gradient |
# |---|---|---|---|---|---|---|
# | +2 | 0.55 | 1.1 | 2.2 | 2.2 | −2.2 | 2.2 |
# | +2 | 0.75 | 1.5 | 3 | 2.4 | −2.4 | 0 |
# | +2 | 0.3 | 0.6 | 1.2 | 1.6 | −1.2 | 1.2 |
# | −1 | 0.45 | 0.9 | −0.9 | −0.9 | 0.9 | −0.9 |
# | −1 | 0.3 | 0.6 | −0.6 | −0.8 | 0.8 | 0 |
# | −1 | 0.75 | 1.5 | −1.5 | −1.2 | 1.5 | −1.5 |
#
# Rows 1 and 4 are inside the range, so the clip has no effect. Rows 2 and 5 have moved far in the right direction, and get no gradient. Rows 3 and 6 have moved far in the wrong direction, and keep their gradient.
#
# **Exercise.** Write `clipped_policy_loss` in [labs/v0_1/clipped_policy_loss.py](../labs/v0_1/clipped_policy_loss.py). You will need `tensor.clamp(smallest, largest)` and `torch.minimum(a, b)`. The function takes a lower and an upper $\epsilon$ separately, because the training of language models often uses a wider range above than below.

# %%
lesson.check("clipped_policy_loss")

# %% [markdown]
# The next cell repeats the example, and plots the loss of one action against its ratio.
#
# **Predict.** On which side of the range is each of the two curves flat?

# %%
log_probs = torch.tensor([0.55, 0.75, 0.3, 0.45, 0.3, 0.75]).log().requires_grad_()
advantages = torch.tensor([2.0, 2.0, 2.0, -1.0, -1.0, -1.0])
losses = clipped_policy_loss(log_probs, torch.full((6,), 0.5).log(), advantages, 0.2, 0.2)
(weights,) = torch.autograd.grad(-losses.sum(), log_probs)
print("losses: ", *(f"{loss:5.1f}" for loss in losses.tolist()))
print("weights:", *(f"{weight + 0:5.1f}" for weight in weights.tolist()))

ratios = torch.linspace(0.4, 1.6, 121)
for axes, advantage in zip(panels(2, height=2.6), (1.0, -1.0), strict=True):
    losses = clipped_policy_loss(
        ratios.log(), torch.zeros(121), torch.full((121,), advantage), 0.2, 0.2
    )
    axes.axvspan(0.8, 1.2, color="0.92")
    axes.plot(ratios, losses)
    axes.set(xlabel="probability ratio", ylabel="loss", title=f"advantage {advantage:+.0f}")
plt.show()

# %% [markdown]
# Every action starts at the ratio 1, and the optimiser moves it towards a lower loss. The loss of a good action (left) stops falling once the action is 20% more likely. The loss of a bad action (right) stops falling once it is 20% less likely. The opposite sides are not flat, because of the minimum.
#
# ## The whole objective
#
# PPO's loss has two more terms. One trains the critic, by the squared error between its value $V_\phi(s_t)$ and a target $\hat G_t$.
#
# The other keeps the policy exploring. The **entropy** of the policy in a state measures how uncertain its choice is:
#
# $$H(s) = -\sum_a \pi_\theta(a \mid s) \log \pi_\theta(a \mid s).$$
#
# With two equally likely actions, it is $\log 2 = 0.693$, the highest possible. With the probabilities 0.9 and 0.1, it is $0.095 + 0.230 = 0.325$. For a certain choice, it is 0. Subtracting the entropy from the loss favours a policy that still tries several actions. This term is the **entropy bonus**.
#
# For $N$ steps, the whole loss is
#
# $$L = \frac{1}{N} \sum_t \Big[-\min\big(\rho_t A_t,\ \text{clip}(\rho_t,\ 1 - \epsilon,\ 1 + \epsilon)\, A_t\big) + c_v \big(V_\phi(s_t) - \hat G_t\big)^2 - c_e\, H(s_t)\Big].$$
#
# The numbers $c_v$ and $c_e$ weight the two extra terms. In the code they are `value_coef` and `entropy_coef`. CartPole needs no entropy bonus, so our recipe uses 0.5 and 0.
#
# For example, take the first row of the table, with the value 4, the target 6, and $c_e = 0.01$. The probabilities 0.55 and 0.45 have the entropy 0.688. That step's loss is $-2.2 + 0.5 \times 4 - 0.007 = -0.207$.
#
# ## The whole algorithm
#
# One round of PPO is `ppo_step` in [`classic/ppo.py`](../agentrl_lab/classic/ppo.py):
#
# 1. Play a fixed number of steps in each copy of the environment. Record each action's log-probability. These records are all that we need of $\pi_{\text{old}}$, so we keep no copy of the old network.
# 2. Compute the advantages $A_t$ with GAE, and the critic's targets $\hat G_t = A_t + V_\phi(s_t)$. The code calls the targets `returns`.
# 3. Shuffle the steps, and cut them into a few equal parts. Each part is a **minibatch**. Make one update on each.
# 4. Repeat part 3 a few times. One pass over the whole batch is an **epoch**.
#
# The old log-probabilities, the advantages and the targets stay fixed for the whole round. The new log-probabilities, the values and the entropies are computed again in each update, and only they carry a gradient.
#
# Most implementations add two things that keep the updates at a similar size.
#
# - They whiten the minibatch's advantages. The critic's targets are not whitened.
# - They limit the length of the gradient, which is the square root of the sum of its squared entries. A longer gradient is scaled down to the limit. With the limit 0.5, the gradient (3, 4) has the length 5, and becomes (0.3, 0.4). This is **gradient clipping**, and it is separate from the clipping of the ratio.
#
# **Exercise.** Write `ppo_update` in [labs/v0_1/ppo_update.py](../labs/v0_1/ppo_update.py), which makes one update on one minibatch. It can call `whiten` and `clipped_policy_loss`. Remember that `backward()` adds to any gradient that is already stored, so clear the old one first.

# %%
lesson.check("ppo_update")

# %% [markdown]
# ## Training
#
# Our recipe plays 24 steps in each of 32 copies, which gives a batch of at most 768 steps. (A copy uses one of its steps to start each new episode, and that step is dropped.) It then trains for 4 epochs of 2 minibatches, so it makes 8 updates in a round. It uses $\gamma = 0.98$ and $\lambda = 0.9$. Its learning rate falls to zero over the 110 rounds.
#
# For comparison, we also train with one epoch and one minibatch, which uses each batch once.
#
# **Predict.** In [the lesson on baselines](v0_1_5_baselines.ipynb), REINFORCE with whitening played about 120,000 environment steps, and its training episodes still averaged less than 475. How many steps will PPO need to reach 475?

# %%
SEEDS = range(lesson.size(3, quick=1))
ONCE = {"algo.epochs": 1, "algo.minibatches": 1}
runs = {
    label: [lesson.train("cartpole-ppo", changes | {"seed": seed}) for seed in SEEDS]
    for label, changes in {"PPO": {}, "one update a round": ONCE}.items()
}


def steps_to_solve(run):
    used = np.cumsum(run.curve("env_steps")[1])
    solved = [step for step, mean in zip(*run.curve("return"), strict=True) if mean >= 475]
    return f"{used[solved[0] - 1]:,}" if solved else "never"


for label, group in runs.items():
    print(f"{label}: environment steps until 475:", " / ".join(map(steps_to_solve, group)))
plot_runs(panels(width=6), runs, "return")

# %% [markdown]
# Each line is one seed, and shows the mean of its last 20 episodes. One training step in the plot is one round. The lines rise later than the policy improves, because an episode counts only when it ends, and an episode of 500 steps takes 21 rounds of 24.
#
# PPO reaches 475 in all three seeds, after about 35,000 to 50,000 environment steps, and then stays at 500. That is less than half of what REINFORCE played. With one update a round, the same amount of play teaches less. Those runs rise more slowly, and their training episodes do not stay at 500.
#
# The two groups differ only in how they use each batch. The comparison with REINFORCE is less exact, because PPO also has GAE, smaller batches and another learning rate.
#
# Here is one episode before training and one after, from the same start. The numbers are the steps.

# %%
torch.manual_seed(0)
for agent in (new_agent(make_envs("CartPole-v1", 1)), load_agent(runs["PPO"][0])):
    draw_film(panels(5, width=1.9, height=1.5), agent, "CartPole-v1")

# %% [markdown]
# ## What breaks
#
# We now remove the clip, by setting its range to a million. Everything else stays as in the recipe. The middle plot shows an estimate of the KL divergence between the policies before and after each round, on a logarithmic scale. The right plot shows the entropy.
#
# **Predict.** Will learning be faster, now that the updates have no limit?

# %%
compared = {
    "PPO": runs["PPO"],
    "no clip": [lesson.train("cartpole-ppo", {"algo.clip": 1e6, "seed": seed}) for seed in SEEDS],
}
left, middle, right = panels(3, width=3.7)
plot_runs(left, compared, "return")
plot_runs(middle, compared, "kl")
plot_runs(right, compared, "entropy")
middle.get_legend().remove()
left.get_legend().remove()
middle.set_yscale("symlog", linthresh=1e-3)

# %% [markdown]
# Without the clip, the KL of the early rounds is tens or hundreds of times as large. The entropy falls quickly: a few small batches have made the policy almost certain. The return rises and falls repeatedly, and stays far below that of PPO for most of the run.
#
# A seed can still recover near the end, when the learning rate has become small. But a policy whose entropy is near 0 hardly ever tries another action, so it may never recover. This is the same failure as that of the large step on the grid.
#
# **What this does not show.** These are three seeds on one easy task, with a high learning rate. With a lower rate or fewer epochs, the ratios stay nearer to 1, and the clip matters less.
#
# ## The same loss for a language model
#
# A language model is a policy too. The state is the text so far, an action is one token, and an episode is a reply.
#
# [Group relative policy optimisation](v0_3_5_grpo.ipynb) (GRPO), a common method for language models, is PPO without the critic. It samples several replies to one question, and uses their mean reward as the baseline. Its loss is the `clipped_policy_loss` that you just wrote.
#
# The recipe `rlvr` (RL with verifiable rewards) uses it to teach a tiny language model to add. The option `--mine` makes it call your function. You can run this in a terminal now:
#
# ```
# agentrl-lab train rlvr --mine --out runs/my-first-language-model
# ```
#
# ## Summary
#
# - PPO makes several updates on each batch, and weights each action by its probability ratio.
# - The clip removes an action's gradient once its ratio has moved far enough in the direction of its advantage.
# - The minimum keeps the gradient of an action that has moved in the wrong direction.
# - The whole loss adds the critic's squared error and subtracts an entropy bonus. The advantages come from GAE.
# - The clip discourages large changes. Unlike TRPO's line search, it does not forbid them.
#
# ## Questions
#
# <details><summary>1. Redo the example with ε = 0.45. Which rows change?</summary>
#
# The range is now 0.55 to 1.45. Row 2 is still clipped, and its loss becomes −2.9. Row 5 is now inside the range, so its loss is 0.6 and its weight is −0.6. The losses and weights of the other rows do not change.
# </details>
#
# <details><summary>2. What does the clip do in the first update of a round?</summary>
#
# Nothing. The policy is still the old one, so every ratio is 1. With one epoch and one minibatch, PPO is a plain policy gradient with GAE.
# </details>
#
# <details><summary>3. Does the clip guarantee that every ratio stays between 0.8 and 1.2?</summary>
#
# No. It only removes an action's own gradient once the ratio is outside. One large update can pass the limit, and the other actions in the batch change the same parameters. Each run's `report.html`, in `runs/`, plots the share of ratios that ended outside as `clipped`.
# </details>
#
# <details><summary>4. A program computes the old log-probabilities again before each update, with the present network. What goes wrong?</summary>
#
# Every ratio is then 1, so the clip never applies. The program makes many unlimited updates on an old batch. It raises no error, but the logged share of clipped actions in each update is exactly 0.
# </details>
#
# ## Reading
#
# - Schulman et al., *Proximal Policy Optimization Algorithms* (2017).
# - Huang et al., *The 37 Implementation Details of Proximal Policy Optimization* (2022).
# - Shao et al., *DeepSeekMath* (2024), which introduces GRPO.
#
# Next: [the builds](v0_1_9_build.ipynb).
