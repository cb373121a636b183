import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rollout.metrics import by_task, summarise
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

SMALL = {"steps": 1, "eval.limit": 2, "rollout.prompts": 1, "rollout.samples": 4}


def trainer(recipe="werewolf-wolves", **keys):
    keys = SMALL | {key.replace("__", "."): value for key, value in keys.items()}
    return build_trainer(load_config(recipe, keys))


def games(rl, count):
    return rl.rollouts.play(
        rl.policy, rl.rollouts.sources[""].tasks[:count], Sampling(rl.config.rollout.max_new_tokens)
    )


def test_the_seeds():
    rl = trainer(eval__limit=1000)
    assert (len(rl.rollouts.sources[""].tasks), len(rl.evaluator.tasks)) == (10_000, 1000)
    assert not {task.query for task in rl.rollouts.sources[""].tasks} & {
        task.query for task in rl.evaluator.tasks
    }


@pytest.mark.parametrize(("recipe", "seats"), [("werewolf-wolves", 2), ("werewolf-village", 5)])
def test_seats_share_the_advantage_and_train_on_the_distribution_they_sampled(recipe, seats):
    rl = trainer(
        recipe, rollout__temperature=1.5, algo__estimator="dr_grpo", algo__divide_by_length=True
    )
    group = rl.rollouts.play(rl.policy, rl.rollouts.sources[""].tasks[:1] * 2, Sampling(16, 1.5))
    assert max(len(episode.seats) for episode in group) in (seats, seats - 1)
    assert summarise(group)["unusable_move_rate"] == 0
    group[0].rewards[-1], group[1].rewards[-1] = 1.0, 0.0
    won, lost = (len(episode.reply_turns) for episode in group)
    expected = [0.5 / won] * won + [-0.5 / lost] * lost
    assert rl.advantages.of_replies(group).tolist() == pytest.approx(expected)
    metrics = rl.learn([group])
    assert metrics["sampler_gap"] < 1e-4 and metrics["grad_norm"] > 0


def test_an_unusable_move_ends_the_game_at_a_cost():
    (episode,) = games(trainer(model="tiny", rollout__constrain=False), 1)
    assert (episode.rewards, episode.scores["unusable_move_rate"]) == ([-0.1], 1)
    assert "no legal move" in episode.log[-1]["text"]


def test_a_run_has_a_warm_start_and_a_replay(tmp_path, cli):
    keys = SMALL | {"warm_start.steps": 1, "warm_start.batch_size": 2}
    run = train("werewolf-wolves", keys, out=tmp_path / "run", quiet=True)
    assert run.summary["metric"] == "win_rate"
    page = run.report.read_text(encoding="utf-8")
    assert "<b>Night 1</b>" in page and 'class="rp-tally"' in page
    code, output = cli("play", "werewolf", "--wolves", f"model:{run.path}", "--games", 3)
    assert code == 0 and "over 3 games. 0 were dropped" in output
    assert "several seats" in cli("export", "openrlhf", run.path, "--out", tmp_path / "out")[1]


def test_the_published_settings_load():
    config = load_config(Path(__file__).parents[3] / "examples" / "werewolf" / "published.yaml")
    assert (config.rollout.samples, config.rollout.prompts, config.algo.clip_high) == (32, 24, 0.28)
    assert (config.steps, config.rollout.max_new_tokens) == (400, 4096)


def test_a_person_is_asked_again_and_sees_no_secret(cli, monkeypatch):
    typed = "".join(
        f"nonsense\n\nI vote {name}.\n" for name in ["Ada", "Ben", "Cleo", "Dan", "Eve"]
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(typed * 20))
    code, output = cli("play", "werewolf", "--role", "villager", "--seed", 3)
    during, after = output.split("The whole game")
    assert code == 0 and "Your role is villager" in during and "no legal move" in during
    assert "victim" not in during and "victim" in after
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert cli("play", "werewolf", "--role", "seer")[0] == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--seat Aba=random", "'Ada'"),
        ("--wolves clever", "no player"),
        ("steps=3", "only werewolf"),
    ],
)
def test_play_names_a_mistake(cli, words, cause):
    code, output = cli("play", "werewolf", "--games", 1, *words.split())
    assert code == 2 and cause in output


@pytest.fixture
def endpoint(monkeypatch):
    """A server on loopback. It meets requests with `faults` in turn, and then plays legally."""
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.01)
    monkeypatch.setenv("AGENTRL_LAB_API_KEY", "test-key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((self.path, self.headers["Authorization"], request))
            fault = server.faults.pop(0) if server.faults else None
            if fault in ("hang", "hang up"):
                return fault == "hang" and released.wait()
            asked = request["messages"][-1]["content"]
            text = f"<think>xsecretx</think><b>Hm.</b> {asked.rpartition('|')[2]}"
            message = {"content": "<think>" if fault == "no move" else text}
            body = "<html>" if fault == "html" else json.dumps({"choices": [{"message": message}]})
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.seen = [], []
        server.keys = {
            "werewolf__opponent": f"http://127.0.0.1:{server.server_port}/v1/",
            "werewolf__endpoint_model": "big",
            "werewolf__timeout": 2,
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        released.set()
        server.shutdown()


def test_an_endpoint_plays_and_is_retried(endpoint):
    endpoint.faults = [503, "hang", 429, "hang up"]
    rl = trainer(**endpoint.keys, model="tiny", werewolf__retries=4)  # which reads whole sentences
    (episode,) = games(rl, 1)
    assert episode.end == "done" and "win_rate" in episode.scores and not endpoint.faults
    path, key, request = endpoint.seen[0]
    assert (path, key, request["model"]) == ("/v1/chat/completions", "Bearer test-key", "big")
    read = "".join(m["content"] for seat in episode.seats.values() for m in seat.messages)
    assert "<b>Hm.</b>" in read and "xsecretx" not in read


@pytest.mark.parametrize("fault", [500, 400, "html", "no move"])
def test_an_opponents_failure_drops_the_game_and_is_counted(endpoint, fault):
    endpoint.faults = [fault]
    rl = trainer(**endpoint.keys, werewolf__retries=0)
    torch.manual_seed(0)
    episodes = rl.rollouts.play(rl.policy, rl.rollouts.sources[""].tasks[:1] * 3, Sampling(16))
    assert sorted(episode.end for episode in episodes) == ["done", "done", "dropped"]
    assert summarise(episodes)["dropped"] == pytest.approx(1 / 3)
    assert [[e.end for e in group] for group in by_task(episodes, 3)] == [["done"] * 2]


@pytest.mark.parametrize(("status", "cause"), [(401, "OPENAI_API_KEY"), (500, "dropped all 2")])
def test_an_endpoint_that_never_works_stops_the_run(endpoint, status, cause):
    endpoint.faults = [status] * 99
    with pytest.raises(UserError, match=cause):
        trainer(**endpoint.keys, werewolf__retries=1).evaluator.evaluate()
