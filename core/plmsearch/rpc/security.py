"""TLS and bearer tokens. All come from files, which are read again so that they can be replaced without a restart."""

import hmac
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from plmsearch.errors import AccessError, InputError
from plmsearch.runtime.files import read_lines

SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Tls:
    """PEM files. With no `ca`, a client trusts the usual public authorities."""

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise InputError("give both --tls-cert and --tls-key")
        self._check()

    def for_client(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(*self._read())

    def for_server(self, mutual: bool) -> grpc.ServerCredentials:
        """If `mutual`, a caller needs a certificate from `ca`."""

        def current() -> grpc.ServerCertificateConfiguration:
            self._check()
            ca, key, cert = self._read()
            assert key
            assert cert
            return grpc.ssl_server_certificate_configuration([(key, cert)], ca if mutual else None)

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            with suppress(InputError, OSError):  # half replaced: the last pair stays in use
                return current()
            return None

        return grpc.dynamic_ssl_server_credentials(current(), renewed, mutual)  # type: ignore[arg-type]

    def _read(self) -> list[bytes | None]:
        return [path.read_bytes() if path else None for path in (self.ca, self.key, self.cert)]

    def _check(self) -> None:
        """gRPC would only say that a port cannot be bound, or a host reached."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca:
                context.load_verify_locations(self.ca)
        except OSError:
            raise InputError(f"{self.ca}: is not a certificate in PEM") from None
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError:
            raise InputError(
                f"{self.cert} and {self.key}: are not a certificate and its unencrypted key, in PEM"
            ) from None


class Tokens:
    """A file with a token on each line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if min(map(len, read_tokens(path)), default=0) < SHORTEST_TOKEN:
            raise InputError(f"{path}: each line needs a token of {SHORTEST_TOKEN} characters or more")

    def check(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        known = (each for each in read_tokens(self._path) if len(each) >= SHORTEST_TOKEN)
        if scheme.lower() != "bearer" or not any(hmac.compare_digest(each.encode(), token.encode()) for each in known):
            raise AccessError("the token is missing or wrong; give --token-file, or set PLMSEARCH_TOKEN")


def read_tokens(path: Path) -> list[str]:
    return [line for line in map(str.strip, read_lines(path)) if line and not line.startswith("#")]
