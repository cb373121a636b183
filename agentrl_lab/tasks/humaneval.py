"""HumanEval: 164 Python functions to finish, with their tests, for `env=code`."""

from agentrl_lab.data.downloads import PublicSet
from agentrl_lab.data.registry import register_data

HUMANEVAL = PublicSet(
    "humaneval",
    "programming problems by OpenAI (Chen et al., 2021). MIT.",
    "openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d/data",
)

# It has no parts. A run trains on the problems that its `eval.limit` does not hold out.
register_data("humaneval", lambda count, held_out: HUMANEVAL.tasks("HumanEval.jsonl.gz"))
