"""Models that an environment talks to and never trains: one on this machine, or an endpoint."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from agentrl_lab.lm.endpoint import Endpoint, EndpointFailed
from agentrl_lab.messages import Message

# From a chat, and the replies to choose among if there are such, to the next reply.
Speaker = Callable[[Sequence[Message], tuple[str, ...]], Awaitable[str]]


class SpeakerFailed(Exception):
    """No usable reply came. The episode is lost, and training goes on."""


def local_speaker(
    name: str, max_tokens: int, temperature: float | None, batch_size: int
) -> Speaker:
    """A frozen model. Chats from different episodes that wait at one time share a batch."""
    from agentrl_lab.lm.loading import load_policy
    from agentrl_lab.lm.sampling import Request, Sampling, sample

    policy = load_policy(name, precision="float32")
    sampling = Sampling(max_tokens, 1.0 if temperature is None else temperature)
    chat, waiting = policy.chat, list[tuple[Request, list[str]]]()

    def answer_all() -> None:
        while batch := waiting[:batch_size]:
            del waiting[:batch_size]
            requests, texts = zip(*batch, strict=True)
            replies = sample(policy.model, requests, sampling, chat.stop_ids)
            for text, reply in zip(texts, replies, strict=True):
                text.append(chat.reply(reply.tokens))

    async def speak(messages: Sequence[Message], choices: tuple[str, ...]) -> str:
        tokens = chat.prompt(messages)
        if len(tokens) + max_tokens > policy.context_length:
            raise SpeakerFailed(f"The chat no longer fits in the context of {name}.")
        reply: list[str] = []
        waiting.append((Request(tokens, chat.choices(choices) if choices else None), reply))
        await asyncio.sleep(0)  # lets every other episode ask first
        answer_all()
        if not reply:
            raise SpeakerFailed(f"Sampling from {name} failed.")
        return reply[0]

    return speak


def endpoint_speaker(endpoint: Endpoint) -> Speaker:
    async def speak(messages: Sequence[Message], choices: tuple[str, ...]) -> str:
        try:
            return await endpoint.reply(messages)
        except EndpointFailed as failure:
            raise SpeakerFailed(str(failure)) from failure

    return speak
