from typing import Any

from pydantic import BaseModel, ConfigDict


class Part(BaseModel):
    """A part of a spec: frozen, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    def dump(self) -> dict[str, Any]:
        """JSON data that validates back into an equal part."""
        return self.model_dump(mode="json", exclude_unset=True, by_alias=True)
