"""Sound files, through libsndfile. A sample keeps the type that the file stores it in."""

import io
from typing import Any, BinaryIO, Literal

import numpy as np
import soundfile

Array = np.ndarray[Any, Any]
Order = Literal["little", "big"]
_SAMPLE_CHUNKS = {"WAV": b"data", "WAVEX": b"data", "RF64": b"data", "AIFF": b"SSND"}
_SUBTYPES = {
    "uint8": "PCM_U8",
    "int8": "PCM_S8",
    "int16": "PCM_16",
    "int32": "PCM_32",
    "float32": "FLOAT",
    "float64": "DOUBLE",
}
# The subtypes that are left out, such as mu-law and ADPCM, are codes for 16-bit samples.
_DTYPES = {subtype: dtype for dtype, subtype in _SUBTYPES.items()} | {"PCM_24": "int32"}
_DTYPES |= dict.fromkeys(("MPEG_LAYER_II", "MPEG_LAYER_III", "VORBIS", "OPUS"), "float32")
_MOST_CHANNELS = 64  # A wider array is more likely to be (channels, frames).
_UNKNOWN_LENGTH = 0x7F00_0000  # Programs that write sound to a pipe give it about this length, or more.


def read_sound(file: BinaryIO) -> tuple[Array, int]:
    """Return the samples, as (frames,) or (frames, channels), and their rate."""
    with _open(file.read()) as sound:
        dtype = _DTYPES.get(sound.subtype, "int16")
        if dtype not in ("uint8", "int8"):
            return sound.read(sound.frames, dtype), sound.samplerate
        # libsndfile has no 8-bit type. It gives these samples as the signed high bytes of an int16.
        signed = sound.read(sound.frames, "int16") >> 8
        return (signed + _silence(dtype)).astype(dtype), sound.samplerate


def write_sound(file: BinaryIO, format: str, samples: Array, rate: int) -> None:
    subtypes = {dtype: subtype for dtype, subtype in _SUBTYPES.items() if soundfile.check_format(format, subtype)}
    subtypes.setdefault("int32", "PCM_24")
    dtype = samples.dtype.name
    if dtype not in subtypes or samples.ndim not in (1, 2) or samples[:1].size > _MOST_CHANNELS:
        raise ValueError(f"{format} holds {', '.join(subtypes)}, with the shape (frames,) or (frames, channels)")
    if samples.itemsize == 1:
        samples = (samples.astype(np.int16) - _silence(dtype)) << 8
    soundfile.write(file, samples, rate, subtypes[dtype], format=format)


def _silence(dtype: str) -> int:
    return 128 if dtype == "uint8" else 0


class _Contents(io.BytesIO):
    """A damaged header can make libsndfile seek before the start. An error in its callback would print a traceback."""

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self.tell() if offset < 0 and whence == io.SEEK_SET else super().seek(offset, whence)


def _open(data: bytes) -> soundfile.SoundFile:
    """libsndfile passes over a wrong length or frame size in a header without a word, so those two are checked here."""
    sound = soundfile.SoundFile(file := _Contents(data))
    if sound.format not in _SAMPLE_CHUNKS:
        return sound
    order: Order = "big" if data.startswith((b"RIFX", b"FORM")) else "little"
    start = data.rindex(_SAMPLE_CHUNKS[sound.format], 0, file.tell()) + 8
    length = int.from_bytes(data[28:36] if sound.format == "RF64" else data[start - 4 : start], order)
    if len(data) - start < length and (length < _UNKNOWN_LENGTH or sound.format == "RF64"):
        raise ValueError(f"it ends too soon, with {len(data) - start:,} of its {length:,} bytes of samples")
    if sound.format == "AIFF":
        return sound
    is_padded = _has_24_bits_in_4_bytes(sound, data, order)
    if is_padded or (length == 0 and _are_samples(data[start:], order)):
        samples, subtype = io.BytesIO(data[start:][: length or None]), "PCM_32" if is_padded else sound.subtype
        return soundfile.SoundFile(samples, "r", sound.samplerate, sound.channels, subtype, order.upper(), "RAW")
    return sound


def _are_samples(rest: bytes, order: Order) -> bool:
    """A recorder that is interrupted leaves the length at 0. Only tags may follow a sound that is truly empty."""
    is_chunk = rest[:4].rstrip().isalnum() and int.from_bytes(rest[4:8], order) <= len(rest) - 8
    return bool(rest) and not is_chunk


def _has_24_bits_in_4_bytes(sound: soundfile.SoundFile, data: bytes, order: Order) -> bool:
    """`arecord -f S24_LE` writes such files. libsndfile would guess their layout from the first samples."""
    fields = data.index(b"fmt ") + 20
    frame_bytes, bits = (int.from_bytes(data[at : at + 2], order) for at in (fields, fields + 2))
    if sound.subtype not in (*_SUBTYPES.values(), "PCM_24") or frame_bytes <= sound.channels * -(-bits // 8):
        return False
    if not 16 < bits <= 24 or frame_bytes != 4 * sound.channels:
        raise ValueError(f"its header gives {frame_bytes} bytes to a frame of {sound.channels * bits} bits")
    return True
