"""Arrays from and to the files that `run` takes: NumPy's own, sound and pictures.

The libraries for sound and pictures are slow to import, so each is imported only when a file needs it.
"""

import io
from pathlib import Path
from typing import Any, BinaryIO

import click
import numpy as np

Array = np.ndarray[Any, Any]
DEFAULT_SAMPLE_RATE = 48_000
SOUND_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}


class Files:
    """Sound is written at the sample rate of the last sound that was read."""

    def __init__(self) -> None:
        self.sample_rate = DEFAULT_SAMPLE_RATE

    def read(self, path: str, member: str | None = None) -> Array:
        """Return a writable array in C order and native byte order. `member` names one of the arrays of a `.npz`."""
        with open(path, "rb") as file:
            try:
                array = self._decode(file if file.seekable() else io.BytesIO(file.read()), _ending(path), member)
            except Exception as problem:  # A damaged file can make a decoder raise an error of any class.
                raise click.ClickException(f"cannot read {path}: {_cause(problem)}") from None
        return _native(array)

    def check_format(self, path: str, array: Array) -> None:
        """Refuse a path whose format cannot hold arrays of this type and shape."""
        if _ending(path) != ".npy":
            self.encode(path, np.zeros(array.shape, array.dtype))

    def encode(self, path: str, array: Array) -> bytes:
        """Return the bytes of a file from which the same array can be read."""
        file = io.BytesIO()
        try:
            self._encode(file, _ending(path), array)
        except Exception as problem:
            what, remedy = f"{array.dtype} of shape {array.shape}", ".npy holds any array"
            raise click.ClickException(f"cannot save {what} as {path}: {_cause(problem)}; {remedy}") from None
        return file.getvalue()

    def _decode(self, file: BinaryIO, ending: str, member: str | None = None) -> Array:
        if not file.read(1):
            raise ValueError("it is empty")
        file.seek(0)
        if ending == ".npy":
            return np.lib.format.read_array(file)
        if ending == ".npz":
            return _read_archive(file, member)
        if ending in SOUND_FORMATS:
            from .sound import read_sound

            samples, self.sample_rate = read_sound(file)
            return samples
        from .pictures import read_picture

        return read_picture(file)

    def _encode(self, file: io.BytesIO, ending: str, array: Array) -> None:
        if ending == ".npy":
            return np.save(file, array)
        if ending in SOUND_FORMATS:
            from .sound import write_sound

            array = array[:, 0] if array.shape[1:] == (1,) else array
            write_sound(file, SOUND_FORMATS[ending], array, self.sample_rate)
        else:
            from .pictures import write_picture

            array = array[..., 0] if array.shape[2:] == (1,) else array
            write_picture(file, ending, array)
        # Encoders drop channels, scale and round without a word. Reading the file back catches all of that.
        file.seek(0)
        saved = _native(self._decode(file, ending))
        if (saved.dtype, saved.shape) != (array.dtype, array.shape):
            raise ValueError(f"the format would turn it into {saved.dtype} of shape {saved.shape}")
        if saved.tobytes() != array.tobytes():
            raise ValueError("the format would change some of its values")


def _ending(path: str) -> str:
    return Path(path).suffix.lower()


def _native(array: Array) -> Array:
    return np.require(array, array.dtype.newbyteorder("="), ["C", "W"])


def _cause(problem: Exception) -> str:
    """libsndfile's errors keep the cause apart from a prefix that says nothing."""
    return str(getattr(problem, "error_string", problem)).rstrip(".") or "it is damaged, or ends too soon"


def _read_archive(file: BinaryIO, member: str | None) -> Array:
    with np.lib.npyio.NpzFile(file) as archive:
        chosen = [name for name in archive.files if member in (None, name)]
        if len(chosen) != 1:
            raise ValueError(f"it holds {', '.join(archive.files) or 'nothing'}; choose one array, as in FILE.npz:NAME")
        array = archive[chosen[0]]
    if not isinstance(array, np.ndarray):
        raise ValueError("what it holds is not a NumPy array")
    return array
