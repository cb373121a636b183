"""Little stories, which a hidden judge scores: the task of reward models, RLHF and DPO."""

from agentrl_lab.data import register_data
from agentrl_lab.tasks.stories.judge import story_preferences
from agentrl_lab.tasks.stories.writer import story_tasks

register_data("stories", story_tasks, judge="story_judge")
register_data(
    "stories", story_preferences, kind="preferences", training_rows=13000, judge="story_judge"
)
