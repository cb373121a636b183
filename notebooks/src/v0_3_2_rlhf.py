# %% [markdown]
# # Lab v0.3, lesson 2: RLHF with PPO
#
# No simple rule says whether a story or an explanation is good. But people can compare two replies, and a reward model can learn from their choices. Training a policy against such a model is **reinforcement learning from human feedback (RLHF)**.
# It is the method that trained InstructGPT to follow instructions. InstructGPT also added a pretraining loss, which we leave out. Our own feedback is synthetic: a rule made the choices.
#
# This is the first lesson that applies RL to a language model. Agents are trained with the same parts: a reward for each token, a mask, advantages and a clipped loss.
#
# **How does one score for a whole reply become an update for each token?** You need [GAE](v0_1_6_gae.ipynb), [PPO](v0_1_8_ppo.ipynb), [reward models](v0_2_3_reward_models.ipynb) and [the KL penalty](v0_3_1_kl.ipynb).
# The course includes the two trained models of lab v0.2, as `tiny-sft` and `tiny-reward`. Allow about two hours.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.tokens import token_gae, token_rewards
from agentrl_lab.course.displays import show_replies
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs

lesson = Lesson()

# %% [markdown]
# ## The pipeline
#
# RLHF has three stages. You did the first two in lab v0.2.
#
# ![The three stages of RLHF. SFT trains a pretrained model on written replies. A reward model is trained from the SFT model on preference pairs. The PPO stage uses two copies of the SFT model, as policy and reference, and two of the reward model, as critic and scorer.](diagrams/rlhf_stages.svg)
#
# The third stage holds four models in memory:
#
# | Model | Starts as | Learns? | Gives |
# |---|---|---|---|
# | Policy $\pi_\theta$ | the SFT model | yes | replies, and the log-probability of each token |
# | Reference $\pi_{\text{ref}}$ | the SFT model | no | another log-probability for each token |
# | Reward model | the result of stage 2 | no | one score $R$ for each reply |
# | Critic $V$ | the reward model | yes | a value for each token |
#
# An episode is one reply $y$ to a prompt $x$. The action $a_t$ is token $t$ of the reply. The state $s_t$ is the prompt with the tokens before $a_t$. The objective is the last lesson's, averaged over the prompts:
#
# $$J(\theta) = \mathbb{E}_x \Big[\mathbb{E}_{y \sim \pi_\theta}\big[R(x, y)\big] - \beta\, \text{KL}(\pi_\theta \,\|\, \pi_{\text{ref}})\Big].$$
#
# Each training step follows the picture below from top to bottom. The next sections build its parts in that order.
#
# ![One training step. The policy samples replies. The reward model scores them, the reference gives log-ratios, and the critic gives values. Scores and log-ratios become token rewards. GAE turns those and the values into advantages for the policy and targets for the critic.](diagrams/rlhf_step.svg)
#
# ## A reward for each token
#
# GAE needs a reward for each action, but the reward model scores only a finished reply. Let the reply have $T$ tokens. (This $T$ is not the temperature.) Let $d_t = \log \pi_{\text{old}}(a_t \mid s_t) - \log \pi_{\text{ref}}(a_t \mid s_t)$. Here $\pi_{\text{old}}$ is the policy when it sampled the reply.
#
# The last lesson showed that the KL is the average of $\sum_t d_t$, so $J$ is the average of $R - \beta \sum_t d_t$. We divide this total among the tokens. Each token gets its own penalty, and the last token also receives the score:
#
# $$r_t = -\beta\, d_t \quad \text{for } t < T, \qquad r_T = R - \beta\, d_T.$$
#
# These rewards add up to $R - \beta \sum_t d_t$, so maximising the expected return maximises $J$, and we have an ordinary RL problem. The rewards are plain numbers, with no gradient.
#
# A row may end in padding, so the last action is the last true position of [the loss mask](v0_2_2_sft.ipynb), which is usually not the last column.
#
# **Exercise.** Write `token_rewards` in [labs/v0_3/token_rewards.py](../labs/v0_3/token_rewards.py). Its `kl` holds the $d_t$, and its `kl_coef` is $\beta$. `mask.cumsum(dim=1)` counts a row's actions so far, which helps to find the last one.

# %%
lesson.check("token_rewards")

# %% [markdown]
# ## An advantage for each token
#
# The critic is a language model with a value head. The reward model reads its head only at the last token, but the critic reads it at every position. Its output $V_t$ predicts the sum of the rewards from token $t$ on, given the text before token $t$. $V_t$ is therefore read one position earlier, with the same shift as the logits.
# Our critic starts as a copy of the reward model, which has already learned which words make a story good.
#
# [GAE](v0_1_6_gae.ipynb) then gives each token a TD error $\delta_t$, an advantage $A_t$ and a target $\hat G_t$ for the critic, from the last token backwards:
#
# $$\delta_t = r_t + \gamma\, V_{t+1} - V_t, \qquad A_t = \delta_t + \gamma \lambda\, A_{t+1}, \qquad \hat G_t = A_t + V_t.$$
#
# Nothing follows the last token, so $V_{T+1} = A_{T+1} = 0$. This also holds for a reply that was cut at the limit on the length. Unlike a truncated episode in lab v0.1, it has received its final score.
# With $\lambda = 0$, the advantage relies on the critic's next prediction. With $\lambda = 1$, it is the real return minus $V_t$.
# The discount $\gamma$ is usually 1 for text. With a lower one, a long reply's score would count for less than a short reply's.
#
# **An example.** A reply has three tokens and the score $R = 2$. Take $\beta = 0.2$, $\gamma = 1$ and $\lambda = 0.5$. The columns $d_t$ and $V_t$ are given. Fill in the others from the bottom row upwards.
#
# | Token | $d_t$ | $V_t$ | $r_t$ | $\delta_t$ | $A_t$ | $\hat G_t$ |
# |---|---|---|---|---|---|---|
# | very | 0.5 | 0.5 | −0.1 | −0.1 + 0.6 − 0.5 = 0 | 0 + 0.5 × 1.1 = 0.55 | 1.05 |
# | kind | 1 | 0.6 | −0.2 | −0.2 + 1.8 − 0.6 = 1 | 1 + 0.5 × 0.2 = 1.1 | 1.7 |
# | (end) | 0 | 1.8 | 2 | 2 + 0 − 1.8 = 0.2 | 0.2 | 2 |
#
# The end token receives the score, but "kind" gets the largest advantage. The critic's prediction rose from 0.6 to 1.8 when it read that word.
#
# One thing differs from lab v0.1. Here "$t + 1$" means the next action, which is not always the next column. The critic also outputs numbers on padding, and those must not be used. In later labs, a tool's output will stand between two actions, and GAE must skip it.
#
# **Exercise.** Write `token_gae` in [labs/v0_3/token_gae.py](../labs/v0_3/token_gae.py). Loop backwards over the columns, and keep each row's next value and next advantage. Where the mask is false, leave both unchanged.

# %%
lesson.check("token_gae")

# %% [markdown]
# Here is a longer reply that we made up, again with a score of 2. The positions outside the mask hold the number 9, which would be easy to see if it were used by mistake.
#
# **Predict.** Which tokens get a large advantage with $\lambda = 0$? Which with $\lambda = 1$?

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
    print(f"{name:18}", *(f"{number:+.2f}" for number in table[mask]))

# %% [markdown]
# With $\lambda = 0$, almost all the advantage goes to "kind", where the critic's prediction rose. With $\lambda = 1$, the words before it get a similar advantage. The tokens after it get little in both cases, because the critic already expected the score by then.
#
# ## Whitening
#
# Reward models differ in the scale of their scores, and the size of the gradient follows that scale. PPO therefore whitens the advantages. It subtracts their mean and divides by their standard deviation, over all the actions of the batch. Write $\tilde A_t$ for the result.
#
# If the example's reply were the whole batch, the mean would be 0.617 and the deviation 0.370. The advantages would become −0.18, +1.30 and −1.12. The critic's targets are computed before whitening, because they must stay in units of reward.
#
# **Exercise.** Write `whiten_tokens` in [labs/v0_3/whiten_tokens.py](../labs/v0_3/whiten_tokens.py). `values[mask]` is a flat tensor of the actions, and the stub imports lab v0.1's `whiten`.

# %%
lesson.check("whiten_tokens")

# %% [markdown]
# ## The two losses
#
# **1. The policy.** It minimises lab v0.1's `clipped_policy_loss`, with one term for each token. Let $\rho_t = \pi_\theta(a_t \mid s_t) / \pi_{\text{old}}(a_t \mid s_t)$, and let $N$ be the number of actions. The sum runs over the actions of all the replies:
#
# $$L_{\text{policy}} = -\frac{1}{N} \sum_t \min\big(\rho_t \tilde A_t,\; \text{clip}(\rho_t, 1 - \epsilon, 1 + \epsilon)\, \tilde A_t\big).$$
#
# This raises the probability of tokens with a positive advantage, and lowers that of the others. With $\epsilon = 0.2$, a token's term stops falling once its probability has moved by 20% in that direction. The loss has no KL term, because the penalty is already inside the advantages.
#
# **2. The critic.** It learns to predict the targets $\hat G_t$. They come from the values that the critic gave when the step began, which we now call $V^{\text{old}}_t$. They stay fixed during the step's updates.
# The critic's loss also has a clip, which is called **value clipping**. Let $V_t$ be the new value, and $V^{\text{clip}}_t = \text{clip}(V_t, V^{\text{old}}_t - c, V^{\text{old}}_t + c)$. Then
#
# $$L_{\text{critic}} = \frac{1}{N} \sum_t \tfrac12 \max\big((V_t - \hat G_t)^2,\; (V^{\text{clip}}_t - \hat G_t)^2\big).$$
#
# Take "kind" from the example, with the old value 0.6 and the target 1.7. Our $c$ is 0.5, so the clipped value stays between 0.1 and 1.1.
#
# | New value | Plain error² | Clipped error² | Loss | The update |
# |---|---|---|---|---|
# | 0.9 | 0.64 | 0.64 | 0.32 | raises the value |
# | 1.4 | 0.09 | 0.36 | 0.18 | does nothing, since the clipped value has no gradient |
# | −0.3 | 4 | 2.56 | 2 | raises the value |
#
# The update stops when the value has moved by $c$ towards its target. If the value moves the wrong way, or goes far past the target, the plain error is the larger one, and the update corrects it.
#
# **Exercise.** Write `clipped_value_loss` in [labs/v0_3/clipped_value_loss.py](../labs/v0_3/clipped_value_loss.py). It returns each token's loss, with no mean. Its `returns` are the $\hat G_t$, and its `clip` is $c$. `clamp` accepts tensors as its limits.

# %%
lesson.check("clipped_value_loss")

# %% [markdown]
# ## Training
#
# One step of the recipe `rlhf-ppo` does the following:
#
# 1. Sample two stories for each of 16 prompts.
# 2. Without gradients, compute the scores, the log-ratios and the values.
# 3. Compute the token rewards with $\beta = 0.3$, and the advantages with $\lambda = 0.95$. Compute the targets, and then whiten the advantages.
# 4. Split the stories into two minibatches. For each, update the policy and the critic.
#
# To measure the result we use the [hidden judge](../agentrl_lab/tasks/stories/judge.py), which prefers up to four cheerful, varied sentences on the topic. We log its score as `judge`, and training never uses it. We also log `reward`, the reward model's score without the penalty, and `kl`, the sum of a reply's $d_t$. All three are means over a step's replies.
# After 50 steps, the policy and the SFT model each write 300 stories on held-out topics. The win rate is the share of prompts on which the judge prefers the policy's story. A tie counts as half, so it starts near 50%.

# %%
runs = {"β = 0.3": [lesson.train("rlhf-ppo")]}
show_replies(runs["β = 0.3"][0])

# %% [markdown]
# The trained policy wins about four times in five, according to a judge that it was never trained on.
#
# ## What breaks without the penalty
#
# **Predict.** With $\beta = 0$, what will happen to the reward? What will happen to the judge's score?

# %%
runs["β = 0"] = [lesson.train("rlhf-ppo", {"algo.kl_coef": 0})]
show_replies(runs["β = 0"][0], 2)
for axes, metric in zip(panels(3, width=3.7), ("reward", "judge", "kl"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)

# %% [markdown]
# This is **reward hacking**: the policy gets a high reward in a way that we did not intend. In this run, for about twelve steps, the reward and the judge's score rise together. Then the policy finds text on which the reward model is wrong, and repeats one pleasant sentence.
# Its reward ends well above that of the first run, while its true quality ends far below where it began. Training for too long against an imperfect reward model is also called **over-optimisation**.
#
# The code has no bug. The policy maximised the reward that we gave it. In a real project there is no hidden judge, so the middle plot does not exist. You would see only a rising reward, a KL of tens of nats, and the replies, if you read them.
#
# ## Choosing a KL instead of a coefficient
#
# The right $\beta$ depends on the scale of the reward, so a value from one task rarely suits another. It is often easier to choose a target for the KL. An **adaptive KL controller** then changes $\beta$ after each step:
#
# $$\beta \leftarrow \beta\, \big(1 + \text{rate} \times \text{clip}(\text{KL} / \text{target} - 1,\, -0.2,\, 0.2)\big).$$
#
# Here KL is the mean of $\sum_t d_t$ over the step's replies. If it is above the target, $\beta$ rises. The clip stops one noisy measurement from changing $\beta$ by much.
#
# Take $\beta = 0.3$, a target of 1.5 and a rate of 0.5. A measured KL of 3 gives 3 / 1.5 − 1 = 1, which is clipped to 0.2. The new $\beta$ is 0.3 × (1 + 0.5 × 0.2) = 0.33.
#
# **Exercise.** Write `adapt_kl_coef` in [labs/v0_3/adapt_kl_coef.py](../labs/v0_3/adapt_kl_coef.py).

# %%
lesson.check("adapt_kl_coef")

# %% [markdown]
# We ask for 1.5 nats for each story, which is about half of the first run's KL.
#
# **Predict.** The KL starts at 0. What will $\beta$ do in the first steps? Will the KL stop when it reaches the target?

# %%
runs["adaptive"] = [lesson.train("rlhf-ppo", {"algo.kl_target": 1.5, "algo.kl_rate": 0.5})]
del runs["β = 0"]
left, right = panels(2)
plot_runs(left, runs, "kl", smooth=3)
left.axhline(1.5, color="0.4", linestyle=":")
plot_runs(right, {"adaptive": runs["adaptive"]}, "kl_coef")
plt.show()

# %% [markdown]
# $\beta$ falls while the KL is below the target, and rises after the KL has passed it. It can change by only 10% in a step, so the KL first rises far above the target, to about 7 in this run. It comes back to about 1.5 only near the end.
# The win rate is lower than in the first run. That is what we expect, because a policy that must stay nearer to the reference cannot improve as much.
#
# **What this does not show.** Each curve is one seed. [The results](../docs/results.md#RLHF-and-DPO) have the runs with and without the penalty on three seeds. Our reward model is tiny, and the policy finds its errors within a few dozen steps.
# Gao et al. measured the same rise and fall with much larger reward models, and used a still larger one as their hidden judge. A larger reward model let the policy reach a higher quality.
#
# To train with your own code and your models from lab v0.2, run `agentrl-lab train rlhf-ppo model=runs/sft-1 reward=runs/reward-model-1 --mine --out runs/my-rlhf`.
#
# ## Summary
#
# - RLHF has three stages: SFT, a reward model, and RL. PPO needs four models, of which the policy and the critic learn.
# - Each token gets its own KL penalty, and the last token receives the reply's score.
# - GAE uses the critic to give each token an advantage. It skips the tokens that the policy did not write.
# - Without the KL penalty, the policy finds replies that the reward model scores wrongly. The reward curve alone does not show this.
#
# ## Questions
#
# <details><summary>1. Redo the three-token example with λ = 1. What are the advantages and the targets?</summary>
#
# The TD errors are still 0, 1 and 0.2. The advantages are 1.2, 1.2 and 0.2. The targets are 1.7, 1.8 and 2, which are exactly the sums of the rewards from each token on.
# </details>
#
# <details><summary>2. PPO's clip already limits change. Why is a KL penalty needed too?</summary>
#
# The clip compares the policy with the policy at the start of this step. Many small steps can still add up to a large change, and the run with $\beta = 0$ used the clip in every step. The penalty compares the policy with the start of training.
# </details>
#
# <details><summary>3. Why must the value for a token be read at the position before it?</summary>
#
# The value is that token's baseline. A value that had seen the token would already include how good the token was. Subtracting it would remove the advantage that the token should get.
# </details>
#
# <details><summary>4. How would you repair the reward model itself?</summary>
#
# Label pairs of the trained policy's replies, and train the reward model again. Repetitive stories then appear in its data as rejected replies. Real RLHF projects repeat this several times.
# </details>
#
# ## Reading
#
# - Ouyang et al., *Training Language Models to Follow Instructions with Human Feedback* (2022), the InstructGPT paper.
# - Ziegler et al., *Fine-Tuning Language Models from Human Preferences* (2019), for the adaptive controller.
# - Gao et al., *Scaling Laws for Reward Model Overoptimization* (2022).
#
# Next: [DPO](v0_3_3_dpo.ipynb).
