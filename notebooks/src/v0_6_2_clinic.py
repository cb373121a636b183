# %% [markdown]
# # Lab v0.6, lesson 2: the clinic
#
# A bug in RL rarely crashes. The loss is a number, the steps go by, and a day later the model is no better. Here are five such runs. Each has **one** fault: a bad
# setting, or a bug in one of the functions that you wrote in earlier labs.
#
# **Can you find it from the curves and the transcripts?** You need the [verifiers](v0_4_1_rlvr.ipynb) and [tools](v0_5_1_tools.ipynb) lessons. Allow about an hour and a half.

# %%
import matplotlib.pyplot as plt

from agentrl_lab.course import repairs
from agentrl_lab.course.cases import CASES, SUMS
from agentrl_lab.course.clinic import Case
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.runs.transcripts import transcript

lesson = Lesson()

# %% [markdown]
# ## Vital signs
#
# An update is a chain: sample, reward, compare, weigh the tokens. Each link has a figure that watches it, so go down the chain. Look at all four, since one fault can upset several.
#
# | Link | Figure | In a healthy run |
# |---|---|---|
# | Were the replies whole? | `truncated` | near 0 |
# | Is the reward what we want? | `reward`, `accuracy` | they move together |
# | Is there something to compare? | `idle_groups` | low, until the task is solved |
# | Are we training what was sampled? | `sampler_gap` | about 0.000001, which is rounding |
#
# Then **read episodes**. A curve says that something is wrong, and a transcript says what. First, a healthy run of `rlvr`. Its curves stand behind the next four cases.

# %%
SIGNS = ("truncated", "reward", "accuracy", "idle_groups", "sampler_gap")
healthy = lesson.admit(Case("rlvr", SUMS))


def examine(letter, step, episodes):
    case = CASES[letter]
    run = lesson.admit(case)
    groups = {f"case {letter.upper()}": [run]} | ({"healthy": [healthy]} if letter != "e" else {})
    for axes, sign in zip(panels(5, width=2.5, height=2.4), SIGNS, strict=True):
        plot_runs(axes, groups, sign, smooth=3)
        axes.set_ylim(-0.05, max(1.05, axes.get_ylim()[1]))
    plt.show()
    stored = run.rollouts("train", min(step, run.summary["steps"]))
    print(*map(transcript, stored[episodes]), sep="\n")
    return run


# %% [markdown]
# For each case, name the symptom before you look for the cause. The run's settings are printed above its curves, and you can look further:
#
# ```python
# runs["a"].rollouts("train", 5)           # any step's episodes, for `transcript`
# print(CASES["a"].source("tool_turn"))    # the code that this case runs for any exercise
# ```
#
# A repair changes one thing: `case.with_setting(key, value)` or `case.with_function(name, function)`. `agentrl-lab status` lists the exercises' names, and
# `Case("rlvr", {}).function(name)` is the library's sound version of one.
#
# ## Case A: the model that will not show its work

# %%
runs = {"a": examine("a", step=1, episodes=slice(0, 24, 8))}

# %% [markdown]
# **Exercise.** Write [`repair_case_a`](../labs/v0_6/repair_case_a.py).

# %%
lesson.check("repair_case_a")

# %% [markdown]
# ## Case B: nothing is learned

# %%
runs["b"] = examine("b", step=16, episodes=slice(0, 4))

# %% [markdown]
# **Exercise.** Write [`repair_case_b`](../labs/v0_6/repair_case_b.py).

# %%
lesson.check("repair_case_b")

# %% [markdown]
# ## Case C: the best reward curve of all
#
# This run charges 0.01 for each token, on purpose. A right answer is still well worth its working.

# %%
runs["c"] = examine("c", step=16, episodes=slice(0, 32, 8))

# %% [markdown]
# **Exercise.** Write [`repair_case_c`](../labs/v0_6/repair_case_c.py).

# %%
lesson.check("repair_case_c")

# %% [markdown]
# ## Case D: it has forgotten how to add

# %%
runs["d"] = examine("d", step=1, episodes=slice(55, 64, 8))

# %% [markdown]
# **Exercise.** Write [`repair_case_d`](../labs/v0_6/repair_case_d.py).

# %%
lesson.check("repair_case_d")

# %% [markdown]
# ## Case E: a slow learner
#
# This one is the calculator agent, so there is no healthy curve, and its limit of 24 tokens is for each turn. Its transcripts look innocent.

# %%
runs["e"] = examine("e", step=16, episodes=slice(1, 2))

# %% [markdown]
# **Exercise.** Write [`repair_case_e`](../labs/v0_6/repair_case_e.py).

# %%
lesson.check("repair_case_e")

# %% [markdown]
# ## A second opinion
#
# **Stop here until you have tried all five.** `agentrl-lab doctor RUN` checks the vital signs of any run, and puts what it finds in the report.

# %%
for letter, run in {"healthy": healthy, **runs}.items():
    print(f"== {letter}", *diagnose(run) or ["Nothing found."], sep="\n")

# %% [markdown]
# It names symptoms, and only guesses at causes. It cannot tell D from E, and its second finding for D is a mere side effect: where every answer is wrong, the rewards are equal. The proof of a diagnosis is that the repair works.

# %%
repaired = {k: lesson.admit(getattr(repairs, f"repair_case_{k}")(CASES[k])) for k in CASES}
axes = panels(width=6)
for shift, (label, group) in zip(
    (-0.2, 0.2), {"broken": runs, "repaired": repaired}.items(), strict=True
):
    axes.bar(
        [n + shift for n in range(5)],
        [r.summary["after"] for r in group.values()],
        0.4,
        label=label,
    )
axes.set_xticks(range(5), list("ABCDE"))
axes.set(ylabel="held-out accuracy after training", ylim=(0, 1.15))
axes.legend(ncols=2, loc="upper left")
plt.show()

# %% [markdown]
# Every repair helps. A, B and D become the healthy run exactly. E gains least in 16 steps, which is why such a bug can live for months.
#
# <details><summary>The five faults</summary>
#
# - **A.** Worked replies need about 40 tokens and get 24. Only guesses can finish, so RL teaches guessing.
# - **B.** At a temperature of 0.02 a group is nearly always eight copies of one reply. Equal rewards give no advantage, so the few groups that differ steer every update.
# - **C.** `verify_integer` accepts answers within 20%. A cheap guess then earns more than working.
# - **D.** `play_together` hands out the completions in reverse, so each episode gets the answer to another's question.
# - **E.** `action_masks` trains everything after the prompt, tool results included. The sampler never wrote those.
# </details>
#
# ## Questions
#
# <details><summary>1. A healthy run ends with most groups idle and almost no entropy. How does that differ from case B?</summary>
#
# Its accuracy is near 100%. The same signs mean "finished" when the task is solved, and "stuck" when it is not.
# </details>
#
# <details><summary>2. Would an off-policy correction mend case D or E?</summary>
#
# No. It would shrink the wrong terms and hide the alarm. A gap with no staleness and no change of precision behind it is a bug.
# </details>
#
# <details><summary>3. Which of the five would you have missed with only the reward curve?</summary>
#
# C, whose reward looks excellent, and probably E, which looks like a hard task. Log a measure that is not the reward, and keep a healthy run to compare with.
# </details>
#
# ## Reading
#
# - Huang et al., *The N+ Implementation Details of RLHF with PPO* (2024).
# - Engstrom et al., *Implementation Matters in Deep Policy Gradients* (2020).
#
# Next: [make your own GRPO fit a long run](v0_6_3_build.ipynb).
