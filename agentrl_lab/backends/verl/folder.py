"""Write a folder that trains one of our configs on verl."""

import shlex
from pathlib import Path

from agentrl_lab.backends import bundle
from agentrl_lab.backends.exported import FORMAT
from agentrl_lab.backends.verl import overrides as translate
from agentrl_lab.backends.verl.overrides import ROLLOUT, VERSION
from agentrl_lab.base.splits import Data
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.single_turn import opening_messages
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.utils.files import write_json, write_text

TEMPLATES = Path(__file__).with_name("templates")
CPUS_EACH, CPUS_BESIDE = 3, 3  # that verl reserves in Ray: for each device, and for the rest


def write_verl_folder(
    config: RLConfig,
    data: Data,
    out: Path,
    nodes: int | None,
    gpus: int | None,
    copy_model: bool = False,
) -> None:
    if config.spec.several_seats:
        raise UserError(f"env={config.env} has several seats. verl pays only one.")
    translate.refuse_the_inexpressible(config)
    own_gpus = gpus or 1
    nodes, gpus = translate.cluster_size(config, nodes, gpus)
    scripts = {
        "gpu": translate.placement_overrides(config, 1, own_gpus),
        "cluster": translate.placement_overrides(config, nodes, gpus),
        "npu": translate.placement_overrides(config, 1, gpus, npu=True),
    }
    tasks, held_out = bundle.checked_tasks(config, data, "verl")
    with bundle.building(out, config, copy_model) as folder:
        model = bundle.bring_model(config.model, folder, "model", copy_model)
        task = {"model": model} | bundle.task_settings(config, folder, None)
        overrides = translate.algorithm_overrides(config, bundle.context_length(config), model)
        if bundle.needs_an_agent(config, tasks + held_out):
            bundle.write_hook(folder, TEMPLATES, "agentrl_loop.py")
            write_text(folder / "loops.yaml", bundle.render(TEMPLATES, "loops.yaml"))
            overrides[f"{ROLLOUT}.agent.agent_loop_config_path"] = "loops.yaml"
            overrides[f"{ROLLOUT}.agent.default_agent_loop"] = "agentrl"
        else:
            hook = bundle.write_hook(folder, TEMPLATES, "reward.py")
            overrides["reward.custom_reward_function.path"] = hook
        for name, rows in bundle.labelled_rows(config, tasks, held_out).items():
            _write_parquet(folder / f"{name}.parquet", rows, config.system_prompt)
        manifest = {"format": FORMAT, "version": VERSION, "task": task, "overrides": overrides}
        write_json(folder / "verl.json", manifest)
        facts = {"version": VERSION, "nodes": nodes, "gpus": gpus, "own_gpus": own_gpus}
        for target, placement in scripts.items():
            lines = [*map(shlex.quote, translate.as_words(overrides | placement))]
            cpus = CPUS_BESIDE + CPUS_EACH * placement["trainer.n_gpus_per_node"]
            script = bundle.render(
                TEMPLATES, "run.sh", lines=lines, target=target, cpus=cpus, **facts
            )
            write_text(path := folder / f"run_{target}.sh", script)
            path.chmod(0o755)
        write_text(folder / "README.md", bundle.render(TEMPLATES, "README.md", **facts))


def _write_parquet(path: Path, rows: list[tuple[Task, str]], system_prompt: str) -> None:
    import pyarrow.parquet

    records = [
        {
            "data_source": "agentrl",
            "prompt": opening_messages(task, system_prompt),
            "reward_model": {"style": "rule", "ground_truth": task.ground_truth},
            "extra_info": {"index": number, "task": label},
        }
        for number, (task, label) in enumerate(rows)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
