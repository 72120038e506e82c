"""A versioned .npz without pickle: a JSON header and arrays."""

import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import memory
from .accuracy import Floats

FORMAT = 1


@dataclass
class Archive:
    header: dict[str, Any]
    arrays: Mapping[str, Floats]

    def field(self, name: str, *kinds: type) -> Any:
        """From the header."""
        if name not in self.header or type(self.header[name]) not in kinds:
            raise ValueError(f"its header has no valid {name!r}")
        return self.header[name]

    def array(self, name: str, *shape: int | None, kinds: str = "f") -> Floats:
        """Of this shape, where None is any length."""
        if name not in self.arrays:
            raise ValueError(f"it has no array {name!r}")
        array = self.arrays[name]
        fits = all(n in (None, m) for n, m in zip(shape, array.shape, strict=False))
        if not fits or array.ndim != len(shape):
            wanted = str(shape).replace("None", "any")
            raise ValueError(f"{name!r} has shape {array.shape}, but the rest calls for {wanted}")
        if array.dtype.kind not in kinds:
            raise ValueError(f"{name!r} is {array.dtype}")
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)

    def finite(self, name: str, *shape: int | None, least: float = -np.inf) -> Floats:
        array = self.array(name, *shape)
        if not (good := np.isfinite(array) & (array >= least)).all():
            raise ValueError(f"{name!r} holds {array[~good][0]}")
        return array

    def write(self, path: str | os.PathLike[str]) -> None:
        header = json.dumps(self.header, allow_nan=False)
        with replacing(path) as file:
            np.savez(file, gpupca_format=FORMAT, header=header, **self.arrays)  # type: ignore[arg-type]

    @classmethod
    def read(cls, path: Path) -> "Archive":
        """Raises ValueError with the cause, for the caller to name the file."""
        with path.open("rb") as file:
            if not b"PK\3\4".startswith(file.read(4)):
                raise ValueError("it is not an .npz file")
            with _damage():
                arrays = np.lib.npyio.NpzFile(file)
            with arrays:
                _require_readable(arrays)
                with _damage():
                    found = {name: np.asarray(arrays[name]) for name in arrays}
                    header = dict(json.loads(found["header"].item()))
        return cls(header, found)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` in one step, once it is whole and on disk."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is a folder or a device. Pass the name of a file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        if draft.exists():
            draft.unlink()


def _require_readable(arrays: Any) -> None:
    if "gpupca_format" not in arrays:
        raise ValueError(f"it is not a gpupca model, but an archive of {arrays.files[:5]}")
    size = sum(member.file_size for member in arrays.zip.infolist())
    memory.require(size, memory.host_bytes(), "This model", "Open it on a larger machine.")
    with _damage():
        version = arrays["gpupca_format"].item()
    if type(version) is not int or version < 1:
        raise ValueError(f"its format is {version!r}, which no gpupca has written")
    if version > FORMAT:
        raise ValueError(
            f"it has format {version}, from a newer gpupca, and this one reads up to {FORMAT}. "
            "Upgrade gpupca"
        )


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error
    except Exception as error:  # NumPy, zlib and json each raise their own kinds.
        raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error
