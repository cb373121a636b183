"""A reward from a local model that answers a rubric's questions with Yes or No.

This is the explicit aggregation of Rubrics as Rewards (Gunjal et al., 2025). The judge writes
nothing: one forward pass compares its logits for the two answers.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import Field

from agentrl_lab.algos.judges import rubric_reward, yes_probability
from agentrl_lab.data.columns import first_filled
from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import unpack
from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.precision import Wanted
from agentrl_lab.messages import Message, after_thinking
from agentrl_lab.rewards.protocol import Attempt, NoReward, is_finite_number
from agentrl_lab.utils.settings import Settings

ANSWERS = ("Yes", "No")
LEAST = 0.01  # the probability of the two together, below which there is no verdict
NO_THINKING = {"enable_thinking": False}
WORDING = ("criterion", "question", "description", "text")


class RubricSettings(Settings):
    model: str = ""
    """For the reward `rubric`: the local model that judges."""
    questions: str = ""
    """Questions whose good answer is Yes, one on each line. By default each row's `rubric` column:
    a list of questions, [perhaps with weights](agents.md#rubrics)."""
    batch_size: int = Field(default=32, ge=1)
    """Questions that the judge reads at once."""


def judge_prompt(task: Task, reply: str, question: str) -> list[Message]:
    # As JSON, so that a reply cannot end its own quotation and ask a question itself.
    quoted = json.dumps(after_thinking(reply).strip(), ensure_ascii=False)
    return [{"role": "user", "content": f"{task.query}\nReply: {quoted}\n{question} Yes or No?"}]


class RubricJudge:
    def __init__(self, judge: Policy, settings: RubricSettings) -> None:
        self.judge, self.settings = judge, settings
        self.yes, self.no = (judge.chat.plain(answer)[0] for answer in ANSWERS)

    @classmethod
    def load(
        cls, settings: RubricSettings, device: str = "auto", precision: Wanted = "float32"
    ) -> "RubricJudge":
        if not settings.model:
            raise UserError("The reward rubric needs rubric.model, the model that judges.")
        return cls(
            load_policy(settings.model, device, precision, template_args=NO_THINKING), settings
        )

    def score(self, tasks: Sequence[Task], replies: Sequence[str]) -> list[Any]:
        """A reward for each reply, or a `NoReward`. One too long for the judge meets nothing."""
        rubrics = [criteria(task, self.settings.questions) for task in tasks]
        prompts = [
            [self._prompt(task, reply, question) for question in rubric]
            for task, reply, rubric in zip(tasks, replies, rubrics, strict=True)
        ]
        distinct = dict.fromkeys(prompt for own in prompts for prompt in own)
        verdicts = self._ask([p for p in distinct if len(p) < self.judge.context_length])

        def reward(own: list[tuple[int, ...]], rubric: dict[str, float]) -> float | NoReward:
            if not all(prompt in verdicts for prompt in own):
                return 0.0
            if any(verdicts[prompt] is None for prompt in own):
                return NoReward(f"The judge {self.settings.model} would say neither Yes nor No.")
            return rubric_reward([bool(verdicts[prompt]) for prompt in own], [*rubric.values()])

        return [*map(reward, prompts, rubrics)]

    def score_attempts(self, attempts: Sequence[Attempt]) -> list[Any]:
        return self.score([each.task for each in attempts], [each.response for each in attempts])

    def _prompt(self, task: Task, reply: str, question: str) -> tuple[int, ...]:
        """It ends where the verdict begins. Some templates cannot switch thinking off."""
        chat = self.judge.chat
        thought = ("" if chat.opens_thinking else "<think>\n") + "\n</think>\n\n"
        closing = chat.tokenizer.encode(thought, add_special_tokens=False) if chat.thinks else []
        return (*chat.prompt(judge_prompt(task, reply, question)), *closing)

    @torch.no_grad()
    def _ask(self, prompts: list[tuple[int, ...]]) -> dict[tuple[int, ...], bool | None]:
        model, size = self.judge.model, self.settings.batch_size
        verdicts: list[bool | None] = []
        for start in range(0, len(prompts), size):
            rows = [[*prompt, self.yes] for prompt in prompts[start : start + size]]
            batch = Batch.of(rows, model.device, [[False] * (len(r) - 1) + [True] for r in rows])
            logits = score_actions(model, batch.ids, batch.attention, batch.actions)[1].float()
            says_yes = (yes_probability(logits, self.yes, self.no) > 0.5).tolist()
            either = logits.softmax(dim=-1)[:, [self.yes, self.no]].sum(dim=-1).tolist()
            verdicts += [y if p >= LEAST else None for y, p in zip(says_yes, either, strict=True)]
        return dict(zip(prompts, verdicts, strict=True))


def criteria(task: Task, questions: str = "") -> dict[str, float]:
    """Each question with its weight."""
    given = unpack(questions or first_filled(task.info, "rubric", "rubrics") or [])
    is_broken = isinstance(given, str) and bool(re.match(r"""\s*(?:\[\s*[{'"]|\{)""", given))
    given = given.splitlines() if isinstance(given, str) else given
    if isinstance(given, Mapping) and first_filled(given, *WORDING):
        given = [given]
    pairs = given.items() if isinstance(given, Mapping) else []
    pairs = [*map(_weighted, given)] if isinstance(given, list | tuple) else pairs
    weights: dict[str, float] = {}
    for question, weight in pairs:
        if question is None or not (weight is None or is_finite_number(weight)):
            is_broken = True
        # A table gives every row every question, with no weight where the row lacks it.
        elif weight is not None and (text := str(question).strip()):
            weights[text] = weights.get(text, 0) + weight
    if is_broken or max([0, *weights.values()]) <= 0:
        raise UserError(
            f"{task.source} needs a `rubric` column: a list of questions, a mapping from questions "
            'to weights, or a list of {"criterion", "points"}. One weight must be above 0. '
            "Or set rubric.questions."
        )
    return weights


def _weighted(item: Any) -> tuple[Any, Any]:
    """An object must name its weight, or else a fault could be read as a merit."""
    if not isinstance(item, Mapping):
        return (item, 1.0) if isinstance(item, str) else (None, None)
    weight = first_filled(item, "points", "weight", "score")
    return (None, None) if weight is None else (first_filled(item, *WORDING), weight)
