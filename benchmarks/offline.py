"""One side of an SFT or DPO contest with TRL, for `speed.py`.

Both get the same model and the same 8 chats in each step, and learn from the replies only.
The chats are GSM8K's problems with their solutions, which are of very uneven length. For DPO, the
next problem's solution stands in as the rejected reply.
"""

import json
import statistics
import tempfile
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from contest import (
    COMMON,
    JOB,
    SMALL,
    clock,
    finish,
    forward_operations,
    later_steps,
    tick,
    trl_arguments,
)

from agentrl_lab.base.splits import load_splits
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.offline.settings import OfflineConfig
from agentrl_lab.train.builder import build
from agentrl_lab.train.resolve import load_config

IS_DPO = JOB["work"] == "dpo"


def settings() -> OfflineConfig:
    with Path(JOB["gsm8k"]).open(encoding="utf-8") as file:
        problems = list(map(json.loads, islice(file, 101)))
    rows = [
        {"prompt": row["question"], "chosen": row["answer"], "rejected": other["answer"]}
        if IS_DPO
        else {"prompt": row["question"], "completion": row["answer"]}
        for row, other in pairwise(problems)
    ]
    keys = COMMON | {"model": SMALL, "data.train": rows, "steps": JOB["steps"], "optim.lr": 1e-6}
    keys |= {"batch_size": 4, "algo.sft_coef": 0} if IS_DPO else {"batch_size": 8}
    config = load_config(JOB["work"], keys)
    assert isinstance(config, OfflineConfig)
    return config


def ours(config: OfflineConfig) -> dict[str, float]:
    trainer, losses, operations = build(config)[0], [], []
    tick()
    for _ in range(config.steps):
        losses.append(trainer.step()["loss"])
        tick()
    for step in range(1, config.steps + 1):
        examples = rows_for_step(trainer.examples, config.batch_size, step, config.seed)
        ids = [row for example in examples for row in example.ids]
        actions = [row for example in examples for row in example.actions]
        # One pass forward and two backward, and for DPO one more under the reference.
        operations.append((3 + IS_DPO) * sum(forward_operations(trainer.network, ids, actions)))
    return {"loss": statistics.mean(losses), "operations": later_steps(operations)}


def as_trl(row: Any) -> dict[str, Any]:
    if IS_DPO:
        chosen, rejected = row.chats
        return {"prompt": chosen[:-1], "chosen": chosen[-1:], "rejected": rejected[-1:]}
    return {"prompt": row.messages[:-1], "completion": row.messages[-1:]}


def peer(config: OfflineConfig) -> dict[str, float]:
    import datasets
    import trl

    training, _ = load_splits(config.data, config.kind, 1)
    rows = [
        as_trl(row)
        for step in range(1, config.steps + 1)
        for row in rows_for_step(training, config.batch_size, step, config.seed)
    ]
    kinds = (trl.DPOTrainer, trl.DPOConfig) if IS_DPO else (trl.SFTTrainer, trl.SFTConfig)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = kinds[1](
            train_sampling_strategy="sequential",
            padding_free=JOB["padding_free"],
            max_length=None,
            **trl_arguments(config, config.batch_size, scratch),
        )
        data = datasets.Dataset.from_list(rows)
        trainer = kinds[0](config.model, args=arguments, train_dataset=data, callbacks=[clock()])
        trainer.train()
    return {"loss": statistics.mean(row["loss"] for row in trainer.state.log_history[:-1])}


if __name__ == "__main__":
    finish((ours if JOB["side"] == "ours" else peer)(settings()))
