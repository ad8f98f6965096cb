"""Whether a cell's engine can run, decided before anything is built. Each raises Refusal."""

from tlslab.hosts.host import Host
from tlslab.measure.resources.probes import probe_of
from tlslab.measure.resources.sources import missing_module, outside_path, parts_to_build
from tlslab.model.cell import Cell
from tlslab.model.refusal import Refusal
from tlslab.plan.setup import Setup


def check_algorithms(setup: Setup, cell: Cell) -> None:
    engine, lacking = setup.engine(cell), setup.lacking(cell)
    if lacking and not setup.supplier(cell):
        able = [e.name for e in setup.engines.values() if lacking <= set(e.takes_over)]
        raise Refusal(
            "unsupported",
            f"{engine.name} has no {' or '.join(sorted(lacking))}. "
            f"Use --engine {able[0] if able else 'with one that has it'}.",
        )


def check_available(setup: Setup, cell: Cell, host: Host) -> None:
    engine = setup.engine(cell)
    if module := engine.module:
        path = outside_path(module)
        if path and not path.is_file():
            raise Refusal(
                "unavailable", f"its module {path} is not there. {module.how_to_get}".strip()
            )
        named_stack = module.in_stack and setup.study.stacks != ("default",)
        if not (path or named_stack or parts_to_build(setup, engine)):
            raise Refusal("unavailable", missing_module(engine))
    if setup.study.force:
        return
    findings = probe_of(engine).check(host, engine.settled(cell.options))
    if missing := [finding for finding in findings if not finding.ok]:
        more = " `tlslab doctor` lists every missing step." if len(missing) > 1 else ""
        first = missing[0]
        raise Refusal("unavailable", f"{first.seen.rstrip('.')}. {first.remedy}{more}".strip())
