"""What cargo gets from the host: the way to its registry, and nothing that shapes a build."""

import json
import os
import ssl
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tlslab.hosts.runtime import Mount
from tlslab.model.files import read_toml
from tlslab.stack import cache

_TABLES = ("http", "net", "registries", "registry", "source")
_VARIABLES = ("CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTRIES_", "no_proxy", "NO_PROXY")
_BUNDLE = "/run/ca-bundle.crt"


def cargo_access(scratch: Path, place: str) -> tuple[dict[str, str], list[Mount]]:
    """The environment and mounts for a cargo that works in a folder under `place`."""
    environment = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    environment |= {"CARGO_HOME": f"{place}/cargo-home"}
    mounts = [Mount(cache.folder("cargo"), f"{place}/cargo-home", writable=True)]
    for name in ("/etc/resolv.conf", "/etc/hosts"):
        if Path(name).exists():
            mounts.append(Mount(Path(name).resolve(), name))

    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()
    file = next(filter(Path.is_file, (home / "config", home / "config.toml")), None)
    everything = read_toml(file) if file else {}
    settings = {key: everything.get(key, {}) for key in _TABLES}
    for number, source in enumerate(settings["source"].values()):
        for kind in {"directory", "local-registry"} & set(source):
            if (home.parent / source[kind]).is_dir():
                mounts.append(Mount(home.parent / source[kind], f"/run/crates-{number}"))
                source[kind] = mounts[-1].target

    # In the file, a proxy's password stays off the command line.
    proxies = urllib.request.getproxies()
    if proxy := proxies.get("https") or proxies.get("all") or proxies.get("http"):
        settings["http"].setdefault("proxy", proxy)
    named = environment.pop("CARGO_HTTP_CAINFO", None) or settings["http"].pop("cainfo", None)
    bundles = (named, ssl.get_default_verify_paths().cafile, "/etc/ssl/certs/ca-certificates.crt")
    if bundle := next(filter(Path.is_file, (home.parent / b for b in bundles if b)), None):
        mounts.append(Mount(bundle.resolve(), _BUNDLE))
        settings["http"]["cainfo"] = _BUNDLE

    # Cargo reads .cargo/config.toml in every folder above the one that it works in.
    (scratch / "cargo.toml").write_text("".join(_dotted(settings)))
    return environment, [*mounts, Mount(scratch / "cargo.toml", f"{place}/.cargo/config.toml")]


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{json.dumps(key)}.")
        else:
            yield f"{prefix}{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n"
