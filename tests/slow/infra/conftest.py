"""These tests run under ci/infra, which brings their tools and takes the network away."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

collect_ignore_glob = [] if os.environ.get("TLSLAB_INFRA_TOOLS") else ["*"]
sys.path.append(str(Path(__file__).parent))


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    """moto's made-up addresses are real ones, and the roles change the network's settings."""
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    # Only the first network namespace has this setting.
    shared = Path("/proc/sys/net/core/netdev_max_backlog").exists()
    if shared or [link["ifname"] for link in links] != ["lo"]:
        pytest.exit("These tests need a network namespace with loopback alone. Run ci/infra.", 1)
