"""What a job's draws say about its target, and whether to believe it.

SciPy is imported where it is first needed, so that a process that only passes summaries on never loads it.
"""

from hastings_sampler.diagnostics.check import check_slice
from hastings_sampler.diagnostics.columns import bulk_ess, mean_ess
from hastings_sampler.diagnostics.correlation import autocorrelation
from hastings_sampler.diagnostics.reach import Reach, probe_proposal
from hastings_sampler.diagnostics.records import Best, ColumnSummary, Evidence, Finding, Reader, Summary
from hastings_sampler.diagnostics.tails import pareto_shape

__all__ = [
    "Best",
    "ColumnSummary",
    "Evidence",
    "Finding",
    "Reach",
    "Reader",
    "Summary",
    "autocorrelation",
    "bulk_ess",
    "check_slice",
    "mean_ess",
    "pareto_shape",
    "probe_proposal",
]
