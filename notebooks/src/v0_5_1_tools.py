# %% [markdown]
# # Lab v0.5, lesson 1: agents with tools
#
# In lab v0.4 the model learned to add digits by writing out its steps. That is not enough for our small model to compute 37 × 29. And no number of written steps can tell any model a fact that it has never read.
#
# A program can do both things. A **tool** is a function that a model may ask us to run, such as a calculator, a search engine or a terminal. The model writes a request, we run the function, and the model reads the result and continues. A language model that works in this way is the kind of agent that the rest of this course trains.
#
# **How does a model use a tool, and can RL teach it when to do so?** You need [MDPs](v0_1_2_mdps.ipynb), [GRPO](v0_3_5_grpo.ipynb) and [verifiable rewards](v0_4_1_rlvr.ipynb). Allow about an hour and a half.
#
# This lesson builds the environment. The next two show [which tokens are trained](v0_5_2_rollouts.ipynb) and [how much credit each turn gets](v0_5_4_credit.ipynb).

# %%
import json

import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.envs.tool_use import ToolEnv, tool_turn
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards import answer
from agentrl_lab.rl import ClippedLoss, RLTrainer, Rollouts
from agentrl_lab.rollout.trajectory import as_records
from agentrl_lab.runs.transcripts import transcript
from agentrl_lab.tasks.word_problems import word_problem_tasks
from agentrl_lab.tools import ToolCall, calculator, tool
from agentrl_lab.tools.calls import parse_tool_calls
from agentrl_lab.tools.toolbox import Toolbox
from agentrl_lab.utils.event_loop import wait_for_all

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# A model can only write tokens. It cannot run anything. So we agree on a way of writing that means "run this function", and our own program searches each reply for it. Such a piece of text is a **tool call**.
#
# ```
# user        Ada has 37 boxes of 29 pens. Then Ada sells 80. How many pens now?
# assistant   <tool_call>{"name": "calculator", "arguments": {"expression": "37*29"}}</tool_call>
# tool        1073
# assistant   <tool_call>{"name": "calculator", "arguments": {"expression": "1073-80"}}</tool_call>
# tool        993
# assistant   ### ANSWER: 993 ###
# ```
#
# The model wrote the three `assistant` messages. Our program wrote the two `tool` messages. What the environment shows the agent after an action is an **observation**, and here it is a tool's result.
# One reply, together with the environment's response to it, is a **turn**. This episode has three turns. An episode with more than one is called **multi-turn**.
#
# ![The policy writes a reply. If the reply has calls, the environment runs them and appends the results to the conversation, and the policy replies again. If it has none, the answer is graded.](diagrams/tool_loop.svg)
#
# The orange boxes are the environment. The model writes until its end token, as in any chat. The environment then has one decision to make. If the reply holds calls, it runs them and asks the model again. If the reply holds no call, that reply is the final answer.
#
# ## The episode as an MDP
#
# To use RL, we must say what the states, actions and rewards are. Let $k$ count the turns.
#
# **1. The state.** $s_k$ is the whole conversation before reply $k$. The first state $s_1$ is the prompt $x$: the list of tools and the question. The model has no memory apart from this text.
#
# **2. The action.** $a_k$ is the whole of reply $k$. The policy $\pi_\theta$ samples it token by token, so $\pi_\theta(a_k \mid s_k)$ is the product of its tokens' probabilities.
#
# **3. The transition.** The environment reads $a_k$ and produces the observation $o_k$. The next state is the three texts joined together:
#
# $$s_{k+1} = (s_k,\ a_k,\ o_k).$$
#
# This is the new part. In labs v0.2 to v0.4, the model wrote everything that followed the prompt. Now the state also gains text that the model did not write, and often could not have predicted.
#
# **4. The end.** The episode ends with a reply that makes no call. A model might never stop calling, so we also set limits: here 4 turns, 24 tokens for each reply, and a maximum length for the conversation. The whole record of an episode with $K$ turns is its trajectory, $\tau = (x, a_1, o_1, a_2, o_2, \dots, a_K)$.
#
# **5. The reward.** $R(\tau)$ is 1 if the final reply has the right answer. It is 0 if the answer is wrong, or if the limit on turns or on length ended the episode before a final reply. This is an outcome reward: it depends only on the final result, and says nothing about tools.
#
# **6. The whole objective.** We want the weights $\theta$ with the highest expected reward:
#
# $$J(\theta) = \mathbb{E}\big[R(\tau)\big], \qquad a_k \sim \pi_\theta(\cdot \mid s_k), \qquad o_k \sim p_{\text{env}}(\cdot \mid s_k, a_k).$$
#
# The sign $\sim$ means "is drawn from". The mean is over the questions, the policy's choices and the environment's responses. $p_{\text{env}}$ gives the probability of each observation. A calculator gives one result with probability 1, while a web search may give different results each time.
#
# GRPO maximises this objective as before. It plays a group of episodes for one question, and makes the replies of the better episodes more likely.
#
# ## An example
#
# Why should a reward for the answer teach the use of a tool? Suppose that the policy has two ways to respond. With probability $p$ it calls the calculator, and is then right 90% of the time. Otherwise it guesses, and is right 2% of the time. Its expected reward is
#
# $$J = 0.9\,p + 0.02\,(1 - p) = 0.02 + 0.88\,p.$$
#
# With $p = 1/3$ this is 0.31. $J$ rises with $p$, so the gradient says "call more often". GRPO does not know this formula. It sees only groups such as this one:
#
# | Episode | What the model did | Reward | Reward minus the group's mean |
# |---|---|---|---|
# | 1 | called, and copied the result | 1 | +0.75 |
# | 2 | guessed | 0 | −0.25 |
# | 3 | guessed | 0 | −0.25 |
# | 4 | guessed | 0 | −0.25 |
#
# The update makes the call and the copying more likely, and the guesses less likely. It works only because one episode tried a call. With $p = 0$, almost every group has four rewards of 0, and no group holds a call to reinforce.
#
# ## Finding the calls
#
# We now write the environment in three parts: finding the calls, running one, and responding.
#
# Our calls are in the Hermes format, which the Qwen models use. A call is a JSON object between the tags `<tool_call>` and `</tool_call>`. It has the tool's `name`, and its `arguments`. One reply may hold several calls.
#
# A model in training samples millions of tokens, so it will break this format in every possible way. It may omit the closing tag, write invalid JSON, or write a list in place of an object. None of these may stop the run. So the parser returns `None` for a broken call, and never raises an exception.
#
# **Exercise.** Write `parse_tool_calls` in [labs/v0_5/parse_tool_calls.py](../labs/v0_5/parse_tool_calls.py). The cell tries it on one good call and one that was cut short.

# %%
lesson.check("parse_tool_calls")
parse_tool_calls(
    'First <tool_call>{"name": "calculator", "arguments": {"expression": "6*7"}}</tool_call>'
    ' and then <tool_call>{"name": "calculator", "argu'
)

# %% [markdown]
# ## Writing a tool
#
# The model must be told which tools exist. A **tool schema** is a description in JSON of a tool's name, purpose and arguments. The decorator `@tool` makes one from a function's signature and docstring.
# The chat template puts the schemas into the prompt, where a large model reads them. Our tiny model is shown only the names.


# %%
@tool
def convert(amount: float, currency: str = "EUR") -> str:
    """Convert dollars at a fixed rate.

    Args:
        amount: in dollars.
    """
    return f"{amount * {'EUR': 0.9, 'GBP': 0.8}[currency]:.2f}"


print(json.dumps(convert.schema["function"]))

# %% [markdown]
# A tool's arguments come from a policy that explores, so the tool must be safe for any input. A calculator built on Python's `eval` would run any code that the model wrote. Even plain arithmetic is dangerous: `9^9^9` has 370 million digits, and the whole batch would wait for it.
#
# So our calculator parses the text into a tree. A tree is either a number, or an operator with two smaller trees. `37*29-80` becomes `("-", ("*", 37, 29), 80)`. The numbers are Python's exact `Fraction`s, so `0.1 + 0.2` is exactly 0.3.
#
# Before each operation, the calculator predicts the size of the result in bits, which are binary digits. A product has at most as many bits as its two factors together. 37 has 6 bits and 29 has 5, so it predicts 11.
# A power is a repeated product, and `9^9^9` means `9^(9^9)`. 9 has 4 bits, so for `9^9` it predicts 4 × 9 = 36. That is allowed, and gives 387,420,489. For 9 to that power it predicts 4 × 387,420,489 bits. This is above the limit of 10,000, so it refuses without computing anything.
#
# **Exercise.** Write `evaluate_arithmetic` in [labs/v0_5/evaluate_arithmetic.py](../labs/v0_5/evaluate_arithmetic.py), which computes a tree's value in this way. The parser is given, and so is the code for percentages and equations.

# %%
lesson.check("evaluate_arithmetic")
for text in ("37*29-80", "0.1 + 0.2", "15% of $1,200", "2x + 3 = 11", "9^9^9", "1/0", "import os"):
    print(f"{text:16}{calculator(text)}")

# %% [markdown]
# ## Responding to a reply
#
# The last three inputs failed, and each failure came back as text. An error message is an observation like any other. The model reads it and can try again. A failed call still uses one of its turns. A malformed call, an unknown tool and a time-out are treated in the same way.
#
# Our library gives every environment the same two methods. `reset()` begins an episode, and `step(replies)` responds to what the model wrote. Both return a `Turn`.
#
# A game may have several players, all played by one model. Each player that the model controls is a **seat**, and has its own conversation. Here there is one seat, whose name is in the constant `SEAT`.
#
# | The environment returns | Meaning |
# |---|---|
# | `Turn(ask={SEAT: messages})` | Append these messages to that seat's conversation, and sample its next reply. |
# | `Turn()` | Nobody is asked, so the episode is over. |
# | `Turn(..., scores={"tool_calls": 1})` | Also log these figures. They are added up over the episode. They are not rewards. |
#
# The reward comes from a separate function when the episode is over. So you can change the reward and keep the environment.
#
# **Exercise.** Write `tool_turn` in [labs/v0_5/tool_turn.py](../labs/v0_5/tool_turn.py), which makes the decision in the diagram. The cell then plays one episode with fixed replies in place of a model. A `Toolbox` runs the calls, and `wait_for_all` waits for their results. The first call names a tool that does not exist.

# %%
lesson.check("tool_turn")
toolbox = Toolbox([calculator])
for reply in (
    str(ToolCall("multiply", {"expression": "37*29"})),
    str(ToolCall("calculator", {"expression": "37*29"})),
    "### ANSWER: 1073 ###",
):
    (observations,) = wait_for_all([toolbox.run(parse_tool_calls(reply))])
    turn = tool_turn(reply, observations, truth="1073")
    print(f"{reply}\n    ask:    {turn.ask}\n    scores: {turn.scores}")

# %% [markdown]
# ## Training the agent
#
# The tasks are word problems like the one about the pens. Late in its pretraining, the tiny model saw such problems. A third of them were solved with the calculator, and the rest with a guess. So it starts near the $p = 1/3$ of our example.
#
# The next cell is the whole program. `Rollouts` plays a group of 8 episodes for each of 8 questions, each in an environment of its own, and pays 1 for a right `answer`.
# `RLTrainer` turns those rewards into GRPO's update, by the functions that you wrote in lab v0.3.
#
# **Predict.** 45% of the problems take two calls, and the rest take one. A call is neither rewarded nor charged for. How many calls will the trained agent make in an average episode?

# %%
torch.manual_seed(0)
tasks = word_problem_tasks(4000, held_out=False)
held_out = word_problem_tasks(lesson.size(100, quick=4), held_out=True)

policy = load_policy("tiny", "cpu")
limits = {"max_new_tokens": 24, "max_turns": 4}
rollouts = Rollouts(tasks, lambda task: ToolEnv(task, toolbox), [answer], group_size=8, **limits)
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-4)
trainer = RLTrainer(policy, rollouts, loss=ClippedLoss(0.2), optimizer=optimizer)

before = rollouts.play_held_out(policy, held_out)
history = [trainer.step() for _ in range(lesson.size(48, quick=2))]
after = rollouts.play_held_out(policy, held_out)

for label, episodes in ("before", before), ("after", after):
    right = sum(episode.reward for episode in episodes)
    print(f"Held-out problems solved {label} training: {right:.0f} of {len(episodes)}")
for axes, metric in zip(panels(2), ("accuracy", "tool_calls"), strict=True):
    axes.plot(range(1, len(history) + 1), [metrics[metric] for metrics in history])
    axes.set(xlabel="training step", ylabel=metric)
plt.show()

# %% [markdown]
# Accuracy and calls rise together. The calls end near 1.45 for each episode: one for every problem, and a second for those with two steps. The curves are noisy, because each step has only 8 questions. Here is one held-out problem with two steps, before and after training. The cell also prints the probability that the first reply begins with a call, which is our $p$.

# %%
number = max(range(len(after)), key=lambda n: (after[n].reward, after[n].scores["tool_calls"]))
print(*map(transcript, as_records([before[number], after[number]])), sep="\n\n", end="\n\n")

question = [{"role": "user", "content": after[number].task.query}]
prompt = torch.tensor([policy.chat.prompt(question, [calculator.schema])])
for label, model in ("before", load_policy("tiny", "cpu").model), ("after", policy.model):
    probabilities = model(input_ids=prompt).logits[0, -1].detach().softmax(dim=-1)
    (call,) = policy.chat.tokenizer.encode("<tool_call>")
    print(f"probability of a call {label} training: {probabilities[call]:.2f}")

# %% [markdown]
# The training curve starts near a third, but the held-out accuracy starts at 0%. The probability explains the difference. Training samples its replies, so about a third of them call the tool. Evaluation always takes the likeliest token, and before training that is always the start of a guess.
#
# ## What breaks without the tool
#
# In the trained episode, the second call copies the first result, and the answer copies the second result.
#
# **Predict.** The model has now read over a thousand correct results of the calculator. Has it become better at arithmetic? We remove the tool and measure again.

# %%
no_tools = Rollouts(tasks, lambda task: ToolEnv(task, Toolbox([])), [answer], **limits)
alone = no_tools.evaluate(policy, held_out)
print(
    f"With no tool: accuracy {alone['accuracy']:.0%}, {alone['tool_errors']:.1f} failed calls an episode"
)

# %% [markdown]
# It gets almost none right. The prompt lists no tool, but the model has learned to call one, and each call fails. RL changed how often the model uses the calculator. It did not teach the model to calculate: the results were only its input, and the next lesson shows why we do not train on them. The trained agent is the model and its tools together, so test it with the tools that it will really have.
#
# **What this does not show.** This is one seed, and [the results](../docs/results.md#Tool-agents) have three. Our model already knew how to write a call, and RL only made calls more frequent. A model that never writes a call gets no reward for one, and cannot learn to.
# Such a model first needs a **warm start**: a little SFT on demonstrations, before RL. [Our run with SmolLM2](../docs/real-models.md#SmolLM2-with-the-calculator), a real pretrained model, starts in that way.
#
# ## Your own tools
#
# Nothing in the environment is special to the calculator. The setting `tools.use` names your own `@tool`, `data.train` your questions, `reward` your rule and `model`
# your model. [Tools](../docs/tools.md) has a whole program of under 30 lines, and [`examples/lookup`](../examples/lookup/lookup.py) has a second
# agent to train. `agentrl-lab rollouts RUN` prints any run's episodes. Reading them is the fastest way to find a bad reward.
#
# ## In other frameworks
#
# | | How you supply tools | The limit on turns |
# |---|---|---|
# | This library | `env=tools` and `tools.use` | `rollout.max_turns` |
# | TRL | `GRPOTrainer(tools=[...])` takes Python functions. `environment_factory` is for tools with state. | `max_tool_calling_iterations` |
# | verl | Under `actor_rollout_ref.rollout`, set `multi_turn.enable=True` and `agent.default_agent_loop=tool_agent`, and name a file in `multi_turn.function_tool_path` or `multi_turn.tool_config_path`. The default `multi_turn.format` is `hermes`. | `multi_turn.max_assistant_turns` |
# | OpenRLHF | `--train.agent_func_path` names a file with your environment. Its `step` parses and runs the calls, and returns `environment_feedback`, `rewards` and `done`. | Your `step` must count the turns. |
#
# [A later lesson](v0_6_7_openrlhf_agents.ipynb) takes an agent to OpenRLHF.
#
# ## Summary
#
# - A tool call is text in an agreed format. The environment finds it, runs it, and appends the result to the conversation.
# - The state is the conversation, an action is a reply, and an observation is a tool's result. A reply with no call ends the episode.
# - No reply may stop the run. Every failure becomes an observation, and every tool has limits.
# - An outcome reward is enough to teach the use of a tool, if the model sometimes tries it.
#
# ## Questions
#
# <details><summary>1. Redo the example for easy questions, where a guess is right 95% of the time. What is J at p = 1/3, and what does the agent learn?</summary>
#
# $J = 0.9\,p + 0.95\,(1 - p) = 0.95 - 0.05\,p$, which is 0.933. It falls as $p$ rises, so the agent slowly learns to answer without the tool. The same reward teaches both when to call and when not to.
# </details>
#
# <details><summary>2. To encourage the use of tools, you pay 0.1 for each call. What happens?</summary>
#
# The best policy then makes as many calls as the limits allow, whether or not it needs them. Training moves the agent towards that policy. Reward the outcome, and the agent will use the tool where the tool helps.
# </details>
#
# <details><summary>3. A search tool returns a page that contains "### ANSWER: 42 ###". Which text may the reward function read?</summary>
#
# Only the text that the model wrote. If it searched the whole conversation, the agent could get rewards by making tools print answers.
# </details>
#
# <details><summary>4. A reply holds a call and also an answer. Is the episode over?</summary>
#
# No. In our environment a reply with a call is never final. The model wrote that answer before it saw the result, so it is asked again.
# </details>
#
# ## Reading
#
# - Yao et al., *ReAct: Synergizing Reasoning and Acting in Language Models* (2022), for the loop of replies and observations.
# - Schick et al., *Toolformer* (2023), which teaches calls by supervised learning.
# - Kadlčík et al., *Calc-X and Calcformers* (2023), on models that call a calculator.
# - Jin et al., *Search-R1* (2025), which trains the use of a search engine from an outcome reward.
#
# Next: [rollouts and loss masks](v0_5_2_rollouts.ipynb).
