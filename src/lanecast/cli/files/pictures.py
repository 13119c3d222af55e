"""Pictures, as (height, width) or (height, width, channels), with the samples that the file stores.

Pillow identifies a file and reads the ordinary 8-bit kinds. It would scale or cut deeper samples, so those go to
libraries that leave them alone: tifffile, netpbmfile and imagecodecs.
"""

import io
import logging
import re
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

Array = np.ndarray[Any, Any]
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F")
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF")
_UNREADABLE_FORMATS = ("PDF", "EPS", "PALM")
_MOST_PIXELS = 178_956_970  # Pillow's own limit, which guards against small files that expand without bound.
_PCX_PALETTE_BYTES, _PCX_PALETTE_MARK = 769, 12
_PCX_GREY, _PCX_GREY_FROM_PIXELS = 2, 60  # A grey picture says so this far before its pixels, and needs no palette.

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of colour profiles, which are not used.


def read_picture(file: BinaryIO) -> Array:
    """Return the picture upright, with a palette's colours in place of its indices."""
    if file.read(4) in _TIFF_SIGNATURES:
        return _read_tiff(file)
    image = _identify(file)
    if image.format != "MPO":  # That is a photo and its previews.
        _require_one_picture(getattr(image, "n_frames", 1))
    if image.format == "PPM" and image.mode in ("L", "I", "RGB"):
        return _read_netpbm(image, file)
    _require_the_end(image, file)
    samples = _exact_samples(image, file)
    return _shown(image) if samples is None else _upright(samples, _orientation(image))


def _identify(file: BinaryIO) -> ImageFile.ImageFile:
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        raise ValueError("it is not an image, and its name is not that of a NumPy file or a sound") from None


def _require_one_picture(count: int) -> None:
    if count != 1:
        raise ValueError(f"it holds {count} pictures; save one of them, or all as .npy")


def _require_the_end(image: ImageFile.ImageFile, file: BinaryIO) -> None:
    """Pillow notices missing pixels, but not the loss of what follows them: a palette, or a PNG's orientation."""
    has_late_palette = image.format in ("PCX", "DCX") and image.tile[0].args[0] in ("L", "P")  # type: ignore[index]
    if image.format == "PNG":
        Image.open(io.BytesIO(_contents(file))).verify()
    elif has_late_palette:
        data = _contents(file)
        pixels, palette = data[:-_PCX_PALETTE_BYTES], data[-_PCX_PALETTE_BYTES:]
        if palette[0] == _PCX_PALETTE_MARK:
            Image.open(io.BytesIO(pixels)).load()  # In a cut file, a pixel may look like the mark.
        elif data[image.tile[0].offset - _PCX_GREY_FROM_PIXELS] != _PCX_GREY:
            raise ValueError("its palette is missing, so it may end too soon")


def _contents(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


def _shown(image: Image.Image) -> Array:
    """Return the picture as Pillow shows it. Fewer than 8 bits are stretched to 8, and other colours become RGB."""
    image.load()
    orientation = _orientation(image)
    if image.mode in ("1", "L"):
        image = image.convert("LA" if image.has_transparency_data else "L")
    elif image.mode == "RGB" or not (image.mode in _PLAIN_MODES or image.mode.startswith("I;16")):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return _upright(np.array(image), orientation)


def _orientation(image: Image.Image) -> int:
    orientation: int = image.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation


def _upright(samples: Array, orientation: int) -> Array:
    """`orientation` is the tag of EXIF and TIFF that says at which corner the rows start, and which way they run."""
    samples = samples.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else samples
    return samples[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _exact_samples(image: ImageFile.ImageFile, file: BinaryIO) -> Array | None:
    """Return the samples of a picture that Pillow would change, or None for any other picture."""
    has_16_bits = any(";16B" in str(tile.args) or tile.codec_name == "SGI16" for tile in image.tile)
    if image.format == "PNG" and (has_16_bits or (image.mode != "P" and image.has_transparency_data)):
        import imagecodecs

        return imagecodecs.png_decode(_contents(file))
    if image.format in ("JPEG2000", "AVIF"):  # Pillow does not tell how many bits these have.
        import imagecodecs

        decode = imagecodecs.avif_decode if image.format == "AVIF" else imagecodecs.jpeg2k_decode
        samples = decode(_contents(file))
        return None if samples.dtype == np.uint8 else samples
    if (image.format == "SGI" and has_16_bits) or (image.format == "FITS" and image.mode != "L"):
        raise ValueError(f"only 8-bit {image.format} files can be read exactly; save it as TIFF or .npy")
    return None


def _read_netpbm(image: ImageFile.ImageFile, file: BinaryIO) -> Array:
    import netpbmfile

    data, start = _contents(file), image.tile[0].offset
    header = re.sub(rb"#[^\r\n]*", b"", data[:start])  # netpbmfile allows comments in fewer places than the format.
    with netpbmfile.NetpbmFile(io.BytesIO(header + data[start:])) as picture:
        _require_one_picture(picture.frames)
        promised, present = int(np.prod(picture.shape)) * picture.dtype.itemsize, len(data) - start
        if picture.magicnumber in ("P5", "P6") and present < promised:
            raise ValueError(f"it ends too soon, with {present:,} of its {promised:,} bytes of samples")
        if data[start - 1 : start + 1] == b"\r\n" and present > promised:  # The header has the line ends of Windows.
            picture.dataoffset += 1
        samples = picture.asarray()
        _require_one_picture(samples.size // int(np.prod(picture.shape)))
        return samples


def _read_tiff(file: BinaryIO) -> Array:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="picture", is_ome=False) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        # A reduced page is a preview: of another page, or in a camera's raw file, of a picture below it.
        pages = [page for page in pages if not page.is_reduced] or [page for page in pages if not page.subifds]
        _require_one_picture(len(pages))
        page, kinds = pages[0], tifffile.PHOTOMETRIC
        _require_one_picture(max(page.imagedepth, tiff.series[0].size // page.size))  # A stack may have one page.
        if page.imagelength * page.imagewidth > _MOST_PIXELS:
            raise ValueError(f"it has more than {_MOST_PIXELS:,} pixels; save it as .npy")
        is_coded = page.photometric in (kinds.PALETTE, kinds.SEPARATED, kinds.YCBCR, kinds.CIELAB)
        if page.dtype in (np.bool, np.uint8):
            if is_coded or page.photometric == kinds.MINISWHITE or page.bitspersample in (1, 2, 4):
                image = _identify(file)
                image.seek(page.index)
                return _shown(image)
        elif is_coded:
            raise ValueError(f"its {page.dtype} samples are neither grey nor RGB; save it as one of those")
        samples = page.asarray()
        samples = np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else samples
        return _upright(samples, page.tags.valueof("Orientation", 1))


def write_picture(file: BinaryIO, ending: str, samples: Array) -> None:
    """The caller reads the file back, so this need not know all that each format loses."""
    format = Image.registered_extensions().get(ending)
    if format not in Image.SAVE:
        raise ValueError(f"'{ending}' is not the ending of a sound or a picture that can be written")
    if format in _LOSSY_FORMATS + _UNREADABLE_FORMATS:
        raise ValueError(f"{format} would not give the same samples back, as PNG and TIFF do")
    if samples.ndim not in (2, 3) or not samples.size:
        raise ValueError("a picture has the shape (height, width) or (height, width, channels), and is not empty")
    channels = samples[0, 0].size
    if format == "TIFF":
        return _write_tiff(file, samples, channels)
    dtypes = ["uint8", "uint16"] if format in ("PNG", "PPM") else ["uint8"]
    if samples.dtype.name not in dtypes or channels > 4:
        raise ValueError(f"{format} holds {' or '.join(dtypes)} in at most 4 channels, where TIFF holds any numbers")
    if format == "PPM":
        import netpbmfile

        if channels not in (1, 3):
            raise ValueError("PGM and PPM have no transparency, as PNG has")
        netpbmfile.imwrite(
            file, samples, magicnumber="P5" if channels == 1 else "P6", maxval=np.iinfo(samples.dtype).max
        )
    elif samples.dtype == np.uint16:
        import imagecodecs

        file.write(imagecodecs.png_encode(np.ascontiguousarray(samples)))
    else:
        image = Image.fromarray(samples)
        exactly: dict[str, dict[str, Any]] = {
            "WEBP": {"lossless": True, "exact": True},
            "GIF": {"optimize": False},  # Else a grey picture gets a palette, and comes back as RGB.
            "ICO": {"sizes": [(min(image.width, 256), min(image.height, 256))]},
        }
        image.save(file, format, **exactly.get(format, {}))


def _write_tiff(file: BinaryIO, samples: Array, channels: int) -> None:
    import tifffile

    if samples.dtype.kind not in "iufc":
        raise ValueError("TIFF holds integers and floats")
    tifffile.imwrite(
        file,
        samples,
        photometric="rgb" if channels in (3, 4) else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
        metadata=None,
    )
