# %% [markdown]
# # Lab v0.6, lesson 1: asynchronous sampling
#
# So far, one process has sampled, then trained, then sampled again. Every episode came from exactly the weights that it then updated. For an agent, this is slow. An episode may wait minutes for its tools, and the machines that train have nothing to do meanwhile.
#
# A large run therefore samples on other machines, with another program, while the last update is still in progress. Its episodes then come from a policy that differs from the one being trained.
#
# **What goes wrong when the sampler is behind the trainer, and how do we correct it?** You need [importance sampling](v0_1_7_trust_regions.ipynb) and [GRPO](v0_3_5_grpo.ipynb). You need neither Ray nor vLLM. Allow about an hour and a half.

# %%
import time

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.off_policy import correction_weights
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.lm.fast.packing import plant
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.tasks.sums import sum_tasks

lesson = Lesson()

# %% [markdown]
# ## First, remove repeated work
#
# Two savings need no more machines, and do not change what is learned. Use them first.
#
# **1. Keep the keys and values.** With [the KV cache](v0_2_4_build.ipynb), a reply of $T$ tokens costs the work of $T$ positions, and not about $T^2/2$. Between an agent's turns we keep the cache too, and read only the tool's result. The cache is valid until the weights change.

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
# Both functions write 40 tokens for each of 64 prompts, and the one with a cache is several times as fast. The exact times depend on your machine.
#
# **2. Read a group's prompt once.** The eight episodes of a group have the same prompt, and their replies often start alike. For the update, we pack them into one row that holds each shared token once. This is **prefix sharing**.
#
# For example, the rows `a b c d` and `a b e f` become the row `a b c d e f`, with the positions `0 1 2 3 2 3`. An attention mask hides `c` and `d` from `e` and `f`. Every token then sees what it saw in its own row, so the log-probabilities and the gradient are the same. In the cell, `plant` does this packing.

# %%
torch.manual_seed(0)
replies = sample(policy.model, prompts[:1] * 8, Sampling(56), policy.chat.stop_ids)
group = [prompts[0] + reply.tokens for reply in replies]
packed = sum(len(tree.ids) for tree in plant(group))
print(f"One group: {sum(map(len, group))} tokens in eight rows, {packed} when packed")

# %% [markdown]
# The library makes both savings by itself. [The page on speed](../docs/speed.md) has the library's measured times. The next saving is different, because it changes what is learned.
#
# ## The idea
#
# We split the work between two programs. The *trainer* computes gradients and updates the weights. The *sampler* plays episodes with a copy of the weights, which the trainer replaces after each update. The part of the sampler that turns a prompt's token ids into a reply's token ids is the inference engine.
# In our library, `rollout.engine=ray` spreads that work over the workers of a cluster, and `rollout.engine=vllm` gives it to vLLM. [Scaling out](../docs/scaling.md) has the commands.
#
# If the two programs take turns, one of them is always waiting. In **asynchronous training**, the sampler does not wait. It starts the next batch with the weights that it has.
#
# ![Two timelines. With staleness 0, sampler and trainer take turns. With staleness 1, they work at the same time, and batch 2 is played with version 0 of the weights but updates version 1.](diagrams/stale_timeline.svg)
#
# In the picture, v0 is the starting weights, and v1 is the weights after one update. In the lower half, batch 2 is played with v0, but it is used to update v1. The number of training steps by which a batch is behind is its **staleness**. In this lesson each step makes one update, so batch 2's staleness is 1. If playing and updating take equally long, a long run now takes half the time.
#
# The two programs can disagree even with no staleness. They may use another precision, or add numbers in another order, and so they round differently. This is the **training-inference mismatch**.
#
# In both cases the data is off-policy: it comes from another policy than the one that learns. Our plan is to give each token a weight that says how likely the trainer would have been to write it, compared with the sampler.
#
# ## The derivation
#
# Until now, $\pi_{\text{old}}$ meant both the policy that sampled and the policy at the start of the update. Those are now two policies, so we need one more symbol.
#
# | Symbol | Policy | Where its log-probabilities come from |
# |---|---|---|
# | $\mu$ | the sampler's | recorded during sampling |
# | $\pi_{\text{old}}$ | the trainer's, before this step's updates | computed by the trainer, with no gradient |
# | $\pi_\theta$ | the trainer's, during the updates | computed by the trainer, with a gradient |
#
# **1. What we want.** Take one state $s$, which is the text so far. Let $f(a)$ be PPO's clipped term for the next token $a$:
#
# $$f(a) = \min\big(\rho A,\ \text{clip}(\rho, 1 - \epsilon, 1 + \epsilon)\, A\big), \qquad \rho = \frac{\pi_\theta(a \mid s)}{\pi_{\text{old}}(a \mid s)}.$$
#
# PPO maximises the mean of $f$ over tokens that $\pi_{\text{old}}$ samples. Our tokens come from $\mu$, so their plain mean estimates something else.
#
# **2. Weigh each sample.** By [importance sampling](v0_1_7_trust_regions.ipynb), the sampler's tokens give the right mean if we multiply each by its importance weight $w$:
#
# $$\mathbb{E}_{a \sim \pi_{\text{old}}}\big[f(a)\big] = \mathbb{E}_{a \sim \mu}\big[w\, f(a)\big], \qquad w = \frac{\pi_{\text{old}}(a \mid s)}{\mu(a \mid s)}.$$
#
# Do not confuse $w$ with $\rho$. The ratio $\rho$ measures how far this step has moved the policy, and it carries the gradient. The weight $w$ measures how far the sampler was from the trainer before the step. It contains no $\theta$, so it is a constant.
#
# **3. Use one weight for each token.** Step 2 corrects the choice of one token. But $\mu$ also chose the earlier tokens, which made the state, and the later ones, which decided the reward. An exact correction multiplies the weights of all the reply's tokens. That product varies far too much, as [the next lesson](v0_6_2_gspo.ipynb) shows. Each token therefore gets only its own weight, and we accept some bias.
#
# **4. Limit the weight.** Even one token's weight can be huge. If $\mu$ gave a token 0.0001 and the trainer gives it 0.1, then $w = 1000$, and that token outweighs hundreds of others. We therefore choose two bounds, $w_{\text{low}}$ and $w_{\text{high}}$. We start with 0.5 and 5, as in OpenRLHF. There are two common rules for a weight outside them.
#
# **Truncated importance sampling (TIS)** truncates the weight, and not the episode. It replaces the weight with the nearer bound:
#
# $$c(w) = \text{clip}(w,\ w_{\text{low}},\ w_{\text{high}}).$$
#
# **IcePop** leaves the token out:
#
# $$c(w) = \begin{cases} w & \text{if } w_{\text{low}} \le w \le w_{\text{high}} \\ 0 & \text{otherwise.} \end{cases}$$
#
# Both rules accept more bias in return for less variance. TIS as first published has only the upper bound. The lower one will matter in our experiment.
#
# **5. The whole objective.** For token $t$ of reply $i$, multiply GRPO's term by the limited weight. With $N$ written tokens in the batch, the loss is
#
# $$L(\theta) = -\frac{1}{N} \sum_i \sum_t c(w_{i,t})\, \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 1 - \epsilon, 1 + \epsilon)\, A_i\big).$$
#
# When the sampler and the trainer agree, every $w$ is 1, and this is GRPO's loss.
#
# ## An example
#
# A reply is one token, which is either good or bad. The sampler is old, and writes each half of the time, so the mean reward is 0.5, and the advantages are +0.5 and −0.5. The trainer has already learned: it gives the bad token the probability $q = 0.01$.
#
# We ask how strongly the update lowers the bad token's logit $z$. By the derivative of the softmax, from [the lesson on policy gradients](v0_1_4_policy_gradients.ipynb), the slope of $\log \pi_\theta(\text{bad})$ with respect to $z$ is $1 - q = 0.99$. The slope of $\log \pi_\theta(\text{good})$ is $-q = -0.01$.
# In a step's first update $\rho = 1$, so a token's gradient is its advantage times that slope:
#
# - The bad token gives −0.495, and has $w = 0.02$.
# - The good token gives −0.005, and has $w = 1.98$.
#
# Now multiply each token's gradient by how often that token is sampled, and by its weight. Then add the two results.
#
# | Samples and rule | Multiply −0.495 by | Multiply −0.005 by | Mean gradient |
# |---|---|---|---|
# | fresh, from the trainer | 0.01 | 0.99 | −0.0099 |
# | stale, with no weight | 0.5 | 0.5 | −0.25 |
# | stale, with $w$ | 0.5 × 0.02 | 0.5 × 1.98 | −0.0099 |
# | stale, with TIS | 0.5 × 0.5 | 0.5 × 1.98 | −0.1287 |
# | stale, with IcePop | 0.5 × 0 | 0.5 × 1.98 | −0.00495 |
#
# The first row shows a useful property of the policy gradient. Once the policy rarely writes a bad token, that token is rarely sampled, and its gradient becomes small. Stale samples lose this property: the gradient is 25 times too large. The weight $w$ restores it exactly.
#
# **Exercise.** Write `tis_weights` in [labs/v0_6/tis_weights.py](../labs/v0_6/tis_weights.py). Its inputs `trainer` and `sampler` are $\log \pi_{\text{old}}$ and $\log \mu$. Subtract them before you take the exponential, because a very small probability rounds to 0.

# %%
lesson.check("tis_weights")

# %% [markdown]
# **Exercise.** Write `icepop_weights` in [labs/v0_6/icepop_weights.py](../labs/v0_6/icepop_weights.py). A weight may overflow to infinity, and infinity times 0 is not a number. Select the values with `torch.where`, and do not multiply by a mask.

# %%
lesson.check("icepop_weights")

# %% [markdown]
# The next cell repeats the example for many values of $q$. `correction_weights` calls your function for the named rule.
#
# **Predict.** As $q$ goes to 0, the fresh gradient goes to 0. Which of the stale gradients do too?

# %%
q = torch.logspace(-4, -0.31, 200)
trainer = torch.stack([q, 1 - q], dim=1)  # columns: the bad token, the good token
sampler, mask = torch.full_like(trainer, 0.5), torch.ones_like(trainer, dtype=torch.bool)
gradients = torch.stack([-0.5 * (1 - q), 0.5 * -q], dim=1)

axes = panels(width=6)
axes.loglog(q, -(trainer * gradients).sum(dim=1), label="fresh")
for name, label in {"none": "stale", "tis": "stale, TIS", "icepop": "stale, IcePop"}.items():
    weights = correction_weights(name, trainer.log(), sampler.log(), mask, low=0.5, high=5)
    axes.loglog(q, -(sampler * weights * gradients).sum(dim=1), "--", label=label)
axes.set(xlabel="q, the trainer's probability of the bad token", ylabel="size of the gradient")
axes.legend()
plt.show()

# %% [markdown]
# Read the plot from right to left, as the trainer learns. Only IcePop's gradient falls with the fresh one. It halves suddenly at $q = 0.25$, where the bad token's weight falls below 0.5. With no weight, the size stays at 0.25 however small $q$ is. TIS only halves that, because its lower bound raises the bad token's weight to 0.5.
#
# ## Training with stale episodes
#
# A large run is usually only a few steps behind. We train the tiny model on sums, with a staleness of 12 and a high learning rate, so that the harm shows in a short run. The figure `sampler_gap` is the mean of $\lvert \log \pi_{\text{old}} - \log \mu \rvert$ over the trained tokens. It is 0 when every $w$ is 1.
#
# **Predict.** Old episodes still have correct rewards, and in the example the stale gradient had the correct sign. Will the stale run only be late, or will it end worse?

# %%
FAST = {
    "steps": 40,
    "rollout.prompts": 4,
    "optim.lr": 3e-4,
    "eval.limit": 100,
    "eval.temperature": 1,
}
STALE = FAST | {"rollout.staleness": 12, "algo.correction": "none"}
runs = {"fresh": [lesson.train("rlvr", FAST)], "stale": [lesson.train("rlvr", STALE)]}
for axes, metric in zip(panels(2), ("reward", "sampler_gap"), strict=True):
    plot_runs(axes, runs, metric, smooth=3)
plt.show()

# %% [markdown]
# The stale run's reward must be 12 steps late, because the old policy plays the episodes. But the run is not only late. Its reward rises, and then falls below where it began. The right plot shows that its sampler is far from its trainer, while the fresh run's gap is 0. A step in which every group has equal rewards trains on no token, and so has no point in that plot.
#
# The example suggests a reason, which the next experiment tests. The sampler keeps supplying bad replies that the trainer no longer writes, and the update keeps lowering their probabilities. That gains nothing, since they are already tiny. But all replies share one network, so these large updates also change the replies that were right.
#
# ## What breaks: a lower bound on the weight
#
# We repeat the stale run with three corrections: TIS, IcePop, and TIS with $w_{\text{low}} = 0$.
#
# **Predict.** Use the plot of the example. Which of the three will fail?

# %%
CORRECTIONS = {
    "stale, TIS": {"algo.correction": "tis", "algo.correction_low": 0.5},
    "stale, IcePop": {"algo.correction": "icepop"},
    "stale, TIS from 0": {"algo.correction": "tis", "algo.correction_low": 0},
}
for label, settings in CORRECTIONS.items():
    runs[label] = [lesson.train("rlvr", STALE | settings)]
plot_runs(axes := panels(width=7.5), runs, "reward", smooth=3)
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# IcePop recovers nearly everything: its curve is like the fresh one, about 12 steps later. TIS with the lower bound fails as the uncorrected run did. Without the lower bound, TIS recovers too. The important part of a correction here is that a token which the trainer no longer writes gets a weight near 0. For this reason, the library's default for stale samples is TIS from 0.
#
# TIS with the lower bound is meant for a small mismatch, such as rounding, where nearly every $w$ is within the bounds.
#
# **What this does not show.** This is one seed, with a tiny model and an extreme staleness. [The results](../docs/results.md#Scaling-out) have three seeds. The runs also show no gain in speed, because their sampler has no hardware of its own.
#
# ## Summary
#
# - A KV cache and prefix sharing save work, and do not change what is learned.
# - In asynchronous training, the sampler plays the next batch during the update. Its episodes are stale.
# - Stale episodes keep lowering the probability of tokens that the trainer no longer writes. This can ruin a run.
# - The constant weight $w = \pi_{\text{old}} / \mu$ corrects each token. TIS clips an extreme weight, and IcePop sets it to 0.
#
# ## Questions
#
# <details><summary>1. Redo the example with q = 0.1. What are the fresh gradient, the stale one, and those of TIS and IcePop?</summary>
#
# The tokens give −0.45 and −0.05, and their weights are 0.2 and 1.8. The fresh gradient is −0.09, and the stale one is still −0.25. TIS gives −0.1575. IcePop keeps only the good token, and gives −0.045.
# </details>
#
# <details><summary>2. Sampler and trainer hold the same weights, yet <code>sampler_gap</code> is 0.01. Why?</summary>
#
# They round differently, because of another precision or another order of additions. That is a small mismatch in every token. TIS corrects it well, since $w$ stays near 1.
# </details>
#
# <details><summary>3. Why does PPO's clip not protect the stale run?</summary>
#
# The clip acts on $\rho$, which compares the trainer with itself at the start of the step. With one update in a step, $\rho$ is 1 however old the sampler is.
# </details>
#
# <details><summary>4. One of the sampler's machines fails after it has finished half of its replies. Why not train on that half, and drop the rest?</summary>
#
# The half that finished is the short half, so the batch would be biased against long replies. No importance weight corrects that. Our Ray engine samples all of that machine's requests again.
# </details>
#
# <details><summary>5. Why must a sampler clear its KV cache when new weights arrive?</summary>
#
# The keys and values are outputs of the old weights. Replies that used them would come from neither the old policy nor the new one.
# </details>
#
# ## Reading
#
# - Yao et al., *Your Efficient RL Framework Secretly Brings You Off-Policy RL Training* (2025), on the mismatch and TIS.
# - Ling Team, *Every Step Evolves: Scaling Reinforcement Learning for Trillion-Scale Thinking Model* (2025), on IcePop.
# - Kwon et al., *Efficient Memory Management for Large Language Model Serving with PagedAttention* (2023), on vLLM.
#
# Next: [one ratio for a whole reply](v0_6_2_gspo.ipynb).
