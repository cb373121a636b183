"""An agent on pydantic-ai, with a typed answer. It holds no training code."""

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentrl_lab.tools import calculator as calculate


class Answer(BaseModel):
    number: int


def calculator(expression: str) -> str:
    return calculate(expression)


async def run(task, base_url):
    model = OpenAIResponsesModel("policy", provider=OpenAIProvider(base_url, "unused"))
    result = await Agent(model, tools=[calculator], output_type=Answer).run(task.query)
    return result.output.number
