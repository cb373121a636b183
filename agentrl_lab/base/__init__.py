"""What every trainer is built from: shared settings, data splits, optimisers and LoRA."""
