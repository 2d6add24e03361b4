"""Downloading the playlists and segments of HLS over HTTPS, for FFmpeg.

FFmpeg's HLS demuxer does not pass `ca_file` on to its connections, so on most Linux systems they trust no
certificate at all.
"""

import errno
import io
import ssl
from http.client import HTTPException
from urllib import request
from urllib.parse import unquote, urlsplit

_MAX_SEGMENT_BYTES = 1 << 30


class PlaylistFetcher:
    """Fetches `url` and the files that it lists. A login in `url` is sent to that host only."""

    def __init__(self, url: str, context: ssl.SSLContext, timeout: float) -> None:
        parts, passwords = urlsplit(url), request.HTTPPasswordMgrWithDefaultRealm()
        host = parts.netloc.rpartition("@")[2]
        if parts.username:
            passwords.add_password(
                None, f"https://{host}", unquote(parts.username), unquote(parts.password or "")
            )
        self._url, self._timeout = parts._replace(netloc=host).geturl(), timeout
        self._opener = request.build_opener(
            request.HTTPSHandler(context=context),
            request.HTTPBasicAuthHandler(passwords),
            request.HTTPCookieProcessor(),
        )

    def resolve_url(self) -> str:
        """Return the playlist's URL after redirects, which is the base of its relative URLs."""
        return self._download(self._url, {})[0]

    def open(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        """Download `url`, as PyAV's `io_open` callback. `options` may hold a byte range. Raises OSError."""
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        return io.BytesIO(self._download(url, headers)[1])

    def _download(self, url: str, headers: dict[str, str]) -> tuple[str, bytes]:
        if not url.lower().startswith(("http://", "https://")):
            raise OSError(errno.EPROTONOSUPPORT, "its segments are encrypted, or not served over HTTP")
        try:
            with self._opener.open(request.Request(url, headers=headers), timeout=self._timeout) as response:
                return response.url, response.read(_MAX_SEGMENT_BYTES)
        except request.HTTPError as error:
            error.close()
            raise OSError(errno.EPROTO, f"the server returned status {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:  # Their messages may contain the URL.
            reason = getattr(error, "reason", error)
            raise OSError(errno.EIO, getattr(reason, "strerror", None) or type(reason).__name__) from None
