# %% [markdown]
# # Lab v0.5, lesson 2: werewolf
#
# The calculator agent was alone, its tool never lied, and a wrong call was plainly to blame for a wrong answer. Now take all of that
# away. Several agents share one reward. Each sees a part of the game, and some of what it is told is false. After twenty
# moves, all that they learn is whether they won.
#
# **Can the same loop learn from that?** You need [lesson 1](v0_5_1_tools.ipynb). Allow about an hour and a half.

# %%
import json
import textwrap

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.algos.turns import divide_by_length, multi_step_advantages
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs
from agentrl_lab.tasks.werewolf import language
from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.players import ScriptedPlayer
from agentrl_lab.tasks.werewolf.scripted import SCRIPTS
from agentrl_lab.tasks.werewolf.table import play_games

lesson = Lesson()

# %% [markdown]
# ## The game
#
# Seven players are dealt secret roles: two werewolves, three villagers, a seer and a witch.
#
# ```
# night   the wolves confer and choose a victim        only the wolves know
#         the witch may heal the victim, or poison     once each in a game; only she knows
#         the seer learns one player's role            only the seer knows
# day     deaths are announced, with no roles          public
#         each player speaks once                      public, and need not be true
#         all vote, and one player is out              public, once every ballot is in
# ```
#
# The village (`good_guy` in the code) wins when both wolves are gone. The wolves win when they are as many as the rest. [The rules](../docs/werewolf.md#rules) have the details.
#
# The engine records everything as a list of events, and one function decides who is told of each. That function matters more than it looks. If a
# secret leaks into a prompt, nothing crashes. RL finds the leak, the win rate soars, and you report a strategy that does not exist.
#
# **Exercise.** Write [`may_see`](../labs/v0_5/may_see.py).

# %%
lesson.check("may_see")

# %% [markdown]
# **Exercise.** Write [`winning_side`](../labs/v0_5/winning_side.py). The engine asks it after the night's deaths and after the vote.

# %%
lesson.check("winning_side")

# %% [markdown]
# Here is one game between scripted players, as three seats saw its first round. The day's ballots and each seat's own words are left out.

# %%
game = Game(seed=3)
players = {seat: ScriptedPlayer(SCRIPTS["scripted"], seat, game.seed) for seat in game.roles}
while game.questions:
    game.play({s: players[s].move(game.views[s], asked) for s, asked in game.questions.items()})
for seat in ("Ben", "Finn", "Cleo"):
    first_round = [e for e in game.views[seat] if e.round <= 1 and e.kind != "vote"]
    for line in language.news(seat, first_round).splitlines():
        print(textwrap.fill(line, 100, subsequent_indent="    "))
    print()
print("Winner:", game.winner)

# %% [markdown]
# The witch healed Dan, which none of these three saw. Then Ben, a wolf, accuses Ada, and the village follows. These **scripted players** will be our opponents: a page of fixed rules, written before
# any training. Their villagers follow accusations and believe a seer whom nobody contests. So speech matters.
#
# Before training anything, find out what chance alone achieves.


# %%
def wolves_win(wolves, village):
    def seating(game):
        names = {s: wolves if role == "werewolf" else village for s, role in game.roles.items()}
        return {s: ScriptedPlayer(SCRIPTS[name], s, game.seed) for s, name in names.items()}

    ends = play_games(range(lesson.size(300, quick=5)), seating, "werewolf")
    return sum(end.scores["win_rate"] for end in ends) / len(ends)


for wolves in ("random", "scripted"):
    print(
        f"{wolves} wolves beat the scripted village in {wolves_win(wolves, 'scripted'):.0%} of games"
    )

# %% [markdown]
# ## One team, one reward
#
# One model plays both wolves. Each seat has a chat of its own, so the two share weights and never thoughts. Both get the same reward,
# even a wolf that was voted out on the first day, since taking the blame may be what won the game.
#
# A game can also break off, when a model writes something that is no move or the server of a model opponent is down. Whose fault it was decides what it pays.
#
# **Exercise.** Write [`team_reward`](../labs/v0_5/team_reward.py).

# %%
lesson.check("team_reward")

# %% [markdown]
# ## From one reward to twenty replies
#
# A task is a seed. It fixes the roles and the opponents' luck, so a **group** is eight games from the same start. Their rewards give each game an
# advantage $A_i$, as in [GRPO](v0_3_3_estimators.ipynb). A game's probability is a product over the replies of all our seats, so its gradient is a sum over them:
#
# $$\nabla J \approx \sum_{\text{games } i} A_i \sum_{\text{replies } k \text{ of } i} \nabla \log \pi_\theta(\text{reply}_k \mid \text{that seat's chat so far}).$$
#
# Every reply gets its game's advantage, the wise and the foolish alike. Only over many games does a good move show, by turning up a little more
# often in wins. This is **multi-step GRPO**.
#
# **Exercise.** Write [`multi_step_advantages`](../labs/v0_5/multi_step_advantages.py). `torch.repeat_interleave` will help.

# %%
lesson.check("multi_step_advantages")

# %% [markdown]
# A long game has more terms in that sum, so it pulls harder than a short one. AgentScope's published werewolf experiment divides each advantage by the game's length. That
# evens out the pull, but it is no longer quite the gradient of the win rate: a quick win now counts for more, and a slow loss for less.
#
# **Exercise.** Write [`divide_by_length`](../labs/v0_5/divide_by_length.py).

# %%
lesson.check("divide_by_length")

# %% [markdown]
# ### What breaks if replies are compared instead of games
#
# It is tempting to give each reply its game's reward first, and then hand the whole list to GRPO.
#
# **Predict.** One long game is won and two short ones are lost. How does the baseline change?

# %%
rewards, n_replies = torch.tensor([1.0, 0.0, 0.0]), torch.tensor([6, 2, 2])
by_game = multi_step_advantages(rewards, n_replies, centred_advantages)
rows = {
    "baseline over games": by_game,
    "baseline over replies": centred_advantages(rewards.repeat_interleave(n_replies)[None])[0],
    "over games, divided": divide_by_length(by_game, n_replies),
}
for label, advantages in rows.items():
    print(f"{label:23}", *(f"{a:+.2f}" for a in advantages))

# %% [markdown]
# The team wins a third of these games, but the pooled baseline is 0.6, because the win was counted six times. A baseline is harmless only while it does
# not depend on the moves that it judges. This one depends on how long they made the game.
#
# ## Training the wolves
#
# Our tiny model speaks a controlled language: accuse, defend, claim a role, report a check, or pass. When it samples, every token that cannot lead to a legal
# move is masked out. That makes a new distribution, so the update masks the same tokens. Otherwise it would train a policy that never played.
#
# We begin with a warm start on uniformly random legal play, which teaches the format and no strategy. So the wolves start near the random baseline above.
#
# **Predict.** What will the wolves learn first: whom to kill, how to vote, or what to say?

# %%
BRIEF = {"warm_start.data": "random-replies", "steps": 20, "eval.limit": 100, "eval.temperature": 1}
BRIEF |= {"optim.name": "adam", "optim.lr": 6e-4, "optim.freeze": ""}
run = lesson.train("werewolf-wolves", BRIEF | lesson.size({}, quick={"warm_start.steps": 2}))
for axes, metric in zip(
    panels(3, width=3.7),
    ("reward", "false_seer_claim_rate", "vote_against_teammate_rate"),
    strict=True,
):
    plot_runs(axes, {"wolves": [run]}, metric, smooth=4)
    axes.set_ylim(0, None)
plt.show()

# %% [markdown]
# What to say. The reward doubles within ten steps, as the wolves mostly stop claiming to be the seer at random, a lie that the village soon catches. Their votes have hardly changed. A habit that
# loses most games is easy to see through the noise, and one ballot's small effect is not. This is one short run, and 100 games measure a rate only to about ±10 points.
#
# The run's `report.html` replays games with the public and private events side by side.
#
# ## What did it really learn?
#
# A rising win rate invites stories about cunning. Count instead. Below are the full recipes, which take too long to run here, each on one seed and 1,000 unseen games. They take the likeliest move, and
# start from another kind of random play, in which false claims are rare.

# %%
recorded = json.loads((lesson.course.root / "labs/v0_5/recorded_werewolf.json").read_text("utf-8"))
for axes, (recipe, stages) in zip(panels(2, width=5.6, height=3.6), recorded.items(), strict=True):
    names = [name for name in stages["after"] if name in stages["before"]]
    for shift, (stage, figures) in zip((-0.2, 0.2), stages.items(), strict=True):
        axes.barh(
            [n + shift for n in range(len(names))], [figures[n] for n in names], 0.4, label=stage
        )
    axes.set_yticks(range(len(names)), [name.removesuffix("_rate") for name in names])
    axes.set(title=recipe, xlim=(0, 1), xlabel="share of chances")
    axes.invert_yaxis()
    axes.legend()
plt.show()

# %% [markdown]
# The wolves went from 44% to 64% wins, and the counts say how. They stopped accusing and fell silent, since these villagers suspect their accusers. They vote together more often, and against each
# other less. They never claim to be the seer, and do not hunt the real one. So there is no deception here, only keeping out of sight. Nor is it a general skill: against a second
# script, which training never met, they win 49%, and random wolves win 52%.
#
# The village went from 8% to 27%, where random play wins 17%. It votes together more often, but against a teammate almost as often as before, so it has not learned who the wolves are. Its witch always
# poisons and its seer never reports. Our own scripts win about 70% as wolves and 30% as the village. One bit of reward for twenty moves is very little, and these runs had about 5,000 and 13,000 games to learn from.
#
# **These figures do not compare with published ones.** In AgentScope's experiment a 7B model went from about 50% to 85% wins as the wolves, and a 4B model from
# about 18% to 80% as the village. They spoke freely against a 30B model, on a GPU cluster. Our opponents are scripts, and our model has a few dozen things that it can say.
#
# To feel how hard the game is, take a seat yourself: `agentrl-lab play werewolf`.
#
# ## Questions
#
# <details><summary>1. The opponents' server times out in some games. Why not count those as wins?</summary>
#
# The policy would be paid for whatever makes time-outs likelier, such as very long speeches. Counting them as losses would punish moves at random.
# </details>
#
# <details><summary>2. Why play a group's games on one seed?</summary>
#
# Some deals are much easier than others. Within one seed that luck is the same for every game, so the baseline removes it.
# </details>
#
# <details><summary>3. Could we speed up learning by paying a villager for each vote against a wolf?</summary>
#
# Yes: the environment knows the roles, and a reward may use what the policy cannot see. Each vote would get its own signal. But we would then be teaching
# our idea of good play, and the agents could no longer find a better one.
# </details>
#
# ## Reading
#
# - Xu et al., *Language Agents with Reinforcement Learning for Strategic Play in the Werewolf Game* (2023).
# - Foerster et al., *Counterfactual Multi-Agent Policy Gradients* (2017), on sharing out a team's reward.
# - Huang and Ontañón, *A Closer Look at Invalid Action Masking in Policy Gradient Algorithms* (2020).
#
# Next: [write a tool agent from an empty page](v0_5_3_build.ipynb).
