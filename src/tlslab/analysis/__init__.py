"""Statistics: pure functions of trials. Private: the API is what `tlslab` exports."""

from tlslab.analysis.cells import group_trials
from tlslab.analysis.estimates import estimate, paired_ratio, typical_spread, unpaired_ratio
from tlslab.analysis.fits.scaling import knee_of
from tlslab.model.summary import Estimate

__all__ = [
    "Estimate",
    "estimate",
    "group_trials",
    "knee_of",
    "paired_ratio",
    "typical_spread",
    "unpaired_ratio",
]
