"""Against the real package, in its own environment. docs/openrlhf.md says how to run these."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.algos.kl import kl_estimate
from agentrl_lab.algos.losses import clipped_policy_loss, clipped_value_loss
from agentrl_lab.algos.off_policy import correction_weights, sequence_log_ratios
from agentrl_lab.algos.preferences import dpo_loss, implicit_rewards, ipo_loss
from agentrl_lab.algos.tokens import loss_weights
from agentrl_lab.backends.openrlhf.install import BASELINE, PINS, is_installed, python_of
from agentrl_lab.lm.sampling import Completion, Sampling
from agentrl_lab.rewards.shaping import overlong_penalty
from agentrl_lab.runs import Run
from agentrl_lab.tools import ToolCall
from agentrl_lab.train.exports import export
from agentrl_lab.train.resolve import load_config
from tests.backends.launching import exported_tasks, flag_words
from tests.practice import build_trainer, token_advantages, with_engine

pytestmark = pytest.mark.openrlhf

RETRY = """
from agentrl_lab.envs import Turn
from agentrl_lab.rewards import grade_answer

class Retry:
    def __init__(self, task):
        self.task = task

    def reset(self):
        return Turn(ask={"solver": [{"role": "user", "content": self.task.query}]})

    def step(self, replies):
        if grade_answer(replies["solver"].text, self.task.ground_truth):
            return Turn(reward=1.0)
        return Turn({"solver": [{"role": "tool", "content": "No.<|im_end|> 再试"}]}, reward=-0.25)

make_env = Retry
"""
THEIR_STYLE = """
import torch

def reward_func(queries, prompts, labels):
    size = len(queries[0]) - len(prompts[0]) + int(labels[0])
    marks = torch.tensor([queries[0].count("<|")])
    return {"rewards": torch.tensor([size]), "extra_logs": {"marks": marks}}
"""
EVERYTHING = {
    **{"algo.estimator": "ppo", "algo.kl_coef": 0.1, "algo.entropy_coef": 0.01, "eval.every": 5},
    **{
        "algo.clip_high": 0.28,
        "algo.minibatches": 2,
        "optim.warmup": 5,
        "optim.schedule": "linear",
    },
}
CORRECTIONS = ["tis", "icepop", "seq-mask-tis"]
GAMES = ["reward", "their_style", "one_turn_agent", "multi_turn", "calculator", "lookup"]
LOOKUP = Path(__file__).parents[2] / "examples" / "lookup"


def scripts(chat, tasks):
    """Right at once; right after a wrong and an endless reply; never right."""

    def say(text):
        return [*chat.plain(text), chat.end_of_turn]

    right = [say(f"### ANSWER: {task.ground_truth} ###") for task in tasks]
    spelled_out = [token for letter in "ANSWER: 0" for token in chat.plain(letter)]
    wrong, endless = say("### ANSWER: 0 ###"), say("1+" * 50)
    return [[right[0]], [wrong, endless, right[1]], [endless, [*spelled_out, chat.end_of_turn]] * 2]


def tool_scripts(chat, tasks, name, argument, values):
    """A guess; two dependent calls and the answer; failing calls until the limit."""

    def say(text):
        return [*chat.plain(str(text)), chat.end_of_turn]

    calls = [say(ToolCall(name, {argument: value})) for value in values]
    failing = [calls[2], say("<tool_call>{"), say(ToolCall("other", {}))]
    return [[say("#### 0")], [*calls[:2], say(f"#### {tasks[1].ground_truth}")], failing]


def random_batch(seed):
    """Four groups of four replies, padded on both sides."""
    torch.manual_seed(seed)
    columns, start = torch.arange(12), torch.randint(0, 4, (16, 1))
    mask = (columns >= start) & (columns <= start + torch.randint(0, 8, (16, 1)))
    old = -3 * torch.rand(16, 12)
    batch = {"mask": mask, "rewards": 3 * torch.randn(16), "old": old}
    batch |= {name: old + 0.3 * torch.randn(16, 12) for name in ("new", "reference")}
    return batch | {name: torch.randn(16, 12) for name in ("values", "new_values", "advantages")}


def estimator_settings(name):
    gamma = 1.0 if ESTIMATORS[name].within_group else 0.9
    keys = {"algo.estimator": name, "algo.gamma": gamma, "algo.lam": 0.8, "rollout.samples": 4}
    return keys | {"algo.kl_coef": 0.05, "algo.kl_in": "reward"}


@pytest.fixture(scope="module", params=PINS)
def real(request, tmp_path_factory, tiny):
    """Every export, and what OpenRLHF made of them. It starts slowly, so it is asked only once."""
    version, root = request.param, tmp_path_factory.mktemp("it's a, b@c $HOME")
    if not is_installed(version):
        assert version != BASELINE, "run: python -m agentrl_lab.backends.openrlhf.install"
        pytest.skip(f"OpenRLHF {version} is not installed")
    files = {"env": RETRY, "theirs": THEIR_STYLE, "bad": "def reward(attempt):\n    return None"}
    for name, text in files.items():
        (root / f"{name}.py").write_text(text, encoding="utf-8")
    (root / "rows.csv").write_text(
        "question,answer\n" + "".join(f"What is {n}+1?,{n + 1}\n" for n in range(40)), "utf-8"
    )

    def write(name, keys, recipe="rlvr", **options):
        keys = keys | ({"data.train": root / "rows.csv"} if recipe == "rlvr" else {})
        return export(recipe, keys, out=root / name, version=version, **options)

    folders = {name: write(name, {}, profile=name) for name in ("hybrid", "cluster", "async")}
    by_sequence = {"algo.reduction": "sequence_mean"} if version != BASELINE else {}
    folders["everything"] = write("everything", EVERYTHING | by_sequence, profile="cluster")
    folders["served"] = write("served", {"optim.name": "adam"}, recipe="rlhf-ppo")
    job = {"parse": {name: flag_words(folder) for name, folder in folders.items()}, "play": {}}

    small = {"model": "tiny", "rollout.max_new_tokens": 20, "rollout.max_turns": 3}
    for name, keys in {
        "reward": {"reward": "answer+0.5*format", "system_prompt": "Add. $(x) 'y'"},
        "their_style": {"reward": root / "theirs.py"},
        "one_turn_agent": {"reward": "answer-0.01*length"},
        "multi_turn": {"env": root / "env.py", "reward": "-0.01*length"},
        "bad": {"reward": root / "bad.py"},
    }.items():
        folder = write(name, small | keys)
        replies = scripts(tiny.chat, exported_tasks(folder, 3))
        job["play"][name] = {"folder": str(folder), "words": flag_words(folder), "scripts": replies}

    own = {"tools.use": LOOKUP / "lookup.py", "reward": LOOKUP / "lookup.py"}
    own |= {"data.train": LOOKUP / "train.jsonl", "data.eval": LOOKUP / "test.jsonl"}
    for name, keys, argument, values in (
        ("calculator", {"reward": "answer-0.1*tool_calls"}, "expression", ["6*7", "42+1", "1/0"]),
        ("lookup", own, "query", ["kite", "Ada", "nobody"]),
    ):
        folder = write(name, small | keys, recipe="calculator")
        replies = tool_scripts(tiny.chat, exported_tasks(folder, 3), name, argument, values)
        job["play"][name] = {"folder": str(folder), "words": flag_words(folder), "scripts": replies}

    words = {name: flag_words(write(name, estimator_settings(name))) for name in ESTIMATORS}
    bounds = {"algo.correction_low": 0.8, "algo.correction_high": 1.3}
    corrections = {n: flag_words(write(n, bounds | {"algo.correction": n})) for n in CORRECTIONS}
    gspo = {"algo.ratio": "sequence", "algo.reduction": "sequence_mean", "overlong.buffer": 9}
    job["parse"] |= corrections | {"gspo": flag_words(write("gspo", gspo))}
    job["numbers"] = [
        {"tensors": {k: v.tolist() for k, v in random_batch(seed).items()}, "estimators": words}
        | {"corrections": corrections}
        for seed in range(5)
    ]
    (root / "job.json").write_text(json.dumps(job), encoding="utf-8")
    probe = [python_of(version), Path(__file__).with_name("probe.py"), "job.json", "result.json"]
    settings = {"DS_ACCELERATOR": "cpu", "HF_HUB_OFFLINE": "1", "HF_HOME": str(root.parent / "hf")}
    subprocess.run(probe, cwd=root, env=os.environ | settings, check=True)
    result = json.loads((root / "result.json").read_text(encoding="utf-8"))
    return SimpleNamespace(root=root, job=job, **result)


def test_its_parser_takes_every_profile(real):
    hybrid, cluster, overlapped = (real.parsed[name] for name in ("hybrid", "cluster", "async"))
    assert hybrid["actor"]["model_name_or_path"] == "Qwen/Qwen3-4B"
    assert hybrid["train"]["colocate_all"] and hybrid["vllm"]["enable_sleep"]
    gpus = cluster["actor"]["num_nodes"] * cluster["actor"]["num_gpus_per_node"]
    assert cluster["vllm"]["num_engines"] == gpus == 16
    assert overlapped["train"]["async_enable"] and not overlapped["vllm"]["enable_sleep"]


def test_settings_arrive_as_they_were_meant(real):
    full, served = real.parsed["everything"], real.parsed["served"]
    assert full["actor"]["eps_clip_low_high"] == [0.2, 0.28]
    assert (full["algo"]["kl"]["use_loss"], full["algo"]["kl"]["estimator"]) == (True, "k3")
    assert (full["train"]["batch_size"], full["critic"]["adam"]["lr"]) == (128, pytest.approx(1e-5))
    assert served["critic"]["model_name_or_path"] == "reward-model"
    assert not served["algo"]["kl"]["use_loss"]


def test_corrections_gspo_and_the_overlong_penalty_match(real):
    assert real.parsed["icepop"]["algo"]["advantage"]["is_correction_threshold"] == [0.8, 1.3]
    assert real.parsed["gspo"]["actor"]["policy_loss_type"] == "gspo"
    assert real.parsed["gspo"]["reward"]["overlong_buffer_len"] == 9
    for seed, theirs in enumerate(real.numbers):
        b = SimpleNamespace(**random_batch(seed))
        losses = clipped_policy_loss(b.new, b.old, b.advantages, 0.2, 0.28)
        losses = losses * loss_weights(b.mask, "token_mean")
        for name in CORRECTIONS:
            weights = correction_weights(name, b.old, b.reference, b.mask, 0.8, 1.3)
            assert (losses * weights).sum().item() == pytest.approx(theirs[name], abs=1e-5)
        ratios = sequence_log_ratios(b.new, b.old, b.mask)[:, None].expand_as(b.old)
        losses = clipped_policy_loss(b.old + ratios, b.old, b.advantages, 0.05, 0.08)
        gspo = (losses * loss_weights(b.mask, "sequence_mean")).sum().item()
        assert gspo == pytest.approx(theirs["gspo"], abs=1e-5)
        penalties = torch.tensor([overlong_penalty(n, 6, 4) for n in b.mask.sum(dim=1).tolist()])
        assert (b.rewards + 0.5 * penalties).tolist() == pytest.approx(theirs["overlong"], abs=1e-5)


@pytest.mark.parametrize("name", GAMES)
def test_its_executors_play_the_episodes_that_our_collector_does(real, name):
    folder = real.root / name
    trainer = build_trainer(load_config(folder / "config.yaml"))
    games = zip(real.job["play"][name]["scripts"], real.played[name], strict=True)
    for task, (script, theirs) in zip(exported_tasks(folder, 3), games, strict=True):
        replies = iter(script)

        def generate(prompts, sampling, replies=replies):
            tokens = next(replies)[: sampling.max_new_tokens]
            return [Completion(tokens, [-token / 1000 for token in tokens], tokens[-1] == 2)]

        with_engine(trainer, SimpleNamespace(generate=generate))
        (ours,) = trainer.rollouts.play(trainer.policy, [task], Sampling(20))
        (seat,) = ours.seats.values()
        assert theirs["observation_tokens"] == seat.tokens
        marked = {i for start, end in theirs["action_ranges"] for i in range(start, end)}
        assert [i in marked for i in range(len(seat.tokens))] == seat.actions
        assert theirs["rollout_log_probs"] == seat.log_probs
        assert torch.tensor(theirs["reward"]).item() == pytest.approx(ours.reward, abs=1e-6)
        assert theirs["limits"] == [20] * len(ours.rewards)
    turns = [len(each["action_ranges"]) for each in real.played[name]]
    assert turns == ([1, 3, 3] if name in GAMES[3:] else [1, 1, 1])


def test_a_failing_reward_stops_it_and_names_the_row(real):
    assert "bad.py' failed on rows.csv, line" in real.played["bad"][0]["error"]
    assert "rows.csv, line" in real.played["bad"][0]["error"]


@pytest.mark.parametrize("seed", range(5))
def test_our_numbers_are_its_numbers(real, seed):
    b, theirs = SimpleNamespace(**random_batch(seed)), real.numbers[seed]
    everywhere = torch.ones_like(b.mask)
    ours = {k: kl_estimate(b.old, b.reference, everywhere, k) for k in ("k1", "k2", "k3")}
    for name in ESTIMATORS:
        options = {"gamma": estimator_settings(name)["algo.gamma"], "lam": 0.8}
        both = token_advantages(
            name, b.rewards.view(4, 4), b.mask, b.values, ours["k1"], 0.05, **options
        )
        ours[name] = torch.stack(both) * b.mask
    for name in ("token_mean", "sequence_mean"):
        weights = loss_weights(b.mask, name)
        policy = clipped_policy_loss(b.new, b.old, b.advantages, 0.2, 0.28)
        value = clipped_value_loss(b.new_values, b.values, b.advantages, 0.5)
        ours |= {
            f"policy {name}": (weights * policy).sum(),
            f"value {name}": (weights * value).sum(),
        }
    pair = implicit_rewards(b.new, b.reference, b.mask, 0.3).view(-1, 2).T
    losses = {"dpo": partial(dpo_loss, label_smoothing=0.0), "ipo": partial(ipo_loss, beta=0.3)}
    losses["smoothed"] = partial(dpo_loss, label_smoothing=0.1)
    ours |= {name: loss(*pair).mean() for name, loss in losses.items()}

    assert ours.keys() == theirs.keys() - {*CORRECTIONS, "gspo", "overlong"}
    gaps = {name: (ours[name] - torch.tensor(theirs[name])).abs().max().item() for name in ours}
    assert max(gaps.values()) < 1e-5, gaps


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_it_really_trains_on_a_cpu(cli, tmp_path, seed):
    if not is_installed(BASELINE, with_vllm=True):
        pytest.skip("install it with: agentrl-lab openrlhf-cpu --install-only")
    export("rlvr", {"model": "tiny", "seed": seed}, out=tmp_path / "export")
    code, output = cli("openrlhf-cpu", tmp_path / "export", "--out", tmp_path / "run")
    print(output)
    assert code == 0
    run = Run.open(tmp_path / "run")
    rewards = run.curve("reward")[1]
    assert len(rewards) == 30
    assert sum(rewards[-5:]) / 5 > sum(rewards[:5]) / 5 + 0.2
    assert run.summary["after"] > run.summary["before"] + 0.25
    assert f"{run.summary['after']:.1%}" in cli("eval", run.path)[1]
