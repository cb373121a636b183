import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import openai
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.api.chat import ChatAnswer, ChatRequest, Progress
from agentrl_lab.api.server import LARGEST_REQUEST, Server
from agentrl_lab.errors import UserError
from agentrl_lab.lm.fast import decoding
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.tools import calculator

SUM = [{"role": "user", "content": "What is 7+8+5+9?"}]
STORY = [{"role": "user", "content": "Ada has 12 apples and buys 30 more. How many apples now?"}]


@pytest.fixture(scope="module")
def served(tiny):
    with closing(Server(writer := BatchedWriter(tiny, 8, 40), "tiny")) as server:
        server.writer = writer
        yield server


@pytest.fixture
def ask(served):
    client = openai.OpenAI(base_url=f"{served.address}/v1", api_key="x", max_retries=0)
    return lambda messages=SUM, **more: client.chat.completions.create(
        model="any", messages=messages, **more
    )


def test_replies_are_the_models_own_whether_alone_or_batched(ask, served, tiny, monkeypatch):
    chats = [[{"role": "user", "content": f"Repeat: cat {'dog ' * n}fox"}] for n in range(12)]
    prompts = [tiny.chat.prompt(chat) for chat in chats]
    expected = sample(tiny.model, prompts, Sampling(30, 0), tiny.chat.stop_ids)
    sizes, generate = [], served.writer.engine.generate
    monkeypatch.setattr(
        served.writer.engine, "generate", lambda r, s: sizes.append(len(r)) or generate(r, s)
    )
    options = {"temperature": 0, "max_tokens": 30, "extra_body": {"return_token_ids": True}}
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda chat: ask(chat, **options), chats))
    assert [r.choices[0].token_ids for r in responses] == [each.tokens for each in expected]
    assert [r.prompt_token_ids for r in responses] == prompts
    assert max(map(len, (each.tokens for each in expected))) > 8, "no reply took two rounds"
    assert 1 < max(sizes) <= 8


def test_a_stream_adds_up_to_the_whole_reply(ask):
    chat = [{"role": "user", "content": "Once"}]
    whole = ask(chat, temperature=0, max_tokens=20)
    *chunks, last = ask(
        chat, temperature=0, max_tokens=20, stream=True, stream_options={"include_usage": True}
    )
    texts = [chunk.choices[0].delta.content or "" for chunk in chunks]
    assert "".join(texts) == whole.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
    assert last.usage == whole.usage


@pytest.mark.parametrize("on_the_fast_path", [True, False])
def test_each_token_of_a_conversation_is_read_once(tiny, monkeypatch, on_the_fast_path):
    monkeypatch.setattr(decoding, "is_lean", lambda model: on_the_fast_path)
    read, embed = [], torch.nn.functional.embedding
    monkeypatch.setattr(
        torch.nn.functional,
        "embedding",
        lambda ids, *more, **options: read.append(ids.numel()) or embed(ids, *more, **options),
    )
    chat = [{"role": "system", "content": "Repeat: cat dog. " * 12}]
    with closing(Server(BatchedWriter(tiny, 8, 40), "tiny")) as server:
        for _ in range(3):
            body = {"messages": (chat := chat + SUM), "temperature": 0, "return_token_ids": True}
            response = httpx2.post(f"{server.address}/v1/chat/completions", json=body).json()
            chat.append(response["choices"][0]["message"])
    assert sum(read) == response["usage"]["total_tokens"] - 1
    (alone,) = sample(
        tiny.model, [response["prompt_token_ids"]], Sampling(40, 0), tiny.chat.stop_ids
    )
    assert response["choices"][0]["token_ids"] == alone.tokens


def test_requests_that_join_a_running_one_read_their_shared_prompt_once(tiny, monkeypatch):
    read, embed = [], torch.nn.functional.embedding
    monkeypatch.setattr(
        torch.nn.functional,
        "embedding",
        lambda ids, *more, **options: read.append(ids.numel()) or embed(ids, *more, **options),
    )
    writer, system = BatchedWriter(tiny, 8, 9), {"role": "system", "content": "cat dog. " * 60}
    monkeypatch.setattr(writer.engine, "stop_ids", ())

    async def main():
        chats = [[system, {"role": "user", "content": f"What is {n}+1?"}] for n in range(7)]
        first, *others = (writer("", ChatRequest(messages=chat)) for chat in chats)
        length = len((await anext(first)).prompt_ids)
        async with writer._busy:  # so that all of them wait for one round
            waiting = [asyncio.ensure_future(anext(each)) for each in (first, *others)]
            while len(writer._waiting) < 7:
                await asyncio.sleep(0.01)
        await asyncio.gather(*waiting)
        return length

    assert asyncio.run(main()) * 3 > sum(read)


def test_limits_and_stops(ask):
    assert ask(max_completion_tokens=2).choices[0].finish_reason == "length"
    text = ask(temperature=0).choices[0].message.content
    cut = ask(temperature=0, stop=[text[5:8]]).choices[0]
    assert (cut.message.content, cut.finish_reason) == (text.partition(text[5:8])[0], "stop")


def test_tool_calls_go_out_and_come_back(ask):
    choices = (ask(STORY, tools=[calculator.schema]).choices[0] for _ in range(60))
    choice = next(choice for choice in choices if choice.finish_reason == "tool_calls")
    (call,) = choice.message.tool_calls
    assert call.type == "function" and "expression" in json.loads(call.function.arguments)
    result = {"role": "tool", "tool_call_id": call.id, "content": "42"}
    answer = ask([*STORY, choice.message, result], tools=[calculator.schema], temperature=0)
    assert answer.choices[0].message.content == "### ANSWER: 42 ###"


def test_a_schema_and_a_named_tool_are_obeyed(ask):
    schema = {"type": "object", "properties": {"城市": {"enum": ["北京", "上海"]}}}
    schema |= {"required": ["城市"], "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
    text = ask(response_format=form).choices[0].message.content
    assert json.loads(text)["城市"] in ("北京", "上海")
    go = {"type": "function", "function": {"name": "go", "parameters": schema}}
    choice = {"type": "function", "function": {"name": "go"}}
    reply = ask(tools=[calculator.schema, go], tool_choice=choice, max_tokens=80)
    (call,) = reply.choices[0].message.tool_calls
    assert call.function.name == "go" and "城市" in call.function.arguments


def test_the_responses_api_gives_the_same_reply(ask, served):
    client = openai.OpenAI(base_url=f"{served.address}/v1", api_key="x", max_retries=0)
    options = {"model": "any", "input": SUM[0]["content"], "temperature": 0}
    with client.responses.stream(**options) as stream:
        streamed = stream.get_final_response()
    expected = ask(temperature=0).choices[0].message.content
    assert client.responses.create(**options).output_text == streamed.output_text == expected
    with pytest.raises(openai.BadRequestError, match="nothing is stored"):
        client.responses.create(**options, previous_response_id="resp_1")


def test_results_are_paired_by_id_and_a_broken_call_is_read_as_written():
    def called(*arguments):
        calls = [
            {"id": f"c{n}", "function": {"name": "calculator", "arguments": each}}
            for n, each in enumerate(arguments)
        ]
        return [*SUM, {"role": "assistant", "content": None, "tool_calls": calls}]

    results = [{"role": "tool", "tool_call_id": f"c{n}", "content": str(n)} for n in (1, 0)]
    messages = ChatRequest(messages=called("{}", "{}") + results).messages
    assert [message["content"] for message in messages[2:]] == ["0", "1"]
    assert (
        '{"expression": 1+'
        in ChatRequest(messages=called('{"expression": 1+')).messages[1]["content"]
    )


@given(st.text("ab<é\n", max_size=20), st.text("ab", max_size=3), st.integers(1, 4))
def test_a_stream_never_sends_what_a_stop_removes(text, stop, stride):
    request = ChatRequest(messages=SUM, stop=stop)
    response, sent = ChatAnswer(request), []
    for end in range(0, len(text) + stride, stride):
        cut = request.until_stop(text[:end])
        is_over = cut != text[:end] or end >= len(text)
        sent += response.chunks(Progress(cut, "stop" if is_over else None))
        if is_over:
            break
    deltas = [chunk["choices"][0]["delta"] for chunk in sent]
    assert "".join(delta.get("content", "") for delta in deltas) == cut
    assert [delta.get("role") for delta in deltas] == ["assistant"] + [None] * (len(deltas) - 1)


def test_a_streamed_call_has_what_clients_need():
    response = ChatAnswer(ChatRequest(messages=SUM, tools=[calculator.schema]))
    text = 'Hm. <tool_call>{"name": "calculator", "arguments": {"expression": "1"}}</tool_call>'
    assert response.chunks(Progress(text[:20], None)) == []
    first, last = (chunk["choices"][0] for chunk in response.chunks(Progress(text, "stop")))
    assert first["delta"]["content"] == "Hm." and last["finish_reason"] == "tool_calls"
    assert {"index", "id", "type", "function"} == first["delta"]["tool_calls"][0].keys()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "JSON"),
        (b"\xff", 400, "JSON"),
        (b"[" * 10**5, 400, "JSON"),
        ({"messages": []}, 400, "messages"),
        ({"messages": [{"role": "wizard", "content": "x"}]}, 400, "wizard"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "only text"),
        ({"messages": [{"role": "user", "content": "7 " * 3000}]}, 400, "context"),
        ({"messages": SUM, "n": 2}, 400, "n:"),
        ({"messages": SUM, "temperature": -1}, 400, "temperature"),
        ({"messages": SUM, "tools": [{}]}, 400, "schema"),
        ({"messages": SUM, "response_format": {"type": "xml"}}, 400, "response_format"),
        ({"messages": SUM, "tool_choice": "required"}, 400, "tool_choice"),
        ({"messages": [{"role": "user", "content": "7 " * 10**6}]}, 400, "context"),
        (b" " * (LARGEST_REQUEST + 1), 413, "bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_get_openais_error(served, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    url, headers = f"{served.address}/v1/chat/completions", {"content-type": "application/json"}
    response = httpx2.post(url, content=content, headers=headers)
    error = response.json()["error"]
    assert (response.status_code, error["type"]) == (status, "invalid_request_error")
    assert cause in error["message"]


def test_other_routes_and_hosts(served):
    url = f"{served.address}/v1"
    assert served.address.startswith("http://127.0.0.1:")
    assert httpx2.get(f"{url}/models").json()["data"][0]["id"] == "tiny"
    assert "/responses" in httpx2.post(f"{url}/embeddings").json()["error"]["message"]
    assert httpx2.get(f"{url}/models", headers={"host": "example.com"}).status_code == 403
    assert httpx2.post(f"{url}/chat/completions", content="{}").status_code == 415
    with pytest.raises(UserError, match="Cannot listen"):
        Server(served.writer, "tiny", int(served.address.rpartition(":")[2]))


def test_the_command():
    command = [sys.executable, "-m", "agentrl_lab", "serve", "tiny", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            client = openai.OpenAI(base_url=process.stdout.readline().split()[-1], api_key="x")
            response = client.chat.completions.create(model="tiny", messages=SUM, temperature=0)
            assert "ANSWER" in response.choices[0].message.content
        finally:
            process.kill()
