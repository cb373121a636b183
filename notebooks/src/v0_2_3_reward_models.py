# %% [markdown]
# # Lab v0.2, lesson 3: reward models
#
# After SFT, our model writes stories that are as good, and as bad, as its demonstrations. RL could improve them, but RL needs a reward, and no formula says how good a story is. Many tasks of an agent have the same problem, such as writing a useful summary or a polite answer.
#
# We could ask people to mark each reply from 1 to 10. But different people use such a scale differently, and RL needs far more marks than people can give. It is easier for a person to read two replies and choose the better one.
# We therefore collect such choices once, and train a network on them. That network is a **reward model**. It reads a prompt and a reply, and returns one number, which we call the score.
#
# **How do we turn choices into a score for any reply, and how far can we trust that score?** You need [supervised fine-tuning](v0_2_2_sft.ipynb). This lesson starts from `tiny-sft`, a saved result of that one. Allow about an hour and a half.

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
from agentrl_lab.tasks.stories.writer import draw_topic, write_story

lesson = Lesson()

# %% [markdown]
# ## The data
#
# A **preference pair** has a prompt and two replies, with a label that says which is better. (This label is a choice, and not a token's id as in SFT.) The better reply is the **chosen reply**, and the other is the **rejected reply**.
#
# With labels from people, nobody knows a reply's true quality, so nobody can see exactly where a reward model is wrong. We use a [rule](../agentrl_lab/tasks/stories/judge.py) in place of people, and call it the **hidden judge**. It adds up points for each sentence of a story:
#
# | A sentence with | Earns |
# |---|---|
# | a pleasant mood, or "not" and an unpleasant one | +1 |
# | an unpleasant mood, or "not" and a pleasant one | −1 |
# | a neutral mood, such as "quiet" or "young", or no mood | 0 |
# | a mood word that was already used | −1, in place of the above |
# | the wrong animal or place | −1 more |
# | nonsense in it, or any sentence after the fourth | −2 and nothing else |
#
# Training never sees those points. It sees only the pairs, whose two stories always differ in points. Their labels are synthetic, and we gave them two faults that people's labels also have. Some labels are wrong at random, most often when the two replies are nearly equal. And the labels favour longer replies a little.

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
# ## The idea
#
# The reward model reads each reply of a pair separately, with its prompt, and gives it a score. The same weights score both replies. The loss is small when the chosen reply has the higher score. The next sections explain the picture's $\sigma$, hidden state and value head.
#
# ![One reward model scores the chosen reply and the rejected reply. The gap between the two scores gives the probability of the label, and then the loss.](diagrams/reward_model_pair.svg)
#
# Only the loss needs a pair. After training, the model can score one reply alone, and RL uses that score as the reward.
#
# ## The derivation
#
# The data holds choices, and we want scores, so we need an assumption that connects the two. Write $x$ for a prompt, and $a$ and $b$ for two replies to it.
#
# **1. The assumption.** Each reply has a positive number $u$, its strength, which does not depend on the other reply. Each reply of a pair is chosen in proportion to its strength:
#
# $$P(a \text{ is chosen over } b) = \frac{u_a}{u_a + u_b}.$$
#
# This is the **Bradley-Terry model**. If $a$ is three times as strong as $b$, it is chosen three times in four. In this way, the model allows for labels that disagree with each other.
#
# **2. From strengths to scores.** A network's output can be any number, but a strength must be positive, so we let the network give a score $R$, and set $u = e^R$:
#
# $$P(a \text{ is chosen over } b) = \frac{e^{R_a}}{e^{R_a} + e^{R_b}}.$$
#
# This is a softmax over two replies, with the scores as its logits.
#
# **3. Only the gap matters.** Divide the top and the bottom by $e^{R_a}$, and use $e^{R_b} / e^{R_a} = e^{-(R_a - R_b)}$:
#
# $$P(a \text{ is chosen over } b) = \frac{1}{1 + e^{-(R_a - R_b)}} = \sigma(R_a - R_b).$$
#
# The function $\sigma(d) = 1 / (1 + e^{-d})$ is the **sigmoid**. (This $\sigma$ is not a standard deviation.) It turns any number into a probability. A gap of 0 gives 50%, a gap of 1 gives 73%, and a gap of 3 gives 95%.
#
# **4. The likelihood of the labels.** Write $R_\phi(x, y)$ for the score of reply $y$, where $\phi$ stands for the reward model's weights. Pair $i$ has the prompt $x_i$, the chosen reply $y_i^+$ and the rejected reply $y_i^-$. Its gap is
#
# $$d_i = R_\phi(x_i, y_i^+) - R_\phi(x_i, y_i^-).$$
#
# By step 3, its label has the probability $\sigma(d_i)$. We treat the $N$ labels as independent, so their likelihood is the product of all the $\sigma(d_i)$.
#
# **5. The whole objective.** As in SFT, we take the logarithm, change the sign, and divide by the count:
#
# $$L(\phi) = -\frac{1}{N} \sum_{i=1}^{N} \log \sigma\big(R_\phi(x_i, y_i^+) - R_\phi(x_i, y_i^-)\big).$$
#
# **6. What an update does.** One pair's loss is $-\log \sigma(d) = \log(1 + e^{-d})$. Its derivative is
#
# $$\frac{-e^{-d}}{1 + e^{-d}} = -\Big(1 - \frac{1}{1 + e^{-d}}\Big) = -\big(1 - \sigma(d)\big).$$
#
# The derivative is negative, so gradient descent widens the gap. It raises the chosen reply's score, and lowers the rejected reply's. The pair's weight in the gradient is $1 - \sigma(d)$, which is the probability that the model gives to the opposite label.
#
# ## An example
#
# Here are three pairs. The model ranks the first correctly, has a tie in the second, and ranks the third wrongly.
#
# | Chosen score | Rejected score | Gap $d$ | $\sigma(d)$ | Loss $-\log \sigma(d)$ | Weight $1 - \sigma(d)$ |
# |---|---|---|---|---|---|
# | 2.0 | 0.5 | 1.5 | 0.818 | 0.201 | 0.182 |
# | 0.3 | 0.3 | 0 | 0.5 | 0.693 | 0.5 |
# | −1.0 | 1.0 | −2 | 0.119 | 2.127 | 0.881 |
#
# The mean loss is 1.007. The wrongly ranked pair has almost five times the weight of the correctly ranked one.
#
# **Exercise.** Write `bradley_terry_loss` in [labs/v0_2/bradley_terry_loss.py](../labs/v0_2/bradley_terry_loss.py). It returns each pair's loss, and not the mean. For a large negative gap, the sigmoid rounds to 0 and its logarithm is `-inf`. Look for a function in `torch.nn.functional` that does both steps at once.

# %%
lesson.check("bradley_terry_loss")

# %% [markdown]
# The next cell repeats the example. Each slope is the derivative of a pair's loss with respect to its chosen score.

# %%
preferred = torch.tensor([2.0, 0.3, -1.0], requires_grad=True)
losses = bradley_terry_loss(preferred, torch.tensor([0.5, 0.3, 1.0]))
losses.sum().backward()
print("losses:", [round(loss, 3) for loss in losses.tolist()], f"mean {losses.mean().item():.3f}")
print("slopes:", [round(slope, 3) for slope in preferred.grad.tolist()])

gaps = torch.linspace(-5, 5, 101)
left, right = panels(2, height=2.6)
left.plot(gaps, bradley_terry_loss(gaps, torch.zeros(101)))
left.set(xlabel="gap: chosen score − rejected score", ylabel="loss")
right.plot(gaps, 1 - gaps.sigmoid())
right.set(xlabel="gap: chosen score − rejected score", ylabel="the pair's weight in the gradient")
plt.show()

# %% [markdown]
# A pair with a large negative gap has a weight near 1. A pair with a large positive gap has a weight near 0, but never exactly 0. The loss therefore always favours a wider gap. An untrained model has gaps near 0, so its loss is near $\log 2 = 0.693$.
#
# ## From a language model to a score
#
# A reward model must understand the text, so we start from a language model. Inside a transformer, each token has a vector of numbers, its **hidden state**. In our model, that vector has 128 numbers.
# The last layer of a language model turns each hidden state into 861 logits. We replace that layer with a **value head**, which is a linear layer with one output. Training changes both the head and the transformer.
#
# That gives a number at every position, and we need one for the whole reply. The model is causal, so only the last token's hidden state depends on the whole reply. We read the score there.
#
# In a padded batch, that token is not always in the last column. Nor is it the first end token, which closes the user's turn. And the padding may have the same id as the end token:
#
# | Position | 0 | 1 | 2 | 3 | 4 |
# |---|---|---|---|---|---|
# | Token | prompt | end | reply | end | padding |
# | Id | 5 | 2 | 7 | 2 | 2 |
# | Attention mask | 1 | 1 | 1 | 1 | 0 |
# | Read the score here? | no | no | no | yes | no |
#
# The right position is the last one at which the attention mask is 1.
#
# **Exercise.** Write `sequence_scores` in [labs/v0_2/sequence_scores.py](../labs/v0_2/sequence_scores.py). The padding may be on either side. `hidden[rows, columns]`, with two equally long tensors of indices, picks one vector from each row.

# %%
lesson.check("sequence_scores")

# %% [markdown]
# A reward model's accuracy is the share of pairs in which the chosen reply has the higher score. A tie counts as half. Then a model that gives every reply the same score gets 50%, as random guessing does. In our example, the accuracy is (1 + 0.5 + 0) / 3 = 50%.
#
# The same calculation will later compare the replies of two policies. It is then called a **win rate**.
#
# **Exercise.** Write `win_rate` in [labs/v0_2/win_rate.py](../labs/v0_2/win_rate.py).

# %%
lesson.check("win_rate")

# %% [markdown]
# ## Training
#
# The recipe `reward-model` makes one pass over about 13,000 pairs, and takes a few minutes. We measure it on held-out pairs. Their prompts have 14 topics that training never uses. A topic is an animal and a place.
# The output's agreement rate is the accuracy against the judge, in place of the labels.
#
# **Predict.** The model is trained to predict labels, and it never sees the judge. On the held-out pairs, will it agree more often with the labels or with the judge?

# %%
run = lesson.train("reward-model")
reward_model = load_reward_model(str(run.path))
figures = run.summary["eval_after"]
print(f"It agrees with {figures['accuracy']:.1%} of the labels, and with the judge on", end=" ")
print(f"{figures['agreement_rate']:.1%} of the pairs.")
plot_runs(panels(), {"reward model": [run]}, "loss", smooth=20)
plt.show()

# %% [markdown]
# It agrees more often with the judge. No model can predict which labels are wrong at random, so those labels limit the accuracy that we measure. But random errors point in different directions, and over many training pairs they mostly cancel.
# In the same way, the accuracy on people's labels can be lower than a reward model's true accuracy. This is one seed, and [the results](../docs/results.md#Learning) have three.
#
# An accuracy does not say which rules the model has learned. To find out, we change one thing in a story at a time, and compare the scores.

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
# Compare the lines with each other, because only differences between scores have a meaning. The model of this run has learned the moods, the word "not", and the wrong animal. It has not learned that the place matters.
#
# The last two lines show larger errors. The model does not punish repetition, which was rare in its data. It gives its highest score to the worst story, which has six sentences. No story in its data had more than four.
# An input that is unlike the training data is called **out of distribution**, and nothing in training makes the scores of such inputs correct. [RLHF](v0_3_2_rlhf.ipynb) will train a policy that finds these errors.
#
# ## Calibration
#
# Accuracy checks only the sign of a gap. RL also uses its size, because a larger difference in reward gives a larger update.
#
# By step 3, a gap is a prediction. The model predicts that the reply with the higher score is chosen, with the probability $\sigma(\lvert d \rvert)$. We call that probability its confidence.
# The model is **calibrated** if its confidence matches how often it is right. For example, among the pairs where its confidence is 80%, it should be right in 80%.
#
# To measure this, divide the range from 0 to 1 into equal parts, called bins, and sort the $N$ pairs into them by confidence. Say that bin $k$ holds $N_k$ pairs, that their mean confidence is $c_k$, and that a share $f_k$ of them are right.
# The **expected calibration error** is the mean absolute difference, with each bin weighted by its size:
#
# $$\text{ECE} = \sum_k \frac{N_k}{N} \, \lvert c_k - f_k \rvert.$$
#
# Here is an example with five pairs and ten bins, of which eight are empty:
#
# | Bin | Confidences | Right? | $c_k$ | $f_k$ | Its term |
# |---|---|---|---|---|---|
# | 0.6 to 0.7 | 0.62, 0.65, 0.68 | yes, no, yes | 0.65 | 0.667 | 3/5 × 0.017 = 0.01 |
# | 0.9 to 1 | 0.92, 0.98 | yes, no | 0.95 | 0.5 | 2/5 × 0.45 = 0.18 |
#
# The error is 0.19. Most of it comes from the second bin, where the model is too confident.
#
# **Exercise.** Write `calibration_error` in [labs/v0_2/calibration_error.py](../labs/v0_2/calibration_error.py). You may use a loop over the bins.

# %%
lesson.check("calibration_error")

# %% [markdown]
# ## What breaks
#
# ### Too few pairs
#
# We train a second model on only 100 pairs, and show it each pair 16 times. The pairs go through a file, as your own data would.
# We measure both models on the held-out pairs from the start of this lesson. The recipe used another sample, so the first model's accuracy changes a little.
#
# **Predict.** This model will be less accurate. Will it also be less confident?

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
# The plot sorts the pairs by confidence into six groups of equal size, and the dotted line shows perfect calibration. The first model is near that line. The second model is more confident than the first, and its accuracy is little above 50%.
#
# The second model has adapted to its 100 pairs, and has not learned the rules behind them. That is **overfitting**. Once a model ranks all its training pairs correctly, the only way to lower its loss is to widen the gaps. This is why reward models are usually trained for a single pass over their data.
#
# ### A bias in the labels
#
# Random errors in the labels cancel. An error that always has the same direction does not cancel, and the model learns it. Our labels have a **length bias**: they favour the longer reply, whether or not it is better.
#
# To measure that bias, we must keep the quality fixed, so we take pairs that the judge rates as equal, and count how often the model prefers the longer story. A model that agreed exactly with the judge would have a tie in every pair, so its share would be 50%.
#
# **Predict.** Would you also see the bias in ordinary pairs, whose quality differs?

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
# At equal quality, the model prefers the longer story about six times in ten. In ordinary pairs, it prefers the longer story less than half of the time. A longer story has more sentences that can lose points, and that hides the bias.
# With labels from people, there is no judge that can keep the quality fixed. Such a bias is therefore easy to miss, and a policy that is trained on the scores can learn to write more. Singhal et al. found this with reward models from three public sets of pairs.
#
# **What this does not show.** We did not train a model on labels without the bias, so some of this preference may have other causes. For example, the model overlooks a wrong place, and a longer story can have more of those.
#
# Our judge is a few lines of code, and our stories have three forms of sentence. Real preferences are far harder to learn. The reward models of Ouyang et al. predicted about 70% of people's labels.
# We also drew our labels from the Bradley-Terry model, so its assumption is true here. For people it is only an approximation. They may prefer $a$ to $b$, $b$ to $c$, and $c$ to $a$, and no scores can express that.
#
# ## Summary
#
# - A reward model is a language model with a value head. It gives a reply one score, which is read at the last real token.
# - The Bradley-Terry model says that the probability of a choice is the sigmoid of the gap between two scores. The loss is the negative log-likelihood of the labels.
# - Only differences between the scores of replies to one prompt have a meaning.
# - Random errors in the labels mostly cancel, but a bias is learned. Many passes over few pairs make the model too confident.
# - A high held-out accuracy says nothing about replies that are unlike the training data.
#
# ## Questions
#
# <details><summary>1. Redo the example for one pair, with the chosen score 0.5 and the rejected score 1.5.</summary>
#
# The gap is −1, and σ(−1) = 0.269. The loss is −log 0.269 = 1.313, and the weight is 0.731. The update raises the first score and lowers the second.
# </details>
#
# <details><summary>2. Add 100 to every score. What happens to the loss?</summary>
#
# Nothing, since only gaps appear in it. You could even add a different number for each prompt, so a score of 3 means nothing by itself, and the scores of two reward models cannot be compared. RL still works, because it subtracts a baseline from the reward.
# </details>
#
# <details><summary>3. The same pair is labelled four times. Three labels choose a, and one chooses b. Which gap has the lowest loss?</summary>
#
# Let d be the score of a minus the score of b. Three labels widen d, each with the weight 1 − σ(d). One narrows it, with the weight σ(d). They balance when 3(1 − σ(d)) = σ(d), so σ(d) = 0.75 and d = log 3 = 1.10.
#
# The best confidence equals the share of labels that agree. This is why the first model is nearly calibrated: it keeps meeting new labels that disagree with it, and they stop its gaps from growing.
# </details>
#
# <details><summary>4. The model agrees with the judge on about nine pairs in ten. Will that hold for the replies of a policy that is trained on its scores?</summary>
#
# No. That figure is for stories like those in its training data. The policy learns to write whatever scores highest, and that includes the replies on which the model is most wrong.
# </details>
#
# ## Reading
#
# - Bradley and Terry, *Rank Analysis of Incomplete Block Designs: I. The Method of Paired Comparisons* (1952).
# - Christiano et al., *Deep Reinforcement Learning from Human Preferences* (2017), which learns a reward for RL with this loss.
# - Ouyang et al., *Training Language Models to Follow Instructions with Human Feedback* (2022), which uses it for a language model.
# - Guo et al., *On Calibration of Modern Neural Networks* (2017).
# - Singhal et al., *A Long Way to Go: Investigating Length Correlations in RLHF* (2023).
#
# Next: [write a sampler and SFT from an empty page](v0_2_4_build.ipynb).
