"""One endpoint and its key. Importing this module loads the HTTP client."""

import os
import ssl
import urllib.request
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from . import quirks, wire
from .config import Target
from .quirks import Fault

_CONNECT_SECONDS, _KEEP_ALIVE_SECONDS = 20, 4
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Connection:
    def __init__(self, target: Target) -> None:
        url = urlsplit(target.url)
        self._url = url._replace(path=f"{url.path}/chat/completions").geturl()
        self._headers = _headers(target)
        # Not aiohttp's `trust_env`, which would also send the passwords in .netrc.
        proxies = {} if urllib.request.proxy_bypass(url.netloc) else urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        self._proxy = proxy and (proxy if "://" in proxy else f"http://{proxy}")
        self._certificates = _certificates() if url.scheme == "https" else True
        self._session: aiohttp.ClientSession | None = None

    async def send(self, body: dict[str, Any]) -> wire.Completion | wire.Failure:
        self._session = self._session or aiohttp.ClientSession(
            # `Limit` decides how many requests are open, and how long each may take.
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=self._certificates
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )
        try:  # headers go with the request, since aiohttp would send a session's to the proxy too
            async with self._session.post(
                self._url, json=body, headers=self._headers, proxy=self._proxy, allow_redirects=False
            ) as reply:
                return wire.read(reply.status, reply.headers, (await reply.read()).decode(errors="replace"))
        except aiohttp.ClientConnectorError as error:
            return wire.Failure(Fault.NO_SERVER, str(error.os_error))
        except aiohttp.ConnectionTimeoutError:
            return wire.Failure(Fault.NO_SERVER, f"no connection in {_CONNECT_SECONDS} s")
        except aiohttp.ClientError as error:
            return wire.Failure(Fault.PASSING, f"the connection broke ({type(error).__name__})")

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _headers(target: Target) -> dict[str, str]:
    headers = {"Accept": "application/json", "User-Agent": "delm-rlm"}
    # The variables of OpenAI's own client are meant for one endpoint only.
    if target.url == (os.environ.get("OPENAI_BASE_URL") or quirks.OPENAI_URL).rstrip("/"):
        headers |= {
            name: value for name, variable in _OPENAI_HEADERS.items() if (value := os.getenv(variable))
        }
        custom = (line.partition(":") for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n"))
        headers |= {
            n.strip(): value.strip() for n, colon, value in custom if colon and n.lower() != "authorization"
        }
    return headers | ({"Authorization": f"Bearer {target.key.get_secret_value()}"} if target.key else {})


def _certificates() -> ssl.SSLContext:
    """The system's own, wherever it keeps them, or those that SSL_CERT_FILE names."""
    import httpcore2

    return httpcore2.default_ssl_context()
