# %% [markdown]
# # Lab v0.2, lesson 4: build a sampler and SFT from an empty page
#
# Training an agent needs two loops. One makes the model write, and the other changes its weights. So far, the library has run both loops, and has called your functions from inside them.
#
# **Can you write both loops, with only torch and transformers?** Your GRPO and your tool agent will call this code later.
#
# You need [a language model as a policy](v0_2_1_language_models.ipynb) and [supervised fine-tuning](v0_2_2_sft.ipynb). As in [the first builds](v0_1_9_build.ipynb), each function is a stage, and each stage is graded alone. Allow two hours.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.minimal.sampler import generate, read_prompts, read_tokens
from agentrl_lab.minimal.sft import chat_row, pad_rows, sft_update, train_sft

lesson = Lesson()
model, tokenizer = pretrained()  # the tiny model, as plain transformers objects

# %% [markdown]
# ## Build 1: sampling with a KV cache
#
# The sampler must draw each token $y_t$ of a reply from the policy $\pi_\theta(\cdot \mid x, y_{<t})$, where $x$ is the prompt and $y_{<t}$ is the reply so far. The simple way is to run the model on the whole text again for each new token. That repeats almost all of the work.
#
# To see which work is repeated, we need one more fact about attention. In each layer, the model computes three vectors for each token: a query, a key and a value. (This value has nothing to do with the value of a state in RL.)
# The layer compares a token's query with the keys of all the tokens up to it. It then takes a weighted mean of those tokens' values, with more weight where the key matches the query better.
#
# A new token needs only two things from each earlier token: its key and its value. The model is causal, so these do not change when we append a token. We can compute them once and keep them. That store of keys and values is the **KV cache**.
#
# ![Three calls of the model. The first computes the keys and values of the whole prompt. Each later call computes them for one new token, and reads the others from the cache.](diagrams/kv_cache_calls.svg)
#
# The first call, which reads the whole prompt, is called the **prefill**. Each later call reads one token for each row.
#
# Take a prompt of 20 tokens and a reply of 50. The simple way puts 20 + 21 + … + 69 = 2,225 tokens through the model. With a cache, the number is 20 + 49 = 69.
# The cost is memory. Our model has 4 layers, and each keeps a key and a value of 128 numbers for each token. At 4 bytes a number, that is 4 × 2 × 128 × 4 = 4,096 bytes for each token of each row.
#
# This is one call of the model. It returns the logits and the cache. (Older versions of `transformers` call the cache `past_key_values`.)

# %%
ids = torch.tensor([tokenizer.encode("Once upon a time")])
with torch.no_grad():
    output = model(input_ids=ids, use_cache=True)
print("logits (rows, tokens, vocabulary):", tuple(output.logits.shape))
print("tokens in the cache:", output.cache.get_seq_length())

# %% [markdown]
# ### The data flow
#
# You will write three functions in [`build_sampler.py`](../labs/v0_2/build_sampler.py). In the picture, `width` is the number of columns so far, with the padding.
#
# ![The prompts go through read_prompts once. Then a loop chooses one token for each row, and read_tokens gives the next logits.](diagrams/sampler_build_flow.svg)
#
# Here is a trace to test against. The prompts are `[7, 8, 9]` and `[5]`. Suppose that the first tokens chosen for them are 4 and 6.
#
# | Input of the model | In `read_prompts` | In the first `read_tokens` |
# |---|---|---|
# | `input_ids` | `[[7, 8, 9], [0, 0, 5]]` | `[[4], [6]]` |
# | `attention_mask` | `[[1, 1, 1], [0, 0, 1]]` | `[[1, 1, 1, 1], [0, 0, 1, 1]]` |
# | `position_ids` | `[[0, 1, 2], [0, 0, 0]]` | `[[3], [1]]` |
# | `cache` | none | the cache of the first call, with 3 columns |
#
# The ids and the positions cover only the new tokens. The mask covers all the tokens so far, because attention reads the cache too, and the cache has columns for the padding.
#
# **Exercise.** Write `read_prompts`. Pad the prompts on the left, and make the mask from their lengths. Your `position_ids` turns the mask into positions. Call the model under `torch.no_grad()`, with `use_cache=True`. Return the logits of the last column, the cache and the mask.

# %%
lesson.check("read_prompts")

# %% [markdown]
# **Exercise.** Write `read_tokens`. Add a column of ones to the mask. Compute the positions of the longer mask, and keep only their last column. Call the model on the new tokens with the cache, and return the same three things.

# %%
lesson.check("read_tokens")

# %% [markdown]
# The next cell runs the trace. It then compares the second row's logits with those of the text `[5, 6]` alone, with no padding and no cache. They should be equal, apart from rounding.

# %%
logits, cache, attention = read_prompts(model, [[7, 8, 9], [5]])
print("logits", tuple(logits.shape), "mask", attention.long().tolist())
logits, cache, attention = read_tokens(model, torch.tensor([4, 6]), cache, attention)
print("logits", tuple(logits.shape), "mask", attention.long().tolist())
with torch.no_grad():
    alone = model(input_ids=torch.tensor([[5, 6]])).logits[0, -1]
print("equal to the row alone:", torch.allclose(logits[1], alone, atol=1e-3))

# %% [markdown]
# **Exercise.** Write `generate`. Call `read_prompts` once. Then repeat these steps, at most `max_tokens` times:
#
# 1. Choose a token for each row. At temperature 0, take the `argmax` of the logits. Otherwise, divide the logits by the temperature and take the softmax. Apply your `top_p_filter`, and draw with `torch.multinomial`.
# 2. Append each token to its row's reply, unless that row has already finished.
# 3. Mark each row that wrote the end token as finished. The end token stays in the reply, because it is an action.
# 4. If all rows have finished, or that was the last allowed token, stop. Otherwise, call `read_tokens` for the next logits.
#
# A finished row stays in the batch, so that all the shapes stay the same. The model goes on choosing tokens for it, and step 2 ignores them. For example, with the end token 2:
#
# | Round | Tokens chosen | First reply | Second reply | Finished |
# |---|---|---|---|---|
# | 1 | 4, 6 | `[4]` | `[6]` | neither |
# | 2 | 2, 8 | `[4, 2]` | `[6, 8]` | the first |
# | 3 | 9, 2 | `[4, 2]` | `[6, 8, 2]` | both, so stop |

# %%
lesson.check("generate")

# %% [markdown]
# **Predict.** At temperature 0, does a short prompt get the same reply in a padded batch as it gets alone with no cache?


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
# Yes. (The answers are this model's guesses, and both are wrong.) Padding and a cache change the cost, and must change nothing else. RL depends on this, because the update scores the sampled tokens with no cache and with other padding.
#
# ### What breaks
#
# **Predict.** The next cell omits one input from the trace's second call. Which omissions raise an error? Which change the logits of the long row, and which those of the padded row?

# %%
with torch.no_grad():
    right = [model(input_ids=torch.tensor([row])).logits[0, -1] for row in ([7, 8, 9, 4], [5, 6])]
    for omitted in "nothing", "attention_mask", "position_ids":
        inputs = {
            "attention_mask": torch.tensor([[1, 1, 1, 1], [0, 0, 1, 1]]),
            "position_ids": torch.tensor([[3], [1]]),
        }
        inputs.pop(omitted, None)
        cache = read_prompts(model, [[7, 8, 9], [5]])[1]
        logits = model(input_ids=torch.tensor([[4], [6]]), cache=cache, **inputs).logits[:, -1]
        long, padded = (logits - torch.stack(right)).abs().amax(dim=1)
        print(f"omit {omitted:15} largest error: long row {long:.2f}, padded row {padded:.2f}")

# %% [markdown]
# No omission raises an error, and the long row is always right. Only the padded row is wrong. Without the mask, its new token reads the padding in the cache, and the error is large. Without the positions, its new token gets position 3 in place of 1. That error is small here, so you would probably not see it in the replies.
# A test with one prompt cannot find these bugs. Always test a sampler on prompts of different lengths.
#
# Large runs sample with an **inference engine** such as vLLM, a program built only for fast sampling. It runs the same loop, but replaces each finished row with a waiting prompt.
#
# ## Build 2: supervised fine-tuning
#
# You will write four functions in [`build_sft.py`](../labs/v0_2/build_sft.py). This build and all later ones keep a conversation as a row. A row is two lists of equal length: the token ids, and the loss mask, which says for each id whether the assistant wrote it. The code calls that mask `written`.
#
# ![Each step turns 24 chats into rows, pads them into three tensors, and computes one loss from the logits and the labels.](diagrams/sft_build_flow.svg)
#
# The loss is that of [the SFT lesson](v0_2_2_sft.ipynb): minus the sum of the written tokens' log-probabilities, divided by their number $N$ in the whole batch.
#
# **Exercise.** Write `chat_row`. Your `join_turns` needs a context and a reply for each message of the assistant. To get them, keep a count of the ids that you have used so far, and do this for each such message:
#
# 1. Give all the earlier messages to `tokenizer.apply_chat_template`, with `add_generation_prompt=True`. Its `"input_ids"` are all the ids before this reply.
# 2. Drop the ids that you have already used. The rest is this turn's context.
# 3. Get the reply's ids from `tokenizer.encode`.
# 4. Add the lengths of the context and the reply to the count, and 1 more for the end token.
#
# Here is a trace for a chat of two turns. Each time, the user writes `Say fig two times.` and the assistant writes `Sure: fig fig.`
#
# | Turn | Ids from the template | Already used | Context | Reply | Count afterwards |
# |---|---|---|---|---|---|
# | 1 | 13 | 0 | 13 | 5 | 13 + 5 + 1 = 19 |
# | 2 | 33 | 19 | 14 | 5 | 19 + 14 + 5 + 1 = 39 |
#
# The second context is one token longer. It starts with the line break that the template puts after the assistant's end token.

# %%
lesson.check("chat_row")

# %% [markdown]
# This is the row of that chat. The written tokens are green. They include the end tokens, so that the model learns to stop.

# %%
turn = [
    {"role": "user", "content": "Say fig two times."},
    {"role": "assistant", "content": "Sure: fig fig."},
]
show_tokens(load_policy("tiny", "cpu").chat, *chat_row(tokenizer, turn * 2))

# %% [markdown]
# **Exercise.** Write `pad_rows`. Make three tensors of zeros, as wide as the longest row, and fill in the start of each row.
#
# Training pads on the right, because it does not need the rows to end in the same column. Every real token then has its own column's number as its position, so the model's default positions are correct. (Large trainers avoid padding by joining several chats into one row, which is called **packing**.)

# %%
lesson.check("pad_rows")

# %% [markdown]
# **Exercise.** Write `sft_update`. Pad the rows, and run the model on the ids and the attention mask. Make the labels with your `sft_labels`, and the loss with your `sft_loss`, whose `n_tokens` is $N$. That function makes the shift, so do not shift anything here.
# Then clear the old gradients, call `backward()`, and take the optimiser's step. Return the loss as a Python float.

# %%
lesson.check("sft_update")

# %% [markdown]
# The next cell is a trace of these three stages. It takes three plain gradient steps on a batch of two rows: the chat's first turn alone, and the whole chat.

# %%
rows = [chat_row(tokenizer, turn), chat_row(tokenizer, turn * 2)]
ids, attention, written = pad_rows(rows)
print(
    "ids", tuple(ids.shape), "real", attention.sum(1).tolist(), "written", written.sum(1).tolist()
)
student = pretrained()[0]
optimizer = torch.optim.SGD(student.parameters(), lr=0.001)
print("losses", [round(sft_update(student, optimizer, rows), 2) for _ in range(3)])

# %% [markdown]
# The rows have 19 and 39 real tokens, as in the table, so the first one gets 20 columns of padding. Each reply has 5 tokens and an end token. The batch has three replies, so $N = 18$.
#
# The cell samples nothing, so your losses should also be about 2.45, 1.95 and 1.03. The first is computed before any step, so it tests your labels and your loss. If it is about 22, you divided by the 2 rows and not by $N$. If only the third differs, you probably did not clear the old gradients.
#
# **Exercise.** Write `train_sft`. Make one Adam optimiser before the loop, because Adam keeps running means of the gradients between steps. In each step, set the learning rate, draw 24 chats with `random.sample`, turn them into rows, call `sft_update`, and give the loss to `log`.
#
# The rate for step $k$, counted from 0, is `lr * (1 - k / steps)`. With the defaults, it is 0.002 at first, 0.001 at step 100, and 0.00001 at the last step. Write it into `optimizer.param_groups[0]["lr"]`.
# A rule that changes the rate during training is a **learning-rate schedule**. Large early steps learn quickly, and small late steps keep the noise of the last batches out of the final weights.
#
# This check trains the model, so it takes longer than the others.

# %%
lesson.check("train_sft")

# %%
curve = lesson.build(train_sft)
axes = panels(width=6)
axes.plot(range(1, len(curve) + 1), curve)
axes.set(xlabel="training step", ylabel="loss", ylim=(0, None))
plt.show()

# %% [markdown]
# The loss falls quickly, and then stays well above 0, as it did with the library's recipe in the SFT lesson. Some of the demonstrations are stories, whose words are partly random, so no model can predict them.
# The figure that matters is the held-out share of instructions followed. Here it is a little under 90%. That is one seed, and [the results](../docs/results.md#The-builds) have more.
#
# The goal is 80%. If your run does not reach it, compare the run with this table.
#
# | What you see | A likely cause |
# |---|---|
# | The loss falls almost to 0, and the replies are nonsense. | There is no shift. |
# | The loss starts very high and then falls, and the replies are nonsense. | The shift is made twice. |
# | The loss does not fall. | `optimizer.step()` is missing, or the gradients are cleared just before it. |
# | The loss is many times too large from the start. | The sum is divided by the number of rows, and not by $N$. |
#
# ## Summary
#
# - A KV cache keeps each layer's keys and values, so that the model reads each token only once.
# - To sample, pad on the left, and pass the mask, the positions and the cache. After the first call, the ids and the positions cover only the new tokens, and the mask covers all of them.
# - Padding and a cache must not change the logits. Test that on prompts of different lengths.
# - To train, pad on the right, and take the mean loss of the written tokens only.
#
# That is the end of lab v0.2. `pytest labs/v0_2` shows your scorecard.
#
# ## Questions
#
# <details><summary>1. Redo the sampler's trace with the prompts <code>[3, 4]</code> and <code>[5, 6, 7, 8]</code>. What are the mask and the positions in the first <code>read_tokens</code>?</summary>
#
# The mask is `[[0, 0, 1, 1, 1], [1, 1, 1, 1, 1]]`, and the positions are `[[2], [4]]`.
# </details>
#
# <details><summary>2. Why can you not make the attention mask with <code>ids != 0</code>?</summary>
#
# The id that is used for padding can also be a real token. Many models pad with their end token, and a mask that is made from the ids then hides every end token.
# </details>
#
# <details><summary>3. Your SFT loss falls almost to 0, but the model writes nonsense. Why does a missing shift cause this?</summary>
#
# Each position is then asked for the token that it has just read. The model learns to copy its input, which is easy, and it repeats one token when it samples.
# </details>
#
# <details><summary>4. Can you keep a prompt's cache, and use it again after an optimiser step?</summary>
#
# No. The keys and values were computed with the old weights. With them, the logits would be those of neither the old policy nor the new one.
# </details>
#
# ## Reading
#
# - Pope et al., *Efficiently Scaling Transformer Inference* (2022), on the cost of the KV cache.
# - Kwon et al., *Efficient Memory Management for Large Language Model Serving with PagedAttention* (2023), which introduces vLLM.
# - Ouyang et al., *Training Language Models to Follow Instructions with Human Feedback* (2022).
#
# Next: [the KL penalty](v0_3_1_kl.ipynb), which starts [lab v0.3](../labs/v0_3/README.md).
