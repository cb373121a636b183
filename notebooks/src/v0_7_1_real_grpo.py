# %% [markdown]
# # Lab v0.7, lesson 1: GRPO on a real model
#
# We gave SmolLM2 the words "monkey, shoulder, screwdriver", and asked which is a tool. It replied: "A tool is a tool, but a tool is a tool." One solved example in the prompt made it right about half of the time. A few minutes of GRPO made that about two times in three.
#
# Our tiny models were made to be easy to train. A model from the Hugging Face Hub has defaults that were chosen for chatting, and several of them break RL with no error message. **What does a whole GRPO program need, with nothing of this course in it?**
#
# You need [GRPO](v0_3_5_grpo.ipynb). The lesson downloads SmolLM2-135M-Instruct (270 MB), and trains it for about five minutes on a CPU, in about 5 GB of memory. There are no exercises. Allow an hour.

# %%
import inspect
import json
import random

import matplotlib.pyplot as plt
import torch
from IPython.display import Markdown

from agentrl_lab.course.catalogue import PACKAGE
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.real_grpo import RECORD, load_program
from agentrl_lab.minimal.grpo import train_grpo

lesson = Lesson()

import transformers
from transformers import AutoModelForCausalLM

transformers.logging.disable_progress_bar()
program = load_program()  # examples/real_grpo.py
MODEL = lesson.size(program.MODEL, quick=PACKAGE / "lm" / "tiny")
TESTS = program.draw_tests(lesson.size(100, quick=2))


def show(*functions):
    return Markdown("```python\n" + "\n\n".join(map(inspect.getsource, functions)) + "```")


# %% [markdown]
# ## The program
#
# [examples/real_grpo.py](../examples/real_grpo.py) imports only torch, transformers and peft, which is Hugging Face's library for LoRA. Copy it into a project of your own. We read it one function at a time, and try each trap where it arises.
#
# ![The program loads a model, repeats sampling, grading and an update, and saves the model. Four of the six traps lie on that path.](diagrams/real_grpo.svg)
#
# A question lists three words, and asks which is an animal, a fruit, or one of four other kinds. The test uses words that training never shows, so the model must use what it knew before. Every chat opens with an instruction and one solved example.

# %%
print(*program.OPENING, *TESTS[:2], sep="\n")
show(program.draw_task, program.grade)

# %% [markdown]
# The *strict* score wants the word alone. The *lenient* score also accepts "The tiger is an animal". If only the strict score rises, the model has learned the form of the answer and nothing else. The reward is the mean of the two.
#
# ## Loading
#
# **LoRA** freezes each weight matrix $W$, and trains two thin matrices beside it. The layer computes $Wx + \frac{\alpha}{r} BAx$, where $A$ has $r$ rows and $B$ has $r$ columns. $B$ starts at 0, so training starts from the model as it was. Gradients and Adam's two averages are kept only for $A$ and $B$. The learning rate is usually about ten times that for all the weights. Ours is higher still, because we take few steps.

# %%
random.seed(0)
torch.manual_seed(0)
model, tokenizer = program.load(MODEL)
model.print_trainable_parameters()
show(program.load)

# %% [markdown]
# ### Trap 1: bfloat16 swallows the step
#
# Without `dtype`, `from_pretrained` keeps the type of the saved weights. That is usually **bfloat16**, a 16-bit number with two or three significant digits. Adam moves each weight by about the learning rate, and 1e-6 is a usual rate for RL on all the weights.
#
# **Predict.** What share of a matrix's weights does one such step change?

# %%
saved = AutoModelForCausalLM.from_pretrained(MODEL).model.layers[0].mlp.up_proj.weight.detach()
print(f"Loaded as {saved.dtype}. A typical weight is {saved.abs().median():.2f}.")
for dtype in (torch.bfloat16, torch.float32):
    weight = saved.to(dtype, copy=True).requires_grad_()
    weight.grad = torch.randn_like(weight)
    torch.optim.Adam([weight], lr=1e-6).step()
    print(f"{dtype}: {(weight != saved.to(dtype)).float().mean():.2%} of the weights changed")

# %% [markdown]
# The sum is rounded back to the old value, so the loop runs and the model hardly changes. Keep the trained weights in float32. On a GPU, the frozen weights may stay in bfloat16.
#
# ## Sampling

# %%
show(program.sample)

# %% [markdown]
# ### Trap 2: `generate` samples from another policy
#
# The policy gradient assumes that replies come from the probabilities that the loss uses. By default, `generate` keeps only the 50 likeliest tokens. A model's `generation_config.json` may also set a temperature, `top_p` or a repetition penalty.

# %%
chat = [{"role": "user", "content": "Name any word."}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
asked = {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
usual, whole = (
    model.generate(**prompt, **asked, do_sample=True, **how).scores[0][0].softmax(dim=0)
    for how in ({}, {"top_k": 0})
)
print(f"By default, {(usual > 0).sum()} of {len(usual)} tokens can be sampled.")
print(f"The policy gives the others a probability of {whole[usual == 0].sum():.0%}.")

# %% [markdown]
# The tokens that are left out would never be tried, so they would never earn a reward or a penalty. Pass every sampling setting yourself.
#
# ### Trap 3: padding on the right
#
# `generate` continues each row from the last column. A tokenizer usually pads on the right, and then a short prompt is continued from its padding.

# %%
questions = [
    "red, cow, bus. Which is a color?",
    "strawberry, screwdriver, elbow. Which is a body part?",
]
chats = [[*program.OPENING, {"role": "user", "content": question}] for question in questions]
for side in ("right", "left"):
    tokenizer.padding_side = side
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        first = model(**batch).logits[0, -1].argmax()
    print(
        f"Padded on the {side}, the shorter prompt's reply begins with {tokenizer.decode(first)!r}"
    )

# %% [markdown]
# ### Trap 4: the end token looks like padding
#
# `generate` fills a finished row with the padding token. The obvious loss mask is therefore `ids != pad_token_id`. But SmolLM2 uses one token for both jobs.

# %%
print(f"End token: {tokenizer.eos_token}  Padding token: {tokenizer.pad_token}")
ids, _, written, _ = program.sample(model, tokenizer, questions[:1] * 8, limit=4)
row = written.sum(dim=1).argmin()
reply = ids[row, -written.shape[1] :]
print("the shortest reply: ", tokenizer.convert_ids_to_tokens(reply))
print("ids != pad_token_id:", (reply != tokenizer.pad_token_id).tolist())
print("written:            ", written[row].tolist())

# %% [markdown]
# The obvious mask leaves out the end token. Stopping is an action, and with that mask it is never reinforced. `sample` marks everything up to the *first* end token, and that token too.
#
# ### Trap 5: a tool's result, rendered alone
#
# This program has one turn. When you add a tool, you must append the tokens of each result to the row. It is tempting to render that message alone.

# %%
print(tokenizer.apply_chat_template([{"role": "tool", "content": "42"}], tokenize=False))

# %% [markdown]
# The template took it for the start of a chat, and added a system prompt. The template of IBM's Granite models does the same. The model would be trained on conversations that it never meets in use. Render the message after earlier ones and keep only the new part, as in [the agent build](v0_5_3_build.ipynb).
#
# ### Trap 6: tasks that the model cannot do
#
# Correct code learns nothing from a group whose rewards are all 0. Before you train, sample a few groups and read them.

# %%
rng = random.Random(0)
pairs = [(rng.randrange(12, 99), rng.randrange(12, 99)) for _ in range(3)]
products = [(f"What is {a} * {b}?", str(a * b)) for a, b in pairs]
for question, truth in products + [program.draw_task(rng) for _ in range(3)]:
    replies = program.sample(model, tokenizer, [question] * lesson.size(8, 2), limit=6)[-1]
    right = sum(truth in reply.lower() for reply in replies)
    print(f"{question:46} {right} of {len(replies)} hold {truth!r:9} such as {replies[0]!r}")

# %% [markdown]
# Multiplication looks like a good task, since it is easy to check, but these groups would give no gradient. Some replies are cut off here, so try a longer limit before you drop a task. On our own task, two of the three groups have both right and wrong replies. [Lesson 3](v0_7_3_zero_reward.ipynb) is about what to do when none has.
#
# ## Training
#
# `logits_to_keep` makes logits only for the reply's columns. With 49,152 tokens in the vocabulary, the prompt's logits would take much of the memory. The loss is [GRPO's](v0_3_5_grpo.ipynb), with no KL term.

# %%
show(program.grpo_loss, program.train, program.measure)

# %% [markdown]
# **Predict.** Choosing one of the three words at random scores 33%. Training sees only 64 questions. Will the lenient score rise, or only the strict one?

# %%
curve, log = lesson.progress("GRPO", steps := lesson.size(16, quick=1))
program.train(model, tokenizer, log, steps)
live = program.measure(model, tokenizer, TESTS, greedy=True)

recorded = json.loads((lesson.course.root / RECORD).read_bytes())
runs = {"GRPO, this run": live | {"curve": curve}}
runs |= {f"GRPO, recorded seed {run['seed']}": run for run in recorded["runs"]}
print(f"{'':24} strict lenient")
for name, scores in (recorded["controls"] | runs).items():
    print(f"{name:24} {scores['strict']:6.0%} {scores['lenient']:7.0%}")
axes = panels(width=7)
for name, run in runs.items():
    axes.plot(range(1, len(run["curve"]) + 1), run["curve"], label=name)
axes.set(xlabel="training step", ylabel="mean reward of 32 sampled replies", ylim=(0, 1.03))
axes.set_title("The reward rises within 16 steps")
axes.legend()
plt.show()

# %% [markdown]
# The best start is the greedy one, with a lenient score of 49%. Four examples make no difference that we can measure. GRPO reaches 64% and 73% on these two seeds, and 63% on a third (`python examples/real_grpo.py 2`). Part of the lenient gain may still be form, since the model also learns to reply with a word from the list. Counting from the strict score of the prompt with no example, we could have claimed a gain of over 60 points. With 100 test questions, each score is uncertain by about 10 points.
#
# **SFT does as well.** On as many questions it reaches 68%, in a sixth of the time, because here the label is the whole reply. We chose this task to show the program quickly. In [the next lesson](v0_7_2_build.ipynb) nobody has the right replies, and only a reward is available.
#
# These are the first eight test questions, before and after training.

# %%
before = recorded["controls"]["untrained, greedy"]["replies"]
for (question, _), old, new in list(zip(TESTS, before, live["replies"], strict=False))[:8]:
    print(f"{question:54} {old!r:16} -> {new!r}")

# %% [markdown]
# ## Saving
#
# `merge_and_unload` adds $\frac{\alpha}{r} BA$ to each $W$. The result is an ordinary model that needs no peft. Save the tokenizer with it, because that holds the chat template.

# %%
program.save(model, tokenizer, folder := lesson.new_path("real-grpo"))
reloaded = AutoModelForCausalLM.from_pretrained(folder)
again = program.measure(reloaded, tokenizer, TESTS[:8], greedy=True)
print("The reloaded model gives the same replies:", again["replies"] == live["replies"][:8])
show(program.save)

# %% [markdown]
# ## Your own GRPO
#
# [Your build](v0_3_7_build.ipynb) takes any model and tokenizer, and its tests already use templates in the styles of SmolLM2 and Granite. Two things differ here. It sends only the question, so we put our opening into the chat template. It also scores 64 whole rows at once, so we train only the last four layers, which saves most of the memory.
#
# The cell is off by default. One step took about half a minute on one core, and 5.6 GB of memory. In one run of the reference build, the sampled reward rose from 0.23 to about 0.55. The greedy score went only from 49% to 53%, which is within the noise.

# %%
RUN_YOURS = False
if RUN_YOURS:
    own = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    own.model.layers[-4:].requires_grad_(True)
    reader = transformers.AutoTokenizer.from_pretrained(MODEL)
    opening = "{% set messages = " + json.dumps(program.OPENING) + " + messages %}"
    reader.chat_template = opening + reader.chat_template
    tasks = [program.draw_task(random) for _ in range(1000)]
    curve, log = lesson.progress("train_grpo", steps=16)
    train_grpo(own, reader, tasks, lambda *pair: sum(program.grade(*pair)) / 2, log, steps=16)
    reader = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    print("lenient:", program.measure(own, reader, TESTS, greedy=True)["lenient"])
else:
    print("Set RUN_YOURS to train SmolLM2 with your build.")

# %% [markdown]
# ## Summary
#
# - A whole GRPO program for a real model is about a hundred lines.
# - Train weights in float32, pass every sampling setting, pad prompts on the left, and keep the end token in the loss.
# - Print the tokens of one training row, and read a few groups, before any long run.
# - Report a lenient score beside the strict one, and count the gain from the best start.
#
# ## Questions
#
# <details><summary>1. You use LoRA on a bfloat16 model, and it learns. Why did trap 1 not stop it?</summary>
#
# peft keeps A and B in float32 by default, and only they are updated. The trap can return when you merge: a small change to W is rounded away in bfloat16. Measure the merged model too.
# </details>
#
# <details><summary>2. You want to sample at a temperature of 0.7. What else must change?</summary>
#
# `grpo_loss` must divide the logits by 0.7 too, so that it scores the policy that sampled.
# </details>
#
# <details><summary>3. Why does the lenient score take the first listed word, and not accept any reply that holds the right one?</summary>
#
# It is a part of the reward. A reply that repeats all three words would always be paid.
# </details>
#
# ## Reading
#
# - Hu et al., *LoRA: Low-Rank Adaptation of Large Language Models* (2021).
# - Ben Allal et al., *SmolLM2: When Smol Goes Big* (2025).
#
# Next: [build a real agent](v0_7_2_build.ipynb).
