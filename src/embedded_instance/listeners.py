"""The gateway's loopback ports. The HTTP stack behind them loads with the first connection."""

from __future__ import annotations

import asyncio
import errno
import ipaddress
import os
import socket
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from embedded_instance.errors import Refusal, log

if TYPE_CHECKING:
    from embedded_instance.entrances import Site
    from embedded_instance.instance import Instance

PORTS = range(20000, 32768)
_DRAWS = 64


class Listener:
    """One port. `site_for` says what is served to a Host header, if anything."""

    def __init__(self, instance: Instance, listening: socket.socket) -> None:
        self.instance = instance
        self.port: int = listening.getsockname()[1]
        self.site_for: Callable[[str], Site | None] = lambda host: None
        self._closed = asyncio.Event()
        instance.spawn(self._serve, listening)

    @property
    def local(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def close(self) -> None:
        self.site_for = lambda host: None
        self._closed.set()

    async def _serve(self, listening: socket.socket) -> None:
        server = await asyncio.get_running_loop().create_server(self._protocol, sock=listening)
        await self._closed.wait()
        server.close()

    def _protocol(self) -> asyncio.Protocol:
        try:
            return self.instance.gateway.protocol_for(self)
        except Exception:
            # asyncio would drop the connection without a word.
            log("error", message=traceback.format_exc())
            raise


class Listeners:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._kept = instance.ledger.table("listener")

    def open(self, name: tuple[str, ...] | None = None, address: str = "127.0.0.1") -> Listener:
        """A listener with a name gets the port that it had before, if that is free."""
        kept = self.kept_port(name) if name else None
        for draw in range(_DRAWS):
            port = kept if kept and not draw else PORTS[int.from_bytes(os.urandom(4)) % len(PORTS)]
            try:
                listening = listen(address, port, recently_used=port == kept)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise bind_failed(f"{address} cannot be bound: {error.strerror}") from None
            if name and port != kept:
                self._kept.put(name, {"name": name, "port": port})
            return Listener(self._instance, listening)
        raise bind_failed(f"no port from {PORTS[0]} to {PORTS[-1]} seems to be free")

    def kept_port(self, name: tuple[str, ...]) -> int | None:
        kept = self._kept.get(name)
        return kept["port"] if kept else None

    def kept_names(self, kind: str) -> list[list[str]]:
        """The rest of each name that begins with `kind`."""
        return [kept["name"][1:] for kept in self._kept.all() if kept["name"][0] == kind]


def listen(address: str, port: int, *, recently_used: bool = True) -> socket.socket:
    """Closed connections linger on a port. A new draw avoids those: another instance may be restarting."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as listening:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, recently_used)
        listening.bind((address, port))
        # Connections inherit both. Without the second, a small write can wait 40 ms for an acknowledgement.
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        listening.listen()
        return listening.dup()


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def bind_failed(reason: str) -> Refusal:
    return Refusal("MOSTRA_ENV_BIND_FAILED", f"The gateway cannot listen: {reason}.")
