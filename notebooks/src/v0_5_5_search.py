# %% [markdown]
# # Lab v0.5, lesson 6: an agent that searches
#
# A model cannot know a fact that was written after it was trained, or one that is only in your files. It can look the fact up. But it must decide when to search, which words to
# search for, and when it has found enough. We have no labels for those decisions. We only know the right answer to each question.
#
# **Can a model learn to search from the final answer alone?** This is the setting of Search-R1 (Jin et al., 2025). You need [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour and a half.

# %%
import matplotlib.pyplot as plt

from agentrl_lab.course.displays import show_episode, show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rollout.masks import with_observations
from agentrl_lab.tools.search import Index

lesson = Lesson()

# %% [markdown]
# ## The task
#
# Each task has 60 short documents, and one question. The facts are drawn at random for each task. So Ada's pet is a fox in one task and an owl in the next, and the model can gain nothing by memorising.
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
# Finding the texts that fit a query is called **retrieval**. A real document is too long to put into the model's input. So we first cut it into **passages**, and a search returns whole passages.
# Long paragraphs are cut into windows that overlap. With windows of 3 words and an overlap of 1, "a b c d e" becomes "a b c" and "c d e". The overlap keeps words together that a cut would separate.
#
# **Exercise.** Write `split_passages` in [labs/v0_5/split_passages.py](../labs/v0_5/split_passages.py). Our documents are one sentence each, but your own files will need it.

# %%
lesson.check("split_passages")

# %% [markdown]
# We rank the passages with **BM25**, the standard method of keyword search. It is a fixed formula, and RL does not change it. It combines three rules for a word $w$ of the query and a passage $d$.
#
# **1. A rare word counts more.** A word that is in every passage does not help to choose one. Let $N$ be the number of passages, and $n_w$ the number that contain $w$. Then
#
# $$\text{rarity}(w) = \ln\left(1 + \frac{N - n_w + 0.5}{n_w + 0.5}\right).$$
#
# The fraction compares the passages without the word to those with it. The 0.5 prevents a division by 0, and the 1 keeps the result positive. Other texts call this number the inverse document frequency (IDF).
#
# **2. A repeated word counts only a little more.** If the word occurs $f_{w,d}$ times in the passage, we multiply its rarity by $f_{w,d} / (f_{w,d} + c)$. With the constant $c = 1.5$, that is 0 for no occurrence, 0.4 for one and 0.57 for two. It never reaches 1.
#
# **3. A long passage gets less for each word.** It is more likely to contain a word by chance. Let the passage have $L_d$ words, and let $\bar L$ be the mean length of all passages. We multiply $c$ by $1 - b + b\,L_d / \bar L$, with the constant $b = 0.75$. That factor is 1 for a passage of the mean length, and 1.75 for one that is twice as long.
#
# The whole score adds one term for each word of the query:
#
# $$\text{score}(d) = \sum_{w} \text{rarity}(w) \cdot \frac{f_{w,d}}{f_{w,d} + c\,(1 - b + b\,L_d / \bar L)}.$$
#
# Other texts write $k_1$ for $c$. Many also multiply the score by $k_1 + 1$, which does not change the ranking.
#
# **An example.** All our passages have the same length, so $L_d = \bar L$, and the fraction in the score is $1 / (1 + 1.5) = 0.4$ for a word that occurs once. Take the query "pet of Ada", with $N = 60$:
#
# | Word | Passages with it | Rarity | Times 0.4 |
# |---|---|---|---|
# | pet | 12 | ln(1 + 48.5 / 12.5) = 1.585 | 0.634 |
# | of | 60 | ln(1 + 0.5 / 60.5) = 0.008 | 0.003 |
# | Ada | 6 in this example | ln(1 + 54.5 / 6.5) = 2.239 | 0.896 |
#
# "The pet of Ada is fox" has all three words, and scores 0.634 + 0.003 + 0.896 = 1.53. "The toy of Ada is kite" scores 0.90, and "The pet of Ben is owl" scores 0.64.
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
# Nobody grades a query. So why should the queries improve? Take a question with two hops, and describe the policy by three numbers.
#
# - With probability $p$, it first searches for the friend. Otherwise it searches at once for "pet of Ada", which is the wrong person.
# - After a search for the friend, it completes the rest correctly with probability $q$. It must read the right name, search again, and copy the answer.
# - After the wrong search, it is right by chance with probability $g$.
#
# **1. The expected reward.** It is the sum over the two ways to be right:
#
# $$J = p\,q + (1 - p)\,g.$$
#
# **2. Its derivatives.** They say how much the reward rises with each of the two skills, $p$ and $q$:
#
# $$\frac{\partial J}{\partial p} = q - g, \qquad \frac{\partial J}{\partial q} = p.$$
#
# The policy gradient follows these derivatives. So it makes the right first search more likely if the rest of the episode then succeeds more often than chance. And it improves the rest only as often as the policy makes the right first search.
#
# **An example.** With $p = 0.3$, $q = 0.8$ and $g = 0.1$, the expected reward is $0.24 + 0.07 = 0.31$. The derivatives are 0.7 and 0.3, so both skills improve. If $p$ reaches 1 and $q$ stays the same, $J$ reaches 0.8.
#
# Now take a model that has neither skill, with $p = 0$ and $q = g = 0.1$. Both derivatives are 0, because each skill is useless without the other. So the starting model must sometimes make both hops.
#
# ## Which tokens are trained
#
# [The lesson on rollouts](v0_5_2_rollouts.ipynb) derived the loss. We apply it to search here. Write an episode $\tau$ as its tokens $z_1, z_2, \dots$, and write $z_{<t}$ for those before place $t$. The loss mask $m_t$ is 1 where the model wrote $z_t$. It is 0 on the prompt and on the retrieved passages, which are observations.
#
# **1. The probability of an episode.** For a given task, it has one factor from the policy $\pi_\theta$ for each written token, and one factor from the search engine for each result:
#
# $$P_\theta(\tau) = \prod_{t:\,m_t = 1} \pi_\theta(z_t \mid z_{<t}) \;\times \prod_{\text{searches}} p_{\text{env}}(\text{result} \mid \text{query}).$$
#
# **2. The gradient.** The logarithm turns the products into sums. The result of a given query does not depend on the weights $\theta$, so the search engine's terms have no gradient:
#
# $$\nabla \log P_\theta(\tau) = \sum_t m_t\, \nabla \log \pi_\theta(z_t \mid z_{<t}).$$
#
# **3. The whole objective.** The policy gradient multiplies this by the advantage $A_i$ of episode $i$. In [GRPO](v0_3_5_grpo.ipynb) that is the episode's reward minus its group's mean, divided by the group's standard deviation.
# We make one update for each batch, so every probability ratio is 1, and nothing is clipped. GRPO's loss then has the same gradient as
#
# $$L(\theta) = -\frac{1}{\sum_{i,t} m_{i,t}} \sum_{i,t} m_{i,t}\, A_i \log \pi_\theta(z_{i,t} \mid z_{i,<t}).$$
#
# **An example.** Suppose that an episode has 30 written tokens and 60 retrieved ones, and that its advantage is −1. With the mask, the update makes those 30 tokens less likely. Without it, the update also makes the 60 retrieved tokens less likely, although the model did not choose them.
#
# Some of those terms are also large. The derivative of a token's log-probability with respect to its logit is 1 minus its probability. For a copied name with the probability 0.98, that is 0.02. A name in a passage is drawn at random from 12 names. With the probability 1/12, its derivative is 0.92, which is 46 times as much.
#
# **Exercise.** Write `with_observations` in [labs/v0_5/with_observations.py](../labs/v0_5/with_observations.py). It builds a wrong mask, which is also 1 on the retrieved text, for the experiment below.

# %%
lesson.check("with_observations")

# %% [markdown]
# ## Training, and what breaks without the mask
#
# The starting model, `tiny-agent`, was pretrained on synthetic episodes. They were played by simple rules that we wrote, which we call amateurs. The amateurs sometimes guess, sometimes misread, and mostly overlook the second hop.
#
# **Predict.** We train twice, once with each mask. Will the wrong mask make learning slower, stop it, or make the model worse than it began?

# %%
BRIEF = {"steps": 50, "eval.limit": 200}
masked = lesson.train("search", BRIEF)
unmasked = lesson.train("search", BRIEF | {"algo.mask_observations": False})
runs = {"only written tokens": [masked], "retrieved text too": [unmasked]}
for axes, metric in zip(panels(2), ("accuracy", "tool_calls"), strict=True):
    plot_runs(axes, runs, metric, smooth=5)
    axes.set_ylim(bottom=0)
plt.show()

# %% [markdown]
# Each training step has only 8 questions, so the curves are noisy. The first point is high by chance, and the sampled accuracy really starts near 60%.
#
# With the right mask, the agent learns to make about 1.5 searches in an episode. That is what the task needs, since half of the questions have two hops. Its sampled accuracy rises to almost 80%.
#
# With the wrong mask, it learns much more slowly. After 50 steps it makes only about 1.2 searches, and its sampled accuracy has hardly moved. Much of each update goes into predicting passages, which cannot raise the reward.
#
# The two held-out scores, printed above the plots, are both near 90%. With 200 questions, their difference may be chance. They are so close because in evaluation the model always takes its likeliest token. A small change is enough to make the second hop the likeliest choice. This is one seed, and [the results](../docs/results.md#Search) have longer runs on three.
# On this small task, the wrong mask slows learning and does not stop it. Search-R1's authors report a lower final score without the mask.
#
# Here is one held-out question with two hops, before and after training with the right mask. Below it are the second episode's tokens, with the trained ones in green.

# %%
pairs = zip(
    masked.rollouts("eval", 0), masked.rollouts("eval", masked.summary["steps"]), strict=True
)
before, after = max(
    pairs, key=lambda p: (p[1]["reward"] - p[0]["reward"], len(p[1]["rewards"]) == 3)
)
show_episode(before)
print()
show_episode(after)
seat = after["seats"]["assistant"]
print(
    f"\nThe mask holds {sum(seat['actions'])} tokens, and the wrong one {sum(with_observations(seat['actions']))}."
)
show_tokens(load_policy("tiny-agent").chat, seat["tokens"], seat["actions"])

# %% [markdown]
# ## Where does it still fail?
#
# The trained agent does not reach 100%. Recall that "The friend of Ada is Ben" and "The friend of Cleo is Ada" get the same score, so either may be shown first. We sort the held-out questions by which of the two a search for the friend shows first.
#
# **Predict.** A model that reads the passages does not depend on their order. Does ours?


# %%
def kind_of(task):
    if task["info"]["hops"] == 1:
        return "one hop"
    wanted = f"friend of {task['query'].split()[-1].rstrip('?')}"
    (first,) = Index(task["info"]["documents"]).search(wanted, 1)
    return f"two hops, {'right' if wanted in first else 'wrong'} passage first"


kinds = {}
for episode in masked.rollouts("eval", masked.summary["steps"]):
    kinds.setdefault(kind_of(episode["task"]), []).append(episode["scores"])
print(f"{'':31}{'questions':>10}{'retrieved':>11}{'right':>7}")
for kind, scores in sorted(kinds.items()):
    found, right = (
        sum(s.get(name, 0) for s in scores) / len(scores) for name in ("retrieved_rate", "accuracy")
    )
    print(f"{kind:31}{len(scores):10}{found:11.0%}{right:7.0%}")

# %% [markdown]
# Nearly all the failures are in the last row. There the rate of retrieval is as low as the accuracy. So the agent fails before its final answer: its searches never show the passage that it needs. In the terms of our example, RL raised $p$, and $q$ stayed low for these questions. It taught the model when to search again. In 50 steps, it did not teach the model to tell the two passages apart.
#
# **What this does not show.** The amateurs sometimes made both hops, so RL made a rare behaviour the usual one. It did not invent the second hop. Our questions also have only two forms. A real agent must choose its own keywords.
#
# ## In other frameworks
#
# | | The loss mask | The search |
# |---|---|---|
# | OpenRLHF | `action_ranges`, from the agent in `--train.agent_func_path` | inside that agent |
# | verl | `response_mask`, from the agent loop | a tool in `multi_turn.tool_config_path` |
# | TRL | `tool_mask`, made by `GRPOTrainer` | a function in `tools` |
#
# To search your own files here, set `search.documents` to their folder. [The manual](../docs/agents.md#Search) has the details.
#
# ## Summary
#
# - A search engine is a part of the environment. RL trains the queries and the reading, and not the ranking.
# - The final answer is enough of a reward to teach a second hop, if the starting model sometimes makes one.
# - Retrieved text is read and not trained. Its probability does not depend on the policy, so it is not in the policy gradient.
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
# Next: [credit over many turns](v0_5_4_credit.ipynb).
