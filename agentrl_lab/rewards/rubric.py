"""A reward from a local model that answers a rubric's questions with Yes or No.

This is the explicit aggregation of Rubrics as Rewards (Gunjal et al., 2025). The judge writes
nothing: one forward pass compares its logits for the two answers.
"""

import json
from collections.abc import Mapping, Sequence

import torch
from pydantic import Field

from agentrl_lab.algos.judges import rubric_reward, yes_probability
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import score_actions
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.precision import Wanted
from agentrl_lab.messages import Message, after_thinking
from agentrl_lab.rewards.protocol import Attempt, is_finite_number
from agentrl_lab.utils.settings import Settings

ANSWERS = ("Yes", "No")


class RubricSettings(Settings):
    model: str = ""
    """For the reward `rubric`: the local model that judges."""
    questions: str = ""
    """Questions whose good answer is Yes, one on each line. By default each row's `rubric` column:
    a list of questions, or a mapping from each question to its weight."""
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
        return cls(load_policy(settings.model, device, precision), settings)

    def score(self, tasks: Sequence[Task], replies: Sequence[str]) -> list[float]:
        """A reward for each reply. One that is too long for the judge to read meets nothing."""
        rubrics, chat = [self.criteria(task) for task in tasks], self.judge.chat
        prompts = [
            [tuple(chat.prompt(judge_prompt(task, reply, question))) for question in rubric]
            for task, reply, rubric in zip(tasks, replies, rubrics, strict=True)
        ]
        distinct = dict.fromkeys(prompt for own in prompts for prompt in own)
        verdicts = self._ask([p for p in distinct if len(p) < self.judge.context_length])
        return [
            rubric_reward([verdicts[prompt] for prompt in own], list(rubric.values()))
            if all(prompt in verdicts for prompt in own)
            else 0.0
            for own, rubric in zip(prompts, rubrics, strict=True)
        ]

    def score_attempts(self, attempts: Sequence[Attempt]) -> list[float]:
        return self.score([each.task for each in attempts], [each.response for each in attempts])

    def criteria(self, task: Task) -> dict[str, float]:
        """Each question with its weight."""
        given = self.settings.questions or task.info.get("rubric") or []
        given = given.splitlines() if isinstance(given, str) else given
        if isinstance(given, Sequence):
            given = {str(question).strip(): 1.0 for question in given if str(question).strip()}
        # A table gives every row every question, with no weight where the row lacks it.
        pairs = given.items() if isinstance(given, Mapping) else []
        weights = {question: weight for question, weight in pairs if weight is not None}
        if not all(map(is_finite_number, weights.values())) or max([0, *weights.values()]) <= 0:
            raise UserError(
                f"{task.source} needs a `rubric` column: a list of questions, or a mapping from "
                "questions to weights, of which one is above 0. Or set rubric.questions."
            )
        return weights

    @torch.no_grad()
    def _ask(self, prompts: list[tuple[int, ...]]) -> dict[tuple[int, ...], bool]:
        model, size, verdicts = self.judge.model, self.settings.batch_size, []
        for start in range(0, len(prompts), size):
            rows = [[*prompt, self.yes] for prompt in prompts[start : start + size]]
            batch = Batch.of(rows, model.device, [[False] * (len(r) - 1) + [True] for r in rows])
            _, logits = score_actions(model, batch.ids, batch.attention, batch.actions)
            verdicts += (yes_probability(logits.float(), self.yes, self.no) > 0.5).tolist()
        return dict(zip(prompts, verdicts, strict=True))
