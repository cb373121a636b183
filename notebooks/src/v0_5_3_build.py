# %% [markdown]
# # Lab v0.5, lesson 3: build a tool agent from an empty page
#
# A version of this loop passed every test on the tiny model. With SmolLM2's chat template it raised no error either, and put "You are a helpful AI assistant named SmolLM" before every result of the calculator. In this build you write the whole training loop for a tool agent, in under 100 lines, and it is graded on templates like those of real models too.
#
# **How much of GRPO must change?** Only the sampling changes. You will reuse `row_advantages` and `grpo_update` from [your GRPO build](v0_3_7_build.ipynb), and `generate` from [your sampler](v0_2_4_build.ipynb), just as they are.
#
# You also need [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). There are four stages, and each is graded alone. The goal is to answer over 90% of the held-out word problems correctly. Allow two hours.

# %%
import matplotlib.pyplot as plt

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.minimal.agent import SCHEMAS, result_tokens, run_calls, train_agent
from agentrl_lab.minimal.grpo import row_advantages
from agentrl_lab.minimal.sft import pad_rows
from agentrl_lab.rollout.masks import action_spans

lesson = Lesson()

# %% [markdown]
# ## The data flow
#
# One rollout is one row: a pair of lists of the same length, `(ids, written)`. `ids` holds the token ids. `written` is the loss mask, which is true where the model wrote the token. Both lists only grow, and the ids so far are the prompt for the next reply.
#
# ![One training step. Eight tasks, each repeated eight times, give 64 rows. play_agents repeats generate, run_calls and result_tokens for the unfinished rows. The last replies give 64 rewards and 64 advantages. grpo_update pads the rows to tensors of shape (64, T) and takes one step.](diagrams/agent_build_flow.svg)
#
# The orange parts are new. The blue and green parts come from your earlier builds, or are given. $P$ is the number of episodes that are still playing, which starts at 64 and falls. $T$ is the length of the longest finished row.
#
# `grpo_update` already computes [the last lesson's loss](v0_5_2_rollouts.ipynb) for any mask, and every written token gets its episode's advantage. Your work is to give it correct rows.
#
# ## A trace to test against
#
# The question is "Ada has 37 boxes of 29 pens. How many pens now?" This is how its row grows in an episode with one call.
#
# | Piece | Text | Tokens | Places | `written` |
# |---|---|---|---|---|
# | the prompt | the tool's name, the question, and the header of a reply | 33 | 0 to 32 | false |
# | reply 1 | a call with `37*29`, and the end token | 14 | 33 to 46 | true |
# | the result | a line break, a `tool` message with `1073`, and the next header | 13 | 47 to 59 | false |
# | reply 2 | `### ANSWER: 1073 ###`, and the end token | 10 | 60 to 69 | true |
#
# A second episode guesses `### ANSWER: 110 ###`. Its row has the same 33 tokens of prompt, and 9 written tokens.
#
# Treat the two as a group. The rewards 1 and 0 have the mean 0.5 and the standard deviation 0.707 (it divides by $n - 1$, as in GRPO), so the advantages are +0.707 and −0.707. The rows have 24 and 9 written tokens. We make one update for each batch, so every probability ratio is 1, and the loss is
#
# $$L = -\frac{24 \times 0.707 - 9 \times 0.707}{24 + 9} = -0.321.$$
#
# If the result were marked as written, 24 would become 37, and the loss would be −0.430. The cell builds both rows from fixed replies. Run it again when you have written stages 1 and 2, and it will use your functions.

# %%
model, tokenizer = pretrained()
chat = [{"role": "user", "content": "Ada has 37 boxes of 29 pens. How many pens now?"}]
prompt = tokenizer.apply_chat_template(chat, tools=SCHEMAS, add_generation_prompt=True)["input_ids"]
call = '<tool_call>{"name": "calculator", "arguments": {"expression": "37*29"}}</tool_call>'
first, second, guess = (
    [*tokenizer.encode(text), tokenizer.eos_token_id]
    for text in (call, "### ANSWER: 1073 ###", "### ANSWER: 110 ###")
)
result = result_tokens(tokenizer, run_calls(call))

solved = [False] * len(prompt) + [True] * len(first) + [False] * len(result) + [True] * len(second)
guessed = [False] * len(prompt) + [True] * len(guess)
rows = [(prompt + first + result + second, solved), (prompt + guess, guessed)]
ids, attention, written = pad_rows(rows)
advantages = row_advantages([1.0, 0.0], size=2)
print("shape:", tuple(ids.shape), " written spans:", action_spans(solved), action_spans(guessed))
print(f"loss: {-(advantages[:, None] * written).sum() / written.sum():.3f}")
show_tokens(load_policy("tiny", "cpu").chat, *rows[0])

# %% [markdown]
# Green tokens are written. This cell encodes its replies only because no model sampled them. Your loop must append the sampled ids themselves.
#
# ## Stage 1: run the calls
#
# Open [`build_agent.py`](../labs/v0_5/build_agent.py). It has the imports, and the four functions without their bodies.
#
# **Exercise.** Write `run_calls`. It takes the text of one reply, and returns one string for each call in it. `parse_tool_calls` finds the calls. Each is `None`, or has a `name` and a dictionary of `arguments`.
#
# A bad call is an ordinary event in RL. It gets an error message as its result, and the episode continues. An empty list must mean only that the reply made no call, because stage 3 ends the episode then.
#
# | The reply holds | The result |
# |---|---|
# | no call | `[]` |
# | calls with `2+3` and `4*5` | `["5", "20"]` |
# | a malformed call, or a call to another tool | one text that starts with `Error` |
# | a call whose `expression` is missing, or is the number `7` and not a string | one text that starts with `Error` |

# %%
lesson.check("run_calls")

# %% [markdown]
# ## Stage 2: turn the results into tokens
#
# The model must read a result in exactly the form that it was trained on, and only its chat template knows that form. It is tempting to render the `tool` messages alone. The cell does that with the tiny model's template, and with one that adds a default system prompt, as SmolLM2's and Granite's do.
#
# **Predict.** What would the second model read between its call and the result?

# %%
default = "{{ '<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n' }}"
results = [{"role": "tool", "content": "42"}]
whole = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "THE_REPLY"}, *results]
for name, opening, messages in [
    ("tiny, the result alone", "", results),
    ("real, the result alone", default, results),
    ("real, a whole chat", default, whole),
]:
    options = {"chat_template": opening + tokenizer.chat_template, "add_generation_prompt": True}
    print(f"{name}:\n   {tokenizer.apply_chat_template(messages, tokenize=False, **options)!r}")

# %% [markdown]
# A template renders a chat from its start, so the result alone comes with a whole system prompt. Writing the tags yourself is no better: Granite's template writes no `tool` message, and puts all results into one `user` message.
#
# The last line shows what works. Render a whole chat with a reply that stands in for the real one, and cut the text after that reply's end token. The rest is a line break, the results and the next header. The real reply keeps its sampled ids, and is never encoded again.
#
# **Exercise.** Write `result_tokens`, which returns the ids of that rest. For `["1073"]` you should get the 13 ids of the trace. Some tokenizers put a start token before every text, so encode with `add_special_tokens=False`.
#
# When you move to another model, also print its first prompt. SmolLM2's template ignores `tools=`, so you must describe the tools in a system message.

# %%
lesson.check("result_tokens")

# %% [markdown]
# ## Stage 3: play the episodes
#
# **Exercise.** Write `play_agents`. Start each row with its question's prompt, as the trace's cell makes it, and mark all of it false. Episodes end in different turns, so keep a list of the numbers of those that still play. Then repeat these steps, at most four times:
#
# 1. Sample one reply for each playing row, all in one batch. `generate(model, prompts, 24, tokenizer.eos_token_id)` takes a list of lists of ids, and returns the new ids of each, with the end token if it was sampled.
# 2. Append each reply's ids to its own row, marked true. Use the list of numbers to find that row.
# 3. Decode the reply with `skip_special_tokens=True`. Keep this text as the episode's latest reply, and give it to `run_calls`.
# 4. Decide by the table below whether the episode continues. If it does, append its `result_tokens`, marked false.
# 5. Stop if no episode continues, because `generate` needs at least one prompt.
#
# | The reply | The episode | The reason |
# |---|---|---|
# | makes no call | ends | This is the final answer. |
# | does not finish with the end token | ends | The limit of 24 tokens cut the reply short. |
# | is the fourth | ends | No turn is left in which to read a result. |
# | is anything else | continues | The model must read its results. |
#
# Return the rows and the last texts, in the order of the questions. You can check two things on any finished row. Its two lists have the same length, and its last token is a written one.

# %%
lesson.check("play_agents")

# %% [markdown]
# ## Stage 4: train
#
# **Exercise.** Write `train_agent`. A task is a pair `(question, truth)`. Create one Adam optimiser with a learning rate of 1e-4, before the loop. Then, in each step:
#
# 1. Draw 8 different tasks with `random.sample`, and repeat each 8 times. The copies of a task must be next to each other, because `row_advantages` treats every 8 consecutive rows as a group.
# 2. Play the 64 questions with `play_agents`.
# 3. Compute `reward(text, truth)` for each last reply, as a float.
# 4. Get the advantages from `row_advantages`, and call `grpo_update(model, optimizer, rows, advantages, epochs=1)`.
# 5. Give the mean reward to `log`.
#
# The second cell below trains with your loop.

# %%
lesson.check("train_agent")

# %%
curve = lesson.build(train_agent)
axes = panels(width=6)
axes.plot(range(1, len(curve) + 1), curve)
axes.set(xlabel="training step", ylabel="right training episodes", ylim=(0, 1))
axes.locator_params(axis="x", integer=True)
axes.set_title("The sampled episodes improve from about a third")
plt.show()

# %% [markdown]
# This is one seed, and [the results](../docs/results.md#The-builds) have three. The curve shows sampled episodes, and the held-out figure takes the likeliest token. Reaching the goal shows that your loop works. It does not show that the task needs RL, since [one logit bias reaches it too](v0_5_1_tools.ipynb).
#
# If your loop runs but does not learn, print a row with `show_tokens`, and compare it with the trace.
#
# | What you see | A likely cause |
# |---|---|
# | The model never calls the tool. | The prompt was made without `tools=SCHEMAS`. |
# | The model copies a result with wrong or missing digits. | The line break or the next header is missing. |
# | A system prompt stands before each result. | The results were rendered alone. |
# | A reply uses the numbers of another question. | A row was found by its place in the batch, and not by its episode's number. |
# | Only guesses are ever rewarded. | The first reply was graded, and not the last. |
# | The reward is still near its start after 20 steps. A correct loop is slow only at first. | The results are marked as written. |
#
# ## Summary
#
# - A multi-turn agent is trained with single-turn GRPO, on a longer row whose loss mask has gaps.
# - The sampling loop appends each reply with the mask true, and each result with the mask false. It batches the episodes that still play.
# - The last reply decides the reward, and the written tokens of all turns share the episode's advantage.
#
# ## Questions
#
# <details><summary>1. Redo the trace with a second call of 14 tokens, and a second result of 13, before the answer. How long is the row, and what is the loss?</summary>
#
# The row has 70 + 14 + 13 = 97 tokens, of which 38 are written. The loss is −(38 − 9) × 0.707 / 47 = −0.436. The length of the result does not enter it.
# </details>
#
# <details><summary>2. Why append to the ids, and not apply the chat template to the whole conversation after each turn?</summary>
#
# Encoding the text again can give other ids than the sampled ones. Some templates also rewrite earlier turns, for example by removing their reasoning.
# The update would then score a text that the model never saw or wrote.
# </details>
#
# ## Reading
#
# - Jin et al., *Search-R1* (2025), which measures the effect of masking retrieved text.
# - Feng et al., *ReTool* (2025), on RL with a code interpreter.
#
# `pytest labs/v0_5` shows your scorecard. In [lab v0.7](v0_7_2_build.ipynb) you write such a loop for a real model.
#
# Next: [credit over many turns](v0_5_4_credit.ipynb).
