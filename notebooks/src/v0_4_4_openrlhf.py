# %% [markdown]
# # Lab v0.4, lesson 4: inside OpenRLHF
#
# Our training loop is one process, with one copy of a small model. Useful agents have billions of parameters. Such a model needs a fast sampler, and its training state may not fit on one GPU. That state is the weights, their gradients, and the optimiser's state: the running means that Adam keeps for each weight.
# [OpenRLHF](https://github.com/OpenRLHF/OpenRLHF) is an open-source framework that runs the algorithms of lab v0.3 at that size. You will need to read its source when a run fails, or when you want to change an algorithm.
#
# **Where in OpenRLHF are the functions that you have written, and what is the rest for?** You need [GRPO](v0_3_5_grpo.ipynb) and [verifiable rewards](v0_4_1_rlvr.ipynb). Allow about 90 minutes.
#
# This notebook needs neither a GPU nor OpenRLHF. It describes version 0.10.4. We have read that version's source and trained with it on a CPU, but we have run nothing on a GPU.

# %%
import copy
import heapq
import random

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import group_norm_advantages
from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.algos.tokens import loss_weights
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import token_log_probs
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.rewards.shaping import verify_integer
from agentrl_lab.rollout.masks import action_spans
from agentrl_lab.tasks.sums import sum_tasks

lesson = Lesson()

# %% [markdown]
# ## The idea: one program samples, and another trains
#
# A training step uses the model in two very different ways.
#
# | | Sampling | Training |
# |---|---|---|
# | Passes through the model for a reply of 1,000 tokens | 1,000, one after another | a few, each over all the tokens at once |
# | Needs gradients | no | yes |
# | Most of the memory holds | the KV cache of the unfinished replies | gradients and the optimiser's state |
#
# No single program is best at both, so OpenRLHF uses vLLM to sample and DeepSpeed to train, and each has its own copy of the policy. Ray starts these programs and connects them. One more process, the **controller**, holds the loop and tells the others what to do.
#
# ![The controller sends prompts to the vLLM engines, and tokens and advantages to the DeepSpeed workers. The workers send new weights to the engines.](diagrams/openrlhf_processes.svg)
#
# ### Ray runs objects in other processes
#
# A **node** is one machine, and a cluster is several nodes on one network. **Ray** is a Python library that creates an object in another process, on any node, and lets you call its methods. Such an object is a **Ray actor**. This sketch shows all that you need to read OpenRLHF:
#
# ```python
# @ray.remote(num_gpus=1)                # each Scorer gets a process and a GPU
# class Scorer:
#     def score(self, text):
#         return len(text)
#
# scorers = [Scorer.remote() for _ in range(2)]
# futures = [s.score.remote("abc") for s in scorers]    # returns at once
# print(ray.get(futures))                               # waits, then prints [3, 3]
# ```
#
# `.remote(...)` starts a call and returns a future: an object that stands for the result until it is ready. `ray.get` waits for the result. Until then the two scorers work at the same time, although the calling code is an ordinary sequential program.
#
# The word *actor* has two meanings in OpenRLHF. It is a Ray actor, and it is also the policy, as in actor and critic. The class `PolicyModelActor` is both.
#
# ### vLLM samples
#
# **vLLM** is an inference engine: a program that only generates text, and does so quickly. To compute one token, a GPU must read all the model's weights from its memory. Reading them once for 100 replies takes little longer than reading them for one. The engine is therefore fast when its batch is full. A run can start several engines, usually one on each GPU.
#
# Replies have different lengths. A simple sampler starts a batch, and waits for its longest reply before it starts the next batch. vLLM instead admits a waiting prompt as soon as any reply ends. This is **continuous batching**.
#
# Take a batch with two places, and four replies of 8, 2, 2 and 4 tokens. The simple sampler needs 8 passes for the first pair and 4 for the second, which makes 12. With continuous batching, the first place writes the 8 tokens while the second writes 2 + 2 + 4. That makes 8 passes.
#
# **Predict.** We simulate 256 replies in 32 places. Most have a few hundred tokens, and a few have thousands. How many times faster is continuous batching? Does its batch stay full to the end?

# %%
rng, PLACES = random.Random(0), 32
lengths = [min(4096, int(rng.lognormvariate(6, 0.9))) for _ in range(256)]


def start_times(continuous):
    free_at, starts = [0] * PLACES, []
    for number, length in enumerate(lengths):
        if not continuous and number % PLACES == 0:
            free_at = [max(free_at)] * PLACES  # every place waits for the longest reply
        starts.append(heapq.heappop(free_at))
        heapq.heappush(free_at, starts[-1] + length)
    return starts


axes = panels(width=7)
for label, continuous in ("whole batches", False), ("continuous batching", True):
    busy = torch.zeros(sum(lengths))
    for start, length in zip(start_times(continuous), lengths, strict=True):
        busy[start : start + length] += 1
    busy = busy[busy > 0]
    print(f"{label:20}{len(busy):7,} passes, with {busy.mean() / PLACES:.0%} of the places in use")
    axes.plot(busy, label=label)
axes.set(xlabel="pass through the model", ylabel="replies being written", ylim=(0, 42))
axes.legend(ncols=2, loc="upper right")
plt.show()

# %% [markdown]
# Continuous batching needs 6,801 passes and not 18,961, so it is nearly three times as fast here. The lengths are synthetic, and we count every pass as equally long.
#
# The batch does not stay full. When no prompt is waiting, the engine still has to finish the longest replies, and the update cannot start before that. This is one reason why sampling often takes most of a step's time.
#
# Each unfinished reply also has a [KV cache](v0_2_4_build.ipynb), which grows with every token. vLLM hands that memory out in small blocks as they are needed, and does not reserve the maximum length for each reply. The method is called **PagedAttention**. It lets many more replies fit.
#
# ### DeepSpeed trains
#
# The usual way to train on several GPUs is **data parallelism**. Each GPU has one process, called a **worker**, with a copy of the model. Each worker computes the gradient of its own part of the batch. The workers then average their gradients, and all make the same update.
#
# That makes training faster, but every GPU stores the same weights, gradients and optimiser state. **DeepSpeed** is a training library that removes these duplicates, by a method called **ZeRO** (zero redundancy optimiser). ZeRO cuts a tensor into one **shard** for each GPU. It has three stages:
#
# | Stage | Each GPU keeps only its shard of | Why that is enough |
# |---|---|---|
# | 1 | Adam's state | Each worker updates its own shard of the weights, and sends the result to the others. |
# | 2 | the gradients too | A worker needs the averaged gradient only for the weights that it updates. |
# | 3 | the weights too | A worker fetches a layer's weights just before it uses them, and then discards them. |
#
# The stages change where the numbers are stored. Apart from rounding, the update is the same.
#
# ### The two copies must agree
#
# An update changes DeepSpeed's copy of the policy, and not vLLM's, so each step ends with a **weight sync**, in which the workers send the new weights to the engines.
#
# Sampling and training also wait for each other. If each had its own GPUs, some GPUs would always be idle. OpenRLHF has two solutions:
#
# | Name | Layout | Cost |
# |---|---|---|
# | **hybrid engine** | Every GPU does both jobs in turn. In **sleep mode**, the idle program releases most of its GPU memory. | At each step, data moves between the GPU's memory and the machine's main memory (RAM). |
# | asynchronous training | Some GPUs sample the next batch while the others train on the last one. | The samples come from slightly old weights. |
#
# This lesson and the next use the hybrid engine. [Asynchronous sampling](v0_6_1_scale.ipynb) and [agents on OpenRLHF](v0_6_7_openrlhf_agents.ipynb) cover the other solution.
#
# ## One step through the source
#
# To read along, download [the release from PyPI](https://pypi.org/project/openrlhf/0.10.4/#files) and unpack it. A `.whl` file is a zip file. You do not need to install it. The paths below start in its folder `openrlhf/`.
#
# A run starts in `train`, in `cli/train_ppo_ray.py`. Despite its name, this file runs GRPO and the other estimators too. It calls `create_vllm_engines`, and makes a `RayActorGroup`, which is a set of workers, for each model that the run needs.
# It then creates the controller, `PPOTrainer` in `trainer/ppo_trainer.py`, and calls its `fit`.
#
# `fit` is your `train_grpo`. It repeats two calls: `generate_samples` for parts 1 and 2 below, and `train_step` for parts 3 to 6.
#
# ![The six parts of a step, with the function that each one runs in the engine, the controller and the worker.](diagrams/openrlhf_call_path.svg)
#
# ### 1. Sample and score
#
# | File | Function | What it does | Your version |
# |---|---|---|---|
# | `trainer/ppo_utils/samples_generator.py` | `generate_samples` | Wakes the engines, and sends each prompt to the least busy one. | `sample_groups` |
# | `trainer/ray/vllm_engine.py` | `generate_responses` | Calls `execute` $n$ times for one prompt. The results are a group. | |
# | `utils/agent.py` | `SingleTurnAgentExecutor.execute` | Tokenises the prompt, gets a reply from vLLM, and calls your reward function. | `generate`, `verify_integer` |
#
# The reward function runs in the engine's Ray actor, as soon as its reply ends. The result of `execute` is one *sample*: a prompt with one reply. It is a dict, which holds the ids of the prompt and the reply as one list, under `observation_tokens`, and the `reward`.
#
# It must also carry [the loss mask](v0_2_2_sft.ipynb). OpenRLHF uses `action_ranges`, a list of spans. A **span** is a pair (start, end), as in a Python slice: `start` is the first token, and `end` is one past the last.
#
# **Exercise.** Write `action_spans` in [labs/v0_4/action_spans.py](../labs/v0_4/action_spans.py). An error of one position would train the model on a token that it never wrote, or never teach it to stop.

# %%
lesson.check("action_spans")

# %% [markdown]
# A single reply has one span. A conversation has one for each reply, and each includes the token that ends the reply.

# %%
chat = load_policy("tiny", "cpu").chat
turns = ["What is 2+3+4+5?", "### ANSWER: 13 ###", "Wrong.", "### ANSWER: 14 ###"]
ids, actions = chat.conversation(
    [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
)
for start, end in action_spans(actions):
    print((start, end), repr(chat.text(ids[start:end], show_control=True)))
show_tokens(chat, ids, actions)

# %% [markdown]
# ### 2. Make the mask
#
# Back in `samples_generator.py`, `_process_response_into_experience` turns each dict into an `Experience`. That is a record of tensors, to which the later parts add fields. The ids become `sequences`, and the spans become `action_mask`.
#
# The function then drops the mask's first entry. This is [the shift between logits and tokens](v0_2_1_language_models.ipynb). Your version is `written[:, 1:]`.
#
# ### 3. Read the tokens again
#
# In `trainer/ppo_utils/experience_maker.py`, `make_experience` sends the samples to each model's workers, and calls their `forward` with no gradient.
#
# | Model | New field | Symbol | Your version |
# |---|---|---|---|
# | policy | `action_log_probs` | $\log \pi_{\text{old}}$ | `token_log_probs`, `position_ids` |
# | reference, if any | `base_action_log_probs` | $\log \pi_{\text{ref}}$ | the same |
# | critic, if any | `values` | $V$ | |
# | reward model, if any | `rewards` | $R$ | `sequence_scores` |
#
# vLLM has already computed these tokens' log-probabilities. Why compute them again? The two programs round every sum to 16 bits, and they add in different orders. Their results differ slightly. PPO's ratio $\rho = \pi_\theta / \pi_{\text{old}}$ should be 1 before the first update. It is 1 only if the same program computes both parts.
#
# ### 4. Compute advantages
#
# `compute_advantages_and_returns`, in the same file, runs in the controller. That is the only process that has all the samples. It does four things in order:
#
# | What it does | Their helper | Your version |
# |---|---|---|
# | Reshapes the rewards to (prompts, samples), and compares each with its group. | | `group_norm_advantages`, `centred_advantages`, `leave_one_out_advantages` |
# | Puts that number on the reply's last token. Subtracts each token's KL penalty, unless the KL is in the loss. | `compute_reward` | `token_rewards` |
# | Gives each token the sum of the rewards from there on, or applies GAE. | `get_cumulative_returns`, `get_advantages_and_returns` | `discounted_returns`, `token_gae` |
# | Whitens over the whole step, for PPO and both kinds of REINFORCE++. | | `whiten_tokens` |
#
# All six estimators use one function, and differ only in which of these operations they apply.
#
# ### 5. Update
#
# The controller divides the experiences among the workers. Each worker keeps its part in a `NaiveReplayBuffer`, a list that is emptied after every step. The controller's `ppo_train` then calls each worker's `fit`, in `trainer/ray/ppo_actor.py`. The worker has a `ppo_train` of its own, which shuffles the buffer and calls `training_step` for each micro-batch.
#
# `training_step` is your `grpo_update`. It computes $\log \pi_\theta$ with a gradient, and then this loss:
#
# $$L(\theta) = \frac{1}{N} \sum_{i,t} m_{i,t} \Big[ -\min\big(\rho_{i,t} A_{i,t},\ \text{clip}(\rho_{i,t}, 1 - \epsilon_{\text{low}}, 1 + \epsilon_{\text{high}})\, A_{i,t}\big) + \beta\, k_{i,t} - c\, H_{i,t} \Big].$$
#
# The sum is over the samples $i$ of one update and their positions $t$. The mask $m$ is 1 on actions, and $N$ is the number of actions. $A$ is the advantage from part 4. The last two terms are optional: $k$ is the KL estimate with its coefficient $\beta$, and $H$ is the entropy with its coefficient $c$.
#
# | Term | In `models/loss.py` or `models/utils.py` | Your version |
# |---|---|---|
# | the clipped term | `PolicyLoss` | `clipped_policy_loss` |
# | $k$ | `compute_approx_kl` | `kl_estimate` |
# | $H$ | `compute_entropy` | `token_entropy` |
# | the mask and $1/N$ | `aggregate_loss` | `loss_weights` |
# | the critic's loss, in `trainer/ray/ppo_critic.py` | `ValueLoss` | `clipped_value_loss` |
#
# `aggregate_loss` has one factor that you did not need. DeepSpeed averages the gradients of its $D$ workers, which divides by $D$. To undo that, a worker whose token losses add up to $S_d$ uses the loss $D\, S_d / N$.
#
# The workers first add up their counts of actions, so that each knows $N$. OpenRLHF treats the micro-batches of one update in the same way.
#
# ### 6. Send the weights
#
# `broadcast_to_vllm`, in `ppo_actor.py`, goes through the model one tensor at a time. It gathers the tensor's shards and sends the whole tensor to every engine, where `update_weight` in `trainer/ray/vllm_worker_wrap.py` loads it.
# In the hybrid engine the tensor is already on the right GPU, so `update_weight_cuda_ipc` receives only its location in memory. Your loop has no such part, because it has only one copy.
#
# ## An example
#
# One prompt of 3 tokens gets two replies. The first has 3 tokens and is right. The second has 1 token and is wrong. We use GRPO with no KL penalty, and two workers.
#
# The rewards 1 and 0 give the advantages ±0.707.
#
# | Part of the step | Sample 1 | Sample 2 |
# |---|---|---|
# | 1. Tokens, span and reward | 6, (3, 6), 1 | 4, (3, 4), 0 |
# | 2. Mask | 0 0 0 1 1 1 | 0 0 0 1 |
# | 2. Without its first entry | 0 0 1 1 1 | 0 0 1 |
# | 4. Reward of each action | 0, 0, +0.707 | −0.707 |
# | 4. Advantage of each action | +0.707, +0.707, +0.707 | −0.707 |
# | 5. Sum of the token losses, with $\rho = 1$ | −2.121 | +0.707 |
# | 5. Its worker's loss, with $D = 2$ and $N = 4$ | −1.061 | +0.354 |
#
# The average of the two workers' losses is −0.354. One process would get the same. If each worker took the mean of its own tokens, they would get −0.707 and +0.707, with the average 0. Each token of the short reply would then count three times as much as a token of the long one.
#
# ## The same step, in a form that you can run
#
# The next cell has the six parts under OpenRLHF's names, built from your functions. It leaves out Ray, the shards and the optional terms. `engine` and `actor` are two copies of the tiny model. A reply has at most 56 tokens, and `rollout_log_probs` holds the engine's log-probabilities of them.


# %%
def generate_samples(engine, tasks, n):  # part 1
    tasks = [task for task in tasks for _ in range(n)]
    prompts = [chat.prompt([{"role": "user", "content": task.query}]) for task in tasks]
    replies = sample(engine, prompts, Sampling(56), chat.stop_ids)
    return [
        {
            "observation_tokens": prompt + reply.tokens,
            "action_ranges": action_spans([False] * len(prompt) + [True] * len(reply.tokens)),
            "rollout_log_probs": [0.0] * len(prompt) + reply.log_probs,
            "reward": float(verify_integer(chat.text(reply.tokens), int(task.ground_truth))),
        }
        for task, prompt, reply in zip(tasks, prompts, replies, strict=True)
    ]


def padded(responses, key):
    rows = [torch.tensor(response[key]) for response in responses]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)  # zeros on the right


def forward(model, sequences):
    return token_log_probs(model(sequences, use_cache=False).logits[:, :-1], sequences[:, 1:], 1.0)


def train_step(actor, optimizer, engine, responses, n, sync):
    sequences = padded(responses, "observation_tokens")  # part 2
    action_mask = torch.zeros_like(sequences, dtype=torch.bool)
    for row, response in enumerate(responses):
        for start, end in response["action_ranges"]:
            action_mask[row, start:end] = True
    action_mask = action_mask[:, 1:]

    with torch.no_grad():  # part 3
        old = forward(actor, sequences)

    rewards = torch.tensor([response["reward"] for response in responses])  # part 4
    advantages = group_norm_advantages(rewards.view(-1, n)).view(-1, 1) * action_mask

    losses = clipped_policy_loss(forward(actor, sequences), old, advantages, 0.2, 0.2)  # part 5
    optimizer.zero_grad()
    (losses * loss_weights(action_mask, "token_mean")).sum().backward()
    optimizer.step()

    if sync:  # part 6
        engine.load_state_dict(actor.state_dict())
    gaps = padded(responses, "rollout_log_probs")[:, 1:] - old
    return {"reward": rewards.mean().item(), "vllm_kl": gaps[action_mask].mean().item()}


# %% [markdown]
# The step also returns `vllm_kl`, which is OpenRLHF's name for the mean of the engine's log-probability minus the actor's. It is [the k1 estimate](v0_3_1_kl.ipynb) of the KL divergence from the engine's policy to the actor's. OpenRLHF logs it only if you pass `--algo.advantage.is_correction_enable`, which also turns on [a correction for that difference](v0_6_1_scale.ipynb).
#
# ## What breaks
#
# **Predict.** We train once with part 6, and once without it. Without the weight sync, does the program fail? What happens to the reward, and to `vllm_kl`?

# %%
tasks, steps = sum_tasks(256, held_out=False), range(1, lesson.size(16, quick=2) + 1)
plots = dict(zip(("reward", "vllm_kl"), panels(2), strict=True))
for label, sync in ("with weight sync", True), ("without", False):
    torch.manual_seed(0)
    rng, actor = random.Random(0), load_policy("tiny", "cpu").model
    engine, optimizer = copy.deepcopy(actor), torch.optim.Adam(actor.parameters(), 2e-4)
    logs = []
    for _ in steps:
        responses = generate_samples(engine, rng.sample(tasks, 6), n=8)
        logs.append(train_step(actor, optimizer, engine, responses, n=8, sync=sync))
    for metric, axes in plots.items():
        axes.plot(steps, [log[metric] for log in logs], label=label)
        axes.set(xlabel="training step", ylabel=metric)
    last = {metric: sum(log[metric] for log in logs[-4:]) / 4 for metric in plots}
    print(f"{label:17} last four steps: reward {last['reward']:.2f}, vllm_kl {last['vllm_kl']:.3f}")
plots["vllm_kl"].legend()
plt.show()

# %% [markdown]
# With the sync, the reward rises above 0.9. `vllm_kl` stays at 0, because both copies are the same program with the same weights.
#
# Without the sync, nothing fails. The loss has a gradient and the actor changes, but the reward stays near 0.5, because every sample still comes from the starting model. The reward that you see says nothing about the model that the run will save.
# PPO's clip does not help: both parts of its ratio come from the actor, so the ratio is still 1. Only `vllm_kl` shows the cause. This is one seed, and it is our imitation of OpenRLHF. [The next lesson](v0_4_5_openrlhf_rlvr.ipynb) shows a run of the real one.
#
# ## Summary
#
# - OpenRLHF keeps two copies of the policy. vLLM samples from one, and DeepSpeed trains the other. Ray lets one controller call both.
# - Continuous batching keeps the sampler's batch full while prompts are waiting. ZeRO stores the training state once, in shards, and not once on each GPU.
# - A step samples and scores, makes the mask, reads the tokens again, computes advantages, updates, and sends the weights. You have written the arithmetic of the first five parts.
# - A missing weight sync raises no error. It shows as a flat reward and a growing `vllm_kl`.
#
# ## Questions
#
# <details><summary>1. Redo the example with a right reply of 2 tokens and a wrong reply of 6. What is each worker's loss, and what is their average?</summary>
#
# The advantages are still ±0.707. The sums are −1.414 and +4.243, and N = 8. The workers' losses are 2 × −1.414 / 8 = −0.354 and 2 × 4.243 / 8 = +1.061. Their average is +0.354.
# </details>
#
# <details><summary>2. You want to try a new way to compare a reward with its group. Which function do you change, and in which process does it run?</summary>
#
# `compute_advantages_and_returns`, in the controller. A worker could not do this, because a group's samples may be on different workers. The new name must also be added to the choices of `--algo.advantage.estimator`.
# </details>
#
# <details><summary>3. You run GRPO with a verifier and no KL penalty. Which models are in memory?</summary>
#
# Only the policy, in the DeepSpeed workers and again in each vLLM engine. There is no reference model, critic or reward model.
# </details>
#
# <details><summary>4. vLLM and DeepSpeed hold the same weights. Is vllm_kl exactly 0 on a GPU?</summary>
#
# No. The two programs add in different orders, in 16 bits. Even in the hybrid engine, the policy that samples differs slightly from the policy that is trained. Asynchronous training makes the difference larger.
# </details>
#
# ## Reading
#
# - Hu et al., *OpenRLHF* (2024).
# - Moritz et al., *Ray: A Distributed Framework for Emerging AI Applications* (2018).
# - Kwon et al., *Efficient Memory Management for Large Language Model Serving with PagedAttention* (2023), for vLLM.
# - Rajbhandari et al., *ZeRO: Memory Optimizations Toward Training Trillion Parameter Models* (2019).
#
# Next: [RLVR on OpenRLHF](v0_4_5_openrlhf_rlvr.ipynb).
