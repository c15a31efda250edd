"""The report: one HTML file that needs no network."""

from ground_tools.products.report.page import ReportInputs, write_report
from ground_tools.products.report.pictures import PassSurvey, Pictures

__all__ = ["PassSurvey", "Pictures", "ReportInputs", "write_report"]
