"""The roles behind a server: its key server, and the built-in HTTP back end."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

from tlslab.adapters.loading import server_named
from tlslab.adapters.server import KEYS_FOLDER, TRIAL_FOLDER
from tlslab.adapters.templates import render
from tlslab.hosts.claims import LOOPBACK
from tlslab.hosts.roles import RoleProcesses, supervised
from tlslab.hosts.runtime import cpu_list
from tlslab.measure.evidence.observation import BACKEND, KEY_SERVER
from tlslab.measure.resources.resources import Resources
from tlslab.measure.trial.launcher import Launcher, stopped
from tlslab.model.causes import Cause

START_PATIENCE_S = 30.0


def start_key_server(
    roles: RoleProcesses, launcher: Launcher, front: Resources, *, traced: bool
) -> dict[str, str]:
    """Gives the variables by which the server's module reaches it. Raises Refusal."""
    placement = launcher.placement
    address = f"{placement.address}:{placement.free_port()}"
    flags = {
        "listen": address,
        "cpus": cpu_list(launcher.resources.allocation.server),
        "key": f"{KEYS_FOLDER}/server.pem.key",
        "certificate": f"{KEYS_FOLDER}/key-server.pem",
        "certificate-key": f"{KEYS_FOLDER}/key-server.pem.key",
        "ca": f"{KEYS_FOLDER}/link.pem",
        "jobs": front.options["key_jobs"] if launcher.resources.engine.asynchronous else 0,
    }
    command = [launcher.resources.server_program, "serve"]
    command += [word for flag, value in flags.items() for word in (f"--{flag}", str(value))]
    environment = launcher.engine_environment(traced=traced)
    launch = launcher.on_engine(supervised(command), environment)
    process = roles.start(placement, KEY_SERVER, launch, launcher.folder / "server.log")
    process.send("start")
    with contextlib.suppress(TimeoutError):
        while (line := process.read_line(START_PATIENCE_S)) is not None:
            if line == f"ready {address}":
                return {
                    "key_server": address,
                    "key_server_ca": f"{KEYS_FOLDER}/link.pem",
                    "key_server_client_certificate": f"{KEYS_FOLDER}/key-client.pem",
                    "key_server_client_key": f"{KEYS_FOLDER}/key-client.pem.key",
                }
    raise stopped("the key server did not start", process, "it hangs", Cause.NO_START)


def start_backend(
    roles: RoleProcesses, server: Launcher, cpus: Sequence[int], body: bytes, connections: int
) -> str:
    """Starts nginx on the server's host, and gives its address. Raises Refusal."""
    nginx, placement = server_named("nginx"), server.placement
    launcher = replace(server, folder=server.folder / BACKEND, keys=None)
    launcher.folder.mkdir()
    address = f"{LOOPBACK}:{placement.free_port()}"
    variables = {"address": address, "cpus": cpus, "folder": TRIAL_FOLDER}
    config = render("backend.conf.j2", variables | {"max_connections": 2 * connections})
    (launcher.folder / "nginx.conf").write_text(config)
    (launcher.folder / "body").write_bytes(body)
    command = [launcher.stack.program("nginx"), "-e", "stderr", "-c", f"{TRIAL_FOLDER}/nginx.conf"]
    launch = launcher.plain(supervised(command), {}, cpus)
    launch = replace(launch, mounts=[*launch.mounts, *nginx.mounts(launcher.folder)])
    process = roles.start(placement, BACKEND, launch, launcher.folder / "server.log")
    process.send("start")
    deadline = time.monotonic() + START_PATIENCE_S
    while process.status is None and time.monotonic() < deadline:
        try:
            nginx.counts(placement, launcher.folder, START_PATIENCE_S)
        except OSError:
            time.sleep(0.01)
        else:
            return address
    raise stopped("the built-in back end did not start", process, "it hangs", Cause.NO_START)
