"""An agent on LangChain. It holds no training code."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from agentrl_lab.tools import calculator as calculate


def calculator(expression: str) -> str:
    """Work out arithmetic."""
    return calculate(expression)


async def solve(task, base_url, **options):
    model = ChatOpenAI(model="policy", base_url=base_url, api_key="unused")
    agent = create_agent(model, [calculator], **options)
    return await agent.ainvoke({"messages": [{"role": "user", "content": task.query}]})


async def run(task, base_url):
    return (await solve(task, base_url))["messages"][-1].content
