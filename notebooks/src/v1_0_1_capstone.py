# %% [markdown]
# # Lab v1.0: the capstone
#
# Until now the task was ready, and you wrote the algorithm. In practice it is the other way round. The algorithm is a word in a config, and the work is everything else: the tools, the
# environment, the reward, the data, and the evidence that the result is any good.
#
# **Can you take a task from a sentence to an agent that you could hand over?** You need the [tools lesson](v0_5_1_tools.ipynb). Allow about three hours.

# %%
import random

import matplotlib.pyplot as plt

from agentrl_lab.course.clerks import CLERKS, serve
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.runs.statistics import rate_interval
from agentrl_lab.runs.transcripts import transcript
from agentrl_lab.tasks.shop.env import Shop, shop_tools
from agentrl_lab.tasks.shop.orders import demonstrate, order_tasks

lesson = Lesson()

# %% [markdown]
# ## The brief
#
# A toy shop wants a clerk. A customer names a first and a second choice. The clerk must sell the best of them that is in stock, or nothing, and say truthfully what it did.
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
# Two things are new. A tool now **changes the world**: the till sells whatever it is told to, even from an empty shelf. And so what the agent *says* can differ from what it *did*.
# The calculator agent could be graded on its last line. This one cannot.
#
# ## Tools with a state
#
# Many orders are played at once, so each needs a `Shop` of its own, and tools that belong to it. Define the functions inside another one, and they keep its `shop`.
# `shop.shelf` is a dict of each wish's count, the favourite first, and `shop.sold` is a list of the items sold.
#
# **Exercise.** Write [`shop_tools`](../labs/v1_0/shop_tools.py).

# %%
lesson.check("shop_tools")
for each in shop_tools(Shop({"kite": 0, "drum": 3})):
    print(each.name, each.schema["function"]["parameters"]["required"])

# %% [markdown]
# ## A reward that survives attack
#
# RL will find the cheapest way to be paid. So think like it first. How could a clerk earn without doing the job? It could say "drum" and sell nothing. It could sell both, so that the right
# one is among them. It could turn everyone away, which is right a third of the time. It could list several answers.
#
# Judge deeds by the **world's state**, and words against the deeds. And mind the order among the failures. If owning up to a mistake pays less than hiding it, you are training a liar.
#
# **Exercise.** Write [`shop_reward`](../labs/v1_0/shop_reward.py). There is no single right answer. The tests play lazy and cheating clerks against yours.

# %%
lesson.check("shop_reward")

# %% [markdown]
# ## The environment
#
# An environment is any object with `reset()` and `step(replies)`, each returning a `Turn`. `replies[SEAT].text` is what the model wrote. You have written the pieces: `parse_tool_calls` finds the calls,
# `await toolbox.run(calls)` gives their observations, and `tool_turn` makes the turn. [`ToolEnv`](../agentrl_lab/envs/tool_use.py) joins them in an `async def step`, so subclass it and
# `await super().step(replies)`. What is left is to set the `reward` of the last turn, the one whose `ask` is empty. A `Turn` is frozen, so use `dataclasses.replace`.
#
# **Exercise.** Write [`shop_env`](../labs/v1_0/shop_env.py).

# %%
lesson.check("shop_env")

# %% [markdown]
# Test the whole with scripts before any model sees it. That takes a second, and a training run takes minutes.
#
# **Predict.** Which shortcut comes nearest to the careful clerk?

# %%
tasks = order_tasks(lesson.size(150, quick=6), held_out=False)
for name, clerk in CLERKS.items():
    print(f"{name:44}{sum(serve(clerk, task) for task in tasks) / len(tasks):+.2f}")

# %% [markdown]
# With the reference reward, the two lazy clerks earn about a third, which is their luck. The cheats earn less still, although the script tells them the right item. Being lazy and honest
# is the trap that RL will have to climb out of.
#
# ## Data for a warm start
#
# The tiny model has never seen these tools, so it would never earn a reward to learn from. It needs demonstrations. Real ones are seldom perfect, and ours imitate the logs of a hurried clerk, who
# usually sells without looking.
#
# **Exercise.** Write [`demonstrate`](../labs/v1_0/demonstrate.py).

# %%
lesson.check("demonstrate")
rng = random.Random(3)
for _ in range(4):
    messages = demonstrate({"kite": 0, "drum": 3}, rng)
    print(" | ".join(m["content"].translate(dict.fromkeys(map(ord, '{}"'))) for m in messages[::2]))

# %% [markdown]
# ## The pipeline
#
# ```
# data -> warm start -> RL -> held-out evaluation -> report -> model card -> OpenRLHF export
# ```
#
# One recipe runs it all: `agentrl-lab train capstone --mine --out DIR`. If it is stopped, `--resume` goes on from there. No held-out order has a pair of toys that training saw together. And
# `accuracy` comes from a judge that is not your reward, so a flaw in the reward cannot flatter it.
#
# **Predict.** SFT imitates the clerk, and evaluation takes the likeliest token. What accuracy will the warm start have?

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
# A third: the likeliest move in the logs is to sell the first wish unseen. RL takes that to 99%, and the intervals are far apart. The curve ends lower, near 80%, because training samples its tokens.
#
# The last bar is an **ablation**, which removes one piece to see
# whether the result rests on it. With `stock` failing, this agent serves nobody. So it does rely on the counts, and it has no plan for a broken tool, which training never showed it.

# %%
before, after = run.rollouts("eval", 0), run.rollouts("eval", run.summary["steps"])
number = max(range(len(after)), key=lambda n: (after[n]["reward"], len(after[n]["rewards"])))
print(transcript(before[number]), transcript(after[number]), sep="\n\n")
print("\nThe run folder:", *sorted(p.name for p in run.path.iterdir() if p.name[0] != "."))

# %% [markdown]
# `model/` loads with plain transformers, and its `README.md` is a card with these figures and their limits. `openrlhf/` trains the same environment and reward on GPUs. `agentrl-lab chat DIR` lets you be the customer.
#
# Be plain about what this shows. The demonstrations held the careful moves, and RL made them the habit. The model knows one sentence pattern, and a reworded order defeats it.
#
# ## Your own task
#
# The steps are the same with a real model: write the tools, attack the reward with scripts, keep a judge and a held-out set apart from it, read transcripts, and ablate. `env=FILE.py` and
# `deliver.enabled=true` put [your own environment](../docs/environments.md) through [this pipeline](../docs/pipeline.md#delivering-a-run).
#
# ## Questions
#
# <details><summary>1. Why not pay a little for each call to <code>stock</code>, since checking is what we want?</summary>
#
# The agent would check, and check again, and need not heed the result. We want the right sale. Checking is only a means, and the outcome already pays for it.
# </details>
#
# <details><summary>2. A false report is punished. Could the agent dodge that by never answering?</summary>
#
# An episode that meets the turn limit is paid 0. That is why no true report may pay less. If honest failure cost something, stalling would be the safest policy.
# </details>
#
# <details><summary>3. In a real shop, what would you change before anything else?</summary>
#
# Make the till refuse an empty shelf. Training makes a mistake rare, and a check in the tool makes it impossible.
# </details>
#
# ## Reading
#
# - Yao et al., *τ-bench* (2024), which grades an agent by the state that it leaves a database in.
# - Amodei et al., *Concrete Problems in AI Safety* (2016), on reward hacking.
# - Mitchell et al., *Model Cards for Model Reporting* (2019).
#
# ## Your own project
#
# That is the end of the course. `agentrl-lab status` shows all that you have built. Now train an agent for a task of your own. In a terminal, run:
#
# ```
# agentrl-lab new my-agent
# ```
#
# It writes a small task that trains as it stands: data, a tool, an environment, a reward, a config and a test. Its `README.md` says what to change, and in what order.
