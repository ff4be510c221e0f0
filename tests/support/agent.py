"""The real `tuyere run`, as a process of its own."""

import json
import re
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from support import COMMAND, HOST, free_port, wait_for

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Agent:
    """Named `gw`. `with Agent(folder, "--model", ...)` waits until its page answers. It can start again."""

    def __init__(self, folder, *words, command=COMMAND, **options):
        self.address = f"{HOST}:{free_port()}"
        self.state = folder / "state"
        self.words = [*command, "run", "--name", "gw", "--state", self.state, "--http", self.address, *words]
        self._options = options
        self._log = Path(tempfile.mkdtemp(dir=folder)) / "output"

    def start(self, wait=True):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.words)), stdout=log, stderr=log, **self._options
            )
        if wait:
            wait_for(self._answers, 120)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.output
        try:
            return self.get("/healthz")
        except OSError:
            return False

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.output

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, failed, *_):
        self.kill()
        if failed:
            print(self.output[-5000:])

    @property
    def output(self):
        """All that it has printed."""
        return self._log.read_text()

    def get(self, path, body=None, **headers):
        with OPENER.open(
            urllib.request.Request(f"http://{self.address}{path}", body, headers), timeout=30
        ) as got:
            return got.read().decode()

    def api(self, path):
        return json.loads(self.get(f"/api/{path}"))

    def command(self, command, **fields):
        body = json.dumps({"command": command, **fields}).encode()
        return json.loads(self.get("/api/command", body, **{"Content-Type": "application/json"}))["message"]

    def metric(self, name, label=""):
        assert self.process.poll() is None, self.output
        found = re.findall(rf'^tuyere_{name}{{\w+="(.*)"}} (\d+)$', self.get("/metrics"), re.MULTILINE)
        return sum(int(count) for key, count in found if label in ("", key))

    def wait_for_sources(self):
        wait_for(lambda: not any(source["problem"] for source in self.api("overview")["status"]["sources"]))
        return self

    def wait_for_rows(self, count):
        wait_for(lambda: self.metric("rows_total") >= count)
