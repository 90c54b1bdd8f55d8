"""The renderer of form widgets.

Django's own imports every app's template tags. Unfold renders a widget while it is being imported,
and our tags import the admin, which imports Unfold: a circle. Widgets need none of our tags.
"""

from django.forms import renderers
from django.template.backends.django import DjangoTemplates


class _Backend(DjangoTemplates):
    def get_templatetag_libraries(self, custom_libraries: dict[str, str]) -> dict[str, str]:
        return {name: f"django.templatetags.{name}" for name in ("i18n", "l10n", "static", "tz")}


class Renderer(renderers.DjangoTemplates):
    backend = _Backend
