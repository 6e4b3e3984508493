"""All of a child's stderr, kept on disk so that it can be searched for a secret that is learnt later."""

from typing import IO

from anyio.lowlevel import checkpoint

SPOOL_LIMIT = 1024**3
_READ_BYTES = 1024**2


class Spool:
    def __init__(self, file: IO[bytes], limit: int = SPOOL_LIMIT) -> None:
        #: False once something was dropped, past the limit or on a full disk.
        self.complete = True
        self._file = file
        self._limit = limit
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self.complete &= self._size + len(chunk) <= self._limit
        if self.complete:
            try:
                self._file.seek(self._size)
                self._size += self._file.write(chunk)
            except OSError:
                self.complete = False

    async def contains(self, wanted: bytes) -> bool:
        for start in range(0, self._size, _READ_BYTES):
            self._file.seek(start)
            if wanted in self._file.read(_READ_BYTES + len(wanted)):
                return True
            await checkpoint()
        return False
