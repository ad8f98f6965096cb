"""tlslab: TLS handshake benchmarks, with evidence of what was measured.

The API is what this module exports; the modules beneath it are private.

    study = tlslab.load_study(scenarios="rsa2k", cores=1)
    summary = tlslab.summarise(tlslab.run_study(study))
"""

from tlslab.api import rerun, resume_run, run_study
from tlslab.hosts.host import Host
from tlslab.hosts.probe import Access, Finding, Options, Probe, Proof
from tlslab.model.cell import Cell
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.folder import Run, read_run
from tlslab.model.progress import Progress
from tlslab.model.study import Study, load_study
from tlslab.model.summary import Summary
from tlslab.model.trial import Trial
from tlslab.report import summarise

__all__ = [
    "Access",
    "Cell",
    "Finding",
    "Host",
    "InputError",
    "Options",
    "Probe",
    "Progress",
    "Proof",
    "Run",
    "Study",
    "Summary",
    "TlslabError",
    "Trial",
    "load_study",
    "read_run",
    "rerun",
    "resume_run",
    "run_study",
    "summarise",
]
