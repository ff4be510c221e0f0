"""Connecting, securely unless told otherwise, and saying plainly why that failed."""

import asyncio
import logging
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
SESSION_MS = 60_000  # a PLC has few sessions, and should soon free one that we lost
CERTIFICATES = "check that it trusts our certificate, and that server_certificate is its own"
LOGIN = "check username and password"
HINTS = {
    "BadCertificateUntrusted": CERTIFICATES,
    "BadSecurityChecksFailed": CERTIFICATES,
    "BadIdentityTokenInvalid": LOGIN,
    "BadIdentityTokenRejected": LOGIN,
    "BadUserAccessDenied": LOGIN,
}

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it prints a traceback for every lost connection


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
        try:
            asyncio.run(self._until_stopped())
        except Exception as error:  # asyncua lets through errors of every kind from a damaged reply
            raise SourceDownError(f"{self._settings.url}: {self._explain(error)}") from None

    async def _until_stopped(self) -> None:
        client = Client(self._settings.url, TIMEOUT, watchdog_intervall=TIMEOUT)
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

    def _explain(self, error: Exception) -> str:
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
        return f"{problem}; if it is running, {CERTIFICATES}" if self._security else problem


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
