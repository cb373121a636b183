"""Against the real packages, which may contact outside addresses: run with loopback alone."""

import runpy
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from agentrl_lab.data import Task, read_rows
from agentrl_lab.envs import EnvSettings, Reply
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import Attempt
from agentrl_lab.rewards.gym import reasoning_gym
from agentrl_lab.tools import ToolCall
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.train import train
from agentrl_lab.utils.event_loop import wait_for_all
from tests.rewards.test_adapters import SHORT, short_run

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "ecosystem"
OPENENV = ROOT / ".agentrl" / "openenv" / "bin" / "python"
pytestmark = [pytest.mark.ecosystem, pytest.mark.usefixtures("no_charts")]


def test_trl_itself_accepts_the_examples_and_we_accept_its_rewards(tmp_path):
    from datasets import Dataset
    from transformers import AutoTokenizer
    from trl import GRPOConfig, GRPOTrainer
    from trl.chat_template_utils import qwen3_chat_template
    from trl.rewards import accuracy_reward

    from agentrl_lab.lm.loading import TINY

    rows = [
        {"prompt": [{"role": "user", "content": f"What is {n}+2+3+4?"}], "solution": str(n + 9)}
        for n in range(1, 10)
    ]
    tokenizer = AutoTokenizer.from_pretrained(TINY)
    tokenizer.chat_template = qwen3_chat_template
    sizes = {"per_device_train_batch_size": 2, "num_generations": 2, "max_completion_length": 8}
    trainer = GRPOTrainer(
        str(TINY),
        runpy.run_path(EXAMPLES / "trl_reward.py")["accuracy_reward"],
        GRPOConfig(tmp_path / "trl", max_steps=1, use_cpu=True, report_to=[], **sizes),
        Dataset.from_list([row | {"answer": row["solution"]} for row in rows]),
        processing_class=tokenizer,
        environment_factory=runpy.run_path(EXAMPLES / "trl_environment.py")["Desk"],
    )
    assert trainer.train().global_step == 1
    run = short_run(tmp_path, "rlvr", {"reward": accuracy_reward, "data.train": rows})
    assert all(0 <= row["reward"] <= 1 for row in run.metrics)


def test_an_mcp_server(tmp_path):
    name = "mcp:" + shlex.join([sys.executable, str(EXAMPLES / "mcp_server.py")])
    theirs = short_run(tmp_path, "calculator", {"tools.use": name})
    ours = short_run(tmp_path, "calculator", {}, "ours")
    assert theirs.curve("reward") == ours.curve("reward") and theirs.metrics[0]["grad_norm"] > 0
    calls = [ToolCall("calculator", {"expression": "6*7"}), ToolCall("calculator", {"self": 1})]
    ((good, bad),) = wait_for_all([Toolbox.load(ToolSettings(use=name)).run(calls)])
    assert (good.text, good.failure, bad.failure) == ("42", None, "failed")


@pytest.mark.parametrize("target", ["no-such-program", "", f"{sys.executable} -c pass"])
def test_an_mcp_server_that_does_not_start(target):
    with pytest.raises(UserError, match="Cannot reach mcp:"):
        Toolbox.load(ToolSettings(use=f"mcp:{target}"))


@contextmanager
def openenv_server(script, sessions):
    if not OPENENV.exists():
        pytest.fail("Install requirements/openenv.txt into .agentrl/openenv, as .ci/run does.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([OPENENV, script, str(port), str(sessions)]) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


def test_an_openenv_server_with_few_sessions_that_then_dies(tmp_path):
    with openenv_server(EXAMPLES / "openenv_server.py", sessions=5) as (address, process):
        keys = {"env": address, "env_args.action": "reply", "data.train": "seeds", "steps": 3}

        def kill_after_two(step, metrics):
            if step == 2:
                process.kill()
                process.wait()

        with pytest.raises(UserError, match="dropped all"):  # the final evaluation has no server
            train("rlvr", SHORT | keys, out=tmp_path / "run", callbacks=[kill_after_two])
    from agentrl_lab.runs import Run

    run = Run.open(tmp_path / "run")
    assert [row.get("dropped", 0) for row in run.metrics] == [0, 0, 1]
    assert min(run.curve("grad_norm")[1]) > 0 and 0 < run.metrics[0]["reward"] < 1


def play(env, *texts):
    turns = wait_for_all([env.reset()])
    for text in texts:
        turns += wait_for_all([env.step({"assistant": Reply(text, 1)})])
    wait_for_all([env.close()])
    return turns


def test_openenv_actions_as_json():
    with openenv_server(EXAMPLES / "openenv_server.py", sessions=1) as (address, _):
        env = EnvSettings(env=address).build_envs()(Task("3", ""))
        first, prose, unfit, last = play(env, "Hm.", '{"guess": 1}', 'So: {"reply": "1"}')
    assert first.ask["assistant"][0]["content"].startswith("What is")
    assert "JSON" in str(prose.ask) and "schema" in str(unfit.ask)
    assert not (last.ask or last.dropped)


def test_openenv_actions_as_tool_calls():
    with openenv_server(Path(__file__).with_name("tool_server.py"), sessions=1) as (address, _):
        env = EnvSettings(env=address, env_args={"action": "tools"}).build_envs()(Task("Hi", ""))
        first, called, last = play(env, str(ToolCall("shout", {"text": "hi"})), "Done.")
    assert [schema["function"]["name"] for schema in first.tools] == ["shout"]
    assert called.ask == {"assistant": [{"role": "tool", "content": "HI"}]} and not last.ask


def test_reasoning_gym(tmp_path):
    source = "reasoning-gym:chain_sum?size=60&min_terms=4&max_terms=4&max_digits=1"
    task, *others = read_rows(source, "prompts")
    replies = f"### ANSWER: {task.ground_truth} ###", task.ground_truth, "no"
    attempts = [Attempt(task, [{"role": "assistant", "content": reply}]) for reply in replies]
    assert len(others) == 59 and [*map(reasoning_gym, attempts)] == [1, 1, 0]
    thought = f"<think>Perhaps 0.</think>\n<answer>\n{task.ground_truth}\n</answer>"
    assert reasoning_gym(Attempt(task, [{"role": "assistant", "content": thought}])) == 1
    keys = {"data.train": source, "reward": "reasoning_gym+0.1*format-0.01*length"}
    assert short_run(tmp_path, "rlvr", keys).metrics[0]["grad_norm"] > 0
    for wrong in ("reasoning-gym:no_such", "reasoning-gym:chain_sum?colour=red"):
        with pytest.raises(UserError, match=wrong[-7:-4]):
            read_rows(wrong, "prompts")


SCORERS_THAT_EVALUATE = """countdown n_queens spiral_matrix puzzle24 binary_matrix string_insertion
simple_integration intermediate_integration polynomial_multiplication bitwise_arithmetic""".split()


@pytest.mark.parametrize("name", SCORERS_THAT_EVALUATE)
def test_reasoning_gym_never_runs_a_reply(name, tmp_path):
    def score(task, reply):
        return reasoning_gym(Attempt(task, [{"role": "assistant", "content": reply}]))

    tasks, mark = read_rows(f"reasoning-gym:{name}?size=5", "prompts"), tmp_path / "ran"
    program = f"open({str(mark)!r}, 'w')"
    for reply in program, f"[{program}]", f"sin({program!r})", f"Symbol('x').diff({program!r})":
        assert score(tasks[0], reply) < 0.1
    assert not mark.exists()
    assert [score(task, task.row["answer"]) for task in tasks] == [1] * 5


def test_textarena(tmp_path):
    env = EnvSettings(env="textarena:TicTacToe-v0").build_envs()(Task("1", ""))
    turn = env.reset()
    for cell in "03142":
        turn = env.step({next(iter(turn.ask)): Reply(f"[{cell}]", 1)})
    assert (turn.ask, turn.seat_rewards) == ({}, {"player0": 1, "player1": -1})
    keys = {"env": "textarena:TicTacToe-v0", "data.train": "seeds", "rollout.max_new_tokens": 4}
    keys |= {"rollout.samples": 2, "rollout.prompts": 1, "algo.estimator": "reinforce"}
    keys |= {"algo.entropy_coef": 0.01}  # this model makes no legal move, so all games end alike
    row = short_run(tmp_path, "rlvr", keys).metrics[0]
    assert row["seat_reward/player0"] == -1 and row["grad_norm"] > 0


MCP_SERVER = """
import os, pathlib, sys
from mcp.server import MCPServer
from mcp.types import EmbeddedResource, TextResourceContents

if pathlib.Path(sys.argv[1]).exists():
    sys.exit("broken")
server = MCPServer("test")

@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")

@server.tool(structured_output=False)
def document() -> EmbeddedResource:
    return EmbeddedResource(resource=TextResourceContents(uri="file:///a", text="Its text."))

@server.tool()
def die() -> str:
    os._exit(1)

server.run()
"""


def test_an_mcp_server_gets_the_named_variables_and_is_restarted(tmp_path, monkeypatch):
    (script := tmp_path / "server.py").write_text(MCP_SERVER, encoding="utf-8")
    monkeypatch.setenv("ITS_KEY", "given")
    monkeypatch.setenv("OTHER_KEY", "secret")
    name = "mcp:" + shlex.join([sys.executable, str(script), str(tmp_path / "broken")])
    toolbox = Toolbox.load(ToolSettings(use=name, variables="ITS_KEY", timeout=60))

    def result(tool, **arguments):
        return wait_for_all([toolbox.run([ToolCall(tool, arguments)])])[0][0].text

    assert [result("variable", name=key) for key in ("ITS_KEY", "OTHER_KEY")] == ["given", "unset"]
    assert result("die").startswith("Error") and result("document") == "Its text."
    (tmp_path / "broken").touch()
    with pytest.raises(UserError, match="Cannot reach mcp:"):
        result("die")


def test_openenv_questions_in_metadata_large_observations_and_illegal_actions(tmp_path):
    code = (EXAMPLES / "openenv_server.py").read_text(encoding="utf-8")
    code = code.replace(
        "return Question(text=", "return Question(metadata=dict(answer=7, question="
    )
    code = code.replace('}?")', '}?"))').replace(
        "        return Question(done",
        "        if int(action.reply) == 0:\n"
        "            return Question(text='x' * 2**21)\n"
        "        return Question(done",
    )
    (script := tmp_path / "server.py").write_text(code, encoding="utf-8")
    with openenv_server(script, sessions=1) as (address, _):
        make_env = EnvSettings(env=address, env_args={"action": "reply"}).build_envs()
        turns = play(make_env(Task("3", "")), "ten", "0")
    first, illegal, large = (turn.ask["assistant"][0]["content"] for turn in turns)
    assert first.startswith("What is") and "invalid literal" in illegal and len(large) == 2**21
