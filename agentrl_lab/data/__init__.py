"""Reading users' data: files, hub data sets and rows from Python."""

from agentrl_lab.data.reader import read_rows
from agentrl_lab.data.registry import register_data
from agentrl_lab.data.rows import Conversation, Preference, as_json
from agentrl_lab.data.tasks import Task

__all__ = ["Conversation", "Preference", "Task", "as_json", "read_rows", "register_data"]
