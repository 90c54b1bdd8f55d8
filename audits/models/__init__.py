from audits.models.gate_run import GateCase, GateRun
from audits.models.report import Report
from audits.models.review import FindingReview, Review, RuleReview

__all__ = ["FindingReview", "GateCase", "GateRun", "Report", "Review", "RuleReview"]
