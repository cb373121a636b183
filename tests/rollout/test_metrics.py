from agentrl_lab.data import Task
from agentrl_lab.rollout.metrics import pass_rates
from agentrl_lab.rollout.trajectory import Episode


def test_only_accuracy_counts_as_solved():
    bonus = Episode(Task("", ""), rewards=[0.1])
    right = Episode(Task("", ""), rewards=[1.1], scores={"accuracy": 1.0})
    assert pass_rates([[bonus, bonus]], 2) == {}
    assert pass_rates([[bonus, right], [bonus, bonus]], 2) == {"pass@1": 0.25, "pass@2": 0.5}
