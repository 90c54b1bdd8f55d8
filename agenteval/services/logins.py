"""Getting into the admin of a new installation."""

import secrets

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction

from evals.engine.errors import Conflict

FIRST_NAME = "admin"


def ensure_first_login() -> tuple[str, str] | None:
    """Make a superuser if there is no user at all, and return its name and password."""
    if User.objects.exists():
        return None
    password = _new_password()
    hashed = make_password(password)  # slow, so not while the database is locked
    try:
        with transaction.atomic():
            User.objects.create(
                username=FIRST_NAME, password=hashed, is_staff=True, is_superuser=True
            )
    except IntegrityError:  # another process was first, and it tells the password
        return None
    return FIRST_NAME, password


def reset_login(name: str) -> str:
    """Give the superuser `name` a new password, making that user if there is none."""
    password = _new_password()
    powers = {"is_active": True, "is_staff": True, "is_superuser": True}
    hashed = make_password(password)
    user, new = User.objects.get_or_create(username=name, defaults=powers | {"password": hashed})
    if not user.is_superuser:
        raise Conflict(f"The user {name!r} is not a superuser.", code="not_superuser")
    if not new:
        User.objects.filter(pk=user.pk).update(password=hashed, **powers)
    return password


def _new_password() -> str:
    # Letters and digits only, so that a double click selects it whole.
    return secrets.token_hex(10)
