# %% [markdown]
# # Lab v0.5, lesson 9: self-play
#
# In [the last lesson](v0_5_8_werewolf.ipynb), a village learned to win every game against one script. We then seated it against wolves who keep quiet, and it lost half of its games. An agent that negotiates, sells or defends a system will also meet people and programs that it was never trained against.
#
# **Does a policy that beats one opponent beat others? If not, whom should it train against?** You need that lesson. Allow about an hour and a half.

# %%
import json

import matplotlib.pyplot as plt

from agentrl_lab.algos.league import opponent_probabilities
from agentrl_lab.course.displays import show_replay
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, print_figures
from agentrl_lab.data import read_rows
from agentrl_lab.runs.cross_play import CrossPlay
from agentrl_lab.train import cross_play, train
from agentrl_lab.train.builder import build
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.log import notes

lesson = Lesson()
recorded = json.loads((lesson.course.root / "labs/v0_5/recorded_werewolf.json").read_text("utf-8"))

# %% [markdown]
# ## Start where the answer is known
#
# In the game of Nim, two players take turns to remove 1, 2 or 3 stones from a pile. Whoever takes the last stone wins.
#
# The best play is known: leave a multiple of 4. If the opponent then takes $k$ stones, you take $4 - k$, and so you leave a multiple of 4 again, until you leave 0. The first player can always win, unless the pile already is a multiple of 4.
#
# We have three scripts. `perfect` plays in that way, `random` takes any number, and `takes-one` always takes one stone. Our piles have 1 to 11 stones. Nine of those eleven can be won by the first player, so when both play perfectly, the first player wins 82% of the games.
#
# First we train the tiny model against `takes-one` alone. We call a model that was trained against one opponent a *specialist*. This one plays first in some groups of games, and second in others. Nim has so few positions that we measure on the same piles. This part shows what is learned, and not generalisation.

# %%
PILES = [{"query": stones} for stones in range(1, 12)]
NIM = {"env": lesson.course.root / "examples/nim/against_scripts.py", "rollout.max_new_tokens": 4}
# A run needs a held-out task, so it gets a pile of 12. We do not use that score.
NIM |= {"data.train": PILES, "data.eval": [{"query": 12}], "eval.metric": "reward"}
TRAINING = {
    "steps": lesson.size(120, quick=2),
    "rollout.prompts": 11,
    "rollout.batch_size": 88,
    "rollout.store_every": 1000,
}
# The entropy bonus keeps the model trying all three moves until it has learned the small piles.
TRAINING |= {"optim.lr": 3e-4, "optim.schedule": "linear", "algo.entropy_coef": 0.3}


def train_against(name, opponents):
    keys = NIM | TRAINING | {"league.opponents": opponents, "league.eval": "random"}
    folder = lesson.new_path("nim") / name
    return train("rlvr", keys, out=folder, quiet=True)


specialist = train_against("specialist", "takes-one")
wins = specialist.curve("win_rate")[1][-20:]
print(
    f"In its last steps it wins {sum(wins) / len(wins):.0%} of its sampled games against takes-one."
)

# %% [markdown]
# What has it learned? Write $W(\pi, o)$ for the probability that policy $\pi$ beats opponent $o$. Training against one opponent maximises $W(\pi, o)$ for that one $o$. The result is called a **best response** to $o$.
# Nothing in that objective asks for good play against anyone else. We will soon measure the difference.
#
# ## The same thing in werewolf
#
# The village that we trained in the last lesson stays silent, and votes against whoever accuses someone. The scripted wolves always accuse.
#
# There is a second script, `sceptic`, which no training has met. Its wolves are mostly quiet, and vote against the player whom the others accuse most. The scripted village beats them in about 40% of the games. `sceptic`'s villagers suspect anyone who has accused an innocent player, or voted against one.
#
# **Predict.** Our village wins 100% against the scripted wolves. How often does it win against these?

# %%
for side in ("village", "wolves"):
    trained, new = (recorded[side][key]["win_rate"] for key in ("after", "against sceptic"))
    print(f"Trained {side}: {trained:.0%} against scripted, and {new:.0%} against sceptic.")
show_replay(recorded["lost_game"], "The trained village against sceptic's wolves")

# %% [markdown]
# These are stored results of the full recipes. Read the game before you go on. If you run the cell, its replay also shows each villager's own view. What do the wolves say by day? What can the villagers base their votes on?
#
# <details><summary>What the replay shows</summary>
#
# These wolves accuse nobody. On day 1 they defend other players, and on day 2 they pass, just like the villagers. The village's one signal is gone, so its votes are scattered, while the two wolves vote together. The seer found a wolf and told nobody, because this village has learned never to speak.
# </details>
#
# A way of winning that depends on one opponent's weakness is an **exploit**. A high win rate alone cannot tell an exploit from good play.
#
# ## Train against many
#
# What we really want is a policy whose *worst* result is good:
#
# $$\max_\pi \; \min_o \; W(\pi, o).$$
#
# The minimum is a policy's win rate against its hardest opponent. The maximum chooses the policy for which that rate is highest.
#
# We cannot try every opponent $o$. We keep a list of them, the **opponent pool**, and draw opponent $j$ with probability $P_j$. Training then maximises
#
# $$J(\theta) = \sum_j P_j \; W(\pi_\theta, o_j).$$
#
# We hold the $P_j$ fixed during a step. The gradient is then the same weighted sum of ordinary policy gradients, and we estimate it by drawing an opponent and playing a group of games.
#
# Who should be in the pool? In **self-play** the opponent is the policy itself. The replies of both sides are trained, each with its own side's reward. This opponent is never too strong or too weak, and it finds new ways to win as the policy improves. But a policy that meets only its current version can repeat a cycle: rock loses to paper, paper to scissors, and scissors to rock again.
# The pool therefore also keeps earlier copies of the policy, and scripts of many styles. Training with such a pool is called a **league**.
#
# ![Each group of games draws an opponent from the pool. Win rates change the chances, and copies of the policy join the pool.](diagrams/league.svg)
#
# ### Meet the hard opponents more often
#
# $J$ is an average, and we wanted a minimum. We approximate that worst case by giving more weight to the opponents that we lose to. Let $s_j$ be the share that we choose for opponent $j$ at the start. Let $w_j$ be our recent win rate against it. Then
#
# $$P_j = \frac{s_j\,(1 - w_j)^f}{\sum_k s_k\,(1 - w_k)^f}.$$
#
# The *focus* $f$ says how much the losses matter. At 0, the shares alone decide. As it grows, nearly all games go to the hardest opponent. This is **prioritised fictitious self-play (PFSP)**, from the StarCraft agent AlphaStar. The shares $s_j$ are our addition. "Fictitious play" is game theory's name for choosing a best response to the average of all that an opponent has played so far.
#
# **An example.** Three opponents have the shares 1, 1 and 2. We beat them in 90%, 50% and 70% of games. With $f = 1$, the weights are $1 \times 0.1$, $1 \times 0.5$ and $2 \times 0.3$. They add up to 1.2, so the probabilities are 0.08, 0.42 and 0.50.
#
# **Exercise.** Write `opponent_probabilities` in [labs/v0_5/opponent_probabilities.py](../labs/v0_5/opponent_probabilities.py).

# %%
lesson.check("opponent_probabilities")

# %%
for focus in (0, 1, 2, 8):
    print(
        f"focus {focus}:",
        *(f"{p:.2f}" for p in opponent_probabilities([1, 1, 2], [0.9, 0.5, 0.7], focus)),
    )

# %% [markdown]
# A very high focus has a cost. If one opponent cannot be beaten at all, it takes all the games. They are all lost, so every advantage is 0, and they teach nothing.
#
# ### One opponent for a whole group
#
# Suppose that each game drew its own opponent. A group of four might have two wins against a weak opponent, and two losses against a strong one. The advantages, without the division, would be +0.5, +0.5, −0.5 and −0.5.
# They would reinforce careless moves against the weak opponent, and discourage good moves against the strong one. They would mostly measure the luck of the draw. If the whole group meets one opponent, the baseline removes that luck.
#
# **Exercise.** Write `draw_opponents` in [labs/v0_5/draw_opponents.py](../labs/v0_5/draw_opponents.py).

# %%
lesson.check("draw_opponents")

# %% [markdown]
# ## Measure against everyone
#
# In a game, a win rate means something only together with its opponent. We let every player meet every other, and write the results in a table. This is **cross-play**. The row's player takes the first side, and the column's player takes the second. In Nim, the first side moves first. In werewolf, it is the wolves.
#
# | Row's wins | against A | against B |
# |---|---|---|
# | A | 50% | 90% |
# | B | 40% | 60% |
#
# In this example, A's worst result on the first side is 50%, and B's is 40%. For the second side, read a player's column: it wins the games that the row does not win. A's worst there is 100% − 50% = 50%, and B's is 100% − 90% = 10%.
#
# **Exercise.** Write `cross_play_table` in [labs/v0_5/cross_play_table.py](../labs/v0_5/cross_play_table.py).

# %%
lesson.check("cross_play_table")

# %% [markdown]
# **Exercise.** Write `worst_cases` in [labs/v0_5/worst_cases.py](../labs/v0_5/worst_cases.py).

# %%
lesson.check("worst_cases")

# %% [markdown]
# Now we train Nim by self-play with earlier copies, and with no script at all. `3*self,past` gives the current policy three shares of the games, and its earlier copies one. Your functions draw the opponents and make the table.
#
# **Predict.** Which of the two trained models does better against `perfect`? And which against `takes-one`?

# %%
by_self_play = train_against("self-play", "3*self,past")
players = [
    "takes-one",
    "random",
    "perfect",
    f"model:{specialist.path}",
    f"model:{by_self_play.path}",
]
# Cross-play uses the held-out tasks, so we name our eleven piles as those.
table = cross_play("rlvr", players, NIM | {"data.train": [{"query": 12}], "data.eval": PILES})
table.plot(panels(width=6.5, height=4))
plt.show()

# %% [markdown]
# Read the column `perfect`. The specialist wins 27% of its games as the first player. That is 3 of the 11 piles, although 9 can be won. The model from self-play wins all 9, exactly as `perfect` does, although it never met that script.
# Against `takes-one`, both models win every game as the first player. As the second, they lose only the pile of one stone. That opponent cannot tell them apart.
#
# This is one seed. Each cell has only 11 games, so the cells with `random` are mostly luck. [The example](../examples/nim/nim.yaml) solves piles of up to 23 stones on three seeds.
#
# Now the two controls. Rejection sampling gets as many games of self-play, and imitates the winners' moves. The logit bias is chosen against `perfect` itself, which favours it.


# %%
@notes(quiet=True)
def make_trainer(seed, model="tiny"):
    keys = {"league.opponents": "3*self,past", "league.eval": "perfect", "model": model}
    return build(load_config("rlvr", NIM | TRAINING | keys | {"seed": seed}))[0]


piles = list(read_rows(PILES, "prompts")) * lesson.size(10, quick=2)  # each on both sides
rows = Experiment(piles, TRAINING["steps"], seeds=[0]).controls(make_trainer)
trained = make_trainer(seed=0, model=by_self_play.path)
rows["RL"] = [trained.rollouts.evaluate(trained.policy, piles)]
print_figures(rows, "win_rate/first/perfect")

# %% [markdown]
# As the first player against `perfect`, the best bias wins 3 of the 11 piles, and rejection sampling 2, against 9 for RL. The best move depends on the pile, and a bias favours one move in every pile. Rejection sampling had one round, so it saw only games between beginners. We did not try more rounds.
#
# ## A league for werewolf
#
# The recipe `werewolf-league` trains one model on both sides. Its pool has earlier copies of itself, `scripted`, `random`, and scripts whose style is drawn anew for each game: loud, silent, or copying the others. `sceptic` is not in the pool, so it can test the result.
# The run takes up to half an hour, so this table is stored. `wolves` and `village` are the two specialists from the last lesson. Each of them is also shown on the side that it was not trained for.

# %%
table = CrossPlay(**recorded["cross_play"])
table.plot(panels(width=7.5, height=4.4))
plt.show()
print(table)

# %% [markdown]
# Start with the rows, which play the wolves. The specialist `wolves` wins 98% against `scripted`, but only 13% against the silent `village`, and no game against the league. The league's wolves win only 62% against `scripted`. But they win at least 60% against each script and against `village`.
# Their worst result, 38%, is against the league's own village. The league is weaker than the specialist against `scripted`, but its worst case is much higher. `village` has about the same worst case, though it never trained as a wolf, so the league's clear gain is on the village's side.
#
# The columns play the village, so there a low number is good. Only the printed table's last row gives the village's own wins. `sceptic`'s wolves win 49% against the specialist `village`, and only 19% against the league. The league never met them in training, and it still beats the scripted wolves in 97% of games.
#
# The choice of the pool matters as much as the method. In the script `silent`, nobody speaks, and the village suspects whoever does. The wolves must meet such a village in training, or they keep talking and lose to it. But a village that often met `silent` did worse against `sceptic` in our runs. Each side therefore has its own pool, and only the wolves meet `silent`.
#
# **What this does not show.** This is one run of the league, and we ran neither control for it. The league's model starts from the same planted habits as the village. We wrote both `sceptic` and the pool's scripts, and we had seen how two earlier pools did against `sceptic` when we chose this one. It is not a perfect test, as question 3 explains. And our worst case covers only six opponents. The true worst case may be much lower.
# An opponent that was trained against this league would probably find an exploit.
#
# `league.opponents` works with [any game that names its sides](../docs/self-play.md), and `agentrl-lab cross-play` prints the table.
#
# ## Summary
#
# - Training against one opponent finds a best response to it, which is often an exploit.
# - A league trains against a pool of scripts and earlier copies. PFSP gives more games to the opponents that the policy loses to.
# - All the games of a group must meet the same opponent.
# - Judge a player by a cross-play table and its worst case. Keep one opponent out of training, as you keep test tasks out.
#
# ## Questions
#
# <details><summary>1. In pure self-play on a game in which neither side is favoured, the win rate stays at 50%. Is the policy learning?</summary>
#
# That number cannot tell, because the opponent improves exactly as fast. Measure against opponents that do not change.
# </details>
#
# <details><summary>2. Two opponents have equal shares, and you beat them in 80% and 40% of games. What are their probabilities with a focus of 2?</summary>
#
# The weights are 0.04 and 0.36, so the probabilities are 0.1 and 0.9.
# </details>
#
# <details><summary>3. The league does badly against the held-out opponent. You change the pool, and it now does well. What is wrong with reporting that?</summary>
#
# You used that opponent to choose the pool, so it is no longer held out. You need a new one to test the result.
# </details>
#
# ## Reading
#
# - Vinyals et al., *Grandmaster Level in StarCraft II Using Multi-Agent Reinforcement Learning* (2019), for the league and PFSP.
# - Lanctot et al., *A Unified Game-Theoretic Approach to Multiagent Reinforcement Learning* (2017), on overfitting to other players.
# - Liu et al., *SPIRAL: Self-Play on Zero-Sum Games Incentivizes Reasoning via Multi-Agent Multi-Turn Reinforcement Learning* (2025).
#
# Next: [asynchronous sampling](v0_6_1_scale.ipynb), which starts [lab v0.6](../labs/v0_6/README.md).
