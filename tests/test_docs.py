import json
import re
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.cli.reference import commands, commands_page
from agentrl_lab.data import Task, read_rows
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.envs import Reply, ToolEnv
from agentrl_lab.envs.registry import ENVS
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards import Attempt
from agentrl_lab.rl.methods import POLICY_LOSSES
from agentrl_lab.tools import ToolCall
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.train import train
from agentrl_lab.train.reference import settings_page
from agentrl_lab.train.resolve import RECIPES, load_config, parse_overrides
from agentrl_lab.utils.event_loop import wait_for_all

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md"]
PAGES += [*sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("labs/*/README.md")])]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(
    r"^ *(?:\w+=\S+ )*(?:agentrl-lab|python -m agentrl_lab|python run\.py(?! test\b| site\b)) (.*)",
    re.MULTILINE,
)


def short(page):
    return page.relative_to(ROOT).as_posix()


def examples(page, language=None):
    blocks = BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    return [code for name, code in blocks if language in (name, None)]


@pytest.mark.parametrize(
    ("name", "generate"), [("settings.md", settings_page), ("commands.md", commands_page)]
)
def test_the_generated_pages_are_current(name, generate):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == generate() + "\n"


def anchors(page, in_jupyter):
    """As GitHub makes them from the headings. JupyterLab keeps their case and punctuation."""
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    own = {heading.replace(" ", "-") for heading in re.findall(r"^#+ (.*)", prose, re.MULTILINE)}
    return own if in_jupyter else {re.sub(r"[^\w-]", "", anchor.lower()) for anchor in own}


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/src/*.py"))], ids=short)
def test_links_lead_somewhere(page):
    folder = ROOT / "notebooks" if page.suffix == ".py" else page.parent
    is_lesson = page.is_relative_to(ROOT / "notebooks") or page.is_relative_to(ROOT / "labs")

    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = folder / path if path else page
        has_headings = anchor and target.suffix == ".md"
        return target.exists() and (not has_headings or anchor in anchors(target, is_lesson))

    links = re.findall(r"\]\(([\w./#-]+)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(link)] == []


def run_reward(program):
    exec(program, names := {})
    assert names["run"].summary["metric"] == "reward"
    assert all(row["lines"] >= 1 for row in names["run"].metrics)


def run_environment(env, registering):
    Path("env.py").write_text(env, encoding="utf-8")
    Path("c.yaml").write_text(examples("docs/training.md", "yaml")[0], encoding="utf-8")
    keys = {"env": "env.py", "steps": 1, "eval.limit": 4, "rollout.prompts": 2}
    run = train("c.yaml", keys, out="run")
    assert {len(episode["rewards"]) for episode in run.rollouts("train", 1)} == {1, 2}
    assert run.metrics[0]["kl"] == pytest.approx(0, abs=1e-6)

    exec(registering, names := {})
    (first, *_), summary = names["run"].rollouts("train", 1), names["run"].summary
    assert first["seats"]["assistant"]["messages"][0]["content"] == "Be brief."
    assert (summary["metric"], summary["n_eval"]) == ("accuracy", 4)


def run_tools(program, with_state):
    exec(program, names := {"__name__": "__main__"})
    assert names["run"].summary["metric"] == "accuracy"
    assert all(row["tool_calls"] > 0 for row in names["run"].metrics)

    exec(with_state, own := {})
    toolbox = Toolbox.load(ToolSettings(use=own["Notebook"]))
    task = Task("What is 3+4?", "7")
    used, unused = ToolEnv(task, toolbox), ToolEnv(task, toolbox)
    wait_for_all([used.step({"assistant": Reply(str(ToolCall("write", {"text": "7"})), 1)})])
    paid = [own["reward"](Attempt(task, [], env=env)) for env in (used, unused)]
    assert paid == [{"reward": 1, "notes": 1}, {"reward": 0, "notes": 0}]


def run_training(program):
    exec(program, names := {})
    summary = names["run"].summary
    assert (summary["steps"], summary["stopped_by"]) == (2, "a callback")
    assert names["run"].rollouts("train", 1)[0]["task"]["info"] == {"budget": 20}


def run_method(program):
    exec(program, names := {})
    algo = names["run"].config["algo"]
    assert (algo["estimator"], algo["loss"]) == ("above_median", "unclipped")
    assert names["run"].metrics[0]["grad_norm"] > 0


def run_grading(program):
    """Each call's comment begins with its result."""
    checks, count = re.subn(r"(.+)  # (True|False).*", r"assert \1 is \2", program)
    assert count == program.count("grade_answer(")
    exec(checks, {})


def run_converter(converter):
    Path("convert.py").write_text(converter, encoding="utf-8")
    rows = [{"question": "Which?", "choices": ["A", "B"], "key": "B", "votes": n} for n in (2, 3)]
    Path("quiz.json").write_text(json.dumps(rows), encoding="utf-8")
    (task,) = read_rows("quiz.json", "prompts", convert="convert.py")
    assert (task.query, task.ground_truth) == ("Which?\nA\nB", "B")


# A runner has one parameter for each Python block on its page, so an added block fails too.
def run_objects(code):
    exec(code, own := {})
    start = load_policy("tiny").parameters()
    assert not all(map(torch.equal, start, load_policy("runs/boxes").parameters()))
    assert own["trainer"].steps_done == 5


RUNNERS = {
    "docs/objects.md": run_objects,
    "docs/data.md": run_converter,
    "docs/environments.md": run_environment,
    "docs/grading.md": run_grading,
    "docs/methods.md": run_method,
    "docs/rewards.md": run_reward,
    "docs/tools.md": run_tools,
    "docs/training.md": run_training,
}


@pytest.mark.parametrize(
    "page", sorted({*RUNNERS, *(short(page) for page in PAGES if examples(page, "python"))})
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    assert page in RUNNERS, "No test runs this page's Python. Add a runner."
    monkeypatch.chdir(tmp_path)
    # What an example registers must not reach other tests.
    with patch.dict(ENVS), patch.dict(GENERATED), patch.dict(ESTIMATORS), patch.dict(POLICY_LOSSES):
        RUNNERS[page](*examples(page, "python"))


def check_command(line):
    """Parse what follows `agentrl-lab`, and load the configs that it names. Nothing is run."""
    typed = shlex.split(line, comments=True)
    words = list(takewhile(lambda word: word not in ("|", ">", "&&"), typed))
    if words[-1] == "--help":
        return
    known = dict(commands())
    name = words[0] if words[0] in known else " ".join(words[:2])
    given = known[name].make_context(name, words[len(name.split()) :]).params

    listed = given.get("words") or []
    settings = parse_overrides(given.get("overrides") or [w for w in listed if "=" in w])
    varied = [word.partition("=") for word in given.get("vary") or []]
    variants = [{key: value} for key, _, values in varied for value in values.split(",")]
    named = [] if "recipe" in given else [word for word in listed if "=" not in word]
    if given.get("target", "").startswith("http"):
        settings.pop("model", None)  # the endpoint's name for it
    sources = named or [given.get("recipe")]
    if "recipe" in given or listed or settings:
        for source in sources:
            for variant in variants or [{}]:
                check_config(source, settings | variant)


def check_config(source, settings):
    """A run folder or a reader's own file is not here, so then any recipe may take the settings."""
    if source and (ROOT / source).is_file():
        return load_config(ROOT / source, settings)
    if source and not re.search(r"[/.]|^[A-Z]+$", source):
        return load_config(source, settings)
    for recipe in RECIPES:
        with suppress(UserError):
            return load_config(recipe, settings)
    raise UserError(f"No recipe takes {settings}.")


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_commands_parse_and_their_settings_load(page):
    for line in COMMAND.findall("".join(examples(page)).replace("\\\n", " ")):
        try:
            check_command(line)
        except Exception as error:
            pytest.fail(f"agentrl-lab {line}\n{error!r}")


@pytest.mark.parametrize(
    ("line", "slip"),
    [
        ("trian rlvr --out a", "trian"),
        ("cross-play werewolf-league random", "out"),
        ("train rlvr --out a --resum", "--resum"),
        ("train rlrv --out a", "rlrv"),
        ("train rlvr steps=many --out a", "many"),
        ("eval runs/a evel.limit=5", "evel"),
        ("compare rlvr --vary algo.estimator=ppo,gpro --out a", "estimator"),
        ("export openrlhf rlvr --profile fast --out a", "fast"),
    ],
)
def test_a_wrong_command_is_caught(line, slip):
    with pytest.raises(Exception, match=slip):
        check_command(line)
