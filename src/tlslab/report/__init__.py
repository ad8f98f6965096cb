"""Summaries as HTML, CSV and a terminal's table. Private: the API is what `tlslab` exports."""

from tlslab.report.formats.terminal import results_table
from tlslab.report.summary import summarise
from tlslab.report.writing import write_page, write_reports

__all__ = ["results_table", "summarise", "write_page", "write_reports"]
