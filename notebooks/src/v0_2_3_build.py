# %% [markdown]
# # Lab v0.2, build: a sampler and SFT from an empty page
#
# Training an agent needs two loops. One makes the model write, and the other changes its weights.
# **Can you write both, with only torch and transformers?** Your GRPO and your tool agent will call them later.
#
# As in [the first builds](v0_1_5_build.ipynb), each stage is graded alone. Allow two hours.

# %%
import torch

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.diagrams import draw_loop
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.minimal.sft import chat_row, train_sft

lesson = Lesson()
model, tokenizer = pretrained()  # the tiny model, as plain transformers objects

# %% [markdown]
# ## Build 1: sampling with a KV cache
#
# A model writes one token at a time. The simple way is to run it on the whole text again for each new token.
# But a token attends only to earlier tokens, so the work on those never changes. Each layer can keep their keys and
# values. That store is the **KV cache**. With it, the model reads only the newest token.
#
# For a prompt of 20 tokens and a reply of 50, the simple way reads 20 + 21 + … + 69 = 2,225 tokens. With a cache
# the model reads 69.

# %%
draw_loop(
    {
        "choose a token\nfor each row": "one token\nin each row",
        "read_tokens\nwith the cache": "",
    },
    back="the next logits (read_prompts gives the first)",
)

# %% [markdown]
# Prompts differ in length, and a batch is a rectangle. So we fill the short rows with **padding**, on the left.
# Then the next token of every row goes into the same column. Two more inputs hide the padding from the model:
#
# | | Prompt `7 8 9` | Prompt `5` | The next step, for `5` |
# |---|---|---|---|
# | `input_ids` | 7 8 9 | 0 0 5 | the new token alone |
# | `attention_mask` | 1 1 1 | 0 0 1 | 0 0 1 1 |
# | `position_ids` | 0 1 2 | any, any, 0 | 1 |
#
# The mask covers all tokens so far, because attention reads the cache too. The ids and the positions cover only
# what is new. This is one call of the model:

# %%
ids = torch.tensor([tokenizer.encode("Once upon a time")])
with torch.no_grad():
    output = model(input_ids=ids, use_cache=True)
print("logits (rows, tokens, vocabulary):", tuple(output.logits.shape))
print("tokens in the cache:", output.cache.get_seq_length())

# %% [markdown]
# Write [`build_sampler.py`](../labs/v0_2/build_sampler.py).

# %%
lesson.check("read_prompts")

# %%
lesson.check("read_tokens")

# %%
lesson.check("generate")

# %% [markdown]
# **Predict:** at temperature 0, does a short prompt get the same reply in a padded batch as it gets alone with no cache?


# %%
def prompt_of(question):
    chat = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


@torch.no_grad()
def without_a_cache(prompt, max_tokens):
    reply = []
    while len(reply) < max_tokens and tokenizer.eos_token_id not in reply:
        reply.append(int(model(input_ids=torch.tensor([prompt + reply])).logits[0, -1].argmax()))
    return reply


prompts = [prompt_of("What is 2+3?"), prompt_of("What is 7+8+5+9?")]
replies = generate(model, prompts, 56, tokenizer.eos_token_id, temperature=0)
for prompt, reply in zip(prompts, replies, strict=True):
    print("same:", reply == without_a_cache(prompt, 56), repr(tokenizer.decode(reply)))

# %% [markdown]
# It must. (The answers are this model's guesses, and both are wrong.) Padding and a cache change the cost, and should change nothing else. RL depends on this, because the update
# scores the sampled tokens with no cache and with other padding.
#
# ## Build 2: supervised fine-tuning

# %%
draw_loop(
    {
        "chat_row\nfor each chat": "ids, and which\nare written",
        "pad_rows\non the right": "three tensors",
        "sft_update\none optimiser step": "",
    },
    back="other chats (train_sft repeats this)",
)

# %% [markdown]
# All later builds keep a conversation as a **row**: its token ids, and for each id whether the assistant wrote it.
# That second list is the **loss mask**. Below, the written tokens are green.

# %%
chat = [
    {"role": "user", "content": "What is 2+3?"},
    {"role": "assistant", "content": "It is 5."},
]
show_tokens(load_policy("tiny", "cpu").chat, *chat_row(tokenizer, chat))

# %% [markdown]
# The end token is written too. If it were left out of the loss, the model would never learn to stop.
#
# With $W$ for the set of all written positions in the batch, and $x_t$ for the token at position $t$, the loss is
#
# $$L = -\frac{1}{|W|} \sum_{t \in W} \log \pi(x_t \mid x_{<t}).$$
#
# The logits at position $t - 1$ give the probability of $x_t$. Your `sft_loss` already makes that shift, so do
# not make it twice. Training pads on the right, where no real token can attend to the padding, so the default
# positions are correct.
#
# Write [`build_sft.py`](../labs/v0_2/build_sft.py). The last check trains for about a minute.

# %%
lesson.check("chat_row")

# %%
lesson.check("pad_rows")

# %%
lesson.check("sft_update")

# %%
lesson.check("train_sft")

# %%
curve = lesson.build(train_sft)
plot_build(curve, lesson.train("sft"), "loss", smooth=10)

# %% [markdown]
# Both losses fall quickly, and then stay well above 0. Some of the example replies are stories, whose words are
# partly random, so no model can predict them. The held-out share of instructions followed is the figure that matters.
#
# TRL's `SFTTrainer` runs this loop too. Its option `assistant_only_loss` turns the loss mask on.
#
# ## Summary
#
# Sample with padding on the left, a mask, explicit positions and a cache. Train with padding on the right, and a
# loss on the written tokens only.
#
# <details><summary>1. Why can you not make the attention mask with <code>ids != 0</code>?</summary>
#
# The id that is used for padding can also be a real token. Many models pad with their end token, and this mistake
# then hides every end token.
# </details>
#
# <details><summary>2. Your SFT loss falls almost to 0 in a few steps, but the model writes nonsense. What is the likely cause?</summary>
#
# The logits are off by one. The model is asked for the token that it has just read, and it learns to copy.
# </details>
#
# ## Reading
#
# - Pope et al., *Efficiently Scaling Transformer Inference* (2022), on the cost of the KV cache.
# - Ouyang et al., *Training Language Models to Follow Instructions with Human Feedback* (2022).
#
# That is the end of lab v0.2. `pytest labs/v0_2` shows your scorecard. Next: [RLHF](v0_3_1_rlhf.ipynb).
