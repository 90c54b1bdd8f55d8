from contextlib import ExitStack

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from tests.support.browser import chromium, watched_page


@pytest.fixture
def staff(db):
    """`staff("Viewer")` is a test client logged in with that role, or as "superuser"."""

    def client_for(role="Operator"):
        user, _ = User.objects.get_or_create(
            username=role.lower(), is_staff=True, is_superuser=role == "superuser"
        )
        user.groups.set(Group.objects.filter(name=role))
        client = Client()
        client.force_login(user)
        client.user = user
        return client

    return client_for


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, live_server, transactional_db, staff):
    """`visit(path, role=…, **Playwright's options)` is a page of a logged-in browser."""
    with ExitStack() as pages:

        def open_page(path, role="Operator", **options):
            page = pages.enter_context(watched_page(browser, live_server.url, **options))
            page.context.add_cookies(
                [
                    {"name": name, "value": cookie.value, "url": live_server.url}
                    for name, cookie in staff(role).cookies.items()
                ]
            )
            page.goto(path)
            return page

        yield open_page
