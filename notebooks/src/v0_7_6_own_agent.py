# %% [markdown]
# # Lab v0.7, lesson 6: train the agent that you already have
#
# We took a short program that calls a model through the `openai` package, and trained that model without changing the program's loop or tools. It needs only a small wrapper, `async def run(task, base_url)`. Its accuracy went from about 40% to almost 100%.
#
# In [the build](v0_7_2_build.ipynb), your training code ran the loop. Most real agents run their own loop and their own tools. In this lesson the *agent* is such a program, and the model is the policy. The agent sends lists of messages to an **endpoint**: an address at which a model answers requests. If you rewrite it as an environment, you train a copy, and not the program that you will use.
#
# **How can we train that agent without changing it?** You need [tools](v0_5_1_tools.ipynb), [rollouts](v0_5_2_rollouts.ipynb) and [the lesson on context](v0_5_6_context.ipynb). Allow about an hour and a half.

# %%
import json
from contextlib import closing

import matplotlib.pyplot as plt
import torch
from openai import OpenAI

from agentrl_lab.api.server import Server
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.rollout.masks import join_calls
from agentrl_lab.tools import calculator
from agentrl_lab.train import evaluate

lesson = Lesson()
policy = load_policy("tiny", "cpu")
chat = policy.chat

# %% [markdown]
# ## The idea
#
# Here is an ordinary agent. It uses the `openai` package, and it holds no training code. `base_url` is the endpoint's address. The line with `CERTIFICATES` only saves time, by reusing the HTTPS certificates.

# %%
AGENT = lesson.course.root / "examples" / "agents" / "openai_agent.py"
source = AGENT.read_text(encoding="utf-8")
print(source[source.index("async def run") :])

# %% [markdown]
# The loop is the one from the lesson on tools. It asks the model, runs any tool calls, appends their results, and asks again. A reply with no tool call is the answer.
#
# Everything that the model reads and writes passes through the endpoint. The trainer therefore becomes the endpoint. It gives each episode an address of its own, to know which requests belong together. It samples each reply from the policy, and records it.
# When the agent returns its answer, the reward function scores that answer.
#
# ![The agent and the endpoint exchange text. The endpoint records token ids.](diagrams/endpoint.svg)
#
# ## What the gradient needs
#
# In this lesson a *call* is one request to the model, and a *tool call* is the model's request to run a tool. Number the calls of an episode $\tau$ as $k = 1, \dots, K$. Call $k$ has a prompt $c_k$, and a reply $a_k$ that the policy $\pi_\theta$ sampled.
#
# The agent's code builds each prompt from the task and the earlier replies. It may run tools, shorten the history or draw random numbers, but it never sees the weights $\theta$. It is a part of the environment, so [its terms have no gradient](v0_1_4_policy_gradients.ipynb):
#
# $$\nabla \log P_\theta(\tau) = \sum_{k=1}^{K} \nabla \log \pi_\theta(a_k \mid c_k).$$
#
# Run the agent several times on one task, and give every reply its episode's advantage. That is the loss of [the lesson on context](v0_5_6_context.ipynb). We need not know what the agent did between its calls. We need only the reward, and each $c_k$ and $a_k$ as exactly the tokens that the model read and wrote.
#
# ## Why text is not enough
#
# That is the rule token-in, token-out from [the lesson on rollouts](v0_5_2_rollouts.ipynb). It is harder to keep here, because the agent sends and receives only text. A log of that text loses the tokens, for two reasons.
#
# First, one text can be spelled by different lists of tokens. The tokenizer always chooses one of them, but the model can sample any. Turning sampled tokens into text and back is **retokenisation**.
#
# **Predict.** Suppose that the model sampled the word "calculator" in two pieces. If we keep only the text, how different is the log-probability that we would train on?

# %%
question = {"role": "user", "content": "Ada has 12 apples and buys 30 more. How many apples now?"}
prompt = chat.prompt([question], [calculator.schema]) + chat.tokenizer.encode(
    '<tool_call>{"name": "'
)
sampled = chat.plain("c") + chat.plain("alculator")
for label, ids in ("sampled", sampled), ("retokenised", chat.plain(chat.text(sampled))):
    batch = Batch.of(
        [prompt + ids], policy.model.device, [[False] * len(prompt) + [True] * len(ids)]
    )
    log_prob = score_actions(policy.model, batch.ids, batch.attention, batch.actions)[0].sum()
    print(f"{label:12} {[chat.text([i]) for i in ids]!s:22} log-probability {log_prob.item():.1f}")

# %% [markdown]
# The text is the same, and the two log-probabilities are far apart. We chose a spelling that this model almost never samples, so the gap is extreme. An update on the retokenised ids would change the probability of an action that the model never took.
#
# Second, some agents rewrite tool calls. Ours does not, so the next cell imitates one that does. The endpoint sends a tool call as JSON. The agent's client library parses it, and writes it again in its next request. The spaces or the order of the keys may change.

# %%
written = '{"expression": "12+30"}'
for text in (written, json.dumps(json.loads(written), separators=(",", ":"))):
    print(f"{text:26} {len(chat.plain(text))} tokens")

# %% [markdown]
# The meaning is the same, and the tokens differ. Our endpoint compares the meaning. If a request only adds messages to the conversation, the endpoint keeps the ids that it already has, and tokenises only the new messages.
#
# **Exercise.** Write `same_reply` in [labs/v0_7/same_reply.py](../labs/v0_7/same_reply.py). Two tool calls with the arguments printed above are the same reply. One with `12+31` is not.

# %%
lesson.check("same_reply")

# %% [markdown]
# The endpoint must decide this for a whole request. Suppose that the last request held only the question, and that the model replied with a tool call.
#
# | The next request | Does it only add messages? | The endpoint |
# |---|---|---|
# | question, the same tool call, result | yes | keeps its ids, and appends those of the result |
# | question, a changed tool call, result | no | starts a new sequence |
# | a summary, result | no | starts a new sequence |
#
# **Exercise.** Write `continuation` in [labs/v0_7/continuation.py](../labs/v0_7/continuation.py). It returns the added messages for the first row, and `None` for the others. Training calls it for every request after an episode's first.

# %%
lesson.check("continuation")

# %% [markdown]
# ## From a log of calls to training sequences
#
# We could train each call as a sequence of its own. That is always correct, but it is slow, because each prompt repeats the ones before it. When a prompt starts with all of the previous prompt and reply, one sequence serves both calls.
# A token's probability depends only on the tokens before it, so both replies are still scored under their own contexts.
#
# **An example.** Letters stand for token ids.
#
# | Call | Prompt | Reply | Starts with the latest sequence? | The sequence, with trained ids in capitals |
# |---|---|---|---|---|
# | 1 | a b | c | there is none yet | a b C |
# | 2 | a b c d | e f | yes | a b C d E F |
# | 3 | a x f | g | no, the agent has shortened its history | a x f G |
#
# The result is two sequences, `a b C d E F` and `a x f G`. They have 10 tokens, where three separate calls have 3 + 6 + 4 = 13. The `f` in the second is only read. Each sampled token is trained exactly once.
#
# **Exercise.** Write `join_calls` in [labs/v0_7/join_calls.py](../labs/v0_7/join_calls.py).

# %%
lesson.check("join_calls")

# %% [markdown]
# Our trainer builds these sequences while the episode runs. Your function does the same for a log from any server that returns token ids, as vLLM does. The next cell starts our own such server, which the command `agentrl-lab serve` also runs, and records a log from it.


# %%
def record(client):
    messages, calls = [question], []
    for _ in range(3):
        response = client.chat.completions.create(
            model="tiny",
            messages=messages,
            tools=[calculator.schema],
            extra_body={"return_token_ids": True},
        )
        (choice,) = response.choices
        calls.append((response.prompt_token_ids, choice.token_ids))
        if not choice.message.tool_calls:
            break
        arguments = json.loads(choice.message.tool_calls[0].function.arguments)
        messages += [
            choice.message,
            {"role": "tool", "content": calculator(str(arguments.get("expression")))},
        ]
    return calls


torch.manual_seed(0)
with closing(Server(BatchedWriter(policy, batch_size=1, max_new_tokens=24), "tiny")) as server:
    client = OpenAI(base_url=f"{server.address}/v1", api_key="unused")
    calls = max((record(client) for _ in range(8)), key=len)  # the model often guesses at once
sequences = join_calls(calls)
print(f"Calls: {len(calls)}. Sequences: {len(sequences)}.")
show_tokens(chat, *sequences[0])

# %% [markdown]
# The calls joined into one sequence. Its green tokens are the replies, and the tool's result between them is only read. This is the same row that our own environment would record.
#
# ## Training
#
# The setting `agent` names the agent's file. The file must define `async def run(task, base_url)`, which returns the final answer. The data and the reward are those of the `calculator` recipe.
#
# **Predict.** We train the same model twice: through HTTP, in a loop that we do not control, and in our own tool environment. How different will the learning curves be?

# %%
BRIEF = {"steps": 25, "optim.lr": 2e-4, "eval.limit": 100, "eval.temperature": 1}
through_http = lesson.train("calculator", BRIEF | {"agent": AGENT})
built_in = lesson.train("calculator", BRIEF)
axes = panels(width=6)
plot_runs(
    axes,
    {"the unchanged agent": [through_http], "our tool environment": [built_in]},
    "reward",
    smooth=3,
)
axes.lines[1].set_linestyle("--")
plt.show()
print(f"Sequences in an episode: {through_http.summary['eval_after']['contexts']:.2f}")

# %% [markdown]
# The two curves are the same, so you see only one line. Both runs raise the held-out accuracy from about 40% to almost 100%. Both runs read the same tokens and drew the same random numbers, so the updates were the same. Only the time differs, because each of the agent's turns is an HTTP request.
# The last printed figure is the metric `contexts`, the mean number of training sequences in an episode. It is 1, so every episode's calls joined.
#
# ## What breaks
#
# An agent is ordinary code, so it can raise an error or stop responding. That is a **dropped episode**: it is counted, and left out of the update and of all other figures. This protects the run when a tool's server fails, which is not the model's fault.
#
# But the model's own reply can cause an error too. Suppose that a group has the rewards 1, 1, 0 and 0, with the advantages ±0.87, and that both failures made the agent raise an error. They are dropped, and the group that remains is 1 and 1. Its advantages are 0, so the mistake is never discouraged.
#
# The cell puts such a fault into a copy of the agent. Its `return` uses the variable `result`, which exists only after a tool call. It raises an error whenever the model guesses the answer without a tool call.
#
# **Predict.** We measure the untrained model with both agents. Which agent reports the higher accuracy?

# %%
faulty = lesson.new_path("faulty_agent.py")
changed = source.replace("return message.content", "return message.content if result else ''")
faulty.write_text(changed, encoding="utf-8")
for label, file in ("the agent", AGENT), ("the faulty agent", faulty):
    keys = {"agent": file, "eval.limit": 50, "eval.temperature": 1}
    figures = evaluate("tiny", keys, recipe="calculator").figures
    print(f"{label:17} accuracy {figures['accuracy']:.0%}, dropped {figures.get('dropped', 0):.0%}")

# %% [markdown]
# The model is the same, but the faulty agent reports an accuracy of about 100% in place of about 40%. More than half of its episodes were guesses, and they were all dropped. Watch the metric `dropped`. If the model's own reply causes an error, catch it in the agent and return an empty answer, which earns 0.
#
# **What this does not show.** Our agent is short, and only appends to its history. The task is also easy: `tiny` was pretrained to call the calculator in some of its replies, and RL only makes that its habit. We have not trained a large agent that edits its history or calls several models. [The results](../docs/results.md#An-unchanged-agent) have three seeds of this one.
#
# [The manual](../docs/own-agent.md) has an example with the OpenAI Agents SDK. [Another page](../docs/ecosystem.md) shows how to use rewards, environments and tools that were written for other software, such as TRL and verl.
#
# ## Summary
#
# - To train an unchanged agent, the trainer acts as its endpoint. The agent's code is then a part of the environment.
# - The endpoint must record token ids. Text does not say which tokens were sampled.
# - Calls that only extend the history join into one sequence. Any other call is trained under its own context.
# - A dropped episode teaches nothing. An error that the model caused should earn a low reward instead.
#
# ## Questions
#
# <details><summary>1. Redo the example with a fourth call, whose prompt is a b c d e f h, and whose reply is i. Which sequences result?</summary>
#
# Its prompt does not start with the latest sequence, a x f g. So it starts a third sequence, `a b c d e f h I`. Only the last id is trained there, because c, e and f were trained in the first sequence.
# </details>
#
# <details><summary>2. Your agent puts the current time into its system message in every request. What happens in training?</summary>
#
# No request extends the one before it, so each call becomes a sequence of its own. The gradient is still right, but training is slower. The metric `contexts` shows it.
# </details>
#
# <details><summary>3. Your agent asks for temperature 0. Why does the endpoint ignore that in training?</summary>
#
# All the episodes of a group would be the same, so every advantage would be 0. The gradient also assumes that the replies were sampled at the temperature that the loss uses.
# </details>
#
# <details><summary>4. Why does each episode need its own address?</summary>
#
# A group's episodes begin with the same messages. From the requests alone, the endpoint could not tell which episode a call belongs to, and so which reward it earned.
# </details>
#
# ## Reading
#
# - Luo et al., *Agent Lightning: Train ANY AI Agents with Reinforcement Learning* (2025).
#
# Next: [the capstone](v1_0_1_capstone.ipynb).
