"""Offer a model to any program that speaks OpenAI's chat completions."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from agentrl_lab.cli.chat import load_for_use, run_config
from agentrl_lab.cli.models import Target
from agentrl_lab.utils.log import printable


def serve(
    target: Target,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    max_new_tokens: Annotated[
        int, typer.Option(min=1, help="The longest reply, if a request names no limit.")
    ] = 512,
    batch_size: Annotated[int, typer.Option(min=1, help="Replies in progress at once.")] = 32,
    device: Annotated[str, typer.Option(help="Such as cpu or cuda.")] = "auto",
) -> None:
    """Serve a run's model or any other at http://127.0.0.1:PORT/v1, until Ctrl+C."""
    import torch

    from agentrl_lab.api.server import Server
    from agentrl_lab.rollout.batched_writer import BatchedWriter
    from agentrl_lab.train.checkpoints import model_of

    with model_of(target) as model:
        policy = load_for_use(model, device, run_config(target, None))
        torch.seed()
        writer = BatchedWriter(policy, batch_size, max_new_tokens)
        with closing(Server(writer, Path(target).name, port)) as server:
            print(printable(f"Serving {target} at {server.address}/v1"), flush=True)
            with suppress(KeyboardInterrupt):
                server.wait()
