"""A role and an instrument, each added to a copy of the package as one file."""

import shutil

from product import CHECKOUT, measure, tlslab

ROLE = """
from tlslab.measure.evidence.limits import Limit, Rank
from tlslab.measure.roles.base import SupportingRole
from tlslab.model.metrics import cost, plain


class Auditor(SupportingRole):
    name, label = "auditor", "auditor"
    cpu_metric = cost("auditor_cpu_us", "auditor CPU", "its CPU time a connection")
    busy_metric = plain("auditor_busy_share", "auditor busy", "share", "how busy it was")

    def cores(self, setup, cell):
        return 1

    def start(self, context, wiring):
        context.start(self.name, ["bash", "-c", "while :; do :; done"])

    def limits(self, seen):
        if seen.account(self.name).used:
            yield Limit(Rank.QUOTA, self.name, "it ran", None, self.remedy)
"""
INSTRUMENT = """
from tlslab.measure.instruments.base import Instrument
from tlslab.model.metrics import plain

AWAKE = plain("awake_s", "time awake", "s", "how far the host's uptime rose in the window")


class Uptime(Instrument):
    def files(self, context, placement, processes):
        return ["/proc/uptime"]

    def metrics(self, seen):
        first, last = (float(edge.files["/proc/uptime"].split()[0]) for edge in seen.snapshots())
        return {AWAKE: last - first}
"""


def test_a_role_and_an_instrument_of_one_file_each_reach_the_report(stack, tmp_path):
    copy = tmp_path / "checkout"
    shutil.copytree(CHECKOUT / "src", copy / "src")
    for entry in CHECKOUT.iterdir():
        if entry.name != "src":
            (copy / entry.name).symlink_to(entry)
    (copy / "src/tlslab/measure/roles/auditor.py").write_text(ROLE)
    (copy / "src/tlslab/measure/instruments/uptime.py").write_text(INSTRUMENT)
    environment = {"PYTHONPATH": str(copy / "src")}

    run = measure(stack, tmp_path / "run", "rsa2k", environment=environment)
    (cell,) = run.cells
    assert cell["metrics"]["auditor_cpu_us"]["value"] > 0
    assert cell["metrics"]["awake_s"]["value"] > 0
    assert cell["limited_by"] == "auditor"
    page = (run.folder / "report.html").read_text()
    assert "auditor CPU" in page and "time awake" in page

    site = tmp_path / "site"
    published = tlslab("publish", run.folder, "--site", site, environment=environment)
    assert published.returncode == 0, published.stderr
    (summary,) = site.rglob("summary.json")
    assert '"auditor"' in summary.read_text() and "auditor_cpu_us" in summary.read_text()
