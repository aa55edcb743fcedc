"""Image files, and resizing."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import PathError
from capsules_np._files import reading

if TYPE_CHECKING:
    from PIL import Image

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".pgm",
    ".ppm",
    ".pbm",
}
MAX_PIXELS = 80_000_000
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Picture:
    values: Array  # as stored, (height, width, 1 or 3)
    white: float  # the value of full brightness
    alpha: Array | None  # bytes (height, width), if some of it is transparent

    def pixels(self) -> Array:
        """float32 in [0, 1], laid on white paper, or on black if it would not show on white."""
        x = self.values.clip(0) / np.float32(self.white)
        if self.alpha is None:
            return x
        opacity = self.alpha[:, :, None] / np.float32(255)
        on_white = x * opacity + (1 - opacity)
        return on_white if on_white.min() < 0.9 else x * opacity


def read_picture(path: Path) -> Picture:
    """The first frame, turned upright if its EXIF data says so."""
    from PIL import Image, ImageOps

    too_large = PathError(path, f"has over {MAX_PIXELS:,} pixels; shrink it")
    with reading(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about odd metadata, which we do not need
        if _is_heic(file.read(64)):
            raise PathError(
                path,
                "is a HEIC photograph, which cannot be read; export it as JPEG from a photo "
                "viewer, or run `heif-convert IN OUT.jpg` (on macOS, `sips -s format jpeg IN "
                "--out OUT.jpg`)",
            )
        try:
            with Image.open(file, formats=FORMATS) as image:
                if image.width * image.height <= MAX_PIXELS:
                    return _picture(ImageOps.exif_transpose(image) or image)
        except Image.DecompressionBombError:
            raise too_large from None
        except Exception as error:  # Pillow's decoders raise many kinds
            raise PathError(
                path,
                f"is not an image, or is truncated or damaged; "
                f"save it again as one of {', '.join(FORMATS)}",
            ) from error
    raise too_large


def _is_heic(head: bytes) -> bool:
    """By the brands at the start of the file, whatever it is called."""
    brands = {head[k : k + 4] for k in range(8, min(len(head), int.from_bytes(head[:4], "big")), 4)}
    return head[4:8] == b"ftyp" and bool(brands & {b"heic", b"heix", b"heim", b"heis", b"hevc"})


def _picture(image: "Image.Image") -> Picture:
    if image.mode[0] in "IF":  # 16-bit, 32-bit or floating point: convert() would clip these
        values = np.nan_to_num(np.asarray(image))[:, :, None]
        whites = (1, 255, 65535) if image.mode == "F" else (65535,)
        top = float(values.max())
        return Picture(values, next((white for white in whites if top <= white), top), None)
    rgba = np.asarray(image.convert("RGBA"))
    grey = (rgba[:, :, :2] == rgba[:, :, 1:3]).all()
    alpha = rgba[:, :, 3]
    return Picture(rgba[:, :, : 1 if grey else 3], 255, alpha if alpha.min() < 255 else None)


def resized(x: Array, height: int, width: int) -> Array:
    """An image (h, w) or (h, w, c) at another size. Shrinking averages, so thin lines stay."""
    from PIL import Image

    if x.ndim == 3:
        return np.dstack([resized(x[:, :, c], height, width) for c in range(x.shape[2])])
    image = Image.fromarray(np.ascontiguousarray(x, np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def shrunk(x: Array, side: int) -> Array:
    """The image as float32, with no side longer than this."""
    factor = min(1, side / max(x.shape[:2]))
    return resized(x, *(max(1, round(length * factor)) for length in x.shape[:2]))


def conform(x: Array, shape: tuple[int, ...]) -> Array:
    """Pixels (h, w, 1 or 3) in the shape (height, width, channels). An extra channel is opaque."""
    height, width, channels = shape
    if channels < 3 and x.shape[2] == 3:
        x = (x @ LUMA)[:, :, None]
    planes = [resized(x[:, :, c], height, width) for c in range(x.shape[2])]
    planes *= 3 // len(planes) if channels >= 3 else 1
    return np.dstack(planes + [np.ones((height, width), np.float32)] * (channels - len(planes)))
