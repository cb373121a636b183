# %% [markdown]
# # Lab v0.6, lesson 7: agents on OpenRLHF
#
# A reward file lets OpenRLHF train on single replies. An agent writes several replies, and its tools answer between them. OpenRLHF knows nothing about your tools, so you must give it code that plays a whole episode.
# Episodes also differ greatly in length, so agent runs often sample and train at the same time. A mistake in either part rarely raises an error. You must find it in the log.
#
# **How do you connect an agent to OpenRLHF, and how do you know that the run is correct?** You need [OpenRLHF's architecture](v0_4_4_openrlhf.ipynb), [its flags](v0_4_5_openrlhf_rlvr.ipynb), [action masks](v0_5_2_rollouts.ipynb) and [off-policy corrections](v0_6_1_scale.ipynb). Allow about two hours.
#
# This notebook needs neither a GPU nor OpenRLHF. It describes version 0.10.4. We have run nothing on a GPU, and what we say about asynchronous training comes from reading the source.

# %%
import copy
import json
import math
from types import SimpleNamespace

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.off_policy import correction_weights
from agentrl_lab.backends.openrlhf.adapter import Exported
from agentrl_lab.backends.openrlhf.budget import script_flags
from agentrl_lab.backends.openrlhf.diagnostics import (
    USUAL_LIMITS,
    read_steps,
    rollout_faults,
    warning_signs,
)
from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import token_log_probs
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.train.exports import export
from agentrl_lab.utils.event_loop import wait_for_all

lesson = Lesson()

# %% [markdown]
# ## The agent contract
#
# A *contract* is what two programs promise each other. With `--train.agent_func_path agent.py`, each vLLM engine loads your file and creates an object of its class `AgentExecutor`, which we call the *executor*. The engine then calls one method, once for each episode:
#
# ```python
# async def execute(self, prompt, label, sampling_params, max_length, hf_tokenizer, llm_engine, images=None)
# ```
#
# `prompt` and `label` are one row of the data, and `max_length` is `data.max_len`. `sampling_params` holds settings such as the temperature, and `hf_tokenizer` is the model's tokenizer. We do not use `images`. To get a reply, you call `await llm_engine.generate(ids, sampling_params)`.
# `async def` makes a function that can pause at each `await`. While one episode waits for its reply or its tool, the engine's other episodes run, so a slow tool that does not use `await` stops all of them.
#
# ![The agent file exchanges token ids with the engine, and text with the environment. It returns one list of tokens, the ranges that the model wrote, a log-probability for each token, and a reward.](diagrams/openrlhf_agent_contract.svg)
#
# `execute` returns a dict:
#
# | Key | Holds |
# |---|---|
# | `observation_tokens` | The ids of the whole episode. Despite the name, they include the model's replies. |
# | `action_ranges` | The span (start, end) of each reply, where the end is not included. This is [the loss mask](v0_2_2_sft.ipynb), and each token in it is one *action*. |
# | `rollout_log_probs` | The engine's log-probability of every token, with 0 for those that it did not sample. It is `None` unless an off-policy correction is on. |
# | `reward` | The episode's total, as a float. |
# | `scores` | The number that dynamic sampling filters by. It is usually the reward. |
# | `truncated` | Whether a limit cut the episode short. |
# | `extra_logs` | Your own numbers, whose means appear in the log. |
# | `prompt`, `label` | The inputs again. |
#
# From here on, [the step](v0_4_4_openrlhf.ipynb) is the same as for one reply. The trainer sees one sequence, one mask and one reward, so every turn gets the same advantage, and an agent that rewrites its context, or that plays several seats, does not fit this contract.
#
# The engine takes ids and returns ids, and the executor only ever appends to its list. This is the rule [token-in, token-out](v0_5_2_rollouts.ipynb). The alternative is to keep the conversation as text, and tokenise it at the end.
# That can [give other ids than were sampled](v0_7_6_own_agent.ipynb). The model would then be trained on actions that it never took.
#
# ### Two ways to write the file
#
# OpenRLHF has a ready-made executor, `MultiTurnAgentExecutor` in `utils/agent.py`. You give it a class with `reset` and `step`. `step` receives the reply's text, and returns `rewards`, `environment_feedback` and `done`. That is the shortest way to start, but you must know four things about it:
#
# - It has no limit on turns.
# - It ignores `rollout.max_new_tokens` when it samples, so one reply may fill the whole context.
# - It appends your feedback with no chat template. You must write the control tokens yourself. And if a tool's result contains text such as `<|im_end|>`, that text becomes a real control token.
# - It never sets `truncated`, so the logged rate of truncation is always 0.
#
# Our export writes its own `execute`, which plays the episode with the same code as our own loop. We export the calculator agent for the tiny model, with asynchronous training and a correction.

# %%
settings = {"model": "tiny", "algo.correction": "tis"}
folder = export("calculator", settings, profile="async", out=lesson.new_path("export"))
print((folder / "agent.py").read_text(encoding="utf-8"))

# %% [markdown]
# ### Playing an episode through the contract
#
# That file imports OpenRLHF only for a base class. The work is in `Exported.execute`, which we can call here. It needs an engine, so we wrap the tiny model in a class whose `generate` returns what vLLM's does. The episode, the calculator and the reward are real. Only the engine is a substitute.


# %%
class Engine:
    def __init__(self, model):
        self.model, self.calls = model, []

    async def generate(self, ids, params):
        (reply,) = sample(self.model, [ids], Sampling(params.max_tokens), params.stop_token_ids)
        self.calls.append((len(ids), len(reply.tokens)))
        pairs = zip(reply.tokens, reply.log_probs, strict=True)
        output = SimpleNamespace(
            token_ids=reply.tokens,
            logprobs=[{token: SimpleNamespace(logprob=value)} for token, value in pairs],
            finish_reason="stop" if reply.finished else "length",
        )
        return SimpleNamespace(outputs=[output])


policy, exported, flags = load_policy("tiny", "cpu"), Exported(folder), script_flags(folder)
lines = (folder / "train.jsonl").read_text(encoding="utf-8").splitlines()
rows, max_length = [json.loads(line) for line in lines], flags["data.max_len"]


def play(engine, rows):
    params = SimpleNamespace(logprobs=1)  # what OpenRLHF asks for when a correction is on
    return wait_for_all(
        exported.execute(
            row["prompt"], row["label"], params, max_length, policy.chat.tokenizer, engine
        )
        for row in rows
    )


torch.manual_seed(0)
for row in rows[:20]:  # find an episode with more than one turn
    engine = Engine(policy.model)
    (rollout,) = play(engine, [row])
    if len(engine.calls) > 1:
        break
for read, written in engine.calls:
    print(f"The engine got {read} ids, and returned {written}.")
for key in "action_ranges", "reward", "truncated", "extra_logs":
    print(f"{key}: {rollout[key]}")


def mask_of(rollout):
    mask = torch.zeros(len(rollout["observation_tokens"]), dtype=torch.bool)
    for start, end in rollout["action_ranges"]:
        mask[start:end] = True
    return mask


show_tokens(policy.chat, rollout["observation_tokens"], mask_of(rollout).tolist())

# %% [markdown]
# Each range starts at the number of ids that the engine got, and is as long as what it returned. The grey tokens between two ranges are the calculator's result, with the chat template around it.
#
# OpenRLHF does not check this dict. It silently cuts a sequence that is too long, perhaps before the answer that earned the reward. Other faults cause an error much later, in another process. For example, rewards that are all of type `int` crash it. Test your executor before you rent a GPU.
#
# **Exercise.** Write `rollout_faults` in [labs/v0_6/rollout_faults.py](../labs/v0_6/rollout_faults.py).

# %%
lesson.check("rollout_faults")

# %%
log_probs, ranges = rollout["rollout_log_probs"], rollout["action_ranges"]
for label, changes in {
    "as returned": {},
    "an int as the reward": {"reward": 1},
    "ranges as (start, length)": {"action_ranges": [(a, b - a) for a, b in ranges]},
    "log-probabilities of actions only": {
        "rollout_log_probs": [value for a, b in ranges for value in log_probs[a:b]]
    },
    "log-probabilities one place early": {"rollout_log_probs": [*log_probs[1:], 0.0]},
}.items():
    print(f"{label:35}", rollout_faults(rollout | changes, max_length))

# %% [markdown]
# The last mistake passes, because every list has the right length. Each log-probability is stored at the position before its token. This mistake is easy to make: you apply the shift between logits and tokens yourself, and OpenRLHF applies it again. We will find it in another way below.
#
# ## Asynchronous training
#
# In the hybrid engine, the update waits for the slowest episode, and the GPUs do little while tools run. `--train.async_enable` gives the engines and the workers separate GPUs. These are the flags that differ from the hybrid export's:

# %%
hybrid = script_flags(export("calculator", settings, gpus=2, out=lesson.new_path("export")))
print(f"{'two GPUs':30}{'hybrid':8}async")
for name in hybrid | flags:
    if hybrid.get(name) != flags.get(name) and not name.startswith(("ref", "critic", "reward")):
        print(f"{name:30}{hybrid.get(name, '-')!s:8}{flags.get(name, '-')}")
print({name: value for name, value in flags.items() if "correction" in name})

# %% [markdown]
# One GPU now samples and one trains, so neither sleeps, and vLLM may take most of its GPU. The engine has enough memory without `vllm.enforce_eager`. The one worker holds all of Adam's state, so `ds.adam_offload` moves it to main memory.
# In `trainer/ppo_trainer_async.py`, two Ray actors replace the controller. `GenerateSamplesActor` puts batches into a queue. `TrainingActor` takes them out, and calls the same `train_step` as before.
#
# ![Synchronous training alternates between sampling and training. In asynchronous training, the engines sample batch 2 with the first weights while the workers train on batch 1.](diagrams/openrlhf_async_steps.svg)
#
# **How old is a batch?** Call the weights after $k$ steps "weights $k$". The queue has $q$ places, set by `train.async_queue_size`, and the sampler must reserve one before it starts a batch. The place is free again when the trainer takes that batch, so the sampler can start batch $k + q$ only when the trainer has taken batch $k$.
# The engines then have weights $k - 1$, or later ones. When the trainer takes batch $k + q$, it has weights $k + q - 1$. The staleness is therefore at most $q$ steps. By default, $q = 1$.
#
# The weight sync waits until the engines have finished their batch. `train.partial_rollout_enable` removes that wait: the engines pause, take the new weights, and continue. One episode may then hold tokens from two versions of the policy.
#
# **How much faster is it?** Let sampling take the time $t_s$, training $t_u$, and the sync $t_w$. A synchronous step takes $t_s + t_u + t_w$. An asynchronous one takes $\max(t_s, t_u) + t_w$, but each job has only some of the GPUs.
#
# Suppose that on 8 GPUs, sampling takes 60 s, training 20 s and the sync 2 s. A synchronous step takes 82 s. Now train on 2 of the GPUs, which takes 80 s, and sample on 6.
# If sampling is limited by computation, it takes 80 s too. A step still takes 82 s, so we gain nothing.
# If sampling mostly waits for tools and for a few long episodes, fewer GPUs hardly slow it. Then sample on 4 GPUs, in about 60 s, and train on the other 4, in 40 s. A step takes 62 s. These times are invented, but the conclusion is general: asynchronous training recovers only the time in which GPUs were idle.
#
# ### The correction
#
# Three policies now give each token a probability.
#
# | Symbol | Policy | Name in `models/loss.py` |
# |---|---|---|
# | $\mu$ | the engine's, which sampled the token | `rollout_log_probs`, from your executor |
# | $\pi_{\text{old}}$ | the trainer's, at the start of the step | `old_log_probs` |
# | $\pi_\theta$ | the trainer's, during the updates | `log_probs` |
#
# OpenRLHF's loss is that of [the lesson on asynchronous sampling](v0_6_1_scale.ipynb). It multiplies each token's term by $c(w)$, where $w = \pi_{\text{old}} / \mu$. The function $c$ limits extreme weights, and has no gradient. Its flags start with `algo.advantage.is_correction_`: `enable` turns it on, `threshold` gives the bounds (0.5 and 5 by default), and `type` chooses among three.
# Asynchronous training does not turn it on for you.
#
# | `type` | $c(w)$ | Your function |
# |---|---|---|
# | `tis` | $w$, limited to the bounds | `tis_weights` |
# | `icepop` | $w$ within the bounds, and otherwise 0 | `icepop_weights` |
# | `seq-mask-tis` | $w$ if the episode's geometric mean of $w$ is within the bounds, and otherwise 0 | `sequence_masked_weights` |
#
# With a correction on, the log also has `vllm_kl`. It is the mean of $\log \mu - \log \pi_{\text{old}} = -\log w$ over the actions, which estimates $\text{KL}(\mu \,\|\, \pi_{\text{old}})$.
#
# ### An example
#
# An episode has three actions.
#
# | $\mu$ | $\pi_{\text{old}}$ | $w$ | $-\log w$ | `tis` | `icepop` | `seq-mask-tis` |
# |---|---|---|---|---|---|---|
# | 0.5 | 0.5 | 1 | 0 | 1 | 1 | 1 |
# | 0.4 | 0.1 | 0.25 | 1.386 | 0.5 | 0 | 0.25 |
# | 0.3 | 0.6 | 2 | −0.693 | 2 | 2 | 2 |
#
# `vllm_kl` is 0.231. The geometric mean of $w$ is $e^{-0.231} = 0.794$. That is within the bounds, so `seq-mask-tis` keeps the episode, and leaves each $w$ as it is.
#
# ## What breaks
#
# We play 48 episodes through the contract with the starting model, and compute $w$ as the trainer would. There are three cases. In the first, the trainer has the engine's weights. In the second, it has been trained for 12 more steps. In the third, the weights are the same, but the executor returns its log-probabilities one place early.
#
# **Predict.** The weights in the third case are identical. How many actions does `icepop` drop? Does `vllm_kl` show how serious the mistake is?

# %%
run = lesson.train("calculator", {"steps": 12, "eval.limit": 50})
newer = load_policy(str(run.path / "model"), "cpu").model
torch.manual_seed(0)
rollouts = play(Engine(policy.model), rows[: lesson.size(48, quick=4)])


def padded(tensors):
    return torch.nn.utils.rnn.pad_sequence(list(tensors), batch_first=True)


sequences = padded(torch.tensor(each["observation_tokens"]) for each in rollouts)
recorded = padded(torch.tensor(each["rollout_log_probs"]) for each in rollouts)
mask = padded(map(mask_of, rollouts))[:, 1:]

axes = panels(width=7)
print(f"{'':18}vllm_kl   mean |log w|   dropped by icepop   by seq-mask-tis")
for label, model, sampler in [
    ("same weights", policy.model, recorded[:, 1:]),
    ("12 steps stale", newer, recorded[:, 1:]),
    ("one place early", policy.model, recorded.roll(-1, dims=1)[:, 1:]),
]:
    with torch.no_grad():
        old = token_log_probs(model(sequences).logits[:, :-1], sequences[:, 1:], 1.0)
    dropped = [
        (correction_weights(name, old, sampler, mask, 0.5, 5.0)[mask] == 0).float().mean()
        for name in ("icepop", "seq-mask-tis")
    ]
    log_w = (old - sampler)[mask]
    gaps = f"{-log_w.mean():z7.3f}{log_w.abs().mean():15.3f}"
    print(f"{label:18}{gaps}{dropped[0]:20.1%}{dropped[1]:18.1%}")
    shown = log_w.clamp(-4, 4)
    axes.hist(shown, bins=41, range=(-4.1, 4.1), histtype="step", log=True, label=label)
for bound in 0.5, 5:
    axes.axvline(math.log(bound), color="0.4", linestyle=":")
axes.set(xlabel="log w, limited to ±4. The dotted lines are the bounds.", ylabel="actions")
axes.legend(loc="upper left")
plt.show()

# %% [markdown]
# The first line reports the 12 steps of training. Its accuracy starts at 0% only because evaluation takes the likeliest token. The sampled start is far higher, as the log below shows.
#
# With the same weights, every $w$ is 1. After 12 steps, most are still near 1, because most of an agent's tokens are the fixed parts of a tool call, about which both policies are sure. The correction drops almost nothing.
#
# The misplaced log-probabilities do more harm than 12 steps of staleness. `icepop` drops a tenth of the actions, and nothing raises an error. They are the uncertain tokens and their neighbours, so they include the decisions that the agent must learn.
# Yet `vllm_kl` is only 0.04, and `seq-mask-tis` drops no episode. Both use a mean of $\log w$, and moving numbers by one place hardly changes their sum. The positive and negative errors cancel, as the mean of $|\log w|$ shows.
#
# Test your executor as this cell does: with equal weights, compare each token's log-probability with the trainer's. In a real run, look at `vllm_kl` in step 1, when nothing is stale yet. On a GPU, rounding will keep it a little away from 0. This experiment has one seed and a tiny model, and a larger model's figures will differ.
#
# ## Reading the log
#
# After each step, OpenRLHF prints one line with all its metrics. The file below is recorded, from a real run on a CPU, which these commands made:
#
# ```
# agentrl-lab export openrlhf calculator model=tiny steps=20 algo.correction=tis algo.kl_coef=0.01 eval.limit=16 --out runs/agent
# agentrl-lab openrlhf-cpu runs/agent --out runs/agent-on-openrlhf
# ```
#
# That run was synchronous, and in float32. We kept every step's line and two other lines. We removed the colours, and the name and number of the process, which Ray puts before each line.

# %%
log = (lesson.course.root / "labs" / "v0_6" / "recorded_openrlhf.txt").read_text(encoding="utf-8")
print(*log.splitlines()[:3], sep="\n\n")

# %% [markdown]
# The middle line holds the metrics. The other two are progress bars, in which `Episode` means one pass over the data.
#
# | Metric | Meaning | What to look for |
# |---|---|---|
# | `rollout/reward_mean` | The step's mean reward. | It should rise. One step is noisy, so look at several. |
# | `group_reward_std` | The standard deviation of a group's rewards, averaged over the groups. | Near 0, the groups have equal rewards, and GRPO has nothing to learn from. |
# | `rollout/response_length_mean` | Tokens from the first action to the last. It includes the tool results between them. | Growth with no gain in reward. |
# | `rollout/truncated_rate` | The share of episodes that a limit cut short. | If it is high, the limit decides the reward. |
# | `vllm_kl` | The distance from the engine to the trainer. | If it grows, the samples are too stale, or the weight sync has failed. |
# | `ppo_kl`, `ppo_clip_ratio` | The distance from $\pi_{\text{old}}$ to $\pi_\theta$, and the share of clipped tokens. | Both are 0 with one update in a step. A large share means that the updates are too large or too many. |
# | `kl` | The distance from the reference model, for each token. | A sudden jump. |
# | `actor_grad_norm` | The gradient's length, before it is clipped. | 0, `nan`, or a sudden jump. |
# | `policy_loss` | The loss. | Only that it is finite. Its value does not measure progress. |
# | `timing/generation`, `timing/ppo_train` | Seconds for sampling and for the updates. | In an asynchronous run, give more GPUs to the slower side. |
#
# `accuracy`, `turns`, `tool_calls` and `tool_errors` come from our `extra_logs`. The entropy is missing. To log it without a bonus, pass `--actor.entropy_coef 0`. Its name is then `entropy_loss`.
#
# The line looks like a Python dict, but `ast.literal_eval` fails on `nan`, which is the value that you most need to see. Never use `eval`: the full log also holds text that the model wrote.
#
# **Exercise.** Write `read_steps` in [labs/v0_6/read_steps.py](../labs/v0_6/read_steps.py).

# %%
lesson.check("read_steps")

# %%
steps = read_steps(log)
curves = "rollout/reward_mean", "group_reward_std", "tool_calls"
for axes, metric in zip(panels(3, width=3.4), curves, strict=True):
    axes.plot(list(steps), [metrics[metric] for metrics in steps.values()])
    axes.set(title="recorded", xlabel="training step", ylabel=metric, xticks=range(0, 21, 5))
plt.show()
print(f"The largest vllm_kl is {max(abs(metrics['vllm_kl']) for metrics in steps.values()):.0e}.")

# %% [markdown]
# The reward rises from about 0.4 to about 0.65, and the number of tool calls rises with it. The deviation within groups stays near 0.5, so the groups still have successes and failures to compare. `vllm_kl` is only rounding, because this run is synchronous and uses float32.
#
# Two numbers in the printed line may surprise you. `policy_loss` is −0.59, although each group's advantages add up to 0. The loss is a mean over tokens. The episodes that call the tool are both longer and better, so more tokens have a positive advantage.
# And `actor_grad_norm` is 0, although the model learns. This run on a CPU uses no ZeRO. DeepSpeed then does not record the gradient's length, and OpenRLHF logs 0 in its place.
#
# A long run needs a program that watches it. One unusual step means little, so we report a metric only when it stays outside its limits for several steps. A value that is not finite is reported at once.
#
# **Exercise.** Write `warning_signs` in [labs/v0_6/warning_signs.py](../labs/v0_6/warning_signs.py).

# %%
lesson.check("warning_signs")

# %% [markdown]
# We try it on the recorded run, and on an altered copy. The copy is not a real run: we wrote three changes into its numbers.
#
# **Predict.** The *patience* is the number of steps in a row that a metric must be outside its limits. With a patience of 3, which changes are reported, and at which steps?

# %%
altered = copy.deepcopy(steps)
altered[5]["rollout/truncated_rate"] = 0.6  # for one step only
for step in range(10, 21):
    altered[step]["vllm_kl"] = 0.02 * (step - 9)  # grows from step 10 on
altered[18]["policy_loss"] = math.nan

print("limits:  ", USUAL_LIMITS)
print("recorded:", warning_signs(steps, USUAL_LIMITS, patience=3))
print("altered: ", warning_signs(altered, USUAL_LIMITS, patience=3))

# %% [markdown]
# Both runs report `actor_grad_norm` at step 3. That is a false warning, from the missing value that we explained above. A warning tells you where to look, and you must still find its cause.
#
# In the altered copy, the single step with many truncated episodes is not reported. `vllm_kl` passes its limit of 0.05 at step 12, so it is reported at step 14. The `nan` is reported at once, at step 18.
#
# **What this does not show.** We chose these limits as starting points, and have not tested them on a large model. The misplaced log-probabilities above gave a `vllm_kl` of about 0.04, which is inside these limits. No limit detects [reward hacking](v0_4_2_reward_hacking.ipynb), in which every metric looks good. Also read episodes. OpenRLHF prints one at each step, in a line that contains `Sample:`.
#
# ## Summary
#
# - An agent file plays one episode. It returns one list of ids, the spans that the model wrote, a log-probability for every token and a reward.
# - The executor keeps the sampled ids and only appends to them. You can test it with a small model, with no GPU and no OpenRLHF.
# - Asynchronous training uses the time in which GPUs would be idle. Its samples are at most `train.async_queue_size` steps old, and you must turn the correction on yourself.
# - Read the reward together with the deviation within groups, the rate of truncation and `vllm_kl`. The loss tells you almost nothing.
#
# ## Questions
#
# <details><summary>1. Redo the example with 0.01 as the second action's probability under the trainer. What does each correction give?</summary>
#
# The weights are 1, 0.025 and 2. `tis` gives 1, 0.5 and 2, and `icepop` gives 1, 0 and 2, as before. `vllm_kl` is 0.999, so the geometric mean is 0.368. That is below 0.5, and `seq-mask-tis` gives 0 to all three.
# </details>
#
# <details><summary>2. An episode has a prompt of 30 tokens, a call of 12, a tool result of 200 and an answer of 8. What are its ranges, and what length does OpenRLHF log?</summary>
#
# The ranges are (30, 42) and (242, 250). The logged length is 220, although the model wrote 20 tokens. OpenRLHF's overlong penalty uses the same length, so it would charge the model for the tool's text.
# </details>
#
# <details><summary>3. An asynchronous run logs 90 s for generation and 30 s for training. Will a queue of 4 make it faster?</summary>
#
# Not much. The trainer already waits for every batch, so the queue stays empty. Move GPUs from training to sampling. A longer queue helps only when the times vary from step to step.
# </details>
#
# <details><summary>4. group_reward_std has been 0 for ten steps. What do you look at next?</summary>
#
# The mean reward. Near 1, the tasks are too easy. Near 0, they are too hard, or the reward or the tools are broken. Read some episodes to tell which.
# </details>
#
# ## Reading
#
# - Hu et al., *OpenRLHF* (2024), and the files `utils/agent.py` and `trainer/ppo_trainer_async.py` of its source.
# - Noukhovitch et al., *Asynchronous RLHF: Faster and More Efficient Off-Policy RL for Language Models* (2024).
# - Yao et al., *Your Efficient RL Framework Secretly Brings You Off-Policy RL Training* (2025), which OpenRLHF cites for its correction.
#
# That is the end of lab v0.6. `pytest labs/v0_6` shows your scorecard.
#
# Next: [GRPO on a real model](v0_7_1_real_grpo.ipynb), which starts lab v0.7.
