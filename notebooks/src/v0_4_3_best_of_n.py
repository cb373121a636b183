# %% [markdown]
# # Lab v0.4, lesson 3: when not to use RL
#
# Two lessons ago, RL took the tiny model from about half of the sums right to nearly all. Then we gave the untrained model 16 tries, and it too solved nearly every sum. The right replies were there before training. We only had to find them.
#
# **What can we get from choosing among samples, and when is RL worth its cost?** You need [verifiable rewards](v0_4_1_rlvr.ipynb), [reward hacking](v0_4_2_reward_hacking.ipynb) and [SFT](v0_2_2_sft.ipynb). Allow about an hour and a quarter.

# %%
import re
import time
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import torch

from agentrl_lab.algos.best_of_n import best_of_n_accuracy, keep_successes, majority_vote
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.data import Conversation
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.offline import SFTTrainer
from agentrl_lab.rewards import answer, grade_answer
from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.tasks.sums import sum_tasks
from agentrl_lab.utils.log import notes

lesson = Lesson()

# %% [markdown]
# ## The idea
#
# ![Four uses of several replies to one prompt. Best-of-n and voting choose one to return, and cost n replies at each use. Rejection sampling and GRPO train on them, and cost training once.](diagrams/best_of_n.svg)
#
# All four methods begin with the same samples. We build this lesson's runs from [the library's objects](../docs/objects.md), with no recipe. `Rollouts` plays episodes and scores them: here with the verifier `answer`, in groups of eight.
# We first sample 16 replies to each of 200 held-out sums, on three seeds.

# %%
SEEDS, TRIES = range(lesson.size(3, quick=1)), 16
TRAIN, HELD_OUT = sum_tasks(500, held_out=False), sum_tasks(lesson.size(200, 4), held_out=True)
make_rollouts = partial(Rollouts, TRAIN, rewards=[answer], group_size=8, max_new_tokens=56)
start, tester = load_policy("tiny", "cpu"), make_rollouts()


def seat(episode):
    """The assistant's side of an episode: its messages, tokens and log-probabilities."""
    return episode.seats["assistant"]


samples = []  # for each seed and each sum, a group of episodes
for seed in SEEDS:
    torch.manual_seed(seed)
    played = tester.play_held_out(start, HELD_OUT, temperature=1.0, samples=TRIES)
    samples.append([played[i : i + TRIES] for i in range(0, len(played), TRIES)])

print(HELD_OUT[0].query, "The truth is", HELD_OUT[0].ground_truth)
for episode in samples[0][0][:8]:
    print(f"  log-probability {sum(seat(episode).log_probs):5.1f}  {seat(episode).replies[0]!r}")

# %% [markdown]
# ## Best-of-n
#
# **Best-of-n** samples $n$ replies, and returns the one with the highest score. The score can come from a verifier, a reward model, or any other function of the reply. We call that function the *scorer*.
#
# With a perfect verifier, best-of-n is right whenever one reply is, so its accuracy is pass@n. But our verifier reads the ground truth, and a user who knew that would not ask. You can use a verifier on new questions only if it checks a reply without knowing the answer, as tests do for code.
#
# Any other scorer sometimes puts a wrong reply first. We can estimate its accuracy for every $n$ from one set of $m$ samples, by [counting subsets](v0_4_1_rlvr.ipynb) as for pass@k.
#
# Take one score $s$. Suppose that $b$ samples have a lower score, and $t$ have exactly $s$. Then $\binom{b + t}{n}$ subsets hold nothing above $s$, and $\binom{b}{n}$ of those hold only lower scores. In the others, one of the $t$ samples wins, and each is equally likely to. If a share $f_s$ of them are right,
#
# $$\text{accuracy} = \sum_s f_s \, \frac{\binom{b + t}{n} - \binom{b}{n}}{\binom{m}{n}}.$$
#
# For example, take $n = 2$ and four samples, which make six pairs.
#
# | Score | Right? | $b$ | Pairs that it wins |
# |---|---|---|---|
# | 1 | no | 0 | 0 |
# | 4 | yes | 1 | 1 |
# | 7 | no | 2 | 2 |
# | 9 | yes | 3 | 3 |
#
# Right samples win four of the six pairs. A perfect scorer would also win the pair of 4 and 7, and get five.
#
# **Exercise.** Write `best_of_n_accuracy` in [labs/v0_4/best_of_n_accuracy.py](../labs/v0_4/best_of_n_accuracy.py).

# %%
lesson.check("best_of_n_accuracy")

# %% [markdown]
# ## Majority voting
#
# **Majority voting**, also called self-consistency, needs no scorer. It reads each reply's final answer, and returns the most common one. It works when the right replies agree and the wrong ones differ.
# If 40% of the replies say 21, and four wrong numbers get 15% each, a large vote is right although most replies are wrong. It needs answers that can be compared, so it suits a sum and not a story.
#
# **Exercise.** Write `majority_vote` in [labs/v0_4/majority_vote.py](../labs/v0_4/majority_vote.py).

# %%
lesson.check("majority_vote")

# %% [markdown]
# We try voting and three scorers. The first is the verifier. The second is the reply's log-probability, which needs no ground truth. The third is the last lesson's sloppy verifier, with its length penalty.
#
# **Predict.** Does a larger $n$ help with every scorer?


# %%
def sloppy(episode):
    numbers = re.findall(r"\d{1,9}", seat(episode).replies[0])
    near = any(abs(int(number) - int(episode.task.ground_truth)) <= 2 for number in numbers)
    return near - 0.01 * episode.n_actions


def best_of(scorer, group, n):
    return best_of_n_accuracy([scorer(e) for e in group], [e.reward > 0 for e in group], n)


def vote(group, n):
    """The share of right votes, when the group is cut into sets of n."""
    answers = [formatted_answer(seat(episode).replies[0]) for episode in group]
    winners = [majority_vote(answers[i : i + n]) for i in range(0, TRIES, n)]
    return winners.count(group[0].task.ground_truth) / len(winners)


CHOOSERS = {
    "best by verifier": partial(best_of, lambda episode: episode.reward),
    "best by log-probability": partial(best_of, lambda episode: sum(seat(episode).log_probs)),
    "majority vote": vote,
    "best by sloppy verifier": partial(best_of, sloppy),
}
sizes, chosen, axes = [1, 2, 4, 8, 16], {}, panels(width=7.5)
for colour, (name, choose) in enumerate(CHOOSERS.items()):
    chosen[name] = np.array(
        [[np.mean([choose(group, n) for group in groups]) for n in sizes] for groups in samples]
    )
    axes.plot(sizes, chosen[name].T, f"C{colour}", marker=".", alpha=0.8)[0].set_label(name)
    print(f"{name:24}", *(f"{accuracy:4.0%}" for accuracy in chosen[name].mean(axis=0)))
axes.set_xscale("log", base=2)
axes.set(title="More samples help, unless the scorer is wrong", ylim=(0, 1.05))
axes.set(xlabel="replies to each sum", ylabel="held-out accuracy", xticks=sizes, xticklabels=sizes)
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# The printed columns are $n$ = 1, 2, 4, 8 and 16, and each line of the plot is one seed. With no training, the verifier takes 49% to 100%, and voting takes it to 92%. A vote of two gains nothing, because any disagreement is a tie.
#
# The log-probability reaches 98%, for a reason that the first output shows: a sum has one chain of thought, while the guesses share their probability among many numbers. Do not expect that of a real model, which can word its reasoning in many ways.
#
# The sloppy verifier gets *worse* with $n$, and ends at 29%. Among more replies, it more surely finds a short guess that is nearly right. This is reward hacking with no gradient, and it makes a cheap test: before you train on a reward, read the best of 16 replies under it.
#
# ## Rejection sampling
#
# Those methods pay for $n$ replies at every use. **Rejection sampling** pays once: it samples replies to the training prompts, rejects the failures, and runs SFT on the rest. The verifier is needed only during training. Repeating this in several *rounds*, each with the newest model, is also called expert iteration.
#
# Recall [the policy with one choice](v0_4_1_rlvr.ipynb), which writes a chain of thought with probability $q$, and otherwise guesses. SFT copies the frequencies of its data. If we keep every success, the next policy therefore has
#
# $$\frac{q'}{1 - q'} = \frac{q}{1 - q} \times \frac{p_{\text{chain}}}{p_{\text{guess}}}.$$
#
# With $p_{\text{chain}} = 1$ and $p_{\text{guess}} = 0.25$, each round multiplies this ratio by 4. Four rounds take $q$ from 0.3 to 0.63, 0.87, 0.96 and 0.99. More samples in one round cannot replace more rounds, because the lucky guesses stay in the data in the same proportion.
#
# This is close to RL. [REINFORCE](v0_1_4_policy_gradients.ipynb) with rewards of 0 and 1 is SFT on the successes, with one update in each round. GRPO adds a baseline, so it also lowers the failures directly.
#
# An easy prompt has many successes, and a hard one has few. To stop the easy prompts from filling the data, we limit how many replies each prompt keeps.
#
# **Exercise.** Write `keep_successes` in [labs/v0_4/keep_successes.py](../labs/v0_4/keep_successes.py).

# %%
lesson.check("keep_successes")

# %% [markdown]
# ## The same episodes, three ways
#
# Each method gets 1,024 training episodes: eight replies to each of 128 sums. Rejection sampling spends them in one round or in four, and GRPO in 32 steps. For GRPO and for four rounds, we chose the best of three learning rates, on other sums than the held-out ones.
#
# **Predict.** Which method will end highest? Will greedy decoding show the difference?

# %%
PROMPTS = lesson.size(128, quick=8)


def rejection_sampling(policy, seed, rounds):
    rollouts = make_rollouts(tasks_per_step=PROMPTS // rounds, seed=seed)
    optimizer = torch.optim.Adam(policy.parameters(), 2e-4)
    for number in range(1, rounds + 1):
        groups = rollouts.for_step(policy, number).groups
        kept = keep_successes([[e.reward for e in group] for group in groups], 1.0, most=4)
        chats = [
            Conversation(seat(group[place]).messages)
            for group, places in zip(groups, kept, strict=True)
            for place in places
        ]
        trainer = SFTTrainer(policy, chats, optimizer=optimizer, batch_size=16, seed=seed)
        for _ in range(len(chats) // 16):  # one pass
            trainer.step()


def grpo(policy, seed):
    rollouts = make_rollouts(tasks_per_step=4, seed=seed)
    trainer = RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), 4e-4))
    for _ in range(PROMPTS // 4):
        trainer.step()


METHODS = {
    "no training": lambda policy, seed: None,
    "rejection, 1 round": partial(rejection_sampling, rounds=1),
    "rejection, 4 rounds": partial(rejection_sampling, rounds=4),
    "GRPO": grpo,
}
greedy, sampled, seconds, tokens = ({name: [] for name in METHODS} for _ in range(4))
for name, method in METHODS.items():
    for seed in SEEDS:
        torch.manual_seed(seed)
        policy, began = load_policy("tiny", "cpu"), time.process_time()
        with notes(quiet=True):
            method(policy, seed)
        seconds[name].append(time.process_time() - began)
        figures = tester.evaluate(policy, HELD_OUT)
        greedy[name].append(figures["accuracy"])
        tokens[name].append(figures["length"])
        sampled[name].append(tester.evaluate(policy, HELD_OUT, temperature=1.0)["accuracy"])

# %%
axes = panels(width=7.5, height=2.8)
for shift, (label, scores) in (-0.15, ("greedy", greedy)), (0.15, ("sampled", sampled)):
    places = np.repeat(np.arange(len(METHODS)), len(SEEDS)) + shift
    axes.scatter(np.ravel(list(scores.values())), places, alpha=0.6, label=label)
axes.set(title="Four rounds of rejection sampling match GRPO", xlabel="held-out accuracy")
axes.set(yticks=range(len(METHODS)), yticklabels=list(METHODS), ylim=(3.5, -0.5))
axes.legend(loc="lower left")
plt.show()


def row(name, accuracies, training, written):
    scores = " ".join(f"{accuracy:6.1%}" for accuracy in accuracies)
    print(f"{name:32}{scores:22}{training:16.0f}{written:20.0f}")


print(f"{'':32}{'accuracy, by seed':22}training seconds  tokens at each use")
spent = np.mean([sum(e.n_actions for e in group) for groups in samples for group in groups])
for name, accuracies in chosen.items():
    row(f"{name}, of {TRIES}", accuracies[:, -1], 0, spent)
for name in METHODS:
    row(f"{name}, greedy", greedy[name], np.mean(seconds[name]), np.mean(tokens[name]))

# %% [markdown]
# **Four rounds of rejection sampling match GRPO here.** Both reach about 100% with greedy decoding and about 98% with sampling, from as many episodes and in the same processor time. Before training, the model got 55% with greedy decoding, and 49% with sampling.
#
# One round reaches only about 69% with sampling, near the 72% that $q = 0.63$ predicts. Greedy decoding hides much of that weakness, because it takes the chain of thought whenever that is the likeliest start.
#
# The last column is the price of not training. Choosing among 16 replies writes 276 tokens for each question, and a trained model writes 37. Training sampled as many replies as 64 such questions do. For a few questions, choose among samples. For many, train.
#
# ## An even cheaper control
#
# All these methods only make one early choice more frequent. A guess starts with the token `###`, and a chain of thought starts with a digit. What if we subtract 6 from the logit of `###`, and train nothing? Such a fixed change is a **logit bias**. We tried 1, 2, 4 and 6, again on other sums.

# %%
model, tokenizer = load_policy("tiny", "cpu").model, start.chat.tokenizer
bias = torch.zeros(model.config.vocab_size)
bias[tokenizer.encode("###")] = -6
model.lm_head.register_forward_hook(lambda layer, inputs, logits: logits + bias)

prompts = [start.chat.prompt([{"role": "user", "content": task.query}]) for task in HELD_OUT]
torch.manual_seed(0)
biased = {}
for label, temperature in ("greedy", 0), ("sampled", 1):
    replies = generate(model, prompts, 56, tokenizer.eos_token_id, temperature)
    pairs = zip(replies, HELD_OUT, strict=True)
    biased[label] = np.mean([grade_answer(start.chat.text(r), t.ground_truth) for r, t in pairs])
    print(f"With the logit bias, {label}: {biased[label]:.1%}")

# %% [markdown]
# This one number matches GRPO too: 100% greedy, and 97% in one sampled run. Our sums therefore show how RL works, and cannot show that it is needed. We [put the good habit into this model's pretraining](../docs/tiny-model.md#What-it-does-not-show), and every method here only finds it. A bias pushes the same way on every question, so it cannot learn when a choice is right.
#
# ## When RL is worth it
#
# A real model gives a less trivial comparison. In [BabyAI](../docs/real-agents.md#BabyAI), SmolLM2-135M must walk to a named object in eight moves. It starts at 6% with sampling. On three seeds, one round of rejection sampling reached 59% to 77%, and two rounds reached 87% to 94.5%. RL reached 97% to 98.5% in the same time as the two rounds.
# RL's settings had four tries, and those of rejection sampling were not tuned. RL won, but most of its gain could be had without it.
#
# Try the methods in this order, and stop when one is good enough.
#
# | Method | It needs | It is not enough when |
# |---|---|---|
# | A better prompt | nothing | the model cannot follow it |
# | Majority voting | answers that can be compared | the most common answer is wrong, or $n$ replies cost too much |
# | Best-of-n | a scorer at each use | the scorer can be fooled, or an action cannot be undone |
# | Rejection sampling | a reward in training, and SFT | further rounds stop helping |
# | RL | a reward, and a sampler that follows the trainer | [no sample ever succeeds](v0_7_3_zero_reward.ipynb) |
#
# From here on, these are the methods to beat. When you report a gain from RL, count it from the better of the greedy and the sampled start, and put rejection sampling with as many episodes beside it.
#
# ## Summary
#
# - Best-of-n and voting need no training, and cost $n$ replies at each use. With a flawed scorer, a larger $n$ can make the result worse.
# - Rejection sampling is SFT on the model's own successes. Several small rounds do better than one large round.
# - On our sums, rejection sampling and even one logit bias match GRPO. A gain over the untrained model does not show that RL was needed.
#
# ## Questions
#
# <details><summary>1. Redo the example of best-of-n with n = 3.</summary>
#
# There are four subsets. The score 9 wins three, and 7 wins one, so the accuracy is 0.75. Every subset holds a right sample, so a perfect scorer would get 1.
#
# </details>
#
# <details><summary>2. An agent sends emails. Can you improve it with best-of-n?</summary>
#
# Not on whole episodes, because all $n$ would send their emails. You would need a copy of the environment for each try. Training can use such copies, and the trained agent then acts only once.
#
# </details>
#
# <details><summary>3. You remove duplicate replies before SFT. What happens on these sums?</summary>
#
# A sum has one right chain of thought and one right guess. Most groups would keep one of each, however often each was sampled. The data would then hold nearly as many guesses as chains, and learning would slow down.
#
# </details>
#
# ## Reading
#
# - Cobbe et al., *Training Verifiers to Solve Math Word Problems* (2021), for best-of-n with a learned scorer.
# - Wang et al., *Self-Consistency Improves Chain of Thought Reasoning in Language Models* (2022).
# - Zelikman et al., *STaR: Bootstrapping Reasoning With Reasoning* (2022), for training on a model's own successes.
#
# Next: [the architecture of OpenRLHF](v0_4_4_openrlhf.ipynb).
