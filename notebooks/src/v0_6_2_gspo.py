# %% [markdown]
# # Lab v0.6, lesson 2: one ratio for a whole reply (GSPO)
#
# A verifier gives one reward to a whole reply, and GRPO gives one advantage to all its tokens. But GRPO computes a separate probability ratio for each token, and clips each token separately. An agent's episode may have thousands of tokens. A few of them can get extreme ratios even when the episode as a whole has hardly changed its probability.
#
# **Can we measure the change of a whole reply with one number, and clip that?** You need [importance sampling](v0_1_7_trust_regions.ipynb), [GRPO](v0_3_5_grpo.ipynb) and [asynchronous sampling](v0_6_1_scale.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.algos.off_policy import correction_weights, sequence_log_ratios
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# A large run samples one big batch, splits it into minibatches, and makes one update for each. After the first update, the policy $\pi_\theta$ differs from the policy $\pi_{\text{old}}$ that the step began with. The ratio of their probabilities then has two uses. It is the importance weight that corrects for the older samples. And clipping it keeps the policy in a trust region.
#
# **Group sequence policy optimisation (GSPO)** keeps both uses, but applies them to a whole reply and not to each token. It combines the ratios of a reply's tokens into one number. That number weighs all the tokens equally, and the clip keeps or removes the gradient of the whole reply. *Sequence* is the paper's word for a reply.
#
# ![A reply has three tokens with the ratios 2, 0.5 and 1. GRPO clips the first token and weighs the others by their own ratios. GSPO takes the geometric mean, which is 1, and weighs all three by it.](diagrams/gspo_one_ratio.svg)
#
# ## The derivation
#
# Write $x$ for a prompt, and $y$ for a reply with the $T$ tokens $y_1, \dots, y_T$. The tokens before position $t$ are $y_{<t}$. GRPO's ratio for token $t$ is
#
# $$\rho_t = \frac{\pi_\theta(y_t \mid x, y_{<t})}{\pi_{\text{old}}(y_t \mid x, y_{<t})}.$$
#
# **1. The exact ratio of a reply.** The whole reply earns the reward, and [its importance weight](v0_1_7_trust_regions.ipynb) is a product:
#
# $$\frac{\pi_\theta(y \mid x)}{\pi_{\text{old}}(y \mid x)} = \rho_1\, \rho_2 \cdots \rho_T.$$
#
# **2. The product depends on the length.** Suppose that every token has become 1% more likely. For 10 tokens the product is $1.01^{10} = 1.10$. For 1,000 tokens it is $1.01^{1000}$, which is about 21,000. Each token changed equally little in both replies. Yet no single clip range suits both, and without a clip the long reply would decide the whole update.
#
# **3. Take the $T$-th root.** The **geometric mean** of $T$ positive numbers is the $T$-th root of their product. GSPO's **sequence ratio** is the geometric mean of the tokens' ratios:
#
# $$\bar\rho = (\rho_1\, \rho_2 \cdots \rho_T)^{1/T}.$$
#
# It is 1.01 for both replies of step 2. The paper calls it $s$, a letter that we keep for states. Because of the root, $\bar\rho$ is not the exact importance weight, so the estimate is biased.
#
# **4. Compute it with logarithms.** A product of thousands of numbers may overflow, or round to 0. The logarithm turns the product into a sum, and the root into a division:
#
# $$\log \bar\rho = \frac{1}{T} \sum_{t=1}^{T} \big(\log \pi_\theta(y_t \mid x, y_{<t}) - \log \pi_{\text{old}}(y_t \mid x, y_{<t})\big).$$
#
# Only the tokens in [the loss mask](v0_2_2_sft.ipynb) count, in the sum and in $T$. The exercises call them *actions*.
#
# **5. The whole objective.** Sample a group of $n$ replies $y_1, \dots, y_n$ from $\pi_{\text{old}}$. From here on, $y_i$ is reply $i$, and $y_{i,t}$ is its token $t$. It has $T_i$ tokens and the reward $R_i$. GSPO maximises
#
# $$J(\theta) = \mathbb{E}_{x,\ y_1, \dots, y_n \sim \pi_{\text{old}}} \left[ \frac{1}{n} \sum_{i=1}^{n} \min\Big(\bar\rho_i\, A_i,\ \text{clip}\big(\bar\rho_i,\ 1 - \epsilon_{\text{low}},\ 1 + \epsilon_{\text{high}}\big)\, A_i\Big) \right],$$
#
# where
#
# $$\bar\rho_i = \exp\left(\frac{1}{T_i} \sum_{t=1}^{T_i} \log \frac{\pi_\theta(y_{i,t} \mid x, y_{i,<t})}{\pi_{\text{old}}(y_{i,t} \mid x, y_{i,<t})}\right), \qquad A_i = \frac{R_i - \text{mean}(R_1, \dots, R_n)}{\text{std}(R_1, \dots, R_n)}.$$
#
# The expectation is over prompts and their groups, and we estimate it with the mean over a minibatch. The loss is $L = -J$. The advantage is GRPO's, and $\epsilon_{\text{low}}$ and $\epsilon_{\text{high}}$ are the clip ranges below and above 1. We leave out the KL penalty, as the paper does.
#
# [As in PPO](v0_1_8_ppo.ipynb), a reply is clipped, and gives no gradient, once it has moved far enough in the direction of its advantage.
#
# **6. The gradient.** Take one reply that is not clipped, so that its term is $\bar\rho A$. The log-derivative trick gives $\nabla \bar\rho = \bar\rho\, \nabla \log \bar\rho$. In step 4's formula only $\pi_\theta$ depends on $\theta$. So
#
# $$\text{GSPO:} \qquad \nabla(\bar\rho A) = \frac{A}{T} \sum_t \bar\rho\ \nabla \log \pi_\theta(y_t \mid x, y_{<t}).$$
#
# GRPO's term for the same reply is the mean of $\rho_t A$ over its tokens. The same trick gives
#
# $$\text{GRPO:} \qquad \nabla\Big(\frac{1}{T} \sum_t \rho_t A\Big) = \frac{A}{T} \sum_t \rho_t\ \nabla \log \pi_\theta(y_t \mid x, y_{<t}).$$
#
# The two differ in one factor. GRPO weighs each token by its own ratio, and GSPO weighs all of them by the same one. In a step's first update every ratio is 1. With one update in a step, the two methods have the same gradient, provided that GRPO averages within each reply as it does here.
#
# ## An example
#
# Take two of the replies in a minibatch. We clip GRPO's ratios at 0.2, and GSPO's at 0.05. The reason for a narrower range comes below.
#
# Reply 1 has the advantage +1, and the ratios 2, 0.5 and 1, so $\bar\rho = 1$. Reply 2 has the advantage −1, and the ratios 0.9 and 0.9, so $\bar\rho = \sqrt{0.81} = 0.9$.
# The table gives the number that multiplies each token's $\nabla \log \pi_\theta$ in step 6.
#
# | Reply | $\rho_t$ | GRPO: $A \rho_t / T$ | GSPO: $A \bar\rho / T$ |
# |---|---|---|---|
# | 1 | 2 | 0, clipped since 2 > 1.2 | +0.333 |
# | 1 | 0.5 | +0.167 | +0.333 |
# | 1 | 1 | +0.333 | +0.333 |
# | 2 | 0.9 | −0.45 | 0, clipped since 0.9 < 0.95 |
# | 2 | 0.9 | −0.45 | 0, clipped |
#
# Reply 1 is exactly as likely as before, so GSPO goes on raising all of it. GRPO treats its three tokens in three ways. Reply 2 has already become less likely as a whole, so GSPO stops lowering it. Its term is −0.95, so GSPO's objective for the two replies is $J = 0.025$.
#
# **Exercise.** Write `sequence_log_ratios` in [labs/v0_6/sequence_log_ratios.py](../labs/v0_6/sequence_log_ratios.py), which is step 4. Divide each row by its own number of written tokens, and not by the padded width.

# %%
lesson.check("sequence_log_ratios")

# %% [markdown]
# With that function, GSPO needs no new loss. Your `clipped_policy_loss` computes a ratio from its first two arguments. We give it $\log \bar\rho$ and 0, so the ratio is $\bar\rho$. The cell below lets PyTorch find the numbers in the table.

# %%
ratios = torch.tensor([[2.0, 0.5, 1.0], [0.9, 0.9, 1.0]])
mask = torch.tensor([[True, True, True], [True, True, False]])  # the last place is padding
advantages, old = torch.tensor([1.0, -1.0]), torch.full((2, 3), -2.0)
new = (old + ratios.log()).requires_grad_()

of_tokens = clipped_policy_loss(new, old, advantages[:, None].expand(2, 3), 0.2, 0.2)
grpo = (of_tokens * mask).sum(dim=1) / mask.sum(dim=1)
log_ratios = sequence_log_ratios(new, old, mask)
gspo = clipped_policy_loss(log_ratios, torch.zeros(2), advantages, 0.05, 0.05)
for name, of_replies in {"GRPO": grpo, "GSPO": gspo}.items():
    (gradient,) = torch.autograd.grad(-of_replies.sum(), new)
    print(name, " ".join(f"{factor:+z.3f}" for factor in gradient[mask].tolist()))

# %% [markdown]
# ## How far the ratios spread
#
# Real changes do not all go one way. In this simulation, each token's log-ratio is an independent random number with the standard deviation 0.1. We give it the mean −0.005, which makes the mean ratio 1. Real ratios have that mean too, over the tokens that $\pi_{\text{old}}$ samples.
#
# **Predict.** As replies get longer, do the changes cancel in the product? Do they cancel in the geometric mean?

# %%
torch.manual_seed(0)
log_rho = 0.1 * torch.randn(2000, 1000) - 0.1**2 / 2  # (replies, tokens)
lengths = torch.arange(1, 1001)
sums = log_rho.cumsum(dim=1)
kinds = {"product of the ratios": sums.exp(), "geometric mean": (sums / lengths).exp()}
for axes, (label, values) in zip(both := panels(2), kinds.items(), strict=True):
    low, middle, high = values.quantile(torch.tensor([0.05, 0.5, 0.95]), dim=0)
    axes.plot(lengths, middle, label="median")
    axes.fill_between(lengths, low, high, alpha=0.2, label="90% of the replies")
    axes.set(xscale="log", xlabel="tokens in the reply", ylabel=label)
    print(f"{label} at 1,000 tokens: 90% are between {low[-1]:.5f} and {high[-1]:.5f}")
both[0].set(yscale="log")
both[0].legend(loc="lower left")
plt.show()

# %% [markdown]
# They do not cancel in the product. Variances of independent numbers add, so the sum of $T$ log-ratios has the standard deviation $0.1 \sqrt{T}$. At 1,000 tokens the products differ by a factor of many thousands. Most are near 0, and a few large ones would make up nearly the whole estimate.
#
# The logarithm of the geometric mean is that sum divided by $T$, which leaves the standard deviation $0.1 / \sqrt{T}$. Its spread gets *narrower* with length, around $e^{-0.005} = 0.995$. At 1,000 tokens, 90% of the replies are within about 1% of 1.
#
# PPO's clip range of 0.2 would therefore almost never clip a long reply. For such replies GSPO needs a far smaller range. Its paper uses $\epsilon_{\text{low}} = 0.0003$ and $\epsilon_{\text{high}} = 0.0004$.
#
# ## What breaks: a clip range of the wrong size
#
# We train with four updates in each step, so that the ratios can leave 1. The figure `clipped` is the share of the trained tokens whose ratio is outside the range, on either side. It includes those that still give a gradient because they moved against their advantage.
#
# **Predict.** With the range 0.2, which method has more tokens outside it? With the paper's range, what is the largest share that GSPO can reach?

# %%
FOUR_UPDATES = {
    "steps": 8,
    "algo.minibatches": 4,
    "algo.reduction": "sequence_mean",
    "eval.limit": 100,
    "eval.temperature": 1,
}
METHODS = {
    "GRPO, 0.2": {},
    "GSPO, 0.2": {"algo.ratio": "sequence"},
    "GSPO, paper's range": {
        "algo.ratio": "sequence",
        "algo.clip_low": 3e-4,
        "algo.clip_high": 4e-4,
    },
}
runs = {label: [lesson.train("rlvr", FOUR_UPDATES | keys)] for label, keys in METHODS.items()}
for axes, metric in zip(panels(2), ("clipped", "reward"), strict=True):
    plot_runs(axes, runs, metric)
plt.show()
for label, (run,) in runs.items():
    print(f"{label}: {torch.tensor(run.curve('clipped')[1]).mean():.1%} outside the range")

# %% [markdown]
# With the range 0.2, both methods leave nearly all tokens inside it, and both learn quickly. In this run GSPO has a few more outside than GRPO, nearly all in the first steps. Our replies are short, so their geometric mean can still move far. And when one reply leaves the range, all its tokens count.
#
# With the paper's range, the share is close to 75% in every step. That is about the largest possible share, because every ratio is 1 in the first of the four updates. A single update moves almost every reply out of the range. From then on, the replies that moved in the direction of their advantage give no gradient. This run learns most slowly, as its held-out accuracy shows.
#
# Do not copy a clip range from a paper. The right size depends on the length of the replies, and on how far one update moves the policy. Choose it on your own run, and look at both `clipped` and the reward.
#
# **What this does not show.** This is one seed, with replies of at most 56 tokens, and 100 questions for each held-out score. It does not rank the methods. GSPO's authors report its benefit with long replies and a **mixture of experts**. That is a model which sends each token through only a few of its many sub-networks. After an update, a token may go through other sub-networks, and its ratio then jumps. The mean over a reply is much steadier. Our model is not of that kind. In the authors' runs, GSPO clipped about a hundred times as many tokens as GRPO, and still learned faster.
#
# ## The same mean for stale replies
#
# In [the last lesson](v0_6_1_scale.ipynb), a sampler $\mu$ was behind the trainer, and each token got the constant weight $w_t = \pi_{\text{old}} / \mu$. TIS and IcePop judged each token alone. The geometric mean lets us judge the whole reply. Write $\bar w$ for the geometric mean of its weights. **Sequence masking** gives token $t$ the weight
#
# $$c_t = \begin{cases} w_t & \text{if } w_{\text{low}} \le \bar w \le w_{\text{high}} \\ 0 & \text{otherwise.} \end{cases}$$
#
# The mean only decides whether the reply is kept. In a kept reply, each token has its own weight, with no clip. This is separate from GSPO, which changes $\rho$ and not $w$.
#
# Take the bounds 0.5 and 5. The weights 0.01, 1 and 1 have $\bar w = 0.215$, so that reply is dropped. The weights 0.1, 1 and 8 have $\bar w = 0.928$, so that reply is kept, with its weight of 8.
#
# **Exercise.** Write `sequence_masked_weights` in [labs/v0_6/sequence_masked_weights.py](../labs/v0_6/sequence_masked_weights.py). Your `sequence_log_ratios` gives $\log \bar w$. The rule's name in the settings is `seq-mask-tis`, although it does not clip as TIS does.

# %%
lesson.check("sequence_masked_weights")
w = torch.tensor([[0.01, 1.0, 1.0], [0.1, 1.0, 8.0]])
trainer, sampler, mask = w.log() - 3, torch.full((2, 3), -3.0), torch.ones(2, 3, dtype=torch.bool)
rows = {"w": w}
for name in ("tis", "icepop", "seq-mask-tis"):
    rows[name] = correction_weights(name, trainer, sampler, mask, low=0.5, high=5)
for name, weights in rows.items():
    print(f"{name:14}", " | ".join(" ".join(f"{x:5.2f}" for x in reply) for reply in weights))

# %% [markdown]
# We repeat the last lesson's run with a staleness of 12, which failed without a correction. The figure `masked` is the share of tokens whose weight is 0.
#
# **Predict.** That run needed a weight near 0 for the tokens that the trainer no longer writes. Look at the first token of each reply above. Does sequence masking provide it?

# %%
STALE = {"steps": 40, "rollout.prompts": 4, "optim.lr": 3e-4, "rollout.staleness": 12}
STALE |= {"eval.limit": 100, "eval.temperature": 1, "algo.correction": "seq-mask-tis"}
stale = {"sequence masking": [lesson.train("rlvr", STALE)]}
for axes, metric in zip(panels(2), ("reward", "masked"), strict=True):
    plot_runs(axes, stale, metric, smooth=3)
plt.show()

# %% [markdown]
# It does, and the run learns. Such a token gets 0 if its reply is dropped, and its own small weight if the reply is kept. The right plot shows that up to about 40% of the tokens were dropped. But a kept reply may also hold a very large weight, which nothing limits. This is one seed, and [the results](../docs/results.md#Scaling-out) show how much the outcome varies over three.
#
# ## Summary
#
# - A reply's exact importance ratio is the product of its tokens' ratios. Its spread grows with the length.
# - GSPO uses their geometric mean in PPO's clipped objective. All tokens of a reply get the same weight, and are clipped together.
# - The geometric mean of a long reply stays close to 1, so it needs a much narrower clip range. A range that is too narrow slows learning.
# - With one update in a step, GSPO has GRPO's gradient, if both average within each reply.
# - Sequence masking uses the same mean to drop whole replies that are too far from the trainer's policy.
#
# ## Questions
#
# <details><summary>1. Redo the example with reply 1's ratios 1.1, 1.1 and 1.1. What does each method do with that reply?</summary>
#
# No token is above 1.2, so GRPO gives each the factor 0.367. The sequence ratio is 1.1, which is above 1.05, and the advantage is positive. GSPO clips the reply, and all three factors are 0.
# </details>
#
# <details><summary>2. Why not take the ordinary mean of the ratios?</summary>
#
# For the ratios 2 and 0.5 it is 1.25, although the reply is exactly as likely as before. The geometric mean is 1 exactly when the reply's probability has not changed.
# </details>
#
# <details><summary>3. In a reply of 1,000 tokens, one token's probability doubles, and nothing else changes. Does the sequence ratio leave the paper's range?</summary>
#
# Yes. $\bar\rho = 2^{1/1000} = 1.0007$, which is above 1.0004. With the range 0.2, that token's probability could grow by a factor of $1.2^{1000}$, which is no limit at all.
# </details>
#
# <details><summary>4. You set <code>algo.ratio=sequence</code>, and the run is the same as before. Why?</summary>
#
# By default there is one update in a step, so every ratio is 1. Set `algo.minibatches` or `algo.epochs` above 1.
# </details>
#
# ## Reading
#
# - Zheng et al., *Group Sequence Policy Optimization* (2025).
# - Shao et al., *DeepSeekMath* (2024), for the objective of GRPO that it changes.
#
# Next: [replies that are too long](v0_6_3_length.ipynb).
