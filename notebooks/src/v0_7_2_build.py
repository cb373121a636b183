# %% [markdown]
# # Lab v0.7, lesson 2: build a real agent from an empty page
#
# We put SmolLM2 into a small room, and told it to go to the blue ball. It saw a wall directly in front. It stepped forward, into the wall, eight times. After a few minutes of RL, it turned, searched, and reached the ball in five moves. Nobody had shown it a right move.
#
# **Can your own environment and your own loop do that?** You write both from an empty page, in [`build_babyai.py`](../labs/v0_7/build_babyai.py) and [`build_walker.py`](../labs/v0_7/build_walker.py). The goal is to win over 60% of 200 unseen rooms.
#
# You need [the last lesson](v0_7_1_real_grpo.ipynb) and [credit for single steps](v0_5_4_credit.ipynb). The eight stages are graded offline, each alone. The training cell downloads SmolLM2-135M-Instruct (270 MB), and takes about five minutes and 5.5 GB of memory on a CPU. Allow three hours.

# %%
import json
import random

import matplotlib.pyplot as plt
import torch

from agentrl_lab.course import walks
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.walk_stand_in import stand_in
from agentrl_lab.minimal.babyai import open_room, play_rooms, take_move
from agentrl_lab.minimal.walker import WORDS, move_advantages, train_walker

lesson = Lesson()
recorded = json.loads((lesson.course.root / walks.RECORD).read_bytes())
ROOMS = lesson.size(200, quick=4)


def show(episode):
    texts, moves, reward = episode
    print(texts[0].splitlines()[0])
    for text, move in zip(texts, moves, strict=True):
        print(f"  {', '.join(text.splitlines()[1:]):72} ->{WORDS[move]}")
    print(f"  reward {reward:.0f}\n")


show(recorded["starts"]["untrained, greedy"]["first"][2])
show(recorded["runs"][0]["after"]["first"][2])

# %% [markdown]
# ## The plan
#
# BabyAI (Chevalier-Boisvert et al., 2019) is a public set of grid worlds, in the package `minigrid`. Our level, `GoToLocalS6N2`, has 4 × 4 free cells and two objects. The agent may turn left, turn right or step forward. It wins when the named object is in the cell directly in front of it, and it has 8 moves.
#
# ![The environment turns a room's view into text, and plays episodes with a policy. The loop turns those episodes into advantages and a loss.](diagrams/babyai_build_flow.svg)
#
# A seed fixes a room. The test rooms have the seeds 0 to 199, and the training rooms begin at 200,000.
#
# ## Stage 1: describe the view
#
# minigrid gives a *view*, which is a dict. `view["mission"]` is a sentence. `view["image"]` is a NumPy array of the shape (7, 7, 3), which holds the cells in front of the agent and beside it. It turns with the agent. `image[column][row]` is three numbers: the cell's kind, colour and state. `IDX_TO_OBJECT` and `IDX_TO_COLOR` turn the first two into words.
#
# | | column 2 | column 3 | column 4 |
# |---|---|---|---|
# | row 4 | forward two left one | forward two | forward two right one |
# | row 5 | forward one left one | forward one | forward one right one |
# | row 6 | left one | the agent | right one |
#
# The text is a design decision, and it decides what can be learned. Ours follows four rules.
#
# - **Say only what the agent sees.** The room object knows where everything is, but using that would make the task another one.
# - **Put the mission first.** The model then reads each object while it knows what to look for.
# - **Give positions relative to the agent, the nearest first.** A small model cannot subtract coordinates.
# - **Use few tokens.** Time grows with them. " two" is one token, and " 2" is two.
#
# **Exercise.** Write `view_text` in [`build_babyai.py`](../labs/v0_7/build_babyai.py). Its docstring has the exact form.

# %%
lesson.check("view_text")

# %% [markdown]
# ## Stages 2 and 3: the room
#
# A room has Gymnasium's interface, as CartPole had. `room.reset(seed=seed)` returns `(view, info)`, and `room.step(move)` returns `(view, reward, terminated, truncated, info)`.
#
# minigrid pays less for a late win. We pay exactly 1, so that the mean reward is the share of rooms won. Stage 6 brings back the preference for speed.
#
# **Exercise.** Write `open_room` and `take_move`. The picture is room 3. The agent is the triangle, and what it can see is lit a little more brightly. Check it against the text.

# %%
lesson.check("open_room")
lesson.check("take_move")
room, text = open_room(3)
axes = panels(width=2.6, height=2.6)
axes.imshow(room.get_frame())
axes.axis("off")
plt.show()
print(text, "\n\nAfter a right turn:", take_move(room, 1))

# %% [markdown]
# ## Stage 4: play many rooms at once
#
# Each turn is a new context: the policy reads the present text and nothing else. It has no memory, but a turn stays about 20 tokens long. Equal texts also get equal probabilities, so one answer serves them all.
#
# A *policy* here is a function from a list of texts to a tensor of the shape (texts, 3). An *episode* is a tuple of the texts, the moves and the reward. Keep a dict from each text to its probabilities. Then repeat, while any room is in play:
#
# 1. Collect the present texts that are not in the dict, each once. If there are any, call the policy on them.
# 2. In each room that is in play, record the text, sample a move, record it, and take it.
#
# The dict must be new in each call of `play_rooms`, because the model changes between calls.
#
# **Exercise.** Write `play_rooms`. The cell plays 4 rooms 8 times each, with random moves. Then it plays the test rooms with a policy that never looks: the best fixed list of moves, from [a search on training rooms](../docs/real-agents.md#BabyAI).
#
# **Predict.** What share of the rooms can you win without looking?

# %%
lesson.check("play_rooms")
torch.manual_seed(0)
asked = []


def random_policy(texts):
    asked.extend(texts)
    return torch.ones(len(texts), 3) / 3


episodes = play_rooms(random_policy, [seed for seed in walks.TRAINING_ROOMS[:4] for _ in range(8)])
print(f"{sum(len(moves) for _, moves, _ in episodes)} moves needed {len(asked)} answers.")


def blind_win(seed, moves=(2, 2, 0, 2, 0, 2, 2, 1)):
    room, _ = open_room(seed)
    return any(take_move(room, move)[1] for move in moves)


blind = sum(map(blind_win, walks.TEST_ROOMS[:ROOMS])) / ROOMS
print(f"The fixed list wins {blind:.1%} of the test rooms.")

# %% [markdown]
# About a third, because the room is small. Keep that figure in mind: a model that scores 35% may not be reading the text at all.
#
# ## Stage 5: the model as a policy
#
# The model need not write a reply. Each move is one token of SmolLM2's, so one forward pass gives a logit for each. The policy is the softmax over those three logits:
#
# $$\pi_\theta(a \mid s) = \frac{e^{z_a}}{e^{z_\text{left}} + e^{z_\text{right}} + e^{z_\text{forward}}}.$$
#
# Every action is then legal, also before training, so no gain can come from the form of the reply. Sampling and the loss use this same function.
#
# The prompt is the text and then `"\nMove:"`. We leave out the chat template, which would more than double the tokens. That is safe only because we will use the trained model with this same prompt. The words in `WORDS` begin with a space, since `" left"` and `"left"` are different tokens.
#
# Pad on the left, so that the last column is every row's last token. `position_ids(attention_mask)` numbers the real tokens from 0. The model takes `input_ids`, `attention_mask`, `position_ids` and `logits_to_keep`, and its `.logits` then has the shape (rows, 1, vocabulary).
#
# Run each different text once here too. If you then index the result with a list such as `[0, 1, 0, 2]`, row 0 is copied, and the gradients of both copies add up.
#
# **Exercise.** Write `move_log_probs` in [`build_walker.py`](../labs/v0_7/build_walker.py).

# %%
lesson.check("move_log_probs")

# %% [markdown]
# ## Stage 6: credit for each move
#
# A group is the 8 episodes of one room. An episode that wins after six needless turns has the same reward as one that walks straight to the goal. We therefore add two advantages, as [GiGPO](v0_5_4_credit.ipynb) does. The stub imports both functions.
#
# | Part | Compares | Function |
# |---|---|---|
# | Episode | the rewards of the group's episodes | `group_norm_advantages(rewards)`, from and to the shape (1, episodes) |
# | Step | the returns of all the group's moves that were made from the same text | `step_advantages(texts, returns, group_norm_advantages)`, with one text and one return for each move |
#
# **An example.** With $\gamma = 0.8$, one episode wins at once from the text `a`. Another turns from `a` to `b`, turns back, and then wins. Both episode advantages are 0. The returns are 1 for the first episode, and 0.64, 0.8 and 1 for the second. The three moves from `a` have the returns 1, 0.64 and 1, so the needless turn gets a negative advantage. The move from `b` has nothing to be compared with, and gets 0.
#
# **Exercise.** Write `move_advantages`. The cell runs the example.

# %%
lesson.check("move_advantages")
print(move_advantages([(["a"], [2], 1.0), (["a", "b", "a"], [0, 1, 2], 1.0)], 0.8))

# %% [markdown]
# ## Stage 7: the loss
#
# We make one update from each batch, so the probability ratio is 1 and nothing needs clipping. With $N$ moves in the batch, the loss is the policy gradient's, with an [entropy bonus](v0_1_8_ppo.ipynb):
#
# $$L(\theta) = -\frac{1}{N} \sum_{n} \Big( A_n \log \pi_\theta(a_n \mid s_n) + \beta\, H_n \Big), \qquad H_n = -\sum_a \pi_\theta(a \mid s_n) \log \pi_\theta(a \mid s_n).$$
#
# We use $\beta = 0.3$, which is large. Stepping forward is often right, and a policy that becomes sure of it too early never tries a turn again. The library has its own recipe for this task, with another prompt. With 0.02, that stopped trying other moves by step 8.
#
# **Exercise.** Write `walker_loss`.

# %%
lesson.check("walker_loss")

# %% [markdown]
# ## Stage 8: the loop
#
# Each step plays 32 episodes with no gradient. It then scores all their texts again with the gradient, and updates the weights once. Three settings protect a pretrained model.
#
# - **Freeze the embeddings.** `model.get_input_embeddings()` returns them. They are a fifth of SmolLM2's weights, and they are its output layer too.
# - **Raise the rate slowly.** Adam's first steps move every weight by the whole rate, however small its gradient. Set `optimizer.param_groups[0]["lr"]` before each step.
# - **Clip the gradient.** Use `torch.nn.utils.clip_grad_norm_`.
#
# **Exercise.** Write `train_walker`. Its tests use a small random model.

# %%
lesson.check("train_walker")

# %% [markdown]
# ## The real run
#
# This cell is the test of your whole build. It trains SmolLM2 with your code, and measures greedy play in the environment of the course's own solution, the reference.
#
# **Predict.** Training sees 96 rooms. How many of the unseen rooms will the model win?

# %%
model, tokenizer = lesson.size(walks.real_model, quick=stand_in)()
random.seed(3)
torch.manual_seed(3)
curve, log = lesson.progress("train_walker", steps := lesson.size(24, quick=2))
train_walker(model, tokenizer, walks.TRAINING_ROOMS, log, steps)
tested = walks.held_out_episodes(walks.greedy(walks.policy_of(model, tokenizer)), ROOMS)
print(
    f"This run wins {walks.win_rate(tested):.1%} of the test rooms. The goal is {walks.GOAL:.0%}."
)

# %%
wins = {name: start["wins"] for name, start in recorded["starts"].items()} | {"fixed list": blind}
wins |= {f"recorded seed {run['seed']}": run["after"]["wins"] for run in recorded["runs"]}
wins["this run"] = walks.win_rate(tested)
training, test = panels(2, width=5)
for run in recorded["runs"]:
    training.plot(range(1, len(run["curve"]) + 1), run["curve"], "C0", alpha=0.5)
training.plot(range(1, len(curve) + 1), curve, "C1")
training.set(xlabel="training step", ylabel="share of sampled episodes won", ylim=(0, 1.03))
training.set_title("Every seed learns within 24 steps")
colours = ["0.6"] * 4 + ["C0"] * len(recorded["runs"]) + ["C1"]
bars = test.barh(list(wins), list(wins.values()), color=colours)
test.bar_label(bars, fmt="{:.1%}", padding=3)
test.set(xlabel="share of test rooms won", xlim=(0, 1.15), title="RL beats every start")
test.invert_yaxis()
plt.show()

# %% [markdown]
# The reference won 90% and 86% on the two recorded seeds, and 92% in the saved run. The better of the untrained model's two scores is 35%, which is about what the fixed list gets. Your code will draw its random numbers differently, so expect another curve.
#
# The start depends on the prompt. With the chat template and an instruction, as in [the library's recipe](../docs/real-agents.md#BabyAI), the same model wins only 6%. Counting from there would make the gain look larger than it is.
#
# RL is not the only way to this score. In the library's environment, two rounds of [rejection sampling](v0_4_3_best_of_n.ipynb) reach 87 to 94.5%, from 3,072 episodes. Your loop played 768. The library's RL plays 3,200, and reaches 97 to 98.5%. Those figures are for another 200 test rooms.
#
# ## What still fails
#
# Read the failures before you train for longer. These are this run's first two.

# %%
for episode in [episode for episode in tested if not episode[2]][:2]:
    show(episode)

# %% [markdown]
# Your run's failures may differ. In the saved run's first failure, one object blocks the way to the other, and the model keeps walking into it. Such rooms are rare, so the library's recipe plays its failed rooms again. In the second failure the model turns in a circle. A greedy policy with no memory makes the same move from the same text, so it can never leave such a loop.
#
# ## Summary
#
# - An environment for a language model is a function from a state to text, and a rule for reading the action.
# - With a few one-token actions, the policy is a softmax over their logits, and a turn costs one forward pass.
# - A new context in each turn makes equal states equal texts. That saves time, and lets us compare the moves that were made from one text. Different states can share a text, so the comparison is approximate.
# - Measure a policy that ignores its input. It may do as well as your untrained model.
#
# ## Questions
#
# <details><summary>1. You add the last three moves to the text, as a memory. What does that cost?</summary>
#
# Far fewer texts are equal. The model must read more rows, and more moves have no other move to be compared with, so their step advantage is 0.
# </details>
#
# <details><summary>2. All 8 episodes of a room win. Does the group still teach anything?</summary>
#
# Yes. The episode advantages are 0, but the returns differ if some wins were quicker. The entropy bonus acts too.
# </details>
#
# <details><summary>3. Your next environment has the actions "pick up" and "put down". What must change?</summary>
#
# They are two tokens each. If the first tokens of all actions differ, those are enough. Otherwise score each whole action, by the sum of its tokens' log-probabilities, or let the model write and parse its reply.
# </details>
#
# ## Reading
#
# - Chevalier-Boisvert et al., *BabyAI: A Platform to Study the Sample Efficiency of Grounded Language Learning* (2019).
# - Carta et al., *Grounding Large Language Models in Interactive Environments with Online Reinforcement Learning* (2023).
#
# Next: [start when every reward is 0](v0_7_3_zero_reward.ipynb).
