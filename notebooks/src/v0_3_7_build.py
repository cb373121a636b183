# %% [markdown]
# # Lab v0.3, lesson 7: build DPO and GRPO from an empty page
#
# So far you have written formulas, and other code has called them. In real work, most mistakes are in that other code: a mask that is shifted by one position, or a reference model that is trained by accident.
#
# **Can you write DPO and GRPO with no trainer to help you?** After this lesson you can, in about 50 lines each. DPO comes first, because it needs the same log-probabilities as GRPO and no sampling.
#
# You need the lessons on [DPO](v0_3_3_dpo.ipynb) and [GRPO](v0_3_5_grpo.ipynb). Both builds use the rows, the padding and the sampler of [the last builds](v0_2_4_build.ipynb). If you have not written those, the library's versions run. Each stage is graded alone. Allow three hours.

# %%
import copy

import torch

from agentrl_lab.course.builds import pretrained, right_answer
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.minimal.dpo import dpo_update, pair_rows, train_dpo, written_log_probs
from agentrl_lab.minimal.grpo import grpo_update, row_advantages, sample_groups, train_grpo
from agentrl_lab.minimal.sft import pad_rows

lesson = Lesson()

# %% [markdown]
# ## The log-probability of a written token
#
# As in [the SFT build](v0_2_4_build.ipynb), `pad_rows` turns a list of rows into three tensors of the shape (rows, T): `ids`, `attention`, and the loss mask `written`.
#
# The call `model(input_ids=ids, attention_mask=attention, use_cache=False).logits` gives a tensor of the shape (rows, T, vocabulary). [The shift](v0_2_1_language_models.ipynb) lines it up with them:
#
# | Position | 0 | 1 | 2 | 3 |
# |---|---|---|---|---|
# | `ids` | 2+3 | ? | 5 | end |
# | `written` | no | no | yes | yes |
# | `logits[:, :-1]` predict `ids[:, 1:]` | ? | 5 | end | |
# | `written[:, 1:]` | no | yes | yes | |
#
# `token_log_probs` then gives T − 1 numbers for each row. Its `temperature` is 1 in both builds. There are two ways to line them up with the mask. The DPO build puts a column of zeros in front of them, and uses `written`. The GRPO build leaves them as they are, and uses `written[:, 1:]`.
#
# ## Build 1: DPO
#
# ![One step of DPO. The chosen and the rejected rows are padded together, and both models score them. The implicit rewards give the DPO loss, and the chosen rows also give an SFT loss.](diagrams/build_dpo_shapes.svg)
#
# As in the DPO lesson, $y_c$ is the chosen reply and $y_r$ the rejected one, and a reply's implicit reward is
#
# $$\hat R(y) = \beta \big(\log \pi_\theta(y \mid x) - \log \pi_{\text{ref}}(y \mid x)\big).$$
#
# With $\sigma$ for the sigmoid, and $N_c$ for the number of written tokens in all the batch's chosen replies, the whole loss is
#
# $$L = \text{mean}_{\text{pairs}} \Big[ -\log \sigma\big(\hat R(y_c) - \hat R(y_r)\big) \Big] - \frac{1}{N_c} \sum_{\text{pairs}} \log \pi_\theta(y_c \mid x).$$
#
# The second term is the SFT loss of the chosen replies. [The DPO lesson](v0_3_3_dpo.ipynb) showed that without it, this model learns to rank stories and forgets how to write them.
#
# Write the four stages in [`build_dpo.py`](../labs/v0_3/build_dpo.py).
#
# **Stage 1: the rows.** A pair holds three texts: the user's message, the chosen reply and the rejected reply. Make two chats from it, each with the user's message and one reply. A message is a dict with a `role` and a `content`, and `chat_row` turns a chat into a row.
# Keep the two lists in the same order, so that row $i$ of each belongs to pair $i$.

# %%
lesson.check("pair_rows")

# %% [markdown]
# **Stage 2: the log-probabilities.** Run the model, shift as above, and add the column of zeros. Then set every position that the assistant did not write to 0. The sum of a row is now the log-probability of its reply.

# %%
lesson.check("written_log_probs")

# %% [markdown]
# **Stage 3: one update.**
#
# 1. Pad the chosen and the rejected rows as one batch, with the chosen first.
# 2. Get the log-probabilities from the reference under `torch.no_grad()`, and from the model with a gradient.
# 3. Compute the implicit rewards, and split them into the two halves.
# 4. Add the mean of `dpo_loss` and the SFT term.
# 5. Clear the old gradients, call `backward`, and take the optimiser's step. Return the loss as a float.

# %%
lesson.check("dpo_update")

# %% [markdown]
# ### A trace to test against
#
# The next cell updates twice on one pair. It uses plain gradient descent (`SGD`) and samples nothing, so your code should print the same numbers as below, apart from rounding.
#
# **Predict.** At the first update, the model equals the reference. What is the first term of the loss?

# %%
start, tokenizer = pretrained()
pair = ("What is 2+3?", "### ANSWER: 5 ###", "### ANSWER: 14 ###")
chosen, rejected = pair_rows(tokenizer, [pair])
ids, attention, written = pad_rows(chosen + rejected)
print(f"shape {tuple(ids.shape)}, written tokens {written.sum(dim=1).tolist()}")


def show_replies(label, model):
    right, wrong = written_log_probs(model, ids, attention, written).sum(dim=1).tolist()
    print(
        f"{label}: log-probability {right:.3f} for the right reply, {wrong:.3f} for the wrong one"
    )


model = copy.deepcopy(start)
show_replies("before", model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for update in 1, 2:
    loss = dpo_update(model, start, optimizer, chosen, rejected, beta=0.3)
    show_replies(f"update {update} returns {loss:.3f}", model)

# %% [markdown]
# Check these numbers by hand:
#
# - Before training, the chosen reply has 7 written tokens and the log-probability −7.433. The rejected reply has −2.747.
# - At update 1, both implicit rewards are 0. The first term is $-\log \sigma(0) = 0.693$, and the SFT term is 7.433 / 7 = 1.062. The loss is 1.755.
# - At update 2, the implicit rewards are 0.3 × (−6.456 + 7.433) = 0.293 and 0.3 × (−3.186 + 2.747) = −0.132. The first term is $-\log \sigma(0.425) = 0.503$, and the SFT term is 6.456 / 7 = 0.922. The loss is about 1.426.
#
# If your first loss is 0.693, the SFT term is missing. If it is 8.126, you did not divide that term by the number of tokens.
#
# **Stage 4: the loop.** Make the reference once, before the loop, with `copy.deepcopy`. A plain assignment would give the same object a second name, and the implicit rewards would always be 0. In each step, choose random pairs, make their rows, update, and log the loss.
#
# The model's **embedding table** holds one vector for each token of the vocabulary. This stage gives that table a higher learning rate than the other weights. In this tiny model, that table also chooses the output words. With one rate for everything, the win rate barely reaches its goal.
# Adam accepts a list of dicts, each with its own `"params"` and `"lr"`. Find the other weights in `model.parameters()`, by comparing each with the table with `is not`.
# `torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=steps)` lowers both rates if you call its `step` after each update. Give it those arguments, because by default it raises the rates.
#
# This check trains the model, so it takes longer than the others. The cell after it compares your loop with the library's trainer.

# %%
lesson.check("train_dpo")

# %%
curve = lesson.build(train_dpo)
plot_build(curve, lesson.train("dpo"), "loss", smooth=10)

# %% [markdown]
# The build's loss first rises, because its first steps already use the full learning rate. In the end both losses have fallen only a little, because some labels are wrong and the SFT term cannot reach 0.
# The win rate shows that the stories improved. The library's recipe uses another optimiser, Muon, and larger batches.
#
# ## Build 2: GRPO
#
# ![One step of GRPO. Eight tasks give 64 rows and 64 rewards. The rewards become advantages, the rows become log-probabilities, and the two meet in the clipped loss.](diagrams/build_grpo_shapes.svg)
#
# For each question, sample a group of $n$ replies. The stub calls this number `size`. Reply $i$ gets the reward $R_i$, and its advantage compares it with its own group:
#
# $$A_i = \frac{R_i - \text{mean}(R_1, \dots, R_n)}{\text{std}(R_1, \dots, R_n)}.$$
#
# This standard deviation divides the sum of squares by $n - 1$, as `torch.std` does by default.
#
# For token $t$ of reply $i$, the ratio $\rho_{i,t}$ is its probability now, divided by its probability when it was sampled. With $N$ for the number of written tokens in the batch, the whole loss is
#
# $$L = -\frac{1}{N} \sum_i \sum_{t \text{ written}} \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 0.8, 1.2)\, A_i\big).$$
#
# This differs from the paper's objective, which you wrote as `grpo_loss`, in two ways. It takes the token mean, and it has no KL term. Those are [DAPO's choices](v0_3_6_variants.ipynb), and our trainer's defaults, so this build needs no reference model.
#
# Write the four stages in [`build_grpo.py`](../labs/v0_3/build_grpo.py). A task is a pair such as `("What is 7+8+5+9?", "29")`. Try to do it without looking at the loop in the GRPO lesson. The file imports five functions from earlier exercises:
#
# | Call | What it returns |
# |---|---|
# | `generate(model, prompts, max_tokens, end)` | a list of token ids for each prompt: the reply alone |
# | `pad_rows(rows)` | `ids`, `attention` and `written`, each (rows, T) |
# | `token_log_probs(logits, tokens, temperature)` | each token's log-probability. It does not shift its inputs. |
# | `group_norm_advantages(rewards)` | the advantages. Both tensors are (groups, $n$). |
# | `clipped_policy_loss(log_probs, old_log_probs, advantages, clip_low, clip_high)` | minus the minimum, for each token |
#
# **Stage 1: sample and score.**
#
# 1. Turn each question into a chat with one message from the user. `tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]` gives the prompt's ids.
# 2. Make one list in which each prompt is repeated `size` times before the next one starts, and call your `generate` once. (That of transformers [needs `top_k=0`](v0_7_1_real_grpo.ipynb) to sample from the whole policy.) The end token is `tokenizer.eos_token_id`.
# 3. A row's ids are the prompt's ids followed by the reply's ids. Its mask is false on the prompt and true on the reply.
# 4. Decode the reply alone, with `skip_special_tokens=True`. Give that text and the task's true answer to `reward`.

# %%
lesson.check("sample_groups")

# %% [markdown]
# **Stage 2: the advantages.** The rewards are a flat list, group after group. Reshape them so that each group is one row, call `group_norm_advantages`, and flatten the result. The rewards 1, 0, 0, 0 must give 1.5, −0.5, −0.5 and −0.5.

# %%
lesson.check("row_advantages")

# %% [markdown]
# **Predict.** The next cell samples four replies to each of two sums. If all four replies to one sum are wrong, what are their advantages?

# %%
torch.manual_seed(0)
model, tokenizer = pretrained()
tasks = [("What is 2+3?", "5"), ("What is 7+8+5+9?", "29")]
rows, rewards = sample_groups(model, tokenizer, tasks, right_answer, size=4)
advantages = row_advantages(rewards, size=4)
print("reward  advantage  reply")
for (tokens, mask), reward, advantage in zip(rows, rewards, advantages, strict=True):
    reply = tokenizer.decode(tokens[mask.index(True) :], skip_special_tokens=True)
    print(f"{reward:6.0f}  {advantage:+9.2f}  {reply!r}")

# %% [markdown]
# The model was pretrained on sums of four to six one-digit numbers, like the second, and your loop trains on such sums too. It cannot do 2+3, so the first group is idle: its rewards are equal, and its advantages are 0. A baseline over both groups would discourage every reply to the first question, although none of them is worse than another.
#
# **Stage 3: the update.** An epoch is one pass over the batch, and here it makes one optimiser step. Pad the rows once. Then, in each epoch:
#
# 1. Run the model, and compute the shifted log-probabilities.
# 2. In the first epoch only, keep a detached copy of them as the old log-probabilities. The model has not changed since it sampled, so no other forward pass is needed.
# 3. Repeat each row's advantage for all its tokens, and call `clipped_policy_loss`.
# 4. Take the mean over the written tokens, with the shifted mask.
# 5. Clear the old gradients, call `backward`, and take the optimiser's step.

# %%
lesson.check("grpo_update")

# %% [markdown]
# ### A trace to test against
#
# Treat the two replies from the DPO trace as one group, with the rewards 1 and 0. Their mean is 0.5, and their standard deviation is 0.707, so the advantages are +0.707 and −0.707. The cell starts from the same model four times, with more epochs each time.
#
# **Predict.** Will two epochs raise the right reply's log-probability twice as much as one?

# %%
advantages = row_advantages([1.0, 0.0], size=2)
print("advantages", advantages)
show_replies("before", start)
for epochs in 1, 2, 8, 16:
    model = copy.deepcopy(start)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    grpo_update(model, optimizer, chosen + rejected, advantages, epochs)
    show_replies(f"epochs={epochs}", model)

# %% [markdown]
# One epoch raises the right reply's log-probability from −7.433 to −7.248, a gain of 0.185. The second epoch adds only 0.044, and reaches −7.204. The later epochs add about as little.
#
# The clip causes that. Nearly all of the first gain is in the token "5". Its ratio after one epoch is 1.203, just above 1.2, so it is clipped from then on. It still rises slowly, because the unclipped tokens of the wrong answer keep falling, and their probability goes to other digits. After 16 epochs its ratio is about 2. The clip removes a token's own gradient, but it does not guarantee a limit on the ratio.
#
# If your numbers are right for one epoch and too large for more, you probably compute the old log-probabilities again in every epoch. If nothing changes at all, you probably did not detach them.
#
# **Stage 4: the loop.** Make the optimiser once, before the loop, because Adam keeps running averages between steps. In each step, choose random tasks, call the three stages in order, and log the mean reward. This loop uses one epoch, so its clip never acts. The trace above is what tests your clip.

# %%
lesson.check("train_grpo")

# %%
curve = lesson.build(train_grpo)
plot_build(curve, lesson.train("rlvr"), "reward")

# %% [markdown]
# The two curves rise together, and the library's recipe goes on for more steps. The curves show sampled replies, so they stay below the held-out accuracy, for which the model takes its likeliest tokens. The tiny model already knew how to add step by step, and RL made that its usual choice. This run shows that your loop works. It does not show that RL teaches new skills.
# It is also one seed, and [the results](../docs/results.md#The-builds) have three.
#
# ## GRPO from memory
#
# Your build still calls three formulas by name. As a last test, close this notebook and rewrite stages 2 and 3 with torch alone, and with `pad_rows`. The same two checks grade them, and the trace above must give the same numbers.
#
# If you cannot start, answer these questions in order. Each answer is one or two lines of code.
#
# 1. Which rewards is a reply compared with, and how? What if they are all equal?
# 2. Which logits predict which token, and which positions count?
# 3. Which log-probabilities stay fixed during the epochs?
# 4. How do two log-probabilities give a ratio?
# 5. Of which two terms do you take the minimum, and which sign makes it a loss?
# 6. Over which tokens do you take the mean?
#
# <details><summary>Compare with this when you have finished.</summary>
#
# ```python
# def row_advantages(rewards, size):
#     groups = torch.tensor(rewards).view(-1, size)
#     centred = groups - groups.mean(dim=1, keepdim=True)
#     idle = groups.amax(dim=1, keepdim=True) == groups.amin(dim=1, keepdim=True)
#     advantages = centred / (groups.std(dim=1, keepdim=True) + 1e-9)
#     return advantages.masked_fill(idle, 0.0).flatten()
#
#
# def grpo_update(model, optimizer, rows, advantages, epochs):
#     ids, attention, written = pad_rows(rows)
#     mask, advantages = written[:, 1:], advantages[:, None]
#     for epoch in range(epochs):
#         logits = model(input_ids=ids, attention_mask=attention, use_cache=False).logits
#         new = logits[:, :-1].log_softmax(dim=-1).gather(-1, ids[:, 1:, None]).squeeze(-1)
#         if epoch == 0:
#             old = new.detach()
#         ratio = torch.where(mask, new - old, 0.0).exp()
#         losses = -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
#         optimizer.zero_grad()
#         losses[mask].mean().backward()
#         optimizer.step()
# ```
# </details>
#
# ## Summary
#
# - Both methods need the log-probabilities of the written tokens. The logits are shifted by one position against the ids and the mask.
# - DPO scores fixed pairs with the model and a frozen copy, and raises the chosen reply against the rejected one.
# - GRPO samples groups, scores them, compares each reward with its group, and takes a clipped policy-gradient step on the written tokens.
# - The reference's log-probabilities, the old log-probabilities and the advantages are constants. Only the model's new log-probabilities have a gradient.
#
# That is the end of lab v0.3, and `pytest labs/v0_3` shows your scorecard. To test your memory, write all four stages of GRPO again tomorrow, in an empty file.
#
# ## Questions
#
# <details><summary>1. Redo the DPO trace for a third update, from the log-probabilities −5.735 and −3.639. What loss does it return?</summary>
#
# The implicit rewards are 0.3 × (−5.735 + 7.433) = 0.509 and 0.3 × (−3.639 + 2.747) = −0.268. The first term is −log σ(0.777) = 0.378. The SFT term is 5.735 / 7 = 0.819. The loss is about 1.198.
# </details>
#
# <details><summary>2. With one epoch, the ratio is always 1. Why does the model still learn?</summary>
#
# The ratio's value is 1, but its gradient is that of the log-probability, because the old log-probability is a constant. One epoch of GRPO is therefore REINFORCE with group-relative advantages. The clip acts only from the second epoch on.
# </details>
#
# <details><summary>3. Why does a row keep the sampled ids, and not the ids of the decoded text?</summary>
#
# The same text can be split into tokens in several ways. If you encode the text again, you may train on tokens that the model never chose.
# </details>
#
# <details><summary>4. The GRPO loss does not fall while the reward rises. Is that a fault?</summary>
#
# No. With a ratio of 1, the loss is minus the mean advantage of the tokens. Each group's advantages add up to 0, so the loss differs from 0 only because the replies differ in length. Only its gradient matters. Watch the reward.
# </details>
#
# <details><summary>5. What must you add to your update, to get the objective of the GRPO paper?</summary>
#
# Two things. First, keep a frozen copy of the starting model, and compute its log-probabilities `ref` once for each batch, with no gradient. With `d = ref - new` on the written tokens, add `0.04 * (d.exp() - d - 1)` to each token's loss.
# Second, take the mean within each row and then over the rows: `((losses * mask).sum(dim=1) / mask.sum(dim=1)).mean()`.
# </details>
#
# ## Reading
#
# - Rafailov et al., *Direct Preference Optimization* (2023).
# - Shao et al., *DeepSeekMath* (2024), for GRPO.
# - Yu et al., *DAPO* (2025), for the token mean.
#
# Next: [verifiable rewards](v0_4_1_rlvr.ipynb).
