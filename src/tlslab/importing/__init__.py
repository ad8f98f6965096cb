"""Figures that were measured elsewhere, from a CSV to a run folder. Private, like `report`."""

from tlslab.importing.run_folder import import_csv

__all__ = ["import_csv"]
