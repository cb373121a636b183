"""Exercise training_bytes, from notebooks/v0_4_5_openrlhf_rlvr.ipynb.

Check it:  pytest labs/v0_4 -k training_bytes
Stuck?     agentrl-lab hint training_bytes
"""


def training_bytes(parameters: int, gpus: int, zero_stage: int, adam_offload: bool) -> float:
    """What each GPU holds of a model that is trained with Adam in mixed precision.

    A parameter needs 2 bytes of weight, 2 of gradient, and 12 of optimiser state. ZeRO shares out
    among the GPUs the optimiser state from stage 1, the gradients too from stage 2, and the weights
    too at stage 3. What is not shared out, every GPU holds in full. Activations are left out.

    Args:
        parameters: how many the model has.
        gpus: how many train it together.
        zero_stage: 0, 1, 2 or 3.
        adam_offload: if true, the optimiser state is in main memory and takes none of the GPU's.
    """
    optimiser = 0 if adam_offload else 12 / (gpus if zero_stage >= 1 else 1)
    gradients = 2 / (gpus if zero_stage >= 2 else 1)
    weights = 2 / (gpus if zero_stage >= 3 else 1)
    return parameters * (weights + gradients + optimiser)
