from agenteval.models.api_key import ApiKey

__all__ = ["ApiKey"]
