"""Reading a TIFF's metadata, and writing another TIFF that keeps them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

OME_KEYS = ("PhysicalSize", "TimeIncrement")
IMAGEJ_KEYS = (
    "unit",
    "yunit",
    "zunit",
    "tunit",
    "vunit",
    "spacing",
    "finterval",
    "cf",
    "c0",
    "c1",
    "mode",
    "min",
    "max",
)
IMAGEJ_TAGS = ("Labels", "LUTs", "Ranges", "Info")


def options_of(file: tifffile.TiffFile) -> dict[str, Any]:
    """The arguments that make `write_tiff` keep this file's pixel size, channel names and ImageJ or OME format."""
    page = file.pages.first
    options: dict[str, Any] = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    if file.imagej_metadata:
        kept = {key: _ascii(value) for key, value in file.imagej_metadata.items() if key in IMAGEJ_KEYS}
        tags = {key: value for key, value in file.imagej_metadata.items() if key in IMAGEJ_TAGS}
        return options | {"imagej": True, "metadata": kept | tags}
    if file.ome_metadata and (images := tifffile.xml2dict(file.ome_metadata)["OME"].get("Image")):
        described = np.atleast_1d(images)[0]["Pixels"]
        kept = {key: value for key, value in described.items() if key.startswith(OME_KEYS)}
        names = [channel.get("Name") for channel in np.atleast_1d(described.get("Channel", {}))]
        channels = {"Channel": {"Name": list(map(str, names))}} if all(names) and "C" in file.series[0].axes else {}
        return options | {"ome": True, "metadata": kept | channels}
    return options


def _ascii(value: Any) -> Any:
    """Escapes what is not ASCII, such as the micro sign, in the way that ImageJ does."""
    return re.sub("[^ -~]", lambda found: f"\\u{ord(found[0]):04X}", value) if isinstance(value, str) else value


def write_tiff(path: Path, stored: np.ndarray, axes: str, options: dict[str, Any]) -> None:
    """A first axis I is written as the stage positions of an OME file, or as the slices of an ImageJ file."""
    options, parts = dict(options), [stored]
    is_ome, is_imagej = options.pop("ome", False), options.pop("imagej", False)
    if is_ome and axes[0] == "I":
        parts, axes = list(stored), axes[1:]
    elif is_imagej and axes in ("IYX", "IYXS"):
        axes = axes.replace("I", "Z")
    imagej_axes = "T?Z?C?YXS?" if stored.dtype == np.uint8 else "T?Z?C?YX"  # its colour images are of bytes only
    if is_imagej and not re.fullmatch(imagej_axes, axes):
        is_imagej = False
        options["metadata"] = {key: value for key, value in options["metadata"].items() if key in IMAGEJ_KEYS}
    options["metadata"] = options.get("metadata", {}) | {"axes": axes}
    with tifffile.TiffWriter(
        path, bigtiff=stored.nbytes > 4e9 and not is_imagej, imagej=is_imagej, ome=is_ome
    ) as writer:
        for part in parts:
            writer.write(part, **options)
