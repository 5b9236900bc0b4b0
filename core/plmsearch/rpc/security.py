"""This module reads TLS certificates and bearer tokens.

Their files are read again as they are needed, so that they can be replaced without a restart.
"""

import hmac
import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from plmsearch.errors import AccessError, InputError, UnavailableError
from plmsearch.runtime.text import read_lines

log = logging.getLogger(__name__)

MIN_TOKEN_LENGTH = 16  # a shorter one could be guessed


@dataclass(frozen=True)
class Tls:
    """The PEM files of one end of a connection.

    Attributes
    ----------
    cert, key
        This end's certificate and its unencrypted key.
    ca
        The authority that must have signed the other end's certificate. With none, a client trusts
        the usual public authorities.
    """

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise InputError("give both --tls-cert and --tls-key")
        self._check_files()

    def for_client(self) -> grpc.ChannelCredentials:
        """Return the credentials for a channel, from the files as they are now."""
        return grpc.ssl_channel_credentials(_read_pem(self.ca), _read_pem(self.key), _read_pem(self.cert))

    def for_server(self, mutual: bool) -> grpc.ServerCredentials:
        """Return server credentials that follow the files. If `mutual`, a caller needs a certificate from `ca`."""

        def reload() -> grpc.ServerCertificateConfiguration | None:
            try:
                return self._server_configuration(mutual)
            except (InputError, OSError):  # the files are half replaced, so the last good pair stays in use
                return None

        initial = self._server_configuration(mutual)
        return grpc.dynamic_ssl_server_credentials(initial, reload, mutual)  # type: ignore[arg-type]

    def _server_configuration(self, mutual: bool) -> grpc.ServerCertificateConfiguration:
        assert self.key
        assert self.cert
        self._check_files()
        key_and_cert = self.key.read_bytes(), self.cert.read_bytes()
        return grpc.ssl_server_certificate_configuration([key_and_cert], _read_pem(self.ca) if mutual else None)

    def _check_files(self) -> None:
        """Raise InputError for a bad file. gRPC would only say that a port cannot be bound, or a host reached."""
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


def _read_pem(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None


class Tokens:
    """The tokens that a server accepts, which a file lists one to a line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        tokens = read_tokens(path)
        if not tokens or any(len(token) < MIN_TOKEN_LENGTH for token in tokens):
            raise InputError(f"{path}: each line needs a token of {MIN_TOKEN_LENGTH} characters or more")

    def check(self, authorization: str) -> None:
        """Raise AccessError unless a call's `authorization` metadata is "Bearer" and one of the tokens."""
        scheme, _, given = authorization.partition(" ")
        is_known = any(hmac.compare_digest(token.encode(), given.encode()) for token in self._current())
        if scheme.lower() != "bearer" or not is_known:
            raise AccessError("the token is missing or wrong; give --token-file, or set PLMSEARCH_TOKEN")

    def _current(self) -> list[str]:
        """Return the tokens that the file holds now. If it cannot be read, only the operator learns its path."""
        try:
            tokens = read_tokens(self._path)
        except (InputError, OSError) as error:
            log.error("refusing a call, as the tokens cannot be read: %s", error)
            raise UnavailableError("tokens cannot be checked now; the server's log has the cause") from None
        return [token for token in tokens if len(token) >= MIN_TOKEN_LENGTH]


def read_tokens(path: Path) -> list[str]:
    """Return the lines of a file, without those that are blank or start with "#"."""
    lines = (line.strip() for line in read_lines(path))
    return [line for line in lines if line and not line.startswith("#")]
