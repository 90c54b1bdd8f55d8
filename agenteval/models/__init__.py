from agenteval.models.api_key import ApiKey
from agenteval.models.login_attempt import LoginAttempt

__all__ = ["ApiKey", "LoginAttempt"]
