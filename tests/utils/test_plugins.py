import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentrl_lab.train import export
from agentrl_lab.train.resolve import load_config
from tests.envs.test_tool_use import play
from tests.practice import build_trainer
from tests.scratch import (
    in_scratch,  # noqa: F401
    write,
)

pytestmark = pytest.mark.usefixtures("no_charts")


BOTH = '''
from agentrl_lab.tools import tool
from neighbour import BONUS

loads = []

@tool
def note() -> str:
    """Take a note."""
    loads.append(1)
    return "ok"

def reward(attempt):
    return len(loads) + BONUS
'''


def test_a_file_of_tools_and_reward_is_one_module_and_takes_its_neighbour_along():
    Path("own").mkdir()
    write("own/neighbour.py", "BONUS = 10")
    keys = dict.fromkeys(["tools.use", "reward"], write("own/both.py", BOTH))
    call = '<tool_call>{"name": "note", "arguments": {}}</tool_call>'
    assert play(build_trainer(load_config("calculator", keys)), call, "Done").reward == 11

    export("calculator", keys | {"model": "tiny"}, out="exported")
    shutil.rmtree("own")
    (copy,) = Path("exported").rglob("both.py")
    assert subprocess.run([sys.executable, copy], check=False).returncode == 0
