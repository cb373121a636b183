# %% [markdown]
# # Lab v0.5, lesson 5: an agent that searches
#
# We asked our starting model for the toy of Eve's friend. It searched for "toy of Eve", read that Eve's toy is a bell, and answered "bell". The search worked and the reading was right, but it was the wrong search. Nobody can label every query and every reading. We do know the right answer to each question.
#
# **Can a model learn to search from the final answer alone?** This is the setting of Search-R1 (Jin et al., 2025). You need [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour.

# %%
from functools import lru_cache

import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.displays import show_episode
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.envs.search import SearchEnv
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards.text import em
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.rollout.trajectory import as_records
from agentrl_lab.tools import Toolbox
from agentrl_lab.tools.search import Index

lesson = Lesson()

# %% [markdown]
# ## The task
#
# Each task has 60 short documents, and one question. The facts are drawn at random for each task: Ada's pet is a fox in one task and an owl in the next, so the model can gain nothing by memorising.
#
# The agent has one tool, `search(query)`, which returns three of the documents. The **query** is the text to search for. The reward is 1 for the right final answer, and otherwise 0.
#
# Half of the questions are **multi-hop questions**: the agent needs one fact before it can search for the next. Each of these searches is one hop. In the diagram, the agent cannot write its second query until it has read the name Ben.
#
# ![An episode with two searches. The model writes the green parts and reads the grey parts.](diagrams/search.svg)

# %%
tasks = GENERATED["facts", "prompts"].rows(held_out=False)
task = next(task for task in tasks if task.info["hops"] == 2)
print(task.query, "->", task.ground_truth)
print(*task.info["documents"][:4], "...", sep="\n")

# %% [markdown]
# ## How the search works
#
# Finding the texts that fit a query is called **retrieval**. A real document is too long to put into the model's input. We first cut it into **passages**, and a search returns whole passages.
# Long paragraphs are cut into windows that overlap. With windows of 3 words and an overlap of 1, "a b c d e" becomes "a b c" and "c d e". The overlap keeps words together that a cut would separate.
#
# **Exercise.** Write `split_passages` in [labs/v0_5/split_passages.py](../labs/v0_5/split_passages.py). Our documents are one sentence each, but your own files will need it.

# %%
lesson.check("split_passages")

# %% [markdown]
# We rank the passages with **BM25**, the standard method of keyword search. It is a fixed formula, which RL does not change. Each word of the query that a passage contains adds to its score. A rare word adds more, a repeated word adds only a little more, and a long passage gets less for each word.
#
# BM25 ignores the order of words. For the query "friend of Ada", the passages "The friend of Ada is Ben" and "The friend of Cleo is Ada" get the same score. The agent must read them to see which one it needs.
#
# **Predict.** Does one search for the whole question find the answer to a question with two hops?

# %%
print(*Index(task.info["documents"]).search(task.query, 3), sep="\n")

# %% [markdown]
# It does not. The passage with the answer holds the friend's name, and the question does not. The agent has to find that name first.
#
# An agent can therefore fail in two ways. Its searches may never show the answer, or it may be shown the answer and still reply wrongly. The two need different remedies, so we record whether a search showed the answer.
#
# **Exercise.** Write `was_retrieved` in [labs/v0_5/was_retrieved.py](../labs/v0_5/was_retrieved.py). The run logs it as `retrieved_rate`. It is not a part of the reward.

# %%
lesson.check("was_retrieved")

# %% [markdown]
# ## Why the final answer can teach the first search
#
# Nobody grades a query, so why should the queries improve? Take a question with two hops, and describe the policy by three numbers.
#
# - With probability $p$, it first searches for the friend. Otherwise it searches at once for "pet of Ada", which is the wrong person.
# - After a search for the friend, it completes the rest correctly with probability $q$. It must read the right name, search again, and copy the answer.
# - After the wrong search, it is right by chance with probability $g$.
#
# The expected reward is the sum over the two ways to be right, and its derivatives say how much each skill is worth:
#
# $$J = p\,q + (1 - p)\,g, \qquad \frac{\partial J}{\partial p} = q - g, \qquad \frac{\partial J}{\partial q} = p.$$
#
# The policy gradient follows these derivatives. It makes the right first search more likely if the rest of the episode then succeeds more often than chance. And it improves the rest only as often as the policy makes the right first search.
#
# **An example.** With $p = 0.3$, $q = 0.8$ and $g = 0.1$, the expected reward is $0.24 + 0.07 = 0.31$. The derivatives are 0.7 and 0.3, so both skills improve. If $p$ reaches 1 and $q$ stays the same, $J$ reaches 0.8.
#
# Now take a model that has neither skill, with $p = 0$ and $q = g = 0.1$. Both derivatives are 0, because each skill is useless without the other. The starting model must sometimes make both hops.
#
# ## Training
#
# We made sure that ours does. `tiny-agent` imitates [amateurs](v0_5_4_credit.ipynb) who sometimes guess, sometimes misread, and notice only 40% of the second hops. Retrieved passages are observations, so [the loss mask](v0_5_2_rollouts.ipynb) leaves them out. The reward `em` pays 1 for an exact match with the answer.
#
# **Predict.** To reach a second hop, the first query must contain the word `friend`. Will one logit bias match RL, as it did for the calculator? Half of the questions must not use that word.


# %%
@lru_cache(maxsize=8)  # a group's episodes search the same documents
def toolbox_for(documents):
    return Toolbox([Index(documents).as_tool(count=3)])


def make_env(task):
    return SearchEnv(task, toolbox_for(tuple(task.info["documents"])))


def make_trainer(seed):
    policy = load_policy("tiny-agent", "cpu")
    rollouts = Rollouts(tasks, make_env, [em], max_new_tokens=16, max_turns=4, seed=seed)
    return RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), lr=2e-4))


held_out = GENERATED["facts", "prompts"].rows(held_out=True)[: lesson.size(200, quick=4)]
experiment = Experiment(held_out, lesson.size(30, quick=2), lesson.size([0, 1, 2], quick=[0]))
runs = {"RL": experiment.train(make_trainer)}
right, searches = panels(2)
title = "Accuracy rises slowly"
plot_trials(right, runs, "accuracy", 8, ylabel="right training episodes", title=title)
title = "as the agent searches more often"
plot_trials(searches, runs, "tool_calls", 8, ylabel="searches in an episode", title=title)
plt.show()

# %%
print_figures(experiment.controls(make_trainer) | runs, "accuracy", "tool_calls")

# %% [markdown]
# It does. RL takes the held-out accuracy from 51% to 83%, and so does adding 1 to the logit of `friend`. Rejection sampling comes within a few points. The bias does no harm to questions of one hop, because the model already reads the question: there `friend` is too unlikely for 1 to matter.
#
# The final answer was enough to find the useful change. But that change was one number, and this task does not need RL. The curves are noisy because each step has only 8 questions, and two of them start high by chance.
#
# Here is a held-out question with two hops, before and after RL.

# %%
start, trained = make_trainer(seed=0), runs["RL"][0].trainer
before, after = (t.rollouts.play_held_out(t.policy, held_out) for t in (start, trained))
pairs = zip(before, after, strict=True)
for record in as_records(max(pairs, key=lambda p: (p[1].reward - p[0].reward, len(p[1].rewards)))):
    show_episode(record)
    print()

# %% [markdown]
# ## Where does it still fail?
#
# The trained agent does not reach 100%. Recall that "The friend of Ada is Ben" and "The friend of Cleo is Ada" get the same score, so either may be shown first. We sort the held-out questions by which of the two a search for the friend shows first.
#
# **Predict.** A model that reads the passages does not depend on their order. Does ours?


# %%
def kind_of(task):
    if task.info["hops"] == 1:
        return "one hop"
    wanted = f"friend of {task.query.split()[-1].rstrip('?')}"
    (first,) = Index(task.info["documents"]).search(wanted, 1)
    return f"two hops, {'right' if wanted in first else 'wrong'} passage first"


kinds = {}
for episode in after:
    kinds.setdefault(kind_of(episode.task), []).append(episode.scores)
print(f"{'':31}{'questions':>10}{'retrieved':>11}{'right':>7}")
for kind, scores in sorted(kinds.items()):
    found, right = (
        sum(s.get(name, 0) for s in scores) / len(scores) for name in ("retrieved_rate", "accuracy")
    )
    print(f"{kind:31}{len(scores):10}{found:11.0%}{right:7.0%}")

# %% [markdown]
# All the failures are in the last row. There the rate of retrieval is as low as the accuracy. The agent fails before its final answer: its searches never show the passage that it needs. In the terms of our example, RL raised $p$, and $q$ stayed low for these questions. It taught the model when to search again. It did not teach the model to tell the two passages apart.
#
# **What this does not show.** RL did not invent the second hop, and our questions have only two forms. A real agent must choose its own keywords. [The results](../docs/results.md#Search) have longer runs, and [the manual](../docs/agents.md#Search) shows how to search your own files.
#
# ## Summary
#
# - A search engine is a part of the environment. RL trains the queries and the reading, and not the ranking.
# - The final answer is enough of a reward to teach a second hop, if the starting model sometimes makes one. Here a logit bias does as well.
# - Log whether the answer was retrieved. It shows whether the agent failed before or after it saw the answer.
#
# ## Questions
#
# <details><summary>1. Redo the example with p = 0.3, q = 0.05 and g = 0.1. What does the agent learn about its first search?</summary>
#
# $J = 0.015 + 0.07 = 0.085$. The derivative with respect to $p$ is $0.05 - 0.1 = -0.05$. The right first search becomes less likely, because the model cannot yet use its result. A warm start on a few complete episodes would raise $q$.
# </details>
#
# <details><summary>2. Why are the facts new in each task?</summary>
#
# With fixed facts, the model could memorise the answers. It would then score well without searching, and fail on every new fact.
# </details>
#
# <details><summary>3. A run has a retrieved rate of 95% and an accuracy of 60%. Would a better search engine help much?</summary>
#
# Probably not. The answer is nearly always in the results. The agent fails to pick it out. Showing fewer passages might help more.
# </details>
#
# <details><summary>4. Why not pay the agent whenever a result contains the answer?</summary>
#
# It could earn that by making many searches, without ever reading their results. A reward for a part of the work is often easier to get than the work itself.
# </details>
#
# ## Reading
#
# - Jin et al., *Search-R1: Training LLMs to Reason and Leverage Search Engines with Reinforcement Learning* (2025).
# - Robertson and Zaragoza, *The Probabilistic Relevance Framework: BM25 and Beyond* (2009).
# - Yang et al., *HotpotQA* (2018), a data set of real multi-hop questions.
#
# Next: [when the episode outgrows the context](v0_5_6_context.ipynb).
