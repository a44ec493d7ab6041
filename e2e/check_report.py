"""Uses the report.html of a failed run in headless Chromium, as a reader would."""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

COLOURS = """() => [
    ...document.querySelectorAll("h1, h1 span, h3 span, dt, dd, .notice, .quiet, .source"),
].map(node => {
    let behind = node;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    return [getComputedStyle(node).color, getComputedStyle(behind).backgroundColor];
})"""


def luminance(colour: str) -> float:
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def check_colours(page: Any, scheme: str) -> None:
    page.emulate_media(color_scheme=scheme)
    for text, behind in page.evaluate(COLOURS):
        assert (luminance(behind) < 0.5) == (scheme == "dark"), f"{behind} in {scheme}"
        darker, lighter = sorted([luminance(text), luminance(behind)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, f"{text} on {behind}"


def check_lane(page: Any, lane: Any) -> None:
    """The keyboard alone opens a lane and a mark, and so does the mouse."""
    shown = page.locator(":popover-open")
    lane.locator("summary").focus()
    if lane.get_attribute("open") is None:
        page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert lane.locator("button").first.get_attribute("title") in shown.text_content()
    page.keyboard.press("Escape")
    assert shown.count() == 0
    for track in lane.get_by_role("group").all():
        mark = track.locator("button").last
        mark.click()
        assert mark.get_attribute("title") in shown.text_content()
        page.keyboard.press("Escape")


def main(report: Path) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        sys.exit("Chromium is not on the PATH: install it, since it judges report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.resolve().as_uri())
        assert len(requests) == 1, requests
        assert page.locator("script, img").count() == 0, "text from the cluster became markup"
        places = ["h1", "#models", "#versions", "#failures", "#timeline", "#steps"]
        tops = [page.locator(place).evaluate("node => node.offsetTop") for place in places]
        assert tops == sorted(tops) and tops[3] < 900, tops
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        for scheme in ["light", "dark"]:
            check_colours(page, scheme)
        for lane in [page.locator(".lane").first, page.locator(".lane").last]:
            check_lane(page, lane)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
