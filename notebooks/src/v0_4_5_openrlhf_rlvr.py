# %% [markdown]
# # Lab v0.4, lesson 5: RLVR on OpenRLHF
#
# A run on OpenRLHF is one command with about 55 flags. A wrong flag can change the algorithm with no warning, or exhaust the GPU's memory after you have rented the machine. Both can be found beforehand, by reading and by arithmetic.
#
# **What does each flag do, and will the run fit on your GPUs?** You need [verifiable rewards](v0_4_1_rlvr.ipynb) and [OpenRLHF's architecture](v0_4_4_openrlhf.ipynb). Allow about two hours.
#
# This notebook needs neither a GPU nor OpenRLHF. The flags are those of version 0.10.4, and its real parser accepts them. We have run nothing on a GPU, so every memory figure here is an estimate.

# %%
import json

import matplotlib.pyplot as plt

from agentrl_lab.backends.memory import ModelSize, kv_cache_bytes, training_bytes
from agentrl_lab.backends.openrlhf.adapter import Exported
from agentrl_lab.backends.openrlhf.budget import gpu_budget, script_flags, step_plan
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.train.exports import export

lesson = Lesson()

# %% [markdown]
# ## Exporting a run
#
# An **export** is a folder that trains one of our recipes on another framework. The command `agentrl-lab export openrlhf rlvr --out DIR` writes one for Qwen3-4B, a model of 4 billion parameters, on one GPU. It downloads nothing. We also ask for a higher upper clip and a KL penalty.

# %%
settings = {"algo.clip_high": 0.28, "algo.kl_coef": 0.01}
folder = export("rlvr", settings, out=lesson.new_path("export"))
print(*sorted(path.name for path in folder.iterdir()), "\n")
script = (folder / "run.sh").read_text(encoding="utf-8")
print(script[script.index("flags=(") :])
flags = script_flags(folder)

# %% [markdown]
# ## The flags
#
# The flags answer five questions. The tables give OpenRLHF's default where it matters, because you get the default if you write a script yourself and omit the flag.
#
# ### What are the tasks, and what is the reward?
#
# | Flag | Meaning |
# |---|---|
# | `actor.model_name_or_path` | The starting policy, which is also the reference model. |
# | `data.prompt_dataset` | A file with one JSON row for each task. |
# | `data.input_key`, `data.label_key` | The columns that hold the prompt and the label. A label is whatever the reward function needs, such as the right answer. |
# | `data.apply_chat_template` | Writes the prompt's messages in the model's chat format. |
# | `reward.remote_url` | Despite its name, this may be a Python file. It takes the place of a reward model, and so makes the run RLVR. |
#
# The file must define `reward_func(queries, prompts, labels)`. Each argument is a list, which holds one sample. The function returns a dict whose `"rewards"` is a float tensor.
#
# A *query* is not the question. It is the whole text: the prompt, the reply and the control tokens. A function that searches the query for the answer may therefore find it in the prompt. Ours cuts the reply out first. We call it as OpenRLHF would, in an export for the tiny model, whose tokenizer we have.

# %%
tiny = export("rlvr", {"model": "tiny"}, out=lesson.new_path("export"))
chat = load_policy("tiny", "cpu").chat
row = json.loads((tiny / "train.jsonl").read_text(encoding="utf-8").splitlines()[0])
prompt = chat.text(chat.prompt(row["prompt"]), show_control=True)
reward_func = Exported(tiny).reward_func
for number in json.loads(row["label"])["ground_truth"], "0":
    query = f"{prompt}### ANSWER: {number} ###<|im_end|>"
    print(repr(query), "->", reward_func([query], [prompt], [row["label"]])["rewards"])

# %% [markdown]
# If a reward function raises an exception, OpenRLHF prints one line and sets the reward to `None`. The exported function stops the run instead, and names the row.
#
# ### How are replies sampled?
#
# | Flag | Meaning | Your function |
# |---|---|---|
# | `rollout.temperature`, `rollout.top_p` | With both at 1, replies come from the policy itself. | `token_log_probs`, `top_p_filter` |
# | `rollout.max_new_tokens` | The longest reply. A reply that is cut off usually has no answer, and so earns 0. | `generate` |
# | `data.max_len` | The longest prompt and reply together. A prompt that leaves too little room for the reply loses its start. | |
#
# ### Which algorithm is it?
#
# | Flag | Meaning | Default | Your function |
# |---|---|---|---|
# | `algo.advantage.estimator` | `group_norm` is GRPO. The others are `dr_grpo`, `rloo`, `reinforce`, `reinforce_baseline` and `gae`. | `gae`: PPO, with a critic | `group_norm_advantages` |
# | `algo.advantage.gamma`, `algo.advantage.lambd` | $\gamma$ and GAE's $\lambda$. At 1, every token gets the whole reward. | 1 | `token_gae` |
# | `actor.eps_clip_low_high` | $\epsilon_{\text{low}}$ and $\epsilon_{\text{high}}$ | 0.2 for both | `clipped_policy_loss` |
# | `algo.kl.init_coef` | $\beta$. At 0, no reference model is loaded. | 0.01 | |
# | `algo.kl.estimator` | `k1`, `k2` or `k3` | `k1` | `kl_estimate` |
# | `algo.kl.use_loss` | Puts the KL in the loss. Otherwise it is subtracted from the reward. | off | `token_rewards` |
# | `reward.clip_range` | Limits the reward after it is compared with its group. Our loop has no such limit, so the export makes it very wide. | −10 to 10 | |
# | `actor.adam.lr`, `actor.adam.betas` | Adam's learning rate, and the decay rates of its two running means. | 1e-6; 0.9 and 0.95 | |
# | `actor.lr_scheduler`, `actor.lr_warmup_ratio` | How the rate changes, and the share of the run in which it rises from 0. | a fall along a cosine curve; 0.03 | |
# | `actor.max_norm` | Gradient clipping: a gradient whose norm is larger than this is scaled down. | 1 | |
#
# Two more appear only when they are used: `actor.entropy_coef` for the entropy bonus, and `critic.value_clip` for PPO's critic.
#
# The export refuses a setting that OpenRLHF would not obey, because a lost setting would spoil an expensive run. Here we ask for the sequence mean, and for LoRA, which trains small added matrices, called adapters, in place of the weights.

# %%
try:
    export(
        "rlvr", {"lora.rank": 8, "algo.reduction": "sequence_mean"}, out=lesson.new_path("export")
    )
except UserError as error:
    print(error)

# %% [markdown]
# ### How are the samples divided?
#
# Four of the flags end in `batch_size`, and they count different things. A *step* samples once and ends with a weight sync. An *update* is one change of the weights. A step may have several updates.
#
# ![Four prompts give 32 samples. They make two updates, and in each update each of two GPUs takes two micro-batches of four.](diagrams/openrlhf_batches.svg)
#
# | Flag | Symbol | Counts |
# |---|---|---|
# | `rollout.batch_size` | $P$ | prompts in a step |
# | `rollout.n_samples_per_prompt` | $n$ | samples in a group |
# | `train.batch_size` | $B$ | samples in an update, over all the GPUs |
# | `train.micro_batch_size` | $b$ | samples in one backward pass on one GPU |
# | `rollout.micro_batch_size` | | samples in one pass with no gradient. It does not affect vLLM. |
# | `train.max_epochs` | $E$ | times that a step trains on each sample |
# | `actor.num_nodes` × `actor.num_gpus_per_node` | $D$ | training GPUs |
# | `data.max_samples` | $M$ | prompts in one pass over the data. These are not samples in our sense. |
# | `train.num_episodes` | $K$ | passes over the data. These are not episodes in our sense. |
#
# A step has $Pn$ samples. Each epoch cuts them into updates of $B$. The $D$ GPUs together take $Db$ samples at once, so they accumulate the gradients of several backward passes for one update. No flag gives the number of steps: the run ends when the prompts do. With $\lfloor x \rfloor$ for $x$ rounded down,
#
# $$\text{updates in a step} = E\,\frac{Pn}{B}, \qquad \text{backward passes in an update} = \frac{B}{Db}, \qquad \text{steps} = K \left\lfloor \frac{M}{P} \right\rfloor.$$
#
# In the picture, with one epoch, that gives 2 updates, each of 2 backward passes. The exercise calls that second number `accumulation`. (The picture is simplified: each worker shuffles its samples before it cuts them up.)
#
# $P$, $n$, $B$ and $E$ change what is learned. For example, with one update in a step, the ratio $\rho$ is always 1 and the clip does nothing. $b$ changes only the speed and the memory, so lower it first when memory runs out.
#
# $Pn / B$ and $B / (Db)$ must be whole numbers. DeepSpeed stops if the second is not. Nothing checks the first, and the leftover gradients then become part of the next step's first update.
#
# **Exercise.** Write `step_plan` in [labs/v0_4/step_plan.py](../labs/v0_4/step_plan.py).

# %%
lesson.check("step_plan")

# %% [markdown]
# **Predict.** You have the exported run, and you double `rollout.n_samples_per_prompt` to get larger groups. What else changes? What changes if you move to eight GPUs instead?

# %%
for label, changes in {
    "as exported": {},
    "groups of 16": {"rollout.n_samples_per_prompt": 16},
    "eight GPUs": {"actor.num_gpus_per_node": 8},
}.items():
    print(f"{label:14}", step_plan(flags | changes))

# %% [markdown]
# With groups of 16, each step makes two updates. The second uses samples from weights that have already changed, so the clip starts to matter. To change only the groups, double `train.batch_size` too. Eight GPUs change only the accumulation, so they learn the same thing sooner.
#
# ### Where does everything run?
#
# | Flag | Meaning |
# |---|---|
# | `num_nodes` and `num_gpus_per_node`, under `actor`, `ref`, `critic` and `reward` | Each model's workers. A model that the run does not need gets none. |
# | `vllm.num_engines`, `vllm.tensor_parallel_size` | The engines, and the GPUs of each. **Tensor parallelism** divides every weight matrix among an engine's GPUs. |
# | `train.colocate_all` | The hybrid engine: all models and engines share the same GPUs. `vllm.num_engines` × `vllm.tensor_parallel_size` must then be $D$. |
# | `vllm.enable_sleep`, `ds.enable_sleep` | Sleep mode for vLLM and for DeepSpeed. |
# | `vllm.gpu_memory_utilization` | The share of each GPU that vLLM takes. |
# | `vllm.enforce_eager` | Turns off CUDA graphs, which are recorded sequences of GPU operations. They make vLLM faster, but take more memory. |
# | `ds.zero_stage`, `ds.param_dtype`, `ds.adam_offload`, `actor.gradient_checkpointing_enable` | The training memory. The next section explains them. |
#
# The remaining flags are for records. `train.seed` is the seed. Every `ckpt.save_steps` steps, a checkpoint (a saved copy of the training state) goes to `ckpt.path`, and `ckpt.max_num` of them are kept. The final model goes to `ckpt.output_dir`, and the metrics to `logger.tensorboard_dir`.
#
# ## The memory budget
#
# A GPU in the hybrid engine has two phases, and each must fit by itself. We work out each part of the picture. Write $\Psi$ for the number of parameters. A GB is $10^9$ bytes, so one byte for each parameter of Qwen3-4B is 4.02 GB.
#
# ![During sampling, a GPU holds the engine's weights and its KV cache. During training, it holds gradients, optimiser state and logits. The trainer's weights and the reference model are always there.](diagrams/openrlhf_phases.svg)
#
# **1. The training state.** `ds.param_dtype bf16` selects bfloat16, a number format of 2 bytes with only two or three significant digits. That is enough to compute a gradient. It is not enough to add an update of 0.000001 to a weight of 0.01: the sum would round back to 0.01.
# **Mixed precision** training computes in 16 bits, and lets Adam update a second copy of the weights in float32. Each parameter needs:
#
# | | Bytes | Cut into shards by |
# |---|---|---|
# | the optimiser state: the float32 copy, and Adam's two running means | 4 + 4 + 4 = 12 | ZeRO stages 1, 2 and 3 |
# | the parameter's gradient | 2 | stages 2 and 3 |
# | the weight that is computed with | 2 | stage 3 |
#
# Each of $D$ GPUs holds $16\Psi$ bytes at stage 0 (no shards), $4\Psi + 12\Psi/D$ at stage 1, $2\Psi + 14\Psi/D$ at stage 2, and $16\Psi/D$ at stage 3. With **Adam offload**, the 12 bytes are in the machine's main memory, which makes updates slower.
#
# **Exercise.** Write `training_bytes` in [labs/v0_4/training_bytes.py](../labs/v0_4/training_bytes.py).

# %%
lesson.check("training_bytes")

# %% [markdown]
# **Predict.** Do eight GPUs of 24 GB hold the training state of Qwen3-4B at stage 0? At stage 1?

# %%
QWEN3_4B = ModelSize(4_020_000_000, layers=36, kv_heads=8, head_size=128, vocabulary=151_936)
GB, counts = 1e9, [1, 2, 4, 8, 16]
axes = panels(width=6)
for stage in range(4):
    sizes = [training_bytes(QWEN3_4B.parameters, count, stage, False) / GB for count in counts]
    axes.plot(counts, sizes, marker="o", label=f"ZeRO stage {stage}")
axes.axhline(24, color="0.4", linestyle=":")
axes.set_xscale("log", base=2)
axes.set(xlabel="GPUs", ylabel="GB on each GPU", xticks=counts, xticklabels=counts, ylim=(0, 70))
axes.legend(loc="center right", bbox_to_anchor=(1, 0.65))
plt.show()

# %% [markdown]
# At stage 0, more GPUs do not help at all. At stage 1, eight bring the state down to 22 GB. That is under the dotted line, but it leaves no room for the reference model and the logits, which we count next. Stage 3 needs only 8 GB.
#
# **2. The reference model.** A KL penalty adds a model that is never trained, so it needs only its weights: $2\Psi$ bytes. OpenRLHF cuts them into shards at stage 3 only.
#
# **3. The logits.** The backward pass needs the intermediate results of the forward pass, which are called **activations**. With **gradient checkpointing**, the model keeps only each layer's input, and computes the rest again during the backward pass. What is left is small, and we leave it out. (This has nothing to do with the checkpoints that a run saves.)
#
# The logits are the exception. Every token has one for each entry of the vocabulary. OpenRLHF converts them to float32, and each has a gradient, so we count 4 + 4 bytes. A micro-batch of $b$ samples with $T$ tokens each, and a vocabulary of size $v$, needs $8\,b\,T\,v$ bytes. We plan for the longest samples, so $T$ is `data.max_len`.
#
# **4. The engine.** vLLM takes a fixed share $u$ of the GPU's $C$ bytes, where $u$ is `vllm.gpu_memory_utilization`. It first puts its own copy of the weights there, $2\Psi$ bytes, which ZeRO does not cut up.
#
# The rest holds the [KV cache](v0_2_4_build.ipynb) of the unfinished replies: each token's keys and values in every layer. A layer computes attention several times side by side, and so a token has several keys and values there. Each pair of a key and a value belongs to one *key-value head*. The *head size* is the count of numbers in one key or one value. At 2 bytes a number, a sequence of $T$ tokens needs
#
# $$\text{cache}(T) = T \times \text{layers} \times \text{heads} \times 2 \times \text{head size} \times 2 \text{ bytes}.$$
#
# **Exercise.** Write `kv_cache_bytes` in [labs/v0_4/kv_cache_bytes.py](../labs/v0_4/kv_cache_bytes.py).

# %%
lesson.check("kv_cache_bytes")

# %%
for tokens in 1, flags["data.max_len"]:
    print(f"{tokens:5} tokens of Qwen3-4B: {kv_cache_bytes(tokens, 36, 8, 128):13,} bytes of cache")

# %% [markdown]
# **5. The whole budget.** A sleeping engine moves its weights to main memory and discards its cache. A sleeping trainer moves out its gradients and optimiser state, but its weights stay. With both sleep flags,
#
# $$\text{training} = \text{state} + \text{reference} + 8\,b\,T\,v, \qquad \text{sampling} = uC + \text{reference} + \text{trainer's weights}.$$
#
# The trainer's weights are $2\Psi$ bytes, or $2\Psi/D$ at stage 3.
#
# An engine on $p$ GPUs, where $p$ is `vllm.tensor_parallel_size`, has $p\,uC$ bytes, and needs only one copy of the weights. So the number of full-length sequences that it can write at once is
#
# $$\text{sequences} = \left\lfloor \frac{p\,uC - 2\Psi}{\text{cache}(T)} \right\rfloor.$$
#
# A small number makes sampling slow, because the other prompts must wait. At 0, the engine cannot start. Most samples are shorter than $T$, so in practice more of them fit.
#
# ### An example
#
# Take the exported run on one GPU of 80 GB. It has $b = 2$, $T = 4096$, $u = 0.5$, a KL penalty and Adam offload.
#
# | Part | Bytes | GB |
# |---|---|---|
# | state, without the offloaded 12 bytes | 4 × 4.02 billion | 16.08 |
# | reference | 2 × 4.02 billion | 8.04 |
# | logits | 8 × 2 × 4,096 × 151,936 | 9.96 |
# | *training* | the sum of those three | 34.08 |
# | engine | 0.5 × 80 billion | 40 |
# | *sampling* | the engine, the reference, and 8.04 GB of the trainer's weights | 56.08 |
#
# Both phases fit. The engine has 31.96 GB left for its cache, and a sequence needs 0.604 GB, so it writes 52 full-length sequences at once, of the 256 in a step.
#
# **Exercise.** Write `gpu_budget` in [labs/v0_4/gpu_budget.py](../labs/v0_4/gpu_budget.py). It also covers runs without the sleep flags, in which the idle program keeps all its memory.

# %%
lesson.check("gpu_budget")

# %% [markdown]
# ## What breaks
#
# **Predict.** We change one thing at a time in the exported run. Which changes still fit in 80 GB? If one does not fit, which phase is too large?

# %%
variants = {
    "as exported": {},
    "no KL penalty": {"algo.kl.init_coef": 0},
    "no Adam offload": {"ds.adam_offload": False},
    "no sleep mode": {"vllm.enable_sleep": False, "ds.enable_sleep": False},
    "micro-batches of 16": {"train.micro_batch_size": 16},
    "vLLM's default share, 0.95": {"vllm.gpu_memory_utilization": 0.95},
}
budgets = [gpu_budget(QWEN3_4B, flags | changes, 80 * GB) for changes in variants.values()]
axes = panels(width=7.5, height=3.6)
for offset, phase in (-0.2, "training"), (0.2, "sampling"):
    places = [place + offset for place in range(len(budgets))]
    bars = axes.barh(places, [budget[phase] / GB for budget in budgets], 0.4, label=phase)
    axes.bar_label(bars, fmt="%.0f", padding=2)
axes.axvline(80, color="0.4", linestyle=":")
axes.set(yticks=range(len(variants)), yticklabels=list(variants), xlabel="estimated GB on the GPU")
axes.invert_yaxis()
axes.legend()
plt.show()
print({name: round(value / GB, 1) for name, value in budgets[0].items() if name != "sequences"})
print(budgets[0]["sequences"], "sequences at once")

# %% [markdown]
# Three of the changes go past the dotted line at 80 GB. Without Adam offload, training needs 82 GB, which is why the export turns it on for a single GPU. With micro-batches of 16, the logits alone take 80 GB: far more than the model. vLLM's default share is meant for a GPU that does nothing else, so it leaves no room for the trainer's weights and the reference.
#
# Without sleep mode, training needs 74 GB. That is under the line, but too close to it for an estimate.
#
# Now try other machines and larger models. The export chooses the flags for each number of GPUs.

# %%
QWEN3_14B = ModelSize(14_800_000_000, layers=40, kv_heads=8, head_size=128, vocabulary=151_936)
QWEN3_32B = ModelSize(32_800_000_000, layers=64, kv_heads=8, head_size=128, vocabulary=151_936)
eight = script_flags(export("rlvr", settings, gpus=8, out=lesson.new_path("export")))


def plan(name, model, gpu_gb, changes):
    budget = gpu_budget(model, eight | changes, gpu_gb * GB)
    print(
        f"{name:30} {gpu_gb} GB: training {budget['training'] / GB:3.0f},",
        f"sampling {budget['sampling'] / GB:3.0f}, sequences {budget['sequences']:3}",
    )


split = {"vllm.tensor_parallel_size": 4, "vllm.num_engines": 2}
plan("4B", QWEN3_4B, 24, {})
plan("14B", QWEN3_14B, 80, {})
plan("32B", QWEN3_32B, 80, {})
plan("32B, offload, 4 GPUs an engine", QWEN3_32B, 80, split | {"ds.adam_offload": True})

# %% [markdown]
# All four rows are for eight GPUs. Small GPUs train Qwen3-4B, but each engine writes only 6 full-length sequences at once. More engines do not raise that number, because every engine needs a whole copy of the weights.
# For Qwen3-32B that copy is 66 GB, and does not fit in the engine's 40 GB at all. Each engine must then span several GPUs. Its training phase does not fit either, so the last row also turns on Adam offload.
#
# **Try it.** Use `plan` to find the fewest GPUs of 80 GB that train Qwen3-14B without offload, with a fifth of the memory spare. Change `actor.num_gpus_per_node`.
#
# <details><summary>Answer</summary>
#
# Five, at 63 GB in training. But an update of 256 samples cannot be shared among five GPUs, as `step_plan` would tell you, so change the batch or take eight. With Adam offload, two GPUs would do for training. But sampling would then need 70 GB, so you would also lower `vllm.gpu_memory_utilization`.
# </details>
#
# **What this does not show.** The budget leaves out the other activations, temporary copies of the logits, the layers that ZeRO has fetched, and what each process needs for CUDA, the software that runs the GPU. That is why you should leave a fifth spare. With Adam offload, the budget counts too much for the state, because DeepSpeed then moves the gradients to main memory too. Before a long run, try a few steps and watch the GPU's memory with the command `nvidia-smi`.
#
# ## Is it really the same run?
#
# You can check the algorithm with no GPU. These commands install the real OpenRLHF, Ray, DeepSpeed and a third party's CPU build of vLLM into an environment of their own, and train the tiny export. They need Linux ([details](../docs/openrlhf.md#With-no-GPU)).
#
# ```
# agentrl-lab export openrlhf rlvr model=tiny --out runs/tiny-export
# agentrl-lab openrlhf-cpu runs/tiny-export --out runs/on-openrlhf
# ```
#
# The next plot is recorded. It shows figures saved from one run of those commands, and trains nothing.

# %%
recording = lesson.course.root / "labs" / "v0_4" / "recorded_openrlhf.json"
recorded = json.loads(recording.read_text(encoding="utf-8"))
for axes, metric in zip(panels(2), ("reward", "length"), strict=True):
    for system, curves in recorded["curves"].items():
        axes.plot(range(1, len(curves[metric]) + 1), curves[metric], label=system)
    axes.set(title="recorded", xlabel="training step", ylabel=metric)
    axes.legend()

# %% [markdown]
# The two systems draw different random samples, and learn the same thing at about the same pace. This is one seed, and [the results](../docs/results.md#OpenRLHF-on-a-CPU) have the measured figures. A run on a CPU cannot test what needs a GPU: sleep mode, ZeRO across GPUs, and 16-bit arithmetic.
# On a GPU, [install OpenRLHF](../docs/openrlhf.md#On-a-GPU) and start `run.sh`. A flag that you add after it replaces the script's own.
#
# ## Summary
#
# - A reward file and the estimator `group_norm` make a run RLVR with GRPO. OpenRLHF's defaults are PPO with a KL penalty.
# - `rollout.batch_size` counts prompts, and `train.batch_size` counts samples. Together with the group size and the epochs, they set the updates in a step.
# - Training needs 16 bytes for each parameter, which ZeRO divides among the GPUs. The reference model and the logits come in addition.
# - vLLM needs its own copy of the weights, and a KV cache for every unfinished reply. In the hybrid engine, each of the two phases must fit by itself.
#
# ## Questions
#
# <details><summary>1. Redo the example for two GPUs of 80 GB, with no Adam offload. Do both phases fit?</summary>
#
# The state is 32.16 GB, and the reference is 4.02 GB. The logits are still 9.96 GB, so training needs 46.14 GB. Sampling needs 48.04 GB. Both fit, and each of the two engines holds 52 sequences.
# </details>
#
# <details><summary>2. A step has 64 prompts with 8 samples each. An update has 128 samples, and there are 2 epochs, 4 GPUs and micro-batches of 4. How many updates does a step make, and how many backward passes does an update take?</summary>
#
# The step has 512 samples, so it makes 8 updates. Each takes 8 backward passes on every GPU.
# </details>
#
# <details><summary>3. Which needs more memory, PPO or GRPO, and by how much?</summary>
#
# PPO. Its critic is a second model in training, so it doubles the 16 bytes for each parameter. With `ds.enable_sleep`, the two are trained in turn, and most of the idle one's state waits in main memory.
# </details>
#
# <details><summary>4. A run works for 40 steps, and then runs out of memory during training. The flags did not change. What did?</summary>
#
# Probably the replies became longer, as they do in the recorded run. The logits grow with the longest sample of a micro-batch. That is why the budget uses `data.max_len`, and not the present length.
# </details>
#
# ## Reading
#
# - Rajbhandari et al., *ZeRO: Memory Optimizations Toward Training Trillion Parameter Models* (2019), for the 16 bytes.
# - Micikevicius et al., *Mixed Precision Training* (2017).
# - Chen et al., *Training Deep Nets with Sublinear Memory Cost* (2016), for gradient checkpointing.
# - Kwon et al., *Efficient Memory Management for Large Language Model Serving with PagedAttention* (2023), for the KV cache.
#
# That is the end of lab v0.4. `pytest labs/v0_4` shows your scorecard.
#
# Next: [agents with tools](v0_5_1_tools.ipynb).
