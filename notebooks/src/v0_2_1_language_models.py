# %% [markdown]
# # Lab v0.2, lesson 1: a language model as a policy
#
# A policy reads a state and gives a probability to each action. A language model does the same. Its state is the text so far, and its action is the next piece of text.
#
# Every RL method in the rest of this course needs two operations from that policy. It must sample a reply. It must also compute how probable a given reply is, so that the update can make the reply more probable or less probable.
# A mistake in either operation usually gives no error message. Training runs, and the agent learns the wrong thing.
#
# **How do we sample from a language model, and how do we compute the probability of what it wrote?** You need the basics of PyTorch. [Policy gradients](v0_1_4_policy_gradients.ipynb) explain why we want these operations, but you can start here without them. Allow about an hour.
#
# On the short route to GRPO, write only the first exercise, and skip the section "Top-p sampling".

# %%
import re

import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import position_ids, token_log_probs
from agentrl_lab.lm.sampling import Sampling, sample, top_p_filter

lesson = Lesson()
policy = load_policy("tiny", "cpu")
model, chat = policy.model.requires_grad_(False), policy.chat

# %% [markdown]
# ## Tokens
#
# A **language model** is a neural network that reads a text and gives a probability to each possible next piece. Such a piece is a **token**. The fixed list of all tokens is the **vocabulary**, and a token's place in that list is its id.
# A **tokenizer** is the program that turns text into ids, and ids into text.
#
# Our model has a million parameters, and a vocabulary of 861 tokens. Its first training, called **pretraining**, taught it to predict the next token of [synthetic sums, word exercises and little stories](../docs/tiny-model.md).
# In the cell below, `chat.plain` turns text into ids. Each box is one token, and `·` shows a space.

# %%
show_tokens(chat, chat.plain("The happy fox finds 42 zebras."))

# %% [markdown]
# A word that was common in pretraining is one token, usually with the space before it. The word "zebras" was not common, so it takes several tokens. In this tokenizer, each digit is a token.
#
# ## The idea
#
# The text that we give to the model is the **prompt**, $x$. The text that the model adds is the reply, $y$, which the field also calls a **completion** or a response. Write $y_t$ for the reply's token number $t$, and $y_{<t}$ for all the reply's tokens before it.
#
# | In RL | For a language model |
# |---|---|
# | the first state | the prompt $x$ |
# | the state at step $t$ | the prompt and the reply so far, $(x, y_{<t})$ |
# | the action at step $t$ | the token $y_t$, which is one of 861 |
# | the next state | the same text, with $y_t$ appended |
# | the end of the episode | the model writes its **end token**, which means "I have finished", or it reaches a limit on the length |
# | the reward | usually one number $R$ for the whole reply |
#
# Our model is a **transformer**. This lesson needs only two facts about that kind of network.
#
# 1. It reads a whole row of tokens in one call, and gives one output at every position. (A position is a token's place in the row, counted from 0.)
# 2. The output at a position depends only on that token and the tokens before it. The part of the network that reads the earlier tokens is called **attention**. Because it never reads later tokens, the model is called **causal**.
#
# The output at a position is a list of 861 scores, one for each token that could come next. These scores are the logits: numbers that a softmax turns into probabilities. Token ids of shape (rows, tokens) give logits of shape (rows, tokens, vocabulary).
#
# ![Four tokens go into the model. The logits at each position predict the token at the next position, so the last logits and the first token have no partner.](diagrams/logit_label_shift.svg)
#
# The picture shows a common source of bugs. The logits at position 1 were computed after the model had read `·happy`, so they do not predict `·happy`. They predict the token at position 2.
# To match each token with the logits that predict it, we drop the last logits and the first token. This is called the **shift**. The tokens to be predicted are often called the labels.
#
# ## The derivation
#
# **1. From logits to a policy.** A logit can be any number, but probabilities must be positive and add up to 1. The softmax function raises $e$ to the power of each logit, which makes it positive, and then divides by the total.
# Write $z_a$ for the logit of token $a$ in the state $s$, and $\theta$ for the model's weights:
#
# $$\pi_\theta(a \mid s) = \frac{e^{z_a / T}}{\sum_b e^{z_b / T}}.$$
#
# The sum goes over every token $b$ of the vocabulary. The number $T$ is the **temperature**, which we choose. A temperature above 1 shrinks the differences between the logits, so the probabilities become more equal. A temperature below 1 enlarges the differences.
#
# **2. From tokens to a reply.** The probability that two things happen is the probability of the first, times the probability of the second given the first. Apply that rule once for each of the reply's $m$ tokens:
#
# $$\pi_\theta(y \mid x) = \pi_\theta(y_1 \mid x) \cdot \pi_\theta(y_2 \mid x, y_1) \cdots \pi_\theta(y_m \mid x, y_{<m}).$$
#
# The end token is one of the factors, because the model chose to stop. The prompt's tokens are not factors, because the model did not choose them.
#
# **3. From a product to a sum.** A reply of 200 tokens, each with the probability 0.5, has a probability of about $10^{-60}$. A 32-bit float rounds that to 0, so we work with the logarithm of a probability, the **log-probability**, which here is −138.6.
# It is 0 for a certain event, and negative for any other. In this course, $\log$ is always the natural logarithm. Since $\log(uv) = \log u + \log v$, the product becomes a sum.
#
# **4. One token's log-probability.** Take the logarithm of step 1, with the rules $\log(u / v) = \log u - \log v$ and $\log e^u = u$:
#
# $$\log \pi_\theta(a \mid s) = \frac{z_a}{T} - \log \sum_b e^{z_b / T}.$$
#
# PyTorch's `log_softmax` computes this form directly. Do not call `softmax` and then `log`. A very small probability would round to 0, and its logarithm would be `-inf`.
#
# **5. The whole formula.** Write $z_t$ for the list of logits that predicts $y_t$. It comes from the position just before $y_t$, and $z_{t,b}$ is its entry for token $b$. Then
#
# $$\log \pi_\theta(y \mid x) = \sum_{t=1}^{m} \log \pi_\theta(y_t \mid x, y_{<t}) = \sum_{t=1}^{m} \left( \frac{z_{t,y_t}}{T} - \log \sum_b e^{z_{t,b} / T} \right).$$
#
# Every training method in the later lessons raises or lowers these terms. Writing a reply takes $m$ calls of the model, because each token must be chosen before the next one. To score a reply is to compute its log-probability. That takes one call, because the reply already exists and the model gives all the $z_t$ together.
#
# ## An example
#
# Take a vocabulary of three tokens: `yes`, `no` and the end token. The reply is `no`, followed by the end token. Let $T = 1$.
#
# | Token to predict | Logits of `yes`, `no`, end | $e$ to their power | Total | The token's probability | Its log-probability |
# |---|---|---|---|---|---|
# | `no` | 2, 1, 0 | 7.389, 2.718, 1 | 11.107 | 2.718 / 11.107 = 0.245 | −1.408 |
# | end | 0, 0, 2 | 1, 1, 7.389 | 9.389 | 7.389 / 9.389 = 0.787 | −0.240 |
#
# The reply's probability is 0.245 × 0.787 = 0.193. Its log-probability is the sum of the last column, −1.647. (We round only after adding.)
#
# At $T = 0.5$, every logit is doubled. The two probabilities become 0.117 and 0.965, and the reply's log-probability is −2.179. One model at two temperatures is two different policies.
#
# **Exercise.** Write `token_log_probs` in [labs/v0_2/token_log_probs.py](../labs/v0_2/token_log_probs.py), which is step 4. Its caller makes the shift. `x.gather(-1, index)` picks entries along the last dimension, and needs an `index` with as many dimensions as `x`.

# %%
lesson.check("token_log_probs")

# %%
example, reply = torch.tensor([[2.0, 1.0, 0.0], [0.0, 0.0, 2.0]]), torch.tensor([1, 2])
for temperature in 1.0, 0.5:
    each = token_log_probs(example, reply, temperature)
    print(f"T = {temperature}: {each[0]:.3f} and {each[1]:.3f}, in total {each.sum():.3f}")

# %% [markdown]
# Now we score a story with the real model. The prompt is in `title`. The slices `[:, :-1]` and `[:, 1:]` make the shift. The last slice keeps the story's tokens, and drops the prompt's.
#
# **Predict.** Which words of this story will get a low probability?

# %%
title = chat.plain("Write about the fox in the park.\n")
story = chat.plain("The happy fox sings in the park. The fox is sad.")
ids = torch.tensor([title + story])
logits = model(ids).logits
log_probs = token_log_probs(logits[:, :-1], ids[:, 1:], 1.0)[0, -len(story) :]
print(f"ids {tuple(ids.shape)}, logits {tuple(logits.shape)}")
print(f"The story's log-probability is {log_probs.sum():.2f}.")

axes = panels(width=8, height=2.4)
axes.bar(range(len(story)), log_probs.exp(), tick_label=[chat.text([token]) for token in story])
axes.set(ylabel="probability")
plt.show()

# %% [markdown]
# The words that the grammar requires, such as "in the", have a probability near 1. The animal and the place are likely, since the prompt names them. The moods ("happy" and "sad") and the verb are free choices among many words, so each of them has a low probability.
#
# The whole story has the probability $e^{-12.99}$, which is about 2 in a million. That does not mean that the story is bad. There are very many good stories, and they share a total probability of at most 1.
# Each further token also adds a negative term, so a long reply usually has a lower log-probability than a short one.
#
# ## Sampling
#
# To write a reply, we compute the policy at the last position, draw a token from it at random, append that token, and repeat. We stop at the end token, or at the limit on the length. This loop is called **decoding**, or generation.
#
# **Greedy decoding** takes the likeliest token every time. As $T$ approaches 0, the softmax gives all the probability to that token. Programs therefore use "temperature 0" as a name for greedy decoding, and treat it as a special case, because they cannot divide by 0.
#
# RL usually samples at a temperature near 1, and removes no token. The policy gradient assumes that the sampler *is* the policy whose log-probabilities are in the loss. Check your sampler's defaults: `generate` in the transformers library keeps only the 50 likeliest tokens (`top_k=50`) unless you pass `top_k=0`. [The lesson on a real model](v0_7_1_real_grpo.ipynb) returns to this trap.
#
# ## Top-p sampling
#
# Outside RL, tokens are often removed, because random sampling has a risk. Hundreds of bad tokens may each be unlikely, and still have a large probability together. **Top-p sampling**, also called nucleus sampling, removes them in three steps:
#
# 1. Sort the tokens, with the likeliest first.
# 2. Keep the fewest tokens whose probabilities add up to at least $p$. These tokens are the **nucleus**.
# 3. Set the other probabilities to 0, and divide by the new total.
#
# For example, with $p = 0.6$:
#
# | Probability | Total of the tokens before it | Is that total below 0.6? | New probability |
# |---|---|---|---|
# | 0.5 | 0 | yes, so keep it | 0.5 / 0.8 = 0.625 |
# | 0.3 | 0.5 | yes, so keep it | 0.3 / 0.8 = 0.375 |
# | 0.2 | 0.8 | no | 0 |
#
# The second token stays, although it takes the total above $p$. The first token always stays. With $p = 1$, nothing is removed.
#
# **Exercise.** Write `top_p_filter` in [labs/v0_2/top_p_filter.py](../labs/v0_2/top_p_filter.py). `sort` returns the sorted values and the place that each came from. `cumsum` gives running totals, and `scatter` puts values back in their places.

# %%
lesson.check("top_p_filter")

# %% [markdown]
# The library's `sample` runs the decoding loop. You will write that loop yourself in [this lab's build](v0_2_4_build.ipynb). Here are two replies of at most 18 tokens for each of four settings.

# %%
torch.manual_seed(0)
for temperature, top_p in (0.0, 1.0), (1.0, 1.0), (3.0, 1.0), (3.0, 0.3):
    print(f"temperature {temperature}, top-p {top_p}")
    for reply in sample(model, [title] * 2, Sampling(18, temperature, top_p), chat.stop_ids):
        print("   ", ascii(chat.text(reply.tokens)))

probs = (logits[:, len(title)] / 3.0).softmax(dim=-1)
print("Tokens left at temperature 3 and top-p 0.3:", (top_p_filter(probs, 0.3) > 0).sum().item())

# %% [markdown]
# Greedy decoding writes the same story twice. Temperature 3 gives nonsense. For the story's second token, top-p 0.3 leaves only about 20 of the 861. The last two replies make much more sense.
#
# RL learns by comparing different replies to one prompt, so it needs replies that differ, and that make sense. The next cell measures both. For each setting it samples 100 first sentences. It counts the different ones, and those that are well formed. Our stories use three forms of sentence: "The happy fox sings in the park", "The fox is sad" and "The fox finds a black key".
#
# **Predict.** Is there a temperature at which most sentences are different, and nearly all are well formed?

# %%
FORMS = re.compile(r"The \w+ (\w+ \w+ in the|is( very| not)?|finds a \w+) \w+")
temperatures, count = [0.0, 0.3, 0.6, 1.0, 1.5, 2.0, 3.0], lesson.size(100, quick=4)
torch.manual_seed(0)
variety, quality = panels(2)
for top_p in 1.0, 0.7:
    different, well_formed = [], []
    for temperature in temperatures:
        replies = sample(model, [title] * count, Sampling(9, temperature, top_p), chat.stop_ids)
        firsts = [chat.text(reply.tokens).split(".")[0] for reply in replies]
        different.append(len(set(firsts)))
        well_formed.append(sum(bool(FORMS.fullmatch(first)) for first in firsts))
    variety.plot(temperatures, different, marker="o", label=f"top-p {top_p}")
    quality.plot(temperatures, well_formed, marker="o")
variety.set(xlabel="temperature", ylabel=f"different sentences, of {count}")
quality.set(xlabel="temperature", ylabel=f"well-formed sentences, of {count}")
variety.legend()
plt.show()

# %% [markdown]
# Yes. At temperature 1 with nothing removed, about nine sentences in ten are different, and nearly all are well formed. Below that temperature, more replies repeat. Above it, the unlikely tokens damage more and more sentences.
# Top-p 0.7 keeps the sentences well formed up to temperature 2, but it gives less variety at temperature 1. Our test checks only the form of a sentence, and not its meaning. RL leaves top-p at 1, because `token_log_probs` does not include its change to the probabilities.
#
# ## Padding
#
# A model is faster when it reads many rows at once. But a tensor needs rows of one length, so we fill the short rows with **padding**, which is tokens with no meaning. An **attention mask** has 1 for each real token and 0 for padding. It stops the model from reading the padding.
#
# For sampling, the padding goes on the left. Then every row ends in the last column, and `logits[:, -1]` predicts the next token of every row.
#
# The model also takes each token's position as an input, called its **position id**. By default it uses the number of the column. But a row's first real token must have position 0, wherever it stands:
#
# | Column | 0 | 1 | 2 | 3 | 4 |
# |---|---|---|---|---|---|
# | Token | padding | padding | `The` | `·happy` | `·fox` |
# | Attention mask | 0 | 0 | 1 | 1 | 1 |
# | Running total of the mask | 0 | 0 | 1 | 2 | 3 |
# | Position id | any | any | 0 | 1 | 2 |
#
# **Exercise.** Write `position_ids` in [labs/v0_2/position_ids.py](../labs/v0_2/position_ids.py). A padding token's position is never used, but it must not be negative.

# %%
lesson.check("position_ids")

# %% [markdown]
# Padding must not change any probability. Many models have no special token for padding, and use their end token. We do that here, and put eight of them before the prompt.
#
# **Predict.** Without padding, the story's log-probability was −12.99. Which of the three calls below give the same number?

# %%
padded = torch.tensor([[chat.end_of_turn] * 8 + title + story])
attention = torch.tensor([[0] * 8 + [1] * len(title + story)])
calls = {
    "no mask": {},
    "mask": {"attention_mask": attention},
    "mask and positions": {"attention_mask": attention, "position_ids": position_ids(attention)},
}
for label, inputs in calls.items():
    each = token_log_probs(model(padded, **inputs).logits[:, :-1], padded[:, 1:], 1.0)
    print(f"{label:20}{each[0, -len(story) :].sum():.2f}")

# %% [markdown]
# Without the mask, the model reads the padding as text, and the story becomes about 400 times less probable. With the mask, the number is right even with the default positions.
# That is because our model, like most recent ones, uses only the distances between positions. GPT-2, an older model, learns a separate vector for each position, and would give other probabilities with no warning. Always pass the positions.
#
# ## What breaks
#
# An RL program has two parts. The sampler writes a reply, and records the log-probability of each token that it chose. The trainer later scores that reply again, to compute the loss. If the weights have not changed, the second computation must give the same numbers.
#
# The library's `sample` runs the decoding loop, and `Sampling(18, 0.7)` asks for at most 18 tokens at temperature 0.7.
#
# **Predict.** We sample at temperature 0.7, and score the reply in three ways. One is right, one uses temperature 1, and one omits the shift. Which mistake is harder to notice?

# %%
torch.manual_seed(0)
(reply,) = sample(model, [title], Sampling(18, 0.7), chat.stop_ids)
ids = torch.tensor([title + reply.tokens])
logits = model(ids).logits
ways = {
    "right": token_log_probs(logits[:, :-1], ids[:, 1:], 0.7),
    "temperature 1": token_log_probs(logits[:, :-1], ids[:, 1:], 1.0),
    "no shift": token_log_probs(logits, ids, 0.7),
}
print(f"{'the sampler':15}total {sum(reply.log_probs):8.2f}")
for label, each in ways.items():
    each = each[0, -len(reply.tokens) :]
    error = (each - torch.tensor(reply.log_probs)).abs().max()
    print(f"{label:15}total {each.sum():8.2f}, largest error in a token {error:.3f}")

# %% [markdown]
# The right computation agrees with the sampler. Without the shift, each position is asked for the token that it has just read, and the total is far too low. That mistake is easy to see.
#
# The wrong temperature is harder to notice. It makes the likely tokens less probable and the unlikely ones more probable, so its errors partly cancel. For this reply the total is almost right, although one token is wrong by about 0.5. Compare the sampler with the trainer token by token. This is a useful first test of any RL code.
#
# **What this does not show.** Our model knows a few hundred words. A large model has a vocabulary of about 100,000 tokens or more, and its best temperature must be measured anew. It also computes with 16-bit floats, so its sampler and its trainer never agree exactly. [A later lesson](v0_6_1_scale.ipynb) corrects for that difference.
#
# ## Summary
#
# - A language model is a policy. The state is the text so far, and the action is the next token.
# - The logits at one position predict the token at the next position.
# - A reply's log-probability is the sum of its tokens' log-probabilities. One call of the model gives all of them.
# - The temperature is part of the policy. Score a reply at the temperature at which it was sampled.
# - Top-p sampling removes the least likely tokens. Greedy decoding gives no variety, so RL cannot learn from it.
# - With an attention mask and position ids, padding changes no probability.
#
# ## Questions
#
# <details><summary>1. Redo the example for the reply <code>yes</code> and then the end token, with the same logits and T = 1.</summary>
#
# `yes` has the probability 7.389 / 11.107 = 0.665, and the log-probability −0.408. The end token is as before. The total is −0.647, which is a probability of 0.524.
# In a real model, the second logits would differ, because they depend on the first token.
# </details>
#
# <details><summary>2. A row has a prompt of 5 tokens, and then a reply of 3. Which positions' logits score the reply?</summary>
#
# The reply is at positions 5, 6 and 7, so the logits are those at 4, 5 and 6. The first of them belongs to the prompt's last token.
# </details>
#
# <details><summary>3. The probabilities are 0.4, 0.3, 0.2 and 0.1. What does top-p sampling give with p = 0.8?</summary>
#
# The totals before the tokens are 0, 0.4, 0.7 and 0.9, so three tokens stay. Divided by 0.9, they become 0.444, 0.333 and 0.222.
# </details>
#
# <details><summary>4. You add 10 to every logit at one position. What happens to the policy?</summary>
#
# Nothing. The top and the bottom of the softmax are both multiplied by $e^{10/T}$. Only the differences between logits matter.
# </details>
#
# <details><summary>5. Why should a trainer keep the sampled ids, and not only the reply's text?</summary>
#
# Different lists of tokens can spell the same text. A model may sample `·f` and `ox`, but the tokenizer turns that text into the one token `·fox`. The trainer would then score an action that the policy did not take.
# </details>
#
# ## Reading
#
# - Vaswani et al., *Attention Is All You Need* (2017), which introduces the transformer.
# - Radford et al., *Language Models are Unsupervised Multitask Learners* (2019), which describes GPT-2 and its tokenizer.
# - Holtzman et al., *The Curious Case of Neural Text Degeneration* (2019), which introduces top-p sampling.
#
# Next: [supervised fine-tuning](v0_2_2_sft.ipynb), or on the short route, [GRPO](v0_3_5_grpo.ipynb).
