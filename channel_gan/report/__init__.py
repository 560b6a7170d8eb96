"""An evaluation as one self-contained HTML page."""

from channel_gan.report.page import write_report

__all__ = ["write_report"]
