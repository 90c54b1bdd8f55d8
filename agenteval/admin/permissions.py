"""Roles and permissions are stored under English names. These are what forms call them."""

from django.contrib.auth.models import Group, Permission
from django.utils.translation import gettext_lazy as _

_ROLES = {"Viewer": _("Viewer"), "Reviewer": _("Reviewer"), "Operator": _("Operator")}
_VERBS = {
    "add": _("Can add %(name)s"),
    "change": _("Can change %(name)s"),
    "delete": _("Can delete %(name)s"),
    "view": _("Can view %(name)s"),
}


def role_name(group: Group) -> str:
    return str(_ROLES.get(group.name, group.name))


def permission_name(permission: Permission) -> str:
    kind = permission.content_type
    verb = _VERBS.get(permission.codename.removesuffix(f"_{kind.model}"))
    return f"{kind.app_labeled_name} | {verb % {'name': kind.name} if verb else permission.name}"
