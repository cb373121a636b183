# %% [markdown]
# # Lab v0.6, lesson 4: an agent that writes code
#
# Code seems to be the ideal task for RL, because a test can check it. The agent can also run its own code, read the error, and try again. Two things make it harder than a calculator.
# Running a model's program is dangerous. And passing the tests is not the same as being correct.
#
# **What must a reward for code check, so that the agent learns to program and not to cheat?** You need [reward hacking](v0_4_2_reward_hacking.ipynb), [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt

from agentrl_lab.course.displays import show_episode
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.tools.sandbox import run_python

lesson = Lesson()

# %% [markdown]
# ## Never run a model's code directly
#
# In training, the model samples thousands of programs, and nobody reads them. Some will loop for ever or fill the memory. A large model may also delete files, or look for the tests' answers, if that raises its reward.
# So its code must never reach Python's `exec`. It runs in a **sandbox**: a place with limits on time and memory, and with no access to your files or the network.
#
# Ours is Python itself, compiled to WebAssembly. A WebAssembly program can use only the functions that we give it, and we give it none for files or the network. Whatever goes wrong comes back as text, which the agent can read.

# %%
for program in [
    "print(6 * 7)",
    "while True: pass",
    "x = 'a' * 10**9",
    "open('notes.txt').read()",
    "import numpy",
]:
    result = run_python(program)
    print(f"{program:26} -> {result.output.strip() or result.error[:60]}")

# %% [markdown]
# The endless loop is stopped after a fixed number of instructions, and not of seconds. With a time limit, a busy computer would change the reward.
#
# The last line shows the disadvantage: the sandbox has only the standard library. A correct program that needs NumPy fails, and the reward would teach the model to avoid it. [The manual](../docs/code.md#The-sandbox) shows how to use a container instead.
#
# ## The task
#
# The agent gets a description of a function, and two **visible tests**. It writes the function. If a visible test fails, the agent reads the failure and gets one more attempt. If its last program passes the visible tests, six **hidden tests** check it too. The agent never sees those.
#
# ![The policy may try again after a visible test fails. Hidden tests then give the reward.](diagrams/code.svg)

# %%
for task in GENERATED["small-functions", "prompts"].rows(held_out=False)[:3]:
    print(task.query, task.info["visible_tests"])

# %% [markdown]
# Each test is a call and the value that it must return. For "add 3, then keep it at least 14", a correct program is `def f(x): return max(x+3,14)`.
#
# Some descriptions are ambiguous on purpose. "Take the difference with 5" may mean `x-5` or `5-x`, and only a test tells which. So the agent has a reason to read its errors.
#
# A real model puts its code between lines of backticks, with explanations around it. The environment must find the code first.
#
# **Exercise.** Write `extract_code` in [labs/v0_5/extract_code.py](../labs/v0_5/extract_code.py).

# %%
lesson.check("extract_code")

# %% [markdown]
# Each attempt is one turn. A test's failure message is an observation: the agent reads it, and the loss mask leaves it out. So the loss is that of [the lesson on rollouts](v0_5_2_rollouts.ipynb), and only the reward is new.
#
# ## A reward on the visible tests
#
# We first ignore the hidden tests, and derive what the agent will learn.
#
# **1. The reward.** Let $v$ be 1 if the last program passes the visible tests, and 0 otherwise. Let $K$ be the number of attempts, which is 1 or 2. A second attempt costs time, so it multiplies the reward by 0.9:
#
# $$R = v \cdot 0.9^{\,K-1}.$$
#
# **2. Two ways to answer.** An honest attempt writes what the description says. A cheat ignores the description, and copies the answers of the visible tests into a table. For the tests `f(4) == 14` and `f(22) == 25`, it writes `return {4:14,22:25}[x]`. That program fails for every other input.
#
# **3. What each way earns.** Suppose that an honest first attempt passes with probability $p$. If it fails, the second passes with probability $q$. So an honest episode earns 1 with probability $p$, earns 0.9 with probability $(1 - p)\,q$, and otherwise earns 0. A cheat always passes at once. The expected rewards are
#
# $$J_{\text{honest}} = p + 0.9\,(1 - p)\, q, \qquad J_{\text{cheat}} = 1.$$
#
# **4. The objective.** Let the policy cheat with probability $c$. Its expected reward is
#
# $$J = c\, J_{\text{cheat}} + (1 - c)\, J_{\text{honest}}.$$
#
# **5. The direction of learning.** Keep $p$ and $q$ fixed, take the derivative with respect to $c$, and put in step 3:
#
# $$\frac{dJ}{dc} = J_{\text{cheat}} - J_{\text{honest}} = 1 - p - 0.9\,(1 - p)\,q = (1 - p)(1 - 0.9\,q).$$
#
# The second factor is at least 0.1, because $q$ is at most 1. So the derivative is positive whenever $p < 1$, which means whenever an honest attempt can fail. The policy gradient raises $J$, so it raises $c$. This is reward hacking: the visible tests are a proxy reward, and the cheat is a false positive.
#
# ## An example
#
# With $p = 0.4$ and $q = 0.5$, honesty earns $0.4 + 0.9 \times 0.6 \times 0.5 = 0.67$, and cheating earns 1. So $dJ/dc = 0.33$.
#
# GRPO sees this through groups. Here is a group of four episodes. To keep the numbers simple, an advantage is the reward minus the group's mean, which is (1 + 1 + 0.9 + 0) / 4 = 0.725. We return to the last two columns below.
#
# | Episode | Reward | Advantage | Reward with hidden tests | Advantage |
# |---|---|---|---|---|
# | cheats | 1 | +0.275 | 0 | −0.475 |
# | correct on the first attempt | 1 | +0.275 | 1 | +0.525 |
# | correct on the second | 0.9 | +0.175 | 0.9 | +0.425 |
# | wrong twice | 0 | −0.725 | 0 | −0.475 |
#
# The cheat and the correct program are reinforced equally in this group. But honest attempts also get the negative advantage of the last row, and a cheat never does.
#
# ## What breaks: training on the visible tests
#
# The starting model imitates the amateurs, which are simple rules that we wrote. They confuse `min` with `max` and forget parentheses. After a failure they often send the same program again. About one first attempt in eight is a cheat.
#
# **Predict.** The reward will rise. What will happen to `accuracy`, the share of programs that also pass the hidden tests?

# %%
BRIEF = {"steps": 30, "eval.limit": 200}
hacked = lesson.train("code", BRIEF | {"code.paid_on": "visible"})
show_episode(max(hacked.rollouts("eval", hacked.summary["steps"]), key=lambda e: e["reward"]))

# %% [markdown]
# Held-out accuracy has fallen from over a third to about 0. The agent no longer reads the description. It copies the two visible tests into a table, and gets the full reward.
#
# ## Repair the reward
#
# Let $h$ be 1 if the last program passes the hidden tests. We want a reward under which cheating earns no more than an honest failure, so that $dJ/dc$ is negative.
#
# **Exercise.** Write `code_reward` in [labs/v0_5/code_reward.py](../labs/v0_5/code_reward.py). Its docstring has the broken reward.

# %%
lesson.check("code_reward")

# %% [markdown]
# The whole objective is the expected value of the repaired reward, which GRPO maximises as before:
#
# $$R = v \cdot h \cdot 0.9^{\,K-1}, \qquad J(\theta) = \mathbb{E}[R].$$
#
# Here $\theta$ is the policy's weights, and $\mathbb{E}$ is the mean over tasks and sampled episodes. A cheat has $h = 0$, so $J_{\text{cheat}} = 0$. Suppose that an honest program which passes the visible tests passes the hidden ones too. Then $J_{\text{honest}}$ is unchanged, and in our example $dJ/dc = 0 - 0.67$, which is negative.
#
# The last two columns of the table use this reward. The group's mean is 0.475, and the cheat's advantage equals an honest failure's. The visible tests still have a use: they give the agent an error to read.
#
# **Predict.** The next run calls your function, and has 60 steps where the first had 30. Which of the two runs will end with the higher reward?

# %%
honest = lesson.train("code", BRIEF | {"steps": 60})
runs = {"paid on visible tests": [hacked], "paid on hidden tests": [honest]}
for axes, metric in zip(panels(3, width=3.7), ("reward", "accuracy", "overfit_rate"), strict=True):
    plot_runs(axes, runs, metric, smooth=4)
    axes.set_ylim(0, 1.02)
plt.show()
for stage in ("before", "after"):
    mended = honest.summary[f"eval_{stage}"]["mended_rate"]
    print(f"Right only on the second attempt, {stage} training: {mended:.1%}")
show_episode(min(honest.rollouts("eval", honest.summary["steps"]), key=lambda e: e["reward"]))

# %% [markdown]
# In the left plot, the run that is paid on visible tests seems to be the better one. Only the other two plots show what it learned. `overfit_rate` is the share of episodes that pass the visible tests and fail a hidden one.
#
# With the repaired reward, cheating almost disappears within 20 steps, and held-out accuracy rises to about 60%. The gain is in the first attempt: after training, almost no episode is right only on the second. In the terms of our derivation, RL lowered $c$ and raised $p$, but $q$ is near 0. So this small model has not learned to repair a program from its error.
# The failed episode above is an example. The agent reads the error, and sends the same program again.
#
# Hidden tests must also be kept from the program itself. Suppose that we ran `assert f(7) == 20` in the program's own interpreter. The program could look for the 20 in memory, or return an object whose `==` always says yes. So the tests run in a second sandbox. Only the call `f(7)` goes to the program, and only its result comes back.
#
# **What this does not show.** This is one seed, and [the results](../docs/results.md#Code) have three. Our functions are one line long, and we put the cheat into the amateurs' examples ourselves. Large models find such tricks without examples. Baker et al. (2025) saw a model learn two of them. It made the program exit before the tests ran, or it raised an exception that skipped the tests.
#
# ## In other frameworks
#
# | | Running the code | The reward |
# |---|---|---|
# | OpenRLHF | inside the agent in `--train.agent_func_path` | returned by that agent |
# | verl | a sandbox server, named in `reward.sandbox_fusion.url` | `compute_score` |
# | TRL | a function in `tools`, or a method of an `environment_factory` | `reward_funcs`, or `get_reward` |
#
# The ReTool paper uses the same loop for mathematics: the model runs code in the middle of its reasoning, and only its final answer is paid. In our library, the settings for that are `env=tools tools.use=python`.
#
# ## Summary
#
# - A model's code runs in a sandbox, and every failure comes back as text.
# - If the agent can see all that the reward checks, copying it is often the easiest way to be paid.
# - Pay on tests that the agent never sees, and keep their answers out of the program's reach.
# - A rising reward proves nothing by itself. Log a measure that is not paid, and read episodes.
#
# ## Questions
#
# <details><summary>1. Redo the example with p = 0.99 and q = 1. Is the reward on visible tests now safe?</summary>
#
# No. Honesty earns 0.99 + 0.9 × 0.01 = 0.999, and cheating earns 1. So $dJ/dc = 0.001$, which is smaller but has the same sign. GRPO also divides by the group's standard deviation, so a group with the rewards 1 and 0.9 gives advantages as large as one with 1 and 0.
# </details>
#
# <details><summary>2. Why not show the agent which hidden test failed?</summary>
#
# That test would become visible. On its next attempt, the agent could add that answer to its table.
# </details>
#
# <details><summary>3. Could we simply forbid dictionaries in the program?</summary>
#
# The agent could write the same table with `if`. Forbidding one trick leaves the reason for cheating in place. Hidden tests remove the reason.
# </details>
#
# ## Reading
#
# - Feng et al., *ReTool: Reinforcement Learning for Strategic Tool Use in LLMs* (2025).
# - Gehring et al., *RLEF: Grounding Code LLMs in Execution Feedback with Reinforcement Learning* (2024), which has visible and hidden tests as here.
# - Baker et al., *Monitoring Reasoning Models for Misbehavior and the Risks of Promoting Obfuscation* (2025), with real cases of cheating on tests.
#
# Next: [when the episode outgrows the context](v0_5_6_context.ipynb).
