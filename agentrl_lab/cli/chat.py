"""Talk to a model in the terminal, or have a reward model score replies."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import typer

from agentrl_lab.cli.models import Target
from agentrl_lab.cli.runs import Mine, learners_code
from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message
from agentrl_lab.utils.log import log, printable


def chat(
    target: Target,
    system: Annotated[
        str | None, typer.Option(help="A system prompt. By default the run's.")
    ] = None,
    temperature: Annotated[float, typer.Option(min=0, help="0 takes the likeliest token.")] = 0.0,
    top_p: Annotated[float, typer.Option(min=0.001, max=1, help="The nucleus to sample.")] = 1.0,
    max_new_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 256,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**32 - 1, help="To repeat a chat.")
    ] = None,
    device: Annotated[str, typer.Option(help="Such as cpu or cuda.")] = "auto",
    mine: Mine = False,
) -> None:
    """Talk to a run's model or any other, a line a message. /new starts afresh and /quit ends."""
    import torch

    from agentrl_lab.envs.registry import ChatTools
    from agentrl_lab.lm.loading import is_reward_model
    from agentrl_lab.lm.sampling import Sampling
    from agentrl_lab.train.checkpoints import model_of

    config, sampling = run_config(target, system), Sampling(max_new_tokens, temperature, top_p)
    with learners_code(mine), model_of(target) as model:
        rl = config if config and config.kind == "prompts" else None
        tools = rl.spec.chat_tools(rl) if rl else ChatTools(None, [], system or "")
        system = tools.system_prompt if tools else ""
        opening: list[Message] = [{"role": "system", "content": system}] if system else []
        torch.seed() if seed is None else torch.manual_seed(seed)
        if is_reward_model(model):
            _score(model, device, opening)
            return
        policy = load_for_use(model, device, config)
        if tools:
            _converse(policy, opening, sampling, tools, rl.rollout.max_turns if rl else 1)
        else:
            _play(policy, rl, sampling)


def load_for_use(model: str, device: str, config: Any) -> Any:
    """In the precision that the run held its weights in, so that it needs no more memory."""
    from agentrl_lab.lm.loading import load_policy

    held: Any = config.stored if config else "float32"
    arguments = config and config.template_args
    return load_policy(model, device, held, stored=held, template_args=arguments)


def run_config(target: str, system: str | None) -> Any:
    """The config of the run that holds this model, if one does."""
    from agentrl_lab.runs import Run
    from agentrl_lab.train.checkpoints import run_holding, settings_for_use
    from agentrl_lab.train.resolve import resolve

    if not (run := run_holding(target)):
        return None
    stored = Run.open(run.path).config
    if "model" not in stored:
        raise UserError(
            f"{target} plays {stored.get('env')}, and has no language model to talk to."
        )
    prompt = {"system_prompt": system} if system is not None and "env" in stored else {}
    config: Any = resolve(settings_for_use(run) | prompt, "stored")
    return next(iter(config.data_sources().values()))


def _play(policy: Any, config: Any, sampling: Any) -> None:
    """For an environment that leads the conversation itself. Each line typed is a task."""
    from agentrl_lab.rollout.trajectory import as_records
    from agentrl_lab.runs.transcripts import transcript
    from agentrl_lab.train.builder import new_rollouts

    collector = new_rollouts(config).collector(policy)
    longest = min(sampling.max_new_tokens, config.rollout.max_new_tokens)
    log.info(
        f"Each line is played as a task in env={config.env}. Type its query, or a whole row as "
        'JSON, such as {"query": "...", "ground_truth": "..."}. The reward shown is only what the '
        "environment itself pays. /quit ends."
    )
    for line in _lines("task> "):
        if line == "/new":
            continue
        try:
            episodes = collector.collect(
                [_typed_task(line)], replace(sampling, max_new_tokens=longest)
            )
        except UserError as error:
            log.info(f"Error: {error}")
            continue
        print(printable(transcript(as_records(episodes)[0])), flush=True)


def _typed_task(line: str) -> Any:
    from agentrl_lab.data import Task, read_rows
    from agentrl_lab.data.values import unpack

    if isinstance(row := unpack(line), dict):
        return read_rows([row], "prompts")[0]
    return Task(line, "", "your task")


def _converse(
    policy: Any, opening: list[Message], sampling: Any, tools: Any, max_turns: int
) -> None:
    from agentrl_lab.lm.sampling import sample

    chat, schemas = policy.chat, tools.schemas
    if tools.note:
        log.info(tools.note)
    log.info("Type a message. /new starts afresh and /quit ends.")
    ids: list[int] = []
    text = ""
    for line in _lines("you> "):
        if line == "/new":
            ids = []
            continue
        said: list[Message] = [{"role": "user", "content": line}]
        for _ in range(max_turns):
            new = (
                chat.follow_up(said, ids[-1], text) if ids else chat.prompt(opening + said, schemas)
            )
            if len(ids) + len(new) + sampling.max_new_tokens > policy.context_length:
                log.info(
                    f"A reply might not fit in the model's {policy.context_length} tokens. "
                    "Try /new, a shorter message or a lower --max-new-tokens."
                )
                break
            (reply,) = sample(policy.model, [ids + new], sampling, chat.stop_ids)
            ids += new + reply.tokens
            print(
                printable(text := chat.reply(reply.tokens, may_call=bool(tools.toolbox))),
                flush=True,
            )
            if not reply.finished:
                log.info("(cut short by --max-new-tokens)")
            if not (said := _run_calls(text, tools.toolbox) if tools.toolbox else []):
                break


def _run_calls(reply: str, toolbox: Any) -> list[Message]:
    from agentrl_lab.tools.reading import read_calls
    from agentrl_lab.utils.event_loop import wait_for_all

    (observations,) = wait_for_all([toolbox.run(read_calls(reply))])
    for observation in observations:
        print(printable(f"tool> {observation.text}"), flush=True)
    return [{"role": "tool", "content": observation.text} for observation in observations]


def _score(name: str, device: str, opening: list[Message]) -> None:
    from agentrl_lab.rewards.model import load_reward_model

    model = load_reward_model(name, device)
    log.info(
        "This is a reward model. Type a prompt, then replies to score. /new changes the prompt."
    )
    prompt: list[Message] = []
    for line in _lines("> "):
        if line == "/new":
            prompt = []
        elif not prompt:
            prompt = [*opening, {"role": "user", "content": line}]
        else:
            score = model.score([[*prompt, {"role": "assistant", "content": line}]])
            print(f"score {score.item():+.2f}", flush=True)


def _lines(prompt: str) -> Iterator[str]:
    """What is typed or piped in, until /quit or the end."""
    try:
        while (line := input(prompt if sys.stdin.isatty() else "").strip()) != "/quit":
            if line:
                yield line
    except (EOFError, KeyboardInterrupt):
        return
