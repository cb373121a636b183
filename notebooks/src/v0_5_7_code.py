# %% [markdown]
# # Lab v0.5, lesson 7: an agent that writes code
#
# We asked for a function, showed two tests, and paid the agent for passing them. Its reward rose to almost 1. This is what it had learned to write:
#
# ```python
# def f(x): return {2:16,12:6}[x]
# ```
#
# Code seems to be the ideal task for RL, because a test can check it. But passing the tests is not the same as being correct, and running a model's program is dangerous.
#
# **What must a reward for code check, so that the agent learns to program and not to cheat?** You need [reward hacking](v0_4_2_reward_hacking.ipynb), [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour.

# %%
from functools import cache, partial

import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.displays import show_episode
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.envs.code import CodeEnv, CodeSettings
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.rollout.trajectory import as_records
from agentrl_lab.tools.sandbox import run_python

lesson = Lesson()

# %% [markdown]
# ## Never run a model's code directly
#
# In training, the model samples thousands of programs, and nobody reads them. Some will loop for ever or fill the memory. A large model may also delete files, or look for the tests' answers, if that raises its reward.
# Its code must never reach Python's `exec`. It runs in a **sandbox**: a place with limits on time and memory, and with no access to your files or the network.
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
functions = GENERATED["small-functions", "prompts"]
tasks = functions.rows(held_out=False)
for task in tasks[:3]:
    print(task.query, task.info["visible_tests"])

# %% [markdown]
# Each test is a call and the value that it must return. For "add 3, then keep it at least 14", a correct program is `def f(x): return max(x+3,14)`.
#
# Some descriptions are ambiguous on purpose. "Take the difference with 5" may mean `x-5` or `5-x`, and only a test tells which. That gives the agent a reason to read its errors.
#
# A real model puts its code between lines of backticks, with explanations around it. The environment must find the code first.
#
# **Exercise.** Write `extract_code` in [labs/v0_5/extract_code.py](../labs/v0_5/extract_code.py).

# %%
lesson.check("extract_code")

# %% [markdown]
# Each attempt is one turn, and a test's failure is an observation. The loss is that of [lesson 2](v0_5_2_rollouts.ipynb), and only the reward is new.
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
# **3. What each way earns.** Suppose that an honest first attempt passes with probability $p$. If it fails, the second passes with probability $q$. An honest episode earns 1 with probability $p$, earns 0.9 with probability $(1 - p)\,q$, and otherwise earns 0. A cheat always passes at once. The expected rewards are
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
# The second factor is at least 0.1, because $q$ is at most 1. The derivative is therefore positive whenever $p < 1$, which means whenever an honest attempt can fail. The policy gradient raises $J$, so it raises $c$. This is reward hacking: the visible tests are a proxy reward, and the cheat is a false positive.
#
# ## An example
#
# With $p = 0.4$ and $q = 0.5$, honesty earns $0.4 + 0.9 \times 0.6 \times 0.5 = 0.67$, and cheating earns 1, so $dJ/dc = 0.33$.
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
# `tiny-agent` imitates [amateurs](v0_5_4_credit.ipynb) who confuse `min` with `max` and forget parentheses. After a failure they often send the same program again. We planted the cheat too: it is one in eight of their first attempts.
#
# **Predict.** The reward will rise. What will happen to `accuracy`, the share of programs that also pass the hidden tests?


# %%
@cache  # a group often writes one program many times
def first_failure(suite, program, tests):
    return suite.first_failure(program, tests)


def make_trainer(seed, paid_on="hidden"):
    policy = load_policy("tiny-agent", "cpu")
    settings = CodeSettings(attempts=2, retry_factor=0.9, paid_on=paid_on)
    make_env = partial(CodeEnv, settings=settings, test=first_failure)
    rollouts = Rollouts(tasks, make_env, max_new_tokens=32, seed=seed)
    return RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), lr=2e-4))


def show_one(trial, choose):
    episodes = trial.trainer.rollouts.play_held_out(trial.trainer.policy, held_out[:20])
    show_episode(choose(as_records(episodes), key=lambda episode: episode["reward"]))


held_out = functions.rows(held_out=True)[: lesson.size(200, quick=2)]
experiment = Experiment(held_out, steps=lesson.size(30, quick=1), seeds=[0])
runs = {"RL, visible tests": experiment.train(partial(make_trainer, paid_on="visible"))}
print_figures(runs, "reward", "accuracy")
show_one(runs["RL, visible tests"][0], max)

# %% [markdown]
# Held-out accuracy is about 0. The agent no longer reads the description. It copies the two visible tests into a table, and gets the full reward.
#
# ## Repair the reward
#
# Let $h$ be 1 if the last program passes the hidden tests. We want a reward under which cheating earns no more than an honest failure, so that $dJ/dc$ is negative.
#
# **Exercise.** Write `code_turn` in [labs/v0_5/code_turn.py](../labs/v0_5/code_turn.py). It is the environment's whole move: what the agent is told, when it may try again, and what it is paid.

# %%
lesson.check("code_turn")

# %% [markdown]
# The repaired reward is $R = v \cdot h \cdot 0.9^{\,K-1}$. A cheat has $h = 0$, so $J_{\text{cheat}} = 0$. Suppose that an honest program which passes the visible tests passes the hidden ones too. Then $J_{\text{honest}}$ is unchanged, and in our example $dJ/dc = 0 - 0.67$, which is negative.
#
# The last two columns of the table use this reward. The group's mean is 0.475, and the cheat's advantage equals an honest failure's. The visible tests still have a use: they give the agent an error to read.
#
# **Predict.** Which of the two runs will end with the higher reward? And will this agent learn to repair a program from its error?

# %%
runs["RL, hidden tests"] = experiment.train(make_trainer)
plots = [
    ("reward", "reward in training", "The cheat earns more"),
    ("accuracy", "correct programs", "and solves nothing"),
    ("mended_rate", "correct only in attempt 2", "Neither learns to repair"),
]
for axes, (metric, ylabel, title) in zip(panels(3, width=3.7), plots, strict=True):
    plot_trials(axes, runs, metric, ylabel=ylabel, title=title, ylim=(0, 1.02))
plt.show()
show_one(runs["RL, hidden tests"][0], min)

# %%
print_figures(experiment.controls(make_trainer) | runs, "accuracy", "overfit_rate", "mended_rate")

# %% [markdown]
# The run that is paid on visible tests earns the higher reward, and solves nothing. `overfit_rate` is the share of programs that pass only the visible tests. All rows but the first are greedy. Under greedy decoding that share starts at 1%, the visible reward takes it to 99%, and the repaired reward keeps it at 1%. With the repaired reward, accuracy rises from the sampled start of 53% to 62%. The best bias stays below the sampled start, but rejection sampling does as well as RL, with 65%. What matters here is the reward, which both methods use.
#
# **The agent does not learn to repair a program.** `mended_rate` is the share of episodes that are right only in the second attempt. It is 14% for the sampled start, because a second sample is a second chance. It shows no lasting rise in training, and under greedy decoding it stays at about 1%. In the failed episode above, the agent reads the error and sends the same program again. The gain is in the first attempt. Gehring et al. (2024) do train repairs, with far larger models.
#
# Hidden tests must also be kept from the program itself. Suppose that we ran `assert f(7) == 20` in the program's own interpreter. The program could look for the 20 in memory, or return an object whose `==` always says yes. The tests therefore run in a second sandbox. Only the call `f(7)` goes to the program, and only its result comes back.
#
# **What this does not show.** This is one seed, and [the results](../docs/results.md#Code) have three. Our functions are one line long, and we planted the cheat. Large models find such tricks without examples. Baker et al. (2025) saw a model learn two of them. It made the program exit before the tests ran, or it raised an exception that skipped the tests.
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
# No. Honesty earns 0.99 + 0.9 × 0.01 = 0.999, and cheating earns 1. $dJ/dc$ is 0.001, which is smaller but has the same sign. GRPO also divides by the group's standard deviation, so a group with the rewards 1 and 0.9 gives advantages as large as one with 1 and 0.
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
# Next: [many agents, one reward](v0_5_8_werewolf.ipynb).
