"""A trace's page in headless Chromium, which is given no network."""

import os
import shutil
from pathlib import Path

from jobs import PLANTED, JobTest, wait_until
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

FIXTURE = Path(__file__).parent.parent / "fixtures" / "trace-format-1.json.gz"
ODD_OP = '</script><b>"slow" \\ é'


def open_browser():
    options = webdriver.ChromeOptions()
    for flag in ["headless=new", "no-sandbox", "no-proxy-server", "window-size=1440,1200"]:
        options.add_argument(f"--{flag}")
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    os.environ["no_proxy"] = "*"  # for the way to its driver
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class PageTest(JobTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = open_browser()
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])

    def show(self, trace):
        self.gradwire("trace", trace, "--html", "page.html")
        self.browser.get((self.folder / "page.html").as_uri())
        wait_until(lambda: "Loading" not in self.find("#totals").text)
        self.settle()

    def settle(self):
        self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        found = self.browser.find_elements("css selector", selector)
        return [each.get_attribute("textContent") for each in found]

    def evaluate(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def width_shown(self):
        self.settle()
        return self.evaluate("page.timeline.to - page.timeline.from")

    def test_it_opens_on_the_typical_step_and_marks_its_critical_path(self):
        self.show(FIXTURE)
        self.assertIn(f"of compute on server2, in ∇ {ODD_OP}", self.find("#verdict").text)
        self.assertEqual(self.texts(".lane-name"), ["server0", "server1", "server2", "worker0"])
        ops = ["sum", ODD_OP] + ["tanh", "matmul"] * 3
        self.assertCountEqual(self.texts(".vertex.critical title"), ops)
        leaves = ["first", "second", 'th"ird\\ <i>{x=1}']
        self.assertCountEqual(self.texts(".vertex.leaf title"), leaves)
        self.assertEqual(len(self.texts("path.crossing.critical")), 3)
        self.assertEqual(self.texts("#edges td")[:2], ["gw.backward", "server1 → server2"])
        reddest_row = """(() => {
            const canvas = byId("timeline"), counts = new Array(canvas.height).fill(0);
            const pen = canvas.getContext("2d");
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            for (let i = 0; i < data.length; i += 4)
                counts[Math.floor(i / 4 / canvas.width)] += data[i] > 200 && data[i + 1] < 60;
            const y = counts.indexOf(Math.max(...counts));
            const lane = [...page.timeline.lanes.values()].find((each) => y < each.bottom);
            return [page.trace.nodeName(lane.node), counts[y] > 0.8 * canvas.width];
        })()"""
        self.assertEqual(self.evaluate(reddest_row), ["server2", True])

    def test_a_click_gives_details_which_lead_to_the_forward_call(self):
        self.show(FIXTURE)
        self.find(".vertex.leaf").click()
        self.assertNotIn("∇", self.find("#details h3").text)
        top = self.evaluate("page.timeline.rowOf[page.causesOf(page.timeline.legs)[0].span].top")
        canvas = self.find("#timeline")
        offset = top + 8 - canvas.size["height"] // 2
        ActionChains(self.browser).move_to_element_with_offset(canvas, 0, offset).click().perform()
        self.assertEqual(self.find("#details h3").text, f"∇ {ODD_OP}")
        details = dict(zip(self.texts("dt"), self.texts("dd"), strict=True))
        self.assertEqual(details["Shapes"], "f32[2, 8]")
        self.assertEqual(details["Forward call"], "call stage on server1")
        self.find("dd:last-child button").click()
        self.assertEqual(self.texts("dt")[-4:], ["Queue", "Wire", "Compute", "Waiting"])

    def test_it_zooms_moves_and_goes_from_step_to_step(self):
        self.show(FIXTURE)
        canvas = self.find("#timeline")
        whole = self.width_shown()
        wheel = ActionChains(self.browser)
        wheel.scroll_from_origin(ScrollOrigin.from_element(canvas), 0, -400).perform()
        wait_until(lambda: self.width_shown() < whole / 2)
        before = self.evaluate("page.timeline.from")
        ActionChains(self.browser).drag_and_drop_by_offset(canvas, -100, 0).perform()
        self.assertGreater(self.evaluate("page.timeline.from"), before)
        self.find("#fit-all").click()
        self.assertGreater(self.width_shown(), 3 * whole)
        self.find("#slowest").click()
        self.assertIn("step 1:", self.find("#verdict").text)
        self.find("#later").click()
        self.assertIn("step 2:", self.find("#verdict").text)

    def test_names_stay_text_and_a_straggler_is_announced(self):
        options = "--servers 3 --workers 2 --custom-servers --trace <u>.json".split()
        self.gradwire("run", *options, PLANTED, "barrier", 300, 3)
        self.show("<u>.json")
        self.assertIn("Straggler: worker1 holds up", self.find("#notes").text)
        self.assertIn("<img src=x onerror=alert(1)>", self.find("#verdict").text)
        self.assertEqual(self.find("#title").text, "<u>.json")
        self.assertEqual(self.texts("img, i, u, b:not(#verdict > b)"), [])

    def test_a_trace_with_no_steps_or_no_spans_still_shows(self):
        for program in ["true", "gradwire call $GRADWIRE_JOIN gw.relu 1 --to server0 || true"]:
            with self.subTest(program):
                path = f"{Path(PLANTED).parent.parent}:{self.environment['PATH']}"
                self.gradwire("run", "--trace", "bare.json", "sh", "-c", program, PATH=path)
                self.show("bare.json")
                self.assertIn("0 steps", self.find("#totals").text)
                self.assertFalse(self.find("#graph-panel").is_displayed())
