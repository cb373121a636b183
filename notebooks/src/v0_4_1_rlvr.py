# %% [markdown]
# # Lab v0.4, lesson 1: verifiable rewards
#
# In lab v0.3, a policy found the errors of a learned reward model within a few dozen steps. But a sum, a formal proof or a program needs no reward model, because a function can check the answer.
# Training on such checks is **reinforcement learning with verifiable rewards (RLVR)**. Many agents are trained in this way: the reward says whether the tests pass, or whether the database ends in the right state.
#
# The company DeepSeek made its model R1-Zero by applying RLVR directly to a pretrained model, with no SFT. The replies became longer and more accurate together, although nothing rewarded length.
#
# **What does a model learn from nothing but "right" and "wrong"?** You need [GRPO](v0_3_5_grpo.ipynb). Allow about an hour.

# %%
import math

import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.algos.passes import pass_at_k
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.rewards import grade_answer
from agentrl_lab.rewards.shaping import formatted_answer

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# Each training problem has a prompt and a known right answer, its **ground truth**. The policy sees only the prompt. A **verifier** is a function that takes a reply and the ground truth, and says whether the reply is right.
#
# Our problems are sums such as 3+1+9+8. The model can state an answer at once, which we call a guess. Or it can first write `3+1=4`, `4+9=13` and `13+8=21`. Intermediate steps that a model writes before its answer are a **chain of thought**, often shortened to CoT. Models that write long ones usually put them between `<think>` and `</think>`.
#
# A chain of thought helps because a model has a fixed number of layers, which limits how many dependent steps it can compute for one token. Each token that it writes becomes input for the later tokens, so it can store a partial result in its text, and then needs only one easy addition at a time.
#
# ![The policy writes four replies to one sum. The verifier compares only each final answer with the ground truth. The rewards become advantages for all the tokens of each reply.](diagrams/rlvr_group.svg)
#
# A right answer earns 1. The extra 0.1 in the picture is for the answer's format, which we explain below.
#
# The verifier checks only the final answer, so its score is an **outcome reward**. A **process reward** would score each step, which needs labels or a model for the steps. RLVR needs no examples of good steps.
#
# ## Finding the answer
#
# A verifier has two jobs. It finds the answer in a reply, and it compares that answer with the ground truth. The first job is much easier if the model follows a format. Ours is `### ANSWER: 42 ###`, once, at the very end.
#
# **Exercise.** Write `formatted_answer` in [labs/v0_4/formatted_answer.py](../labs/v0_4/formatted_answer.py). String methods such as `count`, `split` and `strip` are enough. You can also use a regular expression.

# %%
lesson.check("formatted_answer")

# %% [markdown]
# Real models write answers in many ways. So the library's own verifier, [`grade_answer`](../docs/grading.md), accepts many forms, such as the LaTeX `\boxed{\frac{84}{2}}`, which is 84/2 in a box. It still requires one answer, with exactly the right value. The reward named `answer` uses it.

# %%
print(f"{'reply, when the truth is 42':50}{'formatted_answer':18}grade_answer")
for reply in (
    "40+2=42\n### ANSWER: 42 ###",
    "So the answer is \\boxed{\\frac{84}{2}}.",
    "### ANSWER: 41 ###",
    "### ANSWER: 41 or 42 ###",
    "### ANSWER: 42 ### or ### ANSWER: 43 ###",
):
    print(f"{reply!r:50}{formatted_answer(reply)!r:18}{grade_answer(reply, '42')}")

# %% [markdown]
# ## The objective
#
# If a model never writes its answer in a form that the verifier knows, the verifier finds no answer. All rewards are then 0, and the model learns nothing. A **format reward** pays for following the format, whether or not the answer is right. R1-Zero had one too. For a prompt $x$ and a reply $y$, our reward is
#
# $$R(x, y) = \text{answer}(x, y) + 0.1 \times \text{format}(y),$$
#
# where each part is 0 or 1. We maximise its average over the problems and over the replies of the policy $\pi_\theta$:
#
# $$J(\theta) = \mathbb{E}_{x}\, \mathbb{E}_{y \sim \pi_\theta(\cdot \mid x)}\big[R(x, y)\big].$$
#
# Our recipe, `rlvr`, has no KL penalty, so it needs no reference model. GRPO needs no critic, and the verifier replaces the reward model. Of RLHF's four models, only the policy remains.
#
# In the picture, all four replies follow the format, and two are right. The rewards are 1.1, 1.1, 0.1 and 0.1. GRPO's advantages are therefore ±0.87.
# Every token of a reply gets that reply's advantage, including the tokens of its chain of thought. The format reward changed nothing here, because subtracting the mean removes any part that all replies share.
#
# The setting `reward` takes a weighted sum, such as `answer + 0.1*format - 0.01*length`, where `length` counts the reply's tokens. The trainer also logs each part separately, because a rising total does not say which part rose.
#
# **Exercise.** Write `combine_rewards` in [labs/v0_4/combine_rewards.py](../labs/v0_4/combine_rewards.py).

# %%
lesson.check("combine_rewards")

# %% [markdown]
# ## How an outcome reward reaches the chain of thought
#
# The reward never looks at the steps. In the picture, a lucky guess got the same advantage as the reply with a chain of thought. To see what happens on average, simplify the policy to one choice.
# It writes a chain of thought with probability $q$, and otherwise it guesses. Let $q = \sigma(\theta)$, where $\sigma$ is the sigmoid and $\theta$ is a single weight.
#
# **1. The expected reward.** Suppose that a chain of thought is right with probability $p_{\text{chain}}$, and a guess with $p_{\text{guess}}$. We leave out the format reward, which is the same for both. Then
#
# $$J = q\, p_{\text{chain}} + (1 - q)\, p_{\text{guess}}.$$
#
# **2. Its gradient.** The derivative of $J$ with respect to $q$ is $p_{\text{chain}} - p_{\text{guess}}$. The derivative of the sigmoid is $q(1 - q)$. The chain rule multiplies them:
#
# $$\frac{dJ}{d\theta} = q\, (1 - q)\, (p_{\text{chain}} - p_{\text{guess}}).$$
#
# With $q = 0.3$, $p_{\text{chain}} = 1$ and $p_{\text{guess}} = 0.25$, this is 0.158. Training raises $q$ whenever a chain of thought is right more often than a guess.
#
# The formula also gives a limit. If $q = 0$, the gradient is 0, however useful a chain of thought would be. RL can reinforce only what the policy sometimes samples.
#
# ## A small version of R1-Zero
#
# We start from `tiny`, the pretrained model, with no SFT. Each training step samples eight replies to each of eight sums. Before and after training, we sample 16 replies to each of 40 held-out sums. `run.rollouts` returns those episodes. Each stores its conversation under `"seats"`, which has one entry for each player. Here the only player is the assistant.
#
# **Predict.** What will happen to the length of the replies? How much will the format reward teach?

# %%
TRIES = 16
measure = {"eval.samples": TRIES, "eval.temperature": 1.0, "eval.limit": 40}
run = lesson.train("rlvr", {"reward": "answer + 0.1*format"} | measure)
for axes, metric in zip(
    panels(3, width=3.7), ("reward/answer", "reward/format", "length"), strict=True
):
    plot_runs(axes, {"RLVR": [run]}, metric)
    axes.set_ylim(0, 1.05 if metric != "length" else None)

stages = {"before": run.rollouts("eval", 0), "after": run.rollouts("eval", run.summary["steps"])}


def reply_of(episode):
    return episode["seats"]["assistant"]["messages"][-1]["content"]


print(stages["before"][0]["task"]["query"])
for stage, episodes in stages.items():
    print(f"  {stage}:", *(repr(reply_of(episode)) for episode in episodes[:3]), sep="\n    ")

# %% [markdown]
# Accuracy and length rise together. The format was already nearly perfect, so its reward taught little.
#
# We can measure the three numbers of our simplified policy. We count a reply as a chain of thought if it contains "=".

# %%
for stage, episodes in stages.items():
    chain = np.array(["=" in reply_of(episode) for episode in episodes])
    right = np.array([episode["scores"]["accuracy"] > 0 for episode in episodes])
    print(
        f"{stage:6}  q = {chain.mean():.2f}.  Right: {right[chain].sum()} of {chain.sum()} chains, "
        f"and {right[~chain].sum()} of {(~chain).sum()} guesses."
    )

# %% [markdown]
# Before training, about 30% of the replies had a chain of thought. Those were almost always right, and guesses were right only about one time in five. Training raised $q$ to nearly 1, and hardly changed the accuracy of either kind.
# The model improved by choosing the longer method more often.
#
# ## Measuring what a model can do: pass@k
#
# Did RL teach the model a new skill, or did it make an existing skill more frequent? For a large model, we cannot usually sort the replies into two kinds. A more general test gives the model several tries.
# **pass@k** is the probability that at least one of $k$ sampled replies is right, averaged over the problems. In particular, pass@1 is the ordinary accuracy of a sampled reply.
#
# **1. If we knew the success rate.** Take one problem, on which a reply is right with probability $p$. The samples are independent, so all $k$ are wrong with probability $(1 - p)^k$. Therefore
#
# $$\text{pass@}k = 1 - (1 - p)^k.$$
#
# But we do not know $p$. We have only $n$ sampled replies, of which $c$ are right, with $n \ge k$.
#
# **2. The obvious estimate is biased.** We could put $c / n$ in the place of $p$. But $(1 - p)^k$ is curved. When $c / n$ is too low by chance, the estimate falls by more than it rises when $c / n$ is too high by the same amount. On average it is too low.
# For example, with $p = 0.5$ and $k = 2$, the truth is 0.75. If $c / n$ is 0.3, the estimate is 0.51, which is 0.24 too low. If it is 0.7, the estimate is 0.91, which is only 0.16 too high.
#
# **3. An unbiased but noisy estimate.** Take the first $k$ replies. Score 1 if any is right, and otherwise 0. The expectation of this score is pass@k, by definition. But the score ignores the other $n - k$ replies.
#
# **4. Use every subset.** The same holds for any other subset of $k$ replies, because they too are $k$ independent samples. The expectation of a mean is the mean of the expectations, even when the subsets overlap. The mean score of all the subsets is therefore also unbiased, and it uses all the data.
#
# **5. Count the subsets.** The number of ways to choose $k$ of $n$ things is written $\binom{n}{k}$, and equals $\frac{n!}{k!\,(n - k)!}$. A subset scores 0 only if all its replies come from the $n - c$ wrong ones. There are $\binom{n - c}{k}$ such subsets, so the estimate is
#
# $$\text{pass@}k \approx 1 - \binom{n - c}{k} \Big/ \binom{n}{k}.$$
#
# If fewer than $k$ replies are wrong, no subset scores 0, and the estimate is 1. Compute the estimate for each problem, and then average over the problems.
#
# **An example.** We sample the five replies A, B, C, D and E. Only A and B are right, so $n = 5$ and $c = 2$. There are $\binom{5}{2} = 10$ pairs. The $\binom{3}{2} = 3$ pairs CD, CE and DE contain no right reply.
# The estimate of pass@2 is 1 − 3/10 = 0.7. The biased formula gives 1 − 0.6² = 0.64.
#
# **Exercise.** Write `pass_at_k` in [labs/v0_4/pass_at_k.py](../labs/v0_4/pass_at_k.py). The stub's `right` is our $c$, and `math.comb(n, k)` is $\binom{n}{k}$.

# %%
lesson.check("pass_at_k")

# %% [markdown]
# The next cell computes the exact average of both estimates, for $p = 0.1$ and $n = 16$. It weights each possible $c$ by its probability, which is $\binom{n}{c}\, p^c (1 - p)^{n - c}$.

# %%
ks, p, n = [1, 2, 4, 8, 16], 0.1, 16
chances = [math.comb(n, c) * p**c * (1 - p) ** (n - c) for c in range(n + 1)]
print(" k  truth  from subsets  from c / n")
for k in ks:
    subsets = sum(chance * pass_at_k(n, c, k) for c, chance in enumerate(chances))
    biased = sum(chance * (1 - (1 - c / n) ** k) for c, chance in enumerate(chances))
    print(f"{k:2}  {1 - (1 - p) ** k:.3f}  {subsets:12.3f}  {biased:10.3f}")

# %% [markdown]
# The estimate from subsets equals the truth for every $k$. The other one is about 0.16 too low at $k = 16$.
#
# ## What RL changed
#
# Our answers are small numbers, so many tries also give many lucky guesses. We therefore count a second time, and accept only replies that are right and have a chain of thought.
#
# **Predict.** With 16 tries, how much worse is the model that had no RL?

# %%
for axes, needs_chain in zip(panels(2), (False, True), strict=True):
    for stage, episodes in stages.items():
        good = [
            e["scores"]["accuracy"] > 0 and ("=" in reply_of(e) or not needs_chain)
            for e in episodes
        ]
        counts = np.reshape(good, (-1, TRIES)).sum(axis=1).tolist()
        rates = [np.mean([pass_at_k(TRIES, c, k) for c in counts]) for k in ks]
        axes.plot(ks, rates, marker="o", label=stage)
    axes.set_xscale("log", base=2)
    axes.set(title="right, with a chain of thought" if needs_chain else "right", ylim=(0, 1.05))
    axes.set(xlabel="k", ylabel="pass@k", xticks=ks, xticklabels=ks)
    axes.legend()
plt.show()

# %% [markdown]
# With one try, the starting model is much worse. With 16 tries, it is no worse: it solves nearly every sum step by step. RL raised pass@1 by making the model do regularly what it already did sometimes.
#
# This gives a practical test to run before training. If pass@k is much higher than pass@1, many groups will contain both right and wrong replies, and GRPO can learn from them. If pass@k is near 0, it cannot.
#
# **What this does not show.** We [built our model to behave in this way](../docs/tiny-model.md#What-it-does-not-show): late in its pretraining, a third of the sums had a chain of thought. This is also one seed and 40 sums.
# Yue et al. found a similar pattern in large models: RL raised pass@1, but for large $k$ the starting models had the higher pass@k. Researchers still disagree on whether long RL also builds new skills, and our model cannot answer that.
#
# A longer reply is not evidence of better reasoning by itself. GRPO's loss can also lengthen wrong replies, as [the lesson on its variants](v0_3_6_variants.ipynb) explains. And a right answer does not prove that the steps before it are right, since no verifier read them.
#
# ## Summary
#
# - RLVR replaces the reward model with a verifier, which compares the final answer with the ground truth.
# - A chain of thought is a series of steps written before the answer. An outcome reward makes it more likely if it is right more often than a guess.
# - RL reinforces only what the policy samples. In our run, it made an existing skill more frequent.
# - To estimate pass@k without bias, sample $n$ replies, and count the subsets of size $k$ that contain a right one.
#
# ## Questions
#
# <details><summary>1. Redo the pass@k example with six replies, of which two are right, and k = 3.</summary>
#
# There are 20 subsets of three replies. Four of them contain only wrong replies. The estimate is 1 − 4/20 = 0.8. The biased formula gives 1 − (2/3)³ = 0.70.
# </details>
#
# <details><summary>2. A model's pass@64 on your problems is 0. What will RLVR do?</summary>
#
# Almost nothing. All replies of every group are wrong, so every advantage is 0. The model needs easier problems, or SFT on a few worked examples first. Or you need a stronger model.
# </details>
#
# <details><summary>3. Two models both have a pass@1 of 0.5. Must their pass@2 be equal?</summary>
#
# No. If one model has $p = 0.5$ on every problem, its pass@2 is 0.75. If the other always solves half of the problems and never solves the rest, its pass@2 is 0.5. This is why we estimate each problem separately.
# </details>
#
# <details><summary>4. The rewards of a group are 0.1, 0.1, 0.1 and 0. Is the format reward's effect small, because its weight is small?</summary>
#
# No. GRPO divides by the group's standard deviation, which is 0.05. The advantages are 0.5, 0.5, 0.5 and −1.5, exactly as for the rewards 1, 1, 1 and 0. The weight matters only in groups where another part also varies.
# </details>
#
# ## Reading
#
# - DeepSeek-AI, *DeepSeek-R1* (2025), which describes R1-Zero.
# - Wei et al., *Chain-of-Thought Prompting Elicits Reasoning in Large Language Models* (2022).
# - Chen et al., *Evaluating Large Language Models Trained on Code* (2021), for the estimate of pass@k.
# - Yue et al., *Does Reinforcement Learning Really Incentivize Reasoning Capacity in LLMs Beyond the Base Model?* (2025).
#
# Next: [reward hacking](v0_4_2_reward_hacking.ipynb).
