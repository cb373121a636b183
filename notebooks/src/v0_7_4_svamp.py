# %% [markdown]
# # Lab v0.7, lesson 4: measuring a gain on public data
#
# We trained Granite by GRPO on word problems that other people wrote, and its accuracy rose by 49 percentage points. Then we graded the same replies in another way, and the gain was 15 points. On a second test set, that grading showed none.
#
# **How do we measure a gain so that others can trust it?** You need [GRPO](v0_3_5_grpo.ipynb) and [the tool agent that you built](v0_5_3_build.ipynb). There are no exercises. Allow about 45 minutes.
#
# The run takes too long for a lesson, so its figures and replies here are recorded. The last cell repeats it on request.

# %%
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.svamp import describe, study
from agentrl_lab.runs.statistics import paired_gain

lesson = Lesson()
results = json.loads((lesson.course.root / "labs/v0_7/recorded_svamp.json").read_text("utf-8"))

# %% [markdown]
# ## The run
#
# - The model is IBM's Granite 4.0 350M. It already knows how to call a tool.
# - The problems are 500 of SVAMP's 1,000 word problems (Patel, Bhattamishra and Goyal, 2021, MIT licence). We train on 293 and test on 207. This lesson quotes three of them.
# - The method is GRPO, with the calculator and the loss mask of your build. There are no demonstrations, unlike in the library's recipe `svamp`, which begins with SFT on demonstrations. Each of the 48 training steps samples 16 episodes for each of 8 problems, at a temperature of 1.3.
#
# The prompt tells the model to use the calculator, and then to reply with only the number. An episode earns 1 if it states the right answer in that form, and 0.75 if only its last number is right. It earns 0 if it never used the calculator.
#
# **Predict.** A group is idle when all its episodes earn the same reward, so that every advantage is 0. Will the share of idle groups rise or fall during training?

# %%
names = "lenient_accuracy", "idle_groups", "entropy"
for axes, name in zip(panels(3, width=3.6), names, strict=True):
    axes.plot(*results["curves"][name])
    axes.set(title="recorded", xlabel="training step", ylabel=name, ylim=(0, None))
plt.show()

# %% [markdown]
# The share of idle groups rises, from 1 group in 8 to about 3 in 4. The entropy falls almost to 0 within 15 steps. From then on, the 16 episodes of a problem are mostly the same, whether right or wrong.
# Most of the learning happens early, and the later steps have few groups to learn from.
#
# The left plot counts a right answer in any form. This accuracy rises too, but it cannot be our result. It is measured on the training problems. Each step also has only 8 problems, and some are harder than others, so the curve is noisy.
#
# ## The idea
#
# We give the same test problems to the model before training and after training. Both models decode greedily. Then we compare them, problem by problem.
#
# ![The problems are split by story. The model before training and the model after it answer the same test problems. One reader grades both, and the changes give a gain with an interval.](diagrams/svamp_measurement.svg)
#
# A score can rise for four reasons other than better problem solving. We need a check for each.
#
# | The false gain | The check |
# |---|---|
# | The test has near copies of the training problems. | Split the problems by story. |
# | The model has learned only the form of the answer. | Grade with a lenient reader too. |
# | The first measurement was unfair to the untrained model. | Give it enough tokens, and try a second prompt. |
# | The test problems happened to suit the trained model. | Give an interval with the gain. |
#
# ### Near copies
#
# **Leakage** means that information about the test problems gets into the training data. The model can then score well by remembering. SVAMP's authors made several problems from one story, by changing its question or its details. Two different problems can therefore be nearly the same.
#
# To prevent leakage, we first group the problems that share most of their words, or half of their rare words. We call each such group a story. Each story goes whole into the training set or whole into the test set.
#
# **Predict.** Suppose that we had split single problems at random, with 60% for training. What share of the test problems would have a problem of the same story in training? The cell tries this on the 207 problems whose stories are recorded.

# %%
stories, rng, shares = np.array(results["stories"]), np.random.default_rng(0), []
for _ in range(1000):
    training, test = np.split(rng.permutation(stories), [round(0.6 * len(stories))])
    shares.append(np.isin(test, training).mean())
sizes = np.unique(stories, return_counts=True)[1]
print(f"{len(stories)} problems from {len(sizes)} stories. The largest story has {sizes.max()}.")
print(
    f"With a random split, {np.mean(shares):.0%} of the test problems have their story in training."
)

# %% [markdown]
# About 95% of the test problems would have a problem of the same story in training. A search for exact duplicates would not find such near copies, because their texts differ.
#
# Our split cannot prevent another kind of leakage. SVAMP is public, so it may have been in the model's pretraining data. That is called **contamination**, and we cannot check for it. We also must not choose settings by their test scores, and this run's were not tuned on the test problems.
#
# ### The form of the answer
#
# A **reader** is the rule that finds the answer in a reply. Our strict reader wants a stated answer, such as `18` alone. An untrained model often writes a correct sentence, which that reader does not accept.
# As in [lesson 1](v0_7_1_real_grpo.ipynb), we also use a lenient reader. This one accepts a stated answer, the reply's last number, or the calculator's last result. Suppose that the truth is 18:
#
# | The calculator's last result | The final reply | Strict | Lenient |
# |---|---|---|---|
# | 18 | `18` | right | right |
# | 18 | `She has 18 apples.` | wrong | right |
# | 18 | `She has 18 apples in 3 bags.` | wrong | right |
# | 21 | `21` | wrong | wrong |
#
# The first three episodes did the same calculation. If training only turns the second kind into the first, the strict score rises and the lenient score does not.
#
# ### An unfair start
#
# A low first score makes any gain look larger. Both models therefore get 256 tokens for each turn, and 6 turns, which is enough for every reply to a SVAMP problem to finish. We also measure the untrained model with a second prompt, which lets it word its answer freely.
#
# ## The derivation
#
# The fourth check needs some statistics. Our test problems are a sample of all the problems of their kind. Another sample would give another gain. The true gain is the mean over all such problems, and we want to know how far our measurement may be from it.
#
# **1. The gain.** The change $d_i$ of problem $i$ is +1 if training mended it, −1 if training broke it, and otherwise 0. With $N$ problems, the **paired gain** is the mean change $\bar d$. It equals the accuracy after training minus the accuracy before.
#
# **2. Its spread.** We estimate the variance of one change as $s^2$. The variances of independent numbers add up, so their mean has the variance $s^2 / N$. The square root of that is the standard error, which you met with [bandits](v0_1_1_bandits.ipynb):
#
# $$s^2 = \frac{1}{N - 1} \sum_i (d_i - \bar d)^2, \qquad \text{SE} = \frac{s}{\sqrt N}.$$
#
# **3. The interval.** A mean of many independent numbers has nearly a normal distribution. It is within 1.96 standard errors of its true value in 95% of samples. We therefore report
#
# $$\bar d \pm t \cdot \text{SE}.$$
#
# This is a 95% **confidence interval**: in 95% of samples, a range that is computed in this way contains the true gain. The factor $t$ is a little above 1.96, because $s$ is only an estimate. It comes from a table called Student's t distribution, and is 1.97 for 207 problems.
# If the interval contains 0, the test has not shown a gain.
#
# **4. Problems that are not independent.** Training may mend all the problems of a story together. Those problems are then less evidence than as many unrelated ones. We therefore treat each of the $C$ stories as one independent unit, and repeat step 2 with each story's total distance from the mean, $S_c$:
#
# $$S_c = \sum_{i \text{ in story } c} (d_i - \bar d), \qquad \text{SE}_{\text{story}} = \frac{1}{N} \sqrt{\frac{C}{C - 1} \sum_c S_c^2}.$$
#
# This is a **clustered standard error**, and its $t$ is the table's value for $C$ units: 2.03 for our 36 stories. If every story has one problem, it equals the standard error of step 2. `paired_gain(before, after, clusters)` computes both.
#
# ## An example
#
# We use the real counts of the lenient reader.
#
# | | Wrong after | Right after |
# |---|---|---|
# | Wrong before | 65, with $d = 0$ | 41, with $d = +1$ |
# | Right before | 10, with $d = -1$ | 91, with $d = 0$ |
#
# 1. The gain is $\bar d = (41 - 10) / 207 = 0.150$.
# 2. The squared distances add up to $41 \times 0.850^2 + 10 \times 1.150^2 + 156 \times 0.150^2 = 46.4$. So $s^2 = 46.4 / 206 = 0.225$.
# 3. The standard error is $\sqrt{0.225 / 207} = 0.033$.
# 4. The interval is $0.150 \pm 1.97 \times 0.033$, which is 15.0 ± 6.5 points.
#
# Why compare problem by problem? From the two accuracies alone, treated as independent, the interval would be ± 9.5 points. Pairing removes the variation that comes from some problems being easy for both models, and others hard for both.
#
# ## The result
#
# The cell below computes these intervals for both readers. It also tests **transfer**, which is a gain on a task that the model was not trained on. For that we use 100 test problems of GSM8K (Cobbe et al., 2021). They are word problems too, but each takes several operations.
#
# **Predict.** On GSM8K, will the strict score rise? Will the lenient score?

# %%
before, after = (results["scores"][f"svamp/{stage}"]["lenient"] for stage in ("before", "after"))
changes = [new - old for old, new in zip(before, after, strict=True)]
print(f"{changes.count(1)} mended, {changes.count(-1)} broken, {changes.count(0)} unchanged\n")
print(describe(results))

# %% [markdown]
# Each line names the problems, the first measurement, and the reader. Read the line `svamp/before lenient` first. It is our example: accuracy rises from 48.8% to 63.8%. The interval by story is wider, ± 7.8 points, and it is still well above 0.
#
# The strict gain is more than three times as large, so most of it comes from the form of the answer. With the second prompt (`free wording`), the untrained model's lenient score is about the same, so we have no sign that our prompt lowered its score. Its strict score is 0 there, but that prompt does not ask for the number alone.
#
# On GSM8K, the strict score rises by 12 points, which looks like success. But the lenient score falls by 5, and that interval contains 0. The test shows transfer only for the form of the answer.
#
# Numbers do not say what the model does differently, so read some replies too. These are the first test problem that training mended, the first that it broke, and the first that stayed wrong.

# %%
for example in results["examples"]:
    print(f"{example['problem']}  (truth: {example['truth']})")
    for stage in ("before", "after"):
        print(f"  {stage}:")
        for message in example[stage]:
            print("     ", " ".join(message.split()))
    print()

# %% [markdown]
# Each episode has three parts: the tool call, the calculator's result, and the answer.
#
# In the first problem, training mended which numbers are divided. The other two show its limit. In both, the trained model combines just two numbers, although the problem needs three. It also ends each of these calls with a needless full stop, which has no effect on the reward.
#
# ## What breaks
#
# What happens if we ignore the stories when we compute an interval? We can simulate a training method that has no true gain. It mends each story with the probability 1/8, and breaks it with the probability 1/8. All the problems of a story change together. The stories have the sizes of our real ones.
#
# **Predict.** A correct 95% interval should exclude 0 in about 5% of such tests. How often does each of our two intervals exclude it?

# %%
story_of = np.unique(stories, return_inverse=True)[1]
rng, trials = np.random.default_rng(0), lesson.size(2000, quick=40)
tests = rng.choice([-1, 0, 1], size=(trials, len(sizes)), p=[1 / 8, 3 / 4, 1 / 8])[:, story_of]
units = {"by problem": None, "by story": stories}
for axes, (label, clusters) in zip(panels(2), units.items(), strict=True):
    intervals = [paired_gain(np.zeros(len(stories)), test, clusters) for test in tests]
    gains, margins = 100 * np.array(intervals).T
    wrong = np.abs(gains) > margins
    print(f"The interval {label} excludes 0 in {wrong.mean():.1%} of {trials} tests.")
    for number in range(40):
        colour = "C3" if wrong[number] else "0.6"
        axes.errorbar(number + 1, gains[number], margins[number], marker=".", color=colour)
    axes.axhline(0, color="black", linewidth=1)
    axes.set(title=label, xlabel="simulated test", ylabel="gain in points", ylim=(-55, 55))
plt.show()

# %% [markdown]
# The interval by problem excludes 0 in about half of the tests, although the true gain is 0. It counts 207 independent results, where there are only 36. The interval by story is wrong in about 5% of the tests, as it should be.
# The plots show the first 40 tests, with the wrong intervals in red.
#
# This simulation is the worst case. In the real run, the problems of a story changed together only partly, so its two intervals are much closer.
#
# **What this does not show.** An interval covers only the choice of test problems. We trained once, and another seed would give another model, so a comparison of two methods needs several seeds too.
# This is also a small model. All of its gain is on [the problems that need one operation](../docs/real-models.md#Granite-on-SVAMP). It did not learn to reason in several steps.
#
# ## Run it yourself
#
# Download `SVAMP.json` from [its authors' repository](https://github.com/arkilpatel/SVAMP), and give its path below. The model is a download of 0.7 GB.
# [The results](../docs/real-models.md#Granite-on-SVAMP) give the time and the memory that the run needs. If you stop it, run the cell again to continue.
# Your figures will differ from the recorded ones, because the whole file gives another split.

# %%
SVAMP = ""  # such as "/home/me/Downloads/SVAMP.json"
if SVAMP:
    print(describe(study(Path(SVAMP).expanduser(), lesson.course.root / "runs" / "svamp-study")))
else:
    print("Set SVAMP to train for real.")

# %% [markdown]
# ## Summary
#
# - GRPO with a calculator raised a real model's accuracy by 15 ± 8 points, on problems that other people wrote. The test found no transfer of that gain to harder problems.
# - Split the data by story, so that the test has no near copies of the training problems.
# - Grade with a lenient reader too, and give the untrained model a fair prompt and enough tokens.
# - Compare the two models problem by problem, and give a confidence interval. If the problems come in groups, compute the interval by group.
#
# ## Questions
#
# <details><summary>1. Redo the example for 100 unrelated problems, of which 12 are mended and 6 are broken. Use t = 1.98. Has the test shown a gain?</summary>
#
# The gain is 0.06. The squared distances add up to 12 × 0.94² + 6 × 1.06² + 82 × 0.06² = 17.64, so s² = 17.64 / 99 = 0.178. The standard error is 0.042, and the interval is 6.0 ± 8.4 points. It contains 0, so the test has not shown a gain.
# </details>
#
# <details><summary>2. How many problems would make that interval half as wide?</summary>
#
# About 400. The standard error falls with the square root of the number of problems.
# </details>
#
# <details><summary>3. The strict score rose much more than the lenient score. Which gain should a report state first?</summary>
#
# The lenient gain. The difference between the two comes from the form of the answer, which a better prompt or a better reader would also give.
# </details>
#
# <details><summary>4. The lenient reader also accepts a right result from the calculator, whatever the reply says. Why not use it as the reward?</summary>
#
# The policy would then have no reason to tell the user the answer. A rule that is good for measuring can be a bad reward, because training can reinforce any reply that the rule accepts.
# </details>
#
# ## Reading
#
# - Patel, Bhattamishra and Goyal, *Are NLP Models really able to Solve Simple Math Word Problems?* (2021), which introduces SVAMP.
# - Cobbe et al., *Training Verifiers to Solve Math Word Problems* (2021), which introduces GSM8K.
# - Miller, *Adding Error Bars to Evals* (2024), on paired and clustered intervals. It leaves out our factor $C/(C-1)$, and uses 1.96 for $t$.
#
# Next: [judges and rubrics](v0_7_5_judges.ipynb).
