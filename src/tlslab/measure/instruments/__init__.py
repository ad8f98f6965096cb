"""What is read around a window. An instrument is one class in one file of this folder."""

from tlslab.measure.discovery import instances_in
from tlslab.measure.instruments.base import Instrument

INSTRUMENTS: list[Instrument] = instances_in(__name__, Instrument)
