"""The metrics that the analysis rests on, and the two that it derives from a trial's own."""

from tlslab.model.cell import Cell
from tlslab.model.kinds import HANDSHAKE
from tlslab.model.trial import Trial

RATE, SERVER_CPU, CLIENT_CPU = "handshakes_per_s", "server_cpu_us", "client_cpu_us"
OPERATIONS, BYTES, OPERATION_CPU = "operations_per_s", "bytes_per_s", "operation_cpu_us"
REQUESTS, BODY_BYTES, FULL_RATE = "requests_per_s", "body_bytes_per_s", "full_handshakes_per_s"
KEY_SERVER_CPU, KEY_SERVER_WAIT = "key_server_cpu_us", "key_server_wait_us"
#: Derived: a cell's CPU time with its key server's, and its rate once its cores pay for both.
TOTAL_CPU, CHARGED = "total_cpu_us", "charged_per_s"

#: These follow the machine's speed; the rates only where the load does not set them.
RATES = (RATE, OPERATIONS, BYTES, REQUESTS, BODY_BYTES, FULL_RATE, CHARGED)
COSTS = (SERVER_CPU, CLIENT_CPU, OPERATION_CPU, KEY_SERVER_CPU, TOTAL_CPU)


def rate_metric(cell: Cell) -> str:
    return RATE if cell.kind == HANDSHAKE else OPERATIONS


def cpu_metric(cell: Cell) -> str:
    return SERVER_CPU if cell.kind == HANDSHAKE else OPERATION_CPU


def cores_of(cell: Cell) -> int:
    """0 for a server whose cores are not known."""
    return cell.cores if "cores" in cell.factors else 0


def threads_of(cell: Cell) -> int:
    return cores_of(cell) * int(cell["threads_per_core"])


def value_of(trial: Trial, metric: str) -> float | None:
    if metric not in (TOTAL_CPU, CHARGED):
        return trial.metrics.get(metric)
    own, remote = trial.metrics.get(cpu_metric(trial.cell)), trial.metrics.get(KEY_SERVER_CPU)
    total = None if own is None else own + (remote or 0)
    if metric == TOTAL_CPU:
        return total
    rate = trial.metrics.get(rate_metric(trial.cell))
    if rate and remote and total and (threads := threads_of(trial.cell)):
        return min(rate, threads * 1e6 / total)
    return rate
