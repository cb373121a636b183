"""The model families that the fast path serves, each described by how it differs from Llama."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Family:
    """To add one, describe it here and name it in `ARCHITECTURES` in the tests of sampling.

    Attributes:
        mlp: the name of a layer's feed-forward part.
        gate_up: the names of its gate and up matrices, or of one matrix that holds both.
        down: the name of its last matrix.
        embedding_factor: the config's key for a number that multiplies the embeddings.
        residual_factor: likewise, for what each part of a layer adds.
        logit_divisor: likewise, for a number that divides the logits.
        fits: whether a config of this family is a plain decoder.
    """

    mlp: str = "mlp"
    gate_up: tuple[str, ...] = ("gate_proj", "up_proj")
    down: str = "down_proj"
    embedding_factor: str = ""
    residual_factor: str = ""
    logit_divisor: str = ""
    fits: Callable[[Any], bool] = lambda config: True


_GRANITE: dict[str, Any] = {
    "embedding_factor": "embedding_multiplier",
    "residual_factor": "residual_multiplier",
    "logit_divisor": "logits_scaling",
}
FAMILIES = {
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3"], Family()),
    "granite": Family(**_GRANITE),
    "granitemoehybrid": Family(
        mlp="shared_mlp",
        gate_up=("input_linear",),
        down="output_linear",
        fits=lambda config: (
            all("attention" in kind and "linear" not in kind for kind in config.layer_types)
            and not config.num_local_experts
            and config.position_embedding_type == "rope"
        ),
        **_GRANITE,
    ),
}


def is_lean(model: Any) -> bool:
    """Whether the fast path computes what this model's own `forward` does."""
    config = model.config
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return (
        config.model_type in FAMILIES
        and FAMILIES[config.model_type].fits(config)
        and not getattr(config, "sliding_window", None)
        and rope in ("default", "llama3", "yarn")  # the others change with the sequence's length
    )
