"""Text-to-SQL: each row brings its own database, and a query is right if its result is.

From the course's folder:

    agentrl-lab check-env examples/sql/sql.yaml
    agentrl-lab train examples/sql/sql.yaml --out runs/sql
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Mapping

from agentrl_lab.data import Task
from agentrl_lab.envs import Reply, Turn
from agentrl_lab.rewards import Attempt

QUERY = re.compile(r"\bSELECT\b.*?(?=;|```|\n\n|\Z)", re.DOTALL | re.IGNORECASE)
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
MOST_INSTRUCTIONS, MOST_ROWS, LONGEST_VALUE = 1_000_000, 1000, 10_000


class Database:
    """The model writes a query. If SQLite refuses it, the model reads the error and tries again."""

    def __init__(self, task: Task, tries: int = 2) -> None:
        self.task, self.tries_left = task, tries
        self.connection = sqlite3.connect(":memory:")
        self.result: list[tuple] | None = None

    def reset(self) -> Turn:
        self.connection.executescript(self.task.info["schema"] + self.task.info["rows"])
        # A model's query may only read, and only for a bounded time and memory.
        self.connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
        )
        self.connection.set_progress_handler(lambda: True, MOST_INSTRUCTIONS)
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
        self.expected = self.run(self.task.ground_truth)
        return ask(f"{self.task.info['schema']}\n\nWrite one SQL query: {self.task.query}")

    def step(self, replies: Mapping[str, Reply]) -> Turn:
        self.tries_left -= 1
        query = QUERY.search(replies["assistant"].text)
        try:
            self.result = self.run(query[0] if query else replies["assistant"].text)
        except (sqlite3.Error, ValueError) as error:
            if self.tries_left:
                return ask(f"Error: {error}. Write the query again.")
        return Turn()

    def run(self, query: str) -> list[tuple]:
        return self.connection.execute(query).fetchmany(MOST_ROWS)

    def close(self) -> None:
        self.connection.close()


def ask(text: str) -> Turn:
    return Turn({"assistant": [{"role": "user", "content": text}]})


def reward(attempt: Attempt) -> dict[str, float]:
    """1 for the right rows in any order, and a little for any query that gives rows."""
    result, expected = attempt.env.result, attempt.env.expected
    is_right = result is not None and Counter(result) == Counter(expected)
    return {
        "reward": 1.0 if is_right else 0.1 * bool(result),
        "accuracy": is_right,
        "valid_rate": bool(result),
    }


make_env = Database
