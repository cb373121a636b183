"""Environments for language models: the protocol, the registry, one turn, and tool use."""

from agentrl_lab.envs import agent, code, openenv, search, textarena, users  # noqa: F401  (importing registers them)
from agentrl_lab.envs.protocol import Env, MakeEnv, Reply, Turn
from agentrl_lab.envs.registry import EnvSettings, register_env
from agentrl_lab.envs.single_turn import SingleTurnEnv
from agentrl_lab.envs.tool_use import ToolEnv
from agentrl_lab.utils.settings import Settings

__all__ = [
    "Env",
    "EnvSettings",
    "MakeEnv",
    "Reply",
    "Settings",
    "SingleTurnEnv",
    "ToolEnv",
    "Turn",
    "register_env",
]
