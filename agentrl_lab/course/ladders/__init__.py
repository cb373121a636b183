"""Real models on public tasks, measured rung by rung: untrained, prompted, after SFT, after RL."""
