"""Seven-player werewolf. docs/werewolf.md has the rules."""

from agentrl_lab.data import register_data
from agentrl_lab.envs import register_env
from agentrl_lab.tasks.werewolf.factory import werewolf_envs
from agentrl_lab.tasks.werewolf.seeds import seed_tasks
from agentrl_lab.tasks.werewolf.settings import WerewolfSettings

register_data("seeds", seed_tasks, training_rows=300)
register_data("many-seeds", seed_tasks, training_rows=10_000)
register_env(
    "werewolf",
    werewolf_envs,
    settings=WerewolfSettings,
    reads=("system_prompt",),
    several_seats=True,
)
