"""A freshly started server, with the roles behind it and the launches of its trial."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tlslab.adapters.generator import Invocation
from tlslab.adapters.openssl import LoadedModule, openssl_config
from tlslab.adapters.server import KEYS_FOLDER, Server, ServerCounts, Serving
from tlslab.hosts.claims import name_service_files
from tlslab.hosts.placement import Placement
from tlslab.hosts.process import Finished, Process
from tlslab.hosts.roles import RoleProcesses, running_roles, supervised
from tlslab.hosts.runtime import Launch, Mount, Runtime
from tlslab.measure.evidence.observation import BACKEND, KEY_SERVER
from tlslab.measure.resources.resources import Resources
from tlslab.measure.roles.backend import START_PATIENCE_S, start_backend, start_key_server
from tlslab.measure.trial.launcher import Launcher, stopped, write_config
from tlslab.model.causes import Cause
from tlslab.model.cell import Cell
from tlslab.model.engine import fill
from tlslab.model.refusal import Refusal
from tlslab.model.stack import Stack
from tlslab.plan.setup import Setup

_SCAN_PAUSE_S, _MOST_SCANS = 0.05, 100
_SPARE_DESCRIPTORS = 32


@dataclass
class TrialContext:
    """`folder` is the trial's own. Each role but the server has a folder in it."""

    setup: Setup
    cell: Cell
    resources: Resources
    stack: Stack
    #: The folder of the keys that the server may see.
    keys: Path | None
    folder: Path
    key_server_keys: Path | None = None
    target: str = ""
    _server: Process | None = None
    _connections: int = 0

    @property
    def placement(self) -> Placement:
        return self.resources.placement

    @property
    def server(self) -> Server:
        server = self.setup.server(self.cell)
        assert server
        return server

    @property
    def runtime(self) -> Runtime:
        return self.placement.runtime

    @cached_property
    def launcher(self) -> Launcher:
        """The server's."""
        named = self.setup.user_address and not self.setup.study.lab
        mounts = [Mount(path, str(path)) for path in name_service_files()] if named else []
        return Launcher(self.resources, self.stack, self.folder, self.keys, mounts)

    @cached_property
    def key_launcher(self) -> Launcher | None:
        if not self.resources.key_server:
            return None
        folder = self.folder / KEY_SERVER
        return Launcher(self.resources.key_server, self.stack, folder, self.key_server_keys)

    @property
    def most_connections(self) -> int:
        """As many as the server's limit of descriptors holds."""
        return max(1, self._room * 4 // 5)

    @property
    def _room(self) -> int:
        spare = _SPARE_DESCRIPTORS * (1 + len(self.resources.allocation.server))
        # One to the client and one to a back end. Pausing doubles both, and adds one to wake by.
        each = 6 if self.resources.engine.asynchronous else 2
        return (self.placement.most_descriptors(self.stack) - spare) // each - _SPARE_DESCRIPTORS

    @contextlib.contextmanager
    def serving(self, connections: int, *, traced: bool = False) -> Iterator[RoleProcesses]:
        """Starts the server, without waiting for it. Raises Refusal from here on."""
        with running_roles(self.stack) as roles:
            self.target = self.setup.study.target or ""
            if not self.target:
                self._start_server(roles, connections, traced)
            yield roles

    def await_server(self) -> ServerCounts | None:
        deadline = time.monotonic() + START_PATIENCE_S
        while self._server:
            try:
                return self._counts()
            except OSError as error:
                if self._server.status is not None or time.monotonic() > deadline:
                    raise self._start_failure(error) from None
                time.sleep(0.01)
        return None

    def checked_counts(self) -> ServerCounts | None:
        """The server's counts, which also show that it still lives and answers."""
        try:
            return self._counts() if self._server else None
        except OSError as error:
            raise self._failure("failed during the trial", error, Cause.SERVER_DIED) from None

    def openssl(self, modules: Sequence[LoadedModule], *arguments: str) -> Finished:
        """Runs the stack's own `openssl`. It fails if one of `modules` does not load."""
        config = write_config(self.folder, "check-openssl.cnf", openssl_config(modules))
        launch = self.launcher.plain([self.stack.program("openssl"), *arguments], config)
        return self.placement.run(self.stack, launch, self.setup.study.timeout_s + 10)

    def start_generator(
        self,
        roles: RoleProcesses,
        placement: Placement,
        invocation: Invocation,
        cpus: Sequence[int],
    ) -> Process:
        """It gets a folder of its own, and of the keys only the certificate to pin."""
        folder = self.folder / "load" / placement.name
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in invocation.files.items():
            (folder / name).write_bytes(text.encode())
        environment = dict(invocation.environment)
        if invocation.openssl:
            config = openssl_config(self.resources.client_modules, tls=invocation.openssl)
            environment |= write_config(folder, "openssl.cnf", config)
        mounts = list(self.launcher.mounts)
        if self.keys:
            mounts.append(Mount(self.keys / "leaf.pem", f"{KEYS_FOLDER}/leaf.pem"))
        launcher = Launcher(self.resources, self.stack, folder, None, mounts)
        launch = launcher.plain(invocation.command, environment, cpus)
        return roles.start(placement, "load", launch, folder / "load.log")

    def processes(self, roles: RoleProcesses, placement: Placement) -> dict[str, list[int]]:
        """Those of each role on `placement`, once a server has forked all its workers."""
        found, server = roles.processes(placement), self.setup.server(self.cell)
        given = self.resources.allocation
        forking = server and server.forks_workers and len(given.server) > 1
        forking = forking or len(given.supporting.get(BACKEND, ())) > 1
        for _ in range(_MOST_SCANS if forking and placement is self.placement else 0):
            time.sleep(_SCAN_PAUSE_S)
            earlier, found = found, roles.processes(placement)
            if earlier == found:
                break
        return found

    def _start_server(self, roles: RoleProcesses, connections: int, traced: bool) -> None:
        scenario = self.setup.scenario(self.cell)
        # A connection may linger in the server while its client has opened the next.
        self._connections = connections
        connections += max(connections // 4, min(256, self._room - connections))
        body = b"x" * scenario.response_bytes if scenario.response_bytes else b"ok"
        backend, variables = scenario.service, {}
        if cpus := self.resources.allocation.supporting.get(BACKEND):
            backend = start_backend(roles, self.launcher, cpus, body, connections)
        elif scenario.response_bytes and not backend:
            (self.folder / "body").write_bytes(body)
        if self.key_launcher:
            variables = start_key_server(roles, self.key_launcher, self.resources, traced=traced)
        # Unless told otherwise, a server makes two tickets a handshake, also if it sends none.
        tls = {"NumTickets": "1" if scenario.resumed else "0"}
        environment = self.launcher.engine_environment(traced=traced, tls=tls, variables=variables)
        launch = self._server_launch(connections, backend, environment)
        self._server = roles.start(self.placement, "server", launch, self.folder / "server.log")
        self._server.send("start")

    def _server_launch(
        self, connections: int, backend: str | None, environment: Mapping[str, str]
    ) -> Launch:
        engine, resources = self.resources.engine, self.resources
        server, options = self.server, resources.options
        serving = Serving(
            scenario=self.setup.scenario(self.cell),
            address=self.placement.address,
            port=self.placement.free_port(),
            cpus=resources.allocation.server,
            max_connections=connections,
            asynchronous=engine.asynchronous and server.can_pause,
            options=options,
            engine_lines=[fill(line, options) for line in engine.server_lines.get(server.name, ())],
            environment=[*environment, *resources.access.environment],
            backend=backend,
        )
        self.target = f"{serving.address}:{serving.port}"
        if server.config:
            own = self.setup.template(self.cell)
            (self.folder / server.config).write_text(
                server.config_text(serving, own),
                encoding="utf-8",
            )
        command = server.command(resources.server_program, serving)
        launch = self.launcher.on_engine(supervised(command), environment)
        return replace(launch, mounts=[*launch.mounts, *server.mounts(self.folder)])

    def _counts(self) -> ServerCounts:
        server = self.server
        return server.counts(self.placement, self.folder, self.setup.study.timeout_s)

    def _start_failure(self, error: OSError) -> Refusal:
        failure = self._failure("did not start", error, Cause.NO_START)
        if self._connections > (most := self.most_connections):
            failure.reason = (
                f"{self.cell['server']} did not start: its limit of descriptors is too low for "
                f"{self._connections:,} connections. Give --connections {most}, or raise the hard "
                "limit (`ulimit -Hn`; under Docker, its daemon's)."
            )
        return failure

    def _failure(self, what: str, error: OSError, cause: Cause) -> Refusal:
        assert self._server
        silent = f"it hangs or hides its counts ({error.strerror or error})"
        return stopped(f"{self.cell['server']} {what}", self._server, silent, cause)
