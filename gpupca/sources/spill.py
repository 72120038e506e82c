"""Keep what was dear to parse: in memory at first, and then in a temporary file."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable
from typing import IO

HELD_BYTES = 2**27
_ALIGNMENT = 64


class Spill:
    """The file has no name, and goes when the last thing in it does."""

    def __init__(self) -> None:
        self.held = 0
        self.file: IO[bytes] | None = None

    def keep[T](self, value: T) -> Callable[[], T]:
        """What gives the value back. Arrays in the file are mapped only while they are in use."""
        buffers: list[pickle.PickleBuffer] = []
        parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append))]
        parts += [buffer.raw() for buffer in buffers]
        if self.held + (size := sum(map(len, parts))) <= HELD_BYTES:
            self.held += size
            return lambda: value
        start, places = self._write(parts)

        def fetch() -> T:
            assert self.file is not None
            mapped = mmap.mmap(
                self.file.fileno(), places[-1].stop, access=mmap.ACCESS_READ, offset=start
            )
            first, *others = (memoryview(mapped)[place] for place in places)
            return pickle.loads(first, buffers=others)

        return fetch

    def _write(self, parts: list[memoryview]) -> tuple[int, list[slice]]:
        try:
            if self.file is None:
                self.file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            start, places = self._pad(mmap.ALLOCATIONGRANULARITY), []
            for part in parts:
                at = self._pad(_ALIGNMENT) - start
                places.append(slice(at, at + self.file.write(part)))
            self.file.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"Parsed rows could not be kept in {tempfile.gettempdir()} ({error.strerror}). "
                "They take 8 bytes a number; set TMPDIR to a folder with room.",
            ) from None
        return start, places

    def _pad(self, unit: int) -> int:
        assert self.file is not None
        self.file.write(bytes(-self.file.tell() % unit))
        return self.file.tell()
