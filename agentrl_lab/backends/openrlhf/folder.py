"""Write a folder that trains one of our configs on OpenRLHF. docs/openrlhf.md lists its files."""

import json
import shlex
from pathlib import Path

from agentrl_lab.backends.bundle import (
    bring_model,
    building,
    checked_tasks,
    context_length,
    labelled_rows,
    needs_an_agent,
    render,
    task_settings,
    write_hook,
)
from agentrl_lab.backends.exported import FORMAT
from agentrl_lab.backends.openrlhf import flags as translate
from agentrl_lab.backends.openrlhf.adapter import MANIFEST
from agentrl_lab.backends.openrlhf.flags import Flags, Profile
from agentrl_lab.backends.openrlhf.install import Version
from agentrl_lab.base.splits import Data
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.single_turn import opening_messages
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import is_tiny
from agentrl_lab.rewards.names import names_a_model, parse_reward
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.utils.files import write_text

TEMPLATES = Path(__file__).with_name("templates")
DEFAULT_SIZE: dict[str, tuple[int, int]] = {"hybrid": (1, 1), "cluster": (2, 8), "async": (1, 2)}


def write_folder(
    config: RLConfig,
    data: Data,
    out: Path,
    *,
    profile: Profile,
    version: Version,
    nodes: int | None,
    gpus: int | None,
    agent: bool,
    copy_model: bool = False,
) -> None:
    """`copy_model` brings the model along whatever its size, as for a temporary one."""
    if config.spec.several_seats:
        raise UserError(f"env={config.env} has several seats. OpenRLHF can train only one.")
    served = _served_reward_model(config, agent)
    translate.refuse_the_inexpressible(config, version, served_model=served is not None)
    nodes, gpus = nodes or DEFAULT_SIZE[profile][0], gpus or DEFAULT_SIZE[profile][1]
    hardware = translate.profile_flags(config, profile, nodes, gpus)
    tasks, held_out = checked_tasks(config, data, "OpenRLHF")
    with building(out, config, copy_model) as folder:
        task = {"model": bring_model(config.model, folder, "model", copy_model)}
        task |= task_settings(config, folder, served)
        context = context_length(config)
        as_agent = served is None and (agent or needs_an_agent(config, tasks + held_out))
        flags: Flags = {"actor.model_name_or_path": task["model"]}
        if served:
            flags["reward.model_name_or_path"] = bring_model(served, folder, "reward-model")
        else:
            flags["train.agent_func_path" if as_agent else "reward.remote_url"] = write_hook(
                folder, TEMPLATES, "agent.py" if as_agent else "reward.py"
            )
        flags |= _write_data(config, folder, tasks, held_out, as_agent)
        flags |= translate.algorithm_flags(config, context, version)
        manifest = {"format": FORMAT, "version": version, "task": task, "flags": flags}
        write_text(folder / MANIFEST, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")
        lines = [shlex.join(words) for words in translate.as_words(flags | hardware)]
        facts = {"version": version, "profile": profile, "nodes": nodes, "gpus": gpus}
        for name in ("run.sh", "README.md"):
            write_text(folder / name, render(TEMPLATES, name, lines=lines, **facts))
        (folder / "run.sh").chmod(0o755)


def _served_reward_model(config: RLConfig, agent: bool) -> str | None:
    """The reward model for OpenRLHF to run itself, if the reward is one."""
    weights = parse_reward(config.paid_reward)
    if not (models := [name for name in weights if names_a_model(name)]):
        return None
    if list(weights.values()) != [1.0] or not config.spec.one_turn or agent:
        raise UserError(
            f"reward={config.reward}: OpenRLHF takes a reward model only by itself, for one turn."
        )
    if is_tiny(models[0]) != is_tiny(config.model):
        raise UserError(f"reward={models[0]}: OpenRLHF needs it to share the policy's tokenizer.")
    return models[0]


def _write_data(
    config: RLConfig, folder: Path, tasks: list[Task], held_out: list[Task], as_agent: bool
) -> Flags:
    for name, rows in labelled_rows(config, tasks, held_out).items():
        records = (
            {
                "prompt": task.query if as_agent else opening_messages(task, config.system_prompt),
                "label": label,
            }
            for task, label in rows
        )
        write_text(folder / f"{name}.jsonl", "".join(json.dumps(r) + "\n" for r in records))
    return {
        "data.prompt_dataset": "train.jsonl",
        "data.input_key": "prompt",
        "data.label_key": "label",
        "data.apply_chat_template": not as_agent,
    }
