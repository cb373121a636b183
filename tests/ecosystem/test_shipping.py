"""A trained model in other programs. docs/shipping.md says what these tests need."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import httpx2
import pytest

from agentrl_lab.api.server import Server
from agentrl_lab.base.settings import DataSettings
from agentrl_lab.base.splits import load_splits
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.tools import calculator
from agentrl_lab.train import train

NEEDS = "LLAMA_SERVER", "LLAMA_CONVERTER", "OLD_TRANSFORMERS"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(os.environ.get, NEEDS)), reason=f"set {', '.join(NEEDS)}"),
]
SMALL = {"steps": 2, "eval.limit": 2, "rollout.prompts": 2, "system_prompt": "Be brief."}
RUNS = {
    "ibm-granite/granite-4.0-350m": {"lora.rank": 8, "warm_start.steps": 4},
    "HuggingFaceTB/SmolLM2-135M-Instruct": {"warm_start.steps": 16},
}
SYSTEM = {"role": "system", "content": "Be brief."}
IN_OLD_TRANSFORMERS = """
import json, sys, transformers
assert transformers.__version__.startswith("4.57")
folder, template, chats, tools = json.load(sys.stdin)
model = transformers.AutoModelForCausalLM.from_pretrained(folder)
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
for chat in chats:
    ids = tokenizer.apply_chat_template(
        chat, tools, chat_template=template, add_generation_prompt=True, return_tensors="pt"
    )
    print(model.generate(ids, do_sample=False, max_new_tokens=60)[0].tolist())
"""


def with_old_transformers(*words, **options):
    variables = os.environ | {"PYTHONPATH": os.environ["OLD_TRANSFORMERS"]}
    done = subprocess.run(
        [sys.executable, *words], env=variables, capture_output=True, encoding="utf-8", **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@contextmanager
def llama_server(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [os.environ["LLAMA_SERVER"], "--jinja", "--port", str(port), "-c", "2048", *words]
    with subprocess.Popen([*command, "--threads", "1"], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def ask(address, chat):
    body = {"messages": chat, "tools": [calculator.schema], "temperature": 0, "max_tokens": 60}
    url = f"{address}/v1/chat/completions"
    return httpx2.post(url, json=body | {"return_token_ids": True}, timeout=300).json()


def calls(response):
    made = response["choices"][0]["message"].get("tool_calls") or []
    return [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in made]


@pytest.mark.parametrize("model", RUNS)
def test_it_makes_the_same_calls_elsewhere(tmp_path, model):
    run = train("calculator", SMALL | RUNS[model] | {"model": model}, out=tmp_path / "run")
    folder, tasks = (
        run.path / "model",
        load_splits(DataSettings(train="word-problems"), "prompts", 6)[1],
    )
    chats = [[SYSTEM, {"role": "user", "content": task.query}] for task in tasks]
    policy = load_policy(str(folder), precision="float32")
    with closing(Server(BatchedWriter(policy, 8, 60), "ours")) as server:
        ours = [ask(server.address, chat) for chat in chats]
        assert all(map(calls, ours))
        for chat, response in list(zip(chats, ours, strict=True))[:2]:  # and after a result
            message = response["choices"][0]["message"]
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": "12"}
                for call in message["tool_calls"]
            ]
            chats.append([*chat, message, *results])
        later = [ask(server.address, chat) for chat in chats[len(ours) :]]

    file = folder / "tools.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else None
    given = json.dumps([str(folder), template, chats[: len(ours)], [calculator.schema]])
    old = with_old_transformers("-c", IN_OLD_TRANSFORMERS, input=given).splitlines()
    assert old == [str(r["prompt_token_ids"] + r["choices"][0]["token_ids"]) for r in ours]

    gguf = tmp_path / "model.gguf"
    with_old_transformers(
        os.environ["LLAMA_CONVERTER"], folder, "--outfile", gguf, "--outtype", "f32"
    )
    with llama_server("-m", gguf, *(["--chat-template-file", file] if template else [])) as address:
        theirs = [ask(address, chat) for chat in chats]
    assert [*map(calls, theirs)] == [*map(calls, ours + later)], theirs
    print(f"RESULT {model}: {len(theirs)} chats, such as {calls(theirs[0])}")

    if "lora.rank" in RUNS[model]:
        adapter = json.loads((folder / "adapter" / "adapter_config.json").read_bytes())
        assert (adapter["base_model_name_or_path"], adapter["r"]) == (model, 16)
        merged = load_policy(str(folder / "adapter"), precision="float32")
        with closing(Server(BatchedWriter(merged, 8, 60), "adapter")) as server:
            assert calls(ask(server.address, chats[0])) == calls(ours[0])
