"""What the shipped adapters define beside their classes."""

from tlslab.adapters.loading import run_file
from tlslab.model.catalogue import Catalogue


def _defined(generator):
    return run_file(Catalogue().generator(generator).folder / "adapter.py", "adapter")


parse_result = _defined("tlsload")["parse_result"]
without_padding = _defined("wrk")["without_padding"]
