import base64
import signal
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from capsules_np.training import fit
from capsules_np.training.checkpoint import bundled_path

pytestmark = pytest.mark.browser
PHOTOGRAPH = Path(__file__).parents[2] / "docs/digit.jpg"
A_SEVEN = [(0.25, 0.25), (0.75, 0.25), (0.45, 0.8)]


@pytest.fixture(params=["play", "book"])
def either(request):
    """The playground's address: from `play`, and then in the book."""
    below = "playground/index.html" if request.param == "book" else ""
    return request.getfixturevalue(request.param) + below


def part(page, name):
    """An element of the open room, once the room has its last answer."""
    page.wait_for_selector("section[aria-busy=false]:visible")
    return page.locator(f"section:visible [data-name={name}]")


def words(page, name):
    return part(page, name).inner_text().split()


def places(element, shares):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in shares]


def by_mouse(page, points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point, steps=4)
    page.mouse.up()


def by_finger(page, points):
    touch = page.context.new_cdp_session(page)
    for kind, (x, y) in zip(["Start"] + ["Move"] * len(points), points, strict=False):
        event = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y}]}
        touch.send("Input.dispatchTouchEvent", event)
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def by_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, label):
    part(page, "lesson")
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel ?? ''").startswith(label):
            return
    pytest.fail(f"Tab never reaches {label}")


def test_a_digit_is_drawn_picked_dropped_and_nudged(either, visit):
    page = visit(either)
    assert words(page, "label") == ["3"]
    part(page, "clear").click()
    assert words(page, "label") == ["nothing", "here"]
    part(page, "undo").click()
    assert words(page, "label") == ["3"]
    part(page, "clear").click()
    by_mouse(page, places(part(page, "pad"), A_SEVEN))
    assert words(page, "label") == ["7"]
    before = part(page, "nudged").get_attribute("src")
    page.get_by_label("Dimension 2", exact=True).fill("0.3")
    assert part(page, "nudged").get_attribute("src") != before

    page.get_by_label("Test image 2").click()
    assert words(page, "label") == ["2"]
    dropped = page.evaluate_handle(
        """(data) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt())], "a"));
            return transfer;
        }""",
        base64.b64encode(PHOTOGRAPH.read_bytes()).decode(),
    )
    part(page, "pad").dispatch_event("drop", {"dataTransfer": dropped})
    page.wait_for_selector("[data-name=label]:text-is('3')")
    part(page, "file").set_input_files(__file__)
    assert "is not a picture" in page.wait_for_selector("#notice").inner_text()


def test_routing_follows_a_drag_a_step_and_a_switch(either, visit):
    page = visit(f"{either}#routing")
    assert words(page, "couplings")[:3] == ["1", "0.78", "0.22"] and page.evaluate("scrollY") == 0
    start = places(page.get_by_label("Child 1's vote for A"), [(0.5, 0.5)])
    by_mouse(page, start + places(part(page, "planeA"), [(0.2, 0.8)]))
    to_a = words(page, "couplings")[1]
    assert float(to_a) < 0.25 and f"= {to_a}" in part(page, "lines").inner_text()
    part(page, "back").click(click_count=2)
    assert words(page, "couplings")[1:3] == ["0.50", "0.50"]

    for method, shown in (("EM", "activation"), ("Kernel", "presence"), ("Attention", "length")):
        page.get_by_role("button", name=method, exact=True).click()
        assert shown in words(page, "presenceA")
    part(page, "add").click()
    assert part(page, "couplings").locator("button").count() == 6
    part(page, "remove").click(click_count=8)
    assert part(page, "couplings").locator("button").count() == 1
    with page.expect_popup() as lesson:
        part(page, "lesson").click()
    assert "16. Routing by attention" in lesson.value.locator("h1").inner_text()


def test_a_scene_is_parsed_as_it_is_rotated_resized_and_pointed_at(either, visit):
    page = visit(f"{either}#scene")
    assert part(page, "tree").locator("b:not(:empty)").all_inner_texts() == ["369", *"36944"]
    four = page.locator("#scene .stamp .reach").last
    page.mouse.click(*places(four, [(0.5, 0.5)])[0])
    assert "chose the 4" in part(page, "chose").inner_text()
    handle = places(page.locator("#scene .handle"), [(0.5, 0.5)])
    by_mouse(page, handle + places(part(page, "board"), [(54.5 / 84, 47 / 84)]))  # just above it
    placed, found = (cell.inner_text() for cell in part(page, "rows").locator("td").all()[9:11])
    assert placed == "4at 0°" and found[0] == "4"
    assert 0.6 < float(part(page, "tree").inner_text().split("size")[-1].split()[0]) < 1.6

    part(page, "clear").click()
    assert words(page, "rows") == ["nothing", "here"] and words(page, "tree") == ["no", "number"]
    part(page, "draw").click()
    by_mouse(page, places(part(page, "board"), [(0.22, 0.12), (0.75, 0.12), (0.45, 0.88)]))
    assert words(page, "rows")[1][0] == "7" and words(page, "tree")[0] == "7"


def face_presence(page):
    return float(words(page, "presence")[1])


def test_a_face_holds_as_a_whole_and_falls_when_an_eye_is_dragged_away(either, visit):
    page = visit(f"{either}#face")
    assert face_presence(page) > 0.85 and words(page, "tree").count("eye") == 2
    handle = places(page.locator("#face .handle"), [(0.5, 0.5)])
    by_mouse(page, handle + places(part(page, "board"), [(0.03, 0.5)]))
    assert face_presence(page) > 0.85 and words(page, "verdict") == ["A", "face"]
    _, _, degrees, _, radius, *_ = words(page, "tree")
    assert 85 < int(degrees.rstrip("°,")) < 95 and 82 < int(radius) < 98

    ((x, y),) = places(page.locator(".part .reach").first, [(0.5, 0.5)])
    by_mouse(page, [(x, y), (x + 130, y + 50)])
    assert face_presence(page) < 0.55 and "in no whole" in part(page, "tree").inner_text()
    shared = visit(page.evaluate("location.href"))
    assert words(shared, "presence") == words(page, "presence")
    part(page, "hide").click()
    assert 0.55 < face_presence(page) < 0.8
    page.get_by_role("button", name="House").click()
    assert words(page, "verdict") == ["A", "house"]


def test_the_address_holds_the_work(either, visit):
    page = visit(either)
    part(page, "clear").click()
    by_mouse(page, places(part(page, "pad"), A_SEVEN))
    page.get_by_role("link", name="A scene").click()
    page.get_by_label("Add a 5").click()
    page.get_by_role("link", name="Routing").click()
    page.get_by_role("button", name="Outlier").click()
    lines, shared = words(page, "lines"), visit(page.evaluate("location.href"))
    assert words(shared, "lines") == lines
    shared.get_by_role("link", name="A digit").click()
    assert words(shared, "label") == ["7"]
    shared.get_by_role("link", name="A scene").click()
    assert part(shared, "rows").locator("tr").count() >= 5
    part(shared, "again").click()
    assert part(shared, "rows").locator("tr").count() == 4


@pytest.mark.parametrize("work", [b"{", b'{"routing": {"votes": 3}}', b'{"routing": 1}'])
def test_a_damaged_address_says_so_and_opens_the_example(work, play, visit):
    page = visit(f"{play}#routing/{base64.urlsafe_b64encode(work).decode()}")
    assert len(words(page, "couplings")) == 15
    assert "address could be used" in page.locator("#notice").inner_text()


def test_the_keyboard_is_enough(play, visit):
    page = visit(play)
    part(page, "clear").press("Enter")
    by_keys(page, "Shift+Tab", "Space", *["ArrowDown"] * 8, "Space")
    assert words(page, "label") == ["1"]

    page.get_by_role("link", name="Routing").press("Enter")
    tab_to(page, "Child 1's vote for A")
    by_keys(page, *["ArrowLeft", "ArrowDown"] * 20)
    assert float(words(page, "couplings")[1]) < 0.25
    by_keys(page, "Delete", "Delete")
    assert len(words(page, "couplings")) == 9

    page.get_by_role("link", name="A scene").press("Enter")
    tab_to(page, "A 3 at")
    by_keys(page, "ArrowRight", "[", "[", "+")
    assert page.get_by_label("A 3 at 18, 21, rotated 30 degrees, size 1.1").count() == 1

    page.get_by_role("link", name="A face").press("Enter")
    tab_to(page, "The whole")
    by_keys(page, *"[" * 9, "+", "+")
    assert face_presence(page) > 0.85
    tab_to(page, "The eye")
    before = page.locator(".part").first.bounding_box()
    by_keys(page, *["ArrowRight"] * 9)  # to the right of the board, and not of the rotated face
    after = page.locator(".part").first.bounding_box()
    assert after["x"] > before["x"] + 50 and after["y"] == pytest.approx(before["y"], abs=2)
    assert face_presence(page) < 0.55
    by_keys(page, "Delete")
    assert words(page, "verdict") == ["A", "face"]


def test_a_finger_works_at_a_phones_width(play, visit):
    page = visit(play, phone=True)
    part(page, "clear").tap()
    by_finger(page, places(part(page, "pad"), A_SEVEN))
    page.wait_for_selector("[data-name=echo]:text-is('7')")
    for room, thing in (("Routing", ".vote"), ("A scene", "#scene .stamp"), ("A face", ".part")):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_role("link", name=room).tap()
        moved = page.locator(thing).first
        ((x, y),), before = places(moved, [(0.5, 0.5)]), moved.bounding_box()["y"]
        by_finger(page, [(x, y), (x, y + 20), (x, y + 40)])
        page.wait_for_timeout(200)
        assert moved.bounding_box()["y"] == pytest.approx(before + 40, abs=3)
    assert face_presence(page) < 0.55
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_late_answer_never_replaces_a_newer_one(play, visit):
    page, held = visit(play), []
    clear = part(page, "clear")
    part(page, "label").evaluate(
        """(label) => {
            window.labels = [];
            const watcher = new MutationObserver(() => labels.push(label.textContent));
            watcher.observe(label, { childList: true });
        }"""
    )
    page.route("**/ask/digit", lambda route: held.append(route), times=1)
    page.get_by_label("Test image 1").click()
    clear.click()
    page.wait_for_timeout(500)
    held[0].continue_()
    page.wait_for_timeout(500)
    assert words(page, "label") == ["nothing", "here"]
    assert page.evaluate("labels") == ["7", "nothing here"]


def test_a_slow_address_never_replaces_a_newer_one(play, visit):
    page, held = visit(play), []
    part(page, "clear")
    page.route("**/ask/scene", lambda route: held.append(route), times=1)
    work = base64.urlsafe_b64encode(b'{"scene": {"digits": [], "strokes": [], "at": [0, 0]}}')
    for address in (f"#scene/{work.decode()}", "#routing"):
        page.goto(play + address)
        page.wait_for_timeout(300)
    held[0].continue_()
    page.wait_for_timeout(500)
    assert page.locator("#routing").is_visible()


def test_a_stopped_server_is_a_plain_message_until_it_returns(start_play, visit):
    process, address = start_play()
    page = visit(address)
    clear = part(page, "clear")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    clear.click()
    assert "server has stopped" in page.wait_for_selector("#notice").inner_text()
    start_play("--checkpoint", bundled_path("attention"), port=urlsplit(address).port)
    page.wait_for_selector("text=The model is “attention”")
    assert words(page, "label") == ["nothing", "here"] and page.locator("#notice").is_hidden()


def test_class_names_stay_text(start_play, visit, toy_arrays, tmp_path):
    names = np.array(["007", "<b>bold</b>", "猫 & $x$"])
    x, y = toy_arrays["x_train"], names[toy_arrays["y_train"]]
    fit("small", x, y, epochs=1, batch_size=72, progress=False).save(tmp_path / "own.npz")
    page = visit(start_play("--checkpoint", tmp_path / "own.npz")[1])
    assert part(page, "bars").locator("bdi").all_inner_texts() == list(names)
    assert part(page, "seen").evaluate("(e) => [e.naturalHeight, e.naturalWidth]") == [18, 20]
