"""One host's life, in order: each test starts from what the one before it left."""

import re
import shutil
import time
from string import Template

import pytest
from debian_host import debian_host
from product import CHECKOUT, tlslab

from tlslab.infra.survey import absent_devices
from tlslab.model.lab import load_lab

DEVICE = "/sys/bus/pci/devices/0000:70:00.0"
QAT = "sudo tlslab-qat 'sym;asym' qat"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with debian_host(tmp_path_factory.mktemp("host")) as made:
        yield made


def prepare(host, *flags):
    done = tlslab("lab", "prepare", host.lab, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def rebooted(host):
    return (host.hardware / "proc/boot_id").read_text() != "first\n"


def test_a_dry_run_shows_the_changes_and_makes_none(host):
    before = host.fingerprint()
    done = prepare(host, "--dry-run", "--reboot")
    for change in ("docker.io", "memlock unlimited", "4 CPUs to performance", "for the IOMMU"):
        assert change in done.stderr
    assert re.match(r"box: \d+ changes to make\.", done.stdout)
    assert host.fingerprint() == before


def test_a_host_without_the_device_that_it_was_rented_for_is_told_first(host):
    lab, devices = host.desk / "rented.toml", host.hardware / "sys/bus/pci/devices"
    lab.write_text(host.lab.read_text() + 'devices = ["qat", "gpu"]\n')
    for device in ("0000:6b:00.0", "0000:70:00.0"):
        shutil.rmtree(devices / device)
    before = host.fingerprint()
    prepared, checked = (tlslab("lab", verb, lab) for verb in ("prepare", "check"))
    assert host.fingerprint() == before
    host.power_on(iommu=False)
    for done in (prepared, checked):
        assert done.returncode == 1
        assert re.search("box exposes no QAT device.*tlslab lab down", done.stderr.splitlines()[0])
    assert re.search(r"NO +QAT device.*ok +NVIDIA GPU", checked.stdout, re.DOTALL)
    assert absent_devices(load_lab(lab)) == []


def test_ubuntu_with_an_nvswitch_gets_the_open_module_and_fabric_manager(host, monkeypatch):
    switch, system = host.hardware / "sys/bus/pci/devices/0000:05:00.0", "usr/lib/os-release"
    switch.mkdir()
    (switch / "uevent").write_text("PCI_CLASS=68000\nPCI_ID=10DE:22A3\nPCI_SUBSYS_ID=10DE:1796\n")
    debian = (host.root / system).read_text()
    host.put(system, 'ID=ubuntu\nVERSION_ID="24.04"\n')
    # A locale that is not installed, as nearly all are for Nix's Ansible.
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")
    try:
        planned = prepare(host, "--dry-run").stderr
    finally:
        host.put(system, debian)
    assert re.search("Install .*nvidia-headless-580-server-open.*nvidia-fabricmanager-580", planned)
    assert "Start Fabric Manager at each boot" in planned


def test_prepare_sets_a_bare_host_up_and_does_not_reboot_unasked(host):
    done = prepare(host)
    assert "needs a reboot for the IOMMU and the NVIDIA driver" in done.stdout
    assert "the gpu engine needs 580 or later" in done.stdout
    assert "CUDA needs NVIDIA's Fabric Manager" in done.stdout
    assert "Refused" not in done.stdout
    assert not rebooted(host)
    assert host.output("docker --version").startswith("Docker version")
    assert set(host.output("id -Gn").split()) == {"ada", "docker", "qat"}
    assert "intel_iommu=on" in host.output("cat /boot/grub/grub.cfg")
    assert {"contrib", "non-free"} < set(host.output("cat /etc/apt/sources.list").split())
    assert host.output("cat /proc/sys/net/core/somaxconn") == "65535"
    assert host.output("cat /proc/sys/net/ipv4/ip_local_reserved_ports") == "4433-4496"
    assert host.output("sudo iptables -t raw -S").count("4433:4496 -j CT --notrack") == 2
    assert host.output("readlink /etc/systemd/system/irqbalance.service") == "/dev/null"
    host.output("sudo systemd-analyze verify --man=no /etc/systemd/system/tlslab-*")


def test_it_reboots_when_asked_and_the_settings_come_back(host):
    assert prepare(host, "--reboot").stdout.startswith("box: 1 change. It has an NVSwitch")
    assert rebooted(host)
    host.boot()
    governors = host.output("cat /sys/devices/system/cpu/*/cpufreq/scaling_governor")
    assert governors.split() == ["performance"] * 4
    placed = host.output("cat /proc/irq/{99,100,101}/smp_affinity_list")
    assert placed.split() == ["3", "2", "0-3"]
    services = host.output("cat /sys/bus/pci/devices/*/qat/cfg_services")
    assert services.split() == ["sym;asym", "asym;sym"]
    assert host.output("cat /run/persistence /run/cdi/nvidia.yaml") == "Enabled\nkind: gpu"


def test_a_second_run_changes_nothing(host):
    before = host.fingerprint()
    assert prepare(host).stdout == "box: no changes.\n"
    assert host.fingerprint() == before


def test_the_ssh_user_needs_no_sudo_for_the_devices_and_their_counters(host):
    assert len(host.output("for f in /dev/vfio/*; do : <>$f && echo $f; done").split()) == 4
    host.output("echo 1 >/sys/kernel/debug/qat_4xxx_0000:70:00.0/telemetry/control")
    assert "Permission denied" in host.run("ls /sys/kernel/debug").stderr


def test_check_gives_the_probes_findings_and_what_has_drifted(host):
    (host.hardware / "proc/irq/99/smp_affinity_list").write_text("0\n")
    lab = host.desk / "with a lost host.toml"
    lost = '[hosts.lost]\nrole = "load"\nssh = "127.0.0.1"\nssh_port = 1\naddress = "127.0.0.2"\n'
    lab.write_text(host.lab.read_text() + lost)
    done = tlslab("lab", "check", lab, "--engine", "qat-engine")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    for step in ("IOMMU", "QAT driver", "QAT services", "QAT virtual functions"):
        assert f"ok {step} 2 of 2 devices" in rows
    assert "ok QAT firmware counters readable" in rows
    assert "ok address 127.0.0.1 on lo" in rows
    assert [r for r in rows if r.startswith("DO")] == ["DO change Put interrupt 99 of lo on CPU 3"]
    assert any(row.startswith("NO runtime") and "does not answer" in row for row in rows)
    assert any(row.startswith("NO ssh the connection to lost failed") for row in rows)


def test_only_the_device_that_needs_it_is_taken_down(host):
    host.power_on(iommu=True)
    host.put("run/kernel.log", "")
    planned = host.output(QAT.replace("-qat", "-qat --check"))
    assert "Set 0000:70:00.0 to sym;asym" in planned
    assert host.output("cat /run/kernel.log") == ""
    host.output(QAT)
    assert host.output("grep /qat/ /run/kernel.log").splitlines() == [
        f"down > {DEVICE}/qat/state",
        f"sym;asym > {DEVICE}/qat/cfg_services",
        f"up > {DEVICE}/qat/state",
    ]


def test_a_device_whose_function_is_open_is_left_as_it_is(host):
    done = host.run(f"exec 3</dev/vfio/1071; {QAT.replace('sym;', '')}")
    assert done.returncode == 1
    assert "0000:6b:00.0 is in use" in done.stderr
    assert host.output(QAT) == ""


def test_a_busy_device_fails_the_host_with_a_remedy(host):
    host.output(f"sudo touch {DEVICE}/busy")
    done = tlslab("lab", "prepare", host.lab, "--var", "qat_services=asym")
    assert done.returncode == 1
    assert "Device or resource busy. End what uses the device, or reboot." in done.stdout


def test_the_first_boot_of_a_rented_host_sets_its_deadline(host):
    script = Template((CHECKOUT / "infra/terraform/first-boot.sh.tftpl").read_text())
    filled = script.safe_substitute(
        lifetime_minutes=90, mac_address="02:00:00:00:00:01", address="10.77.1.10/24"
    )
    # No systemd runs there, so units can be enabled and not started.
    offline = 'networkctl() { :; }\nsystemctl() { command systemctl "$1" "${@:3}"; }\n'
    host.put("run/first-boot", offline + filled)
    earliest = int(time.time()) + 90 * 60
    host.output("sudo bash /run/first-boot")
    timer = "/etc/systemd/system/timers.target.wants/tlslab-lifetime.timer"
    calendar = f"""systemd-analyze calendar "$(sed -n 's/^OnCalendar=//p' {timer})\""""
    deadline = host.output(f"""date +%s -d "$({calendar} | sed -n 's/.*Next elapse://p')\"""")
    assert earliest <= int(deadline) <= time.time() + 90 * 60
    verify = "sudo systemd-analyze verify --man=no /etc/systemd/system/tlslab-lifetime.* 2>&1"
    assert "tlslab-lifetime" not in host.output(verify)


def test_another_system_is_refused_before_anything_changes(host):
    host.put("usr/lib/os-release", 'ID=ubuntu\nVERSION_ID="22.04"\n')
    done = tlslab("lab", "prepare", host.lab)
    assert done.returncode == 1
    assert done.stdout.startswith("box: no changes. FAILED: Check the system: It runs ubuntu 22.04")


def test_a_changed_host_key_is_refused_without_waiting(host):
    other = (host.desk / "key.pub").read_text()
    host.lab.with_suffix(".known_hosts").write_text(f"box {other}")
    done = tlslab("lab", "prepare", host.lab, "--wait", "1h")
    assert done.returncode == 1
    assert "delete its line in" in done.stderr
