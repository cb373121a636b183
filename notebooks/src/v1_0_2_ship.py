# %% [markdown]
# # Lab v1.0, lesson 2: ship the clerk
#
# A customer told SmolLM2 that Hana wants the coin. It replied, "You can use the following code to get the coin", and began to write Python. After a few minutes of training it checks the shelf, asks when it must, and serves 200 visits out of 200 correctly. Then we asked it for the capital of France, and it said "Hugging Face".
#
# **What must you check before someone else uses your model?** We take [the last lesson's project](v1_0_1_capstone.ipynb) through five steps: measure, train, check for forgetting, serve and export. The cells run on your own tools, customer and reward. There are no new exercises. Allow about an hour.
#
# This lesson downloads SmolLM2-135M-Instruct (270 MB). Its cells take six to ten minutes on one CPU core, and need 4 GB of memory and 2 GB of disk.
#
# ![The untrained model, the warm start and the model after RL are measured on the task and on general questions. The last is served and exported.](diagrams/capstone_pipeline.svg)

# %%
import json
from contextlib import closing

import matplotlib.pyplot as plt
import numpy as np
from openai import OpenAI

from agentrl_lab.api.server import Server
from agentrl_lab.course import clerk_study
from agentrl_lab.course.clerks import dialogue
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.runs.paired import compare_tasks
from agentrl_lab.runs.statistics import paired_gain, rate_interval
from agentrl_lab.tasks.shop.customer import Customer, customer_reply
from agentrl_lab.tasks.shop.env import Shop, shop_tools
from agentrl_lab.tools import Toolbox, ToolCall
from agentrl_lab.train import evaluate, export
from agentrl_lab.utils.event_loop import wait_for_all

lesson = Lesson()
MODEL, VISITS = lesson.size(clerk_study.MODEL, quick="tiny"), lesson.size(16, quick=4)
out = lesson.new_path("ship")

# %% [markdown]
# ## 1. Measure, and read the failures
#
# In the last lesson you built the run from objects. A project that others must repeat keeps its settings in a recipe. [The recipe `clerk`](../agentrl_lab/train/recipes/clerk.yaml) names the same environment and visits. For a real model it adds LoRA, and a system prompt that states the task. `out=` keeps the episodes and a report, so that later models can be compared with this one.
#
# **Predict.** The model is shown the instructions and both tools' schemas. What share of the visits does it serve correctly?

# %%
start = evaluate(MODEL, {"eval.limit": VISITS}, recipe="clerk", out=out / "start")
print({name: start.figures[name] for name in ("accuracy", "tool_calls", "questions")})
for episode in start.episodes[:3]:
    print(dialogue(episode["seats"]["assistant"]["messages"]), end="\n\n")

# %% [markdown]
# None, and the transcripts say why. The model copies a schema in place of a call, or it chats. Replies are cut at 32 tokens, which is enough for a call. With every episode failing, RL has no success to reinforce, so we [begin with demonstrations](v0_7_3_zero_reward.ipynb).
#
# ## 2. Train
#
# Our first attempt used the last lesson's shy and hurried clerks. We could afford 224 demonstrations, where the tiny model had 3,200. The warm start reached 72% and never asked. RL did not mend that. After a question, the model mostly sold without checking, or lost its way. In 12 steps, the episodes that asked earned 0.48 on average, and those that gave up earned 0.48 too. Nothing favoured the question, and it became rarer.
#
# That is a **local optimum**: a policy that no small change improves. Asking pays only if the later steps are right, and those are practised only after asking. Making one demonstration in five careful did not give a better start either.
#
# More RL might escape, but a careful clerk is easy to script here. The recipe therefore trains on 128 careful demonstrations, and then takes 4 steps of GRPO with 32 episodes each.
#
# **Predict.** How much will RL add to that warm start?

# %%
settings = {"model": MODEL, "eval.limit": VISITS, "eval.both_starts": False}
run = lesson.train("clerk", settings | lesson.size({}, quick={"warm_start.steps": 2}))
print(compare_tasks(out / "start", run.path))

# %% [markdown]
# In the first line, "before" means before RL, and so after the warm start. `compare_tasks` then pairs each visit of the untrained model with the same visit of the trained one. Sixteen visits are enough to see that training worked, and too few to report. The margin of 0 says only that all of them changed alike. We measured this same run on 200 visits, and the untrained model on 64. Those results are recorded.

# %%
recorded = json.loads((lesson.course.root / clerk_study.RECORD).read_bytes())
print(clerk_study.describe(recorded))
rungs = recorded["rungs"]
gain, margin = paired_gain(rungs["SFT, greedy"]["accuracy"], rungs["RL, greedy"]["accuracy"])
print(f"\nRL's gain: {100 * gain:+.1f} ± {100 * margin:.1f} points")
print(
    "Accuracy of the samples in each RL step:",
    *(f"{a:.0%}" for a in recorded["curves"]["accuracy"]),
)

axes = panels(width=6.5, height=2.4)
for name, rung in rungs.items():
    low, high = rate_interval(rate := np.mean(rung["accuracy"]), len(rung["accuracy"]))
    axes.barh(name, rate, color="C0", xerr=[[abs(rate - low)], [abs(high - rate)]])
axes.set(xlabel="accuracy on unseen visits, with its 95% interval", xlim=(0, 1.02))
axes.set_title("The demonstrations give all of the gain (one seed)")
axes.invert_yaxis()
plt.show()

for name in "SFT, greedy", "RL, greedy":
    for kind, text in rungs[name]["examples"].items():
        if kind.endswith("wrong") or (name, kind) == ("RL, greedy", "only the second, right"):
            print(f"{name} ({kind}), {text}\n")

# %% [markdown]
# SFT gave all of the gain, and left RL nothing to add to the greedy score. Sampled episodes still fail now and then, but four steps of 32 are too few to show a trend. Report this as it is: with good demonstrations, this task does not need RL.
#
# This is one seed, and our two earlier attempts were measured on the same visits. The visits also repeat a few dozen openings, all in one sentence pattern. The interval says nothing about other customers.
#
# ## 3. Check for forgetting
#
# Training on one task can damage others, which is called **forgetting**. The task's own score cannot show it. Choose something that the model could do before and that its users still need, and measure it before and after.
#
# We use 80 short general questions, which a language model wrote. They are asked with no tools and no clerk's prompt. A reply is right if it holds the answer anywhere, so a change of wording alone does not count as a loss.
#
# **Predict.** Every training reply was a call, a question or a report. Does the model still know the capital of France?

# %%
questions = clerk_study.general_questions() | lesson.size({}, quick={"eval.limit": 4})
for name, model in ("before", MODEL), ("after", run.path):
    share = evaluate(model, questions, recipe="rlvr").figures["reward"]
    print(f"This run, {name} training: {share:.1%}")

untrained, _, trained = (general := recorded["general"]).values()
for name, answers in general.items():
    gain, margin = paired_gain(untrained["right"], answers["right"])
    change = f", {100 * gain:+.1f} ± {100 * margin:.1f} points" if answers is not untrained else ""
    print(f"Recorded, {name}: {np.mean(answers['right']):.1%}{change}")
for n in np.flatnonzero(np.greater(untrained["right"], trained["right"]))[:3]:
    print(f"\n{trained['questions'][n]}\n  before: {untrained['replies'][n]!r}")
    print(f"  after:  {trained['replies'][n]!r}")

# %% [markdown]
# It mostly does not. The score falls from 81% to 24%, and the warm start caused all of the loss. The words "Hugging Face" come from SmolLM2's default system prompt. LoRA changed few weights, but that did not protect the model from 16 steps on one narrow task at a high learning rate.
#
# What to do depends on the use. Behind a shop's program, which sends only visits, the loss may not matter. As a general assistant, this model must not be shipped. Question 2 has the remedies.
#
# ## 4. Serve
#
# `agentrl-lab serve RUN` offers a model at an OpenAI-style address on your own machine. The cell starts the same server, and talks to it over HTTP with the `openai` package.
#
# The server holds only the model. The system prompt, the tools and the loop belong to the program that calls it, and `visit` is that program. In a real shop, a person would replace `customer_reply`.
#
# **Predict.** The second visit leaves out the system prompt and the tools. Does the model still act as a clerk?


# %%
def visit(client, shelf, system_prompt, send_tools=True):
    toolbox, customer = Toolbox(shop_tools(Shop(shelf))), Customer(list(shelf))
    messages = [{"role": "system", "content": system_prompt}] if system_prompt else []
    options = {"temperature": 0, "max_tokens": 32} | (
        {"tools": toolbox.schemas} if send_tools else {}
    )

    def add(role, text, **fields):
        messages.append({"role": role, "content": text, **fields})
        print(dialogue(messages[-1:]))

    add("user", f"Ada wants the {customer.wishes[0]}.")
    for _ in range(6):
        response = client.chat.completions.create(model="clerk", messages=messages, **options)
        messages.append(reply := response.choices[0].message)
        for call in reply.tool_calls or []:
            wanted = ToolCall(call.function.name, json.loads(call.function.arguments))
            print(dialogue([{"role": "assistant", "content": str(wanted)}]))
            ((result,),) = wait_for_all([toolbox.run([wanted])])
            add("tool", result.text, tool_call_id=call.id)
        if not reply.tool_calls:
            print(dialogue([{"role": "assistant", "content": reply.content or ""}]))
            if not (said := customer_reply(customer, reply.content or "")):
                break
            add("user", said)


writer = BatchedWriter(load_policy(str(run.path / "model")), batch_size=1, max_new_tokens=32)
with closing(Server(writer, "clerk")) as server:
    client = OpenAI(base_url=f"{server.address}/v1", api_key="unused")
    print("With the prompt and the tools of training:")
    visit(client, {"kite": 0, "drum": 3}, run.config["system_prompt"])
    print("Without them:")
    visit(client, {"kite": 0, "drum": 3}, "", send_tools=False)
print("\nThe recorded run, and then its server:", recorded["served"])

# %% [markdown]
# With its prompt and tools, the served clerk checks, asks and sells. Without them it is no clerk at all, so they must be shipped with the weights.
#
# One conversation is not a measurement. `evaluate` also accepts a server's address, and the last line compares the server with the run, visit by visit. Repeat that check whenever you change the server or round the weights.
#
# ## 5. Export
#
# There are two things to hand over.
#
# - **The model.** `model/` is an ordinary Hugging Face folder, with the adapters merged in. It loads without our library. [Shipping](../docs/shipping.md) has the commands for vLLM, llama.cpp and the hub.
# - **The project.** `export` writes the data, the environment, the reward and a launch script for [OpenRLHF](v0_6_7_openrlhf_agents.ipynb). It repeats the RL stage on GPUs, from the warm start, whose folder you must copy too. OpenRLHF trains all weights, so we turn LoRA off and lower the rate.

# %%
folder = export(run.path, {"lora.rank": 0, "optim.lr": 1e-6}, out=out / "openrlhf")
for path in run.path / "model", folder:
    print(f"{path.name}/:", *sorted(each.name for each in path.iterdir()))

# %% [markdown]
# `tools.jinja` is the chat template that shows the tools as training did. Another server needs it, because SmolLM2's own template knows no tools. `run.sh` starts OpenRLHF. Writing the folder needs no GPU, and we have not trained with this one.
#
# Send a **model card** too: a page that says how the model was made, what was measured, and what its limits are. With `deliver.enabled=true`, [a run drafts one](../docs/pipeline.md#Delivering-a-run). Add what you found here: the prompt that the model needs, what it forgot, and that it has met only one scripted customer.
#
# ## The full run
#
# This cell repeats the training, and makes every recorded measurement. It takes about 10 minutes on one core. If you stop it, run it again to continue.

# %%
FULL_RUN = False
if FULL_RUN:
    print(clerk_study.describe(clerk_study.record(lesson.course.root / "runs" / "clerk-study")))
else:
    print("Set FULL_RUN to repeat the recorded run.")

# %% [markdown]
# ## Your own project
#
# `agentrl-lab new my-agent` writes a small task that already trains: data, a tool, an environment, a reward, a config and a test. Change one part at a time. These are this lesson's steps in a terminal, with `MODEL` for your model's name:
#
# ```
# agentrl-lab eval MODEL --recipe clerk --out runs/start
# agentrl-lab rollouts runs/start --max-reward 0 --limit 3
# agentrl-lab train clerk model=MODEL --out runs/clerk
# agentrl-lab compare runs/start runs/clerk
# agentrl-lab serve runs/clerk
# agentrl-lab export openrlhf runs/clerk --out runs/for-gpus
# ```
#
# ## Summary
#
# - Read the untrained model's failures first. They say whether it needs a prompt, demonstrations or RL.
# - Measure each stage, so that you know which one gave the gain.
# - Measure something that you did not train on, before and after.
# - The prompt, the tools and the template are a part of the agent. Ship them with the weights, and measure what you serve.
#
# ## Questions
#
# <details><summary>1. SFT did the work here. When would this project need RL?</summary>
#
# When nobody can script the right behaviour, but the result can still be checked. That was the last lesson's case: the logs were imperfect, and the reward found a better clerk than either script.
# </details>
#
# <details><summary>2. Your model has forgotten something that its users need. What can you change?</summary>
#
# Mix examples of that skill into the training data, such as the starting model's own replies. You can also train for fewer steps, or add [a KL penalty](v0_3_1_kl.ipynb) during RL. With LoRA, you can switch the adapter on for this task alone.
# </details>
#
# <details><summary>3. The served model scores lower than the run did. Where do you look?</summary>
#
# At the tokens that it receives. Compare the system prompt, the tools' schemas and the chat template with those of training. Then check the temperature, the limit on tokens, and any rounding of the weights.
# </details>
#
# ## Reading
#
# - Biderman et al., *LoRA Learns Less and Forgets Less* (2024).
# - Mitchell et al., *Model Cards for Model Reporting* (2019).
#
# That is the end of the course. `agentrl-lab status` shows all that you have built.
