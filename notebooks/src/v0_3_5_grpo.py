# %% [markdown]
# # Lab v0.3, lesson 5: GRPO
#
# We have a language model, some questions, and a program that scores an answer. We have no correct replies for the model to imitate. **Group relative policy optimisation (GRPO)** trains the model from the scores alone.
# It samples several replies to each question, and makes the replies that scored above their average more likely.
#
# The DeepSeekMath paper introduced GRPO in 2024, and DeepSeek-R1 was trained with it. Most agents in this course are trained with it too.
#
# **What exactly does GRPO compute, and why is each part there?** We build the objective in six steps, work one group by hand, and train a model with a loop of about 15 lines.
#
# You need only [policy gradients](v0_1_4_policy_gradients.ipynb) and [language models](v0_2_1_language_models.ipynb). GRPO borrows four more things: a baseline, a ratio, a clip and a KL term. Each step explains the one that it adds, and links to the full argument. If you skipped those lessons' exercises, the library's solutions run in their place.
#
# Allow two and a half hours. On the short route, skip "What breaks without the clip", the exercise `grpo_diagnostics` and the folded note in step 5, and allow two.

# %%
import copy
import random

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.grpo import grpo_diagnostics, grpo_loss
from agentrl_lab.course.builds import GOALS, held_out_score, pretrained, training_data
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.minimal.sft import pad_rows
from agentrl_lab.rewards import grade_answer

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# The model that we train is the policy, $\pi_\theta$, and $\theta$ stands for its weights. It reads a prompt $x$ and writes a reply $y$, one token at a time. The reply then gets one number, its reward $R$. In this lesson, the prompt asks for a sum.
# The reward is 1 if the answer is right, and otherwise 0.
#
# One training step of GRPO has four parts:
#
# 1. Choose some prompts. Sample $n$ replies to each. The replies to one prompt are a group.
# 2. Give every reply its reward.
# 3. Compare each reward with the others in its group. The result is the reply's advantage.
# 4. Change the weights, so that the tokens of a reply with a positive advantage become more likely, and those of a reply with a negative advantage less likely.
#
# ![GRPO's data flow. Sampled replies go to the reward function and to three versions of the model. Their outputs become advantages, ratios and KL estimates, which combine into one loss.](diagrams/grpo_data_flow.svg)
#
# The steps below explain each box. The words in brackets are tensor shapes. Each reply is one row, so there are prompts × $n$ rows. The picture has three versions of the model:
#
# | Name | Which weights | When it changes | What it is for |
# |---|---|---|---|
# | policy, $\pi_\theta$ | the present ones | at every optimiser step | It learns. Only it gets a gradient. |
# | old policy, $\pi_{\text{old}}$ | those that sampled this batch | with every new batch | It limits how much one batch changes the policy. |
# | reference model, $\pi_{\text{ref}}$ | those from before training | never | It limits how much the whole run changes the policy. |
#
# The old policy needs no copy of the weights. We only store the log-probabilities that it gave to the sampled tokens. [PPO](v0_1_8_ppo.ipynb), the method that GRPO simplifies, trains one more model, the critic, to predict the reward. GRPO uses the group's mean in its place.
#
# ## The derivation
#
# We start from REINFORCE, the simplest policy gradient. Each later step adds one part, to solve one problem:
#
# | Step | The problem | What we add |
# |---|---|---|
# | 1 | A reward has no gradient. | REINFORCE: weight each reply's log-probability by its reward. |
# | 2 | That gradient is noisy. | Subtract the group's mean reward. |
# | 3 | Rewards have different scales. | Divide by the group's standard deviation. |
# | 4 | A second update uses samples from an older policy. | A probability ratio, and a clip on it. |
# | 5 | Over a whole run, the policy can move far from its start. | A KL term. |
# | 6 | Replies differ in length. | A mask, and a rule for averaging. |
#
# ### Step 1: REINFORCE
#
# Write $\pi_\theta(y \mid x)$ for the probability that the policy writes the reply $y$ to the prompt $x$. We want to maximise the expected reward $J$. The symbol $\mathbb{E}$ means an average, here over all prompts and over the replies $y \sim \pi_\theta$ that the policy samples:
#
# $$J(\theta) = \mathbb{E}_{x,\ y \sim \pi_\theta}\big[R(x, y)\big].$$
#
# We cannot differentiate the program that computes $R$. But [the policy gradient](v0_1_4_policy_gradients.ipynb) is $\nabla J = \mathbb{E}\big[R(x, y)\, \nabla \log \pi_\theta(y \mid x)\big]$, which we can estimate from $n$ sampled replies $y_1, \dots, y_n$, with the rewards $R_1, \dots, R_n$.
#
# A reply's probability is the product of its tokens' probabilities, so its logarithm is a sum. Let $T_i$ be the number of tokens in reply $i$. Let $y_{i,t}$ be its token number $t$, and $y_{i,\lt t}$ the tokens before that. We give that token's log-probability a short name:
#
# $$\ell_{i,t} = \log \pi_\theta(y_{i,t} \mid x, y_{i,\lt t}), \qquad \nabla J \approx \frac{1}{n} \sum_{i=1}^{n} \sum_{t=1}^{T_i} R_i\, \nabla \ell_{i,t}.$$
#
# This is REINFORCE. It says: raise the log-probability of every sampled token, in proportion to its reply's reward. It is supervised training on the model's own replies, with the reward as a weight.
#
# ### Step 2: subtract the group's mean
#
# REINFORCE is right on average, but one batch gives a noisy estimate. If all the rewards are near 10, it raises every sampled reply strongly, and the useful differences between them are a small part of the result.
#
# A *baseline* is a number that we subtract from every reward. If it does not depend on the reply, the average gradient stays the same: the probabilities always add up to 1, so raising all replies alike changes nothing on average. [The lesson on baselines](v0_1_5_baselines.ipynb) has the proof.
#
# A good baseline is the reward that we expect for this prompt. GRPO estimates it by the group's mean, $\bar R = (R_1 + \dots + R_n) / n$, and replaces $R_i$ with $R_i - \bar R$. This mean contains $R_i$, so it depends a little on the reply.
# That [only multiplies the average gradient by a constant](v0_3_4_estimators.ipynb), $(n - 1) / n$.
#
# For example, the rewards 1, 0, 0, 0 become +0.75, −0.25, −0.25 and −0.25. So do the rewards 11, 10, 10, 10. In both groups, the best reply is raised and the others are lowered.
#
# ### Step 3: divide by the group's standard deviation
#
# One task pays 0 or 1, and another pays 0 or 100. We would like the same settings to work for both, so GRPO divides by the standard deviation $\sigma$, which measures the typical distance of the rewards from their mean. The result is the **group-relative advantage**:
#
# $$A_i = \frac{R_i - \bar R}{\sigma}, \qquad \sigma = \sqrt{\frac{1}{n - 1} \sum_{j=1}^{n} (R_j - \bar R)^2}.$$
#
# The rewards 1, 0, 0, 0 and the rewards 100, 0, 0, 0 now give the same advantages. Every token of reply $i$ gets the same $A_i$. GRPO does not try to find out which token caused the reward.
#
# The estimate of the gradient is now $\frac{1}{n} \sum_i \sum_t A_i\, \nabla \ell_{i,t}$. Unlike the baseline, the division does change its average, because each prompt has its own $\sigma$. [The next lesson](v0_3_6_variants.ipynb) shows which prompts count for more.
#
# If all the rewards of a group are equal, no reply is better than another, and all its advantages are 0. We call it an **idle group**. The formula gives 0 / 0 there, so the code adds $10^{-9}$ to $\sigma$. The numerator must then be exactly 0.
# A rounding error in the mean, divided by an equally tiny $\sigma$, would become an advantage of ordinary size. The stub imports `centred_advantages(rewards)`, which subtracts each group's mean, and returns exact zeros for an idle group.
#
# The paper does not say whether $\sigma$ divides by $n$ or by $n - 1$. We use $n - 1$, as `torch.std` and [the large frameworks](../docs/frameworks.md) do.
#
# **Exercise.** Write `group_norm_advantages` in [labs/v0_3/group_norm_advantages.py](../labs/v0_3/group_norm_advantages.py).

# %%
lesson.check("group_norm_advantages")

# %% [markdown]
# ### Step 4: the ratio and the clip
#
# Sampling is slow, so we would like to take several optimiser steps on one batch. After the first of them, the policy differs from the old policy that sampled the batch. The probability ratio measures the difference for one token:
#
# $$\rho_{i,t} = \frac{\pi_\theta(y_{i,t} \mid x, y_{i,\lt t})}{\pi_{\text{old}}(y_{i,t} \mid x, y_{i,\lt t})} = \exp\big(\ell_{i,t} - \ell^{\text{old}}_{i,t}\big).$$
#
# A ratio of 1.3 means that the policy now writes this token 1.3 times as often as the old policy did. This sample should therefore count 1.3 times, and we maximise $\rho_{i,t} A_i$. This weighting is [importance sampling](v0_1_7_trust_regions.ipynb).
#
# The old log-probability is a constant, and the derivative of $\exp$ is $\exp$. So, without the indices,
#
# $$\nabla (\rho A) = \rho\, A\, \nabla \ell.$$
#
# At the first optimiser step, $\rho = 1$. The gradient is then $A\, \nabla \ell$, exactly as in step 3. The value of $\rho$ is 1, but its gradient is not 0.
#
# The ratio corrects only for the choice of this token, and not for the tokens before it. And the batch has only a few replies, so $\rho A$ is a good guide only while the policy stays near the old policy. To keep it near, GRPO uses [PPO's clip](v0_1_8_ppo.ipynb), which removes a token's gradient once its probability has moved far enough:
#
# $$\min\big(\rho A,\ \text{clip}(\rho, 1 - \epsilon, 1 + \epsilon)\, A\big).$$
#
# The function $\text{clip}$ moves a number that is outside the range to the nearest end of the range. The clip range $\epsilon$ is usually 0.2. The minimum has four cases:
#
# | Advantage | Ratio | What has happened | The minimum is | Its derivative with respect to $\ell$ |
# |---|---|---|---|---|
# | positive | above $1 + \epsilon$ | A good token has risen enough. | $(1 + \epsilon) A$ | 0 |
# | positive | any other | A good token may still rise. | $\rho A$ | $\rho A$ |
# | negative | below $1 - \epsilon$ | A bad token has fallen enough. | $(1 - \epsilon) A$ | 0 |
# | negative | any other | A bad token may still fall. | $\rho A$ | $\rho A$ |
#
# A token in the first or the third case is a **clipped token**. A token that moved in the wrong direction is never clipped, so the next update can correct it.
#
# ### Step 5: the KL term
#
# The clip limits what one batch does. Over many batches, the policy can still move far from its start. It may then lose skills that the reward does not measure, or find replies that the reward scores wrongly.
#
# GRPO therefore subtracts a penalty for differing from the reference model. [The KL divergence](v0_3_1_kl.ipynb) measures that difference: it is 0 for equal models, and otherwise positive. At one position, it is the average of $\log(\pi_\theta / \pi_{\text{ref}})$ over the vocabulary, with each token weighted by its probability under the policy.
# GRPO estimates it from the one sampled token, with an estimator that is known as k3:
#
# $$k_{i,t} = u_{i,t} - \log u_{i,t} - 1, \qquad u_{i,t} = \frac{\pi_{\text{ref}}(y_{i,t} \mid x, y_{i,\lt t})}{\pi_\theta(y_{i,t} \mid x, y_{i,\lt t})} = \exp\big(\ell^{\text{ref}}_{i,t} - \ell_{i,t}\big).$$
#
# Over the policy's tokens, the average of $-\log u$ is the KL divergence. The average of $u$ is $\sum \pi_\theta \cdot \pi_{\text{ref}} / \pi_\theta = 1$, so adding $u - 1$ does not change the average. It makes $k$ equal to 0 where the two models agree, and positive everywhere else.
#
# The penalty is $\beta k$, where $\beta$ is the KL coefficient. [RLHF with PPO](v0_3_2_rlhf.ipynb) subtracts its penalty from the reward. GRPO puts it directly into the loss, so the advantages do not contain it.
#
# We will need its derivative. The derivative of $u$ with respect to $\ell$ is $-u$, and that of $-\log u$ is 1. So
#
# $$\frac{\partial k}{\partial \ell} = 1 - u.$$
#
# If the policy gives the token more probability than the reference does, then $u \lt 1$, and the penalty lowers that probability. If it gives less, the penalty raises it.
#
# <details><summary>The direction of this KL</summary>
#
# The value of k3 estimates $\text{KL}(\pi_\theta \Vert \pi_{\text{ref}})$, the reverse KL. Its average gradient is that of the forward KL, which has the two models in the opposite order. Both are smallest when the policy equals the reference, so the penalty still works. [The KL lesson](v0_3_1_kl.ipynb) derives this, and a correction that the paper does not use.
#
# </details>
#
# ### Step 6: one number for the batch
#
# Every token now has a term, and the optimiser needs one number. Replies differ in length, so we add padding to the shorter rows of the tensor. A mask is true on the tokens that the model wrote, including its end token.
# It is false on the prompt and on the padding, which the model did not choose. This is [the loss mask](v0_2_2_sft.ipynb).
#
# There are two common ways to average. The rule that we choose is called the **reduction**. Each can be written as a weight $w_{i,t}$ for every written token. This weight multiplies the token's term, and is neither one of the model's weights $\theta$ nor the $w_t$ of policy gradients. For one group:
#
# - The **sequence mean** averages within each reply, and then over the replies: $w_{i,t} = 1 / (n\, T_i)$. Every reply has the same total weight. The paper uses this.
# - The **token mean** takes one average over all the written tokens: $w_{i,t} = 1 / (T_1 + \dots + T_n)$. Every token has the same weight.
#
# With several groups, put the number of rows in the place of $n$. Step 1 had no division by $T_i$, so the sequence mean changes what is optimised. [The next lesson](v0_3_6_variants.ipynb) shows the effect.
#
# **Exercise.** Write `loss_weights` in [labs/v0_3/loss_weights.py](../labs/v0_3/loss_weights.py). Its stub calls a written token an action.

# %%
lesson.check("loss_weights")

# %% [markdown]
# ## The whole objective
#
# Put the six steps together. Read the formula from the inside: a clipped term and a KL term for one token, then the mean over a reply's tokens, and then the mean over the group. This is equation 3 of DeepSeekMath, in our letters:
#
# $$J_{\text{GRPO}}(\theta) = \mathbb{E}_{x,\ y_1, \dots, y_n \sim \pi_{\text{old}}} \Bigg[ \frac{1}{n} \sum_{i=1}^{n} \frac{1}{T_i} \sum_{t=1}^{T_i} \Big( \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 1 - \epsilon, 1 + \epsilon)\, A_i\big) - \beta\, k_{i,t} \Big) \Bigg],$$
#
# $$A_i = \frac{R_i - \bar R}{\sigma}, \qquad \rho_{i,t} = e^{\ell_{i,t} - \ell^{\text{old}}_{i,t}}, \qquad k_{i,t} = u_{i,t} - \log u_{i,t} - 1, \qquad u_{i,t} = e^{\ell^{\text{ref}}_{i,t} - \ell_{i,t}}.$$
#
# | Here | In the paper | Meaning | In the code |
# |---|---|---|---|
# | $x$, $y_i$ | $q$, $o_i$ | the prompt, and reply $i$ | `ids` |
# | $n$ | $G$ | the size of a group | `rewards.shape[1]` |
# | $T_i$ | $\lvert o_i \rvert$ | the length of reply $i$ | `mask.sum(dim=1)` |
# | $R_i$, $\bar R$, $\sigma$ | $r_i$, mean, std | a reward, and its group's mean and standard deviation | `rewards` |
# | $A_i$ | $\hat A_{i,t}$ | the advantage | `advantages` |
# | $\ell$, $\ell^{\text{old}}$, $\ell^{\text{ref}}$ | | a token's log-probability under the three models | `log_probs`, `old_log_probs`, `reference_log_probs` |
# | $\epsilon$, $\beta$ | $\varepsilon$, $\beta$ | the clip range and the KL coefficient | `clip`, `kl_coef` |
#
# In code, the expectation $\mathbb{E}$ becomes the mean over the batch's prompts. Optimisers minimise, so the loss is $L = -J_{\text{GRPO}}$. Steps 4, 5 and 6 give its derivative for one token:
#
# $$\frac{\partial L}{\partial \ell_{i,t}} = w_{i,t} \Big( -c_{i,t}\, \rho_{i,t} A_i + \beta\, (1 - u_{i,t}) \Big).$$
#
# Here $c_{i,t}$ is 0 for a clipped token, and otherwise 1. Gradient descent moves against the derivative, so a negative derivative makes the token more likely. PyTorch's `backward` computes these numbers, and carries them on through the model to the weights.
#
# ## One group by hand
#
# We make up a short example, which is not from the training data. The prompt is "What is 2+3?", and $n = 4$. The replies are 5, 6, 4 and 15. Suppose that each digit is one token, and that each reply closes with the end token. We use $\epsilon = 0.2$ and $\beta = 0.04$.
#
# ![Four replies to one prompt. The first is right and has the advantage +1.5, and the others have −0.5. Two tokens are clipped, and three positions are padding.](diagrams/grpo_group_tokens.svg)
#
# **1. The advantages.** The rewards are 1, 0, 0, 0, so $\bar R = 0.25$. The differences from the mean are 0.75, −0.25, −0.25 and −0.25. Their squares add up to 0.5625 + 3 × 0.0625 = 0.75.
# So $\sigma = \sqrt{0.75 / 3} = 0.5$, and the advantages are +1.5, −0.5, −0.5 and −0.5.
#
# **2. The ratios and the KL estimates.** Suppose that we have already updated the policy on this batch, so the three models differ. We made up their probabilities. Then $\rho$ is the policy's column divided by the old policy's, and $u$ is the reference's divided by the policy's.
#
# | Reply | Token | $\pi_{\text{old}}$ | $\pi_\theta$ | $\pi_{\text{ref}}$ | $\rho$ | $u$ | $k = u - \log u - 1$ |
# |---|---|---|---|---|---|---|---|
# | 1 | 5 | 0.4 | 0.52 | 0.26 | 1.3 | 0.5 | 0.5 + 0.693 − 1 = 0.193 |
# | 1 | end | 0.8 | 0.88 | 0.88 | 1.1 | 1 | 0 |
# | 2 | 6 | 0.2 | 0.14 | 0.28 | 0.7 | 2 | 2 − 0.693 − 1 = 0.307 |
# | 2 | end | 0.8 | 0.8 | 0.8 | 1 | 1 | 0 |
# | 3 | 4 | 0.1 | 0.13 | 0.13 | 1.3 | 1 | 0 |
# | 3 | end | 0.5 | 0.5 | 0.5 | 1 | 1 | 0 |
# | 4 | 1 | 0.1 | 0.09 | 0.09 | 0.9 | 1 | 0 |
# | 4 | 5 | 0.5 | 0.5 | 0.5 | 1 | 1 | 0 |
# | 4 | end | 0.8 | 0.8 | 0.8 | 1 | 1 | 0 |
#
# **3. Each token's loss.** It is minus the minimum, plus $\beta k$.
#
# | Reply | Token | $A$ | $\rho A$ | $\text{clip}(\rho)\, A$ | Minimum | $\beta k$ | Token's loss |
# |---|---|---|---|---|---|---|---|
# | 1 | 5 | +1.5 | 1.95 | 1.8 | 1.8, clipped | 0.0077 | −1.7923 |
# | 1 | end | +1.5 | 1.65 | 1.65 | 1.65 | 0 | −1.65 |
# | 2 | 6 | −0.5 | −0.35 | −0.4 | −0.4, clipped | 0.0123 | 0.4123 |
# | 2 | end | −0.5 | −0.5 | −0.5 | −0.5 | 0 | 0.5 |
# | 3 | 4 | −0.5 | −0.65 | −0.6 | −0.65 | 0 | 0.65 |
# | 3 | end | −0.5 | −0.5 | −0.5 | −0.5 | 0 | 0.5 |
# | 4 | 1 | −0.5 | −0.45 | −0.45 | −0.45 | 0 | 0.45 |
# | 4 | 5 | −0.5 | −0.5 | −0.5 | −0.5 | 0 | 0.5 |
# | 4 | end | −0.5 | −0.5 | −0.5 | −0.5 | 0 | 0.5 |
#
# **4. The loss.** Average within each reply. Replies 1 to 3 have two tokens each, because their padding does not count.
#
# | Reply | Mean of its tokens' losses |
# |---|---|
# | 1 | (−1.7923 − 1.65) / 2 = −1.7211 |
# | 2 | (0.4123 + 0.5) / 2 = 0.4561 |
# | 3 | (0.65 + 0.5) / 2 = 0.575 |
# | 4 | (0.45 + 0.5 + 0.5) / 3 = 0.4833 |
#
# Then average over the four replies: $L = (-1.7211 + 0.4561 + 0.575 + 0.4833) / 4 = -0.0517$.
#
# **5. The gradient.** The weight $w$ is 1 / (4 × 2) = 1/8 in the short replies, and 1 / (4 × 3) = 1/12 in the long one. For each token, add $-c \rho A$ and $\beta (1 - u)$, and multiply by $w$.
#
# | Reply | Token | $w$ | $-c \rho A$ | $\beta (1 - u)$ | $\partial L / \partial \ell$ | The update makes it |
# |---|---|---|---|---|---|---|
# | 1 | 5 | 1/8 | 0 | +0.02 | +0.0025 | slightly less likely |
# | 1 | end | 1/8 | −1.65 | 0 | −0.20625 | more likely |
# | 2 | 6 | 1/8 | 0 | −0.04 | −0.005 | slightly more likely |
# | 2 | end | 1/8 | +0.5 | 0 | +0.0625 | less likely |
# | 3 | 4 | 1/8 | +0.65 | 0 | +0.08125 | less likely |
# | 3 | end | 1/8 | +0.5 | 0 | +0.0625 | less likely |
# | 4 | 1 | 1/12 | +0.45 | 0 | +0.0375 | less likely |
# | 4 | 5 | 1/12 | +0.5 | 0 | +0.0417 | less likely |
# | 4 | end | 1/12 | +0.5 | 0 | +0.0417 | less likely |
# | 1, 2, 3 | padding | 0 | | | 0 | |
#
# The table shows four things:
#
# - The right answer "5" has already risen by 30%, so it is clipped. Only the KL term still acts on it, and that term moves it slightly back towards the reference. The wrong answer "6" is the opposite case.
# - The wrong answer "4" has the same ratio of 1.3, but it is not clipped. It moved in the wrong direction, and it gets the largest positive derivative.
# - The end token of reply 2 is discouraged, although ending there was no mistake. Every token shares its reply's advantage. Over many groups, a token that has no effect on the reward is encouraged about as much as it is discouraged.
# - A token of the long wrong reply is discouraged less than a token of a short one: 0.0417 against 0.0625. The sequence mean causes that.
#
# The last column describes each token's own term. All tokens share the same weights $\theta$, so a real update also moves each token through the others' terms.
#
# ## The objective in code
#
# **Exercise.** Write `grpo_loss` in [labs/v0_3/grpo_loss.py](../labs/v0_3/grpo_loss.py), the whole objective as one function. It combines your two functions above with two from earlier lessons:
#
# | Step | Function | Shape of its result |
# |---|---|---|
# | 2 and 3 | `group_norm_advantages(rewards)` | (prompts, samples), where samples is $n$ |
# | 4 | `clipped_policy_loss(log_probs, old_log_probs, advantages, clip, clip)`, which returns minus the minimum. The last two are the distances below and above 1, so both are ε. | (rows, tokens) |
# | 5 | `kl_estimate(log_probs, reference_log_probs, mask, "k3")` | (rows, tokens) |
# | 6 | `loss_weights(mask, "sequence_mean")` | (rows, tokens) |
#
# Three details need care. Each row's advantage must be repeated for all its tokens. The old and the reference log-probabilities are constants, so call `detach()` on them. And the padding may hold any numbers, so the ratio there can overflow to infinity.
# A weight of 0 does not remove that, because 0 × infinity is NaN (not a number). Use `torch.where` to replace the log-probabilities with 0 wherever the mask is false, before you compute the ratio.

# %%
lesson.check("grpo_loss")

# %% [markdown]
# The loss's value says little about progress, as we will see. Three other figures say more:
#
# - The share of idle groups. Those groups cost sampling time and give no policy gradient.
# - The share of clipped tokens. If it is large, the updates on one batch are too large or too many.
# - The mean of k3. It shows how far the policy has moved from the reference.
#
# **Exercise.** Write `grpo_diagnostics` in [labs/v0_3/grpo_diagnostics.py](../labs/v0_3/grpo_diagnostics.py), which computes all three.

# %%
lesson.check("grpo_diagnostics")

# %% [markdown]
# The next cell repeats the example. Each row is one reply, with the prompt left out. Compare its output with the tables. Two of the nine written tokens are clipped, which is a share of 0.222.

# %%
rewards = torch.tensor([[1.0, 0, 0, 0]])
mask = torch.tensor([[1, 1, 0], [1, 1, 0], [1, 1, 0], [1, 1, 1]]).bool()
old = torch.tensor([[0.40, 0.80, 1], [0.20, 0.8, 1], [0.10, 0.5, 1], [0.10, 0.5, 0.8]]).log()
new = torch.tensor([[0.52, 0.88, 1], [0.14, 0.8, 1], [0.13, 0.5, 1], [0.09, 0.5, 0.8]]).log()
ref = torch.tensor([[0.26, 0.88, 1], [0.28, 0.8, 1], [0.13, 0.5, 1], [0.09, 0.5, 0.8]]).log()

loss = grpo_loss(rewards, new.requires_grad_(), old, ref, mask, clip=0.2, kl_coef=0.04)
loss.backward()
print(f"loss {loss.item():.4f}, with the gradient\n{new.grad}")
for name, value in grpo_diagnostics(rewards, new, old, ref, mask, clip=0.2).items():
    print(f"{name} {value:.3f}")

# %% [markdown]
# ## Training a model
#
# The training data is sums of four to six one-digit numbers, such as `("What is 3+1+9+8?", "21")`. If you later write your own loop, use these sums. The tiny model never saw shorter sums such as 2+3, and nearly always gets them wrong, so correct code would seem to fail on them.
#
# The model has learned two ways to reply. It can add step by step, or it can guess at once, which is usually wrong. The reward reads only the final answer.
#
# The loop needs two helpers. The first samples the groups and computes their rewards. In it, `apply_chat_template` puts [special tokens](v0_2_2_sft.ipynb) around the question, which mark the user's message and start the model's turn. The course's own `generate` samples a reply to each prompt, as a list of token ids. It removes no token, unlike transformers' `generate`, whose [default is `top_k=50`](v0_7_1_real_grpo.ipynb). `pad_rows` pads the rows on the right. It returns their ids, a mask that is false on the padding, and a mask that is true on the written tokens.
#
# The second helper computes $\ell$, with [the shift between logits and tokens](v0_2_1_language_models.ipynb). The temperature is 1, as in `generate`, and with padding on the right the default positions are correct.

# %%
reference, tokenizer = pretrained()
TASKS = training_data("rlvr")  # pairs such as ("What is 3+1+9+8?", "21")


def sample(model, tasks, n=8):
    """Return the rewards, (prompts, n), and three (rows, tokens) tensors: ids, attention, mask."""
    prompts, truths = [], []
    for question, truth in tasks:
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        prompts += [prompt] * n
        truths += [truth] * n
    replies = generate(model, prompts, max_tokens=56, end=tokenizer.eos_token_id)
    rows, rewards = [], []
    for prompt, reply, truth in zip(prompts, replies, truths, strict=True):
        rows.append((prompt + reply, [False] * len(prompt) + [True] * len(reply)))
        text = tokenizer.decode(reply, skip_special_tokens=True)
        rewards.append(float(grade_answer(text, truth)))
    return torch.tensor(rewards).view(-1, n), *pad_rows(rows)


def log_probs(model, ids, attention):
    """(rows, tokens - 1): the log-probability of each token but the first."""
    logits = model(input_ids=ids, attention_mask=attention, use_cache=False).logits
    return logits[:, :-1].log_softmax(dim=-1).gather(-1, ids[:, 1:, None]).squeeze(-1)


# %% [markdown]
# Here is the whole algorithm. Each training step samples 8 replies to each of 4 prompts, and takes two optimiser steps on them. Notice which lines are outside the inner loop. The rewards and the old and reference log-probabilities are computed once for a batch. Only `new` is computed again.
#
# **Predict.** As the reward rises, what happens to the share of idle groups? Does the loss fall?

# %%
random.seed(0)
torch.manual_seed(0)
policy, history = copy.deepcopy(reference), []
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-4)

for _ in range(lesson.size(20, 2)):
    rewards, ids, attention, written = sample(policy, random.sample(TASKS, 4))
    mask = written[:, 1:]  # shifted, as the log-probabilities are
    with torch.no_grad():
        old, ref = log_probs(policy, ids, attention), log_probs(reference, ids, attention)
    for _ in range(2):
        new = log_probs(policy, ids, attention)
        loss = grpo_loss(rewards, new, old, ref, mask, clip=0.2, kl_coef=0.04)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    figures = grpo_diagnostics(rewards, new, old, ref, mask, clip=0.2)
    history.append({"reward": rewards.mean().item(), "loss": loss.item(), **figures})

# %%
for label, model in ("before", reference), ("after", policy):
    score = held_out_score(model, GOALS["train_grpo"], cases=lesson.size(100, 4))
    print(f"Held-out accuracy {label}: {score:.0%}")
shown = [["reward", "idle_groups"], ["clipped_tokens"], ["token_kl", "loss"]]
for axes, names in zip(panels(3, width=3.7), shown, strict=True):
    for name in names:
        axes.plot(range(1, len(history) + 1), [step[name] for step in history], label=name)
    axes.set(xlabel="training step")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
plt.show()

# %% [markdown]
# The accuracy on 100 held-out sums, which training never uses, rises from under 60% to about 100%. For that test the model always takes its likeliest token. The plots describe the training batches, at the second update on each.
#
# - The reward rises from about 0.5 in the first steps to between 0.9 and 1. The share of idle groups rises with it, because more groups have eight right replies. GRPO learns from a prompt only while the policy sometimes succeeds and sometimes fails on it.
# - At most about 2% of the tokens are clipped, and after the first steps almost none. With two small updates on a batch, the clip rarely acts.
# - The KL estimate is noisy, and it grows as the policy moves away from the reference.
# - The loss stays within about 0.01 of 0, and does not fall. A group's advantages add up to 0, so at the first update on a batch, where every ratio is 1, the loss is just the KL term, whatever the rewards are. At the second update it is usually a little lower, because the first one reduced it. The loss's gradient is useful, but its value is not. Watch the reward.
#
# **What this does not show.** This is one seed, on a task that the model could already do. [Verifiable rewards](v0_4_1_rlvr.ipynb) looks at what changes: the model adds step by step more often, and does not learn to add. [The results](../docs/results.md#Learning) have several seeds.
#
# ## What breaks without the clip
#
# The clip did little in that run. Now take one batch of 16 replies, and update on it 15 times, with no KL term. We measure how far the policy moves from the old policy, so the code also passes `old` as the reference's log-probabilities.
#
# **Predict.** With the clip, will every ratio stay between 0.8 and 1.2?

# %%
torch.manual_seed(0)
rewards, ids, attention, written = sample(reference, TASKS[:2])
mask = written[:, 1:]
with torch.no_grad():
    old = log_probs(reference, ids, attention)

axes = panels(width=6)
for label, clip in ("clip 0.2", 0.2), ("no clip", float("inf")):
    model, distances = copy.deepcopy(reference), []
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-5)
    for _ in range(lesson.size(16, 2)):
        new = log_probs(model, ids, attention)
        ratios = (new - old).detach().exp()[mask]
        distances.append(grpo_diagnostics(rewards, new, old, old, mask, clip)["token_kl"])
        optimizer.zero_grad()
        grpo_loss(rewards, new, old, old, mask, clip, kl_coef=0.0).backward()
        optimizer.step()
    print(f"{label}: the tokens' ratios end between {ratios.min():.2f} and {ratios.max():.2f}")
    axes.plot(distances, marker="o", label=label)
axes.set(xlabel="updates on the same batch", ylabel="mean k3 against the old policy")
axes.legend()
plt.show()

# %% [markdown]
# Without the clip, the policy moves further with every update. One token has fallen to about a hundredth of its old probability, on the evidence of only 16 replies. With the clip, the distance stops growing after about ten updates, and it ends more than ten times smaller.
#
# But the printed ratios are not all between 0.8 and 1.2, even with the clip. The clip only removes a token's own gradient. The other tokens' gradients still change the shared weights, and the Adam optimiser continues in its earlier direction for some steps. The clip does not replace a small learning rate.
#
# A common mistake also removes the clip: computing `old` inside the inner loop. The ratio is then always 1, so no token is ever clipped, and no error appears.
#
# ## What people really run
#
# The paper's experiments use $n = 64$, $\beta = 0.04$, and one update on each batch, so their clip never acts. Our trainer's defaults are $n = 8$, the token mean and no KL term. A program that checks answers is harder to exploit than a learned reward, and leaving out the reference model saves memory and time.
#
# With `algo.kl_coef=0.04` and `algo.reduction=sequence_mean`, [the loss of the library's ready-made trainer](../agentrl_lab/rl/loss.py) has the same gradient as `grpo_loss`. [Other frameworks](../docs/frameworks.md#GRPO-by-default) do not compute the paper's objective by default either.
#
# ## Summary
#
# - GRPO samples a group of replies to each prompt. A reply's advantage is its reward minus the group's mean, divided by the group's standard deviation. All its tokens share that advantage.
# - A token's loss is $-\min(\rho A, \text{clip}(\rho) A) + \beta k$. The ratio $\rho$ compares the policy with the old policy, and $k$ compares it with the reference model.
# - The paper averages over each reply's written tokens, and then over the replies. The prompt and the padding do not count.
# - With one update on each batch and no KL term, GRPO is REINFORCE with group-relative advantages, apart from its division by the length.
# - A group with equal rewards gives no policy gradient. The loss's value does not show progress.
# - The frameworks' defaults differ from the paper, mainly in the reduction and the KL term.
#
# To test yourself, close this notebook and write the objective and the loop on paper. [The build](v0_3_7_build.ipynb) grades your own loop.
#
# ## Questions
#
# <details><summary>1. Redo the example with the rewards 1, 1, 0, 0 and the same probabilities. What are the advantages? Is the token "6" still clipped, and what is its derivative?</summary>
#
# The mean is 0.5, and σ = √(1/3) = 0.577. The advantages are +0.866, +0.866, −0.866 and −0.866. The token "6" now has a positive advantage and the ratio 0.7. It moved in the wrong direction, so it is not clipped.
# Its derivative is (−0.7 × 0.866 − 0.04) / 8 = −0.081.
# </details>
#
# <details><summary>2. What is the example's loss with the token mean?</summary>
#
# The nine token losses add up to 0.07, so the loss is 0.07 / 9 = 0.0078. Every token has the weight 1/9, so the long reply now counts more than each short one.
# </details>
#
# <details><summary>3. At the very first update of a run, the loss is 0. Why does the model still learn?</summary>
#
# All three models are equal, so ρ = 1 and k = 0. The loss is minus the mean of the advantages, which is 0. But each token's derivative is −wA, which is not 0. A function can have the value 0 and still have a slope.
# </details>
#
# <details><summary>4. A prompt is solved 5% of the time, and n = 8. How often is its group idle? Does an idle group change the weights?</summary>
#
# 0.95⁸ + 0.05⁸ = 0.66, so two groups in three are idle. With β = 0, an idle group adds nothing to the gradient. With β above 0, its KL term still moves the policy towards the reference.
# </details>
#
# <details><summary>5. A group's rewards are 1.000, 1.001, 1.000 and 1.000. What are its advantages?</summary>
#
# They are −0.5, +1.5, −0.5 and −0.5, just as for one right reply among three wrong ones. Without the division they would be below a thousandth. A small length penalty, or a reward model's noise, can therefore get as much weight as correctness.
# </details>
#
# <details><summary>6. You write the ratio as exp(new − new), with no detach. What happens?</summary>
#
# The ratio is the constant 1, and its gradient is 0, because the two derivatives cancel. The rewards then have no effect on the weights. With one update on each batch, exp(new − new.detach()) is correct.
# </details>
#
# ## Reading
#
# - Shao et al., *DeepSeekMath: Pushing the Limits of Mathematical Reasoning in Open Language Models* (2024), section 4.1. It also describes a version with a reward for each reasoning step, and a version that replaces the reference model from time to time.
# - DeepSeek-AI, *DeepSeek-R1* (2025), for GRPO with rewards that rules compute.
# - Schulman et al., *Proximal Policy Optimization Algorithms* (2017), for the clip.
# - Schulman, *Approximating KL Divergence* (2020), for k3.
#
# Next: [variants of GRPO](v0_3_6_variants.ipynb). The short route ends here, and you are ready for [GRPO on a real model](v0_7_1_real_grpo.ipynb) or for [agents](v0_5_1_tools.ipynb).
