"""Where the Ray and vLLM engines run."""

from pydantic import Field

from agentrl_lab.utils.settings import Settings


class RaySettings(Settings):
    address: str | None = None
    """For `rollout.engine=ray`: a cluster that this machine is a node of, as in `10.0.0.5:6379` or
    `auto`. Without it, Ray is started here, on loopback."""
    workers: int = Field(default=2, ge=1)
    """Actors that sample, each with a copy of the model."""
    cpus: int = Field(default=1, ge=1)
    """Threads for each."""
    gpus: float = Field(default=0.0, ge=0, le=1)
    """The share of a GPU for each."""
    timeout: float = Field(default=300.0, gt=0)
    """Seconds to wait for the cluster to start a worker."""


class VllmSettings(Settings):
    python: str | None = None
    """For `rollout.engine=vllm`: the Python of an environment with vLLM, if this one lacks it."""
    memory: float = Field(default=0.3, gt=0, lt=1)
    """The share of the GPU that vLLM takes, raised if it would not hold the weights and 3 GB more.
    The trainer needs the rest."""
