"""tlslab's own server on rustls and AWS-LC (docs/tlsspeed.md). It takes flags, not a config."""

from pathlib import Path

from pydantic import ValidationError

from tlslab.hosts.placement import Placement
from tlslab.hosts.runtime import cpu_list
from tlslab.model.factors import NO_BACKEND
from tlslab.model.scenario import Scenario
from tlslab.servers.base import Server, ServerCounts, Serving


class Rustls(Server):
    name = "rustls"
    library = "aws-lc"
    can_pause = False

    def unsupported(self, scenario: Scenario) -> str | None:
        if scenario.backend != NO_BACKEND:
            return "rustls is no proxy, so it can have no back end. Use --server haproxy."
        return None

    def command(self, program: str, serving: Serving) -> list[str]:
        scenario = serving.scenario
        flags = {
            "listen": f"{serving.address}:{serving.port}",
            "certificate": serving.certificate,
            "key": serving.key,
            "group": scenario.group,
            "signature": scenario.scheme,
            "cipher": scenario.cipher,
            "cpus": cpu_list(serving.cpus),
            "max-connections": serving.max_connections,
            "response-bytes": scenario.response_bytes,
            "stats": f"{serving.folder}/stats.sock",
        }
        words = [word for k, v in flags.items() if v for word in (f"--{k}", str(v))]
        return [program, *words, *["--tickets"] * bool(scenario.resumed)]

    def counts(self, site: Placement, folder: Path, timeout_s: float) -> ServerCounts:
        try:
            return ServerCounts.model_validate_json(site.ask(folder, "stats.sock", b"", timeout_s))
        except ValidationError:
            raise OSError("its statistics hold no counts") from None
