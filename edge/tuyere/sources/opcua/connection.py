"""Connecting, securely unless told otherwise, and saying plainly why that failed."""

import asyncio
import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from asyncua import Client, ua
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from tuyere.errors import TuyereError
from tuyere.sources.opcua.settings import OpcUaSettings
from tuyere.sources.opcua.subscription import Subscription
from tuyere.sources.source import Inlet, SourceDownError

TIMEOUT = 4.0  # seconds, for each request
HANDSHAKE_TIMEOUT = 60.0  # for each that needs RSA, at which a small PLC can take tens of seconds
SESSION_MS = 60_000  # a PLC has few sessions, and should soon free one that we lost
CERTIFICATES = "check that it trusts our certificate, and that server_certificate is its own"
LOGIN = "check username and password"
HINTS = {
    "BadCertificateUntrusted": CERTIFICATES,
    "BadCertificateUseNotAllowed": "it refuses a certificate like ours; make one as the manual says",
    "BadCertificateTimeInvalid": "check its clock, and the dates of our certificate",
    "BadSecurityChecksFailed": CERTIFICATES,
    "BadIdentityTokenInvalid": LOGIN,
    "BadIdentityTokenRejected": LOGIN,
    "BadUserAccessDenied": LOGIN,
}

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it prints a traceback for every lost connection


class PatientClient(Client):  # type: ignore[misc]
    """Gives the handshake long, and all else little, so that a server that is gone is soon missed."""

    in_handshake = False  # so the server may have hung up for a certificate

    async def open_secure_channel(self, renew: bool = False) -> None:
        await self._patiently(super().open_secure_channel(renew))

    async def create_session(self) -> Any:
        return await self._patiently(super().create_session())

    async def activate_session(self, *arguments: Any, **login: Any) -> Any:
        return await self._patiently(super().activate_session(*arguments, **login))

    async def _patiently(self, step: Awaitable[Any]) -> Any:
        protocol = self.uaclient.protocol
        protocol.timeout = HANDSHAKE_TIMEOUT
        self.in_handshake = True
        try:
            result = await step
        except TimeoutError:
            raise SourceDownError(
                f"it answers, but a step of the handshake took over {HANDSHAKE_TIMEOUT:g} s;"
                " it is overloaded or, if it is quick for other clients, server_certificate is not its own"
            ) from None
        finally:
            protocol.timeout = TIMEOUT
        self.in_handshake = False
        return result


class Connection:
    """Making one reads the secret and the certificates, so that a mistake in them stops the start."""

    def __init__(self, settings: OpcUaSettings, inlet: Inlet) -> None:
        self._settings = settings
        self._inlet = inlet
        self._password = settings.password.reveal() if settings.password else None
        self._uri = "urn:tuyere"
        self._security = None
        if settings.certificate and settings.key and settings.server_certificate:
            ours, theirs = _certificate(settings.certificate), _certificate(settings.server_certificate)
            key = _key(settings.key)
            if key.public_key() != ours.public_key():
                raise TuyereError(f"{settings.key} is not the key of {settings.certificate}")
            self._uri = _application_uri(ours, settings.certificate)
            policy = getattr(security_policies, f"SecurityPolicy{settings.security}")
            self._security = policy, theirs, ours, key

    def run(self) -> None:
        client = PatientClient(self._settings.url, TIMEOUT, watchdog_intervall=TIMEOUT)
        try:
            asyncio.run(self._until_stopped(client))
        except Exception as error:  # asyncua lets through errors of every kind from a damaged reply
            raise SourceDownError(f"{self._settings.url}: {self._explain(error, client)}") from None

    async def _until_stopped(self, client: PatientClient) -> None:
        client.name = client.description = "tuyere"
        client.application_uri = self._uri
        client.session_timeout = SESSION_MS
        if self._security:
            policy, *identity = self._security
            client.security_policy = policy(*identity, ua.MessageSecurityMode.SignAndEncrypt)
            client.uaclient.set_security(client.security_policy)
        if self._password:
            client.set_user(self._settings.username)
            client.set_password(self._password)
        async with client:
            await Subscription(client, self._settings, self._inlet).follow()

    def _explain(self, error: Exception, client: PatientClient) -> str:
        if isinstance(error, SourceDownError):
            return str(error)
        if isinstance(error, ua.UaStatusCodeError):
            name = ua.StatusCode(error.code).name
            return f"the server answered {name}" + (f"; {HINTS[name]}" if name in HINTS else "")
        if isinstance(error, OSError) and error.errno:
            return "the connection was refused" if isinstance(error, ConnectionRefusedError) else str(error)
        if "No matching endpoints" in str(error):
            return f'the server does not offer security = "{self._settings.security}"'
        problem = "no answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        return f"{problem}; {CERTIFICATES}" if self._security and client.in_handshake else problem


def _certificate(path: Path) -> x509.Certificate:
    data = path.read_bytes()
    try:
        found = (x509.load_pem_x509_certificate if b"-----" in data else x509.load_der_x509_certificate)(data)
        if isinstance(found.public_key(), RSAPublicKey):
            return found
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise TuyereError(f"{path} is not an RSA certificate in PEM or DER form")


def _key(path: Path) -> Any:
    data = path.read_bytes()
    load = serialization.load_pem_private_key if b"-----" in data else serialization.load_der_private_key
    try:
        return load(data, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise TuyereError(f"{path} is not a private key in PEM or DER form, without a passphrase") from None


def _application_uri(certificate: x509.Certificate, path: Path) -> str:
    """A server compares the one that we give with the one in our certificate."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    except (x509.ExtensionNotFound, IndexError):
        raise TuyereError(f"{path} has no URI among its alternative names, which OPC UA requires") from None
