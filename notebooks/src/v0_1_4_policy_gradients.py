# %% [markdown]
# # Lab v0.1, lesson 4: policy gradients
#
# We train a neural network by following a gradient. But a reward has none: it comes from a game, a test suite or a person. And a table of values, as in Q-learning, cannot replace the network when the states are real numbers, or texts that never repeat.
#
# **Can we train a neural network to act, when we cannot differentiate the reward?** We can, and the method is the basis of nearly all RL for language models.
#
# You need expectation and variance from [the lesson on bandits](v0_1_1_bandits.ipynb), the return from [the lesson on MDPs](v0_1_2_mdps.ipynb), and the basics of PyTorch (tensors, `backward`, an optimiser). Allow about 75 minutes.
#
# **The short route to GRPO starts here.** It goes on to [language models](v0_2_1_language_models.ipynb) and [GRPO](v0_3_5_grpo.ipynb), and takes an afternoon. Skip from "Which action caused the reward?" to "The whole algorithm", and stop after the exercise. In place of the earlier lessons, you need only this:
#
# - An *agent* sees a *state* $s_t$, and chooses an *action* $a_t$. Its *environment* answers with a number, the *reward* $r_t$, and with the next state. All the steps of one attempt are an *episode*.
# - The agent's rule for choosing is its *policy*, $\pi$. The *return* $G_t$ adds up the rewards from step $t$ on. With a *discount* $\gamma$, a reward $k$ steps later is multiplied by $\gamma^k$.
# - The *expectation* $\mathbb{E}[x]$ is the average of $x$, with each case weighted by its probability. The mean of some samples estimates it. The *variance* is the expected squared distance from it.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.algos.losses import reinforce_loss
from agentrl_lab.classic.experience import make_envs, new_agent
from agentrl_lab.classic.pictures import draw_film
from agentrl_lab.course.lesson import Lesson
from agentrl_lab.course.plots import panels, plot_runs, plot_spread

lesson = Lesson()
torch.manual_seed(0)
untrained = new_agent(make_envs("CartPole-v1", 1))
draw_film(panels(5, width=1.9, height=1.5), untrained, "CartPole-v1")

# %% [markdown]
# ## A network as a policy
#
# The pictures show a task called CartPole. A pole is hinged to a cart. The state is four numbers: the cart's position and speed, and the pole's angle and angular speed. The two actions push the cart left or right.
#
# Every step pays 1. The episode terminates when the pole leans more than 12° or the cart leaves the track, and it is truncated at 500 steps. The total reward is therefore the number of steps survived, and 475 counts as solved. The untrained agent above fails early.
#
# Our policy is a small network. Its parameters, all together, are called $\theta$ (theta). It reads a state and outputs one number $z_a$ for each action $a$. Such a number is a **logit**, and it may have any size or sign. The **softmax** function turns the logits into probabilities:
#
# $$\pi_\theta(a \mid s) = \frac{e^{z_a}}{\sum_b e^{z_b}}.$$
#
# Read the left side as "the probability of action $a$ in state $s$". The exponential makes each number positive, and the division makes them sum to 1. For example, the logits 1 and 0 give $2.718 / 3.718 = 0.73$ and $1 / 3.718 = 0.27$.
#
# The agent samples its action from these probabilities, and that is how it explores.
#
# ## The idea
#
# Let the agent play some episodes. Then change $\theta$ so that the actions which were followed by much reward become more likely. Repeat this with new episodes.
#
# ![The policy's log-probabilities carry a gradient. The sampled actions, the environment and the rewards do not. Both meet in the loss.](diagrams/pg_two_paths.svg)
#
# The rewards only say how strongly to raise each action's probability. The gradient passes through the network alone, and never through the environment. The derivation shows that this simple rule follows the true gradient of the expected reward.
#
# ## Two pieces of maths
#
# **Gradients.** The derivative of a function says how fast it changes when one input changes a little. The **gradient** $\nabla f$ is the list of the derivatives of $f$, one for each parameter in $\theta$. If $f = \theta_1^2 + 3\theta_2$, then $\nabla f = (2\theta_1,\ 3)$.
#
# A small step along the gradient raises $f$. The update $\theta \leftarrow \theta + \alpha \nabla f$ is **gradient ascent**, and the step size $\alpha$ is also called the **learning rate**. The gradient of a sum is the sum of the gradients, and the gradient of a constant is 0.
#
# **Logarithms.** In this course, $\log$ is the natural logarithm, the inverse of $e^x$. The logarithm of a probability is a **log-probability**. It is 0 for a certain event, and negative otherwise. We need two rules:
#
# $$\log(xy) = \log x + \log y, \qquad \nabla \log f = \frac{\nabla f}{f}.$$
#
# The second holds because the derivative of $\log x$ is $1/x$, and the chain rule multiplies that by the gradient of the inner function.
#
# ## The derivation
#
# **1. The objective.** Write $\tau$ (tau) for all the states, actions and rewards of one episode: $s_0, a_0, r_0, s_1, a_1, r_1, \dots$ This list is a **trajectory**. Its total reward is $R(\tau) = r_0 + r_1 + \dots$, with no discount for now. Let $p_\theta(\tau)$ be the probability that the policy produces this trajectory. We want to maximise the expected total:
#
# $$J(\theta) = \mathbb{E}[R(\tau)] = \sum_\tau p_\theta(\tau)\, R(\tau).$$
#
# **2. Take the gradient.** A given trajectory always has the same total reward. The parameters change only how likely the trajectory is, so each $R(\tau)$ is a constant factor:
#
# $$\nabla J = \sum_\tau R(\tau)\, \nabla p_\theta(\tau).$$
#
# We cannot compute this sum, because there are far too many trajectories. We can estimate a sum by sampling, but only if it has the form "probability times something". This one does not yet.
#
# **3. Make it an expectation.** Multiply the second rule of logarithms by $f$, and it reads $\nabla f = f\, \nabla \log f$. Use that with $f = p_\theta(\tau)$:
#
# $$\nabla J = \sum_\tau p_\theta(\tau)\, R(\tau)\, \nabla \log p_\theta(\tau) = \mathbb{E}\big[R(\tau)\, \nabla \log p_\theta(\tau)\big].$$
#
# This step is known as the **log-derivative trick**.
#
# **4. Write out the trajectory's probability.** The environment draws the first state, with probability $P(s_0)$. Then, in each step, the policy draws an action, and the environment draws the reward and the next state. The probability of all these draws together is their product, written with $\prod$:
#
# $$p_\theta(\tau) = P(s_0) \prod_t \pi_\theta(a_t \mid s_t)\, P(r_t, s_{t+1} \mid s_t, a_t).$$
#
# The logarithm turns the product into a sum:
#
# $$\log p_\theta(\tau) = \log P(s_0) + \sum_t \log \pi_\theta(a_t \mid s_t) + \sum_t \log P(r_t, s_{t+1} \mid s_t, a_t).$$
#
# **5. Remove the environment.** The first and the last part do not contain $\theta$, so their gradients are 0. Only the middle part remains. Put it into step 3:
#
# $$\nabla J = \mathbb{E}\Big[\sum_t R(\tau)\, \nabla \log \pi_\theta(a_t \mid s_t)\Big].$$
#
# This is the **policy gradient**. It does not contain $P$, so we need not know the environment's rules. PyTorch can compute $\nabla \log \pi_\theta(a_t \mid s_t)$, which is the direction that makes the action $a_t$ more likely.
#
# **6. Estimate it.** Play several episodes, which together are called a *batch*. Compute the sum in the brackets for each, and take the mean. A rule that computes an estimate from samples is an **estimator**. This one is unbiased: its expectation is exactly $\nabla J$. But one batch may be far from that expectation. We call this scatter *noise*, and measure it by the variance.
#
# ## Which action caused the reward?
#
# An episode has many actions and many rewards. Deciding which action caused which reward is the **credit assignment** problem. The formula of step 5 does not try to decide. It weights every action by the whole total.
#
# Suppose that an episode has the rewards 5, 0 and −1. The last action gets the weight 4, and becomes more likely. Yet the 5 was paid before the agent chose that action, and all that followed it was a loss. An action cannot change the past. We now prove that the past rewards can be left out.
#
# **7. A sum that is always zero.** Fix a state $s$, and take the expectation of $\nabla \log \pi_\theta$ over the policy's own actions. Use the rule of step 3 from right to left:
#
# $$\sum_a \pi_\theta(a \mid s)\, \nabla \log \pi_\theta(a \mid s) = \sum_a \nabla \pi_\theta(a \mid s) = \nabla \sum_a \pi_\theta(a \mid s) = \nabla 1 = 0.$$
#
# In words: the probabilities always sum to 1, so the policy cannot make all its actions more likely at once. We will call this the *zero-mean identity*.
#
# **8. Split the total.** For step $t$, write $R(\tau) = B_t + G_t$. Here $B_t = r_0 + \dots + r_{t-1}$ was paid before the action, and $G_t = r_t + r_{t+1} + \dots$ was paid after it. The term of step $t$ splits in the same way:
#
# $$\mathbb{E}\big[B_t\, \nabla \log \pi_\theta(a_t \mid s_t)\big] + \mathbb{E}\big[G_t\, \nabla \log \pi_\theta(a_t \mid s_t)\big].$$
#
# **9. The past contributes nothing.** We may compute an expectation in two stages: first within groups of episodes, and then over the groups. Put episodes into one group if they are identical up to the state $s_t$. Within a group, $B_t$ is one fixed number, and $a_t$ is drawn from $\pi_\theta$. The first term's expectation within the group is therefore $B_t$ times the sum of step 7, which is 0. It is 0 in every group, so it is 0 overall.
#
# The same argument fails for $G_t$, because $G_t$ depends on which action was drawn. So the second term remains:
#
# $$\nabla J = \mathbb{E}\Big[\sum_t G_t\, \nabla \log \pi_\theta(a_t \mid s_t)\Big].$$
#
# $G_t$ is the return from step $t$. In this role it is called the **reward-to-go**: the step's own reward plus all later ones. For the rewards 5, 0 and −1, it is 4, −1 and −1. The term that we removed had the expectation 0, but it was not 0 in single episodes. That is why removing it usually lowers the noise.
#
# ## The whole algorithm
#
# An action cannot change earlier rewards, so its weight is the return $G_t$ from that step on. If only the end pays, that equals $R(\tau)$. An optimiser minimises a **loss**, a number computed from a batch, so we write a loss whose gradient is minus our estimate. With $N$ steps in the batch, and a weight $w_t$ for each,
#
# $$L(\theta) = -\frac{1}{N} \sum_t w_t \log \pi_\theta(a_t \mid s_t), \qquad w_t = G_t.$$
#
# This gives the algorithm **REINFORCE**. It repeats three things:
#
# 1. Play a batch of episodes with the present policy. One sampled episode is also called a **rollout**.
# 2. Compute each step's reward-to-go $G_t$: its own reward plus all later ones. If only the end pays, that is the total.
# 3. Make one optimiser step on $L$, and discard the batch.
#
# The batch must be discarded because the expectation is over episodes of the *present* policy, and the update has changed that policy. REINFORCE is therefore on-policy: it learns only about the policy that chose the actions.
#
# Three details matter in code.
#
# - The derivation takes a mean over episodes, but $L$ takes one over steps, so that its size does not grow with the episodes' length. That multiplies a batch's whole gradient by one number, so its direction stays the same. Batches with long episodes then count a little less, which is a small bias.
# - In practice $G_t$ is discounted. We use $\gamma = 0.99$. A distant reward then counts less, which lowers the noise further. The estimate's expectation then differs from $\nabla J$, and we accept that bias too.
# - The derivation treats the weights as constants. `tensor.detach()` gives the same values with no gradient. That matters when a weight comes from another network, as in the next lesson.
#
# With all weights equal to 1, $L$ is the loss that supervised learning uses to make given answers more likely, the cross-entropy. In other words, REINFORCE is supervised learning on the agent's own actions, with a weight on each.
#
# ## An example
#
# This task has two steps. First the agent takes either a key, which pays 0, or a coin, which pays 2. Then it either tries to open a door, or leaves. Opening pays 6 if the agent has the key. Everything else pays 0.
#
# ![A tree of four episodes. Key and then open pays 0 and 6. Key and then leave pays nothing. Both episodes with the coin pay 2 and 0.](diagrams/pg_key_or_coin.svg)
#
# The policy has two parameters. The first is the logit of "key", and the second is the logit of "open", which is the same with the key and with the coin. The other two logits are fixed at 0. Call the probability of the key $p$, and that of opening $q$. Both start at 0.5.
#
# We need the derivative of a log-probability with respect to a logit. From the softmax, $\log \pi(a) = z_a - \log \sum_b e^{z_b}$. The derivative of the second part with respect to $z_b$ is $e^{z_b}$ divided by the sum, which is $\pi(b)$. The derivative of $\log \pi(a)$ is therefore $1 - \pi(a)$ for the action's own logit, and $-\pi(b)$ for any other logit $z_b$.
#
# Here that is +0.5 when the agent chose "key" or "open", and −0.5 when it chose "coin" or "leave". Each entry below is a weight times that derivative. The four episodes are equally likely, so the expectation is the plain mean.
#
# | Episode | Rewards | Key's logit, with $G_0 = R$ | Open's logit, with $R$ | Open's logit, with $G_1$ |
# |---|---|---|---|---|
# | key, open | 0, 6 | 6 × 0.5 = 3 | 6 × 0.5 = 3 | 6 × 0.5 = 3 |
# | key, leave | 0, 0 | 0 | 0 | 0 |
# | coin, open | 2, 0 | 2 × −0.5 = −1 | 2 × 0.5 = 1 | 0 |
# | coin, leave | 2, 0 | 2 × −0.5 = −1 | 2 × −0.5 = −1 | 0 |
# | Expectation | | 0.25 | 0.75 | 0.75 |
# | Variance | | 2.69 | 2.19 | 1.69 |
#
# Compare the last two columns. With the total reward, the coin adds +1 or −1 to the second action's estimate, although that action did not earn the coin. These two cancel in the expectation. The reward-to-go leaves them out, and has the same expectation with less variance.
#
# This task is small enough to check directly. The expected total is $J = 6pq + 2(1 - p)$. Its derivative with respect to $p$ is $6q - 2 = 1$, and with respect to $q$ it is $6p = 3$. By the rule of step 3, $p$ changes with its logit at the rate $p$ times the derivative of $\log p$, which is $p(1 - p) = 0.25$. The same holds for $q$. The chain rule multiplies the two rates. So the true gradient is $(1 \times 0.25,\ 3 \times 0.25) = (0.25,\ 0.75)$, as in the table.
#
# **Exercise.** Write `reinforce_loss` in [labs/v0_1/reinforce_loss.py](../labs/v0_1/reinforce_loss.py). It is the loss $L$ above. Replace the line `raise NotImplementedError`, save, and run the check. `lesson.hint("reinforce_loss")` gives a hint.

# %%
lesson.check("reinforce_loss")

# %% [markdown]
# ## How much noise does the reward-to-go remove?
#
# Consider a quiz of 20 questions, each with two answers. A right answer pays +1 at once, and a wrong one pays −1. The policy has one logit for each question, and starts by guessing. A question's expected reward is $2p - 1$, where $p$ is the probability of the right answer, so the true gradient is $2 \times 0.25 = 0.5$ for every logit.
#
# We play 20,000 episodes, and compute a separate estimate from each.
#
# **Predict.** For which question does the reward-to-go remove the most variance? For which does it remove none?

# %%
WEIGHTS = {  # each turns rewards of shape (episodes, steps) into weights of the same shape
    "total reward": lambda rewards: rewards.sum(dim=1, keepdim=True).expand_as(rewards),
    "reward-to-go": lambda rewards: rewards.flip(1).cumsum(dim=1).flip(1),
}


def estimates(logits, pay, weigh):
    """Play one episode for each row of logits, and return each episode's gradient estimate."""
    logits = logits.clone().requires_grad_()
    policy = torch.distributions.Bernoulli(logits=logits)  # action 1 has this logit, action 0 has 0
    actions = policy.sample()
    loss = reinforce_loss(policy.log_prob(actions).flatten(), weigh(pay(actions)).flatten())
    loss.backward()
    return -logits.grad * logits.numel()  # undo the loss's minus sign and its mean


torch.manual_seed(0)
axes = panels(width=6)
for label, weigh in WEIGHTS.items():
    found = estimates(torch.zeros(20_000, 20), lambda right: 2 * right - 1, weigh)
    print(f"{label}: mean {found.mean():.2f}, variance {found.var(dim=0).mean():.2f}")
    axes.plot(range(1, 21), found.var(dim=0), marker="o", label=label)
axes.set(xlabel="question", ylabel="variance of the estimate", xticks=[1, 5, 10, 15, 20])
axes.legend()
plt.show()

# %% [markdown]
# Both estimators have the right mean. With the total reward, each question's estimate contains the random rewards of all 19 others. With the reward-to-go, it contains only the later ones. Nothing changes for the first question, and the mean variance is halved. The last question has no noise at all: a right answer gives $1 \times 0.5$, and a wrong one gives $(-1) \times (-0.5)$.
#
# The reward-to-go is only a partial answer to credit assignment. The first action is still weighted by 19 rewards that it did not affect. Only the mean over many episodes removes their effect.
#
# ## What breaks
#
# In the quiz, we could remove the remaining noise by weighting each action with its own reward $r_t$ alone. Let us try that on the key and the coin. Each update uses 16 episodes, and we train with 20 seeds.
#
# **Predict.** The best policy earns 6. What will a policy earn that learns from $r_t$ alone?


# %%
def key_or_coin(actions):
    key, opens = actions.T
    return torch.stack([2 * (1 - key), 6 * key * opens], dim=1)


def learn(weigh, seed):
    """The exact expected total before each of 60 steps of gradient ascent."""
    torch.manual_seed(seed)
    logits, curve = torch.zeros(2), []
    for _ in range(60):
        p, q = logits.sigmoid().tolist()  # the softmax of a logit and 0
        curve.append(6 * p * q + 2 * (1 - p))
        logits += 0.5 * estimates(logits.expand(16, 2), key_or_coin, weigh).mean(dim=0)
    return curve


axes = panels(width=6)
for label, weigh in (WEIGHTS | {"own reward only": lambda rewards: rewards}).items():
    curves = torch.tensor([learn(weigh, seed) for seed in range(lesson.size(20, quick=2))])
    print(f"{label}: expected total {curves[:, -1].mean():.2f} at the end")
    plot_spread(axes, curves, label)
axes.set(xlabel="training step", ylabel="expected total reward")
plt.show()

# %% [markdown]
# The two unbiased estimators both approach 6. In a task this short, they differ so little that the orange curve covers the blue one. The third learns to take the coin, and approaches 2. The key's own reward is 0, so that estimator never raises its probability. We may leave out the rewards before an action, but not the rewards after it.
#
# ## Training on CartPole
#
# The library's [`reinforce_step`](../agentrl_lab/classic/reinforce.py) runs the same algorithm with a network, and calls your `reinforce_loss`. Each *training step* plays 16 whole episodes and makes one update. The optimiser is Adam, which adapts the step size of each parameter.
#
# `lesson.train` takes the name of a *recipe*, which is a ready-made set of training settings, and a dictionary of settings to change. Here `returns` chooses the reward-to-go as the weight, and `steps` counts training steps.
#
# The printed scores come from 100 **held-out** episodes, which means that training never uses them. In these episodes, the agent always takes its likeliest action. An untrained network has random parameters, so the first score is a matter of chance. The plot shows the training episodes, in which the agent samples. In both, "return" means an episode's total reward, with no discount.

# %%
run = lesson.train("cartpole-reinforce", {"algo.estimator": "returns", "steps": 40})
plot_runs(panels(width=6), {"REINFORCE": [run]}, "return")

# %% [markdown]
# The training episodes become about ten times as long, although the agent was never told the physics or the correct action. But the curve is irregular, and the task is not solved. This is one seed, and the next lesson shows that seeds differ greatly. It also finds a cause of the noise. Every weight here is positive, so every sampled action is made more likely, even one that made the pole fall.
#
# ## Summary
#
# - A network outputs logits, and the softmax turns them into a policy.
# - The log-derivative trick turns the gradient of the expected reward into an expectation, which we estimate by playing episodes. The environment's rules are not needed.
# - REINFORCE raises each action's log-probability in proportion to its reward-to-go.
# - Leaving out earlier rewards adds no bias, and usually lowers the variance. Leaving out later rewards adds bias.
# - REINFORCE is on-policy, so it uses each batch once.
#
# ## Questions
#
# <details><summary>1. Redo the example with a coin that pays 4. What is the expected gradient?</summary>
#
# The column of the key's logit becomes 3, 0, −2 and −2, with the mean −0.25. The other logit still gets 0.75. The policy first moves towards the coin, although the key can earn more. While the agent opens the door only half of the time, the key is worth 3. A gradient says what helps the present policy, and not what the best policy is.
# </details>
#
# <details><summary>2. The loss rose during training. Is something wrong?</summary>
#
# No. This loss exists only to give the right gradient on one batch. The data change with the policy, so its value cannot be compared from step to step. Watch the return.
# </details>
#
# <details><summary>3. A task pays only at its last step, and γ = 1. How much does the reward-to-go help?</summary>
#
# Not at all. No reward comes before any action, so every reward-to-go equals the total. This is the usual case for a language model, whose reply is scored when it is complete.
# </details>
#
# <details><summary>4. Why not take ten gradient steps on each batch?</summary>
#
# After the first step, the batch comes from a different policy than the one being trained. Its mean then no longer estimates the expectation of step 3. [The lesson on trust regions](v0_1_7_trust_regions.ipynb) corrects for that.
# </details>
#
# ## Reading
#
# - Williams, *Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement Learning* (1992), which introduces REINFORCE.
# - Sutton and Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018), chapter 13.
#
# Next: [baselines](v0_1_5_baselines.ipynb), or on the short route, [language models](v0_2_1_language_models.ipynb).
