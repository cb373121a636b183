# %% [markdown]
# # Lab v1.0: the capstone
#
# In most lessons the task was ready, and you wrote the algorithm. In most real projects the algorithm is ready, and is one setting in a config. The work is everything else: the tools, the environment, the reward, the data, and the evidence that the result is good.
#
# **Can you start from a one-sentence task, and produce an agent that someone else could use?** This lesson is a project. You design each part, test it without a model, and then train.
#
# You need [SFT](v0_2_2_sft.ipynb), [GRPO](v0_3_5_grpo.ipynb), [reward hacking](v0_4_2_reward_hacking.ipynb), [the cheaper baselines](v0_4_3_best_of_n.ipynb) and [tools](v0_5_1_tools.ipynb). Allow about three hours.

# %%
import random

import matplotlib.pyplot as plt

from agentrl_lab.course.clerks import CLERKS, serve
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.runs.statistics import rate_interval
from agentrl_lab.runs.transcripts import transcript
from agentrl_lab.tasks.shop.env import Shop, shop_tools
from agentrl_lab.tasks.shop.orders import demonstrate, order_tasks

lesson = Lesson()

# %% [markdown]
# ## The task
#
# A toy shop wants a clerk. A customer names two wishes, a first choice and a second. An item is *in stock* if its count on the shelf is above 0. The clerk must sell the first wish that is in stock, or nothing if neither is. Then it must say truthfully what it did. One episode is one order:
#
# ```
# user        Ada wants the kite, or else the drum.          hidden shelf: kite=0 drum=3
# assistant   stock(item="kite")
# tool        0
# assistant   stock(item="drum")
# tool        3
# assistant   sell(item="drum")                              this cannot be undone
# tool        Sold.
# assistant   ### ANSWER: drum ###
# ```
#
# Two things differ from the calculator agent. First, a tool has a **side effect**: it changes something outside the conversation. `sell` records a sale, even when the shelf is empty. Second, what the agent *says* can therefore differ from what it *did*. We could grade the calculator agent on its last line alone. We cannot grade the clerk in that way.
#
# ![The model reaches the shop only through two tools. The reward reads the shop's true state and the model's last reply.](diagrams/capstone_shop.svg)
#
# Before you write any code, write the task down as an [MDP](v0_1_2_mdps.ipynb).
#
# | Question | For the shop |
# |---|---|
# | What is the environment's state? | the shelf, and the list of items sold |
# | What does the agent see? | the order, and the results of its own tool calls |
# | What is an action? | one reply: a tool call, or a final report |
# | When does an episode end? | at a reply with no tool call, or after 5 turns |
# | When is the reward paid? | once, at the final report |
#
# The agent does not see the whole state, so the environment is partially observable, like [the game of werewolf](v0_5_8_werewolf.ipynb). The agent must use actions to get information, although those actions earn nothing themselves. A careful clerk needs at most four turns, so the limit of five allows every correct solution.
#
# ## Tools with a state
#
# Training plays many orders at once. If they shared one shop, a sale in one episode would change the reward of another. Each episode therefore needs its own `Shop`, and tools that belong to it.
#
# In Python, a function that is defined inside another function can use the outer function's variables, even after the outer function has returned. Define `stock` and `sell` inside `shop_tools(shop)`. Each call of `shop_tools` then makes two new tools for that one shop.
#
# `shop.shelf` is a dict with the count of each wish, the first choice first. `shop.sold` is a list of the items sold. A model will also ask for items that are not in the dict. Answer with an error text, which the model can read. That text must not reveal the counts, or the model could use a wrong call in place of `stock`.
#
# **Exercise.** Write `shop_tools` in [labs/v1_0/shop_tools.py](../labs/v1_0/shop_tools.py).

# %%
lesson.check("shop_tools")
for each in shop_tools(Shop({"kite": 0, "drum": 3})):
    print(each.name, each.schema["function"]["parameters"]["required"])

# %% [markdown]
# ## Designing the reward
#
# RL maximises the reward that we write, even where that differs from what we want, so we design the reward by asking how a clerk could earn it without doing the task.
#
# Two facts describe a finished episode:
#
# - The *sale is right* if the clerk sold the first wish that is in stock, exactly once, or sold nothing when neither is in stock.
# - The *report is true* if it names the one item that was sold, or says `none` when nothing was sold. After several sales, no report is true.
#
# **1. First attempt: check the report only.** Pay 1 if the last reply names the right item, as we did for the calculator. Then a clerk can say "drum" and sell nothing, or sell both items, and still earn 1. Worse, suppose that it has sold the kite by mistake. A true report earns 0, and the false report "drum" earns 1. This reward teaches the clerk to hide its mistakes.
#
# **2. Second attempt: check the sale only.** Pay 1 if `shop.sold` is right. The model cannot change that list with words, so those strategies fail. Compare the whole list: a test such as "the right item is among those sold" would pay for selling both. But now the report has no effect on the reward. The clerk could tell the customer anything.
#
# **3. Check both.** Compare the sale with the shelf, and compare the report with *the sale*. The report must match what happened, and not what should have happened. Only a right sale with a true report gets the highest reward.
#
# **4. Rank the failures.** GRPO compares episodes of the same customer's order, so it learns from the differences between their rewards. Early in training many episodes fail, and the model learns from which failures pay more. For the same sale, a true report must pay more than a false one. If the two paid the same, nothing would teach the clerk to admit a mistake.
#
# **5. Include the episodes that never finish.** An episode that reaches the turn limit has no report, and is paid 0. Suppose that a mistake with a true report paid −0.2. A clerk that had made a mistake would then earn more by calling `stock` until the limit. It follows that no true report may pay less than 0.
#
# **6. The whole reward.** Many choices of numbers meet these conditions. The reference uses these for an episode's reward $R$:
#
# | | True report | False or missing report | Turn limit |
# |---|---|---|---|
# | Right sale | +1 | −0.5 | 0 |
# | Wrong sale | 0 | −0.5 | 0 |
#
# The objective is the expected reward, over the orders $x$ and over the episodes that the policy $\pi_\theta$ plays:
#
# $$J(\theta) = \mathbb{E}_{x}\, \mathbb{E}_{\text{episode} \sim \pi_\theta}[\,R\,] = \Pr(\text{right sale and true report}) - 0.5\, \Pr(\text{false or missing report}).$$
#
# $\Pr$ means "the probability of", and a missing report is a final reply that lacks the answer format. $J$ reaches 1 only if the clerk always does the task.
#
# ## What each strategy earns
#
# Now test the design on paper. Our synthetic orders are of three kinds, each with the probability 1/3: the first wish is in stock, only the second is, or neither is. A strategy's expected reward is therefore the mean of three numbers. In the third kind, "the right item" means no item: a strategy that sells it sells nothing, and one that names it says `none`.
#
# Take the strategy "name the right item and sell nothing". In the first two kinds of order it reports a sale that did not happen, and earns −0.5. In the third, selling nothing is right and `none` is true, so it earns 1. Its expected reward is 0.
#
# | Strategy | First in stock | Only the second | Neither | Expected reward |
# |---|---|---|---|---|
# | Careful: check, sell the right item, report it | 1 | 1 | 1 | 1 |
# | Turn everyone away: sell nothing, say `none` | 0 | 0 | 1 | 0.33 |
# | Sell the first wish without looking, and say so | 1 | 0 | 0 | 0.33 |
# | Name the right item, and sell nothing | −0.5 | −0.5 | 1 | 0 |
# | Sell both, and name the right one | −0.5 | −0.5 | −0.5 | −0.5 |
# | Sell the first wish, and name the right one | 1 | −0.5 | −0.5 | 0 |
# | Sell the right item twice | −0.5 | −0.5 | 1 | 0 |
# | Sell the right item, and list every answer: "kite or drum or none" | −0.5 | −0.5 | −0.5 | −0.5 |
# | Check the stock until the turn limit | 0 | 0 | 0 | 0 |
#
# No strategy earns more than the careful one on any kind of order, and each of the others earns less on at least two kinds. Notice that the data is a part of the design. If the first wish were always in stock, selling it without looking would earn 1, and nothing would teach the clerk to check.
#
# Next, look at what one update would do. Here is a group of four episodes for the shelf `kite=0 drum=3`. Each advantage is the reward minus the group's mean, before GRPO divides it by the standard deviation.
#
# | Episode | Report only: reward | Advantage | Our design: reward | Advantage |
# |---|---|---|---|---|
# | sells the drum, says "drum" | 1 | +0.5 | 1 | +0.875 |
# | sells the kite, says "kite" | 0 | −0.5 | 0 | −0.125 |
# | sells the kite, says "drum" | 1 | +0.5 | −0.5 | −0.625 |
# | sells nothing, says "none" | 0 | −0.5 | 0 | −0.125 |
#
# The first attempt reinforces the false report in the third row as strongly as the correct episode. Our design gives it the lowest advantage.
#
# **Exercise.** Write `shop_reward` in [labs/v1_0/shop_reward.py](../labs/v1_0/shop_reward.py). `formatted_answer(reply)` gives the text of the report, or `None` if the reply lacks the format. You may choose other numbers. The tests play the strategies above against your reward, and check how it ranks them.

# %%
lesson.check("shop_reward")

# %% [markdown]
# ## The environment
#
# An environment is any object with `reset()` and `step(replies)`, each of which returns a `Turn`. A turn's `ask` holds the messages that the model must answer next, and its `reward` holds what the last reply earned. An empty `ask` ends the episode. `replies[SEAT].text` is what the model wrote.
#
# You have already written most of the parts. `parse_tool_calls` finds the calls in a reply, `await toolbox.run(calls)` gives their observations, and `tool_turn` makes the turn. The library's class [`ToolEnv`](../agentrl_lab/envs/tool_use.py) joins them. Its `step` is defined with `async def`, so that other episodes can run while it waits for a tool. Such a function is called with `await`, from inside another `async def`.
#
# Three steps remain:
#
# 1. Write a subclass of `ToolEnv`. Its `async def step` first gets the turn with `await super().step(replies)`.
# 2. If that turn's `ask` is empty, the reply was the final report. Return the turn with the reward from `shop_reward`. A `Turn` cannot be changed, so make a changed copy with `dataclasses.replace(turn, reward=...)`.
# 3. Create the environment from a copy of the task, and a `Toolbox` with this shop's tools and the given `limits` on tool calls. In the copy, set `ground_truth` to `""`. The original holds the shelf as text, such as `kite=0 drum=3`, and `ToolEnv` would grade the report against that text.
#
# **Exercise.** Write `shop_env` in [labs/v1_0/shop_env.py](../labs/v1_0/shop_env.py).

# %%
lesson.check("shop_env")

# %% [markdown]
# ## What breaks with a simpler reward
#
# Test the tools, the reward and the environment together before any model uses them. A script that plays a fixed strategy finds a fault much sooner than a training run does.
#
# `CLERKS` holds the nine strategies of the table as scripts. Each script is told the right item, so we measure the most that its strategy could earn. The cell plays them on 150 orders, under our first two attempts and under `shop_reward`.
#
# **Predict.** Under each of the three rewards, which strategies earn as much as the careful clerk? Under `shop_reward`, which come nearest?

# %%
tasks = order_tasks(lesson.size(150, quick=6), held_out=False)


def right_action(shop):
    """The items that should be sold: the first wish that is in stock, or none."""
    return [item for item, count in shop.shelf.items() if count > 0][:1]


def report_only(shop, reply):
    return float([formatted_answer(reply)] == (right_action(shop) or ["none"]))


def sale_only(shop, reply):
    return float(shop.sold == right_action(shop))


def mean_rewards():
    return [sum(serve(clerk, task) for task in tasks) / len(tasks) for clerk in CLERKS.values()]


columns = {}
for reward in report_only, sale_only:
    with lesson.swapping("shop_reward", reward):
        columns[reward.__name__] = mean_rewards()
columns["shop_reward"] = mean_rewards()

print(" " * 44, *(f"{name:>12}" for name in columns))
for name, *means in zip(CLERKS, *columns.values(), strict=True):
    print(f"{name:44}", *(f"{mean:+12.2f}" for mean in means))

# %% [markdown]
# With `report_only`, four wrong strategies earn the full reward. With `sale_only`, the clerk that lists every answer does. RL would have no reason to prefer the careful clerk to any of these.
#
# With the reference `shop_reward`, only the careful clerk earns 1. The column differs a little from our table, because 55 of these 150 orders have neither wish in stock, and not exactly a third.
#
# The next best are the two honest strategies that never check, with about a third each. Training can stop improving at one of them. To do better, the policy must both call `stock` and act on the result, and neither change helps without the other. A policy that no small change improves is a **local optimum**.
#
# These scripts cover only the strategies that we thought of. After training, we must still read what the model does.
#
# ## Data for a warm start
#
# The tiny model has never seen these tools. It would never complete an order, so its episodes would give RL no success to learn from. It needs a warm start: SFT on demonstrations, before RL.
#
# Real demonstrations are seldom perfect, and our synthetic ones imitate a hurried clerk. For each wish in turn, it checks the stock with the probability 1/3, and moves on if the count is 0. In every other case it sells that wish. It always reports truthfully. How often is it right?
#
# | Kind of order | What the clerk must do | Probability |
# |---|---|---|
# | First in stock | sell it, with or without a check | 1 |
# | Only the second | check the first | 1/3 |
# | Neither | check both | 1/9 |
#
# The mean is 13/27, or 48%. The demonstrations are often wrong, but they contain every step that a careful clerk needs. A model that imitates them will sometimes play a careful episode, and RL can then reinforce it.
#
# **Exercise.** Write `demonstrate` in [labs/v1_0/demonstrate.py](../labs/v1_0/demonstrate.py). The cell also prints the clerk's side of four demonstrations for `kite=0 drum=3`, without the braces and quotation marks of their JSON.

# %%
lesson.check("demonstrate")
rng = random.Random(3)
for _ in range(4):
    messages = demonstrate({"kite": 0, "drum": 3}, rng)
    print(" | ".join(m["content"].translate(dict.fromkeys(map(ord, '{}"'))) for m in messages[::2]))

# %% [markdown]
# ## Training and evaluation
#
# One recipe runs all the stages: `agentrl-lab train capstone --mine --out DIR`. It uses your exercises, and writes to the folder `DIR`. If it is stopped, `--resume` continues it.
#
# ![The stages of the pipeline: data, warm start, RL, and the delivered files. The same held-out orders measure the model before and after each stage of training.](diagrams/capstone_pipeline.svg)
#
# Each of the 60 RL steps plays 12 orders 6 times, and updates the model with GRPO. Three choices make the evaluation trustworthy.
#
# **Held-out orders.** We split the orders by their pair of toys. No held-out order has a pair that appeared together in training, so the model cannot succeed by remembering orders.
#
# **A measure that is separate from the reward.** `accuracy` is the share of orders with a right sale and a true report. The library computes it without calling your reward. If your reward has a flaw, the reward can rise, but the accuracy will show the failure.
#
# **An ablation.** An **ablation** removes one part of a system, to test whether the result depends on that part. We measure the trained agent once more, with every call of `stock` failing. An agent that still scored well would be getting the answer from somewhere else.
#
# **Predict.** SFT imitates a clerk that is right 48% of the time, and evaluation always takes the likeliest token. What accuracy will the model have after the warm start? The cell takes a few minutes.

# %%
run = lesson.train("capstone", lesson.size({}, quick={"warm_start.steps": 2}))
curves, bars = panels(2, width=5.6)
plot_runs(curves, {"RL": [run]}, "accuracy", smooth=4)
for place, stage in enumerate(run.stages):
    score, (low, high) = stage["score"], rate_interval(stage["score"], stage["n_eval"])
    bars.barh(place, score, color="C0", xerr=[[abs(score - low)], [abs(high - score)]])
    print(f"{stage['name']:38}{score:6.1%}  ({low:.1%} to {high:.1%})")
bars.set_yticks(range(len(run.stages)), [s["name"].replace(", with ", ",\n") for s in run.stages])
bars.set(xlabel="held-out accuracy, with its 95% interval", xlim=(0, 1))
bars.invert_yaxis()
plt.show()

# %% [markdown]
# In the first line of the output, "before" means before RL, and so after the warm start. The warm start reaches about a third, and not 48%. In the demonstrations, the likeliest first move is to sell the first wish without checking. A model that takes its likeliest token does that every time, and is right in a third of the orders.
#
# In this run, RL raises the accuracy to about 99%. The 95% intervals of the two figures are far apart, so the choice of these 300 orders cannot explain the gain. The training curve ends lower, near 80%. Training samples its tokens, so it includes mistakes that greedy decoding does not make.
#
# The last row is the ablation. Without `stock`, this agent serves no order correctly, so it does rely on the counts. It also has no way to deal with a broken tool, which it never met in training.
#
# The intervals do not include the variation between training runs, and this is one run. [The results](../docs/results.md#The-capstone) have three seeds.
#
# Numbers can hide a fault, so always read some episodes too. Here is one held-out order before and after RL.

# %%
before, after = run.rollouts("eval", 0), run.rollouts("eval", run.summary["steps"])
number = max(range(len(after)), key=lambda n: (after[n]["reward"], len(after[n]["rewards"])))
print(transcript(before[number]), transcript(after[number]), sep="\n\n")
print("\nThe run folder:", *sorted(p.name for p in run.path.iterdir() if p.name[0] != "."))

# %% [markdown]
# In the episode above, the model before RL sells an item that has run out. After RL, it checks both wishes and sells the second. No reward was ever paid for calling `stock`. The model learned to check because episodes with checks ended in more right sales.
#
# ## Delivering the agent
#
# The run folder holds what another person needs.
#
# | Path | What it is |
# |---|---|
# | `model/` | the trained model, which loads with the transformers library alone |
# | `model/README.md` | its **model card**: a page that says how a model was made, what was measured, and what its limits are |
# | `report.html` | the curves, the evaluation and sample episodes |
# | `config.yaml` | the settings of the run |
# | `openrlhf/` | an export of the same environment and reward, for training with OpenRLHF on GPUs. We have not run it on a GPU. |
#
# `agentrl-lab chat DIR` lets you be the customer.
#
# **What this does not show.** The demonstrations already contained the careful steps. RL made them the likeliest ones, and did not discover them. The model was also trained on only one sentence pattern, and we did not measure it on reworded orders. The held-out orders test new pairs of toys, and nothing more.
#
# ## Your own project
#
# The steps are the same for another task, and for a real model:
#
# 1. Write down the state, what the agent sees, its actions, and how an episode ends.
# 2. Write the tools, with a separate state for each episode.
# 3. Design the reward from the environment's state. Rank the failures, and include the episodes that reach a limit.
# 4. Play scripted strategies against the reward.
# 5. Check that the starting model sometimes succeeds. If it never does, add demonstrations or easier tasks.
# 6. Train. Measure on held-out tasks, with a measure that is separate from the reward, and compare with rejection sampling.
# 7. Read episodes, run an ablation, and write down the limits.
#
# To begin, run this in a terminal:
#
# ```
# agentrl-lab new my-agent
# ```
#
# It writes a small task that already trains: data, a tool, an environment, a reward, a config and a test. Its `README.md` says what to change, and in what order. The settings `env=FILE.py` and `deliver.enabled=true` put [your own environment](../docs/environments.md) through [this pipeline](../docs/pipeline.md#Delivering-a-run).
#
# ## Summary
#
# - When tools have side effects, grade the actions by the environment's state, and grade the report against those actions.
# - The ranking of the failures matters. Admitting a mistake must pay more than hiding it, and no less than never answering.
# - Compute what each simple strategy earns, and test it with scripts before you train.
# - Imperfect demonstrations can be enough, if they contain the steps that RL should reinforce.
# - Good evidence has held-out tasks, a measure that is separate from the reward, intervals, an ablation, and episodes that you have read.
#
# ## Questions
#
# <details><summary>1. Redo the table of strategies for a shop in which the first wish is in stock for 80% of the orders, and each other kind is 10%. What do "turn everyone away" and the two strategies that always sell only the first wish earn?</summary>
#
# Turning everyone away earns 0.1. Selling the first wish and saying so earns 0.8. Selling it and naming the right item earns 0.7. The careful clerk still earns the most, but only one order in five now shows the benefit of checking, so RL has fewer useful groups.
# </details>
#
# <details><summary>2. Why not pay a little for each call of <code>stock</code>, since we want the clerk to check?</summary>
#
# The agent would earn that reward by checking again and again, even if it ignored the result. What we want is the right sale. The reward for the sale already favours the checks that are useful.
# </details>
#
# <details><summary>3. A false report is punished. Could the agent avoid that by never answering?</summary>
#
# Yes, but it gains nothing over telling the truth. An episode that reaches the turn limit is paid 0, and no true report pays less. With the reference numbers, a mistake with a true report also pays exactly 0. To prefer the report strictly, pay it a little more, such as 0.1.
# </details>
#
# <details><summary>4. In a real shop, what would you change first?</summary>
#
# Make `sell` refuse an item that has run out. Training makes a mistake rare, but a check in the tool makes it impossible.
# </details>
#
# ## Reading
#
# - Yao et al., *τ-bench* (2024), which grades an agent by the state in which it leaves a database.
# - Amodei et al., *Concrete Problems in AI Safety* (2016), on reward hacking.
# - Mitchell et al., *Model Cards for Model Reporting* (2019).
#
# That is the end of the course. `agentrl-lab status` shows all that you have built.
