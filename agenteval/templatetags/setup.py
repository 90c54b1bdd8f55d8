"""Tags for the set-up forms: `{% load setup %}`."""

from typing import Any

from django import template
from django.forms import BoundField

register = template.Library()


@register.inclusion_tag("admin/setup/parts/field.html")
def field(bound: BoundField, layout: str = "", when: Any = None, among: str = "") -> dict[str, Any]:
    """`when` is the field that must have one of the values `among` for this one to show."""
    return {"field": bound, "layout": layout, "when": when, "among": among}


@register.inclusion_tag("admin/setup/parts/rows.html")
def rows(listed: Any, kind: str, add: str) -> dict[str, Any]:
    """A list with its button. `kind` names the template of a row."""
    return {"rows": listed, "kind": kind, "add": add}
