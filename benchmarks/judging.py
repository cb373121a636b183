"""Time 64 judged replies, against a local stand-in that takes a second for each."""

import json
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentrl_lab.data import Task
from agentrl_lab.rewards import Attempt
from agentrl_lab.rewards.adapters import as_reward
from agentrl_lab.rewards.llm_judge import LLMJudge, LLMJudgeSettings
from agentrl_lab.rewards.scorer import Scorer

REPLIES, REPEATS = 64, 5


class SlowJudge(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "SCORE: 7"}}]}).encode())

    def log_message(self, *arguments: object) -> None:
        """Stay quiet."""


class Server(ThreadingHTTPServer):
    request_queue_size = REPLIES  # the default of 5 would make clients wait to connect


if __name__ == "__main__":
    times = []
    with Server(("127.0.0.1", 0), SlowJudge) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = LLMJudgeSettings(url=f"http://127.0.0.1:{server.server_port}/v1", model="slow")
        scorer = Scorer([as_reward(LLMJudge(settings))])
        attempts = [Attempt(Task("Hi", ""), [{"role": "assistant", "content": "Hello."}])] * REPLIES
        for _ in range(REPEATS):
            began = time.perf_counter()
            results = scorer.score(attempts)
            times.append(time.perf_counter() - began)
            assert [each.rewards for each in results] == [[0.7]] * REPLIES
    print(
        f"{REPLIES} replies: {statistics.median(times):.2f} s ({min(times):.2f} to "
        f"{max(times):.2f})"
    )
