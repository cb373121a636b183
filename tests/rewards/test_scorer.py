import asyncio
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import NoReward, answers
from agentrl_lab.rewards.llm_judge import LLMJudge, LLMJudgeSettings, read_score
from agentrl_lab.rl import Rollouts
from agentrl_lab.rollout.trajectory import Episode, Trajectory
from agentrl_lab.train import train
from tests.practice import SMALL, letters, pay, run_with


def score(reward, count=6, llm_judge=None, **settings):
    seats = [Trajectory(messages=[{"role": "assistant", "content": str(n)}]) for n in range(count)]
    episodes = [Episode(Task("q", "", "row 1"), {"a": seat}, [0.0]) for seat in seats]
    pay(episodes, reward, judge=llm_judge and LLMJudge(llm_judge), **settings)
    return episodes


def test_async_rewards_run_together_up_to_the_limit():
    three, running, most = asyncio.Barrier(3), set(), []

    async def reward(attempt):
        running.add(attempt.response)
        most.append(len(running))
        await asyncio.wait_for(three.wait(), 20)
        running.remove(attempt.response)
        return int(attempt.response)

    assert [episode.reward for episode in score(reward, concurrency=3)] == [0, 1, 2, 3, 4, 5]
    assert max(most) == 3


def test_plain_rewards_run_in_order_on_the_calling_thread_and_may_start_a_loop():
    calls = []

    def reward(attempt):
        calls.append((attempt.response, threading.current_thread()))
        return asyncio.run(asyncio.sleep(0, 1.0))

    score(reward)
    assert calls == [(str(n), threading.current_thread()) for n in range(6)]


def test_plain_rewards_run_on_threads_when_asked():
    three = threading.Barrier(3, timeout=20)
    assert sorted(e.reward for e in score(lambda a: three.wait(), threads=True, concurrency=3)) == [
        0,
        0,
        1,
        1,
        2,
        2,
    ]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_time_limit_stops_the_run_or_drops_the_episode(is_async):
    def plain(attempt):
        return attempt.response != "1" or time.sleep(1) or True

    async def waits(attempt):
        return attempt.response != "1" or await asyncio.sleep(30)

    reward = waits if is_async else plain
    with pytest.raises(UserError, match=r"on row 1: it took over scoring\.timeout=0\.5 s"):
        score(reward, 3, timeout=0.5)
    ends = [episode.end for episode in score(reward, 3, timeout=0.5, on_timeout="drop")]
    assert ends == ["done", "dropped", "done"]


def test_a_call_that_timed_out_still_runs_alone():
    running, most = [], []

    def reward(attempt):
        running.append(attempt)
        most.append(len(running))
        time.sleep(1.0 if attempt.response == "0" else 0)
        running.pop()
        return 1

    ends = [episode.end for episode in score(reward, 4, timeout=0.3, on_timeout="drop")]
    assert (ends, most) == (["dropped", "done", "done", "done"], [1] * 4)


def test_a_call_that_never_returns_stops_the_run(monkeypatch):
    monkeypatch.setattr("agentrl_lab.rewards.scorer.PATIENCE", 0.1)
    released = threading.Event()
    with pytest.raises(UserError, match=r"still running .* scoring\.threads=true"):
        score(lambda attempt: released.wait(30), 2, timeout=0.1, on_timeout="drop")
    released.set()


def test_a_reward_that_hangs_is_not_met_with_silence(tiny, monkeypatch, capsys):
    monkeypatch.setattr("agentrl_lab.utils.log.SLOW_AFTER", 0.01)
    printed = []

    def reward(attempt):
        while "scoring.timeout" not in "".join(printed) and len(printed) < 2000:
            time.sleep(0.01)
            printed.append(capsys.readouterr().err)
        return 0

    Rollouts([], rewards=[reward], max_new_tokens=2).evaluate(tiny, [Task("Hi", "")])
    assert "set scoring.timeout" in "".join(printed)


@pytest.mark.parametrize("settings", [{}, {"threads": True}])
@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        (lambda attempt: {"score": 1}, "needs the key 'reward'"),
        (lambda attempt: {"reward": 1, "why": "fine"}, "its 'why' is 'fine'"),
        (lambda attempt: {"reward": None}, "returned None"),
        (lambda attempt: sys.exit(), r"line \d+: SystemExit"),
    ],
)
def test_a_bad_result_is_named(reward, cause, settings):
    with pytest.raises(UserError, match=cause):
        score(reward, **settings)


def test_named_scores_are_logged_and_plotted_and_replace_none_of_the_logs_own(tmp_path):
    async def reward(attempt):
        return {
            "reward": letters(attempt),
            "brevity": letters(attempt) / 3,
            "step": 99,
            "seconds": -1,
        }

    run = run_with(tmp_path, {"reward": reward, "eval.metric": "brevity", "steps": 3})
    assert run.curve("score/step") == ([1, 2, 3], [99] * 3)
    assert all(
        row["brevity"] == pytest.approx(row["reward"] / 3) and row["seconds"] > 0
        for row in run.metrics
    )
    assert 'alt="brevity at each step"' in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", ["rlvr", "calculator"])
def test_a_reply_is_graded_once(tmp_path, monkeypatch, no_charts, recipe):
    graded, last_answer = [], answers.last_answer
    monkeypatch.setattr(
        answers, "last_answer", lambda text: graded.append(text) or last_answer(text)
    )
    run = train(
        recipe, SMALL | {"rollout.max_new_tokens": 56, "scoring.check": False}, out=tmp_path
    )
    assert 0 < len(graded) <= sum(episode["end"] == "done" for episode in run.episodes())


@pytest.fixture
def judge(monkeypatch):
    """A server on loopback, which gives its `answers` in turn and then 7."""
    monkeypatch.setenv("AGENTRL_LAB_API_KEY", "test-key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = server.answers.pop(0) if server.answers else "Good.\nSCORE: 7"
            body = {
                "choices": [
                    answer if isinstance(answer, dict) else {"message": {"content": answer}}
                ]
            }
            if refused := next(filter(server.seen[-1].__contains__, server.refuses), None):
                body = {"error": {"param": refused, "code": "unsupported_parameter"}}
            self.send_response(400 if refused else 429 if answer == 429 else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "20")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.seen, server.refuses = [], [], []
        server.keys = {"url": f"http://127.0.0.1:{server.server_port}/v1", "model": "big"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_judge_pays_and_its_address_is_shown(judge, tmp_path, no_charts, capsys):
    judge.answers = ["I cannot say."]
    run = run_with(
        tmp_path, {"reward": "llm_judge", "llm_judge": judge.keys | {"rubric": "Be kind."}}
    )
    assert (run.summary["before"], run.summary["n_before"], run.summary["n_eval"]) == (0.7, 1, 2)
    assert f"{judge.keys['url']}' with your AGENTRL_LAB_API_KEY" in capsys.readouterr().err
    system, material = (message["content"] for message in judge.seen[0]["messages"])
    assert "Be kind." in system and json.loads(material)["conversation"][-1]["role"] == "assistant"


def test_an_endpoint_that_asks_for_a_pause_gets_it(judge, monkeypatch):
    pauses = []

    async def pause(seconds):
        pauses.append(seconds)

    monkeypatch.setattr("openai._base_client.anyio.sleep", pause)
    judge.answers = [429]
    (episode,) = score("llm_judge", 1, LLMJudgeSettings(**judge.keys))
    assert (episode.reward, max(pauses)) == (0.7, 20)


def test_a_verdict_that_was_cut_short_is_not_paid(judge):
    judge.answers = [{"finish_reason": "length", "message": {"content": "SCORE: 1"}}]
    assert score("llm_judge", 1, LLMJudgeSettings(**judge.keys))[0].end == "dropped"


def test_a_reasoning_model_judges(judge):
    judge.refuses = ["max_tokens", "temperature"]
    assert [e.reward for e in score("llm_judge", 3, LLMJudgeSettings(**judge.keys))] == [0.7] * 3
    assert judge.seen[-1]["max_completion_tokens"] > 512


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [('It says "SCORE: 10".\nSCORE: 2', 0.2), ("**Score:** 7.5/10", 0.75), ("8", 0.8)]
    + [(text, None) for text in ("", "SCORE: 11", "SCORE: -1", "SCORE: 4/5", "It has 3 faults.")]
    + [(text, None) for text in ("<think>Score: 9", "<think>Score: 9</think>", "SCORE: 4 out of 5")]
    + [(text, None) for text in ("SCORE: 3 or 4", "SCORE: 7,5", "SCORE: 5%", 'It says "SCORE: 10"')]
    + [(text, 0.6) for text in ('{"score": 6, "why": "x"}', "Fair. Final score: 6 out of 10.")]
    + [(text, 0.6) for text in ("SCORE: 6\nIt is fair.", "<think>Score: 9</think>**SCORE: 6**")],
)
def test_a_judges_last_score_counts(verdict, expected):
    if expected is None:
        with pytest.raises(NoReward):
            read_score(verdict, 10)
    else:
        assert read_score(verdict, 10) == expected
