import pytest
import torch

from agentrl_lab.algos.kl import kl_estimate
from agentrl_lab.data import Task
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rewards.model import load_reward_model
from agentrl_lab.rollout.trajectory import Episode, Trajectory
from agentrl_lab.tasks.stories.judge import story_quality
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

TWO_SEATS = """
from agentrl_lab.envs import Turn

class Relay:
    def __init__(self, task):
        self.question, self.turn = [{"role": "user", "content": task.query}], 0

    def reset(self):
        return Turn(ask={"a": self.question, "b": self.question})

    def step(self, replies):
        self.turn += 1
        if self.turn == 1:
            return Turn(ask={"a": [{"role": "tool", "content": replies["b"].text}]})
        return Turn(reward=float(sum(map(ord, replies["a"].text)) % 7))

make_env = Relay
"""


def trainer(**overrides):
    keys = {key.replace("__", "."): value for key, value in overrides.items()}
    return build_trainer(load_config("rlvr", keys))


def gradient(rl, episodes, rewards):
    """The gradient that one update would apply."""
    seen = []
    rl.optimizer.step = lambda: seen.extend(p.grad.flatten() for p in rl.network.parameters())
    rl.update(rl.make_experience(episodes, rewards), torch.arange(len(episodes)))
    return torch.cat(seen)


@pytest.fixture(scope="module")
def episodes():
    torch.manual_seed(0)
    rl = trainer()
    return rl.rollouts.collector(rl.policy).collect(rl.rollouts.sources[""].tasks[:6], Sampling(56))


@pytest.mark.parametrize("reduction", ["token_mean", "sequence_mean"])
@pytest.mark.parametrize("micro_batch_tokens", [1, 4096])
def test_the_update_is_the_policy_gradient(episodes, reduction, micro_batch_tokens):
    rl = trainer(
        algo__reduction=reduction,
        optim__micro_batch_tokens=micro_batch_tokens,
        optim__max_grad_norm=1e9,
    )
    advantages = torch.tensor([1.0, -0.5, 0.0, 2.0, 0.0, -1.0])
    loss, total = 0, sum(episode.n_actions for episode in episodes)
    for episode, advantage in zip(episodes, advantages, strict=True):
        ids, n = torch.tensor(episode.seats["assistant"].tokens), episode.n_actions
        logits = rl.policy.model(ids[None]).logits[0, -n - 1 : -1]
        log_probs = logits.log_softmax(-1)[range(n), ids[-n:]]
        loss -= advantage * log_probs.sum() / (total if reduction == "token_mean" else n * 6)
    plain = torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*rl.network.parameters()])])
    assert (gradient(rl, episodes, advantages) - plain).norm() < 1e-3 * plain.norm()


def test_the_advantage_reaches_every_action_and_no_tool_output():
    actions = [False, True, True, False, False, True, True]
    episode = Episode(Task("", ""), {"a": Trajectory([9] * 7, actions, [0.0] * 7)})
    experience = trainer().make_experience([episode], torch.ones(2))
    assert experience.advantages.tolist() == [[0, 1, 1, 0, 0, 1, 1]]
    assert episode.n_actions == 4


def disturbed(rl):
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in rl.network.parameters():
            weight += 0.01 * torch.randn_like(weight)
    return rl


def test_the_kl_penalty_in_the_loss_pulls_back_to_the_reference(episodes):
    rl, kls = disturbed(trainer(algo__kl_coef=1.0, optim__lr=1e-4)), []
    for _ in range(6):
        experience = rl.make_experience(episodes, torch.zeros(6))
        now = experience.rollouts.log_probs_under(rl.policy.model, 4096)
        actions = experience.rollouts.tokens.actions
        kls.append(kl_estimate(now, experience.reference_log_probs, actions, "k3").sum())
        assert not experience.advantages.any()
        rl.update(experience, torch.arange(6))
    assert kls[-1] < kls[0] / 2


def test_the_kl_penalty_in_the_reward_comes_off_the_return():
    rl = disturbed(trainer(algo__kl_coef=0.5, algo__kl_in="reward"))
    experience = rl.make_experience(
        rl.rollouts.play(rl.policy, rl.rollouts.sources[""].tasks[:1], Sampling(56)), torch.ones(1)
    )
    kl = experience.rollouts.kl(experience.reference_log_probs)
    assert abs(kl) > 0.01
    assert experience.returns[experience.rollouts.tokens.actions][0] == pytest.approx(1 - 0.5 * kl)


def test_the_entropy_bonus_raises_the_entropy(episodes):
    rl = trainer(algo__entropy_coef=1.0)
    updates = [
        rl.update(rl.make_experience(episodes, torch.zeros(6)), torch.arange(6)) for _ in range(3)
    ]
    assert updates[0]["entropy"] < updates[1]["entropy"] < updates[2]["entropy"]


def test_the_critic_learns_the_return(episodes):
    rl = trainer(algo__estimator="ppo")
    updates = [
        rl.update(rl.make_experience(episodes, torch.ones(6)), torch.arange(6)) for _ in range(8)
    ]
    assert updates[0]["value_loss"] == pytest.approx(0.5)
    assert updates[-1]["value_loss"] < 0.25


def test_accumulation_changes_nothing_with_every_term_switched_on(episodes):
    keys = {"algo__estimator": "gae", "algo__kl_coef": 0.1, "algo__entropy_coef": 0.1}
    whole, split = (
        gradient(
            disturbed(trainer(**keys, optim__micro_batch_tokens=n)), episodes, torch.arange(6.0)
        )
        for n in (4096, 1)
    )
    assert (whole - split).norm() < 1e-3 * whole.norm()


def test_rlhf_pays_the_reward_model_and_only_logs_the_judge(tmp_path):
    keys = {"steps": 1, "eval.limit": 4, "rollout.prompts": 2}
    run = train("rlhf-ppo", keys, out=tmp_path)
    played = run.rollouts("train", 1)
    chats = [episode["seats"]["assistant"]["messages"] for episode in played]
    scores = load_reward_model("tiny-reward").score(chats).tolist()
    assert [episode["reward"] for episode in played] == pytest.approx(scores, abs=1e-4)
    truths = [story_quality(prompt["content"], reply["content"]) for prompt, reply in chats]
    assert [episode["scores"]["judge"] for episode in played] == truths
    assert run.summary["metric"] == "win_rate"


def test_an_environment_with_seats_and_turns_trains(tmp_path):
    (tmp_path / "relay.py").write_text(TWO_SEATS, encoding="utf-8")
    keys = {"env": str(tmp_path / "relay.py"), "steps": 1, "eval.limit": 2, "rollout.prompts": 2}
    keys |= {"rollout.max_new_tokens": 8, "rollout.temperature": 1.3, "algo.epochs": 2}
    run = train("rlvr", keys, out=tmp_path / "run")
    (row,) = run.metrics
    assert run.summary["metric"] == "reward"
    assert row["grad_norm"] > 0
    assert row["sampler_gap"] < 1e-4
    roles = [m["role"] for m in run.rollouts("train", 1)[0]["seats"]["a"]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant"]
