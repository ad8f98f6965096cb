"""tlslab's own server on rustls and AWS-LC. It takes flags, not a config."""

from pathlib import Path

from pydantic import ValidationError

from tlslab import NO_BACKEND, Placement, Scenario, Server, ServerCounts, Serving, cpu_list


class Rustls(Server):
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
        if scenario.resumed:
            words.append("--tickets")
        return [program, *words]

    def counts(self, placement: Placement, folder: Path, timeout_s: float) -> ServerCounts:
        try:
            return ServerCounts.model_validate_json(
                placement.ask(folder, "stats.sock", b"", timeout_s)
            )
        except ValidationError:
            raise OSError("its statistics hold no counts") from None


adapter = Rustls
