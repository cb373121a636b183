"""Tools that a model can call: the `@tool` decorator, a calculator and a Python sandbox."""

from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.definition import tool
from agentrl_lab.tools.maths import calculator
from agentrl_lab.tools.sandbox import Execution, python
from agentrl_lab.tools.toolbox import Toolbox

__all__ = ["Execution", "ToolCall", "Toolbox", "calculator", "python", "tool"]
