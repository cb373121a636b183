# %% [markdown]
# # Lab v0.7, lesson 3: start when every reward is 0
#
# We gave GRPO a new task, and it sampled 3,200 replies without learning anything. The code was right, and so was the reward. Hardly any reply was right, so almost every group was idle and had no gradient.
#
# RL can only strengthen what the model already does sometimes. **How do we get the first success?** This lesson takes five steps on one task, the cheapest first: four remedies, and a measurement that helps you choose among them. It uses your [SFT](v0_2_4_build.ipynb) and [GRPO](v0_3_7_build.ipynb) builds, and [the KL divergence](v0_3_1_kl.ipynb). Nothing is downloaded, and the cells run for about three minutes. Allow an hour and a half.

# %%
import copy
import random

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.distillation import distillation_losses
from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.minimal.grpo import grpo_update, row_advantages, sample_groups
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.minimal.sft import chat_row, pad_rows, sft_update, train_sft
from agentrl_lab.tasks import cipher
from agentrl_lab.tasks.split import is_held_out

lesson = Lesson()
random.seed(0)
torch.manual_seed(0)
start, tokenizer = pretrained("tiny-agent")

# %% [markdown]
# ## The task
#
# The model must translate eight words by a secret table, and the reward is 1 only if all eight are right. `tiny-agent` was pretrained on synthetic translations with mistakes. We use the 24 entries that were usually wrong there. A test prompt is a new combination of those 24 words.

# %%
HARD = [word for word in cipher.WORDS if cipher.KNOWN[word] < 0.5]


def draw(length=8, held_out=False):
    words = random.sample(HARD, length)
    if is_held_out(str(sorted(words))) != held_out:
        return draw(length, held_out)
    return "Translate: " + " ".join(words), "Code: " + " ".join(cipher.TABLE[w] for w in words)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def prompt(question):
    return tokenizer.apply_chat_template(chat(question), add_generation_prompt=True)["input_ids"]


def score(model, tasks, temperature=0):
    prompts = [prompt(question) for question, _ in tasks]
    replies = generate(model, prompts, 12, tokenizer.eos_token_id, temperature)
    texts = tokenizer.batch_decode(replies, skip_special_tokens=True)
    return sum(text == answer for text, (_, answer) in zip(texts, tasks, strict=True)) / len(tasks)


TESTS = [draw(held_out=True) for _ in range(lesson.size(100, quick=4))]
print(*TESTS[0], sep="\n")

# %% [markdown]
# A real model can copy a line from its prompt, and one remedy depends on that. The tiny model cannot, so we teach it first. The copied lines are random words, which say nothing about the table. A quarter of the chats are like its pretraining data, so that it keeps what it knows. Every method below starts from this model.


# %%
def with_answer(question, answer):
    return f"{question}\n{answer}"


def practice(number):
    task = cipher.draw_task(random, held_out=False)
    if number % 4 == 0:
        return chat(task.query, cipher.amateur(task, [], random))
    line = "Code: " + " ".join(random.sample(cipher.WORDS, len(task.query.split()) - 1))
    return chat(with_answer(task.query, line), line)


_, log = lesson.progress("learning to copy", steps := lesson.size(200, quick=1))
train_sft(start, tokenizer, [practice(n) for n in range(3000)], log, steps, lr=1.5e-3)
print(f"Right on the test prompts, greedy: {score(start, TESTS):.0%}")

# %% [markdown]
# ## Step 1: the prompt
#
# A prompt costs no training, so try it first. Read some failures: does the model misunderstand the task, or is it unable to do it? A prompt mends only the first.
#
# **Predict.** Which of these prompts will get a success?

# %%
tasks = [draw() for _ in range(lesson.size(200, quick=4))]
wordings = {
    "the question alone": lambda question, answer: question,
    "a solved example first": lambda question, answer: f"{with_answer(*draw())}\n{question}",
    "the answer in the prompt": with_answer,
}
for name, wording in wordings.items():
    worded = [(wording(question, answer), answer) for question, answer in tasks]
    print(f"{name:25} {score(start, worded, temperature=1):6.1%} of the sampled replies are right")

# %% [markdown]
# An example does not help this model, which was never trained to use one. It lacks the table. The third prompt works, but a user will not supply the answer. We return to it in step 5.
#
# With real models a prompt often matters more. In [lesson 1](v0_7_1_real_grpo.ipynb), one example was what made SmolLM2 reply with a single word. In [the build](v0_7_2_build.ipynb), the same model wins about 6% of the rooms with one prompt and over 30% with another.
#
# ## Step 2: pass rates
#
# A task's **pass rate** $p$ is the share of sampled replies that are right. A group of 8 has a gradient with the probability $1 - p^8 - (1 - p)^8$, which is about $8p$ for a small $p$. Measure $p$ before you train, and for each kind of task separately. A mean of 5% may hide some tasks at 30% and many at 0.

# %%
for length in (2, 3, 4, 6, 8):
    p = score(start, [draw(length) for _ in range(lesson.size(400, quick=4))], temperature=1)
    print(
        f"{length} words: pass rate {p:5.1%}, groups with a gradient {1 - p**8 - (1 - p) ** 8:4.0%}"
    )

# %% [markdown]
# Each word is right about three times in ten, so eight words are right about once in 15,000 replies. Larger groups cannot mend that. But short prompts do give a gradient, and they use the same table.
#
# ## Step 3: a curriculum
#
# A **curriculum** orders the tasks from easy to hard. Ours begins with two words, and adds a word whenever more than 40% of a step's replies are right. Each method in this lesson is one function that takes a training step on 8 prompts.


# %%
def grpo_step(model, optimizer, length=8):
    tasks = [draw(length) for _ in range(8)]
    rows, rewards = sample_groups(model, tokenizer, tasks, lambda a, b: float(a == b), 8)
    if (advantages := row_advantages(rewards, 8)).any():
        grpo_update(model, optimizer, rows, advantages, 1)
    return sum(rewards) / len(rewards)


def curriculum_step(model, optimizer):
    length = getattr(model, "words", 2)  # each run keeps its level on its own model
    model.words = min(8, length + (grpo_step(model, optimizer, length) > 0.4))


# %% [markdown]
# ## Step 4: demonstrations
#
# If you can write right replies, do SFT on them. They may come from people, a program or a stronger model. Here the reward's own answer is a whole reply.


# %%
def sft_step(model, optimizer):
    sft_update(model, optimizer, [chat_row(tokenizer, chat(*draw())) for _ in range(8)])


# %% [markdown]
# ## Step 5: self-distillation
#
# Often you know the answer, but not the reply that leads to it, such as the reasoning or the tool calls. Then there is nothing for SFT to copy. But the model behaves well when the answer is in its prompt, and it can teach that behaviour to itself.
#
# Training one model, the **student**, to behave like another, the **teacher**, is called **distillation**. In **on-policy distillation** the student writes the reply, and the teacher gives its probabilities at every token of it. In **self-distillation** the teacher is a frozen copy of the student, with more in its context.
#
# ![The student samples from the question alone. A frozen copy reads the question, the answer and that reply. Their probabilities are compared at every token.](diagrams/distillation.svg)
#
# Let $p(v)$ be the student's probability that the next token is $v$, and $q(v)$ the teacher's. The loss at that position is the reverse KL:
#
# $$\mathrm{KL}(p \,\|\, q) = \sum_{v} p(v)\,\big(\log p(v) - \log q(v)\big).$$
#
# Take its gradient by the product rule. The teacher is frozen. One of the two sums is $\sum_v p\, \nabla \log p = \nabla \sum_v p = 0$. In the other, write $\nabla p$ as $p\, \nabla \log p$:
#
# $$-\nabla \mathrm{KL} = \sum_v p(v)\, r(v)\, \nabla \log p(v), \qquad r(v) = \log q(v) - \log p(v).$$
#
# This is [the policy gradient](v0_1_4_policy_gradients.ipynb) of a bandit whose arms are the tokens, with the reward $r(v)$. Every token of every reply has such a reward, also in a reply that is wrong. Through the softmax, the logit of $v$ moves by $p(v)\,(r(v) - \bar r)$, where $\bar r = -\mathrm{KL}$ is the mean reward. The baseline is exact, so no group is needed.
#
# **An example.** There are two words, and the first is right.
#
# | Token | Student, $p$ | Teacher, $q$ | Reward, $r$ | Its logit moves by |
# |---|---|---|---|---|
# | right | 0.2 | 0.9 | +1.50 | +0.57 |
# | wrong | 0.8 | 0.1 | −2.08 | −0.57 |
#
# The KL is 1.36 nats. The update is the same whichever word the student sampled.
#
# **Exercise.** Write `reverse_kl` in [labs/v0_7/reverse_kl.py](../labs/v0_7/reverse_kl.py). It starts from logits, and PyTorch computes the gradient.

# %%
lesson.check("reverse_kl")

# %% [markdown]
# **Exercise.** Write `distillation_losses` in [labs/v0_7/distillation_losses.py](../labs/v0_7/distillation_losses.py). It puts each written token's KL in that token's place in the batch, and 0 elsewhere.

# %%
lesson.check("distillation_losses")

# %% [markdown]
# The teacher's prompt is longer, so the same reply lies in other columns of its batch. `reply_logits` keeps only the logits of the written tokens, which puts both models' logits in the same order.
#
# **Predict.** The cell prints the loss at each token of one reply. Where will it be large?


# %%
def reply_logits(model, questions, replies):
    pairs = zip(map(prompt, questions), replies, strict=True)
    ids, attention, written = pad_rows(
        [(p + r, [False] * len(p) + [True] * len(r)) for p, r in pairs]
    )
    logits = model(input_ids=ids, attention_mask=attention).logits
    return logits[:, :-1][written[:, 1:]], written


def token_losses(student, teacher, tasks):
    questions = [question for question, _ in tasks]
    replies = generate(student, [prompt(q) for q in questions], 12, tokenizer.eos_token_id)
    with torch.no_grad():
        told, _ = reply_logits(teacher, [with_answer(*task) for task in tasks], replies)
    logits, written = reply_logits(student, questions, replies)
    return distillation_losses(logits, told, written, 1.0)[written], replies


def distil_step(model, optimizer, teacher=start):
    optimizer.zero_grad()
    token_losses(model, teacher, [draw() for _ in range(8)])[0].mean().backward()
    optimizer.step()


losses, (reply,) = token_losses(start, start, tasks[:1])
print("The right reply is", tasks[0][1])
for token, loss in zip(reply, losses.tolist(), strict=True):
    print(f"{tokenizer.decode(token):>12} {loss:5.2f} {'#' * round(2 * loss)}")

# %% [markdown]
# The loss is 0 where the answer tells the teacher nothing new. It is large at all eight words, even the four that the student sampled correctly, because it was unsure of those too. GRPO would get nothing from this reply, and distillation gets eight corrections.
#
# ## The comparison
#
# Every method gets 50 steps of 8 prompts, the same optimiser and three seeds.
#
# **Predict.** In which order will they learn?

# %%
STEPS, SEEDS = lesson.size(50, quick=1), lesson.size(3, quick=1)


def run(step, seed):
    random.seed(seed + 1)
    torch.manual_seed(seed)
    model = copy.deepcopy(start)
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    curve, (_, log) = [score(model, TESTS)], lesson.progress(f"seed {seed}", STEPS)
    for number in range(1, STEPS + 1):
        step(model, optimizer)
        if number % 5 == 0:
            curve.append(score(model, TESTS))
        log(curve[-1])
    return curve


methods = {
    "GRPO alone": grpo_step,
    "GRPO with a curriculum": curriculum_step,
    "SFT on demonstrations": sft_step,
    "self-distillation": distil_step,
}
curves = {name: [run(step, seed) for seed in range(SEEDS)] for name, step in methods.items()}

axes = panels(width=8.5)
for colour, (name, seeds) in enumerate(curves.items()):
    print(f"{name:24}", *(f"{curve[-1]:5.0%}" for curve in seeds))
    for seed, curve in enumerate(seeds):
        axes.plot(range(0, STEPS + 1, 5), curve, f"C{colour}", label=None if seed else name)
axes.set(xlabel="training step", ylabel="share of test prompts right, greedy")
axes.set_title("Three remedies work where GRPO gets nothing, and SFT is the fastest")
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# GRPO alone stays at 0 on every seed. The curriculum needs nothing but the reward and easier tasks, and it gets there in about 40 steps, each of 64 sampled replies. Self-distillation needs about 20 steps of 8 replies.
#
# **SFT wins here.** It needs about 15 steps, and samples nothing. Try it first whenever your label is the whole reply. [On real function calls](../docs/real-agents.md#Function-calling), the best prompt got 16.5% right, SFT got 71%, and RL after it added nothing that we could measure.
#
# **What this does not show.** Our answer is the whole reply, so self-distillation has no advantage over SFT. It is meant for replies with reasoning or tool calls that nobody has written down, and we have not tested it on those. Our short prompts also teach exactly what the long ones need. Easy tasks that need another skill would not help.
#
# ## What breaks
#
# The distillation loss does not contain the task's reward. It trusts the teacher.
#
# **Predict.** We take `tiny-agent` as the teacher, as it was before it learned to copy. It still has the right answer in its context. What does the student learn?

# %%
unable = pretrained("tiny-agent")[0]
told = [(with_answer(question, answer), answer) for question, answer in TESTS]
print(f"The teacher, with the answer in its context: {score(unable, told):.0%}")
curve = run(lambda model, optimizer: distil_step(model, optimizer, unable), seed=0)
print(f"Its student: {curve[-1]:.0%}")

# %% [markdown]
# Nothing useful. Before you distil, measure the teacher with its extra context. A second risk does not arise in our task: a real teacher may write "as the given answer says", and the student then learns to cite an answer that it never saw.
#
# A teacher can also be a larger model with the same tokenizer, or one that RL has trained. The loss stays the same, and [the recipe `distill`](../docs/agents.md#On-policy-distillation) does that.
#
# ## Summary
#
# | If | Then |
# |---|---|
# | The model misunderstands the task | Change the prompt. |
# | Some tasks have a pass rate above 0 | Train on those first. |
# | You can make easier tasks that need the same skill | Use a curriculum. |
# | You can write whole right replies | Do SFT, and add RL only if the score still needs it. |
# | You know only the answer, and the model can use it when it is given | Try self-distillation. |
#
# ## Questions
#
# <details><summary>1. The pass rate is 0.1%. About how many groups of 8 do you sample for each one that has a gradient?</summary>
#
# About 125, since a group has a gradient with a probability near 8 × 0.001.
# </details>
#
# <details><summary>2. Redo the example with p = (0.001, 0.999). Why does the right word's logit move so little?</summary>
#
# The rewards are +6.80 and −2.30, and their mean is −2.29. The logit moves by 0.001 × 9.09 = 0.009. The step has the factor p, so the reverse KL is slow to raise a token that the student almost never writes. SFT moves that logit by 1 − p = 0.999.
# </details>
#
# <details><summary>3. Why not pay 1/8 for each right word?</summary>
#
# Do so if you can: partial credit is one more remedy. It needs a task whose parts can be checked separately, and it changes the goal. The model may learn to collect the easy parts, so keep measuring whole successes.
# </details>
#
# ## Reading
#
# - Bengio et al., *Curriculum Learning* (2009).
# - Agarwal et al., *On-Policy Distillation of Language Models: Learning from Self-Generated Mistakes* (2024).
# - Snell, Klein and Zhong, *Learning by Distilling Context* (2022).
#
# Next: [measuring a gain on public data](v0_7_4_svamp.ipynb).
