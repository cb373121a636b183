"""Exercise step_plan, from notebooks/v0_4_5_openrlhf_rlvr.ipynb.

Check it:  pytest labs/v0_4 -k step_plan
Stuck?     agentrl-lab hint step_plan
"""

from typing import Any


def step_plan(flags: dict[str, Any]) -> dict[str, int]:
    """How OpenRLHF divides a run into steps, and a step into updates.

    Args:
        flags: whole numbers under these names. Leave it unchanged.
            "data.max_samples": the prompts in one pass over the data.
            "train.num_episodes": the passes over the data.
            "rollout.batch_size": the prompts in one step.
            "rollout.n_samples_per_prompt": the samples of each prompt.
            "train.max_epochs": how often a step trains on each of its samples.
            "train.batch_size": the samples in one update, over all the GPUs.
            "train.micro_batch_size": the samples in one backward pass on one GPU.
            "actor.num_nodes" and "actor.num_gpus_per_node": the machines, and the GPUs in each.

    Returns:
        "steps": the steps of the run. Each pass drops the prompts that do not fill a last step.
        "samples": the samples of one step.
        "updates": the updates of one step.
        "accumulation": the backward passes that each GPU makes for one update.

    Raises:
        ValueError: if a step's samples do not make a whole number of updates, or an update does
            not give each GPU the same whole number of micro-batches.
    """
    prompts, update = flags["rollout.batch_size"], flags["train.batch_size"]
    samples = prompts * flags["rollout.n_samples_per_prompt"]
    gpus = flags["actor.num_nodes"] * flags["actor.num_gpus_per_node"]
    at_once = gpus * flags["train.micro_batch_size"]
    if samples % update:
        raise ValueError(f"A step's {samples} samples do not divide into updates of {update}.")
    if update % at_once:
        raise ValueError(f"The GPUs take {at_once} samples at once, but an update has {update}.")
    return {
        "steps": flags["data.max_samples"] // prompts * flags["train.num_episodes"],
        "samples": samples,
        "updates": samples // update * flags["train.max_epochs"],
        "accumulation": update // at_once,
    }
