"""OpenAI's Responses API, as far as agents use it by default: it is translated into a chat."""

import secrets
import time
from typing import Any

from agentrl_lab.api.chat import ChatRequest, Progress, openai_message

SHARED = "model temperature top_p stream parallel_tool_calls".split()
NEED_A_MEMORY = "previous_response_id", "conversation", "prompt"


def as_chat_request(body: Any) -> ChatRequest:
    """Raises ValueError for what cannot be obeyed."""
    try:
        return ChatRequest.model_validate(_as_chat(body))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a request of the Responses API: {error!r}") from error


def _as_chat(body: dict[str, Any]) -> dict[str, Any]:
    if stored := next(filter(body.get, NEED_A_MEMORY), None):
        raise ValueError(f"{stored}: nothing is stored here. Send the whole conversation as input.")
    if hosted := {tool["type"] for tool in body.get("tools") or []} - {"function"}:
        raise ValueError(f"tools: only functions are supported, and not {min(hosted)}.")
    items = body["input"]
    messages = [{"role": "system", "content": text} for text in [body.get("instructions")] if text]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        match item.get("type", "message"):
            case "message":
                messages.append({"role": item["role"], "content": item["content"]})
            case "function_call":  # part of the reply that it follows
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": ""})
                call = {"id": item["call_id"], "function": item}
                messages[-1].setdefault("tool_calls", []).append(call)
            case "function_call_output":
                result = {"tool_call_id": item["call_id"], "content": item["output"]}
                messages.append({"role": "tool", **result})
            case kind if kind != "reasoning":
                raise ValueError(f"input: an item of type {kind} is not supported.")
    choice, form = body.get("tool_choice"), (body.get("text") or {}).get("format")
    return {key: body[key] for key in SHARED if key in body} | {
        "messages": messages,
        "tools": [{k: v for k, v in t.items() if k != "type"} for t in body.get("tools") or []],
        "tool_choice": {"function": choice} if isinstance(choice, dict) else choice,
        "response_format": form and {"type": form["type"], "json_schema": form},
        "max_tokens": body.get("max_output_tokens"),
    }


class ResponsesAnswer:
    """The JSON for one request: whole, or as the events of a stream, which all come at its end."""

    def __init__(self, request: ChatRequest) -> None:
        self.request = request

    def whole(self, reply: Progress) -> dict[str, Any]:
        message = openai_message(reply.text, may_call=bool(self.request.schemas))
        output = [
            _item("fc", type="function_call", call_id=call["id"], **call["function"])
            for call in message.get("tool_calls", [])
        ]
        if message["content"] is not None:
            text = {"type": "output_text", "text": message["content"], "annotations": []}
            output.insert(0, _item("msg", type="message", role="assistant", content=[text]))
        read, written, is_cut = (
            len(reply.prompt_ids),
            len(reply.reply_ids),
            reply.finish == "length",
        )
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        return _item("resp", object="response", created_at=int(time.time())) | {
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "model": self.request.model,
            "output": output,
            "parallel_tool_calls": self.request.parallel_tool_calls is not False,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
                **usage,
            },
        }

    def chunks(self, reply: Progress) -> list[dict[str, Any]]:
        if not reply.finish:
            return []
        whole = self.whole(reply)
        events = [("created", {"response": whole | {"status": "in_progress", "output": []}})]
        for number, item in enumerate(whole["output"]):
            place: dict[str, Any] = {"output_index": number, "item_id": item["id"]}
            if part := item.get("content", [None])[0]:
                place |= {"content_index": 0, "logprobs": []}
                events += [
                    ("output_item.added", place | {"item": item | {"content": []}}),
                    ("content_part.added", place | {"part": part | {"text": ""}}),
                    ("output_text.delta", place | {"delta": part["text"]}),
                    ("output_text.done", place | {"text": part["text"]}),
                    ("content_part.done", place | {"part": part}),
                ]
            else:
                events += [
                    ("output_item.added", place | {"item": item | {"arguments": ""}}),
                    ("function_call_arguments.delta", place | {"delta": item["arguments"]}),
                    ("function_call_arguments.done", place | {"arguments": item["arguments"]}),
                ]
            events.append(("output_item.done", place | {"item": item}))
        events.append((whole["status"], {"response": whole}))
        return [
            {"type": f"response.{kind}", "sequence_number": number, **fields}
            for number, (kind, fields) in enumerate(events)
        ]


def _item(prefix: str, **fields: Any) -> dict[str, Any]:
    return {"id": f"{prefix}_{secrets.token_hex(12)}", "status": "completed", **fields}
