# %% [markdown]
# # Lab v0.4, lesson 2: the same run on OpenRLHF
#
# Our loop is one process, with one copy of a small model. A model of four billion parameters needs a fast
# sampler, and its training state nearly fills an 80 GB GPU. [OpenRLHF](https://github.com/OpenRLHF/OpenRLHF)
# is an open-source system that runs the algorithms of lab v0.3 at that size and beyond.
#
# **What changes at scale, and what stays the same?** This notebook needs neither a GPU nor OpenRLHF, and one
# plot in it is marked as recorded. Allow about an hour.

# %%
import json

import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.backends.memory import kv_cache_bytes, training_bytes
from agentrl_lab.backends.openrlhf.adapter import Exported
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rollout.masks import action_spans
from agentrl_lab.train.exporting import export

lesson = Lesson()

# %% [markdown]
# ## The parts
#
# A step is still: sample, score, work out advantages, update. But each job now has its own processes.
#
# ```
#                      prompts                     tokens, rewards, advantages
#   vLLM engines   <-------------   controller   ------------------------------>   DeepSpeed workers
#   sample, and    ------------->   advantages   <------------------------------   policy (and critic,
#   run our reward  tokens, rewards                log-probabilities, values        reference, reward model)
#        ^                                                                               |
#        +-------------------------------- new weights ----------------------------------+
# ```
#
# - **Ray** starts Python objects in other processes, on any machine of a cluster, and calls their methods.
#   It also decides which GPU each one gets.
# - **vLLM** samples. That is where most of the time goes, as each token needs a pass through the model. It
#   stores each reply's working memory in small pages, and admits a new prompt whenever a reply ends, so its batch stays full.
# - **DeepSpeed** trains. Its **ZeRO** shares the training state out among the GPUs, as we shall see.
# - **Weight sync.** vLLM has its own copy of the policy, so after every update the new weights are sent over.
#   Without that, it would go on sampling from the starting model.
#
# Sampling and training wait for each other. There are two ways to keep the GPUs busy:
#
# | | Layout | Price |
# |---|---|---|
# | **Hybrid engine** | Every GPU does both jobs in turn. In **sleep mode** the idle side gives up its GPU memory. | Moving state in and out at each step. |
# | **Async** | Some GPUs sample the next batch while others train on the last. | Samples come from a policy that is a step or so old. |
#
# ## Exporting a run
#
# `agentrl-lab export openrlhf rlvr --out DIR` writes a folder that is ready for one GPU and Qwen3-4B. We
# export the tiny model's version, so that we can try its pieces here.

# %%
settings = {"model": "tiny", "algo.clip_high": 0.28, "algo.kl_coef": 0.01}
folder = export("rlvr", settings, out=lesson.new_path("export"))
print(*sorted(path.name for path in folder.iterdir()), "\n")
script = (folder / "run.sh").read_text(encoding="utf-8")
print(script[script.index("flags=(") :])

# %% [markdown]
# It is a long list, but you have written the function behind most of it.
#
# | Flag | What it sets | Your function |
# |---|---|---|
# | `rollout.temperature`, `rollout.top_p` | sampling | `token_log_probs`, `top_p_filter` |
# | `rollout.batch_size`, `rollout.n_samples_per_prompt` | the rewards' shape, (prompts, samples) | |
# | `reward.remote_url` | the reward file | `combine_rewards`, `verify_integer` |
# | `algo.advantage.estimator` | the baseline | `group_norm_advantages`, `leave_one_out_advantages`, `centred_advantages`, `whiten_tokens` |
# | `algo.advantage.gamma`, `algo.advantage.lambd` | credit for each token | `token_gae` |
# | `algo.kl.init_coef`, `algo.kl.estimator` | the KL penalty | `kl_estimate` |
# | `algo.kl.use_loss` | without it, KL comes off the reward | `token_rewards` |
# | `actor.eps_clip_low_high` | the clip | `clipped_policy_loss` |
# | `critic.value_clip` (PPO only) | the critic's clip | `clipped_value_loss` |
# | `actor.entropy_coef` (if used) | the entropy bonus | `token_entropy` |
# | `train.batch_size`, `train.micro_batch_size` | episodes in an update, and in one backward pass | `loss_weights` |
#
# OpenRLHF calls the policy the *actor*, and a pass over the data an *episode*. The `data`, `adam` and `ckpt`
# flags are as in any training. The `ds` (DeepSpeed), `vllm` and `num_gpus` flags say where things run. A few
# flags, such as `reward.clip_range`, only switch off a default that our loop does not have.
#
# A setting that was silently lost on the way would spoil an expensive run, so it is refused. Here we ask for LoRA
# (training small adapters in place of the weights) and the sequence mean:

# %%
try:
    export(
        "rlvr", {"lora.rank": 8, "algo.reduction": "sequence_mean"}, out=lesson.new_path("export")
    )
except UserError as error:
    print(error)

# %% [markdown]
# ## The two contracts
#
# For one turn, OpenRLHF calls `reward_func(queries, prompts, labels)` in `reward.py`. Despite its name, a
# *query* is the whole text: prompt, reply and control tokens. That is a trap. A function that searches the
# query for the answer may find it in the prompt. Ours cuts the reply out first.

# %%
chat = load_policy("tiny", "cpu").chat
row = json.loads((folder / "train.jsonl").read_text(encoding="utf-8").splitlines()[0])
prompt = chat.text(chat.prompt(row["prompt"]), show_control=True)
reward_func = Exported(folder).reward_func
for number in json.loads(row["label"])["ground_truth"], "0":
    query = f"{prompt}### ANSWER: {number} ###<|im_end|>"
    print(repr(query), "->", reward_func([query], [prompt], [row["label"]])["rewards"])

# %% [markdown]
# For several turns, it loads `agent.py`, which plays an episode and returns its tokens. Where we keep a mask of
# the model's own tokens, OpenRLHF wants their **spans**. An error of one here would train the model on a token
# that it never wrote, or never teach it to stop.
#
# **Exercise.** Write [`action_spans`](../labs/v0_4/action_spans.py).

# %%
lesson.check("action_spans")

# %%
turns = ["What is 2+3+4+5?", "### ANSWER: 13 ###", "Wrong.", "### ANSWER: 14 ###"]
ids, actions = chat.conversation(
    [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
)
for start, end in action_spans(actions):
    print((start, end), repr(chat.text(ids[start:end], show_control=True)))
show_tokens(chat, ids, actions)

# %% [markdown]
# ## Is it really the same run?
#
# You can check with no GPU. This installs the real OpenRLHF, Ray, DeepSpeed and a CPU build of vLLM into an
# environment of their own (Linux only; [details](../docs/openrlhf.md)), and trains the export:
#
# ```
# agentrl-lab export openrlhf rlvr model=tiny --out runs/tiny-export
# agentrl-lab openrlhf-cpu runs/tiny-export --out runs/on-openrlhf
# ```
#
# **The next plot is recorded.** It shows figures saved from one run of those commands, and trains nothing.

# %%
recording = lesson.course.root / "labs" / "v0_4" / "recorded_openrlhf.json"
recorded = json.loads(recording.read_text(encoding="utf-8"))
for axes, metric in zip(panels(2), ("reward", "length"), strict=True):
    for system, curves in recorded["curves"].items():
        axes.plot(range(1, len(curves[metric]) + 1), curves[metric], label=system)
    axes.set(title="recorded", xlabel="training step", ylabel=metric)
    axes.legend()

# %% [markdown]
# The two draw different random samples, and learn the same thing at much the same pace. What that run cannot
# test is anything that needs CUDA: sleep mode, ZeRO across GPUs, and 16-bit arithmetic.
#
# ## Will it fit?
#
# Training in **mixed precision** computes in 16 bits, and keeps Adam's books in 32. Each parameter needs:
#
# | | Bytes | Shared out by |
# |---|---|---|
# | a float32 copy, and Adam's two running means | 12 | ZeRO stage 1 and up |
# | its gradient | 2 | stage 2 and up |
# | the weight that is computed with | 2 | stage 3 |
#
# At stage 0 every GPU holds all 16. At stage 3 each holds only its share, and fetches a layer's weights from the
# others just before using it. With **Adam offload** the 12 bytes live in main memory, which makes updates slower.
#
# **Exercise.** Write [`training_bytes`](../labs/v0_4/training_bytes.py).

# %%
lesson.check("training_bytes")

# %% [markdown]
# **Predict.** Qwen3-4B has 4.0 billion parameters. Do eight GPUs of 24 GB hold it at stage 0? At stage 1?

# %%
PARAMETERS, GB = 4_020_000_000, 1e9
gpus = [1, 2, 4, 8, 16]
axes = panels(width=6)
for stage in range(4):
    sizes = [training_bytes(PARAMETERS, count, stage, False) / GB for count in gpus]
    axes.plot(gpus, sizes, marker="o", label=f"ZeRO stage {stage}")
axes.axhline(24, color="0.4", linestyle=":")
axes.set_xscale("log", base=2)
axes.set(xlabel="GPUs", ylabel="GB on each GPU", xticks=gpus, xticklabels=gpus, ylim=(0, 70))
axes.legend(loc="center right", bbox_to_anchor=(1, 0.65))
plt.show()

# %% [markdown]
# At stage 0 more GPUs do not help at all. At stage 1 eight bring it to 22 GB, which leaves no room for
# **activations**, the intermediate results that the backward pass needs. Stage 3 leaves plenty.
#
# The sampler has another need. So as not to read the text again for each new token, it keeps every earlier
# token's attention keys and values, in every layer. This **KV cache** limits how many replies it can write at once.
#
# **Exercise.** Write [`kv_cache_bytes`](../labs/v0_4/kv_cache_bytes.py).

# %%
lesson.check("kv_cache_bytes")

# %% [markdown]
# Now plan a run with the hybrid engine. vLLM may use half of each GPU, for a whole copy of the weights and then
# the cache. In training, a KL penalty adds a reference model at 2 bytes a parameter. A micro-batch's logits add
# about 8 bytes for each of its 8,192 tokens and each of the 151,936 in Qwen's vocabulary. Other activations are small,
# as the export recomputes them (gradient checkpointing).
#
# **Try it.** A model's layers, key-value heads and head size are in its `config.json`. Find the fewest 80 GB GPUs that
# train Qwen3-14B (14.8 billion parameters, 40 layers, 8 key-value heads of size 128) without offload, with a fifth spare.
#
# <details><summary>Answer</summary>
#
# Five, at 63 GB each. With Adam offload two would do.
# </details>


# %%
def plan(name, parameters, shape, gpu_gb, gpus, adam_offload=False):
    frozen, logits = 2 * parameters / gpus, 8 * 8192 * 151_936
    training = (training_bytes(parameters, gpus, 3, adam_offload) + frozen + logits) / GB
    cache = 0.5 * gpu_gb * GB - 2 * parameters
    replies = int(np.clip(cache // kv_cache_bytes(2048, *shape), 0, None))
    print(
        f"{name:23} on {gpus} × {gpu_gb} GB: training {training:3.0f} GB; {replies:3} replies at once"
    )


print(f"One reply of 2,048 tokens: {kv_cache_bytes(2048, 36, 8, 128) / GB:.2f} GB of cache\n")
plan("Qwen3-4B", PARAMETERS, (36, 8, 128), 80, 1)
plan("Qwen3-4B, Adam offload", PARAMETERS, (36, 8, 128), 80, 1, adam_offload=True)
plan("Qwen3-4B", PARAMETERS, (36, 8, 128), 24, 8)
plan("Qwen3-32B", 32_800_000_000, (64, 8, 128), 80, 8)

# %% [markdown]
# On one 80 GB GPU, Qwen3-4B does not fit without Adam offload, which is why the export turns it on. For
# Qwen3-32B even vLLM's copy of the weights overflows its half, so each engine must span several GPUs
# (`vllm.tensor_parallel_size`). These are estimates, and we have not checked them on a GPU.
#
# ## Questions
#
# <details><summary>1. Weight sync fails silently. What do you see?</summary>
#
# The loss and the gradient look normal, and the reward stays flat, since every sample still comes from the
# starting model. The saved model may differ a lot from what the logs describe.
# </details>
#
# <details><summary>2. Which needs more GPU memory, PPO or GRPO, and by how much?</summary>
#
# PPO. Its critic is a second model in training, so it doubles the 16 bytes a parameter.
# </details>
#
# <details><summary>3. vLLM and DeepSpeed hold the same weights. Do they give a token the same log-probability?</summary>
#
# Not quite. They add in different orders, in 16 bits. So even the hybrid engine samples from a slightly different
# policy than it trains, and async training widens the gap.
# </details>
#
# ## Reading
#
# - Hu et al., *OpenRLHF* (2024).
# - Rajbhandari et al., *ZeRO* (2019).
# - Kwon et al., *Efficient Memory Management for Large Language Model Serving with PagedAttention* (2023), for vLLM.
#
# That is the end of lab v0.4. `pytest labs/v0_4` shows your scorecard, and [OpenRLHF](../docs/openrlhf.md) has the
# route to a GPU. Next: [agents with tools](v0_5_1_tools.ipynb).
