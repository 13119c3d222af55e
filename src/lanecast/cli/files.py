"""Arrays from and to the files that `run` takes: `.npy`, images and WAV."""

import io
import os
import wave
from pathlib import Path
from typing import Any

import click
import numpy as np

Array = np.ndarray[Any, Any]
DEFAULT_SAMPLE_RATE = 48_000
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F")
_UNKNOWN_LENGTH = 0x7FFF_0000  # Programs that write a WAV file to a pipe give it about this length, or more.
_WAV_CAUSES = {
    "unknown format: 3": "its samples are floats; save it with integer samples, or as .npy",
    "unknown format: 65534": "it has the extensible WAV header, which Python reads from version 3.12 on",
}


class Files:
    """A WAV file is written at the sample rate of the last one read."""

    def __init__(self) -> None:
        self.sample_rate = DEFAULT_SAMPLE_RATE

    def read(self, path: str) -> Array:
        """Return a writable array in C order and native byte order, whatever the file's."""
        read = {".npy": _read_npy, ".wav": self._read_wav}.get(Path(path).suffix.lower(), _read_image)
        with open(path, "rb") as file:
            try:
                array = read(file)
            except (OSError, ValueError, EOFError, SyntaxError, wave.Error) as problem:
                raise click.ClickException(f"cannot read {path}: {str(problem) or 'it ends too soon'}") from None
        return np.require(array, array.dtype.newbyteorder("="), ["C", "W"])

    def encode(self, path: str, array: Array) -> bytes:
        suffix, file = Path(path).suffix.lower(), io.BytesIO()
        try:
            if suffix == ".npy":
                np.save(file, array)
            elif suffix == ".wav":
                self._write_wav(file, array)
            else:
                _write_image(file, suffix, array)
        except (OSError, ValueError) as problem:
            what = f"{array.dtype} of shape {array.shape}"
            raise click.ClickException(f"cannot save {what} as {path}: {problem}; .npy holds any array") from None
        return file.getvalue()

    def _read_wav(self, file: io.BufferedReader) -> Array:
        try:
            sound = wave.open(file)  # noqa: SIM115
        except wave.Error as problem:
            raise ValueError(_WAV_CAUSES.get(str(problem), str(problem))) from None
        channels, width, self.sample_rate, frames, *_ = sound.getparams()
        promised = frames * channels * width
        data = np.frombuffer(sound.readframes(min(frames, os.fstat(file.fileno()).st_size or frames)), np.uint8)
        if data.size < promised < _UNKNOWN_LENGTH:
            raise ValueError(f"it ends too soon, with {data.size:,} of its {promised:,} bytes of samples")
        if width == 3:  # It becomes the high bytes of an int32.
            data, width = np.pad(data.reshape(-1, 3), ((0, 0), (1, 0))).reshape(-1), 4
        samples = data.view("u1" if width == 1 else f"<i{width}")
        return samples if channels == 1 else samples.reshape(-1, channels)

    def _write_wav(self, file: io.BytesIO, array: Array) -> None:
        if array.dtype not in (np.uint8, np.int16, np.int32) or array.ndim not in (1, 2) or array[:1].size > 64:
            raise ValueError("a WAV file holds uint8, int16 or int32, with the shape (frames,) or (frames, channels)")
        with wave.open(file, "wb") as sound:
            sound.setparams((array.shape[1] if array.ndim == 2 else 1, array.itemsize, self.sample_rate, 0, "NONE", ""))
            sound.writeframes(array.tobytes())


def _read_npy(file: io.BufferedReader) -> Array:
    array: Array = np.lib.format.read_array(file)
    return array


def _read_image(file: io.BufferedReader) -> Array:
    """Return the picture as it is shown: upright, and with a palette's colours in place of its indices."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        raise ValueError("it is not an image, and its name does not end in .npy or .wav") from None
    except Image.DecompressionBombError as problem:
        raise ValueError(str(problem)) from None
    if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:  # MPO is a photo and its previews.
        raise ValueError(f"it holds {frames} pictures; save one of them, or all as .npy")
    if image.mode in ("RGB", "RGBA") and any(_is_deep(tile) for tile in image.tile):
        raise ValueError("it has 16-bit colour, of which only 8 bits could be read; save it as .npy")
    upright = ImageOps.exif_transpose(image)
    if upright.mode not in _PLAIN_MODES and not upright.mode.startswith("I;16"):
        upright = upright.convert("L" if upright.mode == "1" else "RGBA" if upright.has_transparency_data else "RGB")
    return np.array(upright, np.uint16 if (image.format, image.mode) == ("PPM", "I") else None)


def _is_deep(tile: Any) -> bool:
    """A PPM decoder's last argument is the largest value of a sample."""
    return tile.args[-1] > 255 if tile.codec_name.startswith("ppm") else ";16" in str(tile.args)


def _write_image(file: io.BytesIO, suffix: str, array: Array) -> None:
    from PIL import Image

    format = Image.registered_extensions().get(suffix)
    if format not in Image.SAVE:
        raise ValueError(f"'{suffix}' is not .npy, .wav or the ending of an image")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    is_colour = array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] in (2, 3, 4)
    deep: dict[str | None, list[type]] = {
        "PNG": [np.uint16],
        "PPM": [np.uint16],
        "TIFF": [np.uint16, np.int32, np.float32],
    }
    if not (is_colour or (array.ndim == 2 and array.dtype in (np.uint8, *deep.get(format, [])))) or not array.size:
        raise ValueError("an image is uint8 of shape (height, width) or (height, width, 2 to 4), or 16-bit grey")
    Image.fromarray(array).save(file, format)
