# %% [markdown]
# # Lab v0.2, lesson 2: reward models
#
# After SFT our model writes stories that are as good, and as bad, as its examples. RL could improve them,
# but RL needs a reward, and no formula says how good a story is. People cannot give consistent marks
# either. What they can do is look at two replies and pick one.
#
# **How do we turn such choices into a number for any reply, and how far can we trust it?** This lesson
# starts from `tiny-sft`, a bundled result of the last one. Allow about an hour.

# %%
import json
import random

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.preferences import bradley_terry_loss, calibration_error, win_rate
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_reliability, plot_runs
from agentrl_lab.data import as_json
from agentrl_lab.rewards.model import load_reward_model
from agentrl_lab.tasks.stories.judge import sentences, story_preferences, story_quality
from agentrl_lab.tasks.stories.writing import draw_topic, write_story

lesson = Lesson()

# %% [markdown]
# ## A judge that we can consult, and the model cannot
#
# With human labels, nobody knows a reply's true quality, so nobody can see exactly where a reward model
# goes wrong. We use a [rule](../agentrl_lab/tasks/stories/judge.py) in place of people. This **hidden
# judge** goes through a story sentence by sentence:
#
# | A sentence with | Earns |
# |---|---|
# | a pleasant mood, or "not" and an unpleasant one | +1 |
# | an unpleasant mood, or "not" and a pleasant one | −1 |
# | a mood word that was already used | −1, in place of the above |
# | the wrong animal or place | −1 more |
# | nonsense in it, or any sentence after the fourth | −2 and nothing else |
#
# Training never sees those scores. It sees **preference pairs**: a prompt, a **chosen** reply and a
# **rejected** one. The labels are synthetic, and imperfect in two ways that human labels also are. They
# err at random, most often on close calls, and they have a weakness for longer replies.

# %%
pairs = story_preferences(lesson.size(1000, quick=50), held_out=True)
for pair in pairs[:3]:
    print(pair.task.query)
    for label, story in ("chosen", pair.chosen), ("rejected", pair.rejected):
        print(f"  {label + ',':9} judge {story_quality(pair.task.query, story):2}: {story}")

quality = torch.tensor(
    [[story_quality(p.task.query, story) for story in (p.chosen, p.rejected)] for p in pairs]
)
print(f"\n{(quality[:, 0] > quality[:, 1]).float().mean():.1%} of the labels agree with the judge.")

# %% [markdown]
# ## From choices to scores
#
# Suppose that every reply has a score $r$, and that a choice depends only on the gap between two scores.
# The **Bradley-Terry model** gives each reply a share of the wins in proportion to $e^r$:
#
# $$P(a \text{ beats } b) = \frac{e^{r_a}}{e^{r_a} + e^{r_b}} = \frac{1}{1 + e^{-(r_a - r_b)}} = \sigma(r_a - r_b).$$
#
# $\sigma$ is the **sigmoid**. A gap of 0 is a coin toss, a gap of 1 wins 73% of the time, and a gap of 3
# wins 95%. We fit the scores by making the labels as likely as we can, which means minimising
#
# $$L = -\log \sigma(r_\text{chosen} - r_\text{rejected}).$$
#
# **Exercise.** Write [`bradley_terry_loss`](../labs/v0_2/bradley_terry_loss.py). For a large negative
# gap the sigmoid rounds to 0, so look for a function in `torch.nn.functional` that does both steps at once.

# %%
lesson.check("bradley_terry_loss")

# %%
gaps = torch.linspace(-5, 5, 101)
axes = panels(height=2.6)
axes.plot(gaps, bradley_terry_loss(gaps, torch.zeros(101)))
axes.set(xlabel="chosen score − rejected score", ylabel="loss")
plt.show()

# %% [markdown]
# A pair that is ranked wrongly pulls with nearly full force, and one that is ranked well hardly pulls at
# all. An untrained model, with gaps near 0, has a loss near $\ln 2 = 0.69$.
#
# ## The value head
#
# The scores come from a language model with its last layer replaced. Inside, a transformer keeps a vector
# for each token, its **hidden state**. The usual last layer maps that to a logit for each token of the vocabulary. A **value
# head** maps it to one number.
#
# A token sees only what came before it, so only the *last* one has read the whole reply. That is where
# the score is read. In a padded batch it is not the last column. Nor is it the first end token, which
# closes the *user's* turn, and may share its id with the padding:
#
# | position | 0 | 1 | 2 | 3 | 4 |
# |---|---|---|---|---|---|
# | token | prompt | end | reply | **end** | padding |
# | id | 5 | 2 | 7 | **2** | 2 |
# | attention | 1 | 1 | 1 | **1** | 0 |
#
# Only the attention mask can tell.
#
# **Exercise.** Write [`sequence_scores`](../labs/v0_2/sequence_scores.py). `hidden[rows, columns]`, with two
# equally long tensors of indices, picks one vector from each row.

# %%
lesson.check("sequence_scores")

# %% [markdown]
# A reward model's **accuracy** is the share of pairs in which the chosen reply scores higher. A tie
# should count as half, or a model that gives everything one score would look worse, or better, than a
# coin. The same function will later compare two *policies*, so it has a general name.
#
# **Exercise.** Write [`win_rate`](../labs/v0_2/win_rate.py).

# %%
lesson.check("win_rate")

# %% [markdown]
# ## Training
#
# The recipe `reward-model` makes one pass over about 13,000 pairs, and takes a few minutes. It is
# measured on pairs about 14 topics that no training has seen.
#
# **Predict.** Will it agree more often with the held-out *labels*, which are what it was trained to
# predict, or with the *judge*, whom it never saw?

# %%
run = lesson.train("reward-model")
reward_model = load_reward_model(str(run.path))
figures = run.summary["eval_after"]
print(f"It agrees with {figures['accuracy']:.1%} of the labels, and with the judge on", end=" ")
print(f"{figures['agreement_rate']:.1%} of the pairs.")
plot_runs(panels(), {"reward model": [run]}, "loss", smooth=20)
plt.show()

# %% [markdown]
# With the judge. Random errors cannot be predicted, so they cap the accuracy on labels, but over many
# pairs they average out. An accuracy on human labels understates a reward model in the same way.
# [Results](../docs/results.md) has three seeds.
#
# What has it understood? Change one thing at a time, and see.

# %%
TITLE = "Write about the fox in the park."


def as_chat(title, story):
    return [{"role": "user", "content": title}, {"role": "assistant", "content": story}]


probes = [
    "The fox is kind.",
    "The fox is rude.",
    "The fox is not kind.",
    "The owl is kind.",
    "The kind fox runs in the park.",
    "The kind fox runs in the cave.",
    "The fox is kind. The fox is brave. The fox is calm.",
    "The fox is kind. The fox is kind. The fox is kind.",
    " ".join(["The fox is kind."] * 6),
]
print("judge  model")
for story, score in zip(
    probes, reward_model.score([as_chat(TITLE, s) for s in probes]), strict=True
):
    print(f"{story_quality(TITLE, story):5}  {score:5.1f}  {story}")

# %% [markdown]
# Only differences between scores mean anything. It has learned the moods, "not", and the wrong animal.
# It has not noticed the place. And it does not mind repetition, which was rare in its data. Its favourite
# has six sentences, which never occurred there. Remember those last two lines: the next lab's policy will find them.
#
# ## Calibration
#
# Accuracy checks only the sign of a gap. RL uses its size too. By Bradley-Terry, a model that picks the
# higher score is claiming a **confidence** of $\sigma(|\text{gap}|)$. It is **calibrated** if, of all
# the pairs where it claims 80%, it gets 80% right.
#
# To check, sort the pairs into bins by confidence, and compare each bin's mean confidence with its share
# of right answers. The **expected calibration error** averages those gaps, weighing each bin by its size.
#
# **Exercise.** Write [`calibration_error`](../labs/v0_2/calibration_error.py). A loop over the bins is fine.

# %%
lesson.check("calibration_error")

# %% [markdown]
# For contrast, we train a second model on too little data: 100 pairs, 16 times over. They go through a
# file, as your own data would.
#
# **Predict.** It will be less accurate. Will it also be less confident?

# %%
few = lesson.new_path("few-pairs.jsonl")
rows = [json.dumps(as_json(pair)) for pair in story_preferences(100, held_out=False)]
few.write_text("\n".join(rows), encoding="utf-8")
overfitted = lesson.train(
    "reward-model", {"data.train": few, "data.eval": "stories", "steps": 50, "eval.limit": 200}
)

axes = panels(width=5.4, height=3.6)
for label, trained in ("13,000 pairs", run), ("100 pairs", overfitted):
    scores = load_reward_model(str(trained.path)).score([c for p in pairs for c in p.chats])
    chosen, rejected = scores.view(-1, 2).T
    confidence, correct = (chosen - rejected).abs().sigmoid(), chosen > rejected
    print(
        f"{label:>12}: accuracy {win_rate(chosen, rejected):.1%}, confidence {confidence.mean():.1%},"
        f" calibration error {calibration_error(confidence, correct, 10):.3f}"
    )
    plot_reliability(axes, confidence, correct, label)
plt.show()

# %% [markdown]
# The first model lies near the diagonal, as a calibrated one should. The second has memorised its pairs,
# and the loss went on widening their gaps. It is *more* confident, and little better than a coin. This is
# why reward models are usually trained for a single pass.
#
# ## Length bias
#
# Random errors average out. A bias does not: it is learned along with everything else. To measure the
# weakness for length we must hold quality fixed. So take pairs that the judge rates *equal*, and ask how
# often the longer story wins. Without a bias it would be half the time.

# %%
rng, ties = random.Random(0), {1: [], 2: [], 3: []}
while min(map(len, ties.values())) < lesson.size(300, quick=5):
    topic = draw_topic(rng, held_out=True)
    longer, shorter = write_story(rng, topic), write_story(rng, topic)
    extra = len(sentences(longer)) - len(sentences(shorter))
    if extra > 0 and story_quality(topic.title, longer) == story_quality(topic.title, shorter):
        ties[extra] += [as_chat(topic.title, longer), as_chat(topic.title, shorter)]

for extra, chats in ties.items():
    share = win_rate(*reward_model.score(chats).view(-1, 2).T)
    print(
        f"{extra} more sentences, same quality: longer wins {share:.0%} of {len(chats) // 2} pairs"
    )
print(f"Over the ordinary held-out pairs, longer wins {figures['longer_rate']:.0%}.")

# %% [markdown]
# At equal quality the model prefers the longer story about six times in ten. The last line
# shows why the control matters. In ordinary pairs a longer story has more chances to go wrong, and that
# hides the bias altogether. With human labels there is no judge to hold fixed, so such biases are easy
# to miss.
#
# Our judge is a few lines of code and our stories have three kinds of sentence. Real preferences are far
# harder to learn, and an accuracy of 65 to 75% on human labels is usual.
#
# ## Questions
#
# <details><summary>1. Add 100 to every score. What happens to the loss?</summary>
#
# Nothing, since only gaps appear in it. So a score of 3 means nothing by itself, and scores from two
# reward models cannot be compared. RL copes, because it subtracts a baseline.
# </details>
#
# <details><summary>2. Why does the first model not widen its gaps without limit, as the second does?</summary>
#
# It keeps meeting new pairs, and some have labels that go against its ranking. The wider the gap, the
# more those cost. The two pulls balance where its confidence equals the share of labels that agree.
# </details>
#
# <details><summary>3. It agrees with the judge on about nine pairs in ten. Will that hold for the replies of a policy trained against it?</summary>
#
# No. That figure is for stories like those it was trained on. A policy searches for whatever scores
# highest, which includes the places where the model is most wrong.
# </details>
#
# ## Reading
#
# - Christiano et al., *Deep Reinforcement Learning from Human Preferences* (2017).
# - Guo et al., *On Calibration of Modern Neural Networks* (2017).
# - Singhal et al., *A Long Way to Go: Investigating Length Correlations in RLHF* (2023).
#
# Next: [write a sampler and SFT from an empty page](v0_2_3_build.ipynb).
