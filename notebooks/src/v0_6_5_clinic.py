# %% [markdown]
# # Lab v0.6, lesson 5: the clinic
#
# A bug in RL rarely stops the program. The loss is still a number, the steps continue, and a day later the model is no better. An agent's run has many parts in which such a bug can be: the sampler, the tools, the reward and the masks.
#
# This lesson teaches a method for finding the faulty part. You then use it on five broken runs. Each has exactly one fault. It is either a bad setting, or a bug in one of the functions that you wrote in earlier labs.
#
# **Can you find the fault from the curves and the transcripts?** You need [verifiers](v0_4_1_rlvr.ipynb), [reward hacking](v0_4_2_reward_hacking.ipynb), [rollouts](v0_5_2_rollouts.ipynb) and [asynchronous sampling](v0_6_1_scale.ipynb). Allow about two hours.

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
# ## The idea
#
# In supervised learning, a falling loss shows progress. In RL it does not. A group's advantages add up to 0, so the policy loss does not say whether the policy is good or bad. The data also changes in every step. We need other figures, which here means numbers that the trainer logs.
#
# A training step has four stages. It samples episodes, gives them rewards, compares the rewards within each group, and updates on the tokens. Each stage assumes that the earlier ones worked, and each has a logged figure that tests it. We therefore ask four questions, in the order of the stages.
#
# ![A decision diagram. Ask in turn whether truncated is near 0, whether reward and accuracy agree, whether enough groups are useful, and whether sampler_gap is near 0. Each no leads to something to inspect. Then form a hypothesis, change one thing and run again.](diagrams/clinic_decisions.svg)
#
# A figure with an unusual value is a *symptom*. It tells you where to look, but it does not name the cause. One fault can also produce several symptoms. Answer all four questions before you decide, even if an early answer is no.
#
# ## What each figure means
#
# Every figure below is computed once in each step, from that step's episodes.
#
# **1. Were the replies complete?** A reply normally ends with the model's end token. The figure `truncated` is the share of episodes in which a reply reached the token limit first. In a healthy run it is near 0. If it is not, the reward is judging unfinished text. Read those replies, and ask whether they were making progress, repeating themselves, or continuing after the answer. These three have different causes.
#
# **2. Does the reward pay for what we want?** The figure `reward` is the mean of what training maximises. The figure `accuracy` is the share of right final answers, from a separate check.
#
# They need not be equal, because a reward may have other parts, such as a cost for length. But they should rise and fall together, and the known parts should explain the distance between them. If they do not, take a few episodes, and compute their rewards by hand.
#
# Both figures describe training episodes. Also read the held-out accuracy before and after the run, which is printed above its curves.
#
# **3. Is there something to compare?** The figure `idle_groups` is the share of groups whose advantages are all 0, which happens when their rewards are all equal.
#
# We can say what to expect. If a prompt is solved with the probability $p$, its group of $n$ is idle with [the probability](v0_6_4_dynamic_sampling.ipynb) $p^n + (1-p)^n$. For $p = 0.5$ and $n = 8$, that is under 1%. Prompts differ in difficulty, so a real run has more. A high value is normal when the accuracy is near 100%. Otherwise, read one whole group, and ask why its rewards are equal. The replies may all be wrong, they may be too similar, or the reward may fail to tell them apart.
#
# **4. Do we train on what was sampled?** The sampler records the log-probability of each token that it writes. Call its policy $\mu$. Before the update, the trainer computes the same numbers again from the stored episode, with its policy $\pi_{\text{old}}$. The figure `sampler_gap` is their mean distance over the $N$ tokens that are trained:
#
# $$\text{sampler gap} = \frac{1}{N} \sum_{i,t} \big\lvert \log \pi_{\text{old}}(a_{i,t} \mid s_{i,t}) - \log \mu(a_{i,t} \mid s_{i,t}) \big\rvert.$$
#
# Here $a_{i,t}$ is a token, and $s_{i,t}$ is the text before it. We take absolute values so that errors in the two directions cannot cancel. A gap of 0.7 means that the two probabilities of a token typically differ by a factor of $e^{0.7} \approx 2$.
#
# The same weights, given the same text, must give the same probability. The gap should therefore be only rounding: about 0.000001 here, and about 0.01 with 16-bit numbers. Stale weights raise it too. If neither explains it, the two sides disagree about a token, its context or the temperature. Then follow one episode from the sampler to the loss.
#
# If the loss has no other term, such as a KL penalty, the trainer skips episodes whose advantage is 0, so a step in which every group is idle logs no gap.
#
# **Further figures.** The five cases need only the figures above. For your own runs, these help when all four answers are yes.
#
# | Figure | How it is computed | What to look for |
# |---|---|---|
# | `length` | the mean number of tokens that the model wrote in an episode | a sudden change, which means a new behaviour |
# | `surprise` | the mean of $-\log \mu$ over the sampled tokens, which estimates the entropy | a fall to nearly 0 before the task is solved |
# | `kl` | $\log \mu - \log \pi_{\text{ref}}$, summed over an episode, if the run has a reference model | fast growth while the text gets worse |
# | `grad_norm` | the length of the gradient, before it is clipped | values that are 0, or suddenly very large |
#
# ## An example
#
# This run is not one of the five cases. One of its steps has two groups of four episodes.
#
# | Group | Final answers | Truth | Cut off | Rewards |
# |---|---|---|---|---|
# | 1 | 12, 12, 11, 14 | 12 | none | 0, 0, 0, 0 |
# | 2 | 20, 19, 20, 20 | 20 | none | 0, 0, 0, 0 |
#
# No reply was cut off, so `truncated` is 0. Five answers are right, so `accuracy` is 0.625, but `reward` is 0. Both groups are idle, so `idle_groups` is 1. No token is trained, so there is no gap.
#
# There are two symptoms, at questions 2 and 3. A reward that is always 0 explains the idle groups. But idle groups do not explain why right answers earn nothing. The reward is the stage to inspect, and larger groups would not help.
#
# Our hypothesis is that the reward rejects right answers. We test it with one call of the reward function on a right reply. Suppose that we find that it compares the number `12` with the text `"12"`. We repair that, and predict the new figures: `reward` is 0.625, and `idle_groups` is 0. Then we run again, and check.
#
# ## The whole method
#
# 1. Keep a healthy run to compare with.
# 2. Answer the four questions, and write down each symptom. Note whether it is there from the first step, or grows during training.
# 3. Read episodes. A curve says that something is wrong, and a transcript often says what.
# 4. Choose one cause that explains *all* the symptoms. Predict what a repair will change.
# 5. Change one thing, and run again with the same seed. Check the held-out accuracy too, since a change can hide a symptom and leave the fault.
#
# ## A healthy run
#
# We start with a healthy run of `rlvr`, which trains on sums. Its curves are drawn beside those of the next four cases. A `Case` describes a run: a recipe, its settings (here `SUMS`), and any functions that replace the library's. `lesson.admit` trains a case. The function `examine` calls it, plots five figures, and prints some episodes.
#
# **Predict.** As the healthy run's accuracy rises, will `idle_groups` rise or fall?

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
# The healthy run is the orange curve in the plots of cases A to D. Its `idle_groups` rises a little, because in more groups every reply is right. The reward equals the accuracy, and both rise. `truncated` and `sampler_gap` stay at 0.
#
# For each case, name the symptoms before you look for the cause. The run's settings are printed above its curves, and you can look further:
#
# ```python
# runs["a"].rollouts("train", 5)               # any step's episodes, for `transcript`
# print(CASES["a"].source("token_log_probs"))  # the code that this case runs for an exercise
# ```
#
# To choose which code to read, start from the stage with the symptom. Sampling uses `play_together`. The reward `strict_integer` uses `verify_integer` and `formatted_answer`. The comparison uses `group_norm_advantages`. The update uses `action_masks`, `token_log_probs` and `clipped_policy_loss`.
#
# A repair is a function that takes a case, and returns it with one change. That is either `case.with_setting(key, value)` or `case.with_function(name, function)`. The command `agentrl-lab status` lists the exercises' names, and
# `Case("rlvr", {}).function(name)` is the library's correct version of one. Do not open the library's files `cases.py` and `repairs.py`, which hold the answers.
#
# ## Case A: little improvement
#
# This run ends far below the healthy one. The transcripts are from its first step.
#
# **Predict.** Which of the four questions is the first to get the answer no? Write down what your repair will do to each curve, here and in every later case.

# %%
runs = {"a": examine("a", step=1, episodes=slice(0, 24, 8))}

# %% [markdown]
# **Exercise.** Write `repair_case_a` in [labs/v0_6/repair_case_a.py](../labs/v0_6/repair_case_a.py).

# %%
lesson.check("repair_case_a")

# %% [markdown]
# ## Case B: nothing is learned
#
# This run starts with the same held-out accuracy as the healthy one, and ends no better. The transcripts are from its last step.

# %%
runs["b"] = examine("b", step=16, episodes=slice(0, 4))

# %% [markdown]
# **Exercise.** Write `repair_case_b` in [labs/v0_6/repair_case_b.py](../labs/v0_6/repair_case_b.py).

# %%
lesson.check("repair_case_b")

# %% [markdown]
# ## Case C: a high reward and a poor result
#
# This run charges 0.01 for each token. That cost is intended, and is not the fault: a chain of thought gains more in accuracy than its tokens cost. The transcripts are from the last step.

# %%
runs["c"] = examine("c", step=16, episodes=slice(0, 32, 8))

# %% [markdown]
# **Exercise.** Write `repair_case_c` in [labs/v0_6/repair_case_c.py](../labs/v0_6/repair_case_c.py).

# %%
lesson.check("repair_case_c")

# %% [markdown]
# ## Case D: wrong from the first step
#
# This run starts from the same weights as the healthy one. The transcripts are from its first step, before any update.

# %%
runs["d"] = examine("d", step=1, episodes=slice(55, 64, 8))

# %% [markdown]
# **Exercise.** Write `repair_case_d` in [labs/v0_6/repair_case_d.py](../labs/v0_6/repair_case_d.py).

# %%
lesson.check("repair_case_d")

# %% [markdown]
# ## Case E: slow learning
#
# This run trains the calculator agent, so the healthy curves for sums do not apply. Its limit of 24 tokens is for each turn, and is enough for a turn. The transcript is from the last step.

# %%
runs["e"] = examine("e", step=16, episodes=slice(1, 2))

# %% [markdown]
# **Exercise.** Write `repair_case_e` in [labs/v0_6/repair_case_e.py](../labs/v0_6/repair_case_e.py).

# %%
lesson.check("repair_case_e")

# %% [markdown]
# ## An automatic diagnosis
#
# Stop here until you have tried all five cases, because the rest of the lesson gives away answers.
#
# The command `agentrl-lab doctor RUN` applies fixed thresholds to the figures of any run. For example, it reports a `sampler_gap` above 0.05 in a run with no off-policy correction, such as TIS. Its findings are also in each run's report.
#
# **Predict.** It reads the figures, and no transcripts. Which two cases will it be unable to tell apart?

# %%
for letter, run in {"healthy": healthy, **runs}.items():
    print(f"== {letter}", *diagnose(run) or ["Nothing found."], sep="\n")

# %% [markdown]
# The doctor names symptoms, and only guesses at causes. It reports the same symptom for D and E, although their faults differ. Its second finding for D is only a consequence of D's fault: where every answer is wrong, the rewards are equal. Following the advice for that finding would not help.
#
# The test of a diagnosis is that the repair works, so we now train all five repaired cases.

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
# Every repair helps. A, B and D become exactly the healthy run. E gains least in 16 steps. A fault of that kind is easy to miss, because the broken run still improves a little.
#
# **What this does not show.** Each case has one fault, and one seed. A real run may have several faults, or none: the task may be too hard, or the learning rate wrong. With 100 held-out questions, a score may be off by 10 points, so confirm a small gain with more seeds.
#
# <details><summary>The five faults</summary>
#
# - **A.** The symptom is `truncated`. A reply with a chain of thought often needs about 40 tokens, and the limit is 24. Most replies that can finish are guesses, so RL teaches guessing, and `truncated` falls although the fault remains. Evaluation has the same limit, so the score is already low before training.
# - **B.** The symptom is `idle_groups`. At a temperature of 0.02, a group is nearly always eight copies of one reply. Equal rewards give no advantage, so the few groups that differ decide every update. In this run, those updates make the replies worse. In the last steps every group is idle, so the curve of `sampler_gap` ends early.
# - **C.** The reward is high while the accuracy falls. `verify_integer` accepts answers within 20% of the truth. A short guess then earns more than a chain of thought.
# - **D.** The symptoms are a reward near 0, many idle groups and a large `sampler_gap`. `play_together` returns the completions in reverse order, so each episode gets the answer to another episode's question. That answer is almost always wrong, and the trainer computes its log-probabilities after the wrong prompt.
# - **E.** The symptom is `sampler_gap` again, but the transcripts are correct. `action_masks` trains everything after the prompt, including the tools' results. The sampler never wrote those tokens, so their recorded log-probabilities are only a placeholder of 0.
# </details>
#
# ## Summary
#
# - The policy loss does not show whether an RL run is healthy.
# - Check the stages in order: complete replies, a reward that agrees with the accuracy, groups whose rewards differ, and a trainer that agrees with the sampler.
# - A figure shows a symptom. Read episodes to find a cause that explains all the symptoms.
# - Change one thing at a time, and confirm the repair on held-out tasks.
#
# ## Questions
#
# <details><summary>1. Redo the example. Group 1 now has the rewards 1, 1, 0, 0. Group 2 has four answers of 20, each with the reward 1. What are the figures?</summary>
#
# `truncated` is 0. `reward` and `accuracy` are both 0.75. One of the two groups is idle, so `idle_groups` is 0.5. That group is idle because it is solved, so nothing here suggests a fault.
# </details>
#
# <details><summary>2. The sampler recorded the log-probabilities −0.1, −2.0 and −0.5. The trainer computes −1.1, −1.0 and −0.5. What is the gap?</summary>
#
# It is 0.667. Without the absolute values it would be 0, and would hide the fault.
# </details>
#
# <details><summary>3. A healthy run ends with most groups idle and almost no entropy. How does that differ from case B?</summary>
#
# Its accuracy is near 100%. The same figures mean that training has finished when the task is solved, and that it has stopped too early when the task is not.
# </details>
#
# <details><summary>4. Would an off-policy correction repair case D or E?</summary>
#
# No. It would make the wrong terms smaller, and the fault harder to notice. A gap that has no staleness and no change of precision to explain it is a bug.
# </details>
#
# <details><summary>5. Which of the five would you have missed with only the reward curve?</summary>
#
# C, whose reward looks excellent, and probably E, which looks like a hard task. Log a measure that is not the reward, and keep a healthy run to compare with.
# </details>
#
# ## Reading
#
# - Huang et al., *The N+ Implementation Details of RLHF with PPO* (2024).
# - Engstrom et al., *Implementation Matters in Deep Policy Gradients* (2020).
#
# Next: [your GRPO for a long run](v0_6_6_build.ipynb).
