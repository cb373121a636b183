# %% [markdown]
# # Lab v0.5, build: a tool agent from an empty page
#
# Your GRPO trains a model that replies once. An agent replies, reads a tool's result, and replies again. In this build you write the whole training loop for such an agent, in under 100 lines.
#
# **How much of GRPO must change?** Only the sampling changes. You will reuse `row_advantages` and `grpo_update` from [your GRPO build](v0_3_7_build.ipynb), and `generate` from [your sampler](v0_2_4_build.ipynb), just as they are.
#
# You also need [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). There are four stages, and each is graded alone. The goal is to answer over 90% of the held-out word problems correctly. Allow two hours.

# %%
import torch

from agentrl_lab.course.builds import pretrained, training_data
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import plot_build
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.minimal.agent import SCHEMAS, play_agents, result_tokens, run_calls, train_agent
from agentrl_lab.minimal.dpo import written_log_probs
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
# ## The objective
#
# Episode $i$ has the reward $R_i$, which is 1 if its last reply is right, and otherwise 0. It is compared with the eight episodes of its own question:
#
# $$A_i = \frac{R_i - \text{mean}\{R_j\}}{\text{std}\{R_j\}}.$$
#
# Every written token of every turn gets that advantage. With $m_{i,t}$ as the mask of token $t$ in row $i$, the loss is
#
# $$L(\theta) = -\frac{1}{\sum_{i,t} m_{i,t}} \sum_{i,t} m_{i,t}\, \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 0.8, 1.2)\, A_i\big).$$
#
# $\rho_{i,t}$ is the token's probability under the policy $\pi_\theta$, divided by its probability under the policy that sampled it. We make one update for each batch. So every ratio is 1, and nothing is clipped, but the ratio still has a gradient.
#
# The tool does not depend on the model's weights, so its tokens have no term in the policy gradient. That is the reason for the mask. `grpo_update` already computes this loss for any mask. Your work is to give it correct rows.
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
# Treat the two as a group. The rewards 1 and 0 have the mean 0.5 and the standard deviation 0.707 (it divides by $n - 1$, as in GRPO), so the advantages are +0.707 and −0.707. The rows have 24 and 9 written tokens. With every ratio at 1, the loss is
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
# **Predict.** The next cell plays 32 real episodes. How well does the model predict the tokens that it only reads between its turns? Would they be a small part of a loss without the mask?

# %%
torch.manual_seed(0)
questions = [question for question, _ in training_data("calculator")[:32]]
ids, attention, written = pad_rows(play_agents(model, tokenizer, questions)[0])
read = attention & ~written & (written.cumsum(dim=1) > 0)  # after the prompt
with torch.no_grad():
    for name, mask in ("written", written), ("read between turns", read):
        surprise = -written_log_probs(model, ids, attention, mask).sum()
        print(f"{name:19}{mask.sum():5d} tokens, with a total -log probability of {surprise:.0f}")

# %% [markdown]
# The tokens that the model only reads are the smaller group, but they have about nine tenths of the total negative log-probability. The model was never trained to predict a result, or the template's tokens around it.
# An unlikely token has a large gradient, so without the mask these tokens would decide most of the update. A small mistake in `written` therefore has a large effect.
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
# The model must read a result in exactly the form that it saw in pretraining. The chat template shows that form:

# %%
chat = [
    {"role": "assistant", "content": "(a call)"},
    {"role": "tool", "content": "42"},
]
print(repr(tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)))

# %% [markdown]
# The model stops at the first `<|im_end|>`, which is its end token. Everything after that is yours to append: a line break, one `tool` message for each result, and the header `<|im_start|>assistant\n`.
#
# **Exercise.** Write `result_tokens`, which returns those ids. Our tokenizer's template accepts a chat of `tool` messages alone. That gives you all of them except the first line break, which `tokenizer.encode` can supply. For `["1073"]` you should get the 13 ids of the trace.

# %%
lesson.check("result_tokens")

# %% [markdown]
# ## Stage 3: play the episodes
#
# **Exercise.** Write `play_agents`. Start each row with its question's prompt, as the trace's cell makes it, and mark all of it false. Episodes end in different turns, so keep a list of the numbers of those that still play. Then repeat these steps, at most four times:
#
# 1. Sample one reply for each playing row, all in one batch. `generate(model, prompts, 24, tokenizer.eos_token_id)` takes a list of lists of ids, and returns the new ids of each.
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
# 1. Draw 8 random tasks, and repeat each 8 times. The copies of a task must be next to each other, because `row_advantages` treats every 8 consecutive rows as a group.
# 2. Play the 64 questions with `play_agents`.
# 3. Compute `reward(text, truth)` for each last reply, as a float.
# 4. Get the advantages from `row_advantages`, and call `grpo_update(model, optimizer, rows, advantages, epochs=1)`.
# 5. Give the mean reward to `log`.
#
# The second cell below trains with your loop. It then trains the library's recipe for the same task, and plots both.

# %%
lesson.check("train_agent")

# %%
curve = lesson.build(train_agent)
plot_build(curve, lesson.train("calculator"), "reward")

# %% [markdown]
# The build takes 20 steps, and the library's recipe takes 40. Over the first 20 steps, the two curves rise at about the same rate. Each curve is one seed. [The results](../docs/results.md#The-builds) have our measurements of every build.
#
# The curves show sampled episodes, and the held-out figure takes the likeliest token. So the held-out figure passes 90% as soon as the right
# reply is the likeliest one, while many sampled episodes still fail.
#
# The tiny model saw tool calls in pretraining. RL taught it when to make them, and did not teach it their format.
#
# If your loop runs but does not learn, print a row with `show_tokens`, and compare it with the trace.
#
# | What you see | A likely cause |
# |---|---|
# | The model never calls the tool. | The prompt was made without `tools=SCHEMAS`. |
# | The model copies a result with wrong or missing digits. | The line break or the next header is missing. |
# | A reply uses the numbers of another question. | A row was found by its place in the batch, and not by its episode's number. |
# | Only guesses are ever rewarded. | The first reply was graded, and not the last. |
# | The reward rises very slowly. | The results are marked as written. |
#
# ## In other frameworks
#
# | | Their `play_agents` | Their `written` |
# |---|---|---|
# | OpenRLHF | `MultiTurnAgentExecutor.execute`, for one episode | `action_ranges`, the spans of the written tokens |
# | TRL | `GRPOTrainer._tool_call_loop`, for a batch | `tool_mask` |
# | verl | `ToolAgentLoop.run`, for one episode | `response_mask` |
#
# Each of them appends ids to a growing row, as yours does. They also limit the length of the whole row, which our four short turns do not need.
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
# <details><summary>3. The tool's result is masked out of the loss. Can the model still learn to use it?</summary>
#
# Yes. The result is still an input. The probabilities of the written tokens after it depend on it, so their gradient teaches the model to read it.
# </details>
#
# ## Reading
#
# - Jin et al., *Search-R1* (2025), which measures the effect of masking retrieved text.
# - Feng et al., *ReTool* (2025), on RL with a code interpreter.
#
# `pytest labs/v0_5` shows your scorecard. The next lesson is optional. It runs the same method on a model 350 times as large, and you may skip to [self-play](v0_5_9_self_play.ipynb).
#
# Next: [a real model on public data](v0_7_4_svamp.ipynb).
