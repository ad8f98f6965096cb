"""The QAT devices of a host, as sysfs and debugfs describe them."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from tlslab import Host

_PCI = "/sys/bus/pci/devices"
#: Physical functions that qatlib 24.02 drives, with their kernel driver. A VF's id is one more.
DRIVERS = {0x4940: "qat_4xxx", 0x4942: "qat_4xxx", 0x4944: "qat_4xxx", 0x4946: "qat_420xx"}
#: A generation that needs a later qatlib.
TOO_NEW = 0x4948
#: A virtual function shares these between the device's services; each makes one instance.
_RING_PAIRS = 4


@dataclass(frozen=True)
class Device:
    """One physical function."""

    address: str
    pci_id: int
    driver: str | None
    numa_node: int | None
    behind_iommu: bool
    up: bool
    services: tuple[str, ...]
    virtual_functions: int
    #: The files in /dev/vfio of those of its virtual functions that are bound to vfio-pci.
    groups: tuple[str, ...]

    @property
    def sysfs(self) -> str:
        return f"{_PCI}/{self.address}"

    @property
    def debugfs(self) -> str:
        return f"/sys/kernel/debug/{DRIVERS[self.pci_id]}_{self.address}"

    @property
    def has_driver(self) -> bool:
        # The modules are qat_4xxx and qat_420xx; they register as 4xxx and 420xx.
        return self.driver in (DRIVERS[self.pci_id], DRIVERS[self.pci_id].removeprefix("qat_"))

    @property
    def does_public_key(self) -> bool:
        return self.up and "asym" in self.services

    @property
    def does_symmetric(self) -> bool:
        return self.up and "sym" in self.services

    @property
    def instances_per_group(self) -> int:
        return _RING_PAIRS // len(self.services)

    @property
    def usable(self) -> bool:
        return self.has_driver and self.behind_iommu and self.does_public_key and bool(self.groups)


def intel_functions(host: Host) -> dict[str, tuple[int, str | None]]:
    """The device id and driver of each of Intel's PCI functions, by address."""
    found = {}
    for path, content in host.read([f"{_PCI}/*/uevent"]).items():
        lines = content.decode(errors="replace").splitlines()
        fields = dict(line.split("=", 1) for line in lines if "=" in line)
        vendor, _, pci_id = fields.get("PCI_ID", "").partition(":")
        if vendor == "8086":
            found[PurePosixPath(path).parent.name] = (int(pci_id, 16), fields.get("DRIVER"))
    return found


def find_devices(host: Host) -> list[Device]:
    """In the order in which they are used: one NUMA node's before the next one's."""
    functions = intel_functions(host)
    physical = {address: found for address, found in functions.items() if found[0] in DRIVERS}
    if not physical:
        return []
    files = host.read(
        f"{_PCI}/{address}/{name}"
        for address in physical
        for name in ("numa_node", "qat/state", "qat/cfg_services")
    )
    links = host.links([f"{_PCI}/*/iommu_group", f"{_PCI}/*/virtfn*", "/dev/vfio/*"])
    targets = {path: PurePosixPath(target).name for path, target in links.items()}

    def text(address: str, name: str) -> str:
        return files.get(f"{_PCI}/{address}/{name}", b"").decode(errors="replace").strip()

    def group(address: str) -> str | None:
        path = f"/dev/vfio/{targets.get(f'{_PCI}/{address}/iommu_group')}"
        bound = address in functions and functions[address][1] == "vfio-pci"
        return path if bound and path in links else None

    devices = []
    for address, (pci_id, driver) in physical.items():
        virtual = sorted(t for p, t in targets.items() if p.startswith(f"{_PCI}/{address}/virtfn"))
        node = text(address, "numa_node")
        devices.append(
            Device(
                address=address,
                pci_id=pci_id,
                driver=driver,
                numa_node=int(node) if node.isdigit() else None,
                behind_iommu=f"{_PCI}/{address}/iommu_group" in links,
                up=text(address, "qat/state") == "up",
                services=tuple(text(address, "qat/cfg_services").split(";")),
                virtual_functions=len(virtual),
                groups=tuple(filter(None, map(group, virtual))),
            )
        )
    return sorted(devices, key=lambda device: (device.numa_node or 0, device.address))
