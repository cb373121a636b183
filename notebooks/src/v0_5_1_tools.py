# %% [markdown]
# # Lab v0.5, lesson 1: agents with tools
#
# We gave the tiny model a calculator and 200 word problems, and it solved almost none. After 24 steps of RL it solved nearly all. Then we took the untrained model, added 1.0 to a single logit, and it too solved nearly all. What had RL taught it?
#
# A **tool** is a function that a model may ask us to run, such as a calculator, a search engine or a terminal. In this lesson you build the environment for a model with tools, repeat that experiment, and then give the agent a decision that takes more than one number to learn.
#
# **How does a model use a tool, and can RL teach it when to do so?** You need [MDPs](v0_1_2_mdps.ipynb), [GRPO](v0_3_5_grpo.ipynb) and [rejection sampling](v0_4_3_best_of_n.ipynb). Allow about two hours.

# %%
import json
from functools import partial

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.course.controls import LogitBias
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.envs.tool_use import ToolEnv, tool_turn
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards import answer
from agentrl_lab.rewards.shaping import tool_calls
from agentrl_lab.rl import Advantages, RLTrainer, Rollouts
from agentrl_lab.tasks.word_problems import faulty_calculator, word_problem_tasks
from agentrl_lab.tools import ToolCall, calculator, tool
from agentrl_lab.tools.calls import parse_tool_calls
from agentrl_lab.tools.toolbox import Toolbox
from agentrl_lab.utils.event_loop import wait_for_all

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# A model can only write tokens. We agree on a way of writing that means "run this function", and our own program searches each reply for it. Such a piece of text is a **tool call**.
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
# The orange boxes are the environment. If a reply holds calls, it runs them and asks the model again. A reply with no call is the final answer.
#
# ## The episode as an MDP
#
# The state $s_k$ is the whole conversation before reply $k$. The action $a_k$ is that reply. The environment answers with the observation $o_k$, and the next state joins the three:
#
# $$s_{k+1} = (s_k,\ a_k,\ o_k).$$
#
# This is the new part. Until now the model wrote everything that followed the prompt. Now the state also gains text that the model did not write, and often could not have predicted.
#
# A model might never stop calling, so we set limits: here 4 turns, and 24 tokens for each reply. The reward is 1 if the final reply has the right answer, and otherwise 0. It says nothing about tools, and yet it teaches their use. Here is a group of four episodes:
#
# | What the model did | Reward | Reward minus the group's mean |
# |---|---|---|
# | called, and copied the result | 1 | +0.75 |
# | guessed (three episodes) | 0 | −0.25 |
#
# The update makes the call and the copying more likely. That works only because one episode tried a call. A model that never tries one first needs a **warm start**: a little SFT on demonstrations, before RL.
#
# ## Finding the calls
#
# Our calls are in the Hermes format, which the Qwen models use. A call is a JSON object between the tags `<tool_call>` and `</tool_call>`. It has the tool's `name`, and its `arguments`. One reply may hold several calls.
#
# A model in training samples millions of tokens, so it will break this format in every possible way. It may omit the closing tag, write invalid JSON, or write a list in place of an object. None of these may stop the run, so the parser returns `None` for a broken call, and never raises an exception.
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
# Our calculator parses the text into a tree. A tree is either a number, or an operator with two smaller trees. `37*29-80` becomes `("-", ("*", 37, 29), 80)`. The numbers are Python's exact `Fraction`s, so `0.1 + 0.2` is exactly 0.3.
#
# Before each operation, the calculator predicts the size of the result in bits. A product has at most as many bits as its factors together, and a power is a repeated product. `9^9^9` means `9^387420489`, and 9 has 4 bits. The prediction of 4 × 387,420,489 bits is above the limit of 10,000, so it refuses without computing anything.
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
# Each player that the model controls is a **seat**, with its own conversation. Here there is one seat, whose name is the constant `SEAT`.
#
# | The environment returns | Meaning |
# |---|---|
# | `Turn(ask={SEAT: messages})` | Append these messages to that seat's conversation, and sample its next reply. |
# | `Turn()` | Nobody is asked, so the episode is over. |
# | `Turn(..., scores={"tool_calls": 1})` | Also log these figures. They are added up over the episode. They are not rewards. |
#
# A `Turn` can pay a `reward`, but this environment leaves it at 0. A separate function pays when the episode is over, so you can change the reward and keep the environment.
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
# The tasks are word problems like the one about the pens. 45% take two calls, and the rest take one. The tiny model saw such problems in pretraining, where we solved a third of them with the calculator and the rest with a guess. We planted that habit, and RL has only to strengthen it.
#
# `make_trainer` is the whole program. `Rollouts` plays 8 episodes for each of 8 questions, each in an environment of its own. `RLTrainer` subtracts each group's mean reward, and updates the policy by the functions that you wrote in lab v0.3. For now a call is free, and the calculator never errs. `experiment.train` calls `trainer.step()` 24 times for each of three seeds.

# %%
tasks = word_problem_tasks(4000, held_out=False)
held_out = word_problem_tasks(lesson.size(200, quick=4), held_out=True)


def make_trainer(seed, cost=0.0, error_rate=0.0):
    policy, toolbox = load_policy("tiny", "cpu"), Toolbox([faulty_calculator(error_rate, seed)])
    rollouts = Rollouts(
        tasks,
        lambda task: ToolEnv(task, toolbox),
        rewards=[answer, tool_calls],
        reward_weights=[1, -cost],
        max_new_tokens=24,
        max_turns=4,
        seed=seed,
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=2e-4)
    advantages = Advantages(centred_advantages)
    return RLTrainer(policy, rollouts, optimizer=optimizer, advantages=advantages)


seeds = lesson.size([0, 1, 2], quick=[0])
experiment = Experiment(held_out, steps=lesson.size(24, quick=2), seeds=seeds)
free = experiment.train(make_trainer)
start = make_trainer(seed=0)
print_figures(
    {"start": [start.rollouts.evaluate(start.policy, held_out)], "RL": free},
    "accuracy",
    "tool_calls",
)

# %% [markdown]
# ## The same gain from one number
#
# That looks like a new skill. But evaluation takes the likeliest token, and the first token of a reply decides between a call and a guess. The untrained model gives the call about 1/3, so it never calls, although a third of its samples would.
#
# A **logit bias** is a number that we add to one token's logit, at every place. Adding 1 multiplies the token's odds by $e$. Odds of 1 to 2 become 2.72 to 2, which is a probability of 0.58.
#
# **Predict.** What accuracy does that give, with no training?

# %%
policy, rollouts = start.policy, start.rollouts
(call,) = policy.chat.tokenizer.encode("<tool_call>")
question = [{"role": "user", "content": held_out[0].query}]
prompt = torch.tensor([policy.chat.prompt(question, [calculator.schema])])
for amount in 0.0, 0.5, 1.0:
    with LogitBias(call, amount).on(policy):
        chance = policy.model(input_ids=prompt).logits[0, -1].softmax(dim=-1)[call].item()
        accuracy = rollouts.evaluate(policy, held_out)["accuracy"]
    print(f"bias {amount}: probability of a call {chance:.2f}, greedy accuracy {accuracy:.1%}")

# %% [markdown]
# The model could already choose the numbers, write the call and copy the result. One choice had to pass one half, and greedy decoding turned that small change into the whole gain.
#
# A **control** is a simpler method that we run beside an experiment, to see how much of the result needs the method that we study. This lab uses two, and reports the starting model both sampled and greedy.
#
# - The best single logit bias. We estimate the policy gradient for every token's bias, and try four sizes of bias on each of the three tokens with the largest gradient. Training tasks choose the winner.
# - Rejection sampling. The starting model plays as many episodes as RL did, and we keep the best of each group. SFT on those gets as many updates as RL had. This is one round, so it is weaker than the four rounds of lab v0.4.

# %%
print_figures(experiment.controls(make_trainer) | {"RL": free}, "accuracy", "tool_calls")

# %% [markdown]
# Both controls match RL. The search chose −1 on `###`, the first token of a guess, which has the same effect as +1 on the call. The fair start is the sampled one, so RL's gain is about 60 points and not 99. This task does not need RL.
#
# ## A real decision
#
# Real tools cost money, and sometimes return a wrong result. Let each call cost 0.4, and let the calculator be wrong 30% of the time, with no sign of it. A guess is free, and almost never right.
#
# | Problem | Expected reward of calling | Of guessing | The better choice |
# |---|---|---|---|
# | one step | 0.7 − 0.4 = +0.30 | 0 | call |
# | two steps | 0.7² − 0.8 = −0.31 | 0 | guess |
#
# The agent must now read the question, and give up when the work is not worth its price. That policy earns 0.55 × 0.30 = 0.17 on average. Always calling earns 0.03.
#
# **Predict.** A bias moves both kinds of problem together. But rejection sampling can learn to tell them apart. Which episode of a two-step problem does it keep?

# %%
costly = partial(make_trainer, cost=0.4, error_rate=0.3)
experiment = Experiment(held_out, steps=lesson.size(48, quick=2), seeds=seeds)
paying = experiment.train(costly)

# %%
print_figures(experiment.controls(costly) | {"RL": paying}, "reward", "accuracy", "tool_calls")
for name, has_two in ("one step", False), ("two steps", True):
    some = [task for task in held_out if ("Then" in task.query) == has_two]
    figures = [each.trainer.rollouts.evaluate(each.trainer.policy, some) for each in paying]
    print(f"RL's calls for a problem of {name}:", *(f"{f['tool_calls']:.2f}" for f in figures))

calls, rewards = panels(2)
runs = {"free and exact": free, "costly and faulty": paying}
title = "The agent calls less when calls cost"
plot_trials(calls, runs, "tool_calls", ylabel="calls in a training episode", title=title)
title = "With a cost, the reward nears the best 0.17"
plot_trials(rewards, {"RL": paying}, "reward", 12, ylabel="reward in training", title=title)
plt.setp(rewards.lines, color="C1")
plt.show()

# %% [markdown]
# RL earns 0.15 to 0.17 on the three seeds. It calls for every problem of one step, and for few of two. The search found no useful bias.
#
# Rejection sampling earns 0.04 to 0.10, because it learns to call for everything. Two calls are both right about half of the time, and that episode earns +0.2, the best in its group. It is kept. The episodes that paid 0.8 for a wrong answer are thrown away, so nothing learns from them. RL gives those a negative advantage. The tool's luck moves each figure by about 0.03.
#
# The cost alone is not enough to need RL. With an exact calculator, the best episode of a group is also the best on average, and [rejection sampling matches RL again](../docs/results.md#Controls).
#
# The agent did what we paid for, and its accuracy is lower than rejection sampling's. Before you train, compute the reward of each way of responding, including giving up, and check that the one that you want is the highest.
#
# **What this does not show.** We built this task so that luck misleads. RL still chose between two habits that pretraining had planted, and taught no arithmetic: [without its tool](../docs/results.md#Tool-agents), an agent that was trained with free calls solves almost nothing. [Lab v0.7](v0_7_2_build.ipynb) trains a real model on a task that we did not plant. To train with a tool of your own, see [Tools](../docs/tools.md).
#
# ## Summary
#
# - A tool call is text in an agreed format. The environment finds it, runs it, and appends the result to the conversation.
# - No reply may stop the run. Every failure becomes an observation, and every tool has limits.
# - Count a gain from the better of the sampled and the greedy start, and run cheap controls beside it.
# - Rejection sampling imitates the best episodes, including the lucky ones. RL also learns from the failures, and so follows the mean reward.
#
# ## Questions
#
# <details><summary>1. In the costly task, seven episodes guess and earn 0. The eighth makes two calls, and earns +0.2 or −0.8. What would happen if we divided the advantages by the group's standard deviation?</summary>
#
# The calls earn +0.2 or −0.8, about equally often, and the guesses earn 0. Division would give the calling episode +2.5 or −2.5. The fact that the loss is four times the gain would be gone.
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
# - Jin et al., *Search-R1* (2025), which trains the use of a search engine from an outcome reward.
#
# Next: [rollouts and loss masks](v0_5_2_rollouts.ipynb).
