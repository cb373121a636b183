"""The claims of docs/results.md, checked on the experiments that make its tables."""

import pytest

from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.runs.statistics import differ
from benchmarks.results import agents, basics, controls, games, scaling

pytestmark = pytest.mark.slow
HEALTHY = "cartpole-ppo cartpole-reinforce sft reward-model rlhf-ppo dpo rlvr calculator capstone"


def least_gain(row):
    return min(b - a for a, b in zip(row["Before"].values, row["After"].values, strict=True))


@pytest.mark.parametrize("recipe", HEALTHY.split())
def test_the_doctor_is_quiet_on_a_healthy_recipe(study, recipe):
    assert [diagnose(run) for run in study.train(recipe).runs] == [[], [], []]


def test_control(study):
    ppo, reinforce, *acrobot = (
        sorted(row["After"].values) for row in basics.control(study).values()
    )
    assert ppo[0] >= 475 and reinforce[1] >= 475
    assert all(returns[1] > -150 for returns in acrobot)


def test_learning(study):
    for row in basics.learning(study).values():
        assert min(row["After"].values) >= 0.85 and least_gain(row) >= 0.25


def test_preferences(study):
    start, rlhf, hacked, dpo, plain_dpo = basics.preferences(study).values()
    assert min(rlhf["Win rate"].values + dpo["Win rate"].values) >= 0.7
    assert min(hacked["Reward model's score"].values) > start["Reward model's score"].mean + 2
    assert max(hacked["Judge's score"].values) < start["Judge's score"].mean - 1
    assert min(plain_dpo["Pairs ranked as labelled"].values) > 0.8
    assert max(plain_dpo["Win rate"].values) < 0.7


def test_every_estimator_learns_and_none_leads(study):
    rows = basics.estimators(study).values()
    assert all(min(row["`rlvr`"].values) > 0.85 for row in rows)
    worst, *_, best = sorted((row["`cipher steps=50`"] for row in rows), key=lambda it: it.mean)
    assert worst.mean > 0.7 and not differ(worst.values, best.values, pairs=15)


def test_only_a_group_cancels_what_depends_on_the_prompt_alone(study):
    by_batch, by_group = basics.uneven_prompts(study).values()
    assert by_group["After"].mean > by_batch["After"].mean + 0.1


def test_a_sloppy_verifier_is_hacked_and_a_strict_one_is_not(study):
    sloppy, strict = basics.verifiers(study).values()
    for row in sloppy, strict:
        assert row["Reward, last five"].mean > row["Reward, first five steps"].mean
    assert max(sloppy["Held-out accuracy"].values) < 0.45
    assert min(strict["Held-out accuracy"].values) > 0.85


def test_every_build_reaches_its_goal(study):
    rows = basics.builds(study).items()
    assert [name for name, row in rows if min(row["Reached"].values) < row["Goal"].mean] == []


def test_tools(study):
    calculator, taken_away, never_given, lookup = agents.tools(study).values()
    assert calculator["Before"].mean <= 0.5 and min(calculator["After"].values) >= 0.9
    assert max(taken_away["After"].values + never_given["After"].values) < 0.3
    assert least_gain(lookup) >= 0.3


def test_rl_beats_both_controls_only_with_a_faulty_tool(study):
    free, costly, faulty = controls.tool_controls(study).values()
    assert min(free["Logit bias"].values + free["Rejection sampling"].values) >= 0.95
    assert costly["Rejection sampling"].mean >= costly["RL"].mean - 0.05
    assert costly["RL"].mean >= costly["Logit bias"].mean + 0.05
    rivals = [value for name, cell in faulty.items() if name != "RL" for value in cell.values]
    assert min(faulty["RL"].values) >= max(rivals) + 0.03


@pytest.mark.parametrize(
    "example", ["openai_agent", pytest.param("sdk_agent", marks=pytest.mark.ecosystem)]
)
def test_an_unchanged_agent(study, example):
    (row,) = agents.own_agent(study, example).values()
    assert row["Before"].mean < 0.5 and min(row["After"].values) >= 0.9


def test_nim_by_self_play(study):
    (row,) = games.nim(study).values()
    assert min(row["Best moves"].values) >= 0.95


@pytest.mark.parametrize("side", ["As the wolves", "As the village"])
def test_werewolf(study, side):
    cells = {player: row[side] for player, row in games.werewolf(study).items()}
    assert min(cells["Trained"].values) >= max(0.9, cells["`tiny-werewolf`"].mean + 0.1)
    assert min(cells["Trained, sampled"].values) > cells["`scripted`"].mean


@pytest.mark.parametrize("side", ["wolves", "village"])
def test_the_werewolf_league(study, side):
    table = games.league(study)
    scripted, specialist, league = (row for name, row in table.items() if name.endswith(side))
    assert league["Worst"].mean >= specialist["Worst"].mean + 0.15
    assert league["`sceptic`"].mean >= max(scripted["`sceptic`"].mean, 0.6 * (side == "village"))


def test_every_agent_recipe_ends_above_its_start_and_its_amateurs(study):
    for name, row in agents.recipes(study).items():
        assert row["After"].mean >= row["Start"].mean + 0.2, name
        assert row["After"].mean > row["Amateurs"].mean + 0.1, name


def test_search(study):
    masked, unmasked = agents.search(study).values()
    late = "Sampled, in the last 30 steps"
    assert masked[late].mean > unmasked[late].mean + 0.04
    greedy = study.train("search").after().mean
    assert unmasked["Greedy, held out"].mean == pytest.approx(greedy, abs=0.05)


def test_code(study):
    hidden, visible = agents.code(study).values()
    assert visible["Pass only those"].mean > 0.8 and hidden["Pass only those"].mean < 0.1


def test_step_credit(study):
    gigpo, grpo = agents.credit(study).values()
    assert gigpo["Episodes to 90%"].mean <= 0.7 * grpo["Episodes to 90%"].mean
    assert gigpo["Greedy, at the end"].mean >= 0.8


def test_context(study):
    whole, window = agents.context(study).values()
    assert (whole["Accuracy"].mean, whole["Cut off at the limit"].mean) == (0, 1)
    assert window["Accuracy"].mean < 0.6


def test_judges(study):
    rubric, overall = agents.judges(study).values()
    assert rubric["Cohen's κ"].mean > overall["Cohen's κ"].mean + 0.3
    assert overall["Judge's score after RL"].mean > 0.95
    assert overall["Truly good after RL"].mean < 0.3 and rubric["Truly good after RL"].mean > 0.9


def test_distillation(study):
    grpo, distilled, imitated = agents.distillation(study).values()
    assert distilled["Episodes to 90%"].mean <= grpo["Episodes to 90%"].mean / 3
    assert imitated["After"].mean > 0.9


def test_stale_samples_hurt_and_corrections_recover(study):
    fresh, none, *corrected, _ = (row["After"].mean for row in scaling.staleness(study).values())
    assert corrected[0] > fresh - 0.1  # the default
    assert none < fresh - 0.2 and min(corrected) > none + 0.2


def test_selection(study):
    plain, filtered, balanced = scaling.selection(study).values()
    easy, steps, tokens = plain
    assert plain[easy].mean > max(filtered[easy].mean, balanced[easy].mean)
    assert balanced[steps].mean > plain[steps].mean
    assert not differ(balanced[tokens].values, plain[tokens].values)


def test_the_capstone(study):
    _, warmed, trained, ablated = (
        row["Greedy accuracy"] for row in agents.capstone(study).values()
    )
    assert min(trained.values) >= max(warmed.values + ablated.values) + 0.25


def test_the_demo(tmp_path, cli):
    code, output = cli("demo", "--out", tmp_path)
    assert code == 0
    assert "after (right)" in output
    assert str(tmp_path / "rlvr" / "report.html") in output
