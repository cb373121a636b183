"""Our environment and reward under verl's two contracts. It runs in verl's workers."""

from typing import Any
from uuid import uuid4

from agentrl_lab.backends.exported import ExportedTask, labelled_task
from agentrl_lab.lm.sampling import Completion
from agentrl_lab.rollout.trajectory import Trajectory


class Exported(ExportedTask):
    framework, takes_several_contexts = "verl", True

    def compute_score(self, reply: str, label: str) -> dict[str, float]:
        """verl gives the reply as text without its end token, so a cut one counts as finished."""
        with self.lock:  # it calls from several threads
            chat = self.collector(None, 2**31).chat
            tokens = [*chat.tokenizer.encode(reply, add_special_tokens=False), chat.end_of_turn]
            episode = self.grade(labelled_task(label), tokens, finished=True)
        return self.logs(episode) | {"score": episode.reward}

    async def run(
        self, loop: Any, sampling_params: dict[str, Any], label: str
    ) -> list[dict[str, Any]]:
        """Play one episode with the agent loop's sampler.

        Returns the fields of an `AgentLoopOutput` for each of the episode's contexts.
        """
        episode_id = uuid4().hex  # keeps the turns on one server, which has their KV cache
        sampled: dict[str, Any] = {}  # what the sampler says of itself

        async def generate(ids: list[int], stop_ids: list[int]) -> Completion:
            limits = {"max_tokens": self.settings["max_new_tokens"], "stop_token_ids": stop_ids}
            output = await loop.server_manager.generate(
                request_id=episode_id, prompt_ids=ids, sampling_params=sampling_params | limits
            )
            # The trainer needs the oldest and the newest version of the weights that played.
            oldest = {key: v for key, v in sampled.items() if key == "min_global_steps"}
            sampled.update(output.extra_fields, **oldest)
            tokens = list(output.token_ids)
            log_probs = list(output.log_probs or [0.0] * len(tokens))
            return Completion(tokens, log_probs, finished=bool(tokens) and tokens[-1] in stop_ids)

        collector = self.collector(loop.tokenizer, loop.rollout_config.max_model_len)
        episode = await self.play(label, collector, generate)
        return [
            _sequence(context, with_log_probs=sampling_params["logprobs"])
            | {"reward_score": float(episode.reward), "metrics": {}}
            | {"extra_fields": sampled | {"reward_extra_info": self.logs(episode)}}
            for context in episode.trajectories
        ]


def _sequence(context: Trajectory, *, with_log_probs: bool) -> dict[str, Any]:
    start = context.actions.index(True)
    return {
        "prompt_ids": context.tokens[:start],
        "response_ids": context.tokens[start:],
        "response_mask": [*map(int, context.actions[start:])],
        "response_logprobs": context.log_probs[start:] if with_log_probs else None,
        "num_turns": len(context.messages),
    }
