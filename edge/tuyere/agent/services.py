"""Everything that runs beside the main flow."""

from tuyere.agent.gateway import Gateway
from tuyere.agent.remote import Remote
from tuyere.agent.site import Site
from tuyere.agent.status import Status
from tuyere.agent.watchdog import Watchdog


def start_services(gateway: Gateway) -> None:
    status = Status(gateway)
    gateway.services += [Remote(gateway), status, Watchdog(gateway)]
    if gateway.settings.http.listen != "off":
        gateway.services.append(Site(gateway, status))
