"""Building, finding and moving stacks."""

from tlslab.stack.builder import ensure_stack, is_built
from tlslab.stack.doctor import build_findings
from tlslab.stack.recipe import BASE_PARTS
from tlslab.stack.store import open_stack

__all__ = ["BASE_PARTS", "build_findings", "ensure_stack", "is_built", "open_stack"]
