"""A stock Firefox, driven over its Marionette protocol. Playwright needs its own patched build."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

#: Any free port on loopback, and no name is looked up, so that nothing leaves the machine.
_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self._send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _send(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def _find(self, selector):
        (element,) = self._send("FindElement", using="css selector", value=selector).values()
        return element

    def open(self, path):
        self._send("Navigate", url=path.as_uri())

    def click(self, selector):
        self._send("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self._send("ElementSendKeys", id=self._find(selector), text=text)

    def evaluate(self, expression):
        return self._send("ExecuteScript", script=f"return {expression}", args=[])


@contextmanager
def running(program, profile):
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 60
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 60) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()
