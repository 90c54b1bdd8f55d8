from django.db import models
from django.utils.translation import gettext_lazy as _

from evals.models.base import Record


class SavedModel(Record):
    """A model that set-up offers as the judge or the simulated user. Specs take a copy of it."""

    name = models.CharField(_("name"), max_length=200, unique=True)
    config = models.JSONField(_("configuration"))
    sealed_key = models.TextField(blank=True, editable=False)

    class Meta:
        verbose_name = _("model")
        verbose_name_plural = _("models")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
