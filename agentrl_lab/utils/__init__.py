"""Plumbing that knows nothing of RL: files, settings, progress and waiting."""
