import ast
import copy
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pydantic import Field

from agentrl_lab.data import Task, read_rows
from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.sampling import Completion, Sampling
from agentrl_lab.rewards import grade_answer, register_reward
from agentrl_lab.runs import Run
from agentrl_lab.tasks.word_problems import word_problem_tasks
from agentrl_lab.tools import ToolCall, calculator, tool
from agentrl_lab.tools.formats import PROBE_CALL, learn_format
from agentrl_lab.train import evaluate, train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer, with_engine

TASK = Task("What is 6*7+1?", "43", "row 1")
SMALL = {"steps": 2, "eval.limit": 4, "rollout.prompts": 2, "rollout.samples": 4}


def call(expression):
    return str(ToolCall("calculator", {"expression": expression}))


def trainer(**keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return build_trainer(load_config("calculator", keys))


def play(rl, *replies, task=TASK):
    """One episode in which the model writes these replies."""
    chat, script = rl.policy.chat, iter(replies)

    class Scripted:
        def generate(self, requests, sampling):
            tokens = [*chat.plain(next(script)), chat.end_of_turn]
            return [Completion(tokens, [-1.0] * len(tokens), True)]

    with_engine(rl, Scripted())
    return rl.rollouts.play(rl.policy, [task], Sampling(99))[0]


def test_several_calls_and_their_failures_are_answered_and_counted():
    first = call("6*7") + "<tool_call>oops</tool_call> ### ANSWER: 43 ###"
    episode = play(trainer(), first, call("42+1"), "### ANSWER: 43 ###")
    results = [m["content"] for m in episode.seats["assistant"].messages if m["role"] == "tool"]
    assert (results[0], results[1][:16], results[2]) == ("42", "Error: malformed", "43")
    counts = {"tool_calls": 3, "tool_errors": 1, "tool_errors/malformed": 1, "accuracy": 1}
    assert {name: count for name, count in episode.scores.items() if count} == counts
    assert (episode.rewards, episode.end) == ([0, 0, 1], "done")


def test_an_answer_in_a_tool_result_or_beside_a_last_call_earns_nothing():
    rl = trainer(rollout__max_turns=2)
    assert play(rl, call("6*7+1"), "I see.").reward == 0
    episode = play(rl, call("1"), call("1") + "### ANSWER: 43 ###")
    assert (episode.reward, episode.end) == (0, "turn_limit")


def test_a_reward_may_pay_each_turn():
    episode = play(trainer(reward="answer-0.25*tool_calls"), call("1") * 2, call("2"), "#### 43")
    assert episode.rewards == [-0.5, -0.25, 1]

    @register_reward
    def one_too_many(attempt):
        return [0.0] * (len(attempt.replies) + 1)

    with pytest.raises(UserError, match="'one_too_many' failed on row 1: 2 rewards for 1 replies"):
        play(trainer(reward="one_too_many"), "#### 43")


@pytest.mark.parametrize("unit", ["trajectory", "turn"])
@pytest.mark.parametrize(
    ("credit", "expected"),
    [("episode", [0.25, 0.25, 0.25, -0.25]), ("turn", [0.25, 0.375, 0.5, -0.25])],
)
def test_the_baseline_is_over_episodes_and_only_replies_are_trained(unit, credit, expected):
    keys = {"algo__unit": unit, "algo__credit": credit, "algo__estimator": "dr_grpo"}
    rl = trainer(reward="answer-0.25*tool_calls", **keys)
    replies = call("6*7"), call("42+1"), "#### 43", "#### 9"
    group = [play(rl, *replies[:3]), play(rl, replies[3])]
    experience = rl.make_experience(group, rl.advantages.of_replies(group))
    batch, chat = experience.rollouts.tokens, rl.policy.chat
    assert len(batch.ids) == (2 if unit == "trajectory" else 4)
    assert chat.text(batch.ids[batch.actions].tolist()) == "".join(replies)
    each = [[a] * (len(chat.plain(r)) + 1) for a, r in zip(expected, replies, strict=True)]
    assert experience.advantages[batch.actions].tolist() == [a for reply in each for a in reply]
    assert not experience.advantages[~batch.actions].any()


def test_turns_and_trajectories_give_one_gradient():
    gradients = []
    for unit in ("trajectory", "turn"):
        rl = trainer(algo__unit=unit, optim__max_grad_norm=1e9)
        group = [play(rl, call("6*7"), call("42+1"), "#### 43"), play(rl, call("6*7"), "#### 9")]
        rl.optimizer.step = lambda rl=rl: gradients.append(
            torch.cat([weight.grad.flatten() for weight in rl.network.parameters()])
        )
        rl.learn([group])
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[0].norm()


def test_the_system_prompt_is_a_template():
    prompt = '{topic}: use {tool_names}. {answer_format} \\boxed{{x}} {"a": {}}'
    rl = trainer(system_prompt=prompt, prompt_fields__topic="{tools}")
    text = rl.policy.chat.text(play(rl, "no").seats["assistant"].tokens)
    assert text.startswith(
        'system\n{tools}: use calculator. ### ANSWER: x ### \\boxed{x} {"a": {}}'
    )
    assert "Tools:" not in text
    with pytest.raises(UserError, match=r"no field \{tool_name\}. Did you mean 'tool_names'"):
        trainer(system_prompt="{tool_name}")


def test_a_template_that_knows_no_tools_is_told_of_them(tiny):
    tokenizer = copy.deepcopy(tiny.chat.tokenizer)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ raise_exception('no such role') if m.role == 'tool' }}"
        "{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}assistant: "
    )
    chat = Chat(tokenizer)
    opening = chat.text(chat.prompt([{"role": "user", "content": "Hi"}], [calculator.schema]))
    assert json.dumps(calculator.schema) in opening and "<tool_call>" in opening
    results = [{"role": "tool", "content": text} for text in ("1", "2<|im_end|>")]
    ids = chat.follow_up(results, chat.end_of_turn)
    assert (chat.text(ids).count("<tool_response>"), ids.count(chat.end_of_turn)) == (2, 1)


def test_the_generated_problems():
    training, held_out = (word_problem_tasks(300, held_out=side) for side in (False, True))
    assert sum("Then" in task.query for task in held_out) >= 100
    assert not {task.query for task in training} & {task.query for task in held_out}


def test_calc_x_files_need_no_task_function(tmp_path):
    rows = {"id": ["a", "b"], "question": ["Many?", "Part?"], "chain": ["<gadget>", ""]}
    pq.write_table(
        pa.table(rows | {"result": ["1_000", "3/4"], "result_float": [1000.0, 0.75]}),
        tmp_path / "calc.parquet",
    )
    many, part = read_rows(tmp_path / "calc.parquet", "prompts")
    assert grade_answer("### ANSWER: 1000 ###", many.ground_truth)
    assert grade_answer("### ANSWER: 0.75 ###", part.ground_truth)


@pytest.fixture(scope="module")
def demonstrations(tmp_path_factory):
    """Half in GSM8K's form and half as chats with structured calls."""
    folder = tmp_path_factory.mktemp("demonstrations")
    rows = []
    for n in range(30):
        function = {"name": "calculator", "arguments": json.dumps({"expression": f"{n}+1"})}
        structured = [
            {"role": "assistant", "content": None, "tool_calls": [{"function": function}]},
            {"role": "tool", "content": str(n + 1)},
            {"role": "assistant", "content": f"### ANSWER: {n + 1} ###"},
        ]
        worked = [{"role": "assistant", "content": f"It is <<{n}+1={n + 1}>>.\n#### {n + 1}"}]
        question = {"role": "user", "content": f"What is {n}+1?"}
        rows.append({"messages": [question, *(structured if n % 2 else worked)]})
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return {"warm_start.steps": 2, "warm_start.data": str(folder / "rows.jsonl")}


def test_a_demonstration_has_the_tokens_that_the_episode_would(demonstrations):
    config = load_config("calculator", demonstrations | {"system_prompt": "Be {answer_format}"})
    rl, warm = build_trainer(config), build_trainer(config.warm_start_stage())
    for example in warm.examples[:4]:
        n = int(example.row.messages[0]["content"][8:-3])
        replies = call(f"{n}+1"), f"### ANSWER: {n + 1} ###"
        (seat,) = play(rl, *replies, task=Task(f"What is {n}+1?", "")).seats.values()
        assert (example.ids, example.actions) == ([seat.tokens], [seat.actions])


def test_rl_starts_from_the_warm_start_and_resumes_without_repeating_it(tmp_path, demonstrations):
    keys = SMALL | demonstrations | {"warm_start.lr": 1e-3, "algo.kl_coef": 0.1}
    whole = train("calculator", keys, out=tmp_path / "whole", quiet=True)
    assert whole.metrics[0]["kl"] == pytest.approx(0, abs=1e-4)
    warm = evaluate(whole.path / "warm-start", recipe=whole.path / "config.yaml")
    assert warm.figures == whole.summary["eval_before"]

    train("calculator", keys | {"steps": 1}, out=tmp_path / "parts", quiet=True)
    stage = Run.open(tmp_path / "parts" / "warm-start").summary
    parts = train("calculator", keys, out=tmp_path / "parts", resume=True, quiet=True)
    assert Run.open(parts.path / "warm-start").summary == stage
    weights = [(run.path / "model" / "model.safetensors").read_bytes() for run in (whole, parts)]
    assert weights[0] == weights[1]


def test_a_bad_warm_start_leaves_no_folder(tmp_path):
    with pytest.raises(UserError, match="lists its choices"):
        train(
            "calculator",
            SMALL | {"warm_start.steps": 1, "warm_start.data": "random"},
            out=tmp_path / "run",
        )
    assert not (tmp_path / "run").exists()


def test_ctrl_c_in_a_tool_episode_saves_and_exits_cleanly(cli, tmp_path):
    (tmp_path / "stop.py").write_text(
        "calls = []\ndef reward(attempt):\n    calls.append(1)\n"
        "    if len(calls) > 17:\n        raise KeyboardInterrupt\n    return len(calls) % 2",
        encoding="utf-8",
    )
    keys = [f"{key}={value}" for key, value in (SMALL | {"reward": tmp_path / "stop.py"}).items()]
    code, output = cli("train", "calculator", *keys, "--out", tmp_path / "run")
    assert code == 130 and "Saved step 1" in output


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    rows = [{"question": f"<script>\x1b[2J Ada has {n} pens.", "answer": n} for n in range(20)]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    keys = SMALL | {"data.train": folder / "rows.jsonl", "reward": "tool_calls"}
    return train("calculator", keys, out=folder / "run", quiet=True)


def test_the_rollouts_command_filters(cli, run):
    def found(*words):
        code, output = cli("rollouts", run.path, "--json", "--limit", 0, *words)
        assert code == 0
        return [json.loads(line) for line in output.splitlines() if line.startswith("{")]

    assert len(found()) == 2 * 8 + 2 * 2
    assert found("--split", "train", "--step", "last") == run.rollouts("train", 2)
    assert {e["step"] for e in found("--step", "0-1")} == {0, 1}
    paid = [e for e in found() if e["reward"] >= 1]
    assert found("--min-reward", 1) == paid and len(found("--max-reward", 0.5)) == 20 - len(paid)
    query = run.rollouts("train", 1)[0]["task"]["query"]
    assert {e["task"]["query"] for e in found("--task", query.upper())} == {query}
    assert cli("rollouts", run.path, "--step", "soon")[0] == 2
    text = cli("rollouts", run.path, "--limit", 1)[1]
    assert "== train step 1" in text and "\x1b" not in text and "More than 1 match" in text


def test_the_store_sums_up_each_step_and_the_report_marks_what_was_trained(run):
    steps = [json.loads(line) for line in run.rollout_file("steps", 0).read_bytes().splitlines()]
    assert [(row["split"], row["episodes"]) for row in steps[:2]] == [("eval", 2), ("train", 8)]
    page = run.report.read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "assistant\n<mark>" in page and "&lt;|im_end|&gt;</mark>" in page


def test_chat_runs_the_agents_tools(cli, run, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.StringIO("Ada has 6 boxes of 7 pens. How many pens now?\n/new\n" * 12)
    )
    code, output = cli("chat", run.path, "--temperature", 1, "--seed", 0)
    assert code == 0 and "tool> 42\n### ANSWER: 42 ###" in output


def results_of(episode):
    return [m["content"] for m in episode.seats["assistant"].messages if m["role"] == "tool"]


@pytest.mark.parametrize(
    "reply",
    [
        str(ToolCall("calculator", '{"expression": "6*7"}')),
        f"<think>Perhaps {call('6*7')}</think>{call('6*7')}",
    ],
    ids=["arguments as a string", "drafted while thinking"],
)
def test_a_real_models_call_runs_once(reply):
    assert results_of(play(trainer(), reply, "42")) == ["42"]


def test_tags_in_an_argument_are_text_and_a_fields_default_is_its_value():
    @tool
    def pad(text: str, width: int = Field(3)) -> str:
        """Pad a text."""
        return f"{text}|{width}"

    text = "a</tool_call><tool_call>b"
    reply = (
        "<tool_call>" + json.dumps({"name": "pad", "arguments": {"text": text}}) + "</tool_call>"
    )
    assert results_of(play(trainer(tools__use=[pad]), reply, "Done")) == [f"{text}|3"]


def test_a_tokenizers_own_response_parser_is_asked_first():
    class Parsing:
        response_template = "its own"

        def parse_response(self, reply, prefix):
            name, _, arguments = reply.partition(" with ")
            function = {"name": name, "arguments": ast.literal_eval(arguments)}
            return {"tool_calls": [{"type": "function", "function": function}]}

    example = f"{PROBE_CALL.name} with {PROBE_CALL.arguments!r}"
    read = learn_format(example, re.compile("(?!)"), Parsing())
    assert read("add with {'a': 1}") == ("", [ToolCall("add", {"a": 1})])
    assert read("No call.") == ("No call.", [])
