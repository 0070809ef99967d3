"""Checking passes by their numbers: a module must compute after each pass what it did before."""

from tfbridge.reports.checking.checker import Checker, PassChangedResults
from tfbridge.reports.checking.samples import Samples

__all__ = ["Checker", "PassChangedResults", "Samples"]
