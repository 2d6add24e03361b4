"""Opening a URL with FFmpeg: timeouts, trusted certificates, and the cause of a failure."""

import errno
import os
import re
import socket
import ssl
import sys
import warnings
from pathlib import Path
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from bingped.frames.playlist_fetcher import PlaylistFetcher

TIMEOUT_S = 10.0
# A playlist is silent for the duration of a whole segment.
SEGMENT_TIMEOUT_S = 60.0
SEGMENTED_FORMATS = ("hls", "dash")
_TLS_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
_HTTPS_PLAYLIST = re.compile(r"https://[^?#]*\.m3u8?([?#]|$)", re.IGNORECASE)
_GNUTLS_CA_FILE = "/etc/pki/tls/cert.pem"
# The CA bundles of Debian, Red Hat, SUSE, and Alpine or macOS.
_CA_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    _GNUTLS_CA_FILE,
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


# FFmpeg needs this option only if the server uses TLS or redirects to it.
warnings.filterwarnings("ignore", r"The demuxer did not use these options: \{'ca_file'")


def open_url(url: str) -> InputContainer:
    """Connect to `url`. Raises av.FFmpegError or OSError, of which only `strerror` is free of the URL."""
    scheme, _, rest = url.partition(":")
    scheme, io_open = scheme.lower(), None
    url = f"{scheme}:{rest}"
    options = {"fpsprobesize": "0"}  # Probing the frame rate would delay the first frames.
    if scheme.startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"  # UDP loses packets on a busy network.
    if _needs_playlist_fetcher(url):
        fetcher = PlaylistFetcher(url, _create_tls_context(), TIMEOUT_S)
        url, io_open = fetcher.resolve_url(), fetcher.open
        options |= {"http_persistent": "0", "http_multiple": "0"}  # These need FFmpeg's own connections.
    elif ca_file := find_ca_file():
        options["ca_file"] = ca_file

    def connect(read_timeout: float) -> InputContainer:
        return av.open(
            url, "r", container_options=options, timeout=(TIMEOUT_S, read_timeout), io_open=io_open
        )

    container = connect(TIMEOUT_S)
    if container.format.name not in SEGMENTED_FORMATS or container.duration:
        return container
    container.close()  # The timeout of an open container cannot be changed.
    return connect(SEGMENT_TIMEOUT_S)


def find_ca_file() -> str | None:
    """Return the path of the system's trusted certificates, or that in `SSL_CERT_FILE`.

    The GnuTLS in PyAV's wheels looks only for Red Hat's file.
    """
    candidates = ssl.get_default_verify_paths().cafile, *_CA_FILES
    return next((path for path in candidates if path and Path(path).is_file()), None)


def describe_failure(url: str, error: av.FFmpegError | OSError) -> str:
    """Return the cause of `error` in opening `url`, without the URL."""
    if isinstance(error, av.ExitError):
        return f"silent for {TIMEOUT_S:g} s"
    # FFmpeg reports every TLS failure as EIO.
    certificate_error = _find_certificate_error(url) if error.errno == errno.EIO else None
    if certificate_error:
        return f"its TLS certificate is not trusted: {certificate_error}; SSL_CERT_FILE names the trusted CAs"
    return str(error.strerror)


def _needs_playlist_fetcher(url: str) -> bool:
    lacks_default_cas = sys.platform == "linux" and not Path(_GNUTLS_CA_FILE).exists()
    return bool(_HTTPS_PLAYLIST.match(url)) and (lacks_default_cas or "SSL_CERT_FILE" in os.environ)


def _create_tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=find_ca_file())
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # GnuTLS does not apply these rules.
    return context


def _find_certificate_error(url: str) -> str | None:
    """Repeat the TLS handshake with the host of `url`. No request is sent."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _TLS_PORTS and parts.hostname:
            address = parts.hostname, parts.port or _TLS_PORTS[parts.scheme]
            with socket.create_connection(address, TIMEOUT_S) as connection:
                _create_tls_context().wrap_socket(connection, server_hostname=parts.hostname).close()
    except ssl.SSLCertVerificationError as error:
        # OpenSSL's message for a mismatch quotes the host, which may be part of a malformed login.
        return error.verify_message.partition(",")[0]
    except OSError, ValueError:
        pass
    return None
