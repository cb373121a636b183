"""Against a real Ray. docs/scaling.md says how to run these."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import psutil
import pytest

from agentrl_lab.errors import UserError
from agentrl_lab.rollout.engines.offline import LOOPBACK_ONLY, RAY_WORKERS, private_home
from tests.rollout.engine_checks import RECIPES, check_it_follows_the_trainer, new_trainer

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two nodes on this machine, with room for one worker each."""
    with pytest.MonkeyPatch.context() as patch:
        home = private_home(tmp_path_factory.mktemp("home"))
        for name, value in (LOOPBACK_ONLY | RAY_WORKERS | home).items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        for _ in range(2):
            nodes.add_node(num_cpus=1, object_store_memory=2**28, include_dashboard=False)
        yield {"rollout.engine": "ray", "ray.address": nodes.address}
        nodes.shutdown()


def ask(worker, question):
    import ray

    return ray.get(worker.__ray_call__.remote(lambda _: question()))


def tokens(sampled):
    return [(e.task, [seat.tokens for seat in e.seats.values()]) for e in sampled.episodes]


@pytest.mark.parametrize("recipe", RECIPES)
def test_workers_follow_the_trainer(cluster, recipe):
    check_it_follows_the_trainer(recipe, cluster | {"ray.workers": 1 + (recipe != "rlvr")})


def test_a_worker_killed_mid_step_costs_no_episode(cluster):
    import ray

    trainer = new_trainer("calculator", cluster | {"rollout.prompts": 4})
    engine = trainer.rollouts.pipeline.replica
    try:
        undisturbed = trainer.rollouts.for_step(trainer.policy, 1)
        where = [ask(w, lambda: ray.get_runtime_context().get_node_id()) for w in engine.workers]
        assert len(set(where)) == 2
        victim, result, calls = (
            psutil.Process(ask(engine.workers[1], os.getpid)),
            engine._result,
            [],
        )

        def kill_in_the_second_turn(*arguments):
            calls.append(arguments)
            if len(calls) == 2:
                result(*arguments)
                victim.suspend()  # so that it cannot finish its next shard before it dies
            if len(calls) == 3:
                victim.kill()
            return result(*arguments)

        engine._result = kill_in_the_second_turn
        disturbed = trainer.rollouts.for_step(trainer.policy, 1)
        figures = disturbed.metrics
        assert figures["replaced_workers"] == 1
        assert len(disturbed.episodes) == 16 and tokens(disturbed) == tokens(undisturbed)
    finally:
        trainer.close()


def test_a_cluster_that_is_too_small_or_absent_is_named(cluster):
    for keys, message in (
        ({"ray.cpus": 2, "ray.timeout": 2}, "did not start 2 workers"),
        ({"ray.address": "127.0.0.1:1"}, "Cannot join the Ray cluster"),
    ):
        trainer = new_trainer("rlvr", cluster | keys)
        with pytest.raises(UserError, match=message):
            trainer.step()
        trainer.close()


def test_a_local_ray_contacts_nothing_but_loopback(tmp_path):
    """The product must quieten Ray by itself, so it is given none of the settings that do."""
    assert shutil.which("strace"), "install strace"
    assert set(psutil.net_if_addrs()) == {"lo"}, "run this with no network but loopback"
    plain = {k: v for k, v in os.environ.items() if k not in LOOPBACK_ONLY | RAY_WORKERS}
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", tmp_path / "trace", "-s", "0"]
    trace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg,bind", "-e", "signal=none"]
    words = "train calculator steps=3 eval.limit=2 rollout.engine=ray rollout.staleness=1".split()
    command = [*trace, sys.executable, "-m", "agentrl_lab", *words, "--out", tmp_path / "run"]
    subprocess.run(command, env=plain | {"HOME": str(tmp_path)}, check=True, timeout=600)

    lines = (tmp_path / "trace").read_text(encoding="utf-8", errors="replace").splitlines()
    address = r'port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    seen = {"bind": [], "contact": []}
    for line in lines:
        seen["bind" if "bind(" in line else "contact"] += re.findall(address, line)
    print({kind: (len(found), {host for _, host in found}) for kind, found in seen.items()})
    assert len(seen["contact"]) > 10
    for port, host in seen["contact"] + seen["bind"]:
        assert ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback, host
        assert port != "53", "a name was looked up"
