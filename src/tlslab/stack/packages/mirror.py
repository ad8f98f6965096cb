"""Fetching pinned files from a Debian mirror."""

import base64
import hashlib
import http.client
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tlslab.hosts.host import Host
from tlslab.model.errors import TlslabError
from tlslab.stack.packages.lock import Pin

_ATTEMPTS = 4


class GoneError(TlslabError):
    """The mirror answers, and does not have this file."""


@dataclass(frozen=True)
class Mirror:
    host: Host
    url: str
    #: Where the address came from.
    origin: str

    def __str__(self) -> str:
        return re.sub(r"//[^/]*@", "//", self.url)

    def fetch(self, pin: Pin, target: Path, pause: Callable[[float], None]) -> None:
        for attempt in range(_ATTEMPTS):
            pause(attempt * attempt / 2)
            try:
                if self._copy(pin, target, pause) == pin.sha256:
                    return
                problem = "its SHA-256 is not the locked one, so it was not used"
            except (OSError, http.client.HTTPException) as error:
                cause = getattr(error, "reason", error)
                if getattr(error, "code", 0) in (404, 410) or isinstance(cause, FileNotFoundError):
                    raise GoneError(f"The mirror {self} lacks {pin.name} {pin.version}") from None
                if getattr(error, "errno", None) == 28:  # a full disk is no fault of the mirror
                    raise
                problem = str(error if isinstance(error, urllib.error.HTTPError) else cause)
        raise TlslabError(
            f"Cannot download {pin.path} from {self} ({self.origin}): {problem}. "
            "Check the network and its proxy, or name another mirror with --mirror."
        )

    def _copy(self, pin: Pin, target: Path, pause: Callable[[float], None]) -> str:
        request = urllib.request.Request(f"{self}/{urllib.parse.quote(pin.path, safe='/+~')}")
        if login := re.search(r"//([^/]*)@", self.url):
            token = base64.b64encode(urllib.parse.unquote_to_bytes(login[1])).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        digest = hashlib.sha256()
        with self._opener.open(request, timeout=60) as answer, target.open("wb") as file:
            while file.tell() <= pin.size and (data := answer.read(1 << 18)):
                pause(0)
                digest.update(data)
                file.write(data)
        return digest.hexdigest()

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        """As with apt, a proxy in its configuration wins over the environment's."""
        proxies = urllib.request.getproxies()
        dump = self.host.run(["apt-config", "dump", "--format", "%f %v%n", "Acquire"]).stdout
        lines = (line.partition(" ") for line in dump.splitlines())
        settings = {key.lower(): value for key, _, value in lines}
        name = urllib.parse.urlsplit(self.url).hostname
        for scheme in ("http", "https"):
            keys = [f"acquire::{s}::proxy{h}" for s in (scheme, "http") for h in (f"::{name}", "")]
            proxy = next(filter(None, map(settings.get, keys)), None)
            if proxy == "DIRECT":
                proxies.pop(scheme, None)
            elif proxy:
                proxies[scheme] = proxy
        return urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
