"""The course's tasks, each with its data, environment, reward and demonstrations.

Importing a task registers it, through the same functions that a user's own task would call.
"""

from agentrl_lab.tasks import (  # noqa: F401
    babyai,
    calls,
    cipher,
    diary,
    facts,
    favours,
    functions,
    house,
    humaneval,
    instructions,
    shop,
    stories,
    story_problems,
    sums,
    svamp,
    typed_calls,
    werewolf,
    word_problems,
    xquad,
)
