"""Read test reports, as runners write them and CI systems pack them."""

from flakypipe.readers.reports.artifacts import is_report, read_reports
from flakypipe.readers.reports.report import Case, Report

__all__ = ["Case", "Report", "is_report", "read_reports"]
