"""GeoTIFF and netCDF scenes, read and written a strip of rows at a time."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from illposed.core.errors import UserError

Write = Callable[[slice, np.ndarray, np.ndarray], None]  # rows; values (layers, rows, width); flags (rows, width)
TILE, CACHE_MB = 256, 256
GRID_VARIABLES = ("lat", "lon", "latitude", "longitude", "crs", "spatial_ref")


class Raster(Protocol):
    names: list[str]
    shape: tuple[int, int]
    attributes: dict[str, Any]
    is_south_up: bool
    block_values: int  # in the largest piece that must be read whole

    def read(self, layers: Sequence[int], rows: slice) -> np.ndarray:
        """(layers, rows, width), with the file's own scale applied, and NaN where it has no data."""

    def read_bits(self, layer: int, rows: slice) -> np.ndarray:
        """As stored: POLYMER's mask calls 0, its mark of a clean pixel, the fill value."""

    def writer(self, path: Path, names: Sequence[str], flags: dict[str, int]) -> AbstractContextManager[Write]:
        """For a file on the same grid, with these layers and then `flag`."""


class GeoTiff:
    def __init__(self, file: Any) -> None:
        self.file, self.shape, self.attributes = file, file.shape, file.tags()
        self.names = [name or "" for name in file.descriptions]
        bands_in_a_block = file.count if file.profile.get("interleave") == "pixel" else 1
        self.block_values = bands_in_a_block * max(map(math.prod, file.block_shapes))
        self.is_south_up = file.transform.e > 0 and not file.transform.is_identity

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Raster]:
        import rasterio

        with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
            try:
                # With the driver named, a file that only claims to be a TIFF cannot point at other files or hosts.
                with rasterio.Env(GDAL_CACHEMAX=CACHE_MB * 2**20), rasterio.open(path, driver="GTiff") as file:
                    yield cls(file)
            except rasterio.errors.RasterioIOError as error:
                raise UserError(f"{path} cannot be mapped as a GeoTIFF: {error.__cause__ or error}") from error

    def read(self, layers: Sequence[int], rows: slice) -> np.ndarray:
        values = self.file.read([layer + 1 for layer in layers], window=self._window(rows), masked=True)
        scales, offsets = (np.take(each, layers)[:, None, None] for each in (self.file.scales, self.file.offsets))
        return values.astype(np.float32).filled(np.nan) * scales.astype(np.float32) + offsets.astype(np.float32)

    def read_bits(self, layer: int, rows: slice) -> np.ndarray:
        return self.file.read(layer + 1, window=self._window(rows))

    @contextmanager
    def writer(self, path: Path, names: Sequence[str], flags: dict[str, int]) -> Iterator[Write]:
        import rasterio

        grid = {key: self.file.profile[key] for key in ("width", "height", "crs", "transform")}
        if self.file.gcps[0]:
            grid |= {"gcps": self.file.gcps[0], "crs": self.file.gcps[1], "transform": None}
        layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "deflate", "zlevel": 1}
        layout |= {"interleave": "band", "bigtiff": "if_safer", "dtype": "float32", "nodata": np.nan}
        with rasterio.open(path, "w", driver="GTiff", count=len(names) + 1, **grid, **layout) as file:
            file.descriptions = [*names, "flag"]
            file.update_tags(AREA_OR_POINT=self.attributes.get("AREA_OR_POINT", "Area"))
            file.update_tags(len(names) + 1, **flags)
            yield lambda rows, values, flag: file.write(np.concatenate([values, flag[None]]), window=self._window(rows))

    def _window(self, rows: slice) -> tuple[tuple[int, int], tuple[int, int]]:
        return (rows.start, rows.stop), (0, self.shape[1])


class NetCdf:
    """The layers are the variables on the commonest grid, which may have a time axis of length 1 in front."""

    def __init__(self, file: Any, path: Path) -> None:
        images = [each for each in file.variables.values() if each.ndim >= 2 and set(each.shape[:-2]) <= {1}]
        if not {each.name for each in images} - set(GRID_VARIABLES):
            raise UserError(f"{path} has no layers of one time and one band. Export each time, with a variable a band.")
        self.file, self.attributes = file, vars(file)
        self.dimensions = Counter(each.dimensions for each in images).most_common(1)[0][0]
        self.layers = [each for each in images if each.dimensions[-2:] == self.dimensions[-2:]]
        self.names, self.shape = [each.name for each in self.layers], self.layers[0].shape[-2:]
        chunks = (each.chunking() for each in self.layers)
        self.block_values = max(math.prod(each) if isinstance(each, list) else 0 for each in chunks)
        north = file.variables.get(self.dimensions[-2])
        self.is_south_up = (
            north is not None and bool({"units", "standard_name"} & set(vars(north))) and north[0] < north[-1]
        )

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Raster]:
        import netCDF4

        try:
            file = netCDF4.Dataset(path)
        except OSError as error:
            raise UserError(f"{path} cannot be read as netCDF: {error.strerror}") from error
        with file:
            yield cls(file, path)

    def read(self, layers: Sequence[int], rows: slice) -> np.ndarray:
        strips = (np.ma.filled(self.layers[layer][..., rows, :].astype(np.float32), np.nan) for layer in layers)
        return np.stack([strip.reshape(strip.shape[-2:]) for strip in strips])

    def read_bits(self, layer: int, rows: slice) -> np.ndarray:
        self.layers[layer].set_auto_maskandscale(False)
        return self.layers[layer][..., rows, :].reshape(-1, self.shape[1])

    @contextmanager
    def writer(self, path: Path, names: Sequence[str], flags: dict[str, int]) -> Iterator[Write]:
        import netCDF4

        with netCDF4.Dataset(path, "w") as file:
            file.setncatts(self.attributes)
            links = self._copy_grid(file)
            layers = [self._create(file, name.replace("/", "_"), "f4", self.dimensions, np.nan) for name in names]
            layers.append(self._create(file, "flag", "u1", self.dimensions, False))
            layers[-1].setncatts({"flag_masks": np.array(list(flags.values()), "u1"), "flag_meanings": " ".join(flags)})
            for layer in layers:
                layer.setncatts(links)

            def write(rows: slice, values: np.ndarray, flag: np.ndarray) -> None:
                for layer, strip in zip(layers, [*values, flag], strict=True):
                    layer[..., rows, :] = strip

            yield write

    def _copy_grid(self, file: Any) -> dict[str, str]:
        """Copies the coordinates and the CRS, and returns the attributes by which a layer refers to them."""
        keys = ("grid_mapping", "coordinates")
        links = {key: vars(each)[key] for each in self.layers for key in keys if key in vars(each)}
        wanted = {*self.dimensions, *GRID_VARIABLES, *" ".join(links.values()).split()}
        for name, dimension in self.file.dimensions.items():
            file.createDimension(name, len(dimension))
        for name in (name for name in self.file.variables if name in wanted):
            source, attributes = self.file[name], dict(vars(self.file[name]))
            copy = self._create(file, name, source.dtype, source.dimensions, attributes.pop("_FillValue", None))
            copy.setncatts(attributes)
            for variable in (source, copy):
                variable.set_auto_maskandscale(False)
            for part in [slice(top, top + TILE) for top in range(0, len(source), TILE)] if source.ndim else [...]:
                copy[part] = source[part]
            if "wkt" in attributes:  # SNAP's spelling, which GDAL and xarray do not read
                copy.crs_wkt, links["grid_mapping"] = attributes["wkt"], name
        return links

    def _create(self, file: Any, name: str, kind: Any, dimensions: tuple[str, ...], fill: Any) -> Any:
        chunks = [min(TILE, len(file.dimensions[each])) for each in dimensions]
        layout = {"compression": "zlib", "complevel": 1, "chunksizes": chunks} if len(dimensions) > 1 else {}
        layout |= {"chunk_cache": 4 * TILE * (self.shape[1] + TILE)} if layout else {}  # one row of chunks
        return file.createVariable(name, kind, dimensions, fill_value=fill, **layout)


FORMATS: dict[str, type[GeoTiff] | type[NetCdf]] = {".tif": GeoTiff, ".tiff": GeoTiff, ".nc": NetCdf, ".nc4": NetCdf}
