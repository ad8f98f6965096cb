"""Counter files: how a module shows its work while nothing traces it (docs/engines.md)."""

import struct
from collections import Counter
from collections.abc import Iterable

#: The time for which the module had its device fully occupied.
DEVICE_BUSY = "device.busy_us"
_SLOT = struct.Struct("<56sQ")


def sum_counters(files: Iterable[bytes]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for content in files:
        for name, count in _SLOT.iter_unpack(content[: len(content) - len(content) % _SLOT.size]):
            if name := name.partition(b"\0")[0]:
                totals[name.decode("ascii", errors="replace")] += count
    return totals
