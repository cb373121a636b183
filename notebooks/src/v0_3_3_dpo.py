# %% [markdown]
# # Lab v0.3, lesson 3: DPO
#
# RLHF needed two stages after SFT, and four models. It fitted a reward model to preference pairs. Then it sampled many replies, to find a policy that gets high scores from that model.
# Sampling is expensive for an agent, because every episode needs a running environment. Often we already have logs of better and worse attempts.
#
# **Can we train the policy directly on the pairs?** The method that does this is **direct preference optimisation (DPO)**. It needs two models, and no sampling.
# You need [the Bradley-Terry model](v0_2_3_reward_models.ipynb), [the KL penalty](v0_3_1_kl.ipynb) and [RLHF](v0_3_2_rlhf.ipynb). Allow about 90 minutes.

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
# ## The idea
#
# For each reward, RLHF's objective has exactly one best policy, and a formula gives it. We can also use that formula backwards, to compute the reward from the policy.
# We therefore write the reward model's loss in terms of the policy. Minimising that loss then trains the policy directly.
#
# ![DPO. The policy and the frozen reference each give the log-probability of the chosen and of the rejected reply. The differences, times beta, are two implicit rewards. Their gap goes into the Bradley-Terry loss.](diagrams/dpo_pair.svg)
#
# The derivation uses three rules for logarithms: $\log(ab) = \log a + \log b$, $\log(a / b) = \log a - \log b$, and $\log e^a = a$.
#
# ## The best policy for a given reward
#
# Take one prompt $x$, and leave it out of the notation for now. Write $R(y)$ for the reward of a reply $y$, and $\pi_{\text{ref}}$ for the reference model. Let $\pi$ be any policy.
#
# **1. Write the objective as one average.** The KL is itself an average over the policy's replies, so
#
# $$J(\pi) = \mathbb{E}_{y \sim \pi}\big[R(y)\big] - \beta\, \text{KL}(\pi \,\|\, \pi_{\text{ref}}) = \mathbb{E}_{y \sim \pi}\Big[R(y) - \beta \log \frac{\pi(y)}{\pi_{\text{ref}}(y)}\Big].$$
#
# **2. Move the reward inside the logarithm.** By the third rule, $R(y) = \beta \log e^{R(y) / \beta}$. Take out the factor $-\beta$, and join the two logarithms by the second rule:
#
# $$J(\pi) = -\beta\, \mathbb{E}_{y \sim \pi}\Big[\log \frac{\pi(y)}{\pi_{\text{ref}}(y)} - \log e^{R(y) / \beta}\Big] = -\beta\, \mathbb{E}_{y \sim \pi}\Big[\log \frac{\pi(y)}{\pi_{\text{ref}}(y)\, e^{R(y) / \beta}}\Big].$$
#
# **3. Make the denominator a distribution.** The last expression looks like a KL. But its denominators do not add up to 1 over the replies. Their sum is called the **partition function** $Z$. Dividing by it gives a policy, which we name $\pi^*$:
#
# $$Z = \sum_y \pi_{\text{ref}}(y)\, e^{R(y) / \beta}, \qquad \pi^*(y) = \frac{1}{Z}\, \pi_{\text{ref}}(y)\, e^{R(y) / \beta}.$$
#
# **4. Substitute.** The denominator of step 2 equals $Z\, \pi^*(y)$. $Z$ is the same for every reply, so it can leave the average:
#
# $$J(\pi) = -\beta\, \mathbb{E}_{y \sim \pi}\Big[\log \frac{\pi(y)}{\pi^*(y)} - \log Z\Big] = \beta \log Z - \beta\, \text{KL}(\pi \,\|\, \pi^*).$$
#
# **5. Maximise.** The first term does not depend on $\pi$. A KL is never negative, and it is 0 only when its two distributions are equal. Therefore $J$ is largest when $\pi = \pi^*$.
#
# In words, the best policy multiplies each of the reference's probabilities by $e^{R / \beta}$, and then rescales them to add up to 1.
#
# **An example.** Two replies have the reference probabilities 0.2 and 0.8, and the rewards 1 and 0. With $\beta = 0.5$, the products are $0.2\, e^2 = 1.478$ and $0.8\, e^0 = 0.8$. Therefore $Z = 2.278$, and the best policy is 0.649 and 0.351.
#
# The next cell does the same for a prompt with five possible replies.

# %%
rewards, reference = torch.arange(-2.0, 3.0), torch.tensor([0.15, 0.3, 0.35, 0.15, 0.05])
policies = {"reference": reference}
policies |= {f"β = {beta}": (reference.log() + rewards / beta).softmax(0) for beta in (3, 1, 0.3)}
for axes, (name, policy) in zip(panels(4, width=2.7, height=2.3), policies.items(), strict=True):
    axes.bar(rewards, policy)
    axes.set(title=name, xlabel="the reply's reward", xticks=rewards, ylim=(0, 1))

# %% [markdown]
# With a large $\beta$, the best policy stays near the reference. With a small one, it puts nearly all its probability on the best reply.
#
# ## The reward for a given policy
#
# For a language model we cannot compute $\pi^*$, because $Z$ is a sum over every possible reply. DPO avoids $Z$ in three more steps.
#
# **6. Solve for the reward.** Take the logarithm of step 3's formula:
#
# $$\log \pi^*(y) = \log \pi_{\text{ref}}(y) + R(y) / \beta - \log Z.$$
#
# Multiply by $\beta$, and move the reward to one side:
#
# $$R(y) = \beta \log \frac{\pi^*(y)}{\pi_{\text{ref}}(y)} + \beta \log Z.$$
#
# **7. Compare two replies.** A pair has a chosen reply $y_c$ and a rejected reply $y_r$. (The lesson on reward models wrote them as $y^+$ and $y^-$.) The Bradley-Terry model says that $y_c$ is preferred with the probability $\sigma(R(y_c) - R(y_r))$, where $\sigma(m) = 1 / (1 + e^{-m})$ is the sigmoid.
# Both replies answer the same prompt, so they have the same $Z$. It cancels:
#
# $$R(y_c) - R(y_r) = \beta \log \frac{\pi^*(y_c)}{\pi_{\text{ref}}(y_c)} - \beta \log \frac{\pi^*(y_r)}{\pi_{\text{ref}}(y_r)}.$$
#
# In the example, this gives 0.5 × log(0.649 / 0.2) − 0.5 × log(0.351 / 0.8) = 0.588 + 0.412 = 1. That is the difference of the two rewards, and we did not need $Z$.
#
# **8. Replace the unknown policy with ours.** We know neither $R$ nor $\pi^*$. RLHF represents $R$ by a network, and fits it to the pairs. DPO represents $\pi^*$ by a network, the policy $\pi_\theta$. The reward that belongs to this policy is its **implicit reward**:
#
# $$\hat R(y) = \beta \log \frac{\pi_\theta(y)}{\pi_{\text{ref}}(y)}.$$
#
# To check this, put $\hat R$ into step 3. Then $\pi_{\text{ref}}(y)\, e^{\hat R(y) / \beta} = \pi_\theta(y)$, so $Z = 1$ and $\pi^* = \pi_\theta$. The policy is always the best policy for its own implicit reward. When that reward fits the pairs, no RL stage is left to do.
#
# A reply's log-probability is the sum of its tokens' log-probabilities. The implicit reward is therefore $\beta$ times the sum of the reply's log-ratios.
#
# **Exercise.** Write `implicit_rewards` in [labs/v0_3/implicit_rewards.py](../labs/v0_3/implicit_rewards.py). Sum over the tokens in the mask, and do not take their mean.

# %%
lesson.check("implicit_rewards")

# %% [markdown]
# ## The loss and its gradient
#
# **9. The whole objective.** Train the implicit reward exactly as we trained a reward model: minimise the negative log-probability of the labels. Write $m = \hat R(y_c) - \hat R(y_r)$ for the **margin** of a pair, which the lesson on reward models called the gap. Its loss is $-\log \sigma(m)$. With the prompt written out, and averaged over the pairs,
#
# $$L(\theta) = -\mathbb{E}_{(x, y_c, y_r)}\Big[\log \sigma\Big(\beta \log \frac{\pi_\theta(y_c \mid x)}{\pi_{\text{ref}}(y_c \mid x)} - \beta \log \frac{\pi_\theta(y_r \mid x)}{\pi_{\text{ref}}(y_r \mid x)}\Big)\Big].$$
#
# **10. Its gradient.** [As for a reward model](v0_2_3_reward_models.ipynb), the derivative of a pair's loss with respect to $m$ is $-(1 - \sigma(m))$, which equals $-\sigma(-m)$.
#
# The reference is frozen, so only the policy's two log-probabilities in $m$ have a gradient. The chain rule gives
#
# $$\nabla L = -\beta\, \sigma(-m)\, \big(\nabla \log \pi_\theta(y_c) - \nabla \log \pi_\theta(y_r)\big).$$
#
# In words, an update is SFT on the chosen reply, together with the opposite of SFT on the rejected one. The weight $\sigma(-m)$ is above 0.5 for a pair that the policy ranks wrongly. It is near 0 for a pair that already has a large margin.
#
# **An example.** Take $\beta = 0.5$, and these log-probabilities of whole replies:
#
# | Reply | Policy | Reference | Log-ratio | Implicit reward |
# |---|---|---|---|---|
# | chosen | −11 | −12 | +1 | +0.5 |
# | rejected | −10 | −9 | −1 | −0.5 |
#
# The margin is 1, and $\sigma(1) = 0.731$. The loss is −log 0.731 = 0.313, and the pair's weight is 0.269. The policy still gives the rejected reply the higher probability. DPO counts only the changes from the reference.
#
# ## Limiting the margin
#
# A pair's loss falls whenever its margin grows, so it has no minimum. Usually each pair has only one label, and no opposite label stops that growth. With enough training, the policy then moves further and further from the reference, whatever $\beta$ is. There are two common ways to prevent this.
#
# The first is **label smoothing**. It assumes that a share $\varepsilon$ of the labels is wrong. (This $\varepsilon$ is not PPO's clip range.) A wrong label would reverse the margin, so
#
# $$L = -(1 - \varepsilon) \log \sigma(m) - \varepsilon \log \sigma(-m).$$
#
# By step 10, its derivative is $-(1 - \varepsilon)\, \sigma(-m) + \varepsilon\, \sigma(m)$. Since $\sigma(-m) = 1 - \sigma(m)$, that equals $\sigma(m) - (1 - \varepsilon)$. The margin therefore stops growing when $\sigma(m) = 1 - \varepsilon$, which is at $m = \log((1 - \varepsilon) / \varepsilon)$.
#
# **Exercise.** Write `dpo_loss` in [labs/v0_3/dpo_loss.py](../labs/v0_3/dpo_loss.py), with label smoothing. Its arguments are implicit rewards, so they already include $\beta$. The stub imports lab v0.2's `bradley_terry_loss(a, b)`, which is $-\log \sigma(a - b)$.

# %%
lesson.check("dpo_loss")

# %% [markdown]
# The second way is **identity preference optimisation (IPO)**. It replaces the sigmoid with a squared error. Let $h = m / \beta$, which is the gap between the two log-ratios. IPO moves $h$ towards a fixed target:
#
# $$L = \Big(h - \frac{1}{2\beta}\Big)^2.$$
#
# A smaller $\beta$ gives a larger target, so $\beta$ still decides how far the policy moves. In the example, $h = 2$ and the target is 1. The loss is 1, and IPO would make this pair's gap smaller.
#
# **Exercise.** Write `ipo_loss` in [labs/v0_3/ipo_loss.py](../labs/v0_3/ipo_loss.py).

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
# Plain DPO has no minimum. Label smoothing puts one at $m = \log(0.9 / 0.1) = 2.2$, and IPO puts one at $m = 0.5$.
#
# ## Training
#
# The recipe `dpo` starts from `tiny-sft`, with $\beta = 0.3$. It reads 3,200 of the pairs that trained the reward model. It also adds the SFT loss of the chosen replies, with the weight `algo.sft_coef`. We will remove that term below, to see its purpose.
# As in the last lesson, the hidden judge compares the trained model's stories with those of the SFT model.

# %%
runs = {"DPO + SFT term": [lesson.train("dpo")]}
(run,) = runs["DPO + SFT term"]
show_replies(run)

# %% [markdown]
# The trained model wins about four times in five, and it sampled no story during training.
#
# The derivation says that this policy also defines a reward model. The next cell computes the implicit rewards of four stories, for the prompt "Write about the fox in the park."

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
# The implicit reward puts these four stories in the same order as the judge does.
#
# ## What breaks without the SFT term
#
# **Predict.** DPO increases the margin between the chosen and the rejected replies. Does it make the chosen replies more likely?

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
# No. The left plot shows the share of training pairs with a positive margin. Both runs rank the pairs about equally well. But the middle plot shows that the implicit reward of the chosen replies is negative in both runs. With the SFT term it stays near −0.5. Without that term it ends near −3.6, which is a log-ratio of −3.6 / 0.3 = −12.
# The chosen replies have become far less likely. The rejected replies have fallen even further, and the loss depends only on the difference.
#
# Probabilities add up to 1, so other text must have become more likely. The samples show such text: sentences with several adjectives in a row, which the judge scores as nonsense. The win rate falls far below 50%, so the stories end up worse than at the start.
#
# The derivation is correct, but it finds the best policy for the implicit reward. The pairs constrain that reward only on well-formed stories, and it can be wrong on all other text. PPO samples its own replies, so its KL penalty applies to whatever it really writes.
# DPO is an **offline method**: it learns from a fixed set of data, and never sees its own replies.
#
# The probabilities of chosen replies often fall in large models too, and the SFT term is a common remedy. But our run has a tiny model and a very high learning rate, so it does not show how much harm to expect there. Rafailov et al. trained large models well without the term, and `algo.sft_coef` is 0 by default for any model but the tiny one.
#
# ## The effect of β
#
# **Predict.** To reach a given margin, does a small $\beta$ need more change in the policy, or less? These runs use DPO alone, with fewer steps and a lower learning rate. The column KL shows how far each trained policy is from the reference, on its own sampled stories.

# %%
short = {"algo.sft_coef": 0, "optim.lr": 1e-3, "steps": 30, "eval.limit": 128}
sweep = {beta: lesson.train("dpo", short | {"algo.beta": beta}) for beta in (0.03, 0.3, 3.0)}
print("\n    β  win rate     KL  gap in log-ratio")
for beta, each in sweep.items():
    after = each.summary["eval_after"]
    print(f"{beta:5}  {after['win_rate']:8.0%}  {after['kl']:5.1f}  {after['margin'] / beta:16.1f}")

# %% [markdown]
# It needs more, because the margin is $\beta$ times the gap in log-ratio. With a large $\beta$, a small change already makes the loss low. The policy then stays near the reference, and improves little.
# With a small $\beta$ it moves further, and in this short run it improves more. In a longer run it would move to text that the pairs do not cover, as we saw above.
#
# **What this does not show.** These are single runs, and a win rate from 128 stories can be off by about 9 points in either direction. The last lesson's PPO and this lesson's DPO reach similar win rates, but one small task does not rank the two methods. [The results](../docs/results.md#RLHF-and-DPO) have three seeds.
#
# ## Summary
#
# - The best policy for RLHF's objective is proportional to $\pi_{\text{ref}}(y)\, e^{R(y) / \beta}$.
# - So every policy has an implicit reward, which is $\beta$ times its log-ratio to the reference. The partition function cancels between two replies to one prompt.
# - DPO trains that reward with the Bradley-Terry loss. Label smoothing and IPO limit the margin.
# - The loss depends only on the margin, so the chosen replies can become less likely. Log their implicit reward, and read sampled replies.
#
# ## Questions
#
# <details><summary>1. Redo the table's example, with the policy's log-probabilities changed to −14 for the chosen reply and −15 for the rejected one. Is the loss better?</summary>
#
# The log-ratios are −2 and −6, so the implicit rewards are −1 and −3. The margin is 2, and the loss is 0.127. The loss is better than 0.313, although the chosen reply is now 20 times less likely than in the table.
# </details>
#
# <details><summary>2. What is the DPO loss at the very first step, whatever the data?</summary>
#
# The policy is still the reference, so both implicit rewards are 0 and the loss is log 2 = 0.693. If yours is not, the two models are getting different tokens, or dropout is on. Our logged `loss` also includes the SFT term.
# </details>
#
# <details><summary>3. Why must both replies of a pair answer the same prompt?</summary>
#
# Each prompt has its own $Z$. With two different prompts, the terms $\beta \log Z$ would not cancel in step 7.
# </details>
#
# <details><summary>4. When would you choose PPO, although it costs more?</summary>
#
# When you have a reward for new replies: a checker, a test suite, or a reward model that you trust. PPO can then learn from replies that nobody has labelled. DPO has only the pairs that it was given.
# </details>
#
# ## Reading
#
# - Rafailov et al., *Direct Preference Optimization: Your Language Model Is Secretly a Reward Model* (2023).
# - Azar et al., *A General Theoretical Paradigm to Understand Learning from Human Preferences* (2023), for IPO.
# - Pang et al., *Iterative Reasoning Preference Optimization* (2024), for the SFT term.
#
# Next: [a baseline without a critic](v0_3_4_estimators.ipynb).
