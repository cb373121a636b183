"""Reinforcement learning for language agents: a course, and the library that it builds."""

from agentrl_lab import _released  # noqa: F401
