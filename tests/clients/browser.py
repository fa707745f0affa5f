"""Uses the web page in headless Chromium, on the demo's store.

    pip install playwright    # it drives the `chromium` on PATH, and downloads no browser
    python tests/clients/browser.py target/debug/dormouse [FOLDER FOR SCREENSHOTS]
"""

import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright
from served import Home, eventually, temporary_home

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SECTIONS = ["Last night", "Questions", "Search", "Fading", "People", "Arcs", "Tasks", "Runs"]
MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
HOSTILE = """<!doctype html><html><head><title>Comet &lt;/title&gt;&lt;b&gt;note</title>
<meta name="memhtml-type" content="semantic"><meta name="memhtml-status" content="active">
<meta name="memhtml-created" content="2026-01-01T00:00:00Z"><meta name="memhtml-updated" content="2026-01-01T00:00:00Z">
</head><body><article><p><mark>Comet {escaped}</mark>
<a href="javascript:document.title='ran'">follow</a>{markup}</p></article></body></html>"""


def go(page: Page, section: str) -> None:
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()


def check_sign_in(browser: Browser, page: Page, home: Home, url: str) -> None:
    page.goto(url)
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    link = home.run("open", "--print")["url"]
    assert home.key() not in link
    page.goto(link)
    expect(page.get_by_role("heading", level=1)).to_contain_text("changes while you slept")
    assert page.url == f"{url}/"

    stranger = browser.new_page()
    stranger.goto(link)
    expect(stranger.get_by_role("alert")).to_contain_text("has been used")
    stranger.get_by_label("The key").fill(home.key())
    stranger.keyboard.press("Enter")
    stranger.get_by_role("button", name="Sign out").click()
    expect(stranger.get_by_role("heading")).to_have_text("Sign in")
    stranger.close()


def check_looks(page: Page, screenshots: Path | None) -> None:
    backgrounds = set()

    def look(name: str) -> None:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} scrolls sideways"
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if screenshots:
            page.screenshot(path=screenshots / f"{name.lower().replace(' ', '-')}.png", full_page=True)

    for view, width in [("phone", 360), ("dark", 960), ("light", 960)]:
        page.set_viewport_size({"width": width, "height": 760})
        page.emulate_media(color_scheme="dark" if view == "dark" else "light")
        for section in SECTIONS:
            go(page, section)
            if section in ["Last night", "Runs"]:
                page.locator("summary").first.click()
            look(f"{view} {section}")
            if section in ["Search", "Fading", "Arcs"]:
                page.locator("a.claim").first.click()
                look(f"{view} {section} item")
    assert len(backgrounds) == 2, backgrounds


def check_answer_by_keyboard(page: Page, home: Home) -> None:
    go(page, "Questions")
    asked = page.get_by_role("heading", level=2).first.inner_text()
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Yes":
            break
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Your answer is kept")
    expect(page.get_by_role("heading", name=asked)).to_have_count(0)
    assert '"yes":true' in (home.root / ".dormouse/decisions.jsonl").read_text()


def check_undo(page: Page, home: Home) -> None:
    go(page, "Last night")
    archived = page.locator("section").first
    expect(archived.get_by_role("heading")).to_have_text(re.compile("archived$"))
    archived.locator("summary").first.click()
    expect(archived.locator("ins", has_text="memhtml-archived").first).to_be_visible()
    before = home.run("status")["memories"]["archived"]
    archived.get_by_role("button", name="Undo retention").click()
    expect(page.get_by_role("status")).to_contain_text("Undone")
    assert home.run("status")["memories"]["archived"] < before
    assert list((home.root / "areas/arcs").glob("*.html"))
    page.get_by_role("button", name="Undo the whole run").click()
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    assert not list((home.root / "areas/arcs").glob("*.html"))


def check_keep(page: Page, home: Home) -> None:
    go(page, "Fading")
    page.get_by_role("button", name="Keep: Lost glove").click()
    expect(page.get_by_role("status")).to_contain_text("Kept")
    expect(page.get_by_text("glove on the stairs")).to_have_count(0)
    assert home.run("why", "areas/journal/lost-glove.html")["kept"]


def check_stored_markup_is_text(page: Page, home: Home) -> None:
    name = "areas/inbox/comet\"><b>&.html"
    (home.root / name).write_text(HOSTILE.format(escaped=MARKUP.replace("<", "&lt;"), markup=MARKUP))
    eventually("the daemon has seen it", lambda: bool(home.run("search", "comet")["hits"]))
    go(page, "Search")
    page.get_by_role("searchbox").fill('comet "><script>')
    page.keyboard.press("Enter")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("mark")).to_have_text(f"Comet {MARKUP}")
    expect(page.locator("script, main img, main b, a[href^='javascript']")).to_have_count(0)
    expect(page).to_have_title("Comet </title><b>note · Dormouse")


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium, and put it on PATH"
    with temporary_home(sys.argv[1]) as home, sync_playwright() as playwright:
        home.run("demo", "--root", str(home.root))
        with home.daemon() as url:
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
            page = browser.new_page()
            requested: list[str] = []
            logged: list[ConsoleMessage] = []
            page.on("request", lambda request: requested.append(request.url))
            check_sign_in(browser, page, home, url)
            page.on("console", lambda message: logged.append(message))
            check_looks(page, Path(sys.argv[2]) if len(sys.argv) > 2 else None)
            check_keep(page, home)
            check_answer_by_keyboard(page, home)
            check_undo(page, home)
            check_stored_markup_is_text(page, home)
            assert not logged, [message.text for message in logged]
            assert all(request.startswith(urljoin(url, "/")) for request in requested), requested
            browser.close()
    print("the web page works")


if __name__ == "__main__":
    main()
