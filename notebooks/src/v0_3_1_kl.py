# %% [markdown]
# # Lab v0.3, lesson 1: the KL penalty
#
# Lab v0.2 gave us a model that writes short stories, and a reward model that scores them. The reward model agrees with the hidden judge on about nine pairs in ten. But it also gives a high score to "The fox is kind." repeated six times.
# Its scores are reliable only on text like its training data. If we maximise its score with no limit, the policy will move to text on which the score is wrong.
#
# An agent has a similar problem even when its reward is correct. The reward measures one task, so nothing in it protects the model's other skills.
#
# **How do we keep a policy near the model that it started from?** You need [policy gradients](v0_1_4_policy_gradients.ipynb), [importance sampling and the KL divergence](v0_1_7_trust_regions.ipynb), and [a language model as a policy](v0_2_1_language_models.ipynb). Allow about 90 minutes.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.kl import kl_estimate
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.train.resolve import load_config

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Before training, we copy the model. The copy is the **reference model** $\pi_{\text{ref}}$. It is frozen, which means that its weights never change. The policy $\pi_\theta$, with the weights $\theta$, starts equal to it.
# During training we measure how far the policy is from the reference, and subtract that from the reward. The amount that we subtract is the **KL penalty**.
#
# For one prompt, write $y$ for a reply and $R(y)$ for its reward. $\mathbb{E}_{y \sim \pi_\theta}$ is the average over replies that the policy samples. The objective is
#
# $$J(\theta) = \mathbb{E}_{y \sim \pi_\theta}\big[R(y)\big] - \beta\, \text{KL}(\pi_\theta \,\|\, \pi_{\text{ref}}), \qquad \text{KL}(\pi_\theta \,\|\, \pi_{\text{ref}}) = \sum_y \pi_\theta(y) \log \frac{\pi_\theta(y)}{\pi_{\text{ref}}(y)}.$$
#
# The KL divergence is 0 when the two models agree, and positive otherwise. Its unit is the nat. The **KL coefficient** $\beta$ says how much reward one nat costs.
# A trust region also used a KL, but it compared the policy with the policy of the previous step. The reference stays the same for the whole run.
#
# The order of the two models matters, because the first one supplies the weights of the sum.
#
# | Name | Formula | It is large when |
# |---|---|---|
# | **reverse KL** | $\text{KL}(\pi_\theta \Vert \pi_{\text{ref}})$ | the policy often writes something that the reference almost never writes |
# | **forward KL** | $\text{KL}(\pi_{\text{ref}} \Vert \pi_\theta)$ | the policy almost never writes something that the reference often writes |
#
# The objective uses the reverse KL. The policy can stop writing the reference's bad replies, and the penalty for that is limited. But the penalty is large for unfamiliar text, on which the reward model is unreliable.
#
# A trainer must estimate this KL from samples. Then it can put the estimate in either of two places. In the picture, k1 and k3 are two such estimates, which the next section defines.
#
# ![Both models give the log-probability of a sampled token. Their difference gives a KL estimate, which is either subtracted from the reward without a gradient, or added to the loss with one.](diagrams/kl_two_places.svg)
#
# ## Estimating the KL from samples
#
# **1. From replies to tokens.** We cannot sum over all replies. But the sum is an average over the policy's own replies, so sampled replies can estimate it.
# A reply's probability is the product of its tokens' probabilities, and the logarithm of a product is a sum. Write $a_t$ for token $t$, and $s_t$ for all the text before it. Then
#
# $$\text{KL}(\pi_\theta \,\|\, \pi_{\text{ref}}) = \mathbb{E}_{y \sim \pi_\theta}\Big[\sum_t d_t\Big], \qquad d_t = \log \pi_\theta(a_t \mid s_t) - \log \pi_{\text{ref}}(a_t \mid s_t).$$
#
# We call $d_t$ the token's **log-ratio**. It is positive if the policy gives the token more probability than the reference does. From here on we look at one position, and leave out $t$ and $s_t$.
#
# **2. The first estimator.** An estimator is a formula that turns a sample into an estimate. The log-ratio itself is one, and its name is **k1**:
#
# $$k_1 = d.$$
#
# Its average is exactly the KL, so it is unbiased. But it is noisy. It is often negative, which a KL never is.
#
# **3. A term whose average is 0.** The number $e^{-d}$ equals $\pi_{\text{ref}}(a) / \pi_\theta(a)$. Its average over the policy's tokens is
#
# $$\mathbb{E}\big[e^{-d}\big] = \sum_a \pi_\theta(a) \frac{\pi_{\text{ref}}(a)}{\pi_\theta(a)} = \sum_a \pi_{\text{ref}}(a) = 1.$$
#
# We can therefore add $e^{-d} - 1$ to k1 without changing its average. The result is **k3**:
#
# $$k_3 = e^{-d} - 1 + d.$$
#
# The added term has the opposite sign to $d$, so it cancels much of the noise. The curve $e^{-d}$ is never below the line $1 - d$, so k3 is never negative.
#
# **4. An approximation.** For a small $d$, $e^{-d}$ is close to $1 - d + d^2/2$. Put that into k3, and what remains is **k2**:
#
# $$k_2 = d^2 / 2.$$
#
# It is never negative either. It is biased, but only slightly while the two models are close.
#
# ## An example
#
# Suppose that there are only two tokens. The reference gives each the probability 0.5, and the policy gives them 0.8 and 0.2. The last row weights each column by the policy's probabilities.
#
# | Token | Policy | Reference | k1 | k2 | k3 |
# |---|---|---|---|---|---|
# | kind | 0.8 | 0.5 | log 1.6 = 0.470 | 0.110 | 0.625 − 1 + 0.470 = 0.095 |
# | rude | 0.2 | 0.5 | log 0.4 = −0.916 | 0.420 | 2.5 − 1 − 0.916 = 0.584 |
# | average | | | 0.193 | 0.172 | 0.193 |
#
# The reverse KL is 0.193. Both k1 and k3 have this average, and the two values of k3 are much closer to it. The forward KL is a different number: 0.5 × (−0.470) + 0.5 × 0.916 = 0.223.
#
# In the exercises of this lab, tensors have the shape (rows, tokens), and `mask` is [the loss mask](v0_2_2_sft.ipynb): true on the tokens that the policy wrote.
#
# **Exercise.** Write `kl_estimate` in [labs/v0_3/kl_estimate.py](../labs/v0_3/kl_estimate.py). Use `torch.where` to set $d$ to 0 outside the mask, before you take the exponential. Otherwise the exponential can overflow to infinity, and infinity times 0 is NaN.

# %%
lesson.check("kl_estimate")

# %% [markdown]
# With a vocabulary of 50 tokens we can compute the true KL, and compare it with a million samples. We try one policy near the reference, and one far from it.
#
# **Predict.** k3 is unbiased and never negative. Does it always have the smallest standard deviation?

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
# No. Near the reference, k2 and k3 are about six times less noisy than k1. Far from it, the mean of k2 is twice the true KL, and k3 is the noisiest.
# The noise comes from a token to which the policy gives far less probability than the reference does. It is rarely sampled, and when it is, $e^{-d}$ is huge.
#
# ## The gradient of the penalty
#
# So far we have compared values. But an optimiser uses only the gradient, and an estimator with the right value can have the wrong gradient.
#
# Write $\nabla$ for the gradient with respect to $\theta$, and $g = \nabla \log \pi_\theta(a)$. Each $\mathbb{E}$ is an average over the policy's token $a$, on which $g$ and $d$ both depend. We need three facts.
#
# - The reference is frozen, so $\nabla d = g$.
# - The log-derivative trick says that $\nabla \pi_\theta(a) = \pi_\theta(a)\, g$.
# - So $\mathbb{E}[g] = \sum_a \nabla \pi_\theta(a) = 0$. The probabilities always add up to 1, and a constant has the gradient 0.
#
# **1. The gradient that we want.** The reverse KL is $\sum_a \pi_\theta(a)\, d$. Both factors depend on $\theta$, so we need the product rule, $\nabla(uv) = (\nabla u)\, v + u\, \nabla v$. Its second term is $\mathbb{E}[g]$, which is 0:
#
# $$\nabla \text{KL}(\pi_\theta \,\|\, \pi_{\text{ref}}) = \sum_a \pi_\theta(a)\, g\, d + \sum_a \pi_\theta(a)\, g = \mathbb{E}[d\, g].$$
#
# **2. k1 in the reward.** The policy gradient multiplies $g$ by the reward, which it treats as a plain number. With the reward $R - \beta d$, it gives
#
# $$\mathbb{E}\big[(R - \beta d)\, g\big] = \mathbb{E}[R\, g] - \beta\, \mathbb{E}[d\, g] = \nabla J.$$
#
# This is exactly right. OpenAI's model InstructGPT was trained in this way, and so is the policy of the next lesson.
#
# **3. An estimator in the loss.** Now add $\beta k$ to the loss instead, where $k$ is one of the estimators, and call `backward()`. PyTorch differentiates $k$ for the token that was sampled. It does not know that $\theta$ also decided which token was sampled. The chain rule gives
#
# $$\nabla k_1 = g, \qquad \nabla k_2 = d\, g, \qquad \nabla k_3 = (1 - e^{-d})\, g.$$
#
# k1 lowers the log-probability of every sampled token alike. Its average gradient is $\mathbb{E}[g] = 0$, so it adds only noise. The other two lower a token's log-probability if $d > 0$, and raise it if $d < 0$. The average for k2 is $\mathbb{E}[d\, g]$, which is the gradient that we want.
#
# **4. What k3 in the loss minimises.** Average its gradient, and use $\mathbb{E}[g] = 0$ again:
#
# $$\mathbb{E}\big[(1 - e^{-d})\, g\big] = 0 - \sum_a \pi_\theta(a) \frac{\pi_{\text{ref}}(a)}{\pi_\theta(a)}\, g = -\sum_a \pi_{\text{ref}}(a)\, \nabla \log \pi_\theta(a).$$
#
# Now differentiate the forward KL. Only its last logarithm depends on $\theta$:
#
# $$\nabla \text{KL}(\pi_{\text{ref}} \,\|\, \pi_\theta) = \nabla \sum_a \pi_{\text{ref}}(a) \big(\log \pi_{\text{ref}}(a) - \log \pi_\theta(a)\big) = -\sum_a \pi_{\text{ref}}(a)\, \nabla \log \pi_\theta(a).$$
#
# The two results are equal. The value of k3 estimates the reverse KL, but its gradient is that of the forward KL. It still moves the policy towards the reference. But our objective has the two models in the other order.
#
# This matters in practice. [GRPO](v0_3_5_grpo.ipynb), a widely used method of a later lesson, puts k3 in the loss. So does this course's trainer by default, whenever $\beta$ is above 0. Its setting for $\beta$ is `algo.kl_coef`.
#
# **5. The correction.** The gradient of k3 ignores how $\theta$ changes the sampling. Importance sampling puts that back. Let $\pi_{\text{old}}$ be the policy that sampled the token, and $\rho = \pi_\theta(a) / \pi_{\text{old}}(a)$ the probability ratio. Use $\rho\, k_3$ in the loss.
#
# In the first update after sampling, $\rho$ has the value 1. But it has a gradient. $\pi_{\text{old}}$ is a constant, so $\nabla \rho = \pi_\theta(a)\, g / \pi_{\text{old}}(a) = \rho\, g$. The product rule gives
#
# $$\nabla (\rho\, k_3) = \rho\, g\, (e^{-d} - 1 + d) + \rho\, (1 - e^{-d})\, g = \rho\, d\, g.$$
#
# Averaging over $\pi_{\text{old}}$ with the weight $\rho$ is the same as averaging over $\pi_\theta$. The average is $\mathbb{E}[d\, g]$, the gradient of the reverse KL. The setting `algo.kl_correction=true` switches this on.
#
# **6. The whole loss.** Let $A$ be the token's advantage. Without the clip, PPO's loss for that token is $-\rho A$. With the penalty, it is
#
# $$L = -\rho A + \beta\, k_3 \quad \text{by default}, \qquad L = -\rho A + \beta\, \rho\, k_3 \quad \text{with the correction}.$$
#
# ## The example's gradients
#
# Return to the two tokens. Let $\theta$ be the logit of "kind", whose probability is $p = 0.8$. A token's log-probability is its logit minus $\log \sum_b e^{z_b}$, where $z_b$ are the logits. [As in SFT](v0_2_2_sft.ipynb), the derivative of that logarithm is $p$. So $g = 1 - p = 0.2$ for "kind", and $g = -p = -0.8$ for "rude". Each estimator multiplies $g$ by its own factor.
#
# | In the loss | Factor | For "kind" | For "rude" | Average gradient |
# |---|---|---|---|---|
# | k1 | $1$ | 1 | 1 | 0.16 − 0.16 = 0 |
# | k2, or $\rho\, k_3$ | $d$ | 0.470 | −0.916 | 0.075 + 0.147 = 0.222 |
# | k3 | $1 - e^{-d}$ | 0.375 | −1.5 | 0.06 + 0.24 = 0.3 |
#
# Each term in the last column is the probability, times the factor, times $g$. For example, 0.8 × 0.375 × 0.2 = 0.06.
#
# The next cell repeats this with PyTorch, for many values of $p$. The lines are the gradients of the two exact KLs. The markers are the average gradients of the estimators.
#
# **Predict.** On which line will each set of markers lie?

# %%
p = torch.linspace(0.02, 0.98, 17)
theta = p.logit().requires_grad_()
policy = torch.stack([theta, torch.zeros(17)], dim=1).log_softmax(dim=1)
reference = torch.full((17, 2), 0.5).log()
old = policy.detach()  # the sampling policy has the same values, and no gradient


def gradient(terms):
    return torch.autograd.grad(terms.sum(), theta, retain_graph=True)[0]


axes = panels(width=6.5, height=3.8)
axes.plot(p, gradient(policy.exp() * (policy - reference)), "0.2", label="exact reverse KL")
axes.plot(
    p, gradient(reference.exp() * (reference - policy)), "0.2", ls=":", label="exact forward KL"
)
losses = {k: kl_estimate(policy, reference, old.isfinite(), k) for k in ("k1", "k2", "k3")}
losses["ρ k3"] = (policy - old).exp() * losses["k3"]
for (name, loss), marker in zip(losses.items(), ".s^x", strict=True):
    axes.plot(p, gradient(old.exp() * loss), marker, label=f"{name} in the loss")
axes.set(xlabel='p, the probability of "kind"', ylabel="average gradient")
axes.legend()
plt.show()

# %% [markdown]
# k3 lies on the forward KL. Both k2 and the corrected k3 lie on the reverse KL, and k1 gives 0 everywhere.
#
# The two lines agree near $p = 0.5$, where the policy is close to the reference. There $1 - e^{-d}$ is close to $d$. The correction therefore matters little while the policy stays near the reference.
# The lines separate when the policy gives one token a very low probability. The gradient of the reverse KL then shrinks, while that of the forward KL keeps growing.
#
# ## What breaks with the wrong gradient
#
# Does the difference change what the policy learns? Take a reply of one token, with three choices. "kind" has the reward 1, "tall" has 0, and "rude" has −3. The reference gives them 0.2, 0.4 and 0.4, and $\beta$ is 1.
#
# The policy that maximises $J$ is proportional to $\pi_{\text{ref}}(a)\, e^{R(a) / \beta}$. [The DPO lesson](v0_3_3_dpo.ipynb) derives this formula. Here we use it only to check the results.
# The cell trains three logits on sampled tokens, with the reward as the advantage. It reads its choices from the settings of the recipe `rlvr`, so "default" is the trainer's real default.
#
# **Predict.** Which runs will reach the best policy? Will the default run say "rude" more often than the best policy, or less often?

# %%
WORDS, REWARDS = ["kind", "tall", "rude"], torch.tensor([1.0, 0.0, -3.0])
reference = torch.tensor([0.2, 0.4, 0.4]).log()


def train_logits(algo, steps):
    torch.manual_seed(0)
    logits, history = reference.clone().requires_grad_(), []
    for _ in range(steps):
        policy = logits.log_softmax(dim=0)
        history.append(policy.detach().exp())
        drawn = torch.multinomial(history[-1], 2000, replacement=True)[None]
        ratio = (policy[drawn] - policy[drawn].detach()).exp()
        kl = kl_estimate(policy[drawn], reference[drawn], drawn >= 0, algo.chosen_kl_estimator)
        if algo.kl_in == "reward":
            loss = -ratio * (REWARDS[drawn] - algo.kl_coef * kl.detach())
        else:
            loss = -ratio * REWARDS[drawn] + algo.kl_coef * (
                ratio * kl if algo.kl_correction else kl
            )
        logits = logits - 0.3 * torch.autograd.grad(loss.mean(), logits)[0]
    return torch.stack(history)


def describe(name, policy):
    kl = policy @ (policy.log() - reference)
    print(f"{name:34}", *(f"{x:6.3f}" for x in (*policy, kl, policy @ REWARDS - kl)))


best = (reference + REWARDS).softmax(dim=0)
print(" " * 34, *(f"{title:>6}" for title in (*WORDS, "KL", "J")))
describe("the best policy", best)
left, right = panels(2)
for name, settings in {
    "default": {},
    "corrected": {"algo.kl_correction": True},
    "kl_in=reward": {"algo.kl_in": "reward"},
    "kl_estimator=k1": {"algo.kl_estimator": "k1"},
}.items():
    algo = load_config("rlvr", {"algo.kl_coef": 1.0} | settings).algo
    history = train_logits(algo, lesson.size(400, 10))
    describe(f"{name} ({algo.chosen_kl_estimator} in the {algo.kl_in})", history[-100:].mean(0))
    left.plot(history[:, 0], label=name)
    right.semilogy(history[:, 2])
for axes, token in (left, 0), (right, 2):
    axes.axhline(best[token], color="0.2", linestyle=":")
    axes.set(xlabel="training step", ylabel=f'probability of "{WORDS[token]}"')
left.legend()
plt.show()

# %% [markdown]
# The dotted lines show the best policy, and the right plot has a logarithmic scale.
#
# - The corrected k3 and k1 in the reward both reach the best policy. They have the same gradient for every sample, so one curve hides the other.
# - The default ends at a different policy, with a lower $J$. It says "rude" 9% of the time, where the best policy says it 2% of the time. The forward KL becomes large when the policy avoids a token that the reference uses, even a bad one. More training does not close this gap.
# - k1 in the loss gives no penalty. The policy maximises the reward alone, and almost always says "kind".
#
# **What this does not show.** We chose a large penalty for "rude" to make the difference easy to see. The experiment does not show which KL gives the better language model. The forward KL keeps more of the reference's variety, which can be useful. Many recipes with checkable answers use a tiny $\beta$, or 0.
#
# Our replies also had only one token. In a longer reply, a token changes the later states, and therefore their KL. A penalty in the reward accounts for this, because a token's return includes all the later penalties.
# A penalty in the loss does not, even with the correction. It gives the right gradient for the KL at each position, with the text before that position held fixed.
#
# ## Summary
#
# - The reference model is a frozen copy of the starting model. The objective subtracts $\beta$ times the reverse KL to it.
# - k1 and k3 are unbiased estimates of that KL. k2 and k3 are less noisy than k1 only while the policy is near the reference.
# - k1 in the reward gives the objective's gradient. k1 in the loss gives no penalty at all.
# - k3 in the loss, our default, gives the gradient of the forward KL. Multiplying it by $\rho$ gives the gradient of the reverse KL.
#
# ## Questions
#
# <details><summary>1. Redo the example with a policy of 0.9 and 0.1. What is the reverse KL? What are the average gradients of k3 and of the corrected k3?</summary>
#
# The log-ratios are 0.588 and −1.609, so the KL is 0.529 − 0.161 = 0.368. The values of $g$ are 0.1 and −0.9. The factors of k3 are 0.444 and −4, which gives 0.04 + 0.36 = 0.4. The corrected k3 gives 0.053 + 0.145 = 0.198.
# </details>
#
# <details><summary>2. In the example, the policy gives "rude" the probability 0. What are the two KLs?</summary>
#
# The reverse KL is log(1 / 0.5) = 0.693, which a reward can outweigh. The forward KL has the term 0.5 × log(0.5 / 0), so it is infinite.
# </details>
#
# <details><summary>3. With one update for each batch, ρ is always 1. Does the correction then change anything?</summary>
#
# Yes. The value of the loss stays the same, but its gradient changes, because $\rho$ has a gradient. A mistaken `ratio.detach()` would remove the correction, and the printed loss of that update would not show it.
# </details>
#
# <details><summary>4. What is the KL at the first training step?</summary>
#
# It is 0, because the policy is still the reference. If your trainer logs more than a rounding error, check that both models get the same tokens and the same temperature, and that dropout is off. (Dropout sets randomly chosen numbers inside a network to 0 during training.)
# </details>
#
# ## Reading
#
# - Schulman, *Approximating KL Divergence* (2020), for k1, k2 and k3.
# - Tang and Munos, *On a Few Pitfalls in KL Divergence Gradient Estimation for RL* (2025), for their gradients.
# - Shao et al., *DeepSeekMath* (2024), which put k3 in the loss, and DeepSeek-AI, *DeepSeek-V3.2* (2025), which multiplied it by the ratio.
#
# Next: [RLHF with PPO](v0_3_2_rlhf.ipynb).
