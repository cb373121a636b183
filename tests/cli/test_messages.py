import re

import pytest

from agentrl_lab.envs import Turn
from agentrl_lab.runs.doctor import diagnose
from tests.practice import run_with
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
    write,
)

pytestmark = pytest.mark.usefixtures("no_charts")


def test_messages_name_the_cause_and_pass_no_escape_code_on(cli):
    assert re.search("No such file: .*nouser", cli("data", "~nouser/x.csv")[1])
    rows = [{"question": "Q", "answer": 1, "\x1b[2Jnote": 2}]
    for name in write("a.jsonl", rows), write("b.jsonl", [{"\x1b[2Jnote": 2}]):
        output = cli("data", name)[1]
        assert "note" in output and "\x1b" not in output


def test_the_doctor_advises_only_settings_that_the_run_reads():
    scores = {"tool_calls": 0.0, "tool_errors": 0.0}
    run = run_with("run", {"env": env_that(lambda task: Turn(scores=scores)), "steps": 12})
    findings = diagnose(run)
    assert findings and "tools.use" not in str(findings)
