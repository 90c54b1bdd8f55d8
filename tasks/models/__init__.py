from tasks.models.cron import Cron
from tasks.models.decision_log import DecisionLog
from tasks.models.pulse import Pulse
from tasks.models.relay import Relay
from tasks.models.task import Task

__all__ = ["Cron", "DecisionLog", "Pulse", "Relay", "Task"]
