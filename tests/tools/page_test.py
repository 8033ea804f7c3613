#!/usr/bin/env python3
"""Opens pl_replay's pages in headless Chromium, and checks what the browser shows.

Usage: page_test.py BIN_FOLDER [SCREENSHOT_FOLDER]
"""

import base64
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

MIB = 1 << 20
SAMPLE = Path(__file__).resolve().parent / "recordings" / "version1.trace"


class Browser:
    """One tab, driven through the DevTools protocol on a pair of pipes."""

    def __init__(self, profile: Path) -> None:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        if program is None:
            raise RuntimeError("Chromium is missing. Install Debian's package `chromium`.")
        options = (
            "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars "
            "--remote-debugging-pipe --disable-background-networking --disable-component-update "
            "--no-proxy-server"
        ).split()
        options += [f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND"]
        self.process = subprocess.Popen(
            ["timeout", "240", "sh", "-c", 'exec "$@" 3<&0 4>&1 >&2 </dev/null', "sh"]
            + [program, *options, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.unread = b""
        self.events: list[Any] = []
        self.session: dict[str, str] = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        self.session = {}
        self.call("Browser.close")
        self.process.communicate()

    def receive(self) -> Any:
        assert self.process.stdout is not None
        while b"\0" not in self.unread:
            more = os.read(self.process.stdout.fileno(), MIB)
            if not more:
                raise RuntimeError("Chromium has ended.")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        assert self.process.stdin is not None
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self.receive()):
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, page: Path) -> None:
        view = {"width": 1140, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **view)
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired") and not self.seen(
            "Page.javascriptDialogOpening"
        ):
            self.receive()

    def value(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result']}")
        return reply["result"].get("value")

    def each(self, selector: str, expression: str = "e.textContent") -> Any:
        return self.value(f'[...document.querySelectorAll("{selector}")].map(e => {expression})')

    def screenshot(self, path: Path) -> None:
        clip = {"x": 0, "y": 0, "scale": 1, "width": self.value("innerWidth")}
        clip["height"] = self.value("document.documentElement.scrollHeight")
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))


class PageTest(unittest.TestCase):
    commands: Path
    screenshots: Path | None
    scratch: Path
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        cls.scratch = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.scratch, ignore_errors=True)
        cls.browser = Browser(cls.scratch / "profile")
        cls.addClassCleanup(cls.browser.close)

    def command(self, name: str, *options: str, status: int = 0) -> str:
        done = subprocess.run([self.commands / name, *options], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout

    def show(self, name: str, trace: Path, *options: str, status: int = 0) -> Path:
        """Draws and opens a page, and checks what must hold for any."""
        page = self.scratch / f"{name}.html"
        self.command("pl_replay", f"--trace={trace}", f"--html={page}", *options, status=status)
        browser = self.browser
        browser.open(page)
        self.assertEqual(browser.seen("Page.javascriptDialogOpening"), [])
        if self.screenshots is not None:
            browser.screenshot(self.screenshots / f"{name}.png")
        self.assertEqual(browser.each("script, img, iframe, link, a"), [])
        self.assertEqual(browser.value("document.documentElement.scrollWidth <= innerWidth"), True)
        requests = [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")]
        self.assertEqual(requests, [page.as_uri()])
        self.assertEqual(browser.seen("Log.entryAdded"), [])
        return page

    def test_a_fragmented_pool_is_drawn_to_scale(self) -> None:
        trace = self.scratch / "fragmented.trace"
        lines = [f"a {i} {2 * MIB}" for i in range(16)] + [f"f {i}" for i in range(0, 16, 2)]
        lines += [f"a x{i} {MIB + 64}" for i in range(8)] + [f"a large {3 * MIB}"]
        trace.write_text("\n".join(lines))
        self.show("fragmented", trace, "--place=cuda:63", "--limit_mb=32", status=1)
        each = self.browser.each
        self.assertEqual(each("h2"), ["cuda:63 Out of memory"])
        self.assertRegex(each(".failure")[0], "line 33.*asked for 3 MiB.*fragmented")
        self.assertEqual(each("dd b"), ["32 MiB", "32 MiB", "32 MiB", "35 MiB"])
        self.assertRegex(each(".holes")[0], "^24.0 MiB in 16 blocks and 8.0 MiB in 8 holes")
        holes, blocks, request = (
            sum(each(f".map .{kind}", "e.getBBox().width")) for kind in ("hole", "block", "request")
        )
        self.assertAlmostEqual(blocks / holes, 3, delta=0.01)
        self.assertGreater(request, 0)
        self.assertAlmostEqual(request / holes, 3 / 8, delta=0.01)
        self.assertEqual(each(".owner bdi"), ["Blocks of 2 MiB", "Blocks of 1.0 MiB"])
        limit, reserved = (
            each("path.limit", "e.getBBox().y"),
            each("path.reserved", "e.getBBox().y"),
        )
        self.assertEqual(limit, reserved)

    def test_a_recorded_failure_comes_first_and_labels_stay_text(self) -> None:
        self.show("out_of_memory", SAMPLE)
        each = self.browser.each
        self.assertEqual(
            each("h2"), ["cuda:0 Out of memory", "cpu Within its limit", "pinned Within its limit"]
        )
        self.assertIn("<", each(".failed .owner bdi"))  # The label up to its first slash.
        hostile = '</title><script>alert(1)</script> & "é"\\x0a'
        self.assertIn(hostile, "".join(each(".failed .map title")))
        self.assertEqual(each(".failed .owner bdi")[:2], ["weights", "forward"])
        # No limit is drawn on the floor before a place's first event.
        self.assertNotIn(" 252H", "".join(each("path.limit", "e.getAttribute('d')")))
        shown = "e.getBoundingClientRect().height > 0"
        self.assertEqual(each(".failed .chart", shown), [True, False])
        self.browser.value("document.querySelector('label[for=by-line]').click()")
        self.assertEqual(each(".failed .chart", shown), [False, True])

    def test_a_real_job_shows_its_own_figures(self) -> None:
        trace = self.scratch / "bandwidth.trace"
        self.command(
            "pl_bandwidth",
            "--max_mb=4",
            "--from=cpu",
            "--to=pinned",
            f"--memory_trace_file={trace}",
        )
        self.show("real", trace)
        each = self.browser.each
        self.assertEqual(sorted(each("h2")), ["cpu Within its limit", "pinned Within its limit"])
        self.assertEqual(each("dd b")[::4], ["4 MiB", "4 MiB"])

    def test_a_million_events_give_a_small_page_that_keeps_a_spike(self) -> None:
        chance = random.Random(1)
        lines = [f"a {i} {chance.randrange(1, 9000)}" for i in range(100_000)]
        for _ in range(450_000):
            i = chance.randrange(100_000)
            lines += [f"f {i}", f"a {i} {chance.randrange(1, 9000)}"]
        lines[777_776:777_776] = [f"a spike {300 * MIB}", "f spike"]
        plain, trace = self.scratch / "plain.trace", self.scratch / "million.trace"
        plain.write_text("\n".join(lines))
        options = [f"--trace={plain}", "--place=cpu", f"--memory_trace_file={trace}", "--json"]
        stats = json.loads(self.command("pl_replay", *options))
        page = self.show("million", trace)
        self.assertLess(page.stat().st_size, MIB)
        self.assertLess(len(self.browser.each("*", "0")), 15_000)
        top, outline = (
            self.browser.each(f".by-time .{kind}", "e.getBBox().height")[0]
            for kind in ("allocated", "reserved")
        )
        share = stats["peak_allocated"] / stats["peak_reserved"]
        self.assertAlmostEqual(top / outline, share, delta=0.005)
        print(
            f"\n{len(lines):,} events: a page of {page.stat().st_size // 1024} KiB, painted in",
            self.browser.value(
                "Math.round(performance.getEntriesByType('paint').at(-1)?.startTime)"
            ),
            "ms",
        )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    PageTest.commands = Path(sys.argv[1]).resolve()
    PageTest.screenshots = Path(sys.argv[2]) if len(sys.argv) == 3 else None
    if PageTest.screenshots is not None:
        PageTest.screenshots.mkdir(parents=True, exist_ok=True)
    unittest.main(argv=sys.argv[:1])
