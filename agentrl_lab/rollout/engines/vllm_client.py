"""Sample with vLLM, in a process of its own, since it may pin another torch and transformers.

Token ids go both ways, so nothing is tokenised twice. Weights go through a file.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from agentrl_lab.errors import UserError
from agentrl_lab.lm.choices import as_list
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.lm.weights import Weights
from agentrl_lab.rollout.engines.offline import LOOPBACK_ONLY, VLLM_ON_CPU
from agentrl_lab.rollout.engines.protocol import EngineConfig
from agentrl_lab.rollout.engines.settings import VllmSettings
from agentrl_lab.utils.settings import expand_home
from agentrl_lab.utils.worker import StartError, Worker

SCRIPT = Path(__file__).with_name("vllm_worker.py")
PATIENCE = 3600.0  # seconds for one request
HAS_VLLM = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('vllm'))"


class VllmEngine:
    replaced = 0

    def __init__(self, config: EngineConfig, settings: VllmSettings, context: int) -> None:
        self.config, self.settings, self.context = config, settings, context
        self.python = _find_python(settings)
        self._worker: Worker | None = None
        self._folder: Path

    def load(self, weights: Weights) -> None:
        if self._worker:
            save_file(weights, self._folder / "model.safetensors")
            self._ask("reload")
            return
        self._folder = Path(tempfile.mkdtemp(prefix="agentrl-vllm-"))
        variables = VLLM_ON_CPU | dict(os.environ) | LOOPBACK_ONLY
        log = self._folder / "vllm.log"
        self._worker = Worker(SCRIPT, self.python, variables, log, by_the_clock=True)
        self.config.model.save_pretrained(self._folder)
        save_file(weights, self._folder / "model.safetensors")
        options = {
            "model": str(self._folder),
            "dtype": self.config.precision,
            "max_model_len": self.context,
            "max_num_seqs": self.config.batch_size,
        }
        torch.cuda.empty_cache()  # vLLM counts what the trainer has cached as taken
        n_weights = sum(weight.numel() for weight in weights.values())
        weight_bytes = n_weights * getattr(torch, self.config.precision).itemsize
        self._ask("start", options, self.settings.memory, weight_bytes)

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        stop_ids = self.config.stop_ids
        replies = [Completion() for _ in requests]
        writing = list(zip(requests, replies, strict=True))
        # vLLM limits a whole request to one set of tokens, so each choice takes a request.
        while writing := [pair for pair in writing if _needs_more(*pair, sampling, stop_ids)]:
            jobs = [_job(request, reply, sampling, stop_ids) for request, reply in writing]
            for (_, reply), written in zip(writing, self._ask("generate", jobs), strict=True):
                for token, log_prob in written:
                    reply.add([token], log_prob, stop_ids)
            writing = [(request, reply) for request, reply in writing if request.choices]
        for request, reply in zip(requests, replies, strict=True):
            if request.stops:
                reply.end_at(request.stops)
        return replies

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._worker = None

    def _ask(self, *request: object) -> Any:
        assert self._worker
        try:
            result = self._worker.ask(*request, seconds=PATIENCE)
        except StartError as error:
            raise UserError(f"vLLM does not load in {self.python}: {error}") from error
        if result is None:
            log = (self._folder / "vllm.log").read_text(encoding="utf-8", errors="replace")
            raise UserError("\n".join(["vLLM stopped. Its last lines:", *log.splitlines()[-6:]]))
        return result


def _needs_more(
    request: Request, reply: Completion, sampling: Sampling, stop_ids: frozenset[int]
) -> bool:
    """Also writes the tokens that all the legal replies share."""
    if request.choices:
        room = sampling.max_new_tokens - len(reply.tokens)
        reply.add(request.choices.forced(reply.tokens)[:room], 0.0, stop_ids)
    return not reply.finished and len(reply.tokens) < sampling.max_new_tokens


def _job(
    request: Request, reply: Completion, sampling: Sampling, stop_ids: frozenset[int]
) -> tuple[list[int], dict[str, Any]]:
    return [*request.tokens, *reply.tokens], {
        "max_tokens": 1 if request.choices else sampling.max_new_tokens,
        "allowed_token_ids": request.choices and as_list(request.choices.allowed(reply.tokens)),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "stop_token_ids": sorted(stop_ids),
        "seed": sampling.new_seed(),
    }


def _find_python(settings: VllmSettings) -> str:
    python = str(expand_home(settings.python)) if settings.python else sys.executable
    try:
        has_vllm = not subprocess.run([python, "-c", HAS_VLLM], check=False).returncode
    except OSError as error:
        raise UserError(f"vllm.python={python} cannot be run: {error}") from error
    if not has_vllm:
        raise UserError(
            f"rollout.engine=vllm needs vLLM, which {python} lacks. It pins its own torch, so "
            "install it apart:\n"
            "  python -m venv .venv-vllm && .venv-vllm/bin/pip install vllm==0.27.1\n"
            "Then add vllm.python=.venv-vllm/bin/python. With no GPU, see docs/scaling.md."
        )
    return python
