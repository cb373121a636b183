# %% [markdown]
# # Lab v0.5, lesson 8: many agents, one reward
#
# We trained five agents to play werewolf, a game of argument and deception, and paid them only for winning. They learned to win nearly every game by saying nothing at all.
#
# Many real systems have several agents, such as a planner and its helpers. Werewolf has their difficulties in a small form. The agents share one reward, each sees only a part of the game, and some of what it is told is false.
#
# **Can GRPO train a team from one reward, and how do we find out what it learned?** You need [tools](v0_5_1_tools.ipynb) and [rollouts](v0_5_2_rollouts.ipynb). Allow about an hour and a half.

# %%
import json

import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.algos.turns import multi_step_advantages
from agentrl_lab.course.controls import LogitBias
from agentrl_lab.course.displays import show_replay
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels
from agentrl_lab.course.trials import Experiment, plot_trials, print_figures
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rl import ClippedLoss, RLTrainer, Rollouts
from agentrl_lab.tasks.werewolf.env import WerewolfEnv
from agentrl_lab.tasks.werewolf.players import ScriptedPlayer
from agentrl_lab.tasks.werewolf.scripted import SCRIPTS
from agentrl_lab.tasks.werewolf.table import play_games

lesson = Lesson()

# %% [markdown]
# ## The game
#
# Seven players get secret roles: two werewolves, three villagers, a seer and a witch. The last five are *the village*, which is `good_guy` in the code. Only the wolves know each other. A *round* is one night and one day.
#
# | When | What happens | Who knows |
# |---|---|---|
# | Night | The wolves talk, and choose a victim. | the wolves |
# | | The witch may heal the victim, or poison someone. She can do each once. | the witch |
# | | The seer learns one player's role. | the seer |
# | Day | The deaths are announced, without roles. | all |
# | | Each player speaks once, and may lie. | all |
# | | All vote. The player with the most votes leaves the game. Chance decides a tie. | all, once every vote is in |
#
# The village wins when both wolves are gone. The wolves win when they are as many as the rest, or are still alive after 30 rounds. [The rules](../docs/werewolf.md#Rules) have the details.
#
# ## Hidden information
#
# Each player's place in the game is a **seat**. A seat sees only a part of the game's state, which is called **partial observability**. Each seat has a chat of its own, which holds only the events that it may see.
#
# We train one side, either the wolves or the village, and call it *our side*. One model writes the replies of all its seats. That is called **parameter sharing**. The seats share weights, but no seat can read another's chat.
#
# ![The game tells each seat only what it may see. One policy plays both wolves, and they get one reward.](diagrams/team.svg)
#
# The game keeps a list of all events, and one function decides who is told of each. A mistake there is dangerous. If a secret leaks into a chat, nothing crashes. RL learns to use the leak, the win rate rises, and you report a strategy that does not exist.
#
# **Exercise.** Write `may_see` in [labs/v0_5/may_see.py](../labs/v0_5/may_see.py).

# %%
lesson.check("may_see")

# %% [markdown]
# Our opponents are *scripts*: fixed rules, written before any training. In the script called `scripted`, villagers follow accusations, and believe a seer whom nobody contradicts. Its wolves accuse people loudly, and sometimes claim to be the seer.
# Before training anything, we measure how the scripts do, and how random moves do.


# %%
def games(wolves, village, seeds):
    def seating(game):
        names = {s: wolves if role == "werewolf" else village for s, role in game.roles.items()}
        return {s: ScriptedPlayer(SCRIPTS[name], s, game.seed) for s, name in names.items()}

    return play_games(seeds, seating, "good_guy")


for village in ("random", "scripted"):
    ends = games("scripted", village, range(lesson.size(300, quick=5)))
    share = sum(end.scores["win_rate"] for end in ends) / len(ends)
    print(f"The {village} village beats the scripted wolves in {share:.0%} of games.")
show_replay(min((end.log for end in ends), key=len), "A short game between scripts")

# %% [markdown]
# The picture shows every seat's moves, also the secret ones at night, where a vote is a wolf's choice of victim. `OUT` marks a player who was killed or voted out. Run the cell to get a replay below it, whose buttons show the game as one seat saw it. A villager knows very little.
#
# ## One team, one reward
#
# Every seat on our side gets the same **team reward**: 1 for a win and 0 for a loss. A seat that was voted out on the first day gets it too, since its moves may have helped.
#
# A game can also end early. A model may write something that is not a move, or an opponent's server may be down. If our side caused that, it gets −0.1, which is worse than a loss. If an opponent caused it, we leave the game out of training.
#
# **Exercise.** Write `team_reward` in [labs/v0_5/team_reward.py](../labs/v0_5/team_reward.py).

# %%
lesson.check("team_reward")

# %% [markdown]
# ## From one reward to many replies
#
# Which of the team's replies earned the win? The policy gradient has a simple answer.
#
# A task is a *seed*, a number that fixes the roles and the opponents' luck. A *group* is $G = 8$ games from one seed. Game $i$ has the reward $R_i$ and the replies $y_{i,1}, \dots, y_{i,K_i}$, counted over all our seats. Reply $k$ was sampled from the chat $c_{i,k}$ of its seat.
#
# The opponents are a part of the environment, so [as before](v0_5_2_rollouts.ipynb) only our own replies have terms in the gradient. With $A_i$ as the game's advantage and $J$ as the win rate,
#
# $$\nabla_\theta J \approx \frac{1}{G} \sum_{i=1}^{G} A_i \sum_{k=1}^{K_i} \nabla_\theta \log \pi_\theta(y_{i,k} \mid c_{i,k}).$$
#
# Every reply gets its game's advantage, the good moves and the bad ones alike. A good move gains only because it occurs a little more often in wins than in losses. This is **multi-step GRPO**.
#
# **An example.** Take a group of three games, and leave out the division by the standard deviation. One is won after 6 replies, and two are lost after 2 replies each. The mean reward is 1/3, so each of the 6 replies gets +0.67, and each of the other 4 gets −0.33.
#
# **Exercise.** Write `multi_step_advantages` in [labs/v0_5/multi_step_advantages.py](../labs/v0_5/multi_step_advantages.py). `torch.repeat_interleave` will help.

# %%
lesson.check("multi_step_advantages")

# %% [markdown]
# ### What breaks if replies are compared instead of games
#
# It is tempting to give each reply its game's reward first, and then to compare all the replies with each other.
#
# **Predict.** What is the baseline in the example then?

# %%
rewards, n_replies = torch.tensor([1.0, 0.0, 0.0]), torch.tensor([6, 2, 2])
by_game = multi_step_advantages(rewards, n_replies, centred_advantages)
rows = {
    "baseline over games": by_game,
    "baseline over replies": centred_advantages(rewards.repeat_interleave(n_replies)[None])[0],
}
for label, advantages in rows.items():
    print(f"{label:23}", *(f"{a:+.2f}" for a in advantages))

# %% [markdown]
# The team wins a third of these games, but the second baseline is 0.6, because the win was counted six times. That baseline depends on how long the moves made the game, so it favours some moves for the wrong reason.
#
# ## Training the village
#
# One win or loss is too little to teach a model how to read the game. We start from `tiny-werewolf`, which was pretrained on games between amateurs: scripts that we wrote, in many styles and with some random moves. Those styles matter below. One amateur village in eight keeps silent, apart from its seer's reports. One in eight suspects whoever speaks.
#
# This model reads a short form of the game, such as `Day Cleo died Dan accuse Eve`. That means: it is day, Cleo has died, and Dan accuses Eve. When the model samples, every token that cannot lead to a legal move gets the probability 0. That changes the policy, so the update removes the same tokens when it computes log-probabilities.
#
# We train all five seats of the village against the scripted wolves, on wins alone.
#
# **Predict.** The village will learn to win. Will it do so by trusting the seer, by arguing better, or in some other way? To *pass* is to say nothing when you may speak.


# %%
def scripted_wolves(game):
    wolves = [seat for seat, role in game.roles.items() if role == "werewolf"]
    return {seat: ScriptedPlayer(SCRIPTS["scripted"], seat, game.seed) for seat in wolves}


def make_env(task):
    return WerewolfEnv(int(task.query), "good_guy", scripted_wolves, terse=True)


def make_trainer(seed):
    policy, limits = load_policy("tiny-werewolf", "cpu"), {"max_new_tokens": 16, "max_turns": 64}
    rollouts = Rollouts(tasks, make_env, batch_size=320, seed=seed, **limits)
    optimizer = torch.optim.Adam(policy.parameters(), lr=3e-4)
    loss = ClippedLoss(0.2, entropy_coef=0.01)  # the bonus keeps the seats trying other moves
    return RLTrainer(policy, rollouts, optimizer=optimizer, loss=loss, micro_batch_tokens=2048)


deals = GENERATED["many-seeds", "prompts"]
tasks, held_out = deals.rows(held_out=False), deals.rows(held_out=True)[: lesson.size(100, 2)]
experiment = Experiment(held_out, steps=lesson.size(60, quick=1), seeds=[0])
runs = {"RL": experiment.train(make_trainer)}
plots = {
    "win_rate": "Wins",
    "pass_rate": "Passes",
    "vote_against_teammate_rate": "Votes against a teammate",
}
for axes, (metric, name) in zip(panels(3, width=3.9), plots.items(), strict=True):
    plot_trials(axes, runs, metric, ylabel="share, in training games", ylim=(0, 1.02))
    values = axes.lines[0].get_ydata()
    axes.set_title(f"{name}: {values[0]:.0%} to {values[-1]:.0%}")
plt.show()

# %%
rows = experiment.controls(make_trainer)
start = make_trainer(seed=0)
tuning = tasks[: lesson.size(50, quick=1)]
(silence,) = start.policy.chat.plain(" pass")


def wins_with(bias, some_tasks):
    with bias.on(start.policy):
        return start.rollouts.evaluate(start.policy, some_tasks)


on_pass = [LogitBias(silence, amount) for amount in (2, 4, 8)]
bias = max(on_pass, key=lambda bias: wins_with(bias, tuning)["win_rate"])
rows[f"with hindsight: {bias.amount:+g} on ' pass'"] = [wins_with(bias, held_out)]
print_figures(rows | runs, "win_rate", "pass_rate")

# %% [markdown]
# The village goes from winning 15% of unseen games to 96%. The plots show its strategy: from about step 35 the players talk less, and vote less often against each other. The plots show sampled games, and the held-out games are greedy. This is one seed, and the time of that change depends on luck.
#
# Neither control comes close. The best bias, against one player's name, wins 27%. Knowing the strategy, we also tried three biases on `pass`, and the best wins only 3%. Silence is useless until the votes use it too. One round of rejection sampling wins 19%. We did not try more rounds, so we cannot say that this task needs RL.
#
# ## What did it really learn?
#
# A rising win rate does not say how the agents win, and it is easy to imagine too much. We count what they do. Below are stored results of two full recipes. One trained the village against the scripted wolves, and the other trained the wolves against the scripted village. Each was measured on 1,000 unseen games.
# Each bar is the fraction of its opportunities in which the side did that thing. In a `true_report`, the seer tells a role that it has learned. A *revealed* seer has said that it is the seer. The plot leaves out counts that stay near 0. [The manual](../docs/werewolf.md#What-is-counted) defines each count.

# %%
recorded = json.loads((lesson.course.root / "labs/v0_5/recorded_werewolf.json").read_text("utf-8"))
for axes, side in zip(panels(2, width=5.6, height=3.6), ("village", "wolves"), strict=True):
    before, after = recorded[side]["before"], recorded[side]["after"]
    names = [name for name in after if name in before and max(before[name], after[name]) > 0.02]
    for shift, label, figures in (-0.2, "before", before), (0.2, "after", after):
        axes.barh(
            [n + shift for n in range(len(names))], [figures[n] for n in names], 0.4, label=label
        )
    axes.set_yticks(range(len(names)), [name.removesuffix("_rate") for name in names])
    title = {"village": "The village stops talking", "wolves": "The wolves change little"}[side]
    axes.set(title=title, xlim=(0, 1), xlabel="fraction of opportunities")
    axes.invert_yaxis()
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# The village went from 15% to 100% wins. It always passes, even its seer, and it almost never votes against a teammate. How can it know its teammates? The scripted wolves always accuse someone, so in a village that stays silent, whoever accuses is a wolf.
# This is real coordination, since it works only if all five seats keep quiet. It is not deduction, and the seer never shares what it learns.
# The village did not invent this strategy. We planted both of its halves in the amateurs: some kept silent, and some suspected speakers. RL selected them and made them the habit of all five seats, in [all three of our training runs](../docs/results.md#Werewolf).
#
# The wolves went from 75% to 94%, and the counts explain little of that. They accuse and vote together, before and after. They kill a revealed seer a little less often, and they never claim to be the seer: they did not learn to lie. The gain may lie in whom they accuse and kill, which we do not count. We can claim no more than that.
#
# **These figures do not compare with published ones.** In an experiment by the authors of the framework AgentScope, a model with 7 billion (7B) parameters went from about 50% to 85% wins as the wolves, and a 4B model from about 18% to 80% as the village. They spoke freely against a 30B model.
# Our opponents are scripts, and our model has a few dozen things that it can say.
#
# To see how hard the game is, play one seat yourself: `agentrl-lab play werewolf`.
#
# ## Summary
#
# - Each seat has its own chat, which holds only what it may see. One model can play them all.
# - In multi-step GRPO, every reply of every seat gets its game's advantage. The baseline counts each game once.
# - Wins alone can teach a team to coordinate, if the starting model sometimes makes the right moves.
# - Claim only what the counts show. This village learned one signal that works against one opponent.
#
# ## Questions
#
# <details><summary>1. The opponents' server times out in some games. Why not count those as wins?</summary>
#
# The policy would be rewarded for whatever makes time-outs likelier, such as very long speeches. Counting them as losses would punish moves at random.
# </details>
#
# <details><summary>2. Why are a group's games played on one seed?</summary>
#
# Some seeds give out the roles in a way that makes winning much easier. Within one seed that luck is the same for every game, so the baseline removes it.
# </details>
#
# <details><summary>3. Could we speed up learning by rewarding a villager for each vote against a wolf?</summary>
#
# Yes. The environment knows the roles, and a reward may use what the policy cannot see. But we would then be teaching our own idea of good play, and the agents might miss a better one.
# </details>
#
# ## Reading
#
# - Xu et al., *Language Agents with Reinforcement Learning for Strategic Play in the Werewolf Game* (2023).
# - Foerster et al., *Counterfactual Multi-Agent Policy Gradients* (2017), on sharing out a team's reward.
# - Huang and Ontañón, *A Closer Look at Invalid Action Masking in Policy Gradient Algorithms* (2020).
#
# Next: [self-play](v0_5_9_self_play.ipynb).
