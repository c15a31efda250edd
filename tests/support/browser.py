"""Opens a report in headless Chromium, through Playwright."""

import contextlib
import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PHONE_WIDTH = 360

_CLIPPED = """() => [...document.body.querySelectorAll("*")].filter(element => {
  const box = element.getBoundingClientRect();
  if (!box.width || element.closest("svg")) return false;
  const cut = getComputedStyle(element).overflowX !== "visible" && element.scrollWidth > element.clientWidth + 1;
  return cut || box.left < -1 || box.right > document.documentElement.clientWidth + 1;
}).map(element => element.outerHTML.slice(0, 120))"""


@contextlib.contextmanager
def open_page(path, width=1400, height=900):
    """Yields a Playwright page that shows the file. A script error or a request to the network fails the test."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    problems = []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(path.as_uri())
        yield page
        browser.close()
    assert not problems, problems


def clipped(page):
    """The elements that stick out of the window sideways, or whose own content does."""
    return page.evaluate(_CLIPPED)
