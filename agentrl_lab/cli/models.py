"""Commands for trained models: measure one, talk to one, or compare ways to train one."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from agentrl_lab.cli.runs import Mine, Overrides, learners_code
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import notes, printable
from agentrl_lab.utils.settings import expand_home

if TYPE_CHECKING:
    from agentrl_lab.base.settings import RunConfig

Target = Annotated[str, typer.Argument(help="A run folder, a model folder, a hub name or tiny.")]


def evaluate(
    target: Annotated[
        str, typer.Argument(help="A run folder, a model, or an OpenAI-style endpoint's address.")
    ],
    overrides: Overrides = None,
    recipe: Annotated[
        str | None,
        typer.Option(help="Measure as this recipe or YAML file does, not as the run did."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the episodes, pass rates and a report.")
    ] = None,
    split: Annotated[Literal["train", "eval"], typer.Option(help="Which rows to play.")] = "eval",
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    mine: Mine = False,
) -> None:
    """Measure a run, a model or an endpoint on held-out cases."""
    from agentrl_lab.runs.scores import describe_interval, show_score
    from agentrl_lab.train import evaluate
    from agentrl_lab.train.resolve import parse_overrides

    with learners_code(mine):
        keys = parse_overrides(overrides or [])
        result = evaluate(target, keys, recipe=recipe, quiet=False, out=out, split=split)
    if as_json:
        counts = {"n_eval": result.n_eval} | ({"n_seen": result.n_seen} if result.n_seen else {})
        print(json.dumps({"metric": result.metric, **counts, **result.figures}))
        return
    score = show_score(result.metric, result.figures[result.metric])
    interval = describe_interval(result.metric, result.figures[result.metric], result.n_eval)
    kind = "Training-set" if result.n_seen or split == "train" else "Held-out"
    print(f"{kind} {result.metric.replace('_', ' ')}: {score} (n = {result.n_eval}{interval})")
    for name, value in result.figures.items():
        if name != result.metric:
            print(printable(f"  {name}: {show_score(name, value)}"))
    if out:
        _describe_stored(expand_home(out))


def _describe_stored(folder: Path) -> None:
    from agentrl_lab.runs import Run
    from agentrl_lab.runs.doctor import diagnose
    from agentrl_lab.runs.measurement import describe_tasks
    from agentrl_lab.runs.outcomes import failures

    if episodes := (run := Run(folder)).result_episodes():
        print("\n".join(describe_tasks(episodes)))
    for cause, found in failures(episodes).items():
        print(f"  {len(found)} of {len(episodes)} episodes: it {cause}")
    for finding in diagnose(run):
        print(printable(str(finding)))
    print(f"Report: {run.report}")


def compare(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="CONFIG... [KEY=VALUE...]",
            help="Recipes or YAML files, and settings for all. Or two runs or stored evaluations.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="For configs: a folder for the runs. Finished ones are kept."),
    ] = None,
    vary: Annotated[list[str] | None, typer.Option(help="A setting's values: key=a,b,c.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many, counting from 0.")] = 3,
    metric: Annotated[
        str | None, typer.Option(help="For two runs: the score to compare, if not their own.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, help="The most mended or broken tasks to list. 0 lists all.")
    ] = 5,
    mine: Mine = False,
) -> None:
    """Compare two finished runs task by task. Or train several configs over seeds, and compare."""
    if not out:
        return _compare_tasks(words, metric, limit)
    from agentrl_lab.train import compare
    from agentrl_lab.train.resolve import parse_overrides

    sources = [word for word in words if "=" not in word or Path(word).is_file()]
    overrides = parse_overrides(word for word in words if word not in sources)
    varied: dict[str, list[str | None]] = {}
    for word in vary or []:
        key, equals, values = word.partition("=")
        if not (key and equals):
            raise UserError(f"--vary takes key=a,b,c, not '{word}'.")
        for value in values.split(","):
            varied.setdefault(key, []).append(parse_overrides([f"{key}={value}"])[key])
    launch = partial(_train_apart, mine=mine)
    with notes(to_stdout=True):
        comparison = compare(sources, overrides, vary=varied, seeds=seeds, out=out, launch=launch)
    print(f"\n{comparison}\nPlots: {comparison.write(expand_home(out))}")


def _compare_tasks(folders: list[str], metric: str | None, limit: int) -> None:
    from agentrl_lab.runs import Run
    from agentrl_lab.runs.paired import compare_tasks, compare_watched

    if len(folders) != 2 or not any(expand_home(folder).is_dir() for folder in folders):
        raise UserError("Name two runs or stored evaluations. To train configs, add --out.")
    with notes(to_stdout=True):
        paired = compare_tasks(folders[0], folders[1], metric)
    print(printable(f"{paired}. ± is a paired 95% interval."))
    for title, pairs in {"Mended": paired.mended, "Broken": paired.broken}.items():
        for before, after in pairs[: limit or None]:
            rates = f"{before.pass_rate:.0%} to {after.pass_rate:.0%}"
            query = " ".join(before.task.query.split())
            print(printable(f"{title}, {rates}: {query:.100} ({before.task.source})"))
        if limit and len(pairs) > limit:
            print(f"{title}: {len(pairs) - limit} more. --limit 0 lists all.")
    first, second = (Run(expand_home(folder)) for folder in folders)
    if watched := second.watched:
        old, new = (run.result_episodes(with_watched=True) for run in (first, second))
        for line in compare_watched(watched, old, new):
            print(printable(line))


def cross_play(
    recipe: Annotated[str, typer.Argument(help="A recipe or YAML file of a game with two sides.")],
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="PLAYER... [KEY=VALUE...]",
            help="The game's scripts, models or runs as model:NAME, and settings.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the table and its plot.")],
    mine: Mine = False,
) -> None:
    """Let every player meet every other on held-out games, and print and plot the win rates."""
    from agentrl_lab.runs.writer import refuse_if_used
    from agentrl_lab.train import cross_play
    from agentrl_lab.train.resolve import parse_overrides

    refuse_if_used(folder := expand_home(out), advice="Choose another --out.")
    players = [word for word in words if "=" not in word or word.startswith("model:")]
    overrides = parse_overrides(word for word in words if word not in players)
    with learners_code(mine):
        table = cross_play(recipe, players, overrides, quiet=False)
        print(printable(f"\n{table}\nPlot: {table.write(folder)}"))


def _train_apart(config: "RunConfig", path: Path, mine: bool) -> None:
    """Train in a process of its own, so that its time and memory are its own too."""
    import yaml

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "config.yaml"
        file.write_text(yaml.safe_dump(config.model_dump()), encoding="utf-8")
        command = [sys.executable, "-m", "agentrl_lab", "train", str(file), f"--out={path}"]
        process = subprocess.Popen([*command, "--resume", *["--mine"] * mine])
        try:
            process.wait()
        except KeyboardInterrupt:
            process.wait()  # it got the Ctrl-C too, and is saving a checkpoint
            raise
    if process.returncode:
        raise UserError(f"The run in {path} stopped. The same command goes on from there.")


def check_device(
    device: Annotated[str, typer.Option(help="Such as cuda:1, mps or cpu.")] = "auto",
) -> None:
    """Test an accelerator against the CPU, and print a table for a bug report. No download."""
    from agentrl_lab.lm.loading import choose_device
    from agentrl_lab.train.device_check import describe_machine, run_checks

    print(f"{describe_machine(choose_device(device))}\n\n| Check | Result | Seen |\n|---|---|---|")
    has_failed = False
    for title, passed, seen in run_checks(device):
        print(f"| {title} | {'passed' if passed else 'FAILED'} | {seen} |", flush=True)
        has_failed |= not passed
    raise typer.Exit(int(has_failed))
