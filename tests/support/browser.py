"""A headless Chromium that is cut off from the network, driven through its DevTools protocol."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.conftest import wait_until

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--no-sandbox",  # which root cannot use
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
]


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self._session, self._events = socket, count(), {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params} | self._session))
        while (message := self._receive()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, file, width=1200, height=900, fragment="", theme="light"):
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.leave()
        self._events.clear()
        self.send("Page.navigate", url=file.as_uri() + fragment)
        self._await(file.as_uri())

    def leave(self):
        self.send("Page.navigate", url="about:blank")
        self._await("about:blank")

    def back(self):
        history = self.send("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self.send("Page.navigateToHistoryEntry", entryId=entry["id"])
        self._await(entry["url"])

    def press_enter(self):
        self.send("Input.dispatchKeyEvent", type="keyDown", key="Enter", windowsVirtualKeyCode=13, text="\r")

    def _await(self, url):
        wait_until(lambda: self.run("document.readyState == 'complete' ? document.URL : ''").startswith(url))

    def run(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        found = self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.innerText)")
        return [" ".join(text.split()) for text in found]

    @property
    def requests(self):
        return [event["params"]["request"]["url"] for event in self._of("Network.requestWillBeSent")]

    @property
    def problems(self):
        """Uncaught errors, and whatever the page's security policy had to block."""
        return self._of("Runtime.exceptionThrown", "Log.entryAdded")

    def _of(self, *methods):
        return [event for event in self._events if event.get("method") in methods]

    def _receive(self):
        self._events.append(json.loads(self._socket.recv(timeout=60)))
        return self._events[-1]


@contextmanager
def running_chromium(profile):
    assert CHROMIUM, "Chromium is not installed, and CI may not skip it"
    command, address = [CHROMIUM, *FLAGS, f"--user-data-dir={profile}", "about:blank"], profile / "DevToolsActivePort"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as chromium:
        try:
            wait_until(lambda: chromium.poll() is not None or (address.exists() and "/" in address.read_text()))
            assert chromium.poll() is None, "Chromium did not start"
            port, path = address.read_text().split()
            with connect(f"ws://127.0.0.1:{port}{path}", max_size=None, proxy=None) as socket:
                yield Tab(socket)
        finally:
            if chromium.poll() is None:
                os.killpg(chromium.pid, signal.SIGKILL)  # with its helpers, which would go on writing to the profile
