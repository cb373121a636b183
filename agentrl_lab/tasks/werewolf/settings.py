"""Who plays werewolf, and how they talk."""

from typing import Literal, Self

from pydantic import Field, model_validator

from agentrl_lab.utils.settings import Settings

Side = Literal["werewolf", "good_guy", "both"]


class WerewolfSettings(Settings):
    trainable_target: Side = "werewolf"
    """The side that the policy plays. `good_guy` is the village. With `both` it plays itself, or
    `league.opponents`."""
    opponent: str = "scripted"
    """The other side: `scripted`, `sceptic`, `random`, `varied`, `conformist`, `silent`,
    `amateur`, `model:NAME` for a frozen local model, or the address of an OpenAI-compatible
    endpoint, such as `http://127.0.0.1:8000/v1`."""
    speech: Literal["controlled", "free"] = "controlled"
    """With `free`, models are told the rules, may reason in private and say what they like."""
    opponent_tokens: int = Field(default=256, ge=1)
    """The longest reply of a model that is not being trained."""
    endpoint_model: str = ""
    """The model to ask an endpoint for. [Its key](rewards.md#keys) comes from the environment."""
    timeout: float = Field(default=60.0, gt=0)
    """Seconds to wait for an endpoint's reply."""
    opponent_temperature: float | None = Field(default=None, ge=0)
    """Of a model that is not being trained. By default 1 here, and an endpoint's own there."""
    retries: int = Field(default=3, ge=0)
    """Further tries after an endpoint times out, cannot be reached or is overloaded."""
    concurrency: int = Field(default=16, ge=1)
    """Requests that an opponent model handles at once."""

    @model_validator(mode="after")
    def _the_opponent_has_a_side(self) -> Self:
        if self.trainable_target == "both" and self.opponent != "scripted":
            raise ValueError(
                "with trainable_target=both, no side is left for the opponent. Choose a side, or "
                "name it in league.opponents or league.eval"
            )
        return self
