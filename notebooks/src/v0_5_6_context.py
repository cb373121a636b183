# %% [markdown]
# # Lab v0.6, lesson 5: when the episode outgrows the context
#
# A model's **context** is the tokens that it reads when it writes a reply. It has a fixed limit. So far each turn was added to the context, and nothing was ever removed. An agent that reads many web pages or files soon reaches that limit, and its episode is cut off.
#
# Something must be removed. **How do we train an agent whose context changes during the episode, and can it learn what to keep?** You need [GRPO](v0_3_5_grpo.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour and a half.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.displays import show_episode
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.train import evaluate

lesson = Lesson()

# %% [markdown]
# ## The task
#
# The agent reads a diary of eight pages, one page in each turn. It asks for each page with the reply `next`, and the question arrives like a ninth page. Until then the environment allows no other reply, so `next` has the probability 1 and no gradient. Some pages say that a toy goes to someone. The others are about animals. At the end the agent must say who got the toy last. Each page is equally likely to be the last one about the toy.
# The reward is 1 for the right name, and otherwise 0.
#
# We limit the context to 128 tokens, and the whole episode needs about 200. The limit is artificial, so that the lesson runs quickly. First try the plain agent, which keeps everything.

# %%
keys = {"context.notes_every": 0, "eval.limit": lesson.size(50, quick=2)}
plain = evaluate("tiny-agent", keys, recipe="context").figures
print(f"Cut off: {plain['context_limit']:.0%} of episodes. Right: {plain['accuracy']:.0%}.")

# %% [markdown]
# It never reaches the question. Every reward is 0, so every advantage is 0, and RL cannot help.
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
# **Exercise.** Write `windowed` in [labs/v0_5/windowed.py](../labs/v0_5/windowed.py).

# %%
lesson.check("windowed")

# %% [markdown]
# With **notes**, the agent itself decides what to keep. When it asks for page 4, we first ask it to write notes. Its new context holds the task, those notes, and the latest exchange, which is its reply `next` and page 4. The same happens after every three pages. The older pages and the older notes are gone.
#
# ![One episode as three contexts. Only the notes pass from one to the next.](diagrams/context.svg)
#
# The green parts are written by the model. The diagram leaves out the replies `next`. When it writes notes B, it can no longer read pages 1 to 3. So a name from those pages reaches the answer only if notes A hold it and notes B repeat it.
#
# With either method, the context is no longer the whole state of the episode. This is partial observability, as in [the werewolf game](v0_5_8_werewolf.ipynb). With notes, the agent's own actions decide what it will see later.
#
# **Exercise.** Write `with_notes` in [labs/v0_5/with_notes.py](../labs/v0_5/with_notes.py).

# %%
lesson.check("with_notes")

# %% [markdown]
# ## The derivation
#
# Our loss so far assumed one growing sequence of tokens. An episode is now several sequences, so we derive the gradient again. Number the replies of an episode $\tau$ as $a_1, \dots, a_K$. Notes are replies too. Let $c_k$ be the context in which reply $a_k$ was sampled, and let $o_k$ be the environment's response to it.
#
# **1. The policy gradient.** Let $P_\theta(\tau)$ be the episode's probability when the policy has the weights $\theta$, and let $R(\tau)$ be its reward. The gradient of the expected reward $J$ is the same as for any episode:
#
# $$\nabla J = \mathbb{E}\big[R(\tau)\, \nabla \log P_\theta(\tau)\big].$$
#
# **2. The probability of an episode.** Three things happen in each turn. A fixed rule builds $c_k$ from the task, the pages and the earlier replies. The policy $\pi_\theta$ samples $a_k$ from $c_k$. The environment responds. The rule makes no random choice, so its factor is 1. For a given task, that leaves
#
# $$P_\theta(\tau) = \prod_{k=1}^{K} \pi_\theta(a_k \mid c_k)\; p_{\text{env}}(o_k \mid \text{all that came before}).$$
#
# **3. Take the logarithm and the gradient.** The product becomes a sum. The environment's probabilities $p_{\text{env}}$ do not depend on $\theta$, so their terms disappear:
#
# $$\nabla \log P_\theta(\tau) = \sum_{k=1}^{K} \nabla \log \pi_\theta(a_k \mid c_k).$$
#
# No gradient has to pass from the answer back through the text of the notes. The notes have their own term in this sum.
#
# **4. The whole objective.** Play a group of $n$ episodes of one task, and replace the reward $R_i$ of episode $i$ with GRPO's advantage $A_i$. Below, $\{R_j\}$ is all $n$ rewards. With one update for each batch, nothing is clipped. So with the token mean and no KL penalty, GRPO's loss has the same gradient as this $L$:
#
# $$A_i = \frac{R_i - \text{mean}\{R_j\}}{\text{std}\{R_j\}}, \qquad L(\theta) = -\frac{1}{N} \sum_{i=1}^{n} A_i \sum_{k} \log \pi_\theta(a_{i,k} \mid c_{i,k}).$$
#
# $N$ is the number of tokens that the policy wrote. Two rules follow from this formula.
#
# - Each reply is trained under the context that it was sampled in. So each of the diagram's three rows is a training sample of its own. The notes appear again in the next row, but there their loss mask is 0.
# - All of an episode's samples get its advantage, and each episode counts once in the group's mean. This is how the notes are trained. Nobody grades them, but good notes lead to right answers.
#
# ## An example
#
# The toy goes to Ada on page 2, and never again. A group has four episodes:
#
# | Notes A | Notes B | Answer | Reward | Advantage |
# |---|---|---|---|---|
# | it goes to Ada | it goes to Ada | Ada | 1 | +1.5 |
# | it goes to Ada | I saw the fox | Ben | 0 | −0.5 |
# | I saw the owl | it goes to nobody | Kim | 0 | −0.5 |
# | I saw the owl | I saw the fox | Eve | 0 | −0.5 |
#
# The mean reward is 0.25. The squared distances from it add up to 0.75² + 3 × 0.25² = 0.75. We divide by $n - 1 = 3$, so the standard deviation is $\sqrt{0.75 / 3} = 0.5$. The advantages are 0.75 / 0.5 = +1.5 and −0.25 / 0.5 = −0.5.
#
# The group makes 4 × 3 = 12 training samples. All four episodes wrote notes A in the same context, so we can add up their advantages. "It goes to Ada" gets +1.5 − 0.5 = +1, and "I saw the owl" gets −0.5 − 0.5 = −1.
# The second episode's good notes get a negative advantage because of a later mistake. But over the whole group, the good notes still become more likely.
#
# ## Training
#
# The starting model imitates the amateurs, which are simple rules that we wrote. More than half of their notes are about an animal.
#
# **Predict.** The window holds three exchanges, so at the question it shows pages 7 and 8. What is the best accuracy that an agent with this window can reach? There are twelve names.

# %%
BRIEF = {"eval.limit": 200}
window = lesson.train("context", BRIEF | {"context.notes_every": 0, "context.window": 3})
notes = lesson.train("context", BRIEF)
plot_runs(panels(width=6), {"window": [window], "notes": [notes]}, "accuracy", smooth=3)
plt.show()

# %% [markdown]
# The last page about the toy is page 7 or 8 in a quarter of the diaries. In the other three quarters, the agent can only guess one of the twelve names. So the best that it can do is $\frac14 + \frac34 \cdot \frac1{12} \approx 31\%$, and the window stays near that. A figure from 200 diaries has a standard error of about 3 points, so it can be a little above this limit.
# No training can recover what the rule has removed. With notes, the agent learns to be right nearly always. Here is a held-out diary that it got wrong before training.
# The reply `next` before a request for notes appears again in the following context, where its page answers it.

# %%
pairs = zip(notes.rollouts("eval", 0), notes.rollouts("eval", notes.summary["steps"]), strict=True)
before, after = max(pairs, key=lambda pair: pair[1]["reward"] - pair[0]["reward"])
print(
    "Its notes before training:",
    [c["messages"][-1]["content"] for c in before["seats"]["assistant"]["earlier"]],
)
show_episode(after)

# %% [markdown]
# ## What breaks with one long sequence
#
# It would be simpler to join the whole episode into one sequence, and train on that. Then notes B and the answer would be scored under a context that still holds all the earlier pages. The model never read that context when it sampled them. The next cell makes such a sequence by joining an episode's three contexts end to end.
#
# **Predict.** We take the starting model's own replies, and compute their log-probabilities in both ways. Which way gives the numbers that the sampler recorded?

# %%
model = load_policy("tiny-agent", "cpu").model


@torch.no_grad()
def log_probs(tokens, actions):
    batch = Batch.of([tokens], model.device, [actions])
    return score_actions(model, batch.ids, batch.attention, batch.actions)[0][0]


gaps = {"each in its own context": [], "as one long sequence": []}
for episode in notes.rollouts("eval", 0)[:30]:
    seat = episode["seats"]["assistant"]
    pieces = [*seat["earlier"], seat]
    tokens, actions, sampled = (
        [x for p in pieces for x in p[key]] for key in ("tokens", "actions", "log_probs")
    )
    own = torch.cat([log_probs(piece["tokens"], piece["actions"]) for piece in pieces])
    # The reply "next" is forced, so the sampler recorded 0 for it. Compare only free tokens.
    free = torch.tensor(sampled) != 0
    for name, scored in zip(gaps, (own, log_probs(tokens, actions)), strict=True):
        gaps[name].append((scored - torch.tensor(sampled))[free].abs().sum())
for name, values in gaps.items():
    print(f"{name:24} differs from the sampler by {sum(values) / len(values):.2f} nats an episode")

# %% [markdown]
# Each figure is the sum of the absolute differences at an episode's tokens, averaged over 30 episodes. Only the first way matches the sampler. The second is wrong by about 2 nats in all. If all of that were at one token, its probability would be wrong by a factor of $e^2$, which is about 7. In one long sequence, the update would train replies in contexts that the agent never has. Nothing would raise an error.
# The run's metric `sampler_gap` measures this difference for each token, and should stay near 0.
#
# **What this does not show.** Each curve is one seed, and [the results](../docs/results.md#Agent-recipes) have three. Our notes need to hold one name, and the amateurs sometimes wrote the right kind. A real agent often cannot know which detail it will need later.
#
# ## In other frameworks
#
# The ready-made loops of OpenRLHF and TRL take one sequence for each episode, so they cannot train this agent as it is. In verl, an agent loop may return a list of outputs, one for each context, and all of them get the last one's reward.
# Here the settings are `context.window` and `context.notes_every`. They work with [any environment for a single agent](../docs/agents.md#Episodes-that-outgrow-the-context).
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
# The rewards are 1, 1, 0 and 0. Their mean is 0.5, and their standard deviation is $\sqrt{1/3} = 0.577$. The advantages are ±0.866. So "it goes to Ada" gets +1.73 in all, and "I saw the owl" gets −1.73. Fewer later mistakes give the first notes a clearer signal.
# </details>
#
# <details><summary>2. When is a window the better choice?</summary>
#
# When the latest turns hold all that the agent needs, as in the house of [the lesson on long horizons](v0_5_4_credit.ipynb). It then costs no extra replies, and nothing has to be learned.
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
# Next: [judges and rubrics](v0_7_5_judges.ipynb).
