"""Sample replies to many prompts at once: token ids in, token ids out."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.lm.choices import ConstrainedChoices, Constraint, restrict
from agentrl_lab.lm.fast.cache import KVCache
from agentrl_lab.lm.fast.decoding import Decoder
from agentrl_lab.lm.logprobs import token_log_probs
from agentrl_lab.utils.progress import progress


@dataclass(frozen=True)
class Request:
    """A prompt, with more to say than its ids.

    Attributes:
        choices: what limits the reply, if anything.
        cache: what was read in this conversation's earlier turns. Sampling adds to it.
        stops: given the reply so far, says whether it ends here.
    """

    tokens: Sequence[int]
    choices: Constraint | None = None
    cache: KVCache | None = None
    stops: Callable[[Sequence[int]], bool] | None = None

    @property
    def is_a_choice(self) -> bool:
        """If so, its reply has only a token or two to sample."""
        return isinstance(self.choices, ConstrainedChoices)

    @property
    def n_unread(self) -> int:
        return len(self.tokens) - (self.cache.n_tokens if self.cache else 0)


@dataclass(frozen=True)
class Sampling:
    """How to choose tokens. Temperature 0 always takes the likeliest.

    Attributes:
        generator: a CPU source of random numbers, if not torch's global one.
    """

    max_new_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    generator: torch.Generator | None = None

    def new_seed(self) -> int:
        """For sampling that happens in another process."""
        return int(torch.randint(2**62, (), generator=self.generator))


@dataclass
class Completion:
    """A sampled reply.

    Attributes:
        tokens: the ids, with the stop token if one was written.
        log_probs: of each id, at the sampling temperature (1 if greedy) and before any top-p cut.
        finished: false if the token limit cut the reply short.
    """

    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    finished: bool = False

    def add(self, tokens: list[int], log_prob: float, stop_ids: Collection[int]) -> None:
        self.tokens += tokens
        self.log_probs += [log_prob] * len(tokens)
        self.finished = bool(self.tokens) and self.tokens[-1] in stop_ids

    def end_at(self, stops: Callable[[Sequence[int]], bool]) -> None:
        """For a sampler that knew of no stop texts."""
        ends = (n for n in range(1, len(self.tokens) + 1) if stops(self.tokens[:n]))
        if end := next(ends, None):
            self.tokens, self.log_probs = self.tokens[:end], self.log_probs[:end]
            self.finished = True


@exercise("v0_2")
def top_p_filter(probs: Tensor, top_p: float) -> Tensor:
    """Keep each row's nucleus: the fewest likeliest tokens that hold at least `top_p` together.

    Args:
        probs: (rows, vocabulary), each row adding up to 1. Leave it unchanged.
        top_p: above 0 and at most 1.

    Returns:
        (rows, vocabulary) in the same order, 0 outside the nucleus, each row adding up to 1 again.
    """
    ranked, order = probs.sort(dim=-1, descending=True)
    # Keep a token while those likelier than it add up to less than top_p.
    ranked = ranked * (ranked.cumsum(dim=-1) - ranked < top_p)
    return torch.zeros_like(probs).scatter(-1, order, ranked / ranked.sum(dim=-1, keepdim=True))


def choose_tokens(
    logits: Tensor, temperature: float, top_p: float, generator: torch.Generator | None = None
) -> Tensor:
    """(rows, vocabulary) -> (rows,), one token for each row."""
    if temperature == 0:
        return logits.argmax(dim=-1)
    probs = (logits / temperature).softmax(dim=-1)
    if top_p < 1:
        probs = top_p_filter(probs, top_p)
    # One random number a row. torch.multinomial draws one for every word in the vocabulary.
    cumulative = probs.cumsum(dim=-1)
    luck = torch.rand(len(probs), 1, generator=generator).to(
        probs.device, non_blocking=probs.is_cuda
    )
    draw = (1 - luck) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, draw).squeeze(-1)


@torch.no_grad()
def sample(
    model: Any,
    prompts: Sequence[Sequence[int] | Request],
    sampling: Sampling,
    stop_ids: Collection[int],
) -> list[Completion]:
    """One reply to each prompt, in order."""
    requests = [p if isinstance(p, Request) else Request(p) for p in prompts]
    completions = [Completion() for _ in requests]
    for request, reply in zip(requests, completions, strict=True):
        if request.choices:  # a token with no rival is certain, so the model need not be asked
            reply.add(request.choices.forced([])[: sampling.max_new_tokens], 0.0, stop_ids)

    def goes_on(reply: Completion) -> bool:
        return not reply.finished and len(reply.tokens) < sampling.max_new_tokens

    writing = [pair for pair in zip(requests, completions, strict=True) if goes_on(pair[1])]
    if not writing:
        return completions

    texts = [[*request.tokens, *reply.tokens] for request, reply in writing]
    expected = 0 if all(request.is_a_choice for request, _ in writing) else sampling.max_new_tokens
    decoder = Decoder(model, texts, [request.cache for request, _ in writing], expected)
    lengths = progress("token", sampling.max_new_tokens, if_slow=True)
    while writing:
        lengths.update()
        allowed = [r.choices.allowed(reply.tokens) if r.choices else [] for r, reply in writing]
        logits = restrict(decoder.logits, allowed)
        tokens = choose_tokens(logits, sampling.temperature, sampling.top_p, sampling.generator)
        tokens = tokens.clamp(max=logits.shape[1] - 1)  # a NaN chooses none, and is reported below
        scored = token_log_probs(logits, tokens, sampling.temperature or 1.0)
        # In one read, since each waits for the device. float32 holds any id exactly.
        numbers, log_probs = torch.stack([tokens.float(), scored]).tolist()
        if math.isnan(sum(log_probs)):
            raise UserError("The model's outputs are NaN. If it was training, lower optim.lr.")
        chosen, going_on = [*map(int, numbers)], []
        for row, (request, reply) in enumerate(writing):
            reply.add([chosen[row]], log_probs[row], stop_ids)
            rest = request.choices.forced(reply.tokens) if request.choices else []
            if request.stops and request.stops(reply.tokens):
                reply.finished = True
            elif rest and rest[-1] in stop_ids:
                reply.add(rest[: sampling.max_new_tokens - len(reply.tokens)], 0.0, stop_ids)
            if goes_on(reply):
                going_on.append(row)
            elif request.cache:
                decoder.remember(row, request.cache)
        if writing := [writing[row] for row in going_on]:
            decoder.extend(going_on, [chosen[row] for row in going_on])
    lengths.close()
    return completions
