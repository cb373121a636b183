# %% [markdown]
# # Lab v0.5, lesson 2: rollouts and loss masks
#
# We trained the calculator agent with code for single replies, which trains every token after the prompt. Nothing raised an error. But the agent hardly learned, probably because most of each update went into predicting the calculator's output.
#
# An agent's conversation has two authors: the model and the environment. This lesson follows an episode from sampling to the loss, and derives which tokens belong in it. The later lessons all use this result.
#
# **How do we train on a conversation in which the model wrote only some of the tokens?** You need [policy gradients](v0_1_4_policy_gradients.ipynb), the loss mask from [SFT](v0_2_2_sft.ipynb), [GRPO](v0_3_5_grpo.ipynb) and [tools](v0_5_1_tools.ipynb). Allow about an hour and a half.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.displays import show_tokens
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.envs import ToolEnv
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards import answer
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.rollout.masks import action_masks, action_spans
from agentrl_lab.tasks.word_problems import word_problem_tasks
from agentrl_lab.tools import Toolbox, calculator

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# A rollout is one episode that was sampled from the policy, recorded for training. We record it as one list of token ids that only grows. It starts as the prompt. We append each reply as it is sampled, and each observation as it arrives. The list so far is the model's input for the next reply.
#
# Beside each id we record who wrote it. That second list is the loss mask, as in SFT: 1 where the model wrote the token, and 0 elsewhere. In RL it is also called the **action mask**.
#
# ![One rollout as a row of tokens. The loss mask is 1 on the two replies, and 0 on the prompt and the tool's result. The model reads every token, and only the replies get the advantage.](diagrams/rollout_mask.svg)
#
# The model reads all of the tokens, and is trained on only those that it wrote. Two details are easy to get wrong. A reply's end token has the mask 1, because the model chose to stop there. The header that announces the next reply has the mask 0, because the chat template wrote it.
#
# ## Collecting rollouts
#
# A model samples 64 replies in one batch much faster than it samples them one after another. We therefore play all the episodes together, in rounds. In each round, every unfinished episode adds its request to one batch. Then each environment responds to its own reply.
#
# | | Round 1 | Round 2 | Round 3 |
# |---|---|---|---|
# | Episode A | call | call | answer |
# | Episode B | answer | | |
# | Episode C | call | answer | |
# | Size of the batch | 3 | 2 | 1 |
#
# The batch shrinks, so a reply's place in it is not its episode's number. In round 2, the second reply belongs to episode C. If it were given to another episode, that episode would continue with a reply to a different question.
#
# The code calls an episode in progress a game. Its dictionary `waiting` holds a request for each seat that must reply now, and is empty when the episode is over. A tool agent has one seat. In [the werewolf game](v0_5_8_werewolf.ipynb) the model fills up to five, and the same loop is used.
#
# **Exercise.** Write `play_together` in [labs/v0_5/play_together.py](../labs/v0_5/play_together.py). You are given `generate`, which samples one batch, and `advance`, which lets the environments respond.

# %%
lesson.check("play_together")

# %% [markdown]
# ## The derivation
#
# Write a rollout $\tau$ as its tokens $z_1, \dots, z_T$, and write $z_{<t}$ for all the tokens before place $t$. The mask $m_t$ is 1 if the model wrote $z_t$, and otherwise 0. The rollout's reward is $R(\tau)$.
#
# **1. The policy gradient.** Let $P_\theta(\tau)$ be the rollout's probability under the weights $\theta$. [Lab v0.1](v0_1_4_policy_gradients.ipynb) showed that the expected reward $J$ has the gradient
#
# $$\nabla J = \mathbb{E}\big[R(\tau)\, \nabla \log P_\theta(\tau)\big].$$
#
# **2. The probability of a rollout.** The probability of a sequence is a product with one factor for each token: the probability of that token, given the earlier ones. Each factor must come from whoever really chose the token. That is the policy $\pi_\theta$ where the mask is 1, and the environment where it is 0:
#
# $$P_\theta(\tau) = \prod_{t:\, m_t = 1} \pi_\theta(z_t \mid z_{<t}) \;\times \prod_{t:\, m_t = 0} p_{\text{env}}(z_t \mid z_{<t}).$$
#
# $p_{\text{env}}$ covers the choice of the question, the chat template and the tools.
#
# **3. Take the logarithm and the gradient.** The logarithm turns both products into sums. Once the call `37*29` has been written, the calculator returns 1073 whatever the model's weights are. The second sum therefore has the gradient 0, and only the first remains:
#
# $$\nabla \log P_\theta(\tau) = \sum_{t=1}^{T} m_t\, \nabla \log \pi_\theta(z_t \mid z_{<t}).$$
#
# This result has three consequences.
#
# - The mask is part of the correct gradient. It is not an optional improvement.
# - We never need to know $p_{\text{env}}$, or to differentiate a tool. The environment may be any program, a random one included.
# - Observations still matter. They are part of $z_{<t}$ for every later token, so the gradient teaches the model how to use them.
#
# **4. The whole objective.** GRPO replaces $R$ with an advantage, and clips the update. For a group of $n$ rollouts of one question, with $i$ as the rollout's number:
#
# $$A_i = \frac{R_i - \text{mean}\{R_j\}}{\text{std}\{R_j\}}, \qquad \rho_{i,t} = \frac{\pi_\theta(z_{i,t} \mid z_{i,<t})}{\pi_{\text{old}}(z_{i,t} \mid z_{i,<t})},$$
#
# $$L(\theta) = -\frac{1}{\sum_{i,t} m_{i,t}} \sum_{i=1}^{n} \sum_{t} m_{i,t}\, \min\big(\rho_{i,t} A_i,\ \text{clip}(\rho_{i,t}, 1 - \epsilon, 1 + \epsilon)\, A_i\big).$$
#
# $\pi_{\text{old}}$ is the policy that sampled the rollouts, and $\epsilon$ is the clip range. This is the single-turn loss, averaged over tokens, with a mask that has gaps. The divisor counts only the written tokens, so a long observation does not make the update smaller. A KL penalty or an entropy bonus takes the same mask.
#
# ## An example
#
# Take a policy with only two parameters. It calls the tool with probability $p = 0.4$, and otherwise makes a wrong guess. After a result, it copies that result correctly with probability $q = 0.5$. The tool is unreliable: it works with probability 0.9, and otherwise the episode fails.
#
# | Rollout | Policy: call or guess | Environment: result or error | Policy: the copy | Probability (their product) | Reward |
# |---|---|---|---|---|---|
# | guess | 0.6 | | | 0.6 | 0 |
# | call, error | 0.4 | 0.1 | | 0.04 | 0 |
# | call, result, wrong copy | 0.4 | 0.9 | 0.5 | 0.18 | 0 |
# | call, result, right copy | 0.4 | 0.9 | 0.5 | 0.18 | 1 |
#
# First find the gradient directly. $J = p \times 0.9 \times q$. Its derivative with respect to $p$ is $0.9\,q = 0.45$, and with respect to $q$ it is $0.9\,p = 0.36$.
#
# Now use the formula. Only the last rollout has a reward, and its probability is 0.18. Its written tokens give $\log p + \log q$, whose derivatives are $1/p = 2.5$ and $1/q = 2$. The gradient is 0.18 × 2.5 = 0.45 and 0.18 × 2 = 0.36. The two methods agree.
#
# The tool's 0.9 had no term of its own. It affects the result only through how often each rollout occurs.
#
# A language model also gives a probability to the tool's result, as it does to any text. Suppose that a third parameter holds this probability, $u = 0.1$. Nothing is ever sampled from it, so $J$ does not depend on $u$, and the true derivative is 0. Without the mask, we add the term $\log u$, whose derivative is $1/u = 10$, and get 0.18 × 10 = 1.8. The gradient becomes (0.45, 0.36, 1.8), and its largest part cannot improve the reward.
#
# The cell repeats the example with sampled rollouts, as a trainer would.

# %%
torch.manual_seed(0)
parameters = torch.tensor([0.4, 0.5, 0.1], requires_grad=True)  # p, q and u
called, worked, copied = torch.rand(3, 200_000) < torch.tensor([[0.4], [0.9], [0.5]])
rewards = (called & worked & copied).float()
# Rollouts with the reward 0 add nothing, so only the successful one's three terms are needed.
for label, mask in ("with the mask", [1, 1, 0]), ("without it", [1, 1, 1]):
    objective = (rewards * (torch.tensor(mask) * parameters.log()).sum()).mean()
    (gradient,) = torch.autograd.grad(objective, parameters)
    print(f"{label:15}", *(f"{name}: {g:.2f} " for name, g in zip("pqu", gradient, strict=True)))

# %% [markdown]
# ## From a rollout to training samples
#
# A span is a pair (start, end) that gives the places of one reply, as in a Python slice. Take a rollout of ten tokens, whose replies have the spans (3, 6) and (8, 10). There are two ways to make training samples from it.
#
# ![A rollout of ten tokens with two replies. As one sample, its mask is 1 on both replies. As one sample for each turn, the first sample ends after the first reply, and the second has a mask of 1 on the second reply only.](diagrams/rollout_samples.svg)
#
# The first way keeps the whole trajectory as one sample. The second makes one sample for each turn, with everything before that reply as its prompt. There the first reply has the mask 0 in the second sample, or it would be trained twice.
#
# Both ways train the same five tokens after the same earlier tokens, so they hold the same terms of the loss. Separate turns can go into different minibatches, but they repeat their context: here the model reads 16 tokens in place of 10. Our default is one sample.
#
# **Exercise.** Write `action_masks` in [labs/v0_5/action_masks.py](../labs/v0_5/action_masks.py), which does both.

# %%
lesson.check("action_masks")
for per_turn in (False, True):
    masks = action_masks([(3, 6), (8, 10)], per_turn)
    print(f"per_turn={per_turn!s:6}", *("".join("01"[on] for on in mask) for mask in masks))

# %% [markdown]
# ## Keep the sampled ids
#
# It may seem simpler to keep the conversation as text, and to tokenise it just before the update. But one text can be spelled by different lists of tokens, and a model can sample any of them.

# %%
chat = load_policy("tiny", "cpu").chat
sampled = chat.tokenizer.encode(" box") + chat.tokenizer.encode("es")
again = chat.tokenizer.encode(chat.text(sampled))
for label, ids in ("sampled", sampled), ("tokenised again", again):
    print(f"{label:16} {ids!s:12} {[chat.text([each]) for each in ids]}")

# %% [markdown]
# The update would then train a token that the model never sampled, and every later span would be wrong by one place. Some chat templates also rewrite earlier turns, for example by removing their reasoning. The update would then score a reply after a context that the model never read.
#
# The derivation is about the tokens that were really sampled, so we store those ids, and tokenise only the new observations. This rule is called **token-in, token-out**.
#
# ## A real rollout
#
# We train the calculator agent of the last lesson with plain GRPO. It uses your `play_together` and `action_masks`. The cell shows one of its rollouts, where green tokens have the mask 1.

# %%
tasks, toolbox = word_problem_tasks(4000, held_out=False), Toolbox([calculator])


def make_trainer(seed):
    policy, limits = load_policy("tiny", "cpu"), {"max_new_tokens": 24, "max_turns": 4}
    rollouts = Rollouts(tasks, lambda task: ToolEnv(task, toolbox), [answer], seed=seed, **limits)
    return RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), lr=1e-4))


held_out = word_problem_tasks(lesson.size(100, quick=4), held_out=True)
experiment = Experiment(held_out, lesson.size(24, quick=2), lesson.size([0, 1, 2], quick=[0]))
masked = experiment.train(make_trainer)
best = max(masked[0].trainer.episodes, key=lambda e: (e.reward, e.scores["tool_calls"]))
seat = best.seats["assistant"]
spans = action_spans(seat.actions)
(mask,) = action_masks(spans, per_turn=False)
print(f"{sum(mask)} of {len(mask)} tokens are trained, in the spans {spans}.")
show_tokens(chat, seat.tokens, mask)

# %% [markdown]
# Each result appears twice. It is grey where the tool wrote it, and green where the model copied it. The mask depends on who wrote a token, and not on what the token says.
#
# ## What breaks without the mask
#
# Now we repeat the run from the lesson's opening, which trains every token after the prompt.
#
# **Predict.** The calculator's output is always correct. Can it do any harm to train on it?


# %%
def all_after_the_prompt(spans, per_turn):
    return [[place >= spans[0][0] for place in range(spans[-1][1])]]


with lesson.swapping("action_masks", all_after_the_prompt):
    unmasked = experiment.train(make_trainer)
runs = {"masked": masked, "unmasked": unmasked}
print_figures(runs, "accuracy")
plots = [
    ("accuracy", "right training episodes", "No mask: slower learning"),
    ("grad_norm", "length of the gradient", "a larger gradient"),
    ("sampler_gap", "gap to the sampler, in nats", "and a gap that shows the fault"),
]
for axes, (metric, ylabel, title) in zip(panels(3, width=3.7), plots, strict=True):
    plot_trials(axes, runs, metric, ylabel=ylabel, title=title)
plt.show()

# %% [markdown]
# **Left.** In 24 steps the masked runs rise to about two thirds of their training episodes. All three unmasked runs stay near 40%.
#
# **Middle.** Without the mask the gradient starts about ten times as long, for the same reason as $u$'s in the example. The derivative of a token's log-probability with respect to its logit is 1 minus its probability. That is near 0 for most tokens that the model wrote, and near 1 for a result's digits, which it cannot predict. Adam divides each weight's step by the usual size of its gradient, so the useless part also makes the useful step smaller.
#
# **Right.** `sampler_gap` detects this fault. It is the mean distance between two log-probabilities of each trained token: the one that the sampler recorded, and the one that the trainer computes. They should be equal. An observation was never sampled, so its record is only a placeholder of 0, and the gap is large. The ratio ρ does not use this record, since the trainer computes the old log-probabilities itself.
#
# The held-out table exaggerates the difference in accuracy, because it is greedy. As [the last lesson's controls](v0_5_1_tools.ipynb) showed, that figure jumps when a call becomes the likeliest reply. The masked runs have passed that point, and the others have not yet.
#
# **What this does not show.** The harm depends on how long the observations are, and on how well the model predicts them. [The results](../docs/results.md#Search) try the same mistake with retrieved passages.
#
# ## Summary
#
# - A rollout is one growing list of the ids that were read and sampled, with a mask that says who wrote each.
# - Episodes are played in rounds, with one batch for all the unfinished ones.
# - The environment's probabilities do not depend on the weights, so its tokens have no term in the policy gradient. They remain in the model's input.
# - Without the mask, the update also trains the model to predict observations. In our runs, that made learning much slower.
#
# ## Questions
#
# <details><summary>1. Redo the example with p = 0.5, q = 0.8 and a tool that works half of the time. What is the gradient, by both methods?</summary>
#
# Directly, $J = p \times 0.5 \times q$, with the derivatives $0.5\,q = 0.4$ and $0.5\,p = 0.25$. By the formula, the successful rollout has the probability 0.2, which gives 0.2 / 0.5 = 0.4 and 0.2 / 0.8 = 0.25.
# </details>
#
# <details><summary>2. A better call gives a better result. So does the result not depend on the weights after all?</summary>
#
# It depends on them only through the call. The factor $p_{\text{env}}$ is the probability of the result given the call, and that is fixed. The call's own factor has a gradient, which makes better calls more likely.
# </details>
#
# <details><summary>3. Why not remove the observations from the sample, in place of masking them?</summary>
#
# The model sampled its answer after it had read the result. Without the result in the input, we would train it to write 1073 from the question alone. That is a different action in a different state.
# </details>
#
# ## Reading
#
# - Achiam, *Spinning Up in Deep RL*, part 3 (2018), which derives the same result for states and actions.
# - Jin et al., *Search-R1* (2025), which masks retrieved text in the same way, and measures the effect.
# - Feng et al., *ReTool* (2025), which masks the output of a code interpreter.
#
# Next: [write a tool agent from an empty page](v0_5_3_build.ipynb).
