# %% [markdown]
# # Lab v0.6, lesson 1: scaling out
#
# So far one process has sampled, then trained, then sampled again, and every episode came from the very weights that it updated. A large run
# cannot afford that. It samples on other machines, in another program, while the last update is still going on.
#
# **What does speed cost, and how do we pay it back?** You need [GRPO](v0_3_3_estimators.ipynb), and neither Ray nor vLLM. Allow about two hours.

# %%
import time

import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.algos.off_policy import correction_weights, sequence_log_ratios
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.lm.fast.packing import plant
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.rewards.shaping import overlong_penalty
from agentrl_lab.tasks.sums import sum_tasks

lesson = Lesson()

# %% [markdown]
# ## First, do nothing twice
#
# Before buying machines, stop repeating work. There are two kinds in RL.
#
# **Sampling rereads the past.** To choose a token, each layer attends to the *keys* and *values* of all the earlier ones. Those never change, since a token sees only
# what is before it. So we keep them in a **KV cache**. A reply of $n$ tokens then costs $n$ positions' work instead of about $n^2/2$. Between an agent's turns we keep the cache too,
# and read only the tool's result. It is good until the weights change.

# %%
policy = load_policy("tiny", "cpu")
questions = [[{"role": "user", "content": task.query}] for task in sum_tasks(64, held_out=False)]
prompts = [policy.chat.prompt(question) for question in questions]


def rereading(prompts, count):
    texts = torch.tensor([prompt[-12:] for prompt in prompts])
    for _ in range(count):
        logits = policy.model(texts, use_cache=False).logits[:, -1]
        texts = torch.cat([texts, logits.argmax(dim=-1, keepdim=True)], dim=1)


def with_a_cache(prompts, count):
    sample(policy.model, [prompt[-12:] for prompt in prompts], Sampling(count, 0), stop_ids=())


for write in (rereading, with_a_cache):
    began = time.perf_counter()
    with torch.no_grad():
        write(prompts, lesson.size(40, quick=2))
    print(f"{write.__name__:14}{time.perf_counter() - began:.2f} s")

# %% [markdown]
# **A group repeats its prompt.** Eight episodes share a prompt, and often the start of a reply. We pack them into one row, as a tree. Each token keeps its own position, and an
# attention mask lets it see only its own branch, so the log-probabilities and gradients are exactly those of eight rows. This is **prefix sharing**.
#
# ```
# a b c d        tokens     a b c d e f
# a b e f   ->   positions  0 1 2 3 2 3      e and f do not see c and d
# ```

# %%
torch.manual_seed(0)
replies = sample(policy.model, prompts[:1] * 8, Sampling(56), policy.chat.stop_ids)
group = [prompts[0] + reply.tokens for reply in replies]
packed = sum(len(tree.ids) for tree in plant(group, hidden_size=128))
print(f"One group: {sum(map(len, group))} tokens in eight rows, {packed} when packed")

# %% [markdown]
# Both are on in every run. [Results](../docs/results.md#speed) has what they are worth.
#
# ## Sampling elsewhere, and ahead
#
# An **engine** takes token ids and returns token ids. `rollout.engine=ray` spreads the sampling over workers on a cluster, and `rollout.engine=vllm` hands it to a fast
# inference server. Each holds a *copy* of the weights, which the trainer replaces after every update. [Scaling out](../docs/scaling.md) has the commands.
#
# With hardware of its own, the sampler need not wait for the update. It can start on the next step with the weights that it has:
#
# ```
# staleness 0    sampler  [play 1]          [play 2]          [play 3]
#                trainer          [update 1]        [update 2]
# staleness 1    sampler  [play 1][play 2]  [play 3]
#                trainer          [update 1][update 2]
# ```
#
# Now the episodes come from a policy $\mu$ that is not the $\pi$ being trained. It is older, and may round differently too. Large runs stay a few steps behind. We go to 12, with
# a high learning rate, to see in half a minute what may take them days. `sampler_gap` is the mean distance between a token's log-probabilities under $\mu$ and $\pi$.
#
# **Predict.** Old episodes are still labelled correctly: the right ones are right. So what can go wrong?

# %%
FAST = {
    "steps": 40,
    "rollout.prompts": 4,
    "optim.lr": 3e-4,
    "eval.limit": 100,
    "eval.temperature": 1,
}
STALE = FAST | {"rollout.staleness": 12}
runs = {"fresh": [lesson.train("rlvr", FAST)], "stale": [lesson.train("rlvr", STALE)]}
for axes, metric in zip(panels(2), ("reward", "sampler_gap"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)
plt.show()

# %% [markdown]
# The stale run's reward must lag by 12 steps, since it is the old policy that plays. But it does worse than lag. It climbs, and then collapses to below where it began.
#
# The policy gradient has a brake built in: once $\pi$ stops writing a bad reply, that reply is no longer sampled, and so no longer pushed down. Stale samples remove the brake. $\mu$ keeps supplying the reply,
# and pushing on a probability that is already tiny only damages other things.
#
# ## Importance weights
#
# We want an average under $\pi$, and have samples from $\mu$. Multiply and divide:
#
# $$\mathbb{E}_{a \sim \pi}[f(a)] = \sum_a \mu(a) \frac{\pi(a)}{\mu(a)} f(a) = \mathbb{E}_{a \sim \mu}[\,w(a) f(a)\,], \qquad w = \frac{\pi(a)}{\mu(a)}.$$
#
# A token that $\pi$ has dropped gets $w \approx 0$, and the brake is back. Strictly, $w$ should be a product over the whole reply, but that swings wildly, so each token gets just its own.
# Even that can be huge. We try three corrections. They differ in what they do with an extreme $w$, and each accepts some bias for less noise.
#
# This is not PPO's ratio, which compares $\pi$ with itself a few updates ago and carries the gradient. $w$ is a constant that multiplies PPO's loss.
#
# **Exercise.** Write [`tis_weights`](../labs/v0_6/tis_weights.py). Truncated importance sampling (TIS) clamps $w$.

# %%
lesson.check("tis_weights")

# %% [markdown]
# **Exercise.** Write [`icepop_weights`](../labs/v0_6/icepop_weights.py), which ignores a token whose $w$ is extreme.

# %%
lesson.check("icepop_weights")

# %% [markdown]
# The third judges a whole reply, by the geometric mean of its tokens' ratios. Unlike their product, that does not grow with the reply's length.
# **GSPO** (`algo.ratio=sequence`) puts such a mean in place of PPO's ratio, so that a reply, which earned one reward, is clipped as one.
#
# **Exercise.** Write [`sequence_log_ratios`](../labs/v0_6/sequence_log_ratios.py).

# %%
lesson.check("sequence_log_ratios")

# %% [markdown]
# **Exercise.** Write [`sequence_masked_weights`](../labs/v0_6/sequence_masked_weights.py).

# %%
lesson.check("sequence_masked_weights")
w = torch.tensor([[0.01, 1.0, 1.0], [0.1, 1.0, 8.0]])
trainer, sampler, mask = w.log() - 3, torch.full((2, 3), -3.0), torch.ones(2, 3, dtype=torch.bool)
rows = {"w": w}
for name in ("tis", "icepop", "seq-mask-tis"):
    rows[name] = correction_weights(name, trainer, sampler, mask, low=0.5, high=5)
for name, weights in rows.items():
    print(f"{name:14}", " | ".join(" ".join(f"{x:5.2f}" for x in reply) for reply in weights))
print("geometric means:", sequence_log_ratios(trainer, sampler, mask).exp())

# %% [markdown]
# **Predict.** Look at the first column, a token that $\pi$ has all but dropped. Which correction fails to restore the brake?

# %%
for name in ("tis", "icepop", "seq-mask-tis"):
    runs[name] = [lesson.train("rlvr", STALE | {"algo.correction": name})]
plot_runs(axes := panels(width=7.5), runs, "reward", smooth=3)
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# ICEPOP and the sequence mask recover nearly all: their curves are the fresh one, 12 steps late. TIS collapses too, because its lower bound gives a dropped token a weight of 0.5, and the
# pushing goes on. It is made for small mismatches, such as rounding. That is one seed. Over [three](../docs/results.md#scaling-out), the sequence mask fails once, and TIS with no lower bound recovers fully.
#
# ## Length: a slope instead of a cliff
#
# The longest reply decides how long a batch takes, so there is a limit. But a reply that is cut off scores 0 however good it was, and one token shorter scores 1. DAPO adds a penalty
# that grows as a reply nears the limit, so the model is warned on its way there. That is `overlong.buffer`.
#
# **Exercise.** Write [`overlong_penalty`](../labs/v0_6/overlong_penalty.py).

# %%
lesson.check("overlong_penalty")
print({n: overlong_penalty(n, limit=56, buffer=16) for n in (30, 40, 44, 48, 56, 60)})

# %% [markdown]
# ## Samples that teach nothing
#
# A group whose rewards are all equal is **idle**: its advantages are zero. With $n$ samples of a prompt that is solved with probability $p$, that happens with probability $p^n + (1-p)^n$. It is most of the
# groups on hard prompts, and again once the model is good.
#
# **Dynamic filtering** throws those groups away and draws new prompts until the batch is full. It needs a bound, or a task that is too hard would sample for ever.
#
# **Exercise.** Write [`fill_batch`](../labs/v0_6/fill_batch.py).

# %%
lesson.check("fill_batch")

# %% [markdown]
# Filtering gives up on the hardest prompts, where there is most to learn. **Adaptive balanced sampling** ("Ada") stays with each prompt until it has seen both outcomes. Here it keeps four:
#
# ```
#            round 1   round 2   round 3   kept
# prompt A   1 0 0 1                       1 1 0 0
# prompt B   0 0 0 0   0 1 0 0   1 0 0 0   1 1 0 0
# prompt C   1 1 1 1   1 1 0 1   1 1 1 1   1 1 1 0     out of rounds
# ```
#
# **Exercise.** Write [`play_until_balanced`](../labs/v0_6/play_until_balanced.py).

# %%
lesson.check("play_until_balanced")

# %% [markdown]
# **Exercise.** Write [`choose_balanced`](../labs/v0_6/choose_balanced.py).

# %%
lesson.check("choose_balanced")

# %% [markdown]
# Both methods sample more in each step, so a plot against steps would flatter them. We count tokens.
#
# **Predict.** For the same number of sampled tokens, which learns most?

# %%
SMALL_GROUPS = {"rollout.samples": 4, "eval.limit": 100, "eval.temperature": 1}
by_step, by_token = panels(2)
for method, steps in {"all": 36, "filter": 24, "balanced": 26}.items():
    run = lesson.train("calculator", SMALL_GROUPS | {"selection.method": method, "steps": steps})
    reward, tokens = np.array(run.curve("reward")[1]), np.cumsum(run.curve("sampled_tokens")[1])
    smooth = [reward[max(0, step - 3) : step + 1].mean() for step in range(len(reward))]
    by_step.plot(range(1, len(reward) + 1), smooth, label=method)
    by_token.plot(tokens / 1000, smooth)
by_step.set(xlabel="training step", ylabel="reward in the first round")
by_token.set(xlabel="thousands of tokens sampled")
by_step.legend()
plt.show()

# %% [markdown]
# Plain sampling wins here. Step for step the three are alike, so the extra tokens bought nothing. With $p$ near 0.4, only one group in six was idle to begin with. These methods are for tasks
# where most groups are, so look at `idle_groups` before you pay for one.
#
# Balancing also changes *what* is learned. Write $g_+$ and $g_-$ for the mean of $\nabla \log \pi$ over a prompt's successes and over its failures. Then $g_+ = \nabla p / p$ and $g_- = -\nabla p / (1 - p)$.
# A kept group is half and half whatever $p$ is, so its gradient is proportional to
#
# $$g_+ - g_- = \frac{\nabla p}{p\,(1-p)} = \nabla \log \frac{p}{1-p}.$$
#
# It climbs the log-odds, not the success rate. Going from 1% to 2% counts as much as going from 50% to 67%. That is the point, on hard prompts. But it is a **bias**: a rare success may be a lucky guess or a
# verifier's mistake, and Ada hunts for it and gives it half of the group. And the kept episodes' mean reward is near 0.5 by design, so progress must be read from the first round alone.
#
# ## Questions
#
# <details><summary>1. Sampler and trainer hold the same weights, yet <code>sampler_gap</code> is 0.01. Why?</summary>
#
# They round differently: another precision, other kernels, another order of additions. That is a small mismatch in every token, which TIS corrects well, since $w$ stays near 1.
# </details>
#
# <details><summary>2. A Ray worker dies after sampling half of its requests. Why sample all of them again?</summary>
#
# The half that finished is the short half. Keeping it and dropping the rest would bias the batch against long replies.
# </details>
#
# <details><summary>3. Why must a sampler clear its KV cache when new weights arrive?</summary>
#
# Keys and values are outputs of the old weights. Replies built on them would come from neither policy.
# </details>
#
# ## Reading
#
# - Kwon et al., *Efficient Memory Management for Large Language Model Serving with PagedAttention* (2023): vLLM.
# - Yao et al., *Your Efficient RL Framework Secretly Brings You Off-Policy RL Training* (2025): TIS.
# - Yu et al., *DAPO* (2025): dynamic filtering and the overlong penalty.
# - Zheng et al., *Group Sequence Policy Optimization* (2025).
# - Xiong et al., *Reinforce-Ada* (2025).
#
# Next: [five broken runs](v0_6_2_clinic.ipynb).
