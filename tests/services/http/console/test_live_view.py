from playwright.sync_api import expect

from groundwire.services.settings import Secret
from tests.support.http import AFTER, RIGHT, SOURCE, WRONG

HTML = "<img src=x><b>id</b>"


def test_a_row_is_found_by_the_senders_id_and_opened(page, serve, check):
    url = serve()
    check(url, WRONG, id="ticket-4711", sources=[{"id": HTML, "text": SOURCE}])
    check(url, RIGHT, id=HTML * 12)
    check(url, RIGHT, id="ticket-4712", sources=[""])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{url}/#live")
    ids = page.locator("#streams .id")
    expect(ids).to_have_text(["ticket-4712", HTML * 12, "ticket-4711"])
    expect(page.locator("#streams .status").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("#live-find").fill("TICKET")
    expect(ids).to_have_text(["ticket-4712", "ticket-4711"])
    ids.first.click()
    expect(page.get_by_role("dialog")).to_contain_text("The sources hold no text")
    page.keyboard.press("Escape")
    page.get_by_label("Status").select_option(label="Flagged or blocked")
    expect(ids).to_have_text(["ticket-4711"])

    ids.focus()
    check(url, WRONG, id="ticket-4713")
    expect(ids).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("dialog .finding")).to_contain_text(
        f"contradictedcharacters 13–17, against source {HTML}"
    )
    assert page.locator("main img, main b").count() == 0


def test_an_outage_and_a_hung_request_are_reported_and_outlived(page, serve, check):
    url, fault = serve(), page.locator("#live-fault")
    page.add_init_script(
        "const wait = AbortSignal.timeout; AbortSignal.timeout = (ms) => wait(window.patience ?? ms)"
    )
    page.route("**/v1/console/caller", lambda route: route.abort(), times=1)
    page.goto(f"{url}/#live")
    expect(page.locator("#start-fault")).to_contain_text("cannot be reached")
    expect(page.locator("#live-note")).to_have_text("No streams yet.")
    page.route("**/v1/recent*", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    expect(fault).to_contain_text("The service is unavailable (HTTP 502).")
    page.evaluate("window.patience = 200")
    page.route("**/v1/recent*", lambda _: None)
    expect(fault).to_contain_text("did not answer")
    page.unroute_all(behavior="ignoreErrors")
    page.evaluate("window.patience = null")
    check(url, RIGHT)
    expect(page.locator("#streams tr")).to_have_count(1)
    expect(fault).to_be_hidden()


def test_a_key_is_asked_for_and_sees_only_its_own(page, serve, check, tmp_path):
    (tenants := tmp_path / "tenants.toml").write_text(
        '[[tenant]]\nname = "bank"\nkey = "b"\npolicy = "block"'
    )
    key = Secret("a key/with=odd,signs")
    url = serve(api_key=key, tenants=str(tenants), review_db=str(tmp_path / "reviews.db"))
    check(url, WRONG, key, id="the operator's")
    check(url, WRONG, "b", id="the bank's")
    page.goto(f"{url}/#live")
    for typed, note in (("wrong ✗", "needs its key"), ("b", "refused")):
        expect(page.locator("#key-note")).to_contain_text(note)
        expect(page.locator("#streams tr")).to_have_count(0)
        page.get_by_label("API key").fill(typed)
        page.keyboard.press("Enter")
    expect(page.locator("#streams .id")).to_have_text(["the bank's"])
    expect(page.locator("#tenant")).to_have_text("bank")
    page.locator("#streams .id").click()
    page.get_by_role("link", name="Find its text in Review").click()
    expect(page.locator("#kept-id")).to_have_text("the bank's")
    expect(page.locator("#kept-note")).to_have_text("of 1 kept stream")

    page.get_by_role("link", name="Playground").click()
    for control in (page.get_by_role("slider"), page.get_by_role("radio", name="Flag")):
        expect(control).to_be_disabled()
    page.locator("#answer").fill(WRONG + AFTER)
    page.get_by_role("button", name="Stream").click()
    expect(page.locator("#status")).to_have_text("blocked")

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_be_visible()
    expect(page.locator("#answer")).not_to_have_value(WRONG + AFTER)
    page.get_by_role("link", name="Live").click()
    expect(page.locator("#streams .name")).to_have_text(
        ["playgroundbank", "the bank'sbank", "the operator's"]
    )
