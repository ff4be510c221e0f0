import itertools
import json
from uuid import uuid4

import pytest

from support import wait_for
from support.agent import Agent
from support.models import START, echo_model, saved
from tuyere.agent.updates import orders
from tuyere.model import AlarmRule
from tuyere_deploy.keys import VARIABLE, Signer


class Site:
    """A gateway `gw` whose model `pump` alarms above 100, a workstation that it trusts, and a device."""

    def __init__(self, folder, broker, client, tuyere, signer):
        self.folder, self.broker, self.client, self.signer = folder, broker, client, signer
        self._tuyere, self._clock = tuyere, itertools.count(START)
        self.first = self.model(100, "pump")
        self.agent = self.gateway("gw")

    def gateway(self, name, more=""):
        (home := self.folder / name).mkdir(exist_ok=True)
        (home / "gateway.toml").write_text(f'[updates]\ntrusted_keys = ["{self.signer.public}"]\n{more}')
        flags = "--model", self.first, "--broker", self.broker.url, "--topic", "plant/+", "--name", name
        return Agent(home, home / "gateway.toml", *flags)

    def model(self, limit, name=None, names="ab", **more):
        model = echo_model(names, [AlarmRule(name="high", reads="inputs[0]", limit=limit)], **more)
        return saved(model, self.folder / f"{name or limit}.tuyere")

    def run(self, command, *words, **options):
        """Returns once our own client has heard all that the command did."""
        done, mark = self._tuyere(command, *words, "--broker", self.broker.url, **options), uuid4().hex
        self.client.publish("tuyere/test/mark", mark)
        wait_for(lambda: ("tuyere/test/mark", mark.encode()) in self.client.heard)
        return done

    def digest(self, path):
        return orders.digest_of(path.read_bytes())

    def reports(self, name="gw"):
        return [
            json.loads(body) for topic, body in list(self.client.heard) if topic == f"tuyere/{name}/updates"
        ]

    def report(self, name="gw"):
        return wait_for(lambda: self.reports(name))[-1]["models"]["pump"]

    def wait(self, name="gw", **wanted):
        wait_for(lambda: wanted.items() <= self.report(name).items())
        return self.report(name)

    def start(self, agent=None, name="gw"):
        before = len(self.reports(name))
        (agent or self.agent).start()
        wait_for(lambda: len(self.reports(name)) > before)

    def publish(self, *values):
        for value in values:
            self.client.publish("plant/d0", {"time": next(self._clock), "a": value, "b": 0})

    def feed(self, *values):
        before = self.agent.metric("rows_total")
        self.publish(*values)
        self.agent.wait_for_rows(before + len(values))

    def alarms_at(self, value):
        """Whether the model that is heard alarms at this reading."""
        self.feed(0, value)
        return any(
            alarm["state"] == "active" and alarm["name"] == "high" for alarm in self.agent.api("alarms")
        )


@pytest.fixture
def signer(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "key.pem"))
    return Signer(tmp_path / "key.pem")


@pytest.fixture
def site(tmp_path, broker, client, tuyere, signer):
    made = Site(tmp_path, broker, client, tuyere, signer)
    made.start()
    yield made
    made.agent.kill()
    print(made.agent.output[-3000:])
