"""In real Chromium."""

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from groundwire.services.demo import load_examples
from groundwire.services.settings import Secret
from tests.support.http import AFTER, PATIENCE, RIGHT, SOURCE, WRONG
from tests.support.tools import require

HTML = '<img src=x onerror="document.title=1958"> <b>Bold</b> & 🌉 </p><script>document.title=1</script>. '
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[loopback_only])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the page's policy, or a request to another host."""
    faults, requested = [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        yield page
    assert not faults
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in requested)


def play(page, url, answer, source=SOURCE, block=False):
    page.goto(url)
    expect(page.locator("#answer")).not_to_have_value("")
    page.get_by_label("Example").select_option("")
    page.locator("#source-0").fill(source)
    page.locator("#answer").fill(answer)
    page.get_by_label("Block").set_checked(block)
    page.get_by_role("button", name="Stream").click()


def style(locator, name):
    return locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def test_html_stays_text_and_a_span_lights_its_evidence(page, url):
    play(page, url, HTML + WRONG, HTML + SOURCE)
    expect(page.locator("#status")).to_have_text("flagged")
    assert page.locator("#streamed").text_content() == HTML + WRONG
    assert page.locator("#evidence .prose").text_content() == HTML + SOURCE
    assert (page.locator("main img, main b, main script").count(), page.title()) == (0, "Groundwire")
    expect(page.locator("#streamed mark").last).to_have_text("1958")
    expect(page.locator("#evidence mark")).to_contain_text("<img")
    flagged, plain = (page.locator(".word", has_text=word).last for word in ("1958", "opened"))
    assert style(flagged, "backgroundColor") != style(plain, "backgroundColor")


def test_it_works_by_keyboard_alone(page, url):
    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    page.goto(url)
    expect(page.locator("#answer")).to_have_value(load_examples()[0].answer)
    tab_to("#answer")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text(RIGHT + WRONG)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_have_text("flagged")
    tab_to(".sentence")
    expect(page.locator("#evidence-note")).to_contain_text("Supports")
    tab_to(".span")
    expect(page.locator("#evidence-note")).to_contain_text("Contradicts")
    tab_to("#threshold")
    expect(page.locator("#threshold-value")).to_have_text("0.50")
    page.keyboard.press("End")
    expect(page.locator("#status")).to_have_text("grounded")
    expect(page.locator("#streamed mark, .word.over, .finding")).to_have_count(0)


def test_blocked_and_unverified_text_is_struck_out(page, url):
    play(page, url, RIGHT + WRONG + AFTER, block=True)
    expect(page.locator("#status")).to_have_text("blocked")
    expect(page.locator(".sentence.withheld")).to_have_text(WRONG)
    play(page, url, RIGHT, source="")
    expect(page.locator("#summary")).to_have_text("no sources")


def test_dark_mode_and_a_narrow_screen(page, url):
    page.set_viewport_size({"width": 360, "height": 700})
    play(page, url, WRONG)
    expect(page.locator("#status")).to_have_text("flagged")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for scheme, dark_page in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        reds = [
            int(style(page.locator("body"), name)[4:].split(",")[0]) for name in ("backgroundColor", "color")
        ]
        assert (reds[0] < 50, reds[1] < 50) == (dark_page, not dark_page)


def test_the_live_view_and_the_playground_need_the_key(page, serve):
    key = Secret("a key/with=odd,signs")
    url = serve(api_key=key)
    record = {"sources": [SOURCE], "answer": WRONG}
    httpx2.post(f"{url}/v1/check", json=record, headers={"x-groundwire-key": key}, timeout=PATIENCE)
    page.goto(f"{url}/#live")
    for typed, note in (("wrong", "needs its key"), (key, "refused")):
        expect(page.locator("#key-note")).to_contain_text(note)
        expect(page.locator("#streams tr")).to_have_count(0)
        page.get_by_label("API key").fill(typed)
        page.keyboard.press("Enter")
    expect(page.locator("#streams .status")).to_have_text(["flagged"])
    expect(page.locator("#median-lag")).to_contain_text("s")
    play(page, url, AFTER)
    expect(page.locator("#status")).to_have_text("grounded")
    page.get_by_role("link", name="Live").click()
    expect(page.locator("#streams .status")).to_have_text(["grounded", "flagged"])


def test_the_api_reference_loads_from_the_service_alone(page, url):
    page.goto(f"{url}/docs")
    expect(page.get_by_text("Check a whole answer")).to_be_visible()
