"""The probe of qat-sw. Its counter files are its evidence, so it only checks the CPU."""

from tlslab import Finding, Host, Options

from .checks import check_cpu
from .offload import Offloading


class MultiBuffer(Offloading):
    def check(self, host: Host, options: Options) -> list[Finding]:
        return [check_cpu(host)]


probe = MultiBuffer()
