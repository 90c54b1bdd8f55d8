"""Tags and filters for the admin's pages: `{% load pages %}`."""

import json
from datetime import datetime
from typing import Any

from django import template
from django.db.models import Model
from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.translation import gettext as _

from agenteval.admin import cells

register = template.Library()
register.simple_tag(cells.badge, name="badge")
register.filter("link", cells.link)
register.filter("url_of", cells.url_of)
register.filter("tone", cells.tone_of)
register.filter("shorten", cells.shorten)


@register.filter
def badge_of(record: Model, field: str) -> str:
    """`{{ session|badge_of:"outcome" }}`, for a field with choices."""
    return cells.badge_column(field)(record)


@register.filter
def percent(share: float | None) -> str:
    """Rounding never hides a failure, or a pass: only all is 100%, and only none is 0%."""
    if not isinstance(share, int | float):
        return "–"
    if 0 < share < 0.001:
        return "<0.1%"
    shown = min(share, 0.999) if share < 1 else share
    return f"{shown * 100:.1f}".removesuffix(".0") + "%"


@register.filter
def duration(seconds: float | None) -> str:
    if not isinstance(seconds, int | float):
        return "–"
    if 0 < seconds < 1:
        return _("%(count)d ms") % {"count": round(seconds * 1000)}
    if seconds < 120:
        return _("%(count)s s") % {"count": f"{seconds:.1f}".removesuffix(".0")}
    if seconds < 2 * 3600:
        return _("%(count)d min") % {"count": round(seconds / 60)}
    if seconds < 2 * 86400:
        return _("%(count)s h") % {"count": f"{seconds / 3600:.1f}".removesuffix(".0")}
    return _("%(count)d d") % {"count": round(seconds / 86400)}


@register.filter
def ago(moment: datetime | None) -> str:
    """How long ago, with the exact time as a tooltip."""
    if not moment:
        return "–"
    seconds = max(int((timezone.now() - moment).total_seconds()), 0)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        moment.isoformat(),
        formats.date_format(timezone.localtime(moment), "Y-m-d H:i:s T"),
        _("%(span)s ago") % {"span": duration(seconds)} if seconds else _("just now"),
    )


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@register.inclusion_tag("admin/parts/post_button.html", takes_context=True)
def post_button(
    context: template.Context, url: str, label: str, icon: str = "", **options: str
) -> dict[str, Any]:
    """A button that posts to an action. Options: `style` (primary, danger), `confirm`."""
    return {"url": url, "label": label, "icon": icon, "csrf_token": context["csrf_token"]} | options


@register.simple_tag(takes_context=True)
def include_if_present(context: template.Context, name: str) -> str:
    assert context.template
    try:
        found = context.template.engine.get_template(name)
    except template.TemplateDoesNotExist:
        return ""
    return found.render(context)
