from audits.models.report import Report

__all__ = ["Report"]
