"""The report: one HTML file that needs no network."""

from ground_tools.report.page import write_report
from ground_tools.report.pictures import Pictures, take_pictures

__all__ = ["Pictures", "take_pictures", "write_report"]
