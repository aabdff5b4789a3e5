import re

import pytest
from playwright.sync_api import expect

from benchmarks.rigs.scripted import ScriptedAnswer, scripted_transport
from groundwire.services.demo import REPAIR_TITLE, load_examples
from groundwire.services.http.pages import CONSOLE_FOLDER
from groundwire.streaming.client import errors
from groundwire.streaming.events import Reason, Start
from tests.support.http import AFTER, RIGHT, SOURCE, WRONG

HTML = '<img src=x onerror="document.title=1958"> <b>Bold</b> & 🌉 </p><script>document.title=1</script>. '
PHONE = {"width": 360, "height": 700}


def play(page, url, answer, source=SOURCE, policy="Flag"):
    page.goto(url)
    page.get_by_label("Example").select_option("own")
    page.locator("#source-0").fill(source)
    page.locator("#answer").fill(answer)
    page.get_by_role("radio", name=policy).check()
    page.get_by_role("button", name="Stream").click()


def style(locator, name):
    return locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def typed(page):
    page.wait_for_selector("#answer")
    return [box.input_value() for box in page.locator("#inputs textarea:visible").all()]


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
    def tab_to(selector, key="Tab"):
        for _ in range(20):
            page.keyboard.press(key)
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
    expect(page.locator("#evidence")).to_contain_text("Supports")
    tab_to(".span")
    expect(page.locator("#evidence")).to_contain_text("Contradicts")
    for key, is_pinned in (("Enter", True), ("Escape", False)):
        page.keyboard.press(key)
        expect(page.get_by_role("button", name="Unpin")).to_be_visible(visible=is_pinned)
    tab_to("#threshold", "Shift+Tab")
    expect(page.locator("#threshold-value")).to_have_text("0.50")
    page.keyboard.press("End")
    expect(page.locator("#status")).to_have_text("grounded")
    expect(page.locator("#streamed mark, .word.over, .finding")).to_have_count(0)


def test_struck_out_text_and_reasons_are_explained(page, url):
    play(page, url, RIGHT + WRONG + AFTER, policy="Block")
    expect(page.locator("#status")).to_have_text("blocked")
    expect(page.locator(".sentence.withheld")).to_have_text(WRONG)
    expect(page.locator("#explanations")).to_contain_text("Struck-out text never reaches the reader")
    play(page, url, RIGHT, source="")
    expect(page.locator("#explanations")).to_contain_text("nothing to check the answer against")


def test_every_reason_has_its_words():
    kinds = [
        own for own in vars(errors).values() if isinstance(own, type) and issubclass(own, errors.GuardError)
    ]
    worded = re.findall(r"^  (\w+): \[", (CONSOLE_FOLDER / "wording.js").read_text("utf-8"), re.M)
    assert {*Reason, *(kind.reason for kind in kinds)} <= set(worded)


def test_a_repair_is_a_new_stream_and_says_that_it_is_scripted(page, serve, monkeypatch):
    transport, sent, ferry = scripted_transport("25"), [], load_examples()[0]
    monkeypatch.setattr(
        transport, "send", lambda event, send=transport.send: (sent.append(event), send(event))
    )
    page.goto(serve(transport))
    page.get_by_label("Example").select_option(label=REPAIR_TITLE)
    expect(page.get_by_text("No LLM runs here")).to_be_visible()
    page.get_by_role("button", name="Stream").click()
    expect(page.locator("#summary")).to_contain_text("repaired")
    expect(page.locator(".sentence.withheld")).to_have_text("The crossing takes 25 minutes.")
    expect(page.locator("#explanations")).to_contain_text("The continuation is scripted")
    assert "".join(page.locator(".sentence:not(.withheld)").all_text_contents()) == ferry.answer.replace(
        "25", "50"
    )
    first, second = (event for event in sent if isinstance(event, Start))
    assert (second.continues, second.preceding_text[-11:]) == (first.stream, "to October.")

    page.get_by_label("Scripted continuation").fill("No, 25 minutes.")
    page.get_by_role("button", name="Stream").click()
    expect(page.locator("#status")).to_have_text("blocked")
    expect(page.locator(".sentence.withheld")).to_have_count(2)


def test_a_sentence_that_the_judge_decided_says_so(page, url, monkeypatch):
    def judge(answer, sentence, local=ScriptedAnswer._judge):
        found = local(answer, sentence)
        return found._replace(decided_by="judge") if found.spans else found

    monkeypatch.setattr(ScriptedAnswer, "_judge", judge)
    play(page, url, RIGHT + WRONG + AFTER)
    expect(page.locator("#explanations")).to_contain_text("judge decided 1 sentence")
    expect(page.locator(".sentence:has(+ .judge)")).to_have_text(WRONG)
    expect(page.locator("#findings .judge")).to_have_count(1)


def test_pasted_text_outlives_a_reload_the_examples_and_the_api_reference(page, url):
    page.goto(url)
    page.get_by_text("Add a source").click()
    for box, text in zip(
        page.locator("#inputs textarea:visible").all(), own := ["Q", "S1", "S2", "A"], strict=True
    ):
        box.fill(text)
    page.reload()
    assert typed(page) == own
    page.get_by_role("link", name="API reference").click()
    expect(page.get_by_text("Check a whole answer")).to_be_visible()
    page.go_back()
    assert typed(page) == own
    menu = page.get_by_label("Example")
    for label in ("A wrong number", "Your own text"):
        menu.select_option(label=label)
        assert (typed(page) == own) == (label == "Your own text")
    menu.select_option(label="A wrong number")
    page.locator("#answer").fill("An edited example.")
    menu.select_option(label="Your earlier text")
    assert typed(page) == own


def test_the_slider_checks_what_the_form_holds_and_keeps_still(page, url):
    page.set_viewport_size({"width": 1280, "height": 500})
    play(page, url, WRONG + RIGHT * 3)
    status, slider = page.locator("#status"), page.get_by_role("slider")
    expect(status).to_have_text("flagged")
    page.get_by_role("radio", name="Block").check()
    expect(status).to_have_text("blocked")
    page.locator("#answer").fill(AFTER + " " + WRONG + RIGHT * 40)

    slider.hover()
    box = slider.bounding_box()
    page.mouse.down()
    for share, outcome, sentences in ((1, "grounded", 42), (0.7, "blocked", 2)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
        expect(page.locator("#summary")).to_contain_text(f"{sentences} sentences")
        expect(status).to_have_text(outcome)
        assert slider.bounding_box() == box
    page.mouse.up()
    slider.fill("1")
    expect(status).to_have_text("grounded")
    page.get_by_role("button", name="Reset").click()
    expect(status).to_have_text("blocked")
    expect(slider).to_have_value("0.5")

    page.get_by_label("Example").select_option("1")
    expect(page.locator("#streamed")).to_be_empty()


@pytest.mark.parametrize("screen", [PHONE, {"width": 1280, "height": 600}])
def test_a_long_answers_evidence_is_on_the_screen_and_a_click_pins_it(page, url, screen):
    page.set_viewport_size(screen)
    play(page, url, WRONG + (RIGHT + AFTER + "\n") * 14)
    expect(page.locator("#status")).to_be_in_viewport()
    page.get_by_role("slider").fill("0.6")  # which sends it all at once
    expect(page.locator("#summary")).to_contain_text("29 sentences")
    expect(page.locator("#status")).to_have_text("flagged")
    evidence = page.locator("#evidence")
    page.locator("#streamed .span").hover()
    expect(evidence.locator("mark")).to_be_in_viewport()
    tops = [own.bounding_box()["y"] for own in (page.locator(".span"), page.locator(".word").nth(22))]
    page.mouse.wheel(0, tops[1] - tops[0])
    page.wait_for_selector(".sentence[tabindex]:hover")
    expect(evidence).to_contain_text("Contradicts")

    page.locator("#streamed .span").click()
    page.locator(".sentence").nth(2).hover()
    expect(evidence).to_contain_text("Contradicts")
    page.get_by_role("button", name="Unpin").click()
    page.locator(".sentence").nth(2).hover()
    expect(evidence).to_contain_text("Supports")
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


def test_the_theme_follows_the_system(page, url):
    page.goto(url)
    for scheme, dark_page in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        reds = [
            int(style(page.locator("body"), name)[4:].split(",")[0]) for name in ("backgroundColor", "color")
        ]
        assert (reds[0] < 50, reds[1] < 50) == (dark_page, not dark_page)
