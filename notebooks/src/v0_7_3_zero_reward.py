# %% [markdown]
# # Lab v0.6, lesson 7: on-policy distillation
#
# RL is expensive because it learns so little from each episode. The model writes many tokens, and gets back one number. Often we already have a model that does the task well: a larger one, or one that we trained by RL before.
# Such a model can be a **teacher**. Training another model, the **student**, to behave like it is called **distillation**.
#
# **How much faster can a model learn if a teacher grades every token that it writes?** You need [SFT](v0_2_2_sft.ipynb), [the KL divergence](v0_3_1_kl.ipynb) and [GRPO](v0_3_5_grpo.ipynb). Allow about an hour.

# %%
import matplotlib.pyplot as plt

from agentrl_lab.algos.distillation import distillation_losses
from agentrl_lab.course.agents import teachers_chats
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.train import evaluate, train

lesson = Lesson()

# %% [markdown]
# ## The task
#
# The model must translate two to eight words by a secret table of 60 entries. The reward is 1 only if every word is right. The student, `tiny-agent`, was pretrained on synthetic examples that simple rules wrote, with mistakes. So it is nearly always right about some entries, and mostly wrong about others.
# The teacher, `tiny-teacher`, is the same model after 19,200 episodes of GRPO on this task.

# %%
tasks = GENERATED["cipher", "prompts"].rows(held_out=False)
for task in tasks[:3]:
    print(f"{task.query:58} {task.ground_truth}")

# %% [markdown]
# ## Three ways to learn it
#
# | Method | Who writes the training text | What the student is told |
# |---|---|---|
# | GRPO | the student | one reward for the whole reply |
# | SFT on the teacher's samples | the teacher | the next token, at every position |
# | **On-policy distillation** | the student | the teacher's probabilities, at every position |
#
# GRPO's reward does not say which of eight words was wrong. SFT gives a signal at every token, but only along the teacher's replies. After a mistake of its own, the student must continue a kind of text that it was never trained on.
# This is called **exposure bias**. On-policy distillation has the benefit of each: the student's own replies, and a signal at every token.
#
# ![The student samples. Both models then read that sample, and their probabilities are compared at every token.](diagrams/distillation.svg)
#
# ## The derivation
#
# **1. Compare the two models at one position.** Let $p(v)$ be the student's probability that the next token is $v$. Let $q(v)$ be the teacher's, after the same text. We measure their difference by the KL divergence, a sum over the vocabulary:
#
# $$\mathrm{KL}(p \,\|\, q) = \sum_{v} p(v)\,\big(\log p(v) - \log q(v)\big).$$
#
# It is 0 when the two are equal, and otherwise positive. The model that we train is written first, so this is the reverse KL. The student's probabilities weigh the terms, so it is large when the student often writes a token that the teacher finds unlikely.
# SFT on the teacher's samples has the expected loss $-\sum_v q(v) \log p(v)$. That differs from the forward KL, $\mathrm{KL}(q \,\|\, p)$, only by a term without $p$. So SFT minimises the forward KL, which is large when the student rarely writes a token that the teacher often writes.
#
# **2. Take the gradient.** $\nabla$ is the gradient with respect to the student's weights $\theta$. Each term is a product of two factors, so we use the product rule. The teacher is frozen, so $\nabla \log q = 0$:
#
# $$\nabla \mathrm{KL} = \sum_v \nabla p(v)\,\big(\log p(v) - \log q(v)\big) + \sum_v p(v)\, \nabla \log p(v).$$
#
# **3. The second sum is 0.** The log-derivative trick says that $p\,\nabla \log p = \nabla p$. So the second sum is $\nabla \sum_v p(v)$. Probabilities always add up to 1, and the gradient of 1 is 0.
#
# **4. The first sum is a policy gradient.** Replace its $\nabla p$ with $p\,\nabla \log p$, and give the difference a name:
#
# $$r(v) = \log q(v) - \log p(v), \qquad -\nabla \mathrm{KL} = \sum_v p(v)\, r(v)\, \nabla \log p(v).$$
#
# The right side is the policy gradient of a bandit whose arms are the tokens, and whose rewards are $r(v)$. So lowering the KL is RL with a reward for each token. That reward is positive where the teacher's probability is above the student's.
# We do not need to sample $v$, because we have both distributions and can add up the whole vocabulary. The result has no noise from that choice.
#
# **5. What happens to one logit.** Let $z_v$ be the student's logit for $v$. For a softmax, the derivative of $\log p(u)$ with respect to $z_v$ is $1 - p(v)$ if $u = v$, and otherwise $-p(v)$. Put that into step 4, with $u$ as the name of the token that the sum runs over:
#
# $$-\frac{\partial\, \mathrm{KL}}{\partial z_v} = p(v)\,r(v) - p(v) \sum_u p(u)\,r(u) = p(v)\,\big(r(v) - \bar r\big).$$
#
# $\bar r$ is the student's mean reward, which equals $-\mathrm{KL}$. A token's logit rises if its reward is above that mean. So the exact sum includes a baseline, and we need no group to estimate one.
#
# **6. The whole objective.** Sample replies from the student. Let $p_{i,t}$ and $q_{i,t}$ be the two distributions before token $t$ of reply $i$. Average over all $N$ tokens that the student wrote:
#
# $$L(\theta) = \frac{1}{N} \sum_i \sum_t \mathrm{KL}(p_{i,t} \,\|\, q_{i,t}).$$
#
# The task's reward does not appear. The sampled text is treated as fixed, so a token gets no credit for its effect on later positions. If the student samples at a temperature other than 1, both models' logits are divided by it first.
#
# ## An example
#
# The vocabulary has two words, and the first is right. The student has $p = (0.2, 0.8)$, and the teacher has $q = (0.9, 0.1)$. As always, $\log$ is the natural logarithm.
#
# | Token | $p$ | $q$ | Its reward, $\log q - \log p$ | Its term, $p\,(\log p - \log q)$ |
# |---|---|---|---|---|
# | right | 0.2 | 0.9 | +1.50 | −0.30 |
# | wrong | 0.8 | 0.1 | −2.08 | +1.66 |
#
# The KL is −0.30 + 1.66 = 1.36 nats, so $\bar r = -1.36$. Step 5 gives 0.2 × (1.50 + 1.36) ≈ +0.57 for the right word, and 0.8 × (−2.08 + 1.36) ≈ −0.57 for the wrong one. So an update raises the right word's logit, and lowers the wrong word's by the same amount. This happens whichever word the student sampled.
#
# Compare that with GRPO. Suppose that a reply has eight words, and that each is right with probability 0.6. The reply earns its reward with probability $0.6^8 = 0.017$. A group of eight such replies has only zeros with probability $0.983^8 = 0.87$, and then it teaches nothing. Distillation gets a direction for each of the group's 8 × 8 = 64 words.
#
# **Exercise.** Write `reverse_kl` in [labs/v0_7/reverse_kl.py](../labs/v0_7/reverse_kl.py), which is step 1. It starts from logits. PyTorch computes the gradient, so you need not write steps 2 to 5.

# %%
lesson.check("reverse_kl")

# %% [markdown]
# **Exercise.** Write `distillation_losses` in [labs/v0_7/distillation_losses.py](../labs/v0_7/distillation_losses.py). It puts each written token's KL in that token's place in the batch, and 0 elsewhere. The trainer then takes the mean of step 6.

# %%
lesson.check("distillation_losses")

# %% [markdown]
# The cell prints the KL at each token of one reply of the student's.
#
# **Predict.** At which tokens will it be large?

# %%
student, teacher = load_policy("tiny-agent", "cpu"), load_policy("tiny-teacher", "cpu")
task = next(task for task in tasks if len(task.query.split()) == 7)
prompt = student.chat.prompt([{"role": "user", "content": task.query}])
(reply,) = sample(student.model, [prompt], Sampling(12, temperature=0), student.chat.stop_ids)
written = [False] * len(prompt) + [True] * len(reply.tokens)
batch = Batch.of([prompt + reply.tokens], student.model.device, [written])
logits = [
    score_actions(m.model, batch.ids, batch.attention, batch.actions)[1] for m in (student, teacher)
]
losses = distillation_losses(*logits, batch.actions, 1.0)[batch.actions]
print("The right reply is", task.ground_truth)
for token, loss in zip(reply.tokens, losses.tolist(), strict=True):
    print(
        f"{student.chat.text([token], show_control=True):>12} {loss:5.2f} {'#' * round(4 * loss)}"
    )

# %% [markdown]
# The three wrong words have large losses, and the right ones have small losses. GRPO would give this reply a reward of 0, and the same advantage to all nine tokens.
#
# ## Training
#
# The first cell trains by GRPO and by distillation. The second trains by SFT on 160, 320 and 640 of the teacher's replies, and plots all three methods.
#
# **Predict.** GRPO gets 6,400 episodes. How many will distillation need to do as well? And will SFT on the teacher's samples be worse?

# %%
MEASURED = {"eval.limit": 200}
grpo = lesson.train("cipher", MEASURED | {"eval.every": 10})
distilled = lesson.train("distill", MEASURED | {"eval.every": 2})

# %%
keys = {"model": "tiny-agent", "data.train": teachers_chats(640), "batch_size": 32, "eval.limit": 1}
keys |= {"optim.name": "adam", "optim.lr": 5e-4, "optim.schedule": "constant", "optim.warmup": 0}
imitated = {}
for steps in lesson.size([5, 10, 20], quick=[1]):
    run = train("sft", keys | {"steps": steps}, out=lesson.new_path("sft"), quiet=True)
    imitated[32 * steps] = evaluate(run.path / "model", MEASURED, recipe="cipher").figures["reward"]

axes = panels(width=8.5)
for label, run, size in ("GRPO", grpo, 64), ("on-policy distillation", distilled, 32):
    steps, scores = run.curve("eval/reward")
    axes.plot([size * step for step in steps], scores, marker="o", label=label)
axes.plot(list(imitated), list(imitated.values()), marker="s", label="SFT on the teacher's samples")
axes.axhline(grpo.summary["before"], color="0.5", linestyle=":", label="the starting model")
axes.set(
    xscale="log",
    xlabel="episodes, or the teacher's replies",
    ylabel="held-out replies that are right",
)
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# The horizontal axis is logarithmic. Distillation is right on every held-out prompt after about 450 episodes. GRPO needs about 2,000 to come close. In this run it then falls a little, and ends at about 90%.
#
# SFT on the teacher's samples is not worse here. It is even a little faster. In this task, each word's translation does not depend on the words written before it. So an earlier mistake does not put the student in a new situation, and there is no exposure bias to remove.
# Expect on-policy distillation to beat SFT where mistakes do carry forward, as in long reasoning or in an agent's many turns. This lesson does not show that.
#
# ## What breaks
#
# The loss does not contain the task's reward, so it does not depend on the right answer.
#
# **Predict.** We swap the two models: the student is `tiny-teacher`, and the teacher is `tiny-agent`. What happens to the student?

# %%
swapped = lesson.train(
    "distill", MEASURED | {"model": "tiny-teacher", "teacher.model": "tiny-agent"}
)

# %% [markdown]
# The student falls from about 100% to about 25%, which is near its teacher's level. It copies the teacher's mistakes as well as its skills. So distillation is a cheap way to pass on what RL has found, and it cannot replace the RL that found it. Our teacher's 19,200 episodes are not in the plot.
#
# **What this does not show.** Each curve is one seed, and [the results](../docs/results.md#Distillation) have three. Our teacher is as small as its student, and was trained from the same weights. A real teacher is often many times larger. Its forward pass is then a large part of the cost, and the student may be too small to match it.
#
# ## In other frameworks
#
# | | On-policy distillation |
# |---|---|
# | TRL | `DistillationTrainer` with `beta=1.0`. A test checks that our loss equals it. |
# | verl | `distillation.enabled`. With `distillation.distillation_loss.loss_mode=k1`, it uses the reward $r$ of the sampled token only. |
# | Here | `teacher.model`. `teacher.reward_weight` adds the usual RL loss. |
#
# TRL's `beta` chooses the divergence here: 0 is the forward KL, and 1 is the reverse KL. It is not the coefficient of a KL penalty. The two models must share a tokenizer, or their probabilities would be for different tokens.
#
# ## Summary
#
# - In on-policy distillation, the student samples and the teacher gives its probabilities for each token.
# - The loss is the reverse KL. Its gradient is a policy gradient with a reward for every token.
# - It needs far fewer episodes than RL, but it needs a teacher, and it copies that teacher's mistakes too.
#
# ## Questions
#
# <details><summary>1. Redo the example with p = (0.5, 0.5). What is the KL, and how does the right word's logit move?</summary>
#
# The rewards are log(0.9 / 0.5) = +0.588 and log(0.1 / 0.5) = −1.609. Their mean is −0.511, so the KL is 0.511 nats. Step 5 gives 0.5 × (0.588 + 0.511) = +0.55, so the logit rises.
# </details>
#
# <details><summary>2. Why does the recipe sample only one reply for each prompt?</summary>
#
# GRPO needs a group for its baseline. This loss needs no group, so more different prompts are worth more than repeats of one.
# </details>
#
# <details><summary>3. The teacher gives two good words 0.5 each, and a bad word almost 0. Which student has the lower reverse KL: one that always picks the first good word, or one that gives all three words 1/3?</summary>
#
# The first. Its KL is log(1 / 0.5) = 0.69. The second puts a third of its probability on a word that the teacher finds almost impossible, and that term is very large. Leaving out a good choice raises the reverse KL a little, and adding a bad one raises it a lot.
# </details>
#
# <details><summary>4. Your teacher is behind an API that returns only text. Which method can you use?</summary>
#
# SFT on its samples. On-policy distillation needs the teacher's probabilities for text that the student wrote.
# </details>
#
# ## Reading
#
# - Agarwal et al., *On-Policy Distillation of Language Models: Learning from Self-Generated Mistakes* (2024).
# - Gu et al., *MiniLLM* (2024), on the reverse KL.
# - Ross, Gordon and Bagnell, *A Reduction of Imitation Learning and Structured Prediction to No-Regret Online Learning* (2011), the same idea for robots and games.
#
# Next: [train the agent that you already have](v0_7_6_own_agent.ipynb).
