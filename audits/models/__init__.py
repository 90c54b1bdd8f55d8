from audits.models.alert import Alert, Channel, Delivery, Watch
from audits.models.gate_run import GateCase, GateRun
from audits.models.monitor import Monitor, MonitorRun
from audits.models.report import Report
from audits.models.review import FindingReview, Review, RuleReview

__all__ = [
    "Alert",
    "Channel",
    "Delivery",
    "FindingReview",
    "GateCase",
    "GateRun",
    "Monitor",
    "MonitorRun",
    "Report",
    "Review",
    "RuleReview",
    "Watch",
]
