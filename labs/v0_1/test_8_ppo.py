"""Graded tests for the PPO exercises. Each takes your function as its argument."""

import math

import torch
from torch.distributions import Categorical

from agentrl_lab.classic.ppo import PPOSettings, Samples
from agentrl_lab.course.expect import call, expect, gradient, trainable


def one_env(gae, rewards, values, next_values, ends, gamma, lam):
    """Call gae on one column. `ends` has a letter a step: T terminated, L time limit, . neither."""
    numbers = [torch.tensor(row).float()[:, None] for row in (rewards, values, next_values)]
    flags = [torch.tensor([[end == letter] for end in ends]) for letter in "TL"]
    return call(gae, *numbers, *flags, gamma, lam)


def test_worked_example(gae):
    mistakes = {
        "You returned the TD errors without accumulating them.": [[1], [2], [2]],
        "You accumulated with λ alone. The factor is γλ.": [[3.88], [3.6], [2]],
        "You accumulated with γ alone. The factor is γλ.": [[2.5], [3], [2]],
        "You accumulated forwards in time.": [[1], [2.4], [2.96]],
        "You returned advantage + value, which is the critic's target.": [[3.12], [4.8], [6]],
    }
    got = one_env(gae, [1, 2, 3], [1, 2, 4], [2, 4, 6], "...", 0.5, 0.8)
    case = "rewards 1 2 3, values 1 2 4, next values 2 4 6, γ 0.5, λ 0.8"
    expect(got, [[2.12], [2.8], [2]], case, mistakes)


def test_a_terminal_step_has_no_future(gae):
    got = one_env(gae, [1], [0], [10], "T", 0.9, 0.95)
    mistakes = {"You bootstrapped across a terminal step.": [[10]]}
    expect(got, [[1]], "a terminal step with reward 1, V 0, next V 10, γ 0.9", mistakes)


def test_a_time_limit_is_not_the_end(gae):
    got = one_env(gae, [1], [0], [10], "L", 0.9, 0.95)
    mistakes = {
        "You treated a time limit as the end. A truncated step keeps its next value.": [[1]]
    }
    expect(got, [[10]], "a truncated step with reward 1, V 0, next V 10, γ 0.9", mistakes)


def test_the_next_row_may_be_another_episode(gae):
    got = one_env(gae, [1, 1], [0, 3], [10, 0], "L.", 0.9, 0.5)
    mistake = "You read V(s_{t+1}) from the next row, which is a new episode. Use `next_values`."
    case = "rewards 1 1, values 0 3, next values 10 0, γ 0.9, the first step truncated"
    expect(got, [[10], [-2]], case, {mistake: [[3.7], [-2]]})


def test_nothing_carries_over_from_the_next_episode(gae):
    for end, kind in [("T", "terminated"), ("L", "truncated")]:
        got = one_env(gae, [2, 1, 100], [0, 0, 0], [0, 0, 0], f".{end}.", 1.0, 1.0)
        leak = f"You carried the next episode's advantage back across a {kind} step."
        case = f"rewards 2 1 100 with the second step {kind}, V 0, γ = λ = 1"
        expect(got, [[3], [1], [100]], case, {leak: [[103], [101], [100]]})


def test_environments_are_independent(gae):
    rewards, zeros = torch.tensor([[1.0, 10.0], [2.0, 20.0], [4.0, 40.0]]), torch.zeros(3, 2)
    terminated = torch.tensor([[True, False], [False, False], [False, False]])
    got = call(gae, rewards, zeros, zeros.clone(), terminated, zeros.bool(), 1.0, 0.5)
    expect(got, [[1, 30], [4, 40], [4, 40]], "two environments, of which the first ends at once")


def clipped(clipped_policy_loss, ratios, advantage, clip_low=0.2, clip_high=0.2):
    """The losses at these ratios, and their gradient with respect to the log-probabilities."""
    log_probs = trainable(*(math.log(ratio) - 2 for ratio in ratios))
    old, advantages = torch.full((len(ratios),), -2.0), torch.full((len(ratios),), advantage)
    losses = call(clipped_policy_loss, log_probs, old, advantages, clip_low, clip_high)
    return losses, log_probs


def test_a_good_action(clipped_policy_loss):
    mistakes = {
        "Your sign is flipped: the loss is the negative of the objective.": [1, 2.2, 2.4],
        "You always clip. Take the minimum with the unclipped term.": [-1.6, -2.2, -2.4],
        "You took the maximum of the objectives, not the minimum.": [-1.6, -2.2, -4],
        "You clamped to clip_low and clip_high, not 1 - clip_low and 1 + clip_high.": [-0.4] * 3,
        "You divided the logarithms. The ratio is exp of their difference.": [
            -2.4,
            -1.9047,
            -1.3069,
        ],
        "You never clip.": [-1, -2.2, -4],
        "You averaged. Return one loss for each action.": -5.6 / 3,
    }
    losses, _ = clipped(clipped_policy_loss, [0.5, 1.1, 2.0], 2.0)
    expect(losses, [-1, -2.2, -2.4], "ratios 0.5 1.1 2, advantage 2, clip 0.2", mistakes)


def test_a_bad_action(clipped_policy_loss):
    mistake = "You took the minimum of the ratios before multiplying, which fails when A < 0."
    losses, _ = clipped(clipped_policy_loss, [0.5, 1.1, 2.0], -1.0)
    case = "ratios 0.5 1.1 2, advantage -1, clip 0.2"
    expect(losses, [0.8, 1.1, 2], case, {mistake: [0.5, 1.1, 1.2]})


def test_the_two_ranges(clipped_policy_loss):
    mistake = "You used one clip range on the other's side."
    case = "clip_low 0.1, clip_high 0.4"
    losses, _ = clipped(clipped_policy_loss, [2.0], 1.0, 0.1, 0.4)
    expect(losses, [-1.4], f"ratio 2, advantage 1, {case}", {mistake: [-1.1]})
    losses, _ = clipped(clipped_policy_loss, [0.2], -1.0, 0.1, 0.4)
    expect(losses, [0.9], f"ratio 0.2, advantage -1, {case}", {mistake: [0.6]})


def test_clipping_stops_the_gradient(clipped_policy_loss):
    losses, log_probs = clipped(clipped_policy_loss, [0.5, 1.0, 2.0], 1.0)
    expect(
        gradient(losses, log_probs), [-0.5, -1, 0], "the gradient at ratios 0.5 1 2, advantage 1"
    )


class ToyAgent(torch.nn.Module):
    """Three weights: the logits of two actions, at odds of 1 to 3, and a value of 1 everywhere."""

    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.tensor([0.0, math.log(3)]))
        self.estimate = torch.nn.Parameter(torch.tensor([1.0]))

    def policy(self, observations):
        return Categorical(logits=self.logits.expand(len(observations), 2))

    def value(self, observations):
        return self.estimate.expand(len(observations))


def movement(ppo_update, advantages=(0, 0), returns=(1, 1), ratios=(1, 1), stale=0.0, **changes):
    """How one update at learning rate 1 moves ToyAgent's weights, given each action once."""
    agent = ToyAgent()
    before = torch.cat([*agent.parameters()]).detach()
    for weight in agent.parameters():
        weight.grad = torch.full_like(weight, stale)
    old = (torch.tensor([0.25, 0.75]) / torch.tensor(ratios)).log()
    numbers = [torch.tensor(row, dtype=torch.float32) for row in (advantages, returns)]
    settings = PPOSettings(**{"value_coef": 0.25, "max_grad_norm": 100.0} | changes)
    optimizer = torch.optim.SGD(agent.parameters(), lr=1.0)
    call(
        lambda *batch: ppo_update(agent, optimizer, Samples(*batch), settings),
        *(torch.zeros(2, 4), torch.tensor([0, 1]), old, *numbers),
    )
    return torch.cat([*agent.parameters()]).detach() - before


def test_the_better_action_gains(ppo_update):
    mistakes = {
        "You left the policy as it was. Did you call backward() and then step()?": [0, 0, 0],
        "You moved the policy towards the worse action.": [-0.5, 0.5, 0],
        "You did not whiten the advantages.": [2.5, -2.5, 0],
        "You summed the policy loss instead of averaging it.": [1, -1, 0],
    }
    case = "the change in ToyAgent's weights with advantages 7 and 1"
    expect(movement(ppo_update, advantages=(7, 1)), [0.5, -0.5, 0], case, mistakes)


def test_the_policy_stops_at_the_clip(ppo_update):
    got = movement(ppo_update, advantages=(1, -1), ratios=(1.15, 0.85), clip=0.1)
    mistake = "You did not clip at `settings.clip`, measured from `batch.old_log_probs`."
    case = "the change in ToyAgent's weights when both ratios are past the clip"
    expect(got, [0, 0, 0], case, {mistake: [0.5375, -0.5375, 0]})


def test_the_critic_moves_towards_the_returns(ppo_update):
    mistakes = {
        "You did not train the critic.": [0, 0, 0],
        "You left out `value_coef`.": [0, 0, 6],
        "You trained the critic on the advantages or on whitened returns.": [0, 0, -0.5],
        "You summed the squared errors instead of averaging them.": [0, 0, 3],
    }
    case = "the change in ToyAgent's weights with returns 2 and 6, value_coef 0.25"
    expect(movement(ppo_update, returns=(2, 6)), [0, 0, 1.5], case, mistakes)


def test_entropy_is_a_bonus(ppo_update):
    push = 0.5 * 0.25 * 0.75 * math.log(3)
    mistakes = {
        "You penalised entropy. Subtract it from the loss.": [-push, push, 0],
        "You left out the entropy bonus.": [0, 0, 0],
    }
    case = "the change in ToyAgent's weights with entropy_coef 0.5"
    expect(movement(ppo_update, entropy_coef=0.5), [push, -push, 0], case, mistakes)


def test_old_gradients_are_cleared(ppo_update):
    mistakes = {"You kept the last update's gradient. Call zero_grad() first.": [-1, -1, -1]}
    case = "the change in ToyAgent's weights with nothing to learn"
    expect(movement(ppo_update, stale=1.0), [0, 0, 0], case, mistakes)


def test_the_gradient_is_limited(ppo_update):
    got = movement(ppo_update, advantages=(1, -1), returns=(2, 2), max_grad_norm=0.1)
    mistake = "You did not limit the gradient. Clip it between backward() and step()."
    want = 0.1 * torch.tensor([1, -1, 1]) / math.sqrt(3)
    case = "the change in ToyAgent's weights with max_grad_norm 0.1"
    expect(got, want, case, {mistake: [0.5, -0.5, 0.5]})
