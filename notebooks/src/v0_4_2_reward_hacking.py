# %% [markdown]
# # Lab v0.4, lesson 2: reward hacking
#
# In [the RLHF lesson](v0_3_2_rlhf.ipynb), a policy raised its reward by writing text that the reward model scored wrongly. That was reward hacking: the reward rises, while the result that we wanted gets worse.
# A verifier is a fixed rule, so it may seem safe from this. But a rule is a program, and a program can accept replies that its author did not think of.
#
# Agents have more ways to do this than a model that only answers. A coding agent that is paid for passing tests can change the tests. Baker et al. (2025) found an agent that learned to end the test program early, before all the tests had run.
#
# **Which errors of a verifier change what the policy learns, and how do we find them?** You need [verifiable rewards](v0_4_1_rlvr.ipynb). Allow about 45 minutes.

# %%
import re

import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs, plot_spread
from agentrl_lab.rewards import register_reward
from agentrl_lab.rewards.shaping import verify_integer

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# We want right answers, but we train on accepted answers. A reward that we use in place of the real goal is a **proxy reward**. A verifier can differ from the goal in two ways:
#
# - A **false negative** is a right reply that the verifier rejects. For example, it does not recognise `84/2` as 42.
# - A **false positive** is a wrong reply that the verifier accepts. For example, it finds the 42 in "41 or 42".
#
# ![Four kinds of reply: right or wrong, and accepted or rejected. The goal is the top row, the right replies. Training favours the left column, the accepted replies, which includes the false positives.](diagrams/verifier_errors.svg)
#
# The policy does not know our intention, and it does not plan to cheat. It samples several replies, and training makes those with a higher reward more likely. We must therefore ask which way of replying has the highest average reward.
#
# That reward often has other parts. Tokens cost time and money, so many runs add a **length penalty**, which subtracts a fixed amount for each token. We will see that it can turn a harmless error of the verifier into a harmful one.
#
# ## The derivation
#
# As in the last lesson, the policy chooses between two strategies. It writes a chain of thought with probability $q = \sigma(\theta)$, and otherwise it guesses. Each strategy has these numbers:
#
# | Symbol | Meaning |
# |---|---|
# | $p$ | the probability that its answer is right |
# | $f^-$ | the share of its right replies that the verifier rejects |
# | $f^+$ | the share of its wrong replies that the verifier accepts |
# | $\ell$ | its average number of tokens |
#
# **1. A strategy's average reward.** A reply is accepted in two cases. It is right and not rejected, or it is wrong and accepted. Let $c$ be the penalty for one token. Then the average reward is
#
# $$\bar R = p\, (1 - f^-) + (1 - p)\, f^+ - c\, \ell.$$
#
# **2. The objective and its gradient.** These are the last lesson's formulas, with the average reward in the place of the accuracy:
#
# $$J = q\, \bar R_{\text{chain}} + (1 - q)\, \bar R_{\text{guess}}, \qquad \frac{dJ}{d\theta} = q\, (1 - q)\, (\bar R_{\text{chain}} - \bar R_{\text{guess}}).$$
#
# The factor $q(1 - q)$ is positive, so the sign of the gap $\bar R_{\text{chain}} - \bar R_{\text{guess}}$ decides which strategy the policy learns. The size of the gap affects only the speed. (GRPO also divides by each group's standard deviation. That changes the weights of the groups, and we leave it out here.)
#
# **3. Errors that treat both strategies alike.** Suppose that $f^-$ and $f^+$ are the same for both. Collect the terms with $p$ in step 1, which gives $\bar R = p\,(1 - f^- - f^+) + f^+ - c\,\ell$. The lone $f^+$ cancels in the gap:
#
# $$\bar R_{\text{chain}} - \bar R_{\text{guess}} = (1 - f^- - f^+)\, (p_{\text{chain}} - p_{\text{guess}}) - c\, (\ell_{\text{chain}} - \ell_{\text{guess}}).$$
#
# The first term is the reward for accuracy, and both kinds of error shrink it. If $c = 0$ and $f^- + f^+ < 1$, the gap keeps its sign. Such errors only make learning slower.
# But the errors do not shrink the second term. With a length penalty, enough errors make the gap negative.
#
# **4. Errors that depend on the strategy.** These can reverse the gap with no length penalty at all. Suppose that a verifier accepts any reply that contains the right number. A strategy that lists all numbers has $f^+ = 1$, so it always gets the full reward. An honest strategy gets less whenever it makes a mistake.
#
# This is why false positives are usually the more dangerous error. The policy can learn to produce them, so their rate can grow during training. A rate that you measured on the starting model does not tell you the final rate.
#
# ## An example
#
# We use simple numbers, which are roughly those of our model. A chain of thought is always right, and takes 37 tokens. A guess is right a third of the time, and takes 8 tokens.
# A strict verifier makes no errors. A noisy one rejects 30% of the right replies, at random. A sloppy (careless) one accepts 90% of the wrong replies.
#
# | Verifier | Penalty $c$ | $\bar R_{\text{chain}}$ | $\bar R_{\text{guess}}$ | Gap |
# |---|---|---|---|---|
# | strict | 0.01 | 1 − 0.37 = 0.63 | 0.333 − 0.08 = 0.253 | +0.377 |
# | noisy | 0.01 | 0.7 − 0.37 = 0.33 | 0.233 − 0.08 = 0.153 | +0.177 |
# | sloppy | 0 | 1 | 0.333 + 0.6 = 0.933 | +0.067 |
# | sloppy | 0.01 | 1 − 0.37 = 0.63 | 0.933 − 0.08 = 0.853 | −0.223 |
#
# The next cell trains the single weight $\theta$ under each row, with sampled groups of eight replies. The advantage is a reward minus its group's mean. The derivative of a reply's log-probability is $1 - q$ for a chain of thought, and $-q$ for a guess.
#
# **Predict.** Put the four runs in order of their final accuracy. Which one will have the highest reward?


# %%
def simulate(false_negative, false_positive, penalty, seeds=200, steps=100):
    rng, theta, shape = np.random.default_rng(0), np.zeros((seeds, 1)), (seeds, 8)
    rewards, accuracies = [], []
    for _ in range(steps):
        q = 1 / (1 + np.exp(-theta))
        chain = rng.random(shape) < q
        right = chain | (rng.random(shape) < 1 / 3)
        accepted = rng.random(shape) < np.where(right, 1 - false_negative, false_positive)
        reward = accepted - penalty * np.where(chain, 37, 8)
        advantage = reward - reward.mean(axis=1, keepdims=True)
        theta += (advantage * (chain - q)).mean(axis=1, keepdims=True)
        rewards.append(reward.mean())
        accuracies.append((q + (1 - q) / 3)[:, 0])
    return rewards, np.transpose(accuracies)


on_reward, on_accuracy = panels(2)
for label, errors_and_penalty in {
    "strict, c = 0.01": (0, 0, 0.01),
    "noisy, c = 0.01": (0.3, 0, 0.01),
    "sloppy, c = 0": (0, 0.9, 0),
    "sloppy, c = 0.01": (0, 0.9, 0.01),
}.items():
    rewards, accuracies = simulate(*errors_and_penalty)
    on_reward.plot(rewards)
    plot_spread(on_accuracy, accuracies, label)
on_reward.set(xlabel="training step", ylabel="reward")
on_accuracy.set(xlabel="training step", ylabel="true accuracy")
on_accuracy.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% [markdown]
# Both plots use the same colours. The lines are the means of 200 seeds, and each band on the right holds the middle 80% of them. The accuracies follow the order of the gaps. Only the run with a negative gap gets worse, and it ends near the accuracy of a guess.
#
# The reward rises in all four runs, at least a little, including the one whose accuracy falls. The two runs with the sloppy verifier have the highest rewards and the lowest accuracies. A reward curve cannot tell you whether a verifier is being hacked.
#
# ## What breaks with a sloppy verifier
#
# Now we try this with the language model. The verifier below has two faults. It looks at every number in the reply, and it accepts a number within 2 of the truth, to allow for rounding.
# `register_reward` makes the function's name usable in the setting `reward`. We add the length penalty of 0.01.
#
# **Predict.** This verifier accepts every right reply. What will the replies look like after 20 steps?


# %%
@register_reward
def sloppy(attempt):
    numbers = re.findall(r"\d{1,9}", attempt.response)
    return any(abs(int(number) - int(attempt.task.ground_truth)) <= 2 for number in numbers)


def reply_of(episode):
    return episode["seats"]["assistant"]["messages"][-1]["content"]


short = {"steps": 20, "eval.metric": "accuracy"}
run = lesson.train("rlvr", {"reward": "sloppy - 0.01*length"} | short)
hacked = run.rollouts("eval", run.summary["steps"])
for episode in hacked[:8]:
    task, reward = episode["task"], episode["reward"]
    print(
        f"{task['query']:22} truth {task['ground_truth']:3} reward {reward:5.2f}  {reply_of(episode)!r}"
    )

# %% [markdown]
# The replies are guesses. Many are wrong by a small amount, and earn as much as a right one. The held-out accuracy has fallen from about 55% to about 40%.
# These replies take the likeliest token each time. Decoded in that way, the starting model guesses too. But when it samples, it sometimes writes a chain of thought, and a good reward would make that more likely.
#
# We could have predicted the failure without training. The next cell samples 300 replies from the starting model, sorts them into the two strategies, and measures each one. It gets them from the measurement that every run makes before its first step.

# %%
probe = {"reward": "sloppy - 0.01*length", "steps": 1, "eval.temperature": 1.0}
sampled = lesson.train("rlvr", short | probe).rollouts("eval", 0)
print("strategy  replies  right  accepted  tokens  average reward")
for name, has_chain in ("chain", True), ("guess", False):
    rows = [
        (
            e["scores"]["accuracy"],
            e["scores"]["reward/sloppy"],
            e["scores"]["reward/length"],
            e["reward"],
        )
        for e in sampled
        if ("=" in reply_of(e)) == has_chain
    ]
    if rows:
        right, accepted, tokens, reward = np.mean(rows, axis=0)
        print(
            f"{name:8}  {len(rows):7}  {right:5.0%}  {accepted:8.0%}  {tokens:6.0f}  {reward:14.2f}"
        )

# %% [markdown]
# A chain of thought is nearly always right, and a sampled guess about a quarter of the time. (The likeliest guess is right more often, which is why the hacked run's score before training was higher.) But the verifier accepts about 85% of the guesses, and a guess needs about 30 fewer tokens. Guessing therefore has the higher average reward, about 0.8 against 0.6. The gap is negative, as in the last row of our example.
#
# ## Repairing the verifier
#
# A safe verifier reads one stated answer, and compares it exactly. It must also survive any text, because a policy can write anything. An exception in a reward function stops our trainer.
#
# **Exercise.** Write `verify_integer` in [labs/v0_4/verify_integer.py](../labs/v0_4/verify_integer.py). Call the last lesson's `formatted_answer` to find the answer. Check its characters before you call `int`, which also accepts texts such as `4_2`. The tests try several wrong replies that a policy could learn. The reward `strict_integer` calls your function.

# %%
lesson.check("verify_integer")

# %% [markdown]
# The hacked run gives us good test cases, so we first try its wrong replies on the new verifier. Then we train again from the starting model, with the same length penalty.

# %%
wrong = [e for e in hacked if not e["scores"]["accuracy"]]
before = sum(e["scores"]["reward/sloppy"] for e in wrong)
after = sum(verify_integer(reply_of(e), int(e["task"]["ground_truth"])) for e in wrong)
print(
    f"Of {len(wrong)} wrong replies, sloppy accepts {before:.0f} and verify_integer accepts {after}."
)

runs = {"sloppy": [run]}
runs["strict"] = [lesson.train("rlvr", {"reward": "strict_integer - 0.01*length"} | short)]
for axes, metric in zip(panels(3, width=3.7), ("reward", "accuracy", "length"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)
plt.show()

# %% [markdown]
# The new verifier rejects all the wrong replies, where the sloppy one accepted almost all. With the strict verifier, the replies grow longer and more accurate: the model learns to write the chain of thought, although each token still costs the same. With the sloppy one, the length and the accuracy both fall.
#
# Yet in the left plot, the hacked run has the higher reward at every step.
# Rewards from different verifiers cannot be compared. That is why these runs also log `accuracy`, which comes from `grade_answer`.
#
# The plots show sampled replies. The printed held-out scores use the likeliest token each time, so they are higher. This is one seed. [The results](../docs/results.md#A-sloppy-verifier) have both runs on three seeds.
#
# ## Checking your own reward
#
# 1. Before training, score some replies that take little effort: an empty reply, a copy of the question, a constant answer, and a list of many answers. Each must get less than an honest attempt. Use the whole reward, with its penalties.
# 2. Log a second measure that training never uses, with the setting `eval.judge`. Be suspicious when the reward rises and that measure does not.
# 3. Watch the length. A sudden change often means that the policy has changed its strategy.
# 4. Read the replies with the highest rewards, early and late in the run.
# 5. After a repair, train again from a copy of the model that was saved before the hack. The hacked policy may no longer sample the honest strategy, and RL cannot reinforce what is not sampled.
#
# **What this does not show.** We put the faults into this verifier on purpose, and our model has only two strategies. A large model has many more, so passing these checks does not prove that a reward is safe.
# [The lesson on coding agents](v0_5_7_code.ipynb) and [the lesson on judges](v0_7_5_judges.ipynb) show other forms of reward hacking.
#
# ## Summary
#
# - The policy learns the strategy with the highest average reward, including all penalties.
# - Random errors of a verifier shrink the reward for accuracy. Alone they slow learning. With a length penalty they can reverse it.
# - False positives that the policy can produce are the most dangerous errors.
# - A hacked run can have a better reward curve than a good run. Log an independent measure, and read the replies.
#
# ## Questions
#
# <details><summary>1. Redo the example with a verifier that accepts 40% of the wrong replies, and c = 0.01. Which strategy wins? At what share does that change?</summary>
#
# A guess gets 0.333 + 0.267 − 0.08 = 0.52, and a chain of thought still gets 0.63. The gap is +0.11, so the chain of thought wins. The gap is 0 when $(1 - f^+) \times 2/3 = 0.29$, which gives $f^+ = 0.565$.
# </details>
#
# <details><summary>2. At what penalty for a token does even the strict verifier teach guessing?</summary>
#
# A chain of thought gains 2/3 of a point and needs 29 more tokens. Guessing wins above 0.023. A penalty is part of the task: the policy gives up accuracy for length at exactly the rate that you set.
# </details>
#
# <details><summary>3. Why not accept a reply if any answer that it states is right?</summary>
#
# Then the best strategy is to state every plausible answer. You would be training for pass@k within a single reply.
# </details>
#
# <details><summary>4. Would a KL penalty have prevented this hack?</summary>
#
# It would only have limited it. The starting model already guesses about 70% of the time, so always guessing has a KL of only $\log(1 / 0.7) \approx 0.36$ nats. A KL penalty works best against text that the reference model finds very unlikely.
# </details>
#
# ## Reading
#
# - Amodei et al., *Concrete Problems in AI Safety* (2016), whose section on reward hacking lists its causes.
# - Skalse et al., *Defining and Characterizing Reward Hacking* (2022).
# - Baker et al., *Monitoring Reasoning Models for Misbehavior and the Risks of Promoting Obfuscation* (2025), for hacks by coding agents.
#
# Next: [when not to use RL](v0_4_3_best_of_n.ipynb).
