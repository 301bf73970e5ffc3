"""Image files, read and written with their bit depth, axes and pixel size."""

import math
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError

from illposed.core.errors import UserError, listing
from illposed.core.io.files import IMAGE_SUFFIXES, image_files, name_passed_over, replacing
from illposed.core.io.limits import ARRAY_BYTES, check_claim, check_size
from illposed.core.io.tiffs import options_of, write_tiff

TIFF_SUFFIXES, JPEG_SUFFIXES = {".tif", ".tiff"}, {".jpg", ".jpeg", ".jfif"}
MOST_CHANNELS = 8
ORIENTATION = 274  # the number of the EXIF and TIFF tag
FLIPS = {2: (-2,), 3: (-3, -2), 4: (-3,), 6: (-2,), 7: (-3, -2), 8: (-3,)}  # the axes that each orientation flips
UNREADABLE = (OSError, ValueError, SyntaxError, IndexError, RuntimeError, tifffile.TiffFileError)


@dataclass(frozen=True)
class Picture:
    """`pixels` is (..., height, width, channels): any stack axes, then the colours, then alpha if there is one.

    `axes` names the axes in the order of the file, as tifffile does: Y, X, S for the samples of a pixel, and others.
    """

    pixels: np.ndarray
    axes: str = "YX"
    options: dict[str, Any] = field(default_factory=dict)
    is_tiff: bool = False
    has_alpha: bool = False
    orientation: int = 1  # EXIF's code for how a viewer would turn `pixels`. 1 leaves them as they are

    @classmethod
    def of_tiff(cls, stored: np.ndarray, axes: str, options: dict[str, Any], has_alpha: bool = False) -> Self:
        if "S" not in axes:
            stored = stored[..., None]
        pixels = np.moveaxis(stored, [f"{axes}S".index(axis) for axis in "YXS"], [-3, -2, -1])
        return cls(pixels, axes, options, True, has_alpha)

    @property
    def stored(self) -> np.ndarray:
        """The pixels as the file stores them, in the order of `axes`."""
        stored = np.moveaxis(self.pixels, [-3, -2, -1], [f"{self.axes}S".index(axis) for axis in "YXS"])
        return stored if "S" in self.axes else stored[..., 0]

    @property
    def upright(self) -> np.ndarray:
        """The pixels as a viewer shows them."""
        pixels = self.pixels.swapaxes(-3, -2) if self.orientation in (5, 6, 7, 8) else self.pixels
        return np.flip(pixels, FLIPS.get(self.orientation, ()))

    @property
    def stack_axes(self) -> str:
        return "".join(axis for axis in self.axes if axis not in "YXS")

    @property
    def colours(self) -> int:
        return self.pixels.shape[-1] - self.has_alpha

    def with_axes(self, axes: str) -> Self:
        return self.of_tiff(self.stored, axes, self.options, self.has_alpha and axes.endswith("S"))


def find_images(path: Path) -> list[Path]:
    files, types = image_files(path), listing(sorted(IMAGE_SUFFIXES))
    name_passed_over(path, files, f"visible {types} files")
    if not files:
        raise UserError(f"There is no image in {path}. These types are read: {types}.")
    return files


def intensity_range(pixels: np.ndarray) -> tuple[float, float]:
    """The values of black and of white. Data of more than 8 bits seldom fill their type, so their values decide."""
    if pixels.dtype == np.uint8:
        return 0.0, 255.0
    low, high = min(0.0, float(pixels.min())), float(pixels.max())
    if pixels.dtype.kind == "f" and low > -1 and 0.5 < high < 2:  # 0 to 1, and noise that was not clipped
        return 0.0, 1.0
    return low, high if high > low else low + 1.0


def read_picture(path: Path) -> Picture:
    try:
        picture = _read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else _read_with_pillow(path)
    except UserError:
        raise
    except (*UNREADABLE, Image.DecompressionBombError) as error:
        reason = "its type is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"{path} cannot be read as an image: {reason}. Remove it, or save it again.") from error
    if picture.pixels.dtype.kind == "f" and not np.isfinite(picture.pixels).all():
        raise UserError(f"{path} has pixels that are NaN or infinite. Fill them first.")
    return picture


def read_rgb(path: Path) -> np.ndarray:
    """One photograph as (height, width, 3) bytes, on white where it is transparent."""
    picture = read_picture(path)
    if picture.pixels.ndim > 3 or picture.colours not in (1, 3):
        raise UserError(f"{path} is a stack with axes {picture.axes}. Save each image in a file of its own.")
    pixels = picture.upright[..., : picture.colours]
    if pixels.dtype != np.uint8:
        low, high = intensity_range(pixels)
        pixels = np.rint(np.clip((pixels - low) / (high - low), 0, 1) * 255).astype(np.uint8)
    if picture.has_alpha:
        opacity = picture.upright[..., -1:] / np.float32(_opaque(picture.pixels.dtype))
        pixels = np.rint(255 - (255 - pixels) * opacity).astype(np.uint8)
    return np.repeat(pixels, 3 // picture.colours, axis=-1)


def _opaque(kind: np.dtype) -> int:
    return np.iinfo(kind).max if kind.kind in "ui" else 1


def _read_with_pillow(path: Path) -> Picture:
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        path.open("rb") as stream,  # given a name, Pillow maps the file, and scrambles a TIFF that must be turned
        Image.open(stream) as file,
    ):
        check_claim(path, file.width * file.height * len(file.getbands()))
        options = {key: file.info[key] for key in ("dpi", "icc_profile") if file.info.get(key)}
        if file.format == "PNG" and file.mode != "I;16" and ";16" in str(file.tile[0].args):
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow would keep 8 of the 16 bits
            turn = file.getexif().get(ORIENTATION, 1)
            return Picture(pixels, "YXS", options, has_alpha=pixels.shape[-1] != 3, orientation=turn)
        image = ImageOps.exif_transpose(file)
    is_palette = image.mode == "P"
    if image.mode == "CMYK":
        options.pop("icc_profile", None)
    if image.mode.partition(";")[0] not in ("L", "LA", "RGB", "RGBA", "I", "F"):
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    pixels = np.atleast_3d(np.array(image))
    if is_palette and image.mode == "RGB" and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    return Picture(pixels, "YX" if pixels.shape[-1] == 1 else "YXS", options, has_alpha=image.mode.endswith("A"))


def _read_tiff(path: Path) -> Picture:
    with tifffile.TiffFile(path, _multifile=False) as file:  # or each file of an OME set would bring in all the others
        if not (images := [each for each in file.series if not each.keyframe.is_reduced]):  # not thumbnails
            raise ValueError("it has no pages")
        page, series = images[0].keyframe, images[0]
        check_size(path, ARRAY_BYTES, claimed := sum(each.nbytes for each in images))
        if page.compression == tifffile.COMPRESSION.NONE:
            check_claim(path, claimed, most_compression=1)
        else:
            check_claim(path, claimed)
        if len(page.dataoffsets) < math.prod(page.chunked):
            raise ValueError("its header claims more strips or tiles than it holds")
        if len(images) > 1:
            if len({each.shape for each in images}) > 1:
                raise ValueError(f"it holds {len(images)} images of different sizes")
            pixels, axes = np.stack([each.asarray() for each in images]), "I" + series.axes
        elif len(file.pages) == 1 and not (file.is_imagej or file.is_ome) and _needs_converting(page):
            return _read_with_pillow(path)
        else:
            pixels, axes = series.asarray(), series.axes
        options, turn = options_of(file), int(page.tags.valueof(ORIENTATION, 1))
        if (promised := (file.imagej_metadata or {}).get("images", 1)) > pixels.size // page.size:
            raise ValueError(f"it is cut short of its {promised} planes")
        # tifffile calls any fourth channel alpha. Real alpha is opaque somewhere.
        has_alpha = (
            axes.endswith("S") and any(page.extrasamples) and bool(pixels[..., -1].max() == _opaque(pixels.dtype))
        )
    if axes == "QYX" and pixels.shape[2] <= MOST_CHANNELS < min(pixels.shape[:2]) // 2:  # saved with channels last
        axes = "YXC"
    if not {"Y", "X"} <= set(axes) or pixels.dtype.kind not in "uif":
        raise ValueError(f"it holds {pixels.dtype} with axes {axes}, and not a picture")
    return replace(Picture.of_tiff(pixels, axes, options, has_alpha), orientation=turn)


def _needs_converting(page: Any) -> bool:
    """Whether it has a palette, CMYK or one bit a pixel, which Pillow converts to grey or RGB."""
    is_plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
    return not is_plain or page.bitspersample == 1


def write_picture(picture: Picture, path: Path) -> None:
    suffix = path.suffix.lower()
    check_holds(picture, path)
    with replacing(path) as draft:
        if suffix in TIFF_SUFFIXES and (picture.is_tiff or picture.pixels.dtype != np.uint8):
            _write_tiff(picture, draft)
        elif picture.pixels.dtype == np.uint8 or picture.pixels.shape[-1] == 1:
            lossy = {"quality": 98, "subsampling": 0} if suffix in JPEG_SUFFIXES else {"lossless": True}
            pixels = picture.upright if picture.pixels.shape[-1] > 1 else picture.upright[..., 0]
            Image.fromarray(pixels).save(draft, **picture.options if not picture.is_tiff else {}, **lossy)
        else:
            draft.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(picture.upright)))


def check_holds(picture: Picture, path: Path) -> None:
    """Refuses a file type that would lose the picture's bit depth, alpha or stack axes."""
    if path.suffix.lower() not in (fitting := _suffixes_that_hold(picture)):
        raise UserError(f"{path.name} cannot hold this image. End its name with {listing(fitting)}.")


def _suffixes_that_hold(picture: Picture) -> list[str]:
    pixels = picture.pixels
    if pixels.ndim == 3 and pixels.dtype == np.uint8 and picture.colours in (1, 3):
        return sorted({".png", ".webp", *TIFF_SUFFIXES} if picture.has_alpha else IMAGE_SUFFIXES)
    is_deep = pixels.ndim == 3 and pixels.dtype == np.uint16 and picture.colours in (1, 3)
    return sorted({".png", *TIFF_SUFFIXES} if is_deep else TIFF_SUFFIXES)


def _write_tiff(picture: Picture, path: Path) -> None:
    is_rgb = picture.colours == 3 and "S" in picture.axes
    options = (picture.options if picture.is_tiff else {}) | {"photometric": "rgb" if is_rgb else "minisblack"}
    if picture.orientation != 1:  # ImageJ ignores the tag, so the pixels are not turned, and the tag is kept
        options["extratags"] = [(ORIENTATION, "H", 1, picture.orientation)]
    if "S" in picture.axes:
        options["planarconfig"] = "contig" if picture.axes.endswith("S") else "separate"
        if picture.has_alpha:
            further_colours = picture.colours - (3 if is_rgb else 1)
            options["extrasamples"] = ["unspecified"] * further_colours + ["unassalpha"]
    write_tiff(path, picture.stored, picture.axes, options)
