"""Training on rows that were written beforehand: SFT, reward models and DPO."""
