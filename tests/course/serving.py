"""Starts `workbench lab`, and talks to it as a browser would. It needs only the standard library."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support.ports import is_listening

PATIENCE_SECONDS = 180
ADDRESS = re.compile(r"(http://127\.0\.0\.1:\d+)/\S*token=(\w+)")


class Server(NamedTuple):
    url: str
    token: str

    def get(self, path, token=True):
        """The status, the last address after any redirects, and the body."""
        headers = {"Authorization": f"token {self.token}"} if token else {}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(urllib.request.Request(self.url + path, headers=headers)) as reply:
                return reply.status, reply.url, reply.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.url, b""

    def json(self, path):
        return json.loads(self.get(path)[2])


def jupyter_folders(home):
    """Variables that keep Jupyter's settings and state in one folder."""
    kinds = ("config", "data", "runtime")
    return {f"JUPYTER_{kind.upper()}_DIR": str(Path(home, kind)) for kind in kinds} | {
        "IPYTHONDIR": str(home)
    }


@contextmanager
def served(command, home, **environment):
    """Run a command that ends in `workbench lab`, in the folder `home`, until the block ends."""
    log = Path(home, "lab.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--no-browser", "--port=0"],
            cwd=home,
            env=os.environ | jupyter_folders(home) | environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ((address := ADDRESS.search(log.read_text())) and is_listening(address[1])):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield Server(*address.groups())
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()
