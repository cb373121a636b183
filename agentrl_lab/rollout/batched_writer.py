"""Write the replies of `agentrl-lab serve`, with all waiting requests in one batch.

Each round adds a few tokens to every reply. Between rounds, new requests join, finished ones leave,
and the text so far goes out. That is a coarse form of continuous batching.
"""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

from agentrl_lab.api.chat import ChatRequest, Progress
from agentrl_lab.errors import UserError
from agentrl_lab.lm.choices import Allowed, Constraint
from agentrl_lab.lm.fast.cache import KVCache
from agentrl_lab.lm.fast.packing import LONG_START, shared_length
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.rollout.engines.local import LocalEngine

TOKENS_PER_ROUND = 8
REMEMBERED = 4096  # tokens of earlier conversations, beside the latest
SHORTEST_RECALLED = 48  # tokens
PIECE = 2**14  # characters
COLDEST = 1e-4  # a lower temperature would overflow the logits, and counts as 0


@dataclass(eq=False)
class _Job:
    request: Request
    sampling: Sampling
    done: "asyncio.Future[Completion]" = field(default_factory=asyncio.Future)


@dataclass(frozen=True)
class _Rest(Constraint):
    """A constraint on the part of a reply that comes after `begun`."""

    whole: Constraint
    begun: list[int]

    def allowed(self, written: Sequence[int]) -> Allowed:
        return self.whole.allowed([*self.begun, *written])


class BatchedWriter:
    """Args:
    batch_size: replies in progress at once. Further requests wait.
    max_new_tokens: the longest reply, for a request that names no limit.
    """

    def __init__(self, policy: Policy, batch_size: int, max_new_tokens: int) -> None:
        self.policy, self.max_new_tokens = policy, max_new_tokens
        self.engine = LocalEngine(policy.model, policy.chat.stop_ids, batch_size)
        self._slots, self._busy = asyncio.Semaphore(batch_size), asyncio.Lock()
        self._waiting: list[_Job] = []
        self._recent: list[tuple[list[int], KVCache]] = []  # the latest first
        self._rounds: set[asyncio.Task[None]] = set()

    async def __call__(self, key: str, request: ChatRequest) -> AsyncGenerator[Progress, None]:
        chat, context = self.policy.chat, self.policy.context_length
        prompt = await asyncio.to_thread(self._prompt, request)
        grammar = chat.grammar(request.reply_format)
        if len(prompt) >= context:
            raise UserError(f"The messages have {len(prompt)} tokens. The context is {context}.")
        wanted = request.max_completion_tokens or request.max_tokens or self.max_new_tokens
        limit = min(wanted, context - len(prompt))
        temperature = 1.0 if request.temperature is None else request.temperature
        temperature *= temperature >= COLDEST
        ids, cache = list[int](), self._recall(prompt)
        async with self._slots:
            while True:
                count = min(TOKENS_PER_ROUND, limit - len(ids))
                sampling = Sampling(count, temperature, request.top_p or 1.0)
                rest = _Rest(grammar, ids) if grammar else None
                part = await self._write(_Job(Request(prompt + ids, rest, cache), sampling))
                ids = ids + part.tokens
                whole = chat.reply(ids, may_call=bool(request.schemas), tools=request.schemas)
                has_stopped = (text := request.until_stop(whole)) != whole or part.finished
                if has_stopped or len(ids) >= limit:
                    self._remember(prompt + ids, cache)
                    yield Progress(text, "stop" if has_stopped else "length", prompt, ids)
                    return
                yield Progress(text, None, prompt, ids)

    def _recall(self, prompt: list[int]) -> KVCache:
        """What has been read of this prompt in an earlier request, as of a chat's last turn."""
        counts = [shared_length(prompt[:-1], tokens) for tokens, _ in self._recent]
        if max(counts, default=0) < SHORTEST_RECALLED:
            return KVCache()
        return self._recent[counts.index(max(counts))][1].first(max(counts))

    def _remember(self, tokens: list[int], cache: KVCache) -> None:
        others = [each for each in self._recent if tokens[: len(each[0])] != each[0]]
        self._recent = [(tokens, cache), *others]
        while sum(len(each) for each, _ in self._recent[1:]) > REMEMBERED:
            self._recent.pop()

    def _prompt(self, request: ChatRequest) -> list[int]:
        """Tokenising holds up every other request, so a huge text is refused by its start."""
        chat, context = self.policy.chat, self.policy.context_length
        text = "".join(message["content"] for message in request.messages) + str(request.schemas)
        starts = range(0, len(text) if len(text) > 4 * context else 0, PIECE)
        counts = itertools.accumulate(len(chat.plain(text[n : n + PIECE])) for n in starts)
        if any(count > 1.1 * context for count in counts):
            raise UserError(f"The messages have more tokens than the context of {context}.")
        return chat.prompt(request.messages, request.schemas)

    async def _write(self, job: _Job) -> Completion:
        self._waiting.append(job)
        # A task of its own, so that one client's leaving cannot cancel the others' round.
        self._rounds.add(task := asyncio.create_task(self._round()))
        task.add_done_callback(self._rounds.discard)
        return await asyncio.shield(job.done)

    async def _round(self) -> None:
        async with self._busy:
            if self._waiting:
                await asyncio.sleep(0.002)  # lets the replies of the last round ask for more
            alike: dict[tuple[Sampling, bool], list[_Job]] = defaultdict(list)
            while self._waiting:
                job = self._waiting.pop(0)
                # New prompts are read apart, since only then is a start that they share read once.
                is_new = job.request.n_unread == len(job.request.tokens) >= LONG_START
                alike[job.sampling, is_new].append(job)
            for (sampling, _), jobs in alike.items():
                requests = [job.request for job in jobs]
                try:
                    parts = await asyncio.to_thread(self.engine.generate, requests, sampling)
                except Exception as error:  # such as full memory, which the next round may not meet
                    for job in jobs:
                        job.done.set_exception(error)
                else:
                    for job, part in zip(jobs, parts, strict=True):
                        job.done.set_result(part)
