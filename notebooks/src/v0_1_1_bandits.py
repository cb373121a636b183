# %% [markdown]
# # Lab v0.1, lesson 1: bandits
#
# In supervised learning, each training example comes with the right answer. In **reinforcement learning (RL)**, no example does. A program chooses what to do, and receives a number that says how good the result was. It is never told what the other choices would have earned.
#
# A language model that writes a function is in this position. The tests say "failed". They do not say what the correct function is, or whether another attempt would have passed.
#
# **How do you find the best action when the only way to learn about an action is to take it?** This lesson answers that in the simplest setting. You need Python and a little NumPy, and no RL. Allow about an hour.
#
# ## How the lessons work
#
# Each exercise is one function in a file of its own, under `labs/`. Open the file, replace the line `raise NotImplementedError`, save, and run the check in the notebook. You do not need to restart anything.
#
# From then on the library calls *your* function, whether it is right or wrong, here and in every later lesson. Until you start an exercise, the library uses its own reference version, so every cell already runs. A line in square brackets under a cell says whose code ran.
#
# If you need help, `lesson.hint("update_mean")` gives one more hint each time you call it.

# %%
import matplotlib.pyplot as plt
import numpy as np

from agentrl_lab.classic.bandits import Bandit, cumulative_regret, explore_with, play, ucb
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_spread

lesson = Lesson()

# %% [markdown]
# ## The agent and its environment
#
# Every RL problem has two parts. The **agent** is the program that chooses and learns. The **environment** is everything else.
#
# The agent chooses an **action**, written $a$. The environment answers with a **reward**, written $r$. A reward is one number, and a larger one is better. The agent's rule for choosing actions is its **policy**. The purpose of RL is to find a policy that earns as much reward as possible.
#
# ![The agent sends an action to the environment, and the environment sends back a reward. The agent cannot see how the environment computes it.](diagrams/bandit_agent_environment.svg)
#
# The simplest environment is a **multi-armed bandit**, or bandit for short. The name comes from slot machines, the gambling machines that have a lever on one side. The agent faces a row of them. Each machine is an **arm**, and to *pull* an arm is to choose it. An arm pays a random reward, and some arms pay more on average than others. One pull has no effect on what later pulls pay.
#
# | | Slot machines | A language model that answers one question |
# |---|---|---|
# | Agent | the player | the model |
# | Action | pull one arm | write one whole reply |
# | Environment | the machines | a program that checks the reply |
# | Reward | the money that is paid | 1 if the reply is right, and otherwise 0 |
#
# Our bandit has five arms, numbered from 0. The plot shows the rewards of 60 pulls of each.

# %%
bandit, rng = Bandit(), np.random.default_rng(0)
axes = panels(width=6)
for arm, mean in enumerate(bandit.means):
    rewards = [bandit.pull(arm, rng) for _ in range(60)]
    axes.scatter(arm + rng.uniform(-0.2, 0.2, 60), rewards, s=10, alpha=0.6)
    axes.hlines(mean, arm - 0.3, arm + 0.3, color="black")
axes.set(xlabel="arm", ylabel="reward", title="Single rewards, and each arm's true mean")
plt.show()

# %% [markdown]
# The black lines show what the arms pay on average: 0.2, 0.5, 0, 1 and 0.6. Arm 3 is the best. But the agent cannot see these lines. It sees only the dots, one at a time, and the dots of different arms overlap. One pull of arm 1 can easily pay more than one pull of arm 3.
#
# ## The expectation
#
# We need an exact meaning for "on average". Take a simpler arm, which pays 4 with probability 0.25 and pays 0 with probability 0.75. In 100 pulls it pays 4 about 25 times, which is about 1 for each pull. We get the same number if we multiply each possible reward by its probability, and add the results:
#
# $$0.25 \times 4 + 0.75 \times 0 = 1.$$
#
# This sum is the **expectation** of the reward, or the *expected* reward. It is written $\mathbb{E}[r]$. If $p(x)$ is the probability that the reward equals $x$, then
#
# $$\mathbb{E}[r] = \sum_x p(x)\, x.$$
#
# The sign $\sum_x$ means "add over all the possible values $x$". The expectation need not be a possible reward: this arm never pays 1.
#
# One special case appears throughout the course. If the reward is 1 for a success and 0 for a failure, the expected reward is the probability of success, so a model that maximises this reward maximises its accuracy.
#
# The expected reward of arm $a$ is its **action value**. We write it $\mu_a$ (the Greek letter mu), and also call it the arm's true mean. The best arm is the one with the highest action value.
#
# We also need to say how far single rewards are from their expectation. The **variance** is the expected squared distance, $\mathbb{E}[(r - \mu)^2]$. For the simple arm it is
#
# $$0.25 \times (4 - 1)^2 + 0.75 \times (0 - 1)^2 = 3.$$
#
# The **standard deviation** $\sigma$ (sigma) is the square root of the variance, here 1.73. It has the same unit as the reward, so you can read it as a typical distance from the expectation. Each of our five arms has $\sigma = 0.5$. Their rewards follow the bell-shaped Gaussian distribution, in which about two thirds of them lie within one $\sigma$ of the true mean.
#
# ## The sample mean
#
# The agent cannot compute an expectation, because it does not know the probabilities. It can only pull. Each reward that it gets is a **sample**: one random result. The **sample mean** of the rewards $r_1, \dots, r_N$ of one arm is their ordinary average:
#
# $$Q_N = \frac{r_1 + r_2 + \dots + r_N}{N}.$$
#
# Do not confuse the expectation with the sample mean. The expectation $\mu$ is a fixed number that the agent does not know. The sample mean $Q_N$ is the agent's estimate of it. The estimate is random, because other pulls would have given another one.
#
# **Predict.** The estimate from one pull has a standard deviation of 0.5. How many pulls make that half as large? The cell estimates the value of arm 3 from $N$ pulls, and repeats this 1,000 times for each $N$.

# %%
axes = panels(width=6)
for count in (1, 4, 16, 64):
    estimates = [np.mean([bandit.pull(3, rng) for _ in range(count)]) for _ in range(1000)]
    print(
        f"N = {count:2}: mean {np.mean(estimates):.2f}, standard deviation {np.std(estimates):.3f}"
    )
    axes.hist(estimates, np.linspace(-0.5, 2.5, 61), histtype="step", label=f"N = {count}")
axes.set(xlabel="sample mean of N rewards of arm 3", ylabel="how many of 1,000")
axes.legend()
plt.show()

# %% [markdown]
# For every $N$, the estimates are centred on the true mean, 1. But to halve their standard deviation, we need *four* times as many pulls.
#
# Here is the reason. Samples are independent when none of them affects another, and the variances of independent samples add up. The sum of $N$ rewards therefore has the variance $N\sigma^2$, and the standard deviation $\sqrt{N}\,\sigma$. The sample mean is that sum divided by $N$. Its standard deviation, which is called the **standard error**, is therefore
#
# $$\frac{\sqrt{N}\,\sigma}{N} = \frac{\sigma}{\sqrt{N}}.$$
#
# Nearly every method in this course does what we did here. It needs an expectation that it cannot compute, and uses a sample mean in its place.
#
# ## Updating the mean
#
# The agent need not store its rewards. The mean of the first $N - 1$ is $Q_{N-1}$, so their sum is $(N-1)\,Q_{N-1}$. Add the new reward, divide by $N$, and rearrange:
#
# $$Q_N = \frac{(N-1)\,Q_{N-1} + r_N}{N} = \frac{N\,Q_{N-1} + r_N - Q_{N-1}}{N} = Q_{N-1} + \frac{1}{N}\,(r_N - Q_{N-1}).$$
#
# The difference $r_N - Q_{N-1}$ is the error of the old estimate on the new reward. The factor $1/N$ is the **step size**: the share of that error by which the estimate moves. The rule is *new estimate = old estimate + step size × error*.
#
# For example, take the rewards 1, 0 and 2, and start with the estimate 0.
#
# | $N$ | Reward | Old estimate | Error | Step size | New estimate |
# |---|---|---|---|---|---|
# | 1 | 1 | 0 | +1 | 1 | 1 |
# | 2 | 0 | 1 | −1 | 1/2 | 0.5 |
# | 3 | 2 | 0.5 | +1.5 | 1/3 | 1 |
#
# The last estimate equals $(1 + 0 + 2)/3$, as it should.
#
# **Exercise.** Write `update_mean` in [labs/v0_1/update_mean.py](../labs/v0_1/update_mean.py).

# %%
lesson.check("update_mean")

# %% [markdown]
# ## Exploration and exploitation
#
# The agent keeps one sample mean for each arm $a$, and we write this estimate $Q(a)$. Which arm should it pull next?
#
# To earn the most now, it should pull the arm with the highest estimate. That choice is called **greedy**, and making it is **exploitation**. But the estimates may be wrong, and only a pull can correct one. Trying an action that does not look best, in order to learn about it, is **exploration**. An agent needs both.
#
# The simplest policy that does both is **ε-greedy** (ε is the Greek letter epsilon). With a small probability ε, it chooses at random among all the arms. Otherwise it makes the greedy choice.
#
# One detail matters. All estimates start at 0, so the first choice is a tie. NumPy's `argmax`, which gives the position of the largest number, would resolve every tie in favour of the lowest position. Choose at random among the tied arms instead.
#
# **Exercise.** Write `epsilon_greedy` in [labs/v0_1/epsilon_greedy.py](../labs/v0_1/epsilon_greedy.py). Its `rng` is a NumPy random generator. `rng.random()` gives a number between 0 and 1, `rng.integers(n)` gives a whole number below `n`, and `rng.choice(array)` gives one element.

# %%
lesson.check("epsilon_greedy")

# %% [markdown]
# We now have a whole learning algorithm. The library's `play` sets every estimate and every count to 0, and then repeats three steps:
#
# 1. Choose an arm $a$ with the policy, which the code calls a `strategy`.
# 2. Pull it, and receive a reward $r$.
# 3. Add 1 to that arm's count $N(a)$, and update $Q(a)$ with `update_mean`.
#
# It returns the arms that were pulled. The result of one game depends much on chance, so we play 30 games of 2,000 pulls. Each game has its own **seed**, the number that starts its random generator. In the code, `explore_with(ε)` is the ε-greedy policy, and `lesson.size(30, quick=2)` is 30. (The smaller number is only for the course's automatic tests.)
#
# **Predict.** With ε = 1 the agent always pulls at random. With ε = 0.1, once it knows which arm is best, what share of its pulls go there? Remember that a random pull can also choose the best arm.

# %%
PULLS, SEEDS = 2000, range(lesson.size(30, quick=2))


def games(strategy):
    """The arms pulled, (games, pulls)."""
    return np.array([play(bandit, strategy, PULLS, seed) for seed in SEEDS])


played = {"random": games(explore_with(1.0)), "ε = 0.1": games(explore_with(0.1))}

axes = panels(width=6)
for name, pulled in played.items():
    best = pulled == bandit.best_arm
    print(f"{name}: best arm in {best.mean():.1%} ± {best.mean(axis=1).std():.1%} of pulls")
    plot_spread(axes, best.reshape(len(SEEDS), -1, 40).mean(axis=2), name, np.arange(40, 2001, 40))
axes.set(xlabel="pull", ylabel="share of pulls on the best arm", ylim=(0, 1))
plt.show()

# %% [markdown]
# Each point of the plot covers 40 pulls. A line is the mean over the games. Its shaded band holds the middle 80% of them, without the highest 10% and the lowest 10%. The number after ± is the standard deviation between games.
#
# Random play chooses the best of five arms a fifth of the time. ε-greedy rises to about 92%. That is the 90% of pulls that are greedy, plus a fifth of the 10% that are random. The printed share, about 90%, covers the whole game. It is a little lower, because the agent first has to find the best arm.
#
# ## Regret
#
# The share of pulls on the best arm counts all mistakes as equal. But a pull of arm 4 loses only 0.4 on average, and a pull of arm 2 loses 1. A better measure is **regret**: the expected reward that the agent lost, compared with always pulling the best arm. If $a_t$ is the arm of pull number $t$, the regret after $T$ pulls is
#
# $$\text{regret}(T) = \sum_{t=1}^{T} \left(\max_a \mu_a - \mu_{a_t}\right).$$
#
# Here $\max_a \mu_a$ is the highest true mean, which is 1. Suppose that the agent pulls the arms 0, 3 and 4. It loses 0.8, 0 and 0.4, so its regret after each pull is 0.8, 0.8 and 1.2.
#
# Regret uses the true means, so we can compute it and the agent cannot. To maximise the expected total reward is the same as to minimise regret. When an agent stops making mistakes, its regret curve becomes flat.
#
# **Exercise.** Write `cumulative_regret` in [labs/v0_1/cumulative_regret.py](../labs/v0_1/cumulative_regret.py).

# %%
lesson.check("cumulative_regret")

# %% [markdown]
# ## Exploring where the estimate is uncertain
#
# ε-greedy does not use its estimates when it explores. At pull 2,000 it still tries the worst arm as often as the second best. It would be better to explore only the arms that could still be the best.
#
# The standard error tells us which those are. After $N(a)$ pulls, the standard error of $Q(a)$ is proportional to $1/\sqrt{N(a)}$. So add a bonus of that form to each estimate. The sum is the highest value that the arm could reasonably have, its **upper confidence bound (UCB)**:
#
# $$\text{UCB}(a) = Q(a) + c\,\sqrt{\frac{\ln t}{N(a)}}.$$
#
# The agent pulls the arm with the highest bound. Here $t$ counts all the pulls so far. The constant $c$, called `bonus` in the code, sets how much the agent explores. An arm with no pulls gets an infinite bound, so each arm is tried once at the start.
#
# $\ln t$ is the natural logarithm, `np.log`. It grows without limit, but more and more slowly: it is 2.3 at $t = 10$, and 6.9 at $t = 1000$. While an arm is not pulled, its bonus therefore rises slowly. An arm whose first rewards were low by chance is therefore always tried again.
#
# Here is an example with two arms, $t = 10$ and $c = 1$.
#
# | Arm | $Q(a)$ | $N(a)$ | Bonus | Bound |
# |---|---|---|---|---|
# | first | 0.8 | 8 | $\sqrt{2.303/8} = 0.54$ | 1.34 |
# | second | 0.5 | 2 | $\sqrt{2.303/2} = 1.07$ | 1.57 |
#
# The greedy choice is the first arm. UCB chooses the second, because two pulls say little about it. That pull makes the second arm's bonus smaller. If the arm really is worse, UCB soon goes back to the first.
#
# **Exercise.** Write `upper_confidence_bounds` in [labs/v0_1/upper_confidence_bounds.py](../labs/v0_1/upper_confidence_bounds.py).

# %%
lesson.check("upper_confidence_bounds")

# %% [markdown]
# **Predict.** Which of these regret curves become straight lines, and which become flatter and flatter: ε = 0.1, ε = 0.01, UCB?

# %%
played |= {"ε = 0.01": games(explore_with(0.01)), "UCB, c = 1": games(ucb(1.0))}
means = np.array(bandit.means)

axes = panels(width=6)
for name in ("ε = 0.1", "ε = 0.01", "UCB, c = 1"):
    regrets = np.array([cumulative_regret(means, pulled) for pulled in played[name]])
    print(f"{name}: final regret {regrets[:, -1].mean():.0f} ± {regrets[:, -1].std():.0f}")
    plot_spread(axes, regrets, name)
axes.set(xlabel="pull", ylabel="regret")
plt.show()

# %% [markdown]
# With ε = 0.1 the curve soon becomes a straight line, because a tenth of all pulls stay random for ever.
#
# With ε = 0.01 the random pulls cost a tenth as much. But the agent can need hundreds of pulls to find the best arm. As a result, its mean regret after 2,000 pulls is about the same, and its games differ far more. Near the end its curve looks flat, but it also becomes a straight line, with a tenth of the slope of ε = 0.1.
#
# UCB explores much at first, and then less and less. It has the lowest regret.
#
# ## What breaks without exploration
#
# **Predict.** With ε = 0 the agent is always greedy. It still updates its estimates after every pull. Does it find the best arm in 2,000 pulls?

# %%
greedy = games(explore_with(0.0))
print("games that end on arm 0, 1, 2, 3, 4:", np.bincount(greedy[:, -1], minlength=5))
print(f"best arm in {(greedy == bandit.best_arm).mean():.1%} of pulls")

# %% [markdown]
# About half of the games end on a wrong arm. Suppose that the agent first pulls arm 1, and gets 0.4. Its estimate of that arm is now higher than the 0 of every untried arm, so it pulls arm 1 again. The estimate approaches 0.5 and stays above 0. The other arms are never tried, so no reward ever corrects the mistake.
#
# ## From bandits to language agents
#
# For a language model, each question is a bandit, and each possible reply is an arm. The best arm depends on the question. A problem in which the agent sees such an input before it chooses is a **contextual bandit**. Labs v0.3 and v0.4 train models on problems of this kind.
#
# The need to explore is the same. A language model explores by choosing its words at random, with the probabilities that it has learned. If it never writes a good reply, no reward can teach it that reply.
#
# **What this does not show.** Our agent keeps one estimate for each of five arms. A language model has far too many possible replies to try each one, so it cannot use such a table, or UCB's counts. [The lesson on policy gradients](v0_1_4_policy_gradients.ipynb) replaces the table with a neural network. Also, we tried only one bandit. The best ε and the best $c$ depend on the arms and on the length of the game.
#
# OpenRLHF, TRL and verl are three widely used libraries for RL on language models. [One appendix](../docs/frameworks.md) gives their names for this course's settings.
#
# ## Summary
#
# - An agent chooses actions with its policy, and the environment answers with rewards. The agent sees only the reward of the action that it took.
# - An action's value is its expected reward. The sample mean estimates it, with the standard error $\sigma/\sqrt{N}$.
# - An estimate is updated by the rule *new = old + step size × error*.
# - An agent that never explores can keep a wrong choice for ever. ε-greedy explores at random, and UCB explores where its estimates are uncertain.
# - Regret is the expected reward that was lost by not always taking the best action.
#
# ## Questions
#
# <details><summary>1. Redo the UCB example. The estimates are still 0.8 and 0.5, but the counts are 80 and 20. Which arm is pulled?</summary>
#
# Now $t = 100$ and $\ln t = 4.605$. The bonuses are 0.24 and 0.48, so the bounds are 1.04 and 0.98. UCB pulls the first arm. Twenty pulls are better evidence than two that the second arm is worse.
# </details>
#
# <details><summary>2. In a long game, how much regret does ε = 0.1 add with each pull? The true means are 0.2, 0.5, 0, 1 and 0.6.</summary>
#
# The expected reward of a random pull is 0.46, which is 0.54 less than the best. A tenth of the pulls are random, so the regret grows by 0.054 a pull, or 108 in 2,000 pulls. The rest of the measured regret came from finding the best arm.
# </details>
#
# <details><summary>3. Would the greedy agent do better if all estimates started at 5?</summary>
#
# Yes. Every untried arm would look better than any tried one, so the agent would try each once. But the first step size is 1, so the first reward replaces the 5 completely. One low reward from the best arm could still stop the agent from ever pulling it again.
# </details>
#
# <details><summary>4. Suppose that the true means change slowly over time. What would you change in the update?</summary>
#
# Replace the step size $1/N$ with a constant such as 0.1. Each update then multiplies the weight of all older rewards by 0.9, so recent rewards count most. [Q-learning](v0_1_3_q_learning.ipynb) does this, because the numbers that it averages change as the agent learns.
# </details>
#
# <details><summary>5. A model answers 50 of 100 test questions correctly. About how large is the error of that accuracy?</summary>
#
# Each reward is 0 or 1, at a distance of 0.5 from the mean, so $\sigma = 0.5$. The standard error is $0.5/\sqrt{100} = 0.05$. A second model that scores 53% on such a test has not been shown to be better.
# </details>
#
# ## Reading
#
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), chapter 2.
# - Auer, Cesa-Bianchi and Fischer, *Finite-time Analysis of the Multiarmed Bandit Problem* (2002), which proves that UCB's regret grows only as fast as $\ln T$, for rewards between 0 and 1 and $c = \sqrt{2}$.
#
# Next: [states, returns and values](v0_1_2_mdps.ipynb).
