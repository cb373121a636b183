"""What every export holds: the tasks, the user's files, the model, and a copy of our code."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from agentrl_lab.backends.exported import NO_CHOICES
from agentrl_lab.base.splits import Data
from agentrl_lab.data.functions import row_tools
from agentrl_lab.data.identity import digest
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.lifecycle import opening_turn
from agentrl_lab.envs.single_turn import opening_messages
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import adapter_in, is_tiny, load_policy, locate
from agentrl_lab.rewards.names import load_rewards, parse_reward, reward_in_file
from agentrl_lab.rewards.registry import REWARDS
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.trajectory import task_record
from agentrl_lab.tools.mcp import MCP
from agentrl_lab.tools.registry import find_tools, tool_sources
from agentrl_lab.utils.files import write_text
from agentrl_lab.utils.log import log
from agentrl_lab.utils.plugins import is_users_code, load_module, with_neighbours
from agentrl_lab.utils.settings import expand_home

PACKAGE = Path(__file__).parents[1]
NOT_EXPORTED = ("base", "classic", "cli", "course", "offline", "rl", "runs", "train")


def checked_tasks(config: RLConfig, data: Data, framework: str) -> tuple[list[Task], list[Task]]:
    """The training and held-out tasks, once their environment is known to fit one sequence."""
    tasks, held_out = data[""].train, data[""].held_out
    config.check_rows(tasks + held_out)
    if lossy := sorted({k for t in tasks + held_out for k, v in t.info.items() if not _is_json(v)}):
        log.info(
            f"Note: JSON cannot hold the values of {', '.join(lossy)}, "
            "so the export has them as text."
        )
    opening = opening_turn(config.build_envs(), tasks[0])
    if len(opening.ask) > 1:
        raise UserError(f"env={config.env} has several seats. {framework} can train only one.")
    if opening.choices and config.rollout.constrain:
        raise UserError(f"{framework} {NO_CHOICES}")
    if any(wanted.tools or wanted.schema for wanted in opening.formats.values()):
        log.info(
            f"Note: {framework} samples freely, whatever the agent's tool_choice or schema. "
            "A reply that breaks the agent is a failed episode."
        )
    return tasks, held_out


@contextmanager
def building(out: Path, config: RLConfig, has_model: bool) -> Iterator[Path]:
    """A folder that is filled aside and then moved, so that a failure leaves no half of one."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        yield (folder := Path(scratch) / "export")
        stored = config.model_dump() | (
            {"model": str(out.resolve() / "model")} if has_model else {}
        )
        write_text(folder / "config.yaml", yaml.safe_dump(stored, sort_keys=False))
        out.mkdir(exist_ok=True)
        for path in folder.iterdir():
            shutil.move(path, out)


def context_length(config: RLConfig) -> int:
    context = min(config.rollout.max_context, model_facts(config.model)["context"])
    if config.rollout.max_new_tokens >= context:
        raise UserError(f"rollout.max_new_tokens leaves no room in a context of {context}.")
    return context


def labelled_rows(
    config: RLConfig, tasks: list[Task], held_out: list[Task]
) -> dict[str, list[tuple[Task, str]]]:
    """The training rows in the order of our own loop, repeated if the run needs more.

    A label holds its whole task as JSON, since it is all of a row that reaches our code again.
    """
    rewards, env = parse_reward(config.paid_reward), str(config.env)
    kinds = {reward_in_file(name)[0] if is_users_code(name) else name for name in rewards}
    is_trls = env.endswith(".py") and hasattr(load_module(env), "environment_factory")
    needs_row = is_trls or not kinds.isdisjoint({"trl", "verl", "reasoning_gym"})

    def labelled(task: Task) -> tuple[Task, str]:
        record = task_record(task) | ({"row": task.row} if needs_row else {})
        return task, json.dumps(record, ensure_ascii=False, default=str)

    count = max(len(tasks), config.steps * config.rollout.prompts)
    ordered = rows_for_step(tasks, count, 1, config.seed)
    return {"train": [*map(labelled, ordered)], "eval": [*map(labelled, held_out)]}


def needs_an_agent(config: RLConfig, tasks: list[Task]) -> bool:
    """A reward file sees only text, and leaves the prompts to the framework's own handling."""
    if not config.spec.one_turn or config.template_args or "length" in parse_reward(config.reward):
        return True
    if any(map(row_tools, tasks)):
        return True
    # It may read <image> as a picture, and a spelled-out control token as the real one.
    special = re.compile(r"<image>|<\|.*?\|>")
    texts = (m["content"] for task in tasks for m in opening_messages(task, config.system_prompt))
    return not model_facts(config.model)["has_template"] or any(map(special.search, texts))


def model_facts(name: str) -> dict[str, Any]:
    """What a local model's files say. A hub model is not downloaded just to be exported."""
    folder = Path(locate(name))

    def read(file: str) -> dict[str, Any]:
        exists = (folder / file).is_file()
        return json.loads((folder / file).read_text(encoding="utf-8")) if exists else {}

    ends = read("generation_config.json").get("eos_token_id") or []
    template = (folder / "chat_template.jinja").exists() or not folder.is_dir()
    return {
        "context": read("config.json").get("max_position_embeddings", 2**20),
        "stop_ids": ends if isinstance(ends, list) else [ends],
        "has_template": template or "chat_template" in read("tokenizer_config.json"),
    }


def task_settings(config: RLConfig, folder: Path, served: str | None) -> dict[str, Any]:
    """What the adapter needs, with the user's files copied in and named by their new places."""
    weights = {} if served else parse_reward(config.paid_reward)
    parts = [f"{weight!r}*{_bring_function(name, folder)}" for name, weight in weights.items()]
    judge = None if served else config.chosen_judge(one_turn=config.spec.one_turn)
    sources = tool_sources(config.tools.use) if "tools" in config.spec.reads else []
    tools = [_bring_tools(name, folder) for name in sources]
    if not is_users_code(env := str(config.env)):
        _require_built_in("environment", env, config.spec.build)
    return {
        "stop_ids": model_facts(config.model)["stop_ids"],
        "env": _bring_file(env, folder) if is_users_code(env) else env,
        "agent": config.agent and _bring_file(str(config.agent), folder),
        "agent_timeout": config.agent_timeout,
        "context": config.context.model_dump(),
        "env_args": config.env_args,
        "own_settings": _own_settings(config, folder),
        "template_args": config.template_args,
        "scoring": config.scoring.model_dump(),
        "llm_judge": config.llm_judge.model_dump(),
        "reward": " + ".join(parts) or None,
        "judge": judge and _bring_function(str(judge), folder),
        "system_prompt": config.system_prompt,
        "prompt_fields": config.prompt_fields,
        "tools": config.tools.model_dump() | {"use": ",".join(tools) or "none"},
        "constrain": config.rollout.constrain and not config.agent,
        "max_turns": config.rollout.max_turns,
        "max_new_tokens": config.rollout.max_new_tokens,
    }


def _own_settings(config: RLConfig, folder: Path) -> dict[str, Any]:
    """A registered environment's section, with the files that it names copied in."""
    if not config.spec.settings:
        return {}
    section = config.own_settings.model_dump()
    for key in config.spec.files:
        source, place = expand_home(section[key] or "?"), Path("user", key)
        if not source.exists():
            continue
        if source.suffix == ".py":
            section[key] = _bring_file(section[key], folder)
            continue
        (folder / place).mkdir(parents=True)
        section[key] = (place / source.resolve().name).as_posix()
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / section[key])
    return {str(config.env): section}


def _bring_function(name: str, folder: Path) -> str:
    if name != "llm_judge":
        load_rewards(name, lambda name: None)
    if name.endswith(".py"):
        return _bring_file(name, folder)
    if name in REWARDS:
        _require_built_in("reward", name, REWARDS[name])
    return name


def _bring_tools(name: str, folder: Path) -> str:
    if name.startswith(MCP):
        if "://" not in name:
            raise UserError(f"{name} starts a program on this machine. Give a server's address.")
        return name
    if name.endswith(".py"):
        return _bring_file(name, folder)
    _require_built_in("tool", name, find_tools(name)[0])
    return name


def _require_built_in(kind: str, name: str, code: Any) -> None:
    if not code.__module__.startswith("agentrl_lab."):
        raise UserError(f"The {kind} '{name}' exists only in this process. Put it in a file.")


def _bring_file(name: str, folder: Path) -> str:
    """With the files beside it that it imports. Each of the user's folders becomes one here."""
    source = expand_home(name).absolute()
    place = Path("user", digest(str(source.parent.resolve()))[:8])
    for file in with_neighbours(source):
        target = folder / place / file.relative_to(source.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    # A setting gives commas, spaces and signs a meaning, and no import can name such a file.
    stem = re.sub(r"\W", "_", source.stem)
    (folder / place / source.name).replace(folder / place / f"{stem}.py")
    return f"{place.as_posix()}/{stem}.py"


def bring_model(name: str, folder: Path, place: str, always: bool = False) -> str:
    """A tiny model is copied in, and an adapter merged. Any other model stays where it is."""
    source = locate(name)
    if adapter_in(name):
        load_policy(name, "cpu", "float32").save(folder / place)
        return place
    if always or is_tiny(name):
        shutil.copytree(source, folder / place, ignore=shutil.ignore_patterns("adapter"))
        return place
    return str(Path(source).resolve()) if Path(source).is_dir() else source


def _is_json(value: Any) -> bool:
    try:
        return bool(json.dumps(value))
    except (TypeError, ValueError):
        return False


def write_hook(folder: Path, templates: Path, name: str) -> str:
    """The file that the framework loads, and the copy of our code that it imports."""
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.wit")]:
        if path.relative_to(PACKAGE).parts[0] not in NOT_EXPORTED:
            target = folder / path.relative_to(PACKAGE.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    write_text(folder / name, render(templates, name))
    return name


def render(templates: Path, name: str, **fields: Any) -> str:
    options: dict[str, Any] = {"trim_blocks": True, "keep_trailing_newline": True}
    jinja = Environment(loader=FileSystemLoader(templates), undefined=StrictUndefined, **options)
    return jinja.get_template(f"{name}.jinja").render(**fields)
