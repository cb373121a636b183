# %% [markdown]
# # The map
#
# A language model first learns by imitation: it reads text and predicts the next token, which is a word or a part of one. So it learns to write like its data, including the mistakes.
# But we can often *judge* a piece of work that we could not easily *demonstrate*. We can say which of two replies is better, whether a test passes, or who won a game.
# Reinforcement learning (RL) trains a model from such judgements.
#
# For language models, four well-known kinds of training use such judgements: RLHF, DPO, GRPO and agentic RL. **How do they fit together, and in what order should you learn them?** This page describes the field, lists every lesson, and gives a route for each kind of reader.
# Allow a quarter of an hour. There is no exercise, and every term here is taught fully in a later lesson.
#
# ## One idea
#
# The model that acts is the *policy*. Let it attempt a task several times, and give each attempt a number, its *reward*.
# Subtract a *baseline*, which is the reward that was to be expected. The difference is the attempt's *advantage*.
# Then change the model so that attempts with a positive advantage become more likely, and the others less likely. Repeat this many times.
#
# The cell below does all of that except the change to the model. The course's own tiny model attempts one sum, 7+8+5+9, six times. It chooses each token at random, with the probabilities that it has learned, so its replies differ. This is *sampling*. A right answer
# earns 1, and the baseline is the mean of the six rewards.

# %%
import matplotlib.pyplot as plt
import torch

from agentrl_lab.course.plots import panels, use_course_style
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.rewards import grade_answer

use_course_style()
policy = load_policy("tiny", "cpu")
prompt = policy.chat.prompt([{"role": "user", "content": "What is 7+8+5+9?"}])
torch.manual_seed(0)
tries = sample(policy.model, [prompt] * 6, Sampling(48), policy.chat.stop_ids)

replies = [policy.chat.text(each.tokens) for each in tries]
rewards = [grade_answer(reply, "29") for reply in replies]
baseline = sum(rewards) / len(rewards)
print("reward  advantage  reply to 7+8+5+9")
for reply, reward in zip(replies, rewards, strict=True):
    print(f"{reward:6d}  {reward - baseline:+9.2f}  {reply!r}")

# %% [markdown]
# In the saved output, two of the six replies are right, so the baseline is 0.33. The right replies get the advantage +0.67, and the wrong ones −0.33.
# Sometimes the model writes out its steps, and sometimes it guesses. The next cell samples 100 replies, to compare the two.

# %%
tries = sample(policy.model, [prompt] * 100, Sampling(48), policy.chat.stop_ids)
replies = [policy.chat.text(each.tokens) for each in tries]
axes = panels(width=6, height=1.8)
for label, has_steps in ("guesses", False), ("with steps", True):
    right = [grade_answer(reply, "29") for reply in replies if ("=" in reply) == has_steps]
    bars = axes.barh(label, sum(right) / len(right), color="C0")
    axes.bar_label(bars, [f"{sum(right)} of {len(right)}"], padding=4)
axes.set(title="Replies with steps are right more often", xlabel="share right", xlim=(0, 1.15))
plt.show()

# %% [markdown]
# Nobody tells the model that steps are better, and a lucky guess earns the same reward. But over many sums, the replies with steps become more likely.
# The lessons are grouped into labs, numbered v0.1 to v1.0. In lab v0.4 this alone takes the model from about half of the sums right to nearly all.
#
# ## From games to agents
#
# Each method in this picture keeps most of the one before it. Blue methods are rewarded by a rule, and orange ones by preferences.
#
# ![From RL for games to RLHF, and from there to DPO, or to GRPO with a verifier, agentic RL and real agents. Each arrow says what changes.](diagrams/methods_map.svg)
#
# ### Games
#
# AlphaGo (2016), a program for the board game Go, first imitated the moves of human experts. It then improved by playing against itself, with
# a win as its reward. A second network learned to predict the winner from a position. Such a predictor of
# reward is a *critic*, and its prediction is a good baseline. AlphaGo also searched through future moves, which this course does
# not cover. But language models are trained in the same order: first imitation, and then RL. Proximal policy optimisation (PPO, 2017)
# gave a simple way to keep each update small, and its *loss*, the number that training minimises, is still in use.
#
# ### RLHF
#
# The same methods apply to writing. The position is the text so far, and a move is the next token. But no
# rule says who has won. In RL from human feedback, people compare replies, a *reward model* learns to predict
# their choices, and PPO maximises its score. InstructGPT (2022) did this after supervised fine-tuning (SFT), which is training on
# example replies. People preferred its model of 1.3 billion parameters to a GPT-3 over a hundred times as large.
# But a learned reward has flaws, and the policy learns to exploit them. So a penalty keeps the policy close to the model that it started from.
#
# ### DPO
#
# RLHF needs four models at once: the policy, a frozen copy for that penalty, the reward model and
# the critic. Direct preference optimisation (2023) showed that the same goal can be written as an ordinary loss
# on the compared pairs. It needs only the first two models, and never samples. Its weakness is that it learns
# only from the replies in its data, and never from its own new mistakes.
#
# ### GRPO and R1
#
# A language model can attempt the same prompt many times. So the mean reward of a *group* of attempts can
# be the baseline, as it was above, and no critic is needed. That is group relative policy optimisation (2024).
# For a sum or a program, no reward model is needed either. A short function, called a *verifier*, can check the
# answer. DeepSeek's R1-Zero (2025) was trained in this way with no SFT, and learned to write long reasoning before
# its answers.
#
# ### Agents
#
# In all of those methods, the model writes one reply and is scored. An *agent* acts, reads the response, and acts again. Each of its messages is a *turn*, and one whole attempt is an *episode*. It may call a search engine, as in Search-R1 (2025), or talk to other players. The update changes very
# little. Most of the new work is in the *environment*, the program that responds to the agent. Which tokens did the model write,
# and which did it only read? Which of ten turns caused the win? Can the agent get the reward without doing the task? Labs v0.5 to v0.7 answer these questions.
#
# ## Four questions to ask of any method
#
# | | What supplies the reward? | What is the baseline? | Does it sample as it trains? | How many turns? |
# |---|---|---|---|---|
# | SFT | nothing: it copies examples | none | no | as in the examples |
# | RLHF with PPO | a reward model | a critic | yes | one |
# | DPO | nothing explicit: pairs, labelled beforehand | in effect, the other reply of the pair | no | one |
# | GRPO with a verifier | a function that checks the answer | the mean of a group of replies | yes, several for each prompt | one |
# | Agentic RL | the environment: a task done, a game won | a group of whole episodes, or a critic | yes, with the environment | many |
#
# The names answer different questions, so the methods can be combined. *RLHF* says where the reward comes from,
# *GRPO* says what the baseline is, and *agentic* says how many turns there are. You can run GRPO against a
# reward model, as its own paper did, or train an agent with PPO. That is why this course's library has one RL
# loop for language models, in which `reward`, `algo.estimator` and `env` are three separate settings.
#
# ## The whole course
#
# The course has 50 notebooks: this map, and 49 lessons in eight labs. Each lab is read from left to right. The three orange boxes are the short route to GRPO. Green boxes are *builds*, in which you write whole training loops yourself.
#
# ![The eight labs in order, with a box for each notebook. The short route is policy gradients, language models and GRPO.](diagrams/course_map.svg)
#
# ### [Lab v0.1](../labs/v0_1/README.md): RL by hand
#
# You write the classic methods for small games, and train a policy to keep a pole upright.
#
# | Lesson | The question that it answers |
# |---|---|
# | [Bandits](v0_1_1_bandits.ipynb) | Should an agent take the best action that it knows, or try another? |
# | [MDPs and values](v0_1_2_mdps.ipynb) | What is an action worth, when its reward comes later? |
# | [Q-learning](v0_1_3_q_learning.ipynb) | Can an agent learn those values without knowing the rules of its environment? |
# | [Policy gradients](v0_1_4_policy_gradients.ipynb) | How do we get a gradient from sampled actions and their rewards? |
# | [Baselines](v0_1_5_baselines.ipynb) | How can we make that gradient less noisy? |
# | [GAE](v0_1_6_gae.ipynb) | How much should an advantage rely on the critic, and how much on the real rewards? |
# | [Trust regions](v0_1_7_trust_regions.ipynb) | How far may a policy change before its old samples become misleading? |
# | [PPO](v0_1_8_ppo.ipynb) | How can a simple loss keep each update small? |
# | [Build: REINFORCE and PPO](v0_1_9_build.ipynb) | Can you write both training loops yourself? |
#
# ### [Lab v0.2](../labs/v0_2/README.md): SFT and reward models
#
# You teach a small language model to follow instructions, and another to score replies.
#
# | Lesson | The question that it answers |
# |---|---|
# | [Language models](v0_2_1_language_models.ipynb) | In what sense is a language model a policy? |
# | [SFT](v0_2_2_sft.ipynb) | How does a model learn from example chats? |
# | [Reward models](v0_2_3_reward_models.ipynb) | How do choices between two replies become a reward? |
# | [Build: a sampler and SFT](v0_2_4_build.ipynb) | Can you write the code that samples from a model, and the code that fine-tunes it? |
#
# ### [Lab v0.3](../labs/v0_3/README.md): RLHF, DPO and GRPO
#
# You train a language model with RL, and see a policy exploit its reward model.
#
# | Lesson | The question that it answers |
# |---|---|
# | [The KL penalty](v0_3_1_kl.ipynb) | How do we measure and limit how far a model has moved from its start? |
# | [RLHF](v0_3_2_rlhf.ipynb) | How does PPO train a language model against a reward model? |
# | [DPO](v0_3_3_dpo.ipynb) | Can a model learn from preferences with no reward model and no sampling? |
# | [Baselines without a critic](v0_3_4_estimators.ipynb) | Can other samples take the place of the critic? |
# | [GRPO](v0_3_5_grpo.ipynb) | What exactly does GRPO compute, from a prompt to an update? |
# | [GRPO's variants](v0_3_6_variants.ipynb) | Which biases does GRPO have, and what do its variants change? |
# | [Build: DPO and GRPO](v0_3_7_build.ipynb) | Can you write both training loops yourself? |
#
# ### [Lab v0.4](../labs/v0_4/README.md): verifiable rewards, and OpenRLHF
#
# You repeat R1-Zero's method on a tiny model, compare it with cheaper methods, and prepare the same run for OpenRLHF, a library that trains large models on GPUs.
#
# | Lesson | The question that it answers |
# |---|---|
# | [Verifiable rewards](v0_4_1_rlvr.ipynb) | Can a model learn to write out its steps, when only its answer is checked? |
# | [Reward hacking](v0_4_2_reward_hacking.ipynb) | What does a model learn from a verifier that has a flaw? |
# | [When not to use RL](v0_4_3_best_of_n.ipynb) | How far do best-of-n, voting and rejection sampling get? |
# | [Inside OpenRLHF](v0_4_4_openrlhf.ipynb) | How does a large framework carry out one training step? |
# | [Running OpenRLHF](v0_4_5_openrlhf_rlvr.ipynb) | Which flags and how much memory does a run need? |
#
# ### [Lab v0.5](../labs/v0_5/README.md): agents
#
# You train tiny agents that use tools, search, write code and play werewolf, a game with hidden roles.
#
# | Lesson | The question that it answers |
# |---|---|
# | [Tools](v0_5_1_tools.ipynb) | How does a model use a tool, and can RL teach it when to do so? |
# | [Rollouts and loss masks](v0_5_2_rollouts.ipynb) | Which tokens of an agent's conversation are trained, and why? |
# | [Build: a tool agent](v0_5_3_build.ipynb) | How much of your GRPO must change to train an agent? |
# | [Credit over many turns](v0_5_4_credit.ipynb) | Can each step get its own credit, when only the end pays? |
# | [Search](v0_5_5_search.ipynb) | Can a model learn to search from the final answer alone? |
# | [Context](v0_5_6_context.ipynb) | How do we train an agent whose episode is longer than its context? |
# | [Code](v0_5_7_code.ipynb) | What must a reward for code check, so that the agent cannot cheat? |
# | [Werewolf](v0_5_8_werewolf.ipynb) | Can a team of agents learn from one win or loss? |
# | [Self-play](v0_5_9_self_play.ipynb) | Which opponents should a policy train against? |
#
# ### [Lab v0.6](../labs/v0_6/README.md): scale and debugging
#
# You correct the errors of large runs, and repair five broken runs.
#
# | Lesson | The question that it answers |
# |---|---|
# | [Asynchronous sampling](v0_6_1_scale.ipynb) | How do we train on samples from an older policy? |
# | [GSPO](v0_6_2_gspo.ipynb) | Should the probability ratio belong to a token or to a whole reply? |
# | [Overlong replies](v0_6_3_length.ipynb) | Which reward should a reply get when the token limit cuts it short? |
# | [Dynamic sampling](v0_6_4_dynamic_sampling.ipynb) | What should we do with groups whose rewards are all equal? |
# | [The clinic](v0_6_5_clinic.ipynb) | Can you find a run's fault from its curves and transcripts? |
# | [Build: GRPO for a long run](v0_6_6_build.ipynb) | Can you refill a batch and split it into parts, and keep the gradient correct? |
# | [Agents in OpenRLHF](v0_6_7_openrlhf_agents.ipynb) | How does a multi-turn agent run in OpenRLHF? |
#
# ### [Lab v0.7](../labs/v0_7/README.md): real agents
#
# You train real models with your own code. Its first two lessons need a download.
#
# | Lesson | The question that it answers |
# |---|---|
# | [GRPO on a real model](v0_7_1_real_grpo.ipynb) | What must change in your GRPO when the model is real? |
# | [Build: a BabyAI agent](v0_7_2_build.ipynb) | Can your own environment and loop make a real agent better? |
# | [When every reward is 0](v0_7_3_zero_reward.ipynb) | How do we start when the model never succeeds? |
# | [Measuring a gain](v0_7_4_svamp.ipynb) | How do we measure a gain, so that others can trust it? |
# | [Judges and rubrics](v0_7_5_judges.ipynb) | When is it safe to train against another model's grades? |
# | [Your own agent](v0_7_6_own_agent.ipynb) | Can we train an existing agent without changing its code? |
#
# ### [Lab v1.0](../labs/v1_0/README.md): the capstone
#
# In this final project, you write the tools, simulated user, reward and data for a shop clerk. Then you train a real model on them, and ship it.
#
# | Lesson | The question that it answers |
# |---|---|
# | [The capstone](v1_0_1_capstone.ipynb) | Can you take a task from one sentence to an agent that does what you meant? |
# | [Ship the clerk](v1_0_2_ship.ipynb) | What must you check before someone else uses your model? |
#
# ## Routes
#
# You need Python, a little NumPy and PyTorch, and school mathematics. You need no RL. Each lesson begins by naming the lessons that it uses, so you can go back if a route has skipped one.
#
# ### GRPO in an afternoon
#
# These three lessons need no others. Each says which of its sections you may skip. Allow four to five hours.
#
# 1. [Policy gradients](v0_1_4_policy_gradients.ipynb)
# 2. [Language models](v0_2_1_language_models.ipynb)
# 3. [GRPO](v0_3_5_grpo.ipynb)
#
# ### You are new to RL
#
# Take every lesson in order. If you have less time, take lab v0.1, the three lessons above, and then the route to agents.
#
# ### You know RL, but not language models
#
# Begin at lab v0.2. If you do not need preferences, skip reward models, RLHF and DPO.
#
# ### You know GRPO, and want agents
#
# 1. [Verifiable rewards](v0_4_1_rlvr.ipynb) and [When not to use RL](v0_4_3_best_of_n.ipynb)
# 2. [Tools](v0_5_1_tools.ipynb), [Rollouts and loss masks](v0_5_2_rollouts.ipynb), [the build](v0_5_3_build.ipynb) and [Credit over many turns](v0_5_4_credit.ipynb)
# 3. [GRPO on a real model](v0_7_1_real_grpo.ipynb), [the BabyAI build](v0_7_2_build.ipynb) and [When every reward is 0](v0_7_3_zero_reward.ipynb)
# 4. The lesson of lab v0.5 or v0.7 that is nearest to your task, and then [the capstone](v1_0_1_capstone.ipynb)
#
# ### You must run OpenRLHF
#
# The lessons need no GPU, but a real run does.
#
# 1. [GRPO](v0_3_5_grpo.ipynb) and [Verifiable rewards](v0_4_1_rlvr.ipynb)
# 2. [Inside OpenRLHF](v0_4_4_openrlhf.ipynb) and [Running OpenRLHF](v0_4_5_openrlhf_rlvr.ipynb)
# 3. [Asynchronous sampling](v0_6_1_scale.ipynb)
# 4. For an agent: [Tools](v0_5_1_tools.ipynb), [Rollouts and loss masks](v0_5_2_rollouts.ipynb) and [Agents in OpenRLHF](v0_6_7_openrlhf_agents.ipynb)
#
# ### You have a broken run
#
# Start with the clinic, and then choose by what you see.
#
# 1. [The clinic](v0_6_5_clinic.ipynb), for the method of finding a fault
# 2. The reward rises, but the replies are bad: [Reward hacking](v0_4_2_reward_hacking.ipynb) and [The KL penalty](v0_3_1_kl.ipynb)
# 3. The reward does not move, and most groups have equal rewards: [Dynamic sampling](v0_6_4_dynamic_sampling.ipynb) and [When every reward is 0](v0_7_3_zero_reward.ipynb)
# 4. The replies become too long, or all alike: [Overlong replies](v0_6_3_length.ipynb) and [GRPO's variants](v0_3_6_variants.ipynb)
# 5. The sampler and the trainer disagree on probabilities: [Asynchronous sampling](v0_6_1_scale.ipynb)
# 6. An agent learns very slowly: [Rollouts and loss masks](v0_5_2_rollouts.ipynb) and [Credit over many turns](v0_5_4_credit.ipynb)
#
# ## How to take a lesson
#
# Read a notebook until it reaches an exercise, which is one function in a file under `labs/`. Write the function, and
# run its check. From then on the library trains with *your* function. An exercise that you have not started uses the library's own version, so you can begin at any lesson.
#
# Where a lesson says "Predict", decide on your answer before you run the next cell. A wrong prediction shows you what you had not yet understood.
#
# Every lesson runs on two CPU cores. Outside lab v0.7 and the last lesson they run offline, on a model of only a million parameters. That is enough to show how each method works and how it fails, though [not what a large model can learn](../docs/tiny-model.md#What-it-does-not-show).
# Three of those lessons download [real models](../docs/models.md) of well under a billion parameters, and each says what it needs. The optional runs with OpenRLHF need a download too.
#
# Each lesson says how much time to allow. Once you have started an exercise, `agentrl-lab start` opens the lesson that you have reached.
# [Taking the course](../docs/course.md) covers grading and hints, and [the glossary](../docs/glossary.md)
# has the terms in English and Chinese. [An appendix](../docs/frameworks.md) gives our settings' names in OpenRLHF, TRL and verl.
#
# ## Reading
#
# - Silver et al., *Mastering the Game of Go with Deep Neural Networks and Tree Search* (2016).
# - Schulman et al., *Proximal Policy Optimization Algorithms* (2017).
# - Ouyang et al., *Training Language Models to Follow Instructions with Human Feedback* (2022), for InstructGPT.
# - Rafailov et al., *Direct Preference Optimization* (2023).
# - Shao et al., *DeepSeekMath* (2024), for GRPO.
# - DeepSeek-AI, *DeepSeek-R1* (2025).
# - Jin et al., *Search-R1* (2025).
#
# Next: [bandits](v0_1_1_bandits.ipynb).
