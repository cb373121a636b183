"""An agent on the OpenAI Agents SDK: `pip install openai-agents`. It holds no training code.

agentrl-lab train calculator agent=examples/agents/sdk_agent.py optim.lr=2e-4 --out runs/sdk
"""

import ssl

from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from agentrl_lab.tools import calculator as calculate

CERTIFICATES = ssl.create_default_context()  # slow to load, so all clients share them


@function_tool
async def calculator(expression: str) -> str:
    """Work out an arithmetic expression."""
    return calculate(expression)


async def run(task, base_url):
    http = DefaultAsyncHttpxClient(verify=CERTIFICATES)
    async with AsyncOpenAI(base_url=base_url, api_key="unused", http_client=http) as client:
        model = OpenAIResponsesModel("policy", client)
        result = await Runner.run(Agent("solver", model=model, tools=[calculator]), task.query)
        return result.final_output
