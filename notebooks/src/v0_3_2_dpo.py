# %% [markdown]
# # Lab v0.3, lesson 2: DPO
#
# RLHF took two stages and four models. It fitted a reward model to preference pairs, and then sampled
# thousands of replies to find a policy that the reward model likes.
#
# **Can we go from the pairs to the policy directly?** Direct preference optimisation (DPO) does, with two
# models and no sampling. It builds on the [Bradley-Terry loss](v0_2_2_reward_models.ipynb) and on the
# [last lesson](v0_3_1_rlhf.ipynb)'s objective. Allow about an hour.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.preferences import dpo_loss, implicit_rewards, ipo_loss
from agentrl_lab.course.displays import show_replies
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.tasks.stories.judge import story_quality

lesson = Lesson()

# %% [markdown]
# ## RLHF's objective has a known answer
#
# For one prompt, RLHF maximises $J = \mathbb{E}_{y \sim \pi}[r(y)] - \beta\, \text{KL}(\pi \,\|\, \pi_\text{ref})$
# over the replies $y$. Define a policy that is the reference, tilted towards high rewards:
#
# $$\pi^*(y) = \frac{1}{Z}\, \pi_\text{ref}(y)\, e^{r(y) / \beta},$$
#
# where $Z$ makes the probabilities add up to 1. Take logarithms and solve for the reward:
#
# $$r(y) = \beta \log \frac{\pi^*(y)}{\pi_\text{ref}(y)} + \beta \log Z.$$
#
# Put that into $J$, and the reference cancels:
#
# $$J = \mathbb{E}_{y \sim \pi}\Big[\beta \log \frac{\pi^*(y)}{\pi_\text{ref}(y)} - \beta \log \frac{\pi(y)}{\pi_\text{ref}(y)}\Big] + \beta \log Z
# = \beta \log Z - \beta\, \text{KL}(\pi \,\|\, \pi^*).$$
#
# A KL is smallest when its two sides are equal. So $\pi^*$ is the best policy. Here it is for a prompt with
# only five possible replies:

# %%
rewards, reference = torch.arange(-2.0, 3.0), torch.tensor([0.15, 0.3, 0.35, 0.15, 0.05])
policies = {"reference": reference}
policies |= {f"β = {beta}": (reference.log() + rewards / beta).softmax(0) for beta in (3, 1, 0.3)}
for axes, (name, policy) in zip(panels(4, width=2.7, height=2.3), policies.items(), strict=True):
    axes.bar(rewards, policy)
    axes.set(title=name, xlabel="the reply's reward", xticks=rewards, ylim=(0, 1))

# %% [markdown]
# A large $\beta$ stays near the reference, and a small one stakes everything on the best reply.
#
# ## A policy is a reward model in disguise
#
# We cannot compute $\pi^*$ for real, because $Z$ is a sum over every possible reply. But read the second
# equation the other way round. *Any* policy is the best one for some reward, its **implicit reward**:
#
# $$\hat r(y) = \beta\, \big(\log \pi(y) - \log \pi_\text{ref}(y)\big).$$
#
# We left out $\beta \log Z$. It is the same for all replies to one prompt, and Bradley-Terry looks only at
# their difference.
#
# **Exercise.** Write [`implicit_rewards`](../labs/v0_3/implicit_rewards.py). A reply's log-probability is
# the *sum* of its tokens'.

# %%
lesson.check("implicit_rewards")

# %% [markdown]
# Now train this reward model on the pairs as we did before, with the loss
# $-\log \sigma(\hat r_\text{chosen} - \hat r_\text{rejected})$. Its weights are the policy's weights, so when
# the reward fits, the policy that is best for it is already there. That is all of DPO.
#
# If a label is taken as certain, the loss always wants a wider gap, and the policy drifts without end.
# **Label smoothing** assumes that a share $\varepsilon$ of the labels is the wrong way round. With
# $m = \hat r_\text{chosen} - \hat r_\text{rejected}$,
#
# $$L = -(1 - \varepsilon) \log \sigma(m) - \varepsilon \log \sigma(-m).$$
#
# **Exercise.** Write [`dpo_loss`](../labs/v0_3/dpo_loss.py). The stub imports lab v0.2's
# `bradley_terry_loss(a, b)`, which is $-\log \sigma(a - b)$.

# %%
lesson.check("dpo_loss")

# %% [markdown]
# **IPO** (identity preference optimisation) cures the same drift by dropping the sigmoid. It pulls the gap
# in log-ratios, $h = m / \beta$, towards a fixed target:
#
# $$L = \Big(h - \frac{1}{2\beta}\Big)^2.$$
#
# **Exercise.** Write [`ipo_loss`](../labs/v0_3/ipo_loss.py).

# %%
lesson.check("ipo_loss")

# %%
gaps, zeros = torch.linspace(-2, 6, 161), torch.zeros(161)
axes = panels(width=6)
axes.plot(gaps, dpo_loss(gaps, zeros, 0.0), label="DPO")
axes.plot(gaps, dpo_loss(gaps, zeros, 0.1), label="DPO, ε = 0.1")
axes.plot(gaps, ipo_loss(gaps, zeros, 1.0), label="IPO, β = 1")
axes.set(xlabel="gap in implicit reward, m", ylabel="loss", ylim=(-0.1, 2.5))
axes.legend()
plt.show()

# %% [markdown]
# Plain DPO has no minimum. Smoothing puts one at $m = \log(0.9 / 0.1) = 2.2$, and IPO at $m = 0.5$. The
# settings are `algo.label_smoothing=0.1` and `algo.loss=ipo`.
#
# ## Training
#
# The recipe `dpo` starts from `tiny-sft`, and reads 3,200 of the pairs that trained the reward model. It has
# one addition, whose purpose we shall see by removing it: an SFT loss on the chosen replies, weighed by
# `algo.sft_coef`.

# %%
runs = {"DPO + SFT term": [lesson.train("dpo")]}
(run,) = runs["DPO + SFT term"]
show_replies(run)

# %% [markdown]
# It beats the SFT model about four times in five, by the hidden judge, without having sampled a single
# story in training. Is there really a reward model inside? Let us read it out.

# %%
TITLE = "Write about the fox in the park."
probes = ["The fox is kind.", "The fox is tall.", "The fox is rude.", "The owl is rude."]
policy, start = load_policy(str(run.path), "cpu"), load_policy("tiny-sft", "cpu")
chats = [[{"role": "user", "content": TITLE}, {"role": "assistant", "content": s}] for s in probes]
ids, masks = zip(*map(policy.chat.conversation, chats), strict=True)
batch = Batch.of(ids, "cpu", masks)
ours, theirs = (
    score_actions(each.model, batch.ids, batch.attention, batch.actions)[0]
    for each in (policy, start)
)
print("judge  implicit reward")
for story, reward in zip(probes, implicit_rewards(ours, theirs, batch.actions, 0.3), strict=True):
    print(f"{story_quality(TITLE, story):5}  {reward:15.2f}  {story}")

# %% [markdown]
# It ranks them as the judge does.
#
# ## What breaks without the SFT term
#
# **Predict.** DPO widens the gap between the chosen and the rejected replies. Does it make the chosen ones
# more likely?

# %%
runs["DPO alone"] = [lesson.train("dpo", {"algo.sft_coef": 0})]
show_replies(runs["DPO alone"][0], 2)
for name, (each,) in runs.items():
    print(
        f"{name}: ranks {each.summary['eval_after']['accuracy']:.0%} of held-out pairs as labelled"
    )
for axes, metric in zip(
    panels(3, width=3.7), ("accuracy", "chosen_reward", "rejected_reward"), strict=True
):
    plot_runs(axes, runs, metric, smooth=5)

# %% [markdown]
# No. Both runs rank the pairs about equally well. But alone, DPO makes the chosen *and* the rejected replies
# far less likely, and the loss does not mind, since it sees only their gap. That probability has to go
# somewhere, and it goes to text that is in no pair at all. The stories end up worse than at the start.
#
# The derivation assumed that the pairs pin down the reward for *every* reply. They cover only well-formed
# stories. PPO samples its own replies, so it pays KL on whatever it really writes. DPO never looks.
#
# Falling probabilities for chosen replies are common in large models too, and the SFT term is a common
# remedy. But the collapse here is made worse by a tiny model and a very high learning rate. Large models
# are often trained well with plain DPO, so `algo.sft_coef` is 0 by default for any model but the tiny one.
#
# ## The effect of β
#
# **Predict.** To reach a given gap in implicit reward, does a small $\beta$ need more change in the policy,
# or less? These runs use DPO alone, for fewer and gentler steps.

# %%
short = {"algo.sft_coef": 0, "optim.lr": 1e-3, "steps": 30, "eval.limit": 128}
sweep = {beta: lesson.train("dpo", short | {"algo.beta": beta}) for beta in (0.03, 0.3, 3.0)}
print("\n    β  win rate     KL  gap in log-ratio")
for beta, each in sweep.items():
    after = each.summary["eval_after"]
    print(f"{beta:5}  {after['win_rate']:8.0%}  {after['kl']:5.1f}  {after['margin'] / beta:16.1f}")

# %% [markdown]
# More. With a large $\beta$ a slight change in the log-ratio already satisfies the loss, so the policy stays near the
# reference and gains little. With a small one it moves further, and in so short a run it gains more. Go on, and it
# leaves the region that the pairs cover, as we saw above. These are single runs, and win rates from 128 stories are
# good to about 9 points either way.
#
# ## Questions
#
# <details><summary>1. What is the DPO loss at the very first step, whatever the data?</summary>
#
# The policy is still the reference, so both implicit rewards are 0 and the loss is $\ln 2 = 0.693$. If yours
# is not, the two models are seeing different tokens, or dropout is on. (Our logged `loss` adds the SFT term.)
# </details>
#
# <details><summary>2. The gradient of the loss is $-\beta\, \sigma(-m)\, (\nabla \log \pi(\text{chosen}) - \nabla \log \pi(\text{rejected}))$. What does the middle factor do?</summary>
#
# It weighs a pair by how wrongly the policy ranks it now. Pairs that are already well apart fade out. The
# rest is SFT on the chosen reply, and SFT in reverse on the rejected one.
# </details>
#
# <details><summary>3. When would you choose PPO, for all its cost?</summary>
#
# When there is a reward for *new* replies: a checker, a test suite, or a reward model that you trust. PPO
# can then learn from replies that nobody has labelled. DPO has only the pairs that it was given.
# </details>
#
# ## Reading
#
# - Rafailov et al., *Direct Preference Optimization: Your Language Model Is Secretly a Reward Model* (2023).
# - Azar et al., *A General Theoretical Paradigm to Understand Learning from Human Preferences* (2023), for IPO.
# - Pang et al., *Iterative Reasoning Preference Optimization* (2024), for the SFT term.
#
# Next: [RL without a critic](v0_3_3_estimators.ipynb).
