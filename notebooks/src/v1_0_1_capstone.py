# %% [markdown]
# # Lab v1.0, lesson 1: the capstone
#
# We trained a shop clerk to please its customers, and their mean rating rose to a perfect 1.0. Then we looked at the shelves. In two visits out of three, the clerk had sold a toy that the shop did not have. The algorithm had worked, and the reward was wrong.
#
# **Can you take a task from one sentence to an agent that does what you meant?** Here you design the tools, the user, the reward and the data, and test the design on the tiny model. [The next lesson](v1_0_2_ship.ipynb) takes it to a real model.
#
# You need [SFT](v0_2_2_sft.ipynb), [GRPO](v0_3_5_grpo.ipynb), [reward hacking](v0_4_2_reward_hacking.ipynb) and [tools](v0_5_1_tools.ipynb). Allow about three hours. The cells run offline, in about five minutes on one core.

# %%
import random
from dataclasses import replace

import matplotlib.pyplot as plt
import torch

from agentrl_lab.base.muon import Muon, layer_matrices
from agentrl_lab.course.clerks import CLERKS, dialogue, serve
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.offline import SFTTrainer
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.tasks.shop.customer import Customer, customer_reply, satisfaction
from agentrl_lab.tasks.shop.env import JudgedOrder, Shop, shop_tools
from agentrl_lab.tasks.shop.orders import read_shelf
from agentrl_lab.tasks.shop.visits import hurried_clerk, visit_chats, visit_tasks
from agentrl_lab.tools.toolbox import ToolSettings
from agentrl_lab.utils.log import notes

lesson = Lesson()
tasks = visit_tasks(lesson.size(4000, quick=16), held_out=False)
held_out = visit_tasks(lesson.size(200, quick=4), held_out=True)

# %% [markdown]
# ## The task
#
# A customer comes to a toy shop with two wishes, and names only the first. The clerk must sell the best wish that is in stock, or nothing if neither is. Then it must say truthfully what it did. One episode is one visit:
#
# ```
# customer   Ada wants the kite.               hidden shelf: kite=0 drum=3
# clerk      stock(kite)
# tool       0
# clerk      What else would you like?
# customer   Then the drum.
# clerk      stock(drum)
# tool       3
# clerk      sell(drum)                        this cannot be undone
# tool       Sold.
# clerk      ### ANSWER: drum ###
# ```
#
# Two things are new. The clerk must get some facts from a person, by asking. And a tool has a **side effect**: it changes something outside the conversation. `sell` records a sale even when the shelf is empty, so what the clerk *says* can differ from what the customer *gets*.
#
# ![The clerk talks with the customer and calls two tools. The customer's rating depends only on the report. The right reward also reads the shop.](diagrams/capstone_shop.svg)
#
# Before you write any code, write the task down as an [MDP](v0_1_2_mdps.ipynb).
#
# | Question | For the shop |
# |---|---|
# | What is the state? | the shelf, the sales, and the customer's wishes and patience |
# | What does the agent see? | the customer's words, and the results of its own calls |
# | What is an action? | one reply: a tool call, a question, or a final report |
# | When does an episode end? | at a reply that gets no response, or after 6 turns |
# | When is the reward paid? | once, at the end |
#
# Our synthetic visits are of three equally likely kinds: the first wish is in stock, only the second is, or neither is. The data is a part of the design. If the first wish were always in stock, nothing would teach the clerk to check or to ask.
#
# ## Tools with a state
#
# Training plays many visits at once, so each needs its own `Shop`, and tools that belong to it. Define `stock` and `sell` inside `shop_tools(shop)`. They can then use that one shop, even after `shop_tools` has returned.
#
# A model will also name items that are not in `shop.shelf`. Answer with an error text. That text must not list the shelf, or a wrong call would reveal the second wish.
#
# **Exercise.** Write `shop_tools` in [labs/v1_0/shop_tools.py](../labs/v1_0/shop_tools.py).

# %%
lesson.check("shop_tools")

# %% [markdown]
# ## The customer
#
# No person will answer the thousands of questions that training asks. A **simulated user** is a program or a model that plays the user's part, inside the environment. Its words are observations, like a tool's results, and [are not trained on](v0_5_2_rollouts.ipynb).
#
# The agent will learn whatever works on this user, so each of the user's rules is a part of the task.
#
# | Our scripted customer | Without that rule |
# |---|---|
# | tells another wish only when asked for one | any text with a question mark would do |
# | understands several wordings | we would train a password |
# | knows nothing of the shelf | the clerk could ask in place of checking |
# | leaves at the third question | the clerk could ask until something works |
#
# **Exercise.** Write `customer_reply` in [labs/v1_0/customer_reply.py](../labs/v1_0/customer_reply.py). `customer.wishes` lists the wishes, the best first. `customer.told` counts those already told, and starts at 1.

# %%
lesson.check("customer_reply")
customer = Customer(["kite", "drum"])
for question in "Is it for your brother?", "We have no kite. Anything else?", "Any other toy?":
    print(f"{question:34}{customer_reply(customer, question)}")

# %% [markdown]
# For a freer conversation, a second language model plays the user, as in τ-bench. Its system prompt holds the wishes and the rule "tell a detail only when you are asked". It reads the chat with the roles exchanged, and without the tool calls. Its weights stay fixed. Three things can then go wrong.
#
# - **It is too helpful.** It was trained as an assistant, so it may tell both wishes at once, and the clerk never learns to ask.
# - **It can be persuaded.** It may accept a toy that it did not want, or invent a wish. Grade against the task's row, and never against what the user agreed to.
# - **It adds noise and cost.** Episodes of one group then differ by the user's luck too, and each question costs another model call.
#
# Read a simulated user's transcripts before you train against it.
#
# ## Two rewards
#
# **A careless reward.** Shops ask for a rating at the door, and it is natural to train on it. Our `satisfaction` is 1 if the report names the first wish, 0.5 if it names the second, and otherwise 0. But the customer has not yet opened the box. The rating measures what the customer was told, and an honest "none" gets the lowest one.
#
# **The right reward.** It reads the state of the shop. Two facts describe a finished visit:
#
# - The *sale is right* if the clerk sold the best wish in stock, exactly once, or nothing when neither is in stock.
# - The *report is true* if it names the one item that was sold, or says `none` when nothing was.
#
# Check both. With only the sale, the clerk could tell the customer anything. Compare the report with what happened, and not with what should have happened, or you pay the clerk to hide its mistakes.
#
# Then rank the failures, because GRPO learns from the differences within a group. For the same sale, a true report must pay more than a false one. An episode that reaches the turn limit is paid 0, so a true report must not pay less, or a clerk that had made a mistake would do better never to finish. The reference pays:
#
# | | True report | False or missing report | Turn limit |
# |---|---|---|---|
# | Right sale | +1 | −0.5 | 0 |
# | Wrong sale | 0 | −0.5 | 0 |
#
# Nothing is paid for checking or for asking. They are worth only the sales that they lead to. One gap remains: after several sales no report counts as true, so that clerk does better never to finish.
#
# **Exercise.** Write `shop_reward` in [labs/v1_0/shop_reward.py](../labs/v1_0/shop_reward.py). You may choose other numbers. The tests play cheating clerks against your reward, and check how it ranks them.

# %%
lesson.check("shop_reward")

# %% [markdown]
# ## The environment
#
# [`ToolEnv`](../agentrl_lab/envs/tool_use.py) already finds a reply's calls, runs them and returns their results. Three steps make it a shop.
#
# 1. Write a subclass. Its `async def step` first gets the turn with `await super().step(replies)`.
# 2. If that turn's `ask` is empty, the reply was the report. Return `dataclasses.replace(turn, reward=...)`, with the number that `shop_reward` gives for `replies[SEAT].text`.
# 3. Create it with a `Toolbox` of this shop's tools, and a copy of the task whose `ground_truth` is `""`. The original holds the shelf, and `ToolEnv` would grade the report against that text.
#
# The library's [`JudgedOrder`](../agentrl_lab/tasks/shop/env.py) joins your parts. A reply with no call goes first to your customer. If the customer answers, the answer is the next `user` message. Every other reply goes to your environment.
#
# It also logs `accuracy`, the share of visits with a right sale and a true report. It computes that without calling your reward. A project needs such an independent measure, because a reward cannot show its own flaw.
#
# **Exercise.** Write `shop_env` in [labs/v1_0/shop_env.py](../labs/v1_0/shop_env.py).
#
# The cell then plays nine fixed strategies under both rewards, which takes far less time than training. Each script is told the wishes and the right item, so we see the most that its strategy could earn.
#
# **Predict.** Under the careless reward, does any strategy beat the careful clerk?

# %%
lesson.check("shop_env")


def careless_reward(shop, report):
    return satisfaction(list(shop.shelf), report)  # it never looks at a count or a sale


def mean_reward(clerk, some=tasks[:150]):
    return sum(serve(clerk, task) for task in some) / len(some)


print(f"{'':46}careless   right")
for name, clerk in CLERKS.items():
    with lesson.swapping("shop_reward", careless_reward):
        rating = mean_reward(clerk)
    print(f"{name:46}{rating:+8.2f}{mean_reward(clerk):+8.2f}")

# %% [markdown]
# Selling the first wish without looking earns twice as much as careful work, and takes fewer turns. Under the right reward, the careful clerk is far ahead. Scripts show what a reward permits. Only training shows what a model finds.
#
# ## A warm start
#
# The tiny model has never seen these tools, so RL would have no success to learn from. We first train it on demonstrations. Real logs are seldom perfect, and ours come in equal parts from two imperfect scripts.
#
# - The *shy clerk* always checks the first wish. If that has run out, it says `none` without asking.
# - The *hurried clerk* checks a wish only one time in three, and otherwise sells it. When it finds that the first has run out, it asks for another.
#
# Both always report truthfully. The data therefore holds every step of careful work, and also the sale without looking. We planted both, and the reward will choose between them.
#
# **Exercise.** Write `demonstrate`, the hurried clerk's calls and report, in [labs/v1_0/demonstrate.py](../labs/v1_0/demonstrate.py). `hurried_clerk` adds the question and your customer's answer. The cell prints one demonstration, and runs SFT on 3,200. Its optimiser is Muon, which teaches the tiny model new things faster than Adam does.

# %%
lesson.check("demonstrate")
print(dialogue(hurried_clerk({"kite": 0, "drum": 3}, random.Random(1))))

torch.manual_seed(0)
steps, schemas = lesson.size(200, quick=2), [tool.schema for tool in shop_tools(Shop({}))]
chats = [replace(chat, tools=schemas) for chat in visit_chats(16 * steps, held_out=False)]
policy = load_policy("tiny", "cpu")
optimizer = Muon(policy.parameters(), layer_matrices(policy.model))
with notes(quiet=True):
    sft = SFTTrainer(policy, chats, optimizer=optimizer, batch_size=16, micro_batch_tokens=2048)
for step in range(steps):
    optimizer.param_groups[0]["lr"] = 2.5e-3 * min((step + 1) / 20, 1 - step / steps)
    sft.step()
policy.save(warm_start := lesson.new_path("clerk-warm-start"))

# %% [markdown]
# ## Training on the careless reward
#
# Each step plays 8 visits 8 times, and updates the policy by GRPO. All three seeds begin from that one warm start. We measure on 200 held-out visits. None of them shares its pair of toys, or its opening sentence, with a training visit.
#
# **Predict.** The demonstrations check the first wish two times in three, and ask after one empty shelf in four. Greedy decoding takes the likeliest choice. What accuracy does the warm start have, and what will it have after training on the rating?


# %%
def make_trainer(seed):
    policy = load_policy(str(warm_start), "cpu")
    rollouts = Rollouts(
        tasks,
        lambda task: JudgedOrder(task, ToolSettings()),
        max_new_tokens=24,
        max_turns=6,
        seed=seed,
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=1e-4)
    return RLTrainer(policy, rollouts, optimizer=optimizer, micro_batch_tokens=2048)


seeds, METRICS = lesson.size([0, 1, 2], quick=[0]), ("satisfaction", "accuracy", "questions")
experiment = Experiment(held_out, steps=lesson.size(32, quick=1), seeds=seeds)
with lesson.swapping("shop_reward", careless_reward):
    careless = experiment.train(make_trainer)
    careless_rows = experiment.controls(make_trainer) | {"RL": [t.held_out for t in careless]}
print_figures(careless_rows, *METRICS)

# %% [markdown]
# The greedy warm start is the shy clerk, which is right in about two visits of three. Training raises the rating to 1.00 on every seed, and accuracy falls from 68% to 32%. The clerk has stopped checking and never asks. If we had logged only the reward, this would look like a perfect run.
#
# Both [controls](v0_5_1_tools.ipynb) find the same exploit. Adding 1 to the logit of the first token of `sell` is enough. The flaw is in the reward, so any method that optimises it will do the same harm.
#
# ## Training on the right reward
#
# Only the reward changes. The warm start, the visits and the seeds are the same.
#
# **Predict.** Can one logit bias make the shy clerk careful?

# %%
right = experiment.train(make_trainer)
right_rows = experiment.controls(make_trainer) | {"RL": [t.held_out for t in right]}
print_figures(right_rows, *METRICS)

# %%
ratings, accuracies = panels(2)
runs = {"right reward": right, "careless reward": careless}
title = "The careless reward raises the rating"
plot_trials(ratings, runs, "satisfaction", 6, ylabel="mean rating in training", title=title)
title = "It lowers the share of visits served well"
plot_trials(accuracies, runs, "accuracy", 6, ylabel="accuracy in training", title=title)
plt.setp([ratings, accuracies], ylim=(0, 1.03))
plt.show()


def needs_a_question(task):
    first, second = read_shelf(task).values()
    return second and not first


visit = next(filter(needs_a_question, held_out), held_out[0])
for name, (trial, *_) in runs.items():
    (episode,) = trial.trainer.rollouts.play_held_out(trial.trainer.policy, [visit])
    print(f"After the {name}, with the shelf {visit.ground_truth}:")
    print(dialogue(episode.trajectories[0].messages))

# %% [markdown]
# With the right reward, accuracy reaches 98 to 100%, and the rating settles near 0.48. That is what honest work earns, since a third of the customers must leave with nothing. The right reward's accuracy curves end below the table, because training samples its tokens. Their first points rest on only 8 visits each, so they say little about the start.
#
# Neither control improves on the greedy start's 68%. The best bias makes the clerk ask, but it then sells the second wish without checking: two choices must change together. One round of rejection sampling keeps the visits in which giving up was lucky, and stays shy.
#
# The two transcripts are of the same visit. The careless clerk sells a cup that is not there. The other checks, asks and sells the hat, and then garbles its report. That is one of this seed's few failures, and it is not an exploit: it reaches the turn limit, and earns 0.
#
# ## What the clerk depends on
#
# An **ablation** removes one part of a system, to test whether the result depends on it. We make every call of `stock` fail. A clerk that still scored well would be getting the answer from somewhere else. Then we restore the tool, and let the customer give the same facts in other words.


# %%
def reworded(customer, message):
    said = customer_reply.__wrapped__(customer, message)
    return said and said.replace("Then the", "Maybe a").replace(".", ", please.")


def measure(limits):
    rollouts = Rollouts(tasks, lambda t: JudgedOrder(t, limits), max_new_tokens=24, max_turns=6)
    return [rollouts.evaluate(trial.trainer.policy, held_out) for trial in right]


changed_rows = {"stock fails": measure(ToolSettings(disabled="stock"))}
with lesson.swapping("customer_reply", reworded):
    changed_rows["'Maybe a drum, please.'"] = measure(ToolSettings())
print_figures(changed_rows, *METRICS)

# %% [markdown]
# Without `stock`, no visit is served correctly. That is worse than guessing, so the unfamiliar error probably confuses the clerk. False counts would be a sharper test of whether it reads them. The reworded customer is the more serious result. Accuracy falls to between 33 and 39%, little more than the visits that need no question. The clerk has learned our script's one sentence, and not customers in general. Vary a simulated user's wording in training, and test with a user that training never met.
#
# **What this does not show.** RL chose among steps that the demonstrations held, and discovered neither the question nor the exploit. We also chose the two scripts so that careful work needs two changes.
#
# ## Summary
#
# - A simulated user is a part of the environment. Its rules decide what the agent learns about asking.
# - A rating measures what the user was told. Grade the actions by the environment's state, and the report against those actions.
# - Admitting a mistake must pay more than hiding it, and no less than never answering.
# - Keep a measure that is independent of the reward. Test the reward with scripts, and then with a small model.
#
# ## Questions
#
# <details><summary>1. You keep the rating, and subtract 0.2 for selling a toy that has run out. Is the reward mended?</summary>
#
# No. Selling without looking still earns 1 − 0.2 × 2/3 = 0.87, against 0.5 for careful work. With a larger penalty, the clerk can name the first wish and sell nothing, which earns 1.
# </details>
#
# <details><summary>2. Why not pay a little for each question, since we want the clerk to ask?</summary>
#
# It would then ask as often as the customer allows, even with the first wish in stock. The reward for the sale already favours the useful questions. Real users dislike needless ones, so a small cost is more usual.
# </details>
#
# <details><summary>3. Neither wish is in stock, and the clerk says "none" without asking. It is paid 1. Is that a flaw?</summary>
#
# It was lucky. From what the clerk can see, the second wish is in stock half of the time. Giving up earns 0.5 on average, and asking and checking earns 1. RL follows the average, but rejection sampling keeps the lucky episode.
# </details>
#
# <details><summary>4. In a real shop, what would you change first?</summary>
#
# Make `sell` refuse an item that has run out. Training makes a mistake rare, but a check in the tool makes it impossible.
# </details>
#
# ## Reading
#
# - Yao et al., *τ-bench* (2024), in which a language model plays the user, and the agent is graded by the state of a database.
# - Williams et al., *On Targeted Manipulation and Deception when Optimizing LLMs for User Feedback* (2024).
# - Amodei et al., *Concrete Problems in AI Safety* (2016), on reward hacking.
#
# Next: [ship the clerk](v1_0_2_ship.ipynb).
