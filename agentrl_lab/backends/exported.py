"""An exported folder's environment and reward, as they run inside another framework's workers."""

import json
import threading
from collections.abc import Awaitable, Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import agentrl_lab.tasks  # noqa: F401  (registers the built-in environments and judges)
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.lifecycle import OpenEnvs, closing_all
from agentrl_lab.envs.registry import EnvSettings
from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.rewards.llm_judge import LLMJudge, LLMJudgeSettings
from agentrl_lab.rewards.names import load_rewards
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rewards.scorer import Scorer, ScoringSettings
from agentrl_lab.rollout.collector import Collector, EpisodeState
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.utils.event_loop import wait_for_all
from agentrl_lab.utils.plugins import forget_files

FORMAT = 1
NO_CHOICES = "cannot limit a reply to an environment's choices. Set rollout.constrain=false."

# From a prompt's ids and the ids that end a reply, to that reply.
Generate = Callable[[list[int], list[int]], Awaitable[Completion]]


def read_manifest(folder: Path, name: str) -> dict[str, Any]:
    try:
        manifest = dict(json.loads((folder / name).read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError) as error:
        command = f"export {Path(name).stem}"
        raise UserError(f"{folder} is not a folder that `{command}` wrote: {error}") from error
    if manifest.get("format") != FORMAT:
        raise UserError(f"{folder} has format {manifest.get('format')}. Upgrade agentrl-lab.")
    return manifest


class ExportedTask:
    framework: str
    takes_several_contexts = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings = settings = read_manifest(folder, f"{self.framework.lower()}.json")["task"]
        with chdir(folder):  # the user's files are named relative to it
            forget_files()
            shared = {key: settings[key] for key in EnvSettings.model_fields if key in settings}
            config = EnvSettings(**shared, **settings.get("own_settings", {}))
            self.spec, self.make_env = config.spec, config.build_envs()
            scoring = ScoringSettings(**settings.get("scoring", {}))

            def load_judge(name: str) -> LLMJudge:
                return LLMJudge(LLMJudgeSettings(**settings["llm_judge"]), scoring.concurrency)

            judge = next(iter(load_rewards(settings["judge"], load_judge)), None)
            rewards = load_rewards(settings["reward"], load_judge)
            self.scorer = Scorer(rewards, judge, scoring, env_pays=self.spec.pays)
        self._chat: Chat | None = None
        self.lock = threading.Lock()

    async def play(self, label: str, collector: Collector, generate: Generate) -> Episode:
        """One scored episode, with the framework's sampler."""
        envs, stop_ids = OpenEnvs(), sorted(collector.chat.stop_ids)
        try:
            sampling = Sampling(self.settings["max_new_tokens"])
            state = await collector.start(labelled_task(label), sampling, envs)
            while state.waiting:
                request = self._only_request(state)
                reply = await generate(list(request.tokens), stop_ids)
                if request.stops:
                    reply.end_at(request.stops)
                await collector.advance(state, [reply])
            await collector.finish(state)
        finally:
            await envs.close()
        if attempts := self._attempts(state.episode, collector.chat):
            state.episode.pay(*await self.scorer.score_async(attempts))
        return state.episode

    def grade(self, task: Task, tokens: list[int], finished: bool) -> Episode:
        """A scored episode of one turn, whose reply the framework has already sampled."""
        collector = self.collector(None, 2**31)
        with closing_all() as envs:
            (state,) = wait_for_all([collector.start(task, Sampling(1), envs)])
            reply = Completion(tokens, [0.0] * len(tokens), finished)
            wait_for_all([collector.advance(state, [reply])])
        if attempts := self._attempts(state.episode, collector.chat):
            state.episode.pay(*self.scorer.score(attempts))
        return state.episode

    def logs(self, episode: Episode) -> dict[str, float]:
        """Every sample must log the same names, which an environment's own scores need not."""
        if (always := self.spec.scores) is None:
            return episode.scores
        parts = {k: v for k, v in episode.scores.items() if k in always or k.startswith("reward/")}
        return parts | {"turns": float(len(episode.rewards))}

    def collector(self, tokenizer: Any, max_context: int) -> Collector:
        if self._chat is None:
            from transformers import AutoTokenizer

            model = self.settings["model"]
            source = str(self.folder / model) if (self.folder / model).is_dir() else model
            tokenizer = AutoTokenizer.from_pretrained(source) if tokenizer is None else tokenizer
            self._chat = Chat(
                tokenizer, self.settings["stop_ids"], self.settings.get("template_args")
            )
        turns, constrain = self.settings["max_turns"], self.settings["constrain"]
        return Collector(None, self._chat, self.make_env, turns, max_context, constrain=constrain)

    def _only_request(self, state: EpisodeState) -> Request:
        episode = state.episode
        if len(episode.seats if self.takes_several_contexts else episode.trajectories) > 1:
            raise UserError(
                f"{self.framework} takes one sequence an episode, so only one seat can play, in "
                "one context. An agent must only add to its messages."
            )
        (request,) = state.waiting.values()
        if request.choices:
            raise UserError(f"{self.framework} {NO_CHOICES}")
        return request

    def _attempts(self, episode: Episode, chat: Chat) -> list[Attempt]:
        if not episode.seats:
            raise UserError(f"{episode.task.source} gave the model no turn. Is it too long?")
        return [episode.attempt(chat, self.scorer)] if episode.is_usable else []


def labelled_task(label: str) -> Task:
    fields = json.loads(label)
    return Task(**fields | {"history": tuple(fields["history"])})
