"""Control groups, on trees in the kernel's formats."""

import pytest

from tlslab.hosts.host import LocalHost
from tlslab.hosts.quota import quota_files
from tlslab.hosts.snapshot import take_snapshot
from tlslab.measure.instruments.quota import Quota

V1 = "30 2 0:26 {} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct"
V2 = "31 2 0:27 {} /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate"


@pytest.mark.parametrize(
    ("mount", "member", "limited", "stat"),
    [
        (V1.format("/"), "4:cpu,cpuacct:/a/b", "cpu,cpuacct/a", "throttled_time 7000"),
        (V1.format("/docker/c"), "4:cpu,cpuacct:/docker/c", "cpu,cpuacct", "throttled_time 7000"),
        (V2.format("/"), "0::/ci.slice/job[1].scope", "ci.slice/job[1].scope", "throttled_usec 7"),
        (V2.format("/"), "0::/", "", "throttled_usec 7"),
    ],
)
def test_a_quota_is_seen_on_the_group_above_it_and_in_a_container(
    tmp_path, mount, member, limited, stat
):
    files = {
        "proc/self/mountinfo": f"2 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n",
        "proc/5/cgroup": f"5:cpuset:/elsewhere\n{member}\n",
        f"sys/fs/cgroup/{limited}/cpu.stat": f"nr_periods 9\nnr_throttled 3\n{stat}\n",
        "sys/fs/cgroup/elsewhere/cpu.stat": "throttled_usec 1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    host = LocalHost(tmp_path)
    snapshot = take_snapshot(host, {}, [], quota_files(host, [5]))
    Quota().keep(snapshot)
    assert snapshot.throttled_ns == [7000]
