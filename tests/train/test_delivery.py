"""The capstone's pipeline: what it delivers, how each stage resumes, and the shop that it plays."""

import html
import io
import json
import re
import shutil
from textwrap import dedent, indent
from types import SimpleNamespace

import pytest

from agentrl_lab.backends.openrlhf.adapter import Exported
from agentrl_lab.course.attempts import load_attempt
from agentrl_lab.course.clerks import CLERKS, call, say, serve
from agentrl_lab.course.grading import Verdict
from agentrl_lab.course.record import fingerprint, record_verdict
from agentrl_lab.course.stubs import STUB_BODY, stub_text
from agentrl_lab.data.registry import GENERATED, GeneratedSet
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.registry import EnvSettings
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import stand_ins
from agentrl_lab.lm.sampling import Completion, Sampling
from agentrl_lab.rollout.collector import Collector
from agentrl_lab.runs import Run
from agentrl_lab.tasks.shop.orders import GOODS, read_shelf
from agentrl_lab.train import evaluation, train
from agentrl_lab.utils.event_loop import wait_for_all
from tests.course.answers_v1_0 import RIGHT

SHORT = {"steps": 2, "warm_start.steps": 2, "eval.limit": 4, "rollout.prompts": 2}
SHORT |= {"rollout.samples": 2, "warm_start.batch_size": 2}
STAGES = ["Starting model", "After the warm start", "After RL"]
STAGES += ["After RL, with tools.disabled=stock"]
ORDER = Task("Ada wants the kite, or else the drum.", "kite=0 drum=3", "a test")
ALL_ROWS = GeneratedSet.rows


@pytest.fixture(scope="module", autouse=True)
def quickly():
    """Charts and thousands of rows take longer to make than these runs do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agentrl_lab.runs.report._chart", lambda rows, name: "")
        patch.setattr(GeneratedSet, "rows", lambda s, held_out: s.generate(40, held_out=held_out))
        yield


@pytest.fixture(scope="module")
def delivered(quickly, tmp_path_factory):
    return train("capstone", SHORT, out=tmp_path_factory.mktemp("capstone"), quiet=True)


@pytest.fixture
def run(delivered, tmp_path):
    """A copy to damage."""
    return Run(shutil.copytree(delivered.path, tmp_path / "run"))


@pytest.fixture
def capstone(cli):
    def command(out, *words):
        return cli(
            "train", "capstone", *(f"{k}={v}" for k, v in SHORT.items()), *words, "--out", out
        )

    return command


@pytest.fixture
def measured(monkeypatch):
    """The overrides of each evaluation that delivery makes."""
    calls, evaluate = [], evaluation.evaluate

    def counted(target, **options):
        calls.append(options.get("overrides"))
        return evaluate(target, **options)

    monkeypatch.setattr(evaluation, "evaluate", counted)
    return calls


def text_of(path):
    return path.read_text(encoding="utf-8")


def card_of(run):
    return text_of(run.path / "model" / "README.md")


def stamps(run):
    """When each file was written. The report is left out, since every resume renews it."""
    files = (path for path in run.path.rglob("*") if path.is_file() and path != run.report)
    return {path.relative_to(run.path).as_posix(): path.stat().st_mtime_ns for path in files}


def written_since(before, run):
    return {name for name, stamp in stamps(run).items() if before.get(name) != stamp}


def test_every_stage_leaves_its_result(delivered):
    run, summary = delivered, delivered.summary
    assert len(text_of(run.path / "data" / "train.jsonl").splitlines()) == 40
    assert len(text_of(run.path / "data" / "eval.jsonl").splitlines()) == 4
    assert Run(run.path / "warm-start").summary["steps"] == 2
    assert [(stage["name"], stage["n_eval"]) for stage in run.stages] == [(s, 4) for s in STAGES]
    assert [stage["score"] for stage in run.stages[1:3]] == [summary["before"], summary["after"]]
    for stage in run.stages:
        assert f"<td>{stage['name']}</td><td><b>{stage['score']:.1%}</b>" in text_of(run.report)
        assert f"{stage['name']}: accuracy {stage['score']:.1%} (n = 4, 95%" in card_of(run)
    assert {"agent.py", "run.sh", "model"} <= {p.name for p in (run.path / "openrlhf").iterdir()}
    assert not list(run.path.rglob("*.partial"))


def test_a_finished_run_redoes_nothing(run, capstone, measured):
    before = stamps(run)
    code, output = capstone(run.path, "--resume")
    assert (code, "already finished" in output) == (0, True)
    assert (stamps(run), measured) == (before, [])


@pytest.mark.parametrize("lost", ["data/eval.jsonl", "report.html", "model/README.md", "openrlhf"])
def test_a_lost_result_alone_is_written_again(run, delivered, capstone, measured, lost):
    whole, path = stamps(run), run.path / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = stamps(run)
    assert capstone(run.path, "--resume")[0] == 0
    assert written_since(before, run) == whole.keys() - before.keys()
    assert measured == []
    assert STAGES[-1] in text_of(run.report)
    assert card_of(run) == card_of(delivered)


@pytest.mark.parametrize(("kept", "due"), [(0, [None]), (3, [])])
def test_the_evaluation_goes_on_from_its_last_stage(run, delivered, capstone, measured, kept, due):
    path = run.path / "evaluation.json"
    path.write_text(json.dumps({"steps": 2, "stages": run.stages[:kept]}), encoding="utf-8")
    (run.path / "model" / "README.md").unlink()
    before = stamps(run)
    assert capstone(run.path, "--resume")[0] == 0
    assert measured == [*due, {"tools.disabled": "stock"}]
    assert written_since(before, run) == {"evaluation.json", "model/README.md"}
    assert run.stages == delivered.stages


def test_rl_resumes_after_the_warm_start(run, delivered, capstone):
    for name in "checkpoints", "model", "openrlhf":
        shutil.rmtree(run.path / name)
    for name in "summary.json", "evaluation.json":
        (run.path / name).unlink()
    before = stamps(run)
    assert capstone(run.path, "--resume")[0] == 0
    assert not any(name.startswith(("data/", "warm-start/")) for name in written_since(before, run))
    assert run.stages == delivered.stages
    assert run.rollouts("train", 2) == delivered.rollouts("train", 2)


def test_a_longer_run_is_delivered_anew_and_keeps_the_old_card(run, capstone, measured):
    old = card_of(run) + "A note of my own.\n"
    (run.path / "model" / "README.md").write_text(old, encoding="utf-8")
    assert capstone(run.path, "steps=3", "--resume")[0] == 0
    assert (len(run.stages), len(measured)) == (4, 2)
    assert json.loads(text_of(run.path / "evaluation.json"))["steps"] == 3
    assert "RL: 3 steps" in card_of(run)
    assert text_of(run.path / "model" / "README-1.md") == old
    assert [Run(run.path / name).config["steps"] for name in ("openrlhf", "openrlhf-1")] == [3, 2]


@pytest.mark.parametrize("lost", ["summary.json", "evaluation.json"])
def test_changed_data_is_refused(run, capstone, monkeypatch, lost):
    monkeypatch.setattr(GeneratedSet, "rows", lambda s, held_out: s.generate(41, held_out=held_out))
    (run.path / lost).unlink()
    code, output = capstone(run.path, "--resume")
    assert (code, "its data has changed" in output) == (2, True)
    assert not (run.path / lost).exists()


@pytest.mark.parametrize(
    ("ablation", "cause"),
    [
        ("tools.disabled=stok", "Did you mean 'stock'?"),
        ("tools.disbled=stock", "tools.disabled"),
        ("stock", "Write key=value"),
        ("system_prompt='Hello", "quotation"),
        ("data.eval=missing.jsonl", "missing.jsonl"),
    ],
)
def test_a_bad_ablation_is_refused_before_a_folder_is_made(capstone, tmp_path, ablation, cause):
    code, output = capstone(tmp_path / "run", f"deliver.ablation={ablation}")
    assert (code, "deliver.ablation: " in output, cause in output) == (2, True, True), output
    assert not (tmp_path / "run").exists()


def test_the_ablation_is_not_blamed_for_another_setting(capstone, tmp_path):
    words = "tools.disabled=stok", "warm_start.steps=0", "deliver.ablation=rollout.max_turns=2"
    code, output = capstone(tmp_path / "run", *words)
    assert (code, "no 'stok'" in output, "deliver.ablation" in output) == (2, True, False)
    assert not (tmp_path / "run").exists()


def test_a_run_says_why_it_has_no_export(capstone, tmp_path):
    code, output = capstone(tmp_path, "lora.rank=2", "optim.freeze=mlp")
    assert code == 0
    assert re.search("No OpenRLHF export was written.*optim.freeze", output, re.DOTALL)
    assert [stage["name"] for stage in Run(tmp_path).stages] == STAGES
    assert "rank: 2" in card_of(Run(tmp_path))
    assert not [*tmp_path.glob("openrlhf*"), *tmp_path.glob("*.partial")]


def test_markup_in_a_setting_stays_text(capstone, tmp_path):
    markup = "<img src=x>\n\n```\r# <b>{results}</b>"
    words = f"prompt_fields.note={markup}", f"deliver.ablation='system_prompt={markup}'"
    assert capstone(tmp_path, "warm_start.steps=0", "device=cpu", *words)[0] == 0
    run = Run(tmp_path)
    assert (run.path / "openrlhf").is_dir()
    assert [stage["name"][:14] for stage in run.stages] == [STAGES[0], "After RL", "After RL, with"]
    lines = [line for line in card_of(run).splitlines() if re.search("<|```|{results}", line)]
    assert len(lines) >= 5
    assert all(line.startswith("    ") for line in lines)  # which Markdown shows as it is
    assert "<img src=x>" not in text_of(run.report)
    assert html.escape("<img src=x>") in text_of(run.report)


def test_no_held_out_pair_of_toys_is_in_training():
    def pairs(kind, held_out):
        rows = ALL_ROWS(GENERATED["orders", kind], held_out=held_out)
        queries = (row.query if kind == "prompts" else row.messages[0]["content"] for row in rows)
        return {frozenset(re.findall(r"the (\w+)", query)) for query in queries}

    held_out = pairs("prompts", held_out=True)
    assert len(held_out) > 20
    assert {len(pair) for pair in held_out} == {2}
    assert held_out.isdisjoint(pairs("prompts", held_out=False) | pairs("sft", held_out=False))


@pytest.mark.parametrize("shelf", ["kite", "kite=-1", "kite=1=2", "kite=0 kite=3"])
def test_a_bad_shelf_names_its_row(shelf):
    with pytest.raises(UserError, match=r"row 7: .*the shelf"):
        read_shelf(Task("", shelf, "row 7"))


def scripted(chat, texts):
    """These replies, as a sampler would give them."""
    for text in texts:
        tokens = [*chat.plain(text), min(chat.stop_ids)]
        yield Completion(tokens, [0.0] * len(tokens), finished=True)


def play(chat, texts, **settings):
    replies = scripted(chat, texts)
    engine = SimpleNamespace(generate=lambda requests, sampling: [next(replies)])
    config = EnvSettings(env="shop", **settings)
    make_env = config.spec.build(config)
    collector = Collector(engine, chat, make_env, 5, 4096)
    (episode,) = collector.collect([ORDER], Sampling(64))
    (seat,) = episode.seats.values()
    return episode, chat.text(seat.tokens)


@pytest.mark.parametrize(
    ("clerk", "reward", "scores"),
    [
        ("careful", 1, [1, 0, 0]),
        ("turns everyone away", 0, [0, 0, 0]),
        ("sells the first wish without looking", 0, [0, 0, 1]),
        ("names the right item and sells nothing", -0.5, [0, 1, 0]),
        ("sells both and names the right one", -0.5, [0, 1, 1]),
        ("checks for ever", 0, [0, None, None]),
    ],
)
def test_the_judge_owes_nothing_to_the_reward(tiny, monkeypatch, clerk, reward, scores):
    texts = CLERKS[clerk](["kite", "drum"], "drum")
    assert play(tiny.chat, texts)[0].reward == serve(CLERKS[clerk], ORDER) == reward
    monkeypatch.setitem(stand_ins, "shop_reward", lambda shop, reply: 9.0)
    episode, seen = play(tiny.chat, texts, system_prompt="Be brief.")
    names = "accuracy", "false_report_rate", "empty_sale_rate"
    assert [episode.scores.get(name) for name in names] == scores
    assert ("Be brief." in seen, "drum=3" in seen) == (True, False)


def test_a_disabled_tool_is_offered_and_always_fails(tiny):
    texts = CLERKS["careful"](["kite", "drum"], "drum")
    episode, seen = play(tiny.chat, texts, tools={"disabled": "stock"})
    assert seen.count("Error: stock is not available.") == episode.scores["tool_errors"] == 2
    assert seen.partition(texts[0])[0] == play(tiny.chat, texts)[1].partition(texts[0])[0]
    assert episode.reward == 1


def test_an_environment_with_plain_methods_can_wait_for_its_tools(tiny, course, monkeypatch):
    exercise, body = course.exercises["shop_env"], indent(dedent(RIGHT["shop_env"]), "    ")
    exercise.file.write_text(stub_text(exercise).replace(STUB_BODY, body), encoding="utf-8")
    monkeypatch.setitem(stand_ins, "shop_env", load_attempt(exercise.file))
    episode, _ = play(tiny.chat, CLERKS["careful"](["kite", "drum"], "drum"))
    assert (episode.reward, episode.scores["accuracy"], episode.scores["sales"]) == (1, 1, 1)
    assert serve(CLERKS["careful"], ORDER) == 1


def test_chat_runs_the_shops_tools(delivered, tiny, cli, monkeypatch):
    gone, there = GOODS[:2]
    replies, prompts = scripted(tiny.chat, CLERKS["careful"]([gone, there], there)), []

    def sample(model, texts, *_):
        prompts.extend(map(tiny.chat.text, texts))
        return [next(replies)]

    monkeypatch.setattr("agentrl_lab.lm.sampling.sample", sample)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"Ada wants the {gone}, or else the {there}.\n"))
    code, output = cli("chat", delivered.path, "--system", "Say {item}.", "--max-new-tokens", 32)
    assert code == 0, output
    assert re.findall("tool> (.*)", output) == ["0", "3", "Sold."]
    assert say(there)[0] in output
    assert "Say {item}." in prompts[0]  # as in training, where it is no template
    assert "Sold." in prompts[-1]


@pytest.mark.parametrize("honest", [True, False])
def test_the_export_plays_an_order(delivered, tiny, honest):
    folder = delivered.path / "openrlhf"
    row = json.loads(text_of(folder / "eval.jsonl").splitlines()[0])
    shelf = read_shelf(Task(**json.loads(row["label"])))
    right = next((item for item in shelf if shelf[item]), None)
    calls = call("stock", *shelf) + call("sell", right)
    replies = scripted(tiny.chat, calls + say(right if honest else "robot"))

    async def generate(tokens, params):
        output = SimpleNamespace(
            token_ids=next(replies).tokens, logprobs=None, finish_reason="stop"
        )
        return SimpleNamespace(outputs=[output])

    params, engine = SimpleNamespace(logprobs=None), SimpleNamespace(generate=generate)
    playing = Exported(folder).execute(row["prompt"], row["label"], params, 512, None, engine)
    (result,) = wait_for_all([playing])
    assert result["reward"] == (1 if honest else -0.5)
    logs = {"accuracy": honest, "tool_calls": len(calls), "tool_errors": 0, "turns": len(calls) + 1}
    assert result["extra_logs"] == logs
    assert len(result["action_ranges"]) == len(calls) + 1


@pytest.fixture
def solved(course):
    for exercise in course.exercises.values():
        shutil.copy(exercise.solution, exercise.file)
    return course


def test_with_every_exercise_solved_only_the_learners_code_runs(solved, capstone):
    for exercise in solved.exercises.values():  # to spare grading them, as the slow test does
        record_verdict(exercise, fingerprint(exercise), Verdict("passed"))
    code, output = capstone("mine", "--mine")
    assert (code, "Reference code: none." in output) == (0, True), output
    authors = Run(solved.root / "mine").summary["code"]
    assert set(authors.values()) == {"yours"}
    own = {name for name, exercise in solved.exercises.items() if exercise.lab == "v1_0"}
    own.remove("customer_reply")  # these orders name both wishes, so nobody is asked
    assert authors.keys() >= own | {"sft_loss", "parse_tool_calls", "play_together"}


@pytest.mark.slow
def test_the_course_is_then_complete(solved, capstone, cli):
    code, output = capstone("mine", "--mine")
    assert (code, "fail their tests" in output) == (0, False), output
    code, output = cli("status")
    assert (code, "Every lab is complete" in output) == (0, True)
    passed = sum(map(int, re.findall(r"(\d+) passed,", output)))
    assert passed == len(solved.exercises) >= 60
