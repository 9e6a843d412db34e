"""The limits of a job's cgroup, on trees laid out as the kernel's documentation describes them."""

import os

import pytest

import spdebayes
from spdebayes.core import machine
from spdebayes.engine.threads import thread_count

GB = 10**9
SLURM = {
    "proc/self/cgroup": "0::/slurm/job_1/step_0\n",
    "sys/fs/cgroup/slurm/job_1/step_0/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job_1/step_0/memory.current": GB // 10,
    "sys/fs/cgroup/slurm/job_1/step_0/cpu.max": "max 100000\n",
    "sys/fs/cgroup/slurm/job_1/memory.max": GB,
    "sys/fs/cgroup/slurm/job_1/memory.current": GB * 9 // 10,
    "sys/fs/cgroup/slurm/job_1/memory.stat": f"anon 5\nactive_file {GB // 10}\ninactive_file {GB // 5}\n",
    "sys/fs/cgroup/slurm/cpu.max": "250000 100000\n",
}
DOCKER = {
    "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": GB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": GB * 9 // 10,
    "sys/fs/cgroup/memory/memory.stat": f"inactive_file 5\ntotal_inactive_file {GB * 3 // 10}\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 150000,
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 50000,
}


@pytest.fixture
def system(tmp_path, monkeypatch):
    def lay_out(tree):
        for name, content in tree.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))

    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    return lay_out


@pytest.mark.parametrize("tree", [SLURM, DOCKER], ids=["version 2", "version 1"])
def test_a_job_is_held_to_its_cgroup(tree, system):
    system(tree)
    assert machine.free_memory() == 0.4 * GB and thread_count(None) == 3
    model = {"kind": "linear", "n": 10, "modes": 100, "prior": "k**-2", "truth": 0}
    with pytest.raises(spdebayes.InputError, match=r"0\.4 GB is free"):
        spdebayes.run({"model": model, "sampler": {"kind": "spde", "chains": 10**6}})


@pytest.mark.parametrize("tree", [{}, DOCKER | {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": -1}])
def test_without_a_quota_every_allowed_cpu_serves(tree, system):
    system(tree)
    assert thread_count(None) == 64
