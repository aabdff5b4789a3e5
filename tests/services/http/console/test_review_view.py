import json

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.http import AFTER, PATIENCE, RIGHT, SOURCE, WRONG, eventually

HTML = "<img src=x><b>🌉🌉</b> "


@pytest.fixture
def review(page, serve, check, tmp_path):
    """Opens the view on these records, in their order, and returns the service's URL."""

    def open_view(*records):
        url = serve(review_db=str(tmp_path / "reviews.db"), review_sample=1.0)
        with httpx2.Client(base_url=url, timeout=PATIENCE) as web:
            for record in reversed(records):
                check(url, **record)
                eventually(
                    lambda own=record: web.get("/v1/reviews", params={"find": own["id"]}).json()["streams"]
                )
        page.goto(f"{url}/#review")
        expect(page.locator("#queue li")).to_have_count(min(len(records), 100))
        return url

    return open_view


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("#review-on[aria-busy=false]")
        page.keyboard.press(key)


def exported(page):
    page.wait_for_selector("#review-on[aria-busy=false]")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export labels").click()
    return {own["id"]: own for own in map(json.loads, download.value.path().read_text("utf-8").splitlines())}


def wrong_text(record):
    return [(record["answer"][span["start"] : span["end"]], span["type"]) for span in record["spans"]]


def test_a_queue_is_labelled_and_its_spans_fixed_from_the_keyboard(page, review):
    first = {"id": HTML, "answer": HTML + WRONG, "sources": [HTML + SOURCE], "question": HTML}
    review(
        first,
        {"id": "alarm", "answer": WRONG},
        {"id": "miss", "answer": AFTER},
        {"id": "fine", "answer": RIGHT},
    )
    expect(page.locator("#kept-answer mark")).to_have_text("1958")
    expect(page.locator("#kept-evidence mark")).to_have_text(HTML + "The bridge opened in 1932.")
    expect(page.locator("#kept-evidence h4")).to_have_text(["Source 0"])
    assert page.locator("main img, main b").count() == 0

    press(page, "s", "x", "ArrowLeft", "Shift+ArrowLeft", "c", "w")
    press(page, "w", "z")
    expect(page.locator("#labelled")).to_have_text("1")
    expect(page.locator("#kept-id")).to_have_text("alarm")
    press(page, "r", "j", "k", "ArrowRight", *["Shift+ArrowRight"] * 4, "u")
    press(page, "ArrowLeft", "ArrowLeft", "x", "w", "r")
    expect(page.locator("#queue-empty")).to_contain_text("Nothing to review")
    expect(page.locator("#precision")).to_have_text("50%")
    expect(page.locator("#miss-rate")).to_have_text("50%")

    labels = exported(page)
    assert {name: own["faithful"] for name, own in labels.items()} == {
        HTML: False,
        "alarm": True,
        "miss": False,
        "fine": True,
    }
    assert wrong_text(labels[HTML]) == [("opened in", "contradicted")]
    assert wrong_text(labels["miss"]) == [("It is", "unsupported"), ("of steel", "unsupported")]
    page.get_by_label("Show", exact=True).select_option("labelled")
    expect(page.locator("#kept-answer mark")).to_have_text("opened in")


def test_a_span_is_fixed_by_pointer_and_a_stream_deleted_on_a_phone(page, review, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    review({"id": "a", "answer": "Zebras cross it. " + WRONG}, {"id": "b", "answer": "A giraffe."})
    page.locator("#kept-answer").dblclick(position={"x": 20, "y": 15})
    page.get_by_role("button", name="Unsupported").click()
    page.locator("#kept-answer mark", has_text="1958").click()
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Answer is wrong").click()
    assert wrong_text(exported(page)["a"]) == [("Zebras", "unsupported")]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    for reply, kept in (("dismiss", "of 2 kept streams"), ("accept", "of 1 kept stream")):
        page.once("dialog", lambda dialog, reply=reply: getattr(dialog, reply)())
        press(page, "d")
        page.wait_for_selector("#review-on[aria-busy=false]")
        expect(page.locator("#kept-note")).to_have_text(kept)
    assert b"giraffe" not in (tmp_path / "reviews.db").read_bytes()


def test_a_label_that_is_not_saved_is_not_passed_over(page, review):
    url = review(*({"id": name, "answer": WRONG} for name in ("first", "gone", "last")))
    held = []
    page.route("**/v1/reviews/*", lambda route: held.append(route), times=1)
    press(page, "w")
    page.keyboard.press("r")  # while the first is under way
    eventually(lambda: page.evaluate("true") and held)[0].abort()
    expect(page.locator("#review-fault")).to_contain_text("cannot be reached")
    expect(page.locator("#kept-id")).to_have_text("first")
    httpx2.delete(f"{url}/v1/reviews/gone", timeout=PATIENCE).raise_for_status()
    press(page, "w")
    expect(page.locator("#kept-id")).to_have_text("last")
    assert [(name, own["faithful"]) for name, own in exported(page).items()] == [("first", False)]


def test_typing_a_search_labels_nothing_and_older_pages_can_be_reached(page, review):
    review(*({"id": f"row {number:03}", "answer": WRONG} for number in range(101)))
    page.locator("#queue button").last.click()
    press(page, "j")
    expect(page.locator("#kept-id")).to_have_text("row 100")
    page.get_by_label("Search kept ids").press_sequentially("row 042")
    expect(page.locator("#kept-id")).to_have_text("row 042")
    expect(page.locator("#labelled")).to_have_text("0")


def test_it_says_when_review_is_off(page, url):
    page.goto(f"{url}/#review")
    expect(page.get_by_text("Review is off, so no text is kept")).to_be_visible()
    expect(page.locator("#review-on")).to_be_hidden()
