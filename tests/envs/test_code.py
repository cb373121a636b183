import pytest

from agentrl_lab.data import Task
from agentrl_lab.envs import EnvSettings
from tests.agent_recipes import play

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.mark.parametrize(("paid_on", "for_cheating"), [("hidden", 0), ("visible", 1)])
def test_code_is_paid_on_the_tests_that_are_named(paid_on, for_cheating):
    tests = {"visible_tests": ["f(1) == 2"], "hidden_tests": ["f(17) == 34"]}
    make_env = EnvSettings(env="code", code={"paid_on": paid_on}).build_envs()
    task = Task("Double it.", "", info=tests)
    first, failed, mended = play(
        make_env(task), "def f(x): return x", "```\nf = lambda x: 2 * x\n```"
    )
    assert "34" not in str([first.ask, failed.ask]) and "f(1) gave 1, not 2" in str(failed.ask)
    assert (mended.reward, mended.scores["mended_rate"]) == (0.9, True)
    _, cheated = play(make_env(task), "def f(x): return 2")
    assert (cheated.reward, cheated.scores["overfit_rate"]) == (for_cheating, True)
