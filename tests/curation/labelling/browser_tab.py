"""A browser tab that shows the App, with the steps that a user takes in it."""

import re
import time
from contextlib import suppress

from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

PATIENCE_S = 120


class Tab:
    """`page` is Playwright's page, and `session` is the open working copy that it shows."""

    def __init__(self, context, session, view=None):
        self.session, self.page = session, context.new_page()
        self.page.set_default_timeout(PATIENCE_S * 1000)
        # FiftyOne covers the grid with an advertisement unless this is set.
        self.page.add_init_script("window.IS_PLAYWRIGHT = true")
        self.modal = self.page.locator("#modal")
        self.form = self.page.locator("[data-cy=operators-prompt-modal]")
        self.tiles = self.page.locator("[data-cy=fo-grid] [data-cy=looker]")
        slug = "-".join(re.findall("[a-z0-9]+", (view or "").lower()))
        self.page.goto(session.url + (f"&view={slug}" if view else ""))
        self.tiles.first.wait_for()

    def sees(self, text):
        """Wait until this text is on the screen."""
        self.page.get_by_text(text).first.wait_for()

    def wait_until(self, condition):
        limit = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < limit
            time.sleep(0.2)
            # Playwright handles events, such as a dialog, only during a call. This one works after the tab has closed.
            self.page.context.cookies()

    def open_image(self, index=0):
        self.tiles.nth(index).click()
        self.modal.locator("[data-cy=annotate]").wait_for()

    def close_image(self):
        # A click beside the image closes it in every mode. Escape may only end the drawing.
        # The App can miss a click that comes just after a drag, so this clicks again as a user would.
        for _ in range(PATIENCE_S // 10):
            self.page.mouse.click(2, 400)
            with suppress(PlaywrightTimeoutError):
                self.modal.locator("[data-cy=annotate]").wait_for(state="detached", timeout=10_000)
                return
        raise AssertionError("the image stays open")

    def press(self, icon):
        """Open the form of the operator with this icon: above the open image if there is one, else above the grid."""
        place = self.modal if self.modal.locator("[data-cy=annotate]").count() else self.page
        place.locator(f"span:text-is('{icon}')").click()
        self.form.get_by_role("button", name="Execute").wait_for()

    def execute(self):
        self.form.get_by_role("button", name="Execute").click()

    def annotate(self):
        self.modal.locator("[data-cy=annotate]").click()
        self.modal.locator("[data-cy=detection-mode]").wait_for()
        self.modal.locator("[data-cy=lighter-sample-renderer-canvas]").wait_for()

    def place(self, point):
        """Return where a point of the square image is on the page in Annotate. It is given as fractions."""
        canvas = self.page.locator("[data-cy=lighter-sample-renderer-canvas]").bounding_box()
        side = min(canvas["width"], canvas["height"])
        left, top = canvas["x"] + (canvas["width"] - side) / 2, canvas["y"] + (canvas["height"] - side) / 2
        return left + point[0] * side, top + point[1] * side

    def drag(self, start, end):
        self.page.mouse.move(*self.place(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.place(end), steps=3)
        self.page.mouse.up()

    def trace(self, *rings):
        """Draw a new outline in Annotate, and leave it selected."""
        self.page.locator("[data-cy=polyline-mode]").click()
        self.sees("Click to start a new polyline")
        for count, (index, point) in enumerate((each for ring in rings for each in enumerate(ring)), 1):
            if index == 0 and count > 1:
                self.page.keyboard.down("Shift")
            self.page.mouse.click(*self.place(point))
            self.page.keyboard.up("Shift")
            self.sees(f"{count} vert")

    def draw(self, start, end):
        """Draw a new box in Annotate."""
        self.page.locator("[data-cy=detection-mode]").click()
        self.sees("Click and drag")
        self.drag(start, end)
