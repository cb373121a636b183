import pytest

from agentrl_lab.envs import Turn
from agentrl_lab.errors import UserError
from tests.practice import run_with
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (lambda task: None, "make_env returned None"),
        (env_that(Turn, lambda: Turn([{"role": "user", "content": "Go"}])), "`ask`, which must"),
        (env_that(Turn, lambda: Turn({"a": [{"content": "Go"}]})), "a role and a content"),
        (env_that(lambda task: Turn(log=[{"text": "", "seen_by": {"a"}}])), "`log` that cannot"),
    ],
)
def test_an_environments_mistake_is_named(env, cause):
    with pytest.raises(UserError, match=cause):
        run_with("run", {"env": env})
