# %% [markdown]
# # Lab v0.3, lesson 1: RLHF with PPO
#
# Lab v0.2 left us with a model that writes little stories, and a reward model that scores them. It agrees
# with the hidden judge on nine pairs in ten, but it also likes "The fox is kind." six times over.
#
# **How do we train a policy on a reward that is only roughly right?** The answer is reinforcement learning
# from human feedback (RLHF), although our feedback is synthetic. Both models are bundled, as `tiny-sft` and
# `tiny-reward`, so you can start here. It helps to know [GAE and PPO](v0_1_4_ppo.ipynb). Allow about two hours.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.kl import kl_estimate
from agentrl_lab.algos.tokens import token_gae, token_rewards
from agentrl_lab.course.displays import show_replies
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## Four models
#
# An episode is one reply, and an action is one token. The reward comes once, at the end.
#
# ```
# prompt -> POLICY -> reply -+-> REWARD MODEL -> a score for the reply --+-> rewards -+
#             ^              +-> REFERENCE ----> a KL for each token ----+            +-> advantages
#             |              +-> CRITIC -------> a value for each token --------------+       |
#             +-------------------------------- PPO's clipped loss <--------------------------+
# ```
#
# The policy and the critic learn. The reward model is frozen, and so is the **reference**, a copy of the
# policy as it started. The [hidden judge](../agentrl_lab/tasks/stories/judge.py) likes up to four cheerful,
# varied sentences on the topic. We log its opinion, and training never uses it.
#
# ## Staying near the reference
#
# The reward model can be trusted only on text like that which it was trained on. So we charge the policy
# for leaving. The objective is
#
# $$\mathbb{E}_{y \sim \pi}\big[r(y)\big] - \beta\, \text{KL}(\pi \,\|\, \pi_\text{ref}), \qquad
# \text{KL}(\pi \,\|\, \pi_\text{ref}) = \mathbb{E}_{y \sim \pi}\big[\log \pi(y) - \log \pi_\text{ref}(y)\big].$$
#
# The **KL divergence** is 0 when the two agree, and grows when the policy writes what the reference finds
# unlikely. With natural logarithms its unit is the **nat**. The price $\beta$ is our `kl_coef`.
#
# We cannot sum over every reply, so we estimate it from the tokens that were sampled. Let
# $d = \log \pi - \log \pi_\text{ref}$ for one of them. Summed over a reply, the estimates give its KL. There are three usual estimates:
#
# | | Formula | Why |
# |---|---|---|
# | k1 | $d$ | The definition. Right on average, but often negative, which a KL never is. |
# | k2 | $d^2 / 2$ | Never negative, and nearly right while the two are close. |
# | k3 | $e^{-d} - 1 + d$ | k1 plus a term that averages 0, as $\mathbb{E}_\pi[\pi_\text{ref} / \pi] = 1$. Never negative. |
#
# From here on, tensors are (rows, tokens), and a **mask** is true on the tokens that the policy wrote. The
# rest is prompt, padding or, in later labs, a tool's output. None of that may count.
#
# **Exercise.** Write [`kl_estimate`](../labs/v0_3/kl_estimate.py). Use `torch.where` to mask $d$ *before*
# the exponential: infinity times 0 is NaN.

# %%
lesson.check("kl_estimate")

# %% [markdown]
# With a vocabulary of 50 we can compute the true KL, and compare.
#
# **Predict.** k3 is right on average and never negative. Is it always the best?

# %%
torch.manual_seed(0)
logits, direction = torch.randn(2, 50)
reference = logits.log_softmax(dim=0)
for name, distance in ("near", 0.2), ("far", 2.0):
    policy = (logits + distance * direction).log_softmax(dim=0)
    drawn = torch.multinomial(policy.exp(), 1_000_000, replacement=True)[None]
    print(f"{name}: true KL {policy.exp() @ (policy - reference):.3f}")
    for estimator in "k1", "k2", "k3":
        kl = kl_estimate(policy[drawn], reference[drawn], drawn >= 0, estimator)
        print(f"  {estimator}: mean {kl.mean():.3f}, deviation {kl.std():.3f}")

# %% [markdown]
# Near the reference, k2 and k3 are far steadier than k1. Far from it, k2 is biased and k3 is the noisiest,
# because a token that the policy has nearly given up makes $e^{-d}$ huge.
#
# The penalty can go in two places, chosen by `algo.kl_in`:
#
# - **In the reward**, as in InstructGPT and this lesson. It is then a plain number, usually k1, and an action
#   is also blamed for the drift that follows it.
# - **In the loss**, as in GRPO (lesson 3). Now what matters is its gradient, which is $\nabla \log \pi$ times 1 for
#   k1, $d$ for k2, and $1 - e^{-d}$ for k3. k1's pushes every sampled token down alike, and averages 0. The other
#   two push a token down if the policy likes it more than the reference does, and up if less. k3 is the usual choice.
#
# **Exercise.** Write [`token_rewards`](../labs/v0_3/token_rewards.py). A running count of a row's actions,
# `mask.cumsum(dim=1)`, helps to find the last one.

# %%
lesson.check("token_rewards")

# %% [markdown]
# ## Credit for each token
#
# The **critic** is a language model with a value head. Before each token it predicts the reward still to
# come, $V_t$. Ours starts as a copy of the reward model. A token's surprise and its **advantage** are
#
# $$\delta_t = r_t + \gamma V_\text{next} - V_t, \qquad A_t = \delta_t + \gamma \lambda A_\text{next}.$$
#
# This is generalised advantage estimation (GAE), computed from the last token backwards. $\lambda = 0$
# trusts the critic, and $\lambda = 1$ trusts the rewards. The discount $\gamma$ is usually 1 for text.
#
# What is new is that "next" means the next *action*. The critic outputs numbers on padding too, which
# must not leak in. And credit must pass over a tool's output as if it were not there.
#
# **Exercise.** Write [`token_gae`](../labs/v0_3/token_gae.py). Loop over the columns, and carry each row's
# next value and next advantage along. Where the mask is false, leave both as they are.

# %%
lesson.check("token_gae")

# %% [markdown]
# Here is a made-up reply with a score of 2, and a critic that knows "kind" is good news.

# %%
words = ["(prompt)", "The", "fox", "is", "kind", ".", "(end)", "(padding)"]
mask = torch.tensor([[0, 1, 1, 1, 1, 1, 1, 0]]).bool()
kl = torch.tensor([[9, 0, 0.1, 0.3, 1.0, 0, 0.2, 9]])
values = torch.tensor([[9, 0.2, 0.2, 0.3, 0.4, 1.9, 1.9, 9]])
rewards = token_rewards(torch.tensor([2.0]), kl, mask, 0.3)

tables = {"rewards": rewards}
tables |= {f"advantages, λ = {lam}": token_gae(rewards, values, mask, 1.0, lam) for lam in (0, 1)}
for axes, (name, table) in zip(panels(3, width=3.7, height=2.6), tables.items(), strict=True):
    axes.bar(words, table[0])
    axes.set(title=name, ylim=(-0.5, 2.1))
    axes.tick_params(axis="x", rotation=60)

# %% [markdown]
# The score arrives at the end token, but with $\lambda = 0$ the credit goes to "kind", where the critic's
# forecast jumped. With $\lambda = 1$ the words before it share the credit. Nothing after it gets much either
# way: by then the outcome was expected.
#
# A reward model's scale is arbitrary, so PPO **whitens** the advantages: it shifts and scales them to mean 0
# and deviation 1, over all the actions of the batch.
#
# **Exercise.** Write [`whiten_tokens`](../labs/v0_3/whiten_tokens.py). `values[mask]` is a flat tensor of
# the actions, and the stub imports lab v0.1's `whiten`.

# %%
lesson.check("whiten_tokens")

# %% [markdown]
# ## The two updates
#
# The policy minimises lab v0.1's `clipped_policy_loss`: raise the probability of tokens with a positive
# advantage and lower the others, with nothing to gain from changing one by more than 20%.
#
# The critic learns the **return** $A_t + V^\text{old}_t$, which is worked out before whitening, from the values
# that it gave when the step began, and then held fixed. It gets a clip of its own. Let
# $V^\text{clip}$ be the new value, held to within $c$ of the old one. Then
#
# $$L_t = \tfrac12 \max\big((V_t - \text{return}_t)^2,\; (V^\text{clip}_t - \text{return}_t)^2\big).$$
#
# Once the value has moved $c$ towards its target, the clipped term is the larger, and it has no gradient.
# If the value moves the wrong way, or overshoots by far, the plain term is the larger and pulls it back.
#
# **Exercise.** Write [`clipped_value_loss`](../labs/v0_3/clipped_value_loss.py). `clamp` takes tensors as
# its limits too.

# %%
lesson.check("clipped_value_loss")

# %% [markdown]
# ## Training
#
# Each step samples 32 stories. Afterwards the policy and the SFT model each write 300 on held-out topics,
# and the judge compares them. The **win rate** counts a tie as half, so it starts near 50%.

# %%
runs = {"β = 0.3": [lesson.train("rlhf-ppo")]}
show_replies(runs["β = 0.3"][0])

# %% [markdown]
# It wins more than four times in five, by the verdict of a judge that it never met.
#
# ## What breaks without the penalty
#
# **Predict.** With $\beta = 0$, what will happen to the reward? And to the judge's score?

# %%
runs["β = 0"] = [lesson.train("rlhf-ppo", {"algo.kl_coef": 0})]
show_replies(runs["β = 0"][0], 2)
for axes, metric in zip(panels(3, width=3.7), ("reward", "judge", "kl"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)

# %% [markdown]
# This is **reward hacking**. For the first steps the reward and the judge's score rise together. Then the
# policy finds what the reward model gets wrong. The reward climbs well past that of the first run, while
# true quality falls far below where it began. [Results](../docs/results.md) has both runs on three seeds.
#
# Nothing malfunctioned: the policy maximised what we gave it. And in a real project the middle plot does
# not exist. You would see a rising reward, a soaring KL, and, if you read them, the replies.
#
# ## Choosing a distance in place of a price
#
# The right $\beta$ depends on the reward's scale, so it rarely carries over to another task. It is often
# easier to say how far the policy may go, and let a controller find the price. After each step,
#
# $$\beta \leftarrow \beta\, \big(1 + \text{rate} \times \text{clip}(\text{KL} / \text{target} - 1,\, -0.2,\, 0.2)\big).$$
#
# **Exercise.** Write [`adapt_kl_coef`](../labs/v0_3/adapt_kl_coef.py).

# %%
lesson.check("adapt_kl_coef")

# %% [markdown]
# We ask for 1.5 nats a story, about half of what the first run used.

# %%
runs["adaptive"] = [lesson.train("rlhf-ppo", {"algo.kl_target": 1.5, "algo.kl_rate": 0.5})]
del runs["β = 0"]
left, right = panels(2)
plot_runs(left, runs, "kl", smooth=3)
left.axhline(1.5, color="0.4", linestyle=":")
plot_runs(right, {"adaptive": runs["adaptive"]}, "kl_coef")
plt.show()

# %% [markdown]
# The price falls while the policy is still near the reference, and rises once it passes the target. The KL
# overshoots to about 7, and holds near 1.5 only in the last few steps. A shorter leash allows a smaller
# gain, so the win rate is lower.
#
# Our reward model is tiny and breaks within a few dozen steps. Gao et al. found the same rise and fall
# with far larger ones, which only hold out for longer.
#
# ## Questions
#
# <details><summary>1. PPO's clip already limits change. Why is a KL penalty needed too?</summary>
#
# The clip compares the policy with what it was at the start of this *step*. Many small steps can still go
# anywhere, and the hacked run was clipped all the way. The penalty compares it with the start of *training*.
# </details>
#
# <details><summary>2. Why must the value for a token be read at the position before it?</summary>
#
# It is that token's baseline. A value that had seen the token would already include how good it was, and
# subtracting it would cancel the very credit that the token should get.
# </details>
#
# <details><summary>3. How would you mend the reward model itself?</summary>
#
# Label pairs of the *trained* policy's replies, so that repetitive stories appear in its data and lose,
# and train it again. Real RLHF goes round this loop several times.
# </details>
#
# ## Reading
#
# - Ziegler et al., *Fine-Tuning Language Models from Human Preferences* (2019), for the adaptive penalty.
# - Schulman, *Approximating KL Divergence* (2020), for k1, k2 and k3.
# - Gao et al., *Scaling Laws for Reward Model Overoptimization* (2022).
#
# To use the models that you trained in lab v0.2:
# `agentrl-lab train rlhf-ppo model=runs/sft-1 reward=runs/reward-model-1 --mine --out runs/my-rlhf`.
# Next: [DPO](v0_3_2_dpo.ipynb).
