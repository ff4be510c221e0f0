"""Which services a gateway has."""

import os
from pathlib import Path

from tuyere.agent.gateway import Gateway
from tuyere.agent.services.commands import Remote
from tuyere.agent.services.eviction import Eviction
from tuyere.agent.services.page import Page
from tuyere.agent.services.recommendations import Recommendations
from tuyere.agent.services.status import StatusService
from tuyere.agent.services.watchdog import Watchdog
from tuyere.agent.updates.release import FlashedRelease, Health
from tuyere.agent.updates.service import Updates


def start_services(gateway: Gateway) -> None:
    status = StatusService(gateway)
    release = FlashedRelease.find()
    gateway.services += [Remote(gateway), Updates(gateway, status, release), status, Watchdog(gateway)]
    gateway.services += [Recommendations(gateway), Eviction(gateway)]
    folder = os.environ.get("RUNTIME_DIRECTORY")
    if release.name and folder:
        gateway.services.append(Health(gateway, release, Path(folder)))
    if gateway.settings.http.listen != "off":
        gateway.services.append(Page(gateway, status))
