"""An agent on smolagents. It holds no training code."""

from smolagents import OpenAIModel, ToolCallingAgent, tool

from agentrl_lab.tools import calculator as calculate


@tool
def calculator(expression: str) -> str:
    """Work out arithmetic.

    Args:
        expression: A sum.
    """
    return calculate(expression)


async def run(task, base_url):
    model = OpenAIModel("policy", api_base=base_url, api_key="unused")
    return ToolCallingAgent([calculator], model, max_steps=2).run(task.query)
