"""An agent on LangChain, with a structured answer. It holds no training code."""

from langchain_agent import solve
from pydantic import BaseModel


class Answer(BaseModel):
    number: int


async def run(task, base_url):
    return (await solve(task, base_url, response_format=Answer))["structured_response"].number
