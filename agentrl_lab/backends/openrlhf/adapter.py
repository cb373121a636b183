"""The part of an export that runs inside OpenRLHF: our environment and reward behind its contracts.

Both kinds of file play the episode through our own `Collector` and `Scorer`, so they cannot drift
from local training. This module must import in OpenRLHF's environment, so it avoids `train`.
"""

import copy
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.backends import exported
from agentrl_lab.backends.exported import ExportedTask, labelled_task
from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Completion
from agentrl_lab.rollout.masks import action_spans
from agentrl_lab.rollout.trajectory import Episode

MANIFEST = "openrlhf.json"


class RewardFailed(BaseException):
    """Not an `Exception`, which OpenRLHF would swallow, to go on with a reward of None."""


def read_manifest(folder: Path) -> dict[str, Any]:
    return exported.read_manifest(folder, MANIFEST)


class Exported(ExportedTask):
    framework = "OpenRLHF"

    def reward_func(self, queries: list[str], prompts: list[str], labels: list[str]) -> dict:
        """OpenRLHF's reward contract. It gives text, from which the reply must be cut out."""
        samples = zip(queries, prompts, labels, strict=True)
        # It calls from several threads, and neither a tokenizer nor a user's code is safe in them.
        with self.lock:
            try:
                episodes = [self._replay(*sample) for sample in samples]
            except Exception as error:
                raise RewardFailed(str(error)) from error
        logs = [self.logs(episode) for episode in episodes]
        rewards = torch.tensor([episode.reward for episode in episodes], dtype=torch.float32)
        extra = {name: torch.tensor([each[name] for each in logs]) for name in logs[0]}
        return {"rewards": rewards, "scores": rewards, "extra_logs": extra}

    async def execute(
        self,
        prompt: str,
        label: str,
        sampling_params: Any,
        max_length: int,
        hf_tokenizer: Any,
        llm_engine: Any,
        images: Any = None,
    ) -> dict[str, Any]:
        """OpenRLHF's agent contract: play one episode with its vLLM engine.

        Its own multi-turn executor has no limit on turns, lets one turn fill the whole context,
        and tokenises feedback so that text can pass for a control token.
        """
        params = copy.deepcopy(sampling_params)

        async def generate(ids: list[int], stop_ids: list[int]) -> Completion:
            params.max_tokens, params.stop_token_ids = self.settings["max_new_tokens"], stop_ids
            (output,) = (await llm_engine.generate(ids, params)).outputs
            tokens = list(output.token_ids)
            chosen = zip(output.logprobs or [], tokens, strict=False)
            log_probs = [top[token].logprob for top, token in chosen] or [0.0] * len(tokens)
            return Completion(tokens, log_probs, finished=output.finish_reason == "stop")

        episode = await self.play(label, self.collector(hf_tokenizer, max_length), generate)
        (seat,) = episode.seats.values()
        return {
            "prompt": prompt,
            "label": label,
            "images": images,
            "observation_tokens": seat.tokens,
            "action_ranges": action_spans(seat.actions),
            "rollout_log_probs": None if params.logprobs is None else seat.log_probs,
            "truncated": episode.truncated,
            "reward": float(episode.reward),
            "scores": float(episode.reward),
            "extra_logs": self.logs(episode),
        }

    def _replay(self, query: str, prompt: str, label: str) -> Episode:
        chat, task = self.collector(None, 2**31).chat, labelled_task(label)
        # The query was decoded from tokens, which may not give the prompt back letter for letter.
        head = chat.text(chat.tokenizer.encode(prompt, add_special_tokens=False), show_control=True)
        if not query.startswith(head):
            raise UserError(f"OpenRLHF cut the prompt of {task.source}. Raise rollout.max_context.")
        tokens = chat.tokenizer.encode(query[len(head) :], add_special_tokens=False)
        return self.grade(task, tokens, finished=bool(tokens) and tokens[-1] in chat.stop_ids)
