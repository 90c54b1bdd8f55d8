"""The admin. Importing a module here registers its models and pages."""

from agenteval.admin import base

__all__ = ["base"]
