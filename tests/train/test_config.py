import pytest
import yaml

from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import TINY
from agentrl_lab.train.resolve import RECIPES, load_config, parse_overrides


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resolved_config_loads_back_the_same(recipe, tmp_path):
    config = load_config(recipe)
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config.model_dump()), encoding="utf-8")
    assert load_config(tmp_path / "c.yaml") == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_later_layers_win(tmp_path, encoding):
    text = "recipe: rlvr\r\nsteps: 7\r\nseed: 1\r\noptim:\r\n  lr: 3e-4\r\nsystem_prompt: 你好"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    config = load_config(tmp_path / "c.yaml", {"seed": "2"})
    assert (config.steps, config.seed, config.optim.lr, config.system_prompt) == (
        7,
        2,
        3e-4,
        "你好",
    )
    assert config.rollout == load_config("rlvr").rollout


def test_the_tiny_settings_follow_the_model():
    assert load_config("rlvr", {"model": str(TINY)}).optim == load_config("rlvr").optim
    assert load_config("rlvr", {"model": "someone/large"}).optim.lr == 1e-6


def test_a_users_file_has_a_tiny_section_too(tmp_path):
    text = "recipe: rlvr\nsteps: 7\ntiny:\n  steps: 3\n  optim:\n    lr: 0.01\n"
    (file := tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    small, real = (load_config(file, {"model": name}) for name in ("tiny", "someone/large"))
    assert (small.steps, small.optim.lr, real.steps, real.optim.lr) == (3, 0.01, 7, 1e-6)
    assert load_config(file, {"steps": 9}).steps == 9


def test_null_clears_a_text():
    assert load_config("svamp", parse_overrides(["optim.freeze=null"])).optim.freeze == ""


def test_values_stay_as_typed():
    words = ["system_prompt=Answer: x=007 # no", "data.columns.query=Body", "data.eval=null"]
    config = load_config("rlvr", parse_overrides(words))
    assert config.system_prompt == "Answer: x=007 # no"
    assert (config.data.columns, config.data.eval) == ({"query": "Body"}, None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rlvr rollout.sample=4", "Did you mean 'rollout.samples'?"),
        ("rlvr lr=1", "Did you mean 'optim.lr'?"),
        ("rlvr steps=0", "steps=0: Input should be greater than or equal to 1"),
        ("rlvr optim.lr=nan", "finite"),
        ("rlvr rollout.samples=1", "at least 2"),
        ("rlvr steps", "Write key=value"),
        ("rlvr reward=anwser", "Did you mean 'answer'?"),
        ("rlvr reward=missing.py", "No such file"),
        ("rlvr data.train=missing.jsonl", "missing.jsonl"),
        ("rlvr model=./missing", "No such model folder"),
        ("rlvr model=runs/typo", "No such model folder"),
        ("rlvr device=abacus", "device=abacus"),
        ("rlvr rollout.max_new_tokens=5000", "no room for a prompt"),
        ("rlvr algo.estimator=sarsa", "'gae', 'reinforce'"),
        ("rlvr algo.gamma=0.9", "gamma must be 1"),
        ("rlvr algo.kl_target=3", "kl_coef above 0"),
        ("rlvr model=tiny-reward", "cannot write"),
        ("rlhf-ppo reward=tiny-sft", "not a reward model"),
        ("sft data.train=sums", "has no sft rows. Try: "),
        ("sft max_length=3", "Every training row is longer than 3 tokens"),
        ("dpo algo.loss=ipo algo.label_smoothing=0.1", "loss=dpo only"),
        ("cartpole-ppo model=tiny", "no setting 'model'"),
        ("cartpole-ppo env=Pendulum-v1", "Discrete"),
        ("rlv", "Did you mean 'rlvr'?"),
        ("missing.yaml", "No such file"),
    ],
)
def test_a_mistake_exits_2_and_leaves_no_folder(cli, tmp_path, words, message):
    code, output = cli("train", *words.split(), "--out", tmp_path / "run")
    assert code == 2
    assert message in output
    assert not (tmp_path / "run").exists()


def laughs(shape):
    """Each line holds aliases to the one before."""
    lines = (f"a{n + 1}: &a{n + 1} {shape.format(f'*a{n}')}\n" for n in range(2000))
    return "a0: &a0 {ha: ha}\n" + "".join(lines)


def test_ordinary_aliases_and_a_long_prompt_are_within_the_limits(tmp_path):
    text = f"recipe: rlvr\nsteps: &n 7\neval: {{every: *n}}\nsystem_prompt: {'x' * 200_000}"
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    assert load_config(tmp_path / "c.yaml").eval.every == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold settings"),
        ("steps: 3", "needs `recipe`"),
        ("recipe: rlvr\n\tsteps: 3", "line 2"),
        ("recipe: rlvr\noptim: {lr: 1}\noptim: {schedule: linear}", "line 3 repeats 'optim'"),
        ("recipe: !!python/object/apply:print [hello]", "not valid YAML"),
        ("recipe: rlvr\nsystem_prompt: 2024-13-01", "not valid YAML"),
        ("recipe: &again {recipe: *again}", "too large"),
        (laughs("[{0}, {0}, {0}]"), "too large"),
        (laughs("{{<<: [{0}, {0}, {0}]}}"), "too large"),
        (laughs("{{deeper: {0}}}"), "too large"),
        ("steps: " + "[" * 100_000, "nested more than 20 levels"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "c.yaml")
