"""The console's page in Chromium."""

import os
import shutil
import signal
from importlib.util import find_spec

import pytest
from console_support import MARKUP, Console, filmed_task
from waiting import wait_for

from rtrl_ros.record import Catalog

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER and find_spec("selenium")),
    reason="needs chromium, chromedriver and selenium, which take too long to install in CI",
)
QUIET = (
    "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
)


class Browser:
    def __init__(self):
        from selenium import webdriver

        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        for flag in ("--headless", "--disable-gpu", *QUIET.split(), *["--no-sandbox"] * (os.geteuid() == 0)):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
        phone = {"width": 360, "height": 1600, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def wait_for(self, selector, text=""):
        wait_for(lambda: any(text in each for each in self.texts(selector)), poll_s=0.05)

    def click(self, selector):
        self.wait_for(f"{selector}:enabled")
        self.driver.find_element("css selector", selector).click()

    def fits(self):
        return self.driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    def close(self):
        self.driver.quit()


def test_from_a_live_robot_to_its_labelled_bag_on_a_phone(arm, make, closing, tmp_path):
    browser, console = closing(Browser()), closing(Console("--namespace", arm.namespace))
    browser.driver.get(console.url)
    browser.wait_for("#state", "No robot yet")
    env = make(filmed_task(arm, episode_steps=None), record=tmp_path / "bag")
    env.reset()
    browser.wait_for("#live img[src]")
    browser.click("#failure")
    wait_for(lambda: env.step([0.1, 0.1])[4]["cause"] == "failure")
    env.reset()
    wait_for(lambda: env.step([0.1, 0.1]) and MARKUP in browser.texts("#reason")[0])
    for _ in range(30):
        env.step([0.1, 0.1])
    assert len(browser.texts("img")) == 1 and browser.fits()

    console.process.send_signal(signal.SIGSTOP)
    browser.wait_for("#state", "No connection to the console")
    assert not browser.texts("img[src]") and not browser.texts("#headline button:enabled")
    console.process.send_signal(signal.SIGCONT)
    browser.wait_for("#live img[src]")
    env.close()
    browser.wait_for("#state", "No connection to the robot")
    assert not browser.texts("img[src]")

    browser.driver.get(closing(Console(tmp_path / "bag")).url)
    browser.click("#list > :nth-child(2)")
    browser.wait_for("#episode img[src]")
    browser.click("#play")
    wait_for(lambda: browser.driver.execute_script("return seek.value > 0 && seek.value == seek.max"))
    browser.click("#label-success")
    browser.click("#drop")
    browser.wait_for("#list .dropped", "Success labelled")
    summary = Catalog(tmp_path / "bag").summary(2)
    assert summary.success and summary.dropped and browser.fits()
