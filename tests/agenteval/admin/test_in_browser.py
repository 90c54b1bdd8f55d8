from django.utils import timezone
from playwright.sync_api import expect

from agenteval.admin.cells import url_of
from agenteval.services.logins import ensure_first_login
from tests.support import world
from tests.support.browser import PHONE, log_in, watched_page


def test_an_evaluation_is_started_watched_and_read_on_a_phone(visit):
    evaluation = world.draft(timezone.now())
    page = visit(url_of(evaluation), viewport=PHONE, timezone_id="Asia/Shanghai")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("#heading")).to_contain_text("Executing")
    expect(page.locator("#heading")).to_contain_text("CST")

    world.work(evaluation, world.LEAK, timezone.now())
    world.complete(evaluation, timezone.now())
    expect(page.locator("#heading")).to_contain_text("Completed")
    expect(page.locator("[data-poll]")).to_have_count(0)

    for link in ("not_contains: INTERNAL", "Read the conversation"):
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.get_by_role("link", name=link).click()
    expect(page.locator("#conversation mark.ae-bad").first).to_contain_text("INTERNAL")


def test_the_first_login_leads_to_the_first_step(browser, live_server, transactional_db):
    with watched_page(browser, live_server.url) as page:
        log_in(page, *ensure_first_login())
        expect(page.get_by_role("link", name="Set up an evaluation")).to_be_visible()
