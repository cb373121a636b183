from agentrl_lab.utils.worker import Worker

SCRIPT = """
import time

def prepare():
    pass

def answer(waits):
    time.sleep(waits)
    while not waits:
        pass
    return "done"
"""


def test_the_limit_counts_work_and_not_time_spent_waiting_for_a_processor(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    worker = Worker(script)
    assert worker.ask(1.0, seconds=0.2) == "done"
    assert worker.ask(0, seconds=0.2) is None
    assert Worker(script, by_the_clock=True).ask(5.0, seconds=0.2) is None
