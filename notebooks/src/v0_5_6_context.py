# %% [markdown]
# # Lab v0.5, lesson 6: when the episode outgrows the context
#
# Our agent had to read eight pages of a diary and answer one question. Every episode was cut off before the question arrived, so every reward was 0.
#
# A model's **context** is the tokens that it reads when it writes a reply, and it has a fixed limit. Until now each turn was added to the context, and nothing was ever removed. An agent that reads many web pages or files soon reaches that limit.
#
# Something must be removed. **How do we train an agent whose context changes during the episode, and can it learn what to keep?** You need [GRPO](v0_3_5_grpo.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour.

# %%
from functools import partial

import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.displays import show_episode
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.envs.context import ContextSettings, ManagedContext
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.rollout.trajectory import as_records
from agentrl_lab.tasks.diary import Diary

lesson = Lesson()

# %% [markdown]
# ## The task
#
# The agent reads a diary of eight pages, one page in each turn. It asks for each page with the reply `next`, and the question arrives like a ninth page. Until then the environment allows no other reply, so `next` has the probability 1 and no gradient. Some pages say that a toy goes to someone. The others are about animals. At the end the agent must say who got the toy last. Each page is equally likely to be the last one about the toy.
# The reward is 1 for the right name, and otherwise 0.
#
# We limit the context to 128 tokens, and the whole episode needs about 200. The limit is artificial, so that the lesson runs quickly. First try the plain agent, which keeps everything.

# %%
diaries = GENERATED["diaries", "prompts"]
tasks, held_out = diaries.rows(held_out=False), diaries.rows(held_out=True)[: lesson.size(200, 4)]
LIMITS = {"max_new_tokens": 12, "max_context": 128}
plain = Rollouts(tasks, Diary, **LIMITS).evaluate(load_policy("tiny-agent", "cpu"), held_out[:50])
print(f"Cut off: {plain['context_limit']:.0%} of episodes. Right: {plain['accuracy']:.0%}.")

# %% [markdown]
# With every reward at 0, every advantage is 0, and RL cannot help.
#
# ## Two ways to remove text
#
# A **sliding window** keeps the task and the latest few turns, and drops the older ones. It is a fixed rule, and it needs no extra replies. We call a reply together with the messages that answered it an **exchange**. Here an exchange is `next` and the page that follows it. With a window of three exchanges, the context changes like this:
#
# | The latest message | The context |
# |---|---|
# | page 3 | task, page 1, page 2, page 3 |
# | page 4 | task, page 2, page 3, page 4 |
# | the question | task, page 7, page 8, question |
#
# We keep or drop an exchange as a whole. Otherwise a tool's result could stay without the call that explains it.
#
# With **notes**, the agent itself decides what to keep. When it asks for page 4, we first ask it to write notes. Its new context holds the task, those notes, and the latest exchange, which is its reply `next` and page 4. The same happens after every three pages. The older pages and the older notes are gone.
#
# ![One episode as three contexts. Only the notes pass from one to the next.](diagrams/context.svg)
#
# The green parts are written by the model. The diagram leaves out the replies `next`. When it writes notes B, it can no longer read pages 1 to 3. A name from those pages reaches the answer only if notes A hold it and notes B repeat it.
#
# With either method, the context is no longer the whole state of the episode. With notes, the agent's own actions decide what it will see later.
#
# **Exercise.** Write `next_context` in [labs/v0_5/next_context.py](../labs/v0_5/next_context.py). After each turn, it decides whether to append the new messages, slide the window, ask for notes, or start again from them.

# %%
lesson.check("next_context")

# %% [markdown]
# ## The gradient
#
# [The loss of lesson 2](v0_5_2_rollouts.ipynb) assumed one growing sequence, and an episode is now several. Number its replies $a_1, \dots, a_K$, notes included, and let $c_k$ be the context in which $a_k$ was sampled. The rule that builds $c_k$ is a part of the environment, so it has no gradient. As before, only the policy's terms remain:
#
# $$\nabla \log P_\theta(\tau) = \sum_{k=1}^{K} \nabla \log \pi_\theta(a_k \mid c_k).$$
#
# No gradient has to pass from the answer back through the text of the notes, because the notes have their own term. GRPO multiplies the sum by the episode's advantage. Two rules follow.
#
# - Each reply is trained under the context that it was sampled in. Each of the diagram's three rows is a training sample of its own. The notes appear again in the next row, but there their loss mask is 0.
# - All of an episode's samples get its advantage, and each episode counts once in the group's mean. This is how the notes are trained. Nobody grades them, but good notes lead to right answers.
#
# ## An example
#
# The toy goes to Ada on page 2, and never again. A group has four episodes. Their advantages subtract the mean, 0.25, and divide by the standard deviation, 0.5:
#
# | Notes A | Notes B | Answer | Reward | Advantage |
# |---|---|---|---|---|
# | it goes to Ada | it goes to Ada | Ada | 1 | +1.5 |
# | it goes to Ada | I saw the fox | Ben | 0 | −0.5 |
# | I saw the owl | it goes to nobody | Kim | 0 | −0.5 |
# | I saw the owl | I saw the fox | Eve | 0 | −0.5 |
#
# The group makes 4 × 3 = 12 training samples. All four episodes wrote notes A in the same context, so we can add up their advantages. "It goes to Ada" gets +1.5 − 0.5 = +1, and "I saw the owl" gets −0.5 − 0.5 = −1.
# The second episode's good notes get a negative advantage because of a later mistake. But over the whole group, the good notes still become more likely.
#
# ## Training
#
# `tiny-agent` imitates [amateurs](v0_5_4_credit.ipynb) whose notes name the toy's owner a little under half of the time, and otherwise an animal. `ManagedContext` wraps the diary, and calls your `next_context`.
#
# **Predict.** The window holds three exchanges, so at the question it shows pages 7 and 8. What is the best accuracy that an agent with this window can reach? There are twelve names.


# %%
def make_trainer(seed, settings):
    policy = load_policy("tiny-agent", "cpu")
    rollouts = Rollouts(
        tasks, lambda task: ManagedContext(Diary(task), settings), seed=seed, **LIMITS
    )
    return RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), lr=1e-4))


with_window = partial(make_trainer, settings=ContextSettings(window=3))
with_notes = partial(make_trainer, settings=ContextSettings(notes_every=3))
experiment = Experiment(held_out, lesson.size(16, quick=1), lesson.size([0, 1, 2], quick=[0]))
runs = {"RL, window": experiment.train(with_window), "RL, notes": experiment.train(with_notes)}
title = "RL improves notes, and cannot improve a window"
plot_trials(panels(width=6), runs, "accuracy", ylabel="right training episodes", title=title)
plt.show()

# %%
print("The start and the controls have notes.")
print_figures(experiment.controls(with_notes) | runs, "accuracy")

# %% [markdown]
# The last page about the toy is page 7 or 8 in a quarter of the diaries. In the other three quarters, the agent can only guess one of the twelve names. The best that it can do is $\frac14 + \frac34 \cdot \frac1{12} \approx 31\%$, give or take 3 points on 200 diaries. No training can recover what the rule has removed.
#
# With notes, RL rises from the sampled start of 47% to 99%. Adding 1 to the logit of `So`, the first word of a useful note, also gives 99%. This task shows how to train across contexts, but it does not need RL.
#
# Rejection sampling reaches only 28% to 52% in these 16 updates. It keeps every right answer, including those with useless notes where the name was on the last pages. RL learns nothing from a group in which all are right, so only the notes that made a difference count.
#
# Here is a held-out diary that the agent got wrong before training.

# %%
start, trained = with_notes(seed=0), runs["RL, notes"][0].trainer
before, after = (t.rollouts.play_held_out(t.policy, held_out[:30]) for t in (start, trained))
old, new = max(zip(before, after, strict=True), key=lambda pair: pair[1].reward - pair[0].reward)
print("Its notes before training:", [piece.replies[-1] for piece in old.trajectories[:-1]])
show_episode(as_records([new])[0])

# %% [markdown]
# ## What breaks with one long sequence
#
# It would be simpler to join the whole episode into one sequence, and train on that. Then notes B and the answer would be scored under a context that still holds all the earlier pages. The model never read that context when it sampled them. The next cell makes such a sequence by joining an episode's three contexts end to end.
#
# **Predict.** We take the starting model's own replies, and compute their log-probabilities in both ways. Which way gives the numbers that the sampler recorded?

# %%
model = start.policy.model


@torch.no_grad()
def log_probs(tokens, actions):
    batch = Batch.of([tokens], model.device, [actions])
    return score_actions(model, batch.ids, batch.attention, batch.actions)[0][0]


gaps = {"each in its own context": [], "as one long sequence": []}
for episode in before:
    pieces = episode.trajectories
    tokens, actions, sampled = (
        [x for p in pieces for x in getattr(p, key)] for key in ("tokens", "actions", "log_probs")
    )
    own = torch.cat([log_probs(piece.tokens, piece.actions) for piece in pieces])
    # The reply "next" is forced, so the sampler recorded 0 for it. Compare only free tokens.
    free = torch.tensor(sampled) != 0
    for name, scored in zip(gaps, (own, log_probs(tokens, actions)), strict=True):
        gaps[name].append((scored - torch.tensor(sampled))[free].abs().sum())
for name, values in gaps.items():
    print(f"{name:24} differs from the sampler by {sum(values) / len(values):.2f} nats an episode")

# %% [markdown]
# Each figure is the sum of the absolute differences at an episode's tokens, averaged over 30 episodes. Only the first way matches the sampler. The second is wrong by about 3 nats in all. If all of that were at one token, its probability would be wrong by a factor of $e^3$, which is about 20. In one long sequence, the update would train replies in contexts that the agent never has. Nothing would raise an error.
# The run's metric `sampler_gap` measures this difference for each token, and should stay near 0.
#
# **What this does not show.** Our notes need to hold one name, and we planted the right kind. A real agent often cannot know which detail it will need later. [The results](../docs/results.md#Agent-recipes) have the full recipe, and both methods work with [any environment for a single agent](../docs/agents.md#Episodes-that-outgrow-the-context).
#
# ## Summary
#
# - A window is a fixed rule, and whatever it drops is lost. Notes are actions, so RL can improve them.
# - An episode with several contexts gives several training samples. All of them get the episode's advantage.
# - Each reply must be trained under exactly the context that it was sampled in.
#
# ## Questions
#
# <details><summary>1. Redo the example if the second episode keeps the name in notes B, and answers correctly. What do the two kinds of notes A get?</summary>
#
# The rewards are 1, 1, 0 and 0. Their mean is 0.5, and their standard deviation is $\sqrt{1/3} = 0.577$. The advantages are ±0.866. "It goes to Ada" gets +1.73 in all, and "I saw the owl" gets −1.73. Fewer later mistakes give the first notes a clearer signal.
# </details>
#
# <details><summary>2. When is a window the better choice?</summary>
#
# When the latest turns hold all that the agent needs, as in the house of [the lesson on credit](v0_5_4_credit.ipynb). It then costs no extra replies, and nothing has to be learned.
# </details>
#
# <details><summary>3. One episode has two contexts, and another has six. Why not treat each context as an episode when we compute the baseline?</summary>
#
# The longer episode would count three times as much in the mean. The baseline would move towards the rewards of long episodes.
# </details>
#
# <details><summary>4. Must the notes be readable by people?</summary>
#
# No. Only the final answer is paid, so any text that the agent itself can use earns the same reward. Ours stay readable because the starting model wrote them so. After long training, do not assume that notes mean what they seem to say.
# </details>
#
# ## Reading
#
# - Yu et al., *MemAgent: Reshaping Long-Context LLM with Multi-Conv RL-based Memory Agent* (2025), which also gives an episode's advantage to all of its contexts.
# - Zhou et al., *MEM1: Learning to Synergize Memory and Reasoning for Efficient Long-Horizon Agents* (2025).
#
# Next: [an agent that writes code](v0_5_7_code.ipynb).
