"""What the devices themselves say of a window: firmware counters and telemetry, from debugfs."""

import re
from collections.abc import Mapping
from statistics import fmean

COUNTERS = "fw_counters"
TELEMETRY = "telemetry/device_data"


def responses(table: bytes | None) -> int | None:
    """The sum over a device's acceleration engines, or None if this is not the kernel's table."""
    rows = re.findall(rb"^ *\d+: +\d+ +(\d+)$", table or b"", re.MULTILINE)
    return sum(map(int, rows)) if rows else None


def responses_between(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> dict[str, int]:
    """By PCI address. A device that was unreadable at an edge, or was reset, proves nothing."""
    rises = {}
    for path in after:
        if found := re.search(rf"_([0-9a-f:.]+)/{COUNTERS}$", path):
            first, last = responses(before.get(path)), responses(after[path])
            if first is not None and last is not None and last >= first:
                rises[found[1]] = last - first
    return rises


def busy_share(before: Mapping[str, bytes], after: Mapping[str, bytes], kind: str) -> float | None:
    """The mean over all slices of a kind. The driver samples once a second: None if it has not."""
    busy: list[int] = []
    for path in after:
        if path.endswith(TELEMETRY):
            first, last = _telemetry(before.get(path, b"")), _telemetry(after[path])
            if "sample_cnt" not in first or last.get("sample_cnt", 0) <= first["sample_cnt"]:
                return None
            busy += [value for name, value in last.items() if name.startswith(f"util_{kind}")]
    return fmean(busy) / 100 if busy else None


def _telemetry(content: bytes) -> dict[str, int]:
    """Each counter's current value; further columns hold its least, greatest and mean."""
    rows = re.findall(r"^(\w+) +(\d+)", content.decode(errors="replace"), re.MULTILINE)
    return {name: int(value) for name, value in rows}
