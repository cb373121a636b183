# %% [markdown]
# # Lab v0.2, lesson 2: supervised fine-tuning
#
# RL can reinforce only what a policy sometimes does. A model that was pretrained on plain text seldom acts as an assistant. It may continue the user's question, or answer in the wrong form. Nearly all its replies then earn no reward, and RL has little to learn from.
#
# The training of an agent usually starts with examples. A **demonstration** is an example conversation in which the assistant does what we want. **Supervised fine-tuning (SFT)** trains a pretrained model to write the assistant's part of the demonstrations.
#
# **Which tokens of a conversation should the model learn, and with what loss?** You need [a language model as a policy](v0_2_1_language_models.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.supervised import sft_labels, sft_loss
from agentrl_lab.course.displays import show_replies, show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import token_log_probs

lesson = Lesson()
policy = load_policy("tiny", "cpu")
chat = policy.chat

# %% [markdown]
# ## From a chat to tokens
#
# A chat is a list of messages. Each message has a text and a **role**, which says who wrote it: here `user` or `assistant`. A message is also called its writer's turn. When we count the turns of a chat, we count only the assistant's.
#
# The model reads only one row of tokens. A **chat template** is the rule that writes the messages as such a row. It marks the start and the end of each message with a **control token**, which is a special token that stands for no ordinary text.
# In our template, a message has a header, then its text, and then the end token `<|im_end|>`. The header is `<|im_start|>`, the role, and a new line (shown as `↵`).
#
# To get a reply, we write out the messages so far, and add the header of the assistant's turn. That last header is the **generation prompt**. The model samples from there, until it writes the end token.

# %%
messages = [
    {"role": "user", "content": "Reverse these words: cat dog owl"},
    {"role": "assistant", "content": "Sure: owl dog cat."},
    {"role": "user", "content": "Say fig two times."},
    {"role": "assistant", "content": "Sure: fig fig."},
]
show_tokens(chat, chat.prompt(messages[:1]))

# %% [markdown]
# Each family of models has its own template. Use the same template in training and in sampling. Otherwise the model gets prompts of a form that it was never trained on.
#
# ## The idea
#
# A conversation holds two kinds of token. The assistant chooses some of them, and these are its actions. It only reads the others. We train the model on the actions alone.
# A **loss mask** records which is which. It has a 1 for each token that counts in the loss, and a 0 for each other token.
#
# ![A chat of two turns, with the loss mask under each part. The mask is 1 only on the assistant's words and on the end token after them.](diagrams/sft_chat_mask.svg)
#
# - The mask is 1 on every turn of the assistant, and not only on the last one.
# - It is 1 on the end token after each of those turns, because stopping is an action too.
# - It is 0 on the user's words and on every header. The user and our program write those, so the model never has to.
#
# Do not confuse it with the attention mask. The attention mask says which tokens the model may read. The loss mask says which tokens it is trained to write. The user's words have 1 in the first mask, and 0 in the second.
#
# The same loss mask will mark the actions in RL. For [an agent that calls tools](v0_5_2_rollouts.ipynb), such as a calculator, it is also 0 on the tools' results.
#
# **Exercise.** Write `join_turns` in [labs/v0_2/join_turns.py](../labs/v0_2/join_turns.py). It gets the ids of each reply, and of the context before that reply, which is everything since the previous reply ended. It returns the row and its loss mask.
# For example, take the contexts `[[5, 2], [6]]`, the replies `[[7], [8, 9]]` and the end token 2. The row is `[5, 2, 7, 2, 6, 8, 9, 2]`, and the mask is `[0, 0, 1, 1, 0, 1, 1, 1]`, as `False` and `True`.

# %%
lesson.check("join_turns")

# %% [markdown]
# `chat.conversation` cuts a chat into contexts and replies, and calls your function. The tokens in the loss mask are green.

# %%
show_tokens(chat, *chat.conversation(messages))

# %% [markdown]
# The user's `<|im_end|>` is grey and the assistant's is green, although they have the same id. A token's id does not say whether it is learned. The mask must be built together with the row.
#
# ## The derivation
#
# Write $w_t$ for the token at position $t$ of a row, whoever wrote it, and $w_{<t}$ for all the tokens before it. Write $m_t$ for the loss mask there. The policy is $\pi_\theta$, with the weights $\theta$ and temperature 1.
#
# **1. The probability of a demonstration.** Suppose that the model takes the assistant's place in this conversation. The probability that it writes exactly what the assistant wrote is a product, with one factor for each action:
#
# $$P(\theta) = \prod_{t \,:\, m_t = 1} \pi_\theta(w_t \mid w_{<t}).$$
#
# The data is fixed, and we can change only $\theta$. The probability of fixed data, as a function of the weights, is called the **likelihood**. We want the weights that make it largest. That principle is **maximum likelihood**.
#
# **2. Many demonstrations.** They are independent of each other, so their probabilities multiply. The formula stays the same, if $t$ now runs over the positions of all the rows.
#
# **3. Take the logarithm.** The logarithm grows whenever its input grows, so the same weights make $P$ and $\log P$ largest. The product becomes a sum. Multiplying each term by $m_t$ removes the tokens that are not actions:
#
# $$\log P(\theta) = \sum_t m_t \log \pi_\theta(w_t \mid w_{<t}).$$
#
# **4. The whole objective.** An optimiser minimises, so we change the sign. We also divide by the number of learned tokens, $N$, so that the loss does not grow with the size of the batch:
#
# $$L(\theta) = -\frac{1}{N} \sum_t m_t \log \pi_\theta(w_t \mid w_{<t}), \qquad N = \sum_t m_t.$$
#
# This is the mean **negative log-likelihood** of the assistant's tokens. Every prediction reads the demonstration's own earlier tokens, and never tokens that the model sampled. That is called **teacher forcing**. It lets one call of the model score the whole row.
#
# ### Why it is called cross-entropy
#
# Take one state, and suppose that it occurs many times in the data. Let $q(a)$ be the share of those times at which the next token is $a$. Each of those times adds $-\log \pi_\theta(a)$ to the loss, so the mean loss in this state is
#
# $$H(q, \pi_\theta) = -\sum_a q(a) \log \pi_\theta(a).$$
#
# This is the **cross-entropy** of the policy against the data. Which policy makes it smallest? With $z_a$ for the logit of token $a$, the last lesson gave $\log \pi_\theta(a) = z_a - \log \sum_b e^{z_b}$. Put that in. The $q(a)$ add up to 1, so
#
# $$H = -\sum_a q(a)\, z_a + \log \sum_b e^{z_b}.$$
#
# Now take the derivative with respect to one logit $z_a$. The first part gives $-q(a)$. The derivative of $\log u$ is the derivative of $u$ divided by $u$, so the second part gives $e^{z_a} / \sum_b e^{z_b}$, which is $\pi_\theta(a)$:
#
# $$\frac{\partial H}{\partial z_a} = \pi_\theta(a) - q(a).$$
#
# Gradient descent lowers the logit of a token that the model writes more often than the data does. It raises the logit of a token that the model writes less often. It stops when $\pi_\theta = q$.
#
# SFT copies the frequencies of its data, including those of bad replies. And the loss need not reach 0. If the data has "happy" half of the time and "sad" half of the time, the lowest possible loss at that token is $-\log 0.5 = 0.693$.
#
# Compare $L$ with the loss of [REINFORCE](v0_1_4_policy_gradients.ipynb), which multiplies each log-probability by a return. SFT sets every such weight to 1, and takes the actions from demonstrations in place of the policy's own samples.
#
# ## An example
#
# Take a vocabulary of three tokens: `Say`, `fig` and the end token, with the ids 0, 1 and 2. The user writes `Say fig`. The assistant writes `fig` and the end token. We leave out the rest of the template.
#
# In code, the loss mask is stored inside the labels. A token's **label** is its own id if it is learned, and −100 if it is not. PyTorch's `cross_entropy` skips every label of −100. These labels are not shifted yet: the loss makes the shift.
#
# | Position | Token | Mask | Label | The policy here: `Say`, `fig`, end | The next label | Loss |
# |---|---|---|---|---|---|---|
# | 0 | `Say` | 0 | −100 | 0.1, 0.8, 0.1 | −100 | not counted |
# | 1 | `fig` | 0 | −100 | 0.25, 0.5, 0.25 | 1 | −log 0.5 = 0.693 |
# | 2 | `fig` | 1 | 1 | 0.15, 0.6, 0.25 | 2 | −log 0.25 = 1.386 |
# | 3 | end | 1 | 2 | 0.6, 0.2, 0.2 | none | not counted |
#
# Because of the shift, the logits at each position are compared with the label at the next position. The logits at position 1 are therefore in the loss, although that token is the user's. There are $N = 2$ learned tokens, and $L = (0.693 + 1.386) / 2 = 1.040$.
#
# At position 2, the data's token is the end token, so $q = (0, 0, 1)$. The gradient of $L$ for those three logits is $(\pi_\theta - q) / N = (0.075, 0.3, -0.375)$. The update raises the end token's logit. It lowers the logit of `fig` most, because that was the likeliest wrong token.
#
# **Exercise.** Write `sft_labels` in [labs/v0_2/sft_labels.py](../labs/v0_2/sft_labels.py). Padding must get −100 too. Find it from the attention mask, and never from its id. Many models pad with their end token, so code that removes padding by its id also removes the real end token.

# %%
lesson.check("sft_labels")

# %% [markdown]
# ### A batch that does not fit in memory
#
# We cut such a batch into parts. Each part is a **micro-batch**. We call `backward()` on each part's loss, and PyTorch adds up the gradients. Then we take one optimiser step. This is **gradient accumulation**, and it must give the same gradient as the whole batch would.
#
# Suppose that one micro-batch has a single learned token, with loss 4. Another has three, each with loss 0. The true mean is 4 / 4 = 1. But the mean of the two parts' means is (4 + 0) / 2 = 2, which gives the single token too much weight.
# Each micro-batch must therefore divide its sum by the $N$ of the whole batch. The parts are then 4 / 4 and 0 / 4, and they add up to 1.
#
# **Exercise.** Write `sft_loss` in [labs/v0_2/sft_loss.py](../labs/v0_2/sft_loss.py). It makes the shift, and its `n_tokens` is $N$. You may use `torch.nn.functional.cross_entropy`, which takes logits of shape (n, vocabulary) and labels of shape (n,). By default it returns a mean, so look at its `reduction` argument.

# %%
lesson.check("sft_loss")

# %% [markdown]
# This cell repeats the example. The logarithms of probabilities can serve as logits, because the softmax turns them back into those probabilities.

# %%
ids, written = torch.tensor([[0, 1, 1, 2]]), torch.tensor([[False, False, True, True]])
probs = torch.tensor([[[0.1, 0.8, 0.1], [0.25, 0.5, 0.25], [0.15, 0.6, 0.25], [0.6, 0.2, 0.2]]])
logits = probs.log().requires_grad_()
labels = sft_labels(ids, torch.ones_like(written), written)
loss = sft_loss(logits, labels, n_tokens=2)
loss.backward()
print(f"labels {labels.tolist()}, loss {loss.item():.3f}, gradient for each position's logits:")
print(logits.grad[0])

# %% [markdown]
# ## Training
#
# A **recipe** is a ready-made set of training settings. The recipe `sft` takes 200 steps, each on 32 synthetic chats of one or two turns. They are word exercises like those above, and stories.
#
# We measure the model on 300 other instructions, which training never uses. Such data is called **held-out**. The model answers each instruction greedily, and a rule checks the reply. The output shows that rule as `judge`, with 1 for a right reply. The follow rate is the share of right replies.
#
# **Predict.** In pretraining, the model saw such exercises only as plain text. Its only chats were about sums and facts. What will it answer before SFT?

# %%
run = lesson.train("sft", {"eval.every": 40})
show_replies(run, 4)

left, right = panels(2)
plot_runs(left, {"SFT": [run]}, "loss")
steps, rates = run.curve("eval/follow_rate")
right.plot([0, *steps], [run.summary["before"], *rates], marker="o")
right.set(xlabel="training step", ylabel="held-out instructions followed", ylim=(0, 1))
plt.show()

# %% [markdown]
# Before SFT, the model often answers in the form that it learned for sums and facts, and it follows about one instruction in seven. Afterwards it follows about nine in ten. This is one seed, and [the results](../docs/results.md#Learning) have three.
# The loss stays well above 0. As the derivation showed, no model can predict a random choice, such as the mood of a story.
#
# **Predict.** The next cell plots the loss of every token of our example chat, before and after SFT. The green tokens' loss should fall. Will the loss of the user's words fall too?

# %%
row, mask = chat.conversation(messages)
ids, colours = torch.tensor([row]), ["C2" if learned else "0.7" for learned in mask[1:]]
names = [chat.text([token], show_control=True).replace("\n", r"\n") for token in row[1:]]
models = {"before SFT": policy.model, "after SFT": load_policy(str(run.path), "cpu").model}
plots = plt.subplots(2, figsize=(9, 4.4), sharex=True, sharey=True, layout="constrained")[1]
for axes, (label, model) in zip(plots, models.items(), strict=True):
    losses = -token_log_probs(model(ids).logits[:, :-1], ids[:, 1:], 1.0)[0].detach()
    learned = torch.tensor(mask[1:])
    inside, outside = losses[learned].mean(), losses[~learned].mean()
    print(f"{label:>10}: mean loss {inside:.2f} in the mask, and {outside:.2f} outside it")
    axes.bar(range(len(names)), losses, color=colours)
    axes.set(ylabel=f"loss {label}")
plots[1].set_xticks(range(len(names)), names, rotation=90)
plt.show()

# %% [markdown]
# No. The mean loss in the mask falls from about 4 to almost 0. Outside the mask it stays near 9, which is a probability of about 1 in 8,000. A few grey bars fall and others rise, because the loss does not control them.
# The model still cannot predict what the user will write, or even the header of its own turn. It does not need to, because the user and our program supply those tokens.
#
# **What this does not show.** SFT is this quick because it mostly connects a format to skills that pretraining taught. Zhou et al. found that a large model also needs few demonstrations. But a large model can then follow many kinds of instruction that were not among them.
# Ours follows seven kinds of instruction, in exactly these words. Your first run of this recipe is saved in `runs/sft-1`, and you can try it with `agentrl-lab chat runs/sft-1`.
#
# ## What breaks
#
# Some libraries shift the labels for you, and others expect you to do it. If both you and the library do it, each position is trained to predict the token after the next one. The cell below trains again with that bug: `lesson.swapping` puts a faulty function in the place of `sft_labels`.
#
# **Predict.** Will the training loss show that something is wrong?


# %%
def shifted_twice(ids, attention, assistant):
    return ids.masked_fill(~assistant, -100).roll(-1, dims=1)


with lesson.swapping("sft_labels", shifted_twice):
    broken = lesson.train("sft")
show_replies(broken, 2)
plot_runs(panels(), {"right labels": [run], "shifted twice": [broken]}, "loss", smooth=5)
plt.show()

# %% [markdown]
# The loss falls smoothly, to nearly the same level, but the replies are nonsense. The model has learned the task that the labels describe. In the plot, the only clear sign of the bug is the high loss at the start: a pretrained model should predict ordinary text better than that.
#
# A falling loss shows only that the model is learning something. Before a long run, print the labels of a few rows. After it, read some replies.
#
# ## Summary
#
# - SFT maximises the likelihood of the assistant's tokens in demonstrations. The loss is their mean negative log-probability, which is also called cross-entropy.
# - A chat template turns messages into one row. The loss mask marks the assistant's words and its end tokens.
# - Make the shift exactly once. Divide by the number of learned tokens in the whole batch.
# - The loss is lowest when the model copies the frequencies of its data. So SFT gives RL a useful starting policy, but it also copies the faults of the demonstrations.
#
# ## Questions
#
# <details><summary>1. Redo the example. The policy now gives <code>fig</code> 0.8 at position 1, and the end token 0.5 at position 2. What is the loss?</summary>
#
# It is (−log 0.8 − log 0.5) / 2 = (0.223 + 0.693) / 2 = 0.458. The policy at positions 0 and 3 does not matter.
# </details>
#
# <details><summary>2. What goes wrong if the end token is never among the labels?</summary>
#
# Nothing in SFT teaches the model to stop. It may answer well, and then continue until the limit on the length. The loss looks normal, since the missing token is not part of it. A model that already learned to stop in pretraining, as ours did, can hide this bug.
# </details>
#
# <details><summary>3. The user's tokens are not in the loss. Does the model still learn anything about them?</summary>
#
# Yes. The predictions of the assistant's tokens read the user's tokens through attention, so the gradient flows through them. The model learns to read them. It is only not trained to write them.
# </details>
#
# <details><summary>4. Our example stories are as often gloomy as cheerful. Can more SFT on them make the model write only cheerful ones?</summary>
#
# No. The loss is lowest when the model's frequencies equal the data's. To do better than its demonstrations, the model must be told which replies are good. That is the subject of the next lesson.
# </details>
#
# ## Reading
#
# - Ouyang et al., *Training Language Models to Follow Instructions with Human Feedback* (2022). Its three stages are SFT, a reward model and [RLHF](v0_3_2_rlhf.ipynb).
# - Zhou et al., *LIMA: Less Is More for Alignment* (2023), which fine-tunes a large model on only 1,000 demonstrations.
#
# Next: [reward models](v0_2_3_reward_models.ipynb).
