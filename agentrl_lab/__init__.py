"""Reinforcement learning for language agents: a course, and the library that it builds."""
