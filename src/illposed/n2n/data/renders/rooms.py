"""Path-traces random rooms with Mitsuba 3, into the layout that `data=n2n/renders` reads."""

import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from illposed.core.errors import needs_extra
from illposed.core.io.hashing import digest_of, file_digest
from illposed.core.io.places import data_root
from illposed.core.progress import progress
from illposed.n2n.data.renders.exr import write_render

SURFACES = ("floor", "ceiling", "back", "green-wall", "red-wall", "small-box", "large-box")
BOUNCES = 6


@dataclass(frozen=True)
class Rooms:
    """The fields are the keys of `config.RoomsConfig`, which describes them."""

    scenes: int
    references: int
    side: int
    samples: int
    reference_samples: int
    seed: int


def rendered(rooms: Rooms) -> Path:
    """The folder of these rooms, which are rendered the first time that it is asked for."""
    key = digest_of([asdict(rooms), file_digest(Path(__file__))])
    folder = data_root() / "rooms" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{key}.lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
                _render_all(rooms, Path(scratch) / "rooms")
                (Path(scratch) / "rooms").rename(folder)
    return folder


def _render_all(rooms: Rooms, folder: Path) -> None:
    with needs_extra("renders"):
        import mitsuba

    mitsuba.set_variant("scalar_rgb")  # the one that needs neither LLVM nor CUDA
    for number in progress(range(rooms.scenes + rooms.references), "render"):
        scene = mitsuba.load_dict(_room(mitsuba, np.random.default_rng([rooms.seed, number]), rooms.side))
        samples = {"1": rooms.samples, "2": rooms.samples}
        if number >= rooms.scenes:
            samples["reference"] = rooms.reference_samples
        for seed, (name, count) in enumerate(samples.items(), 3 * number):
            pixels = np.array(mitsuba.render(scene, spp=count, seed=seed))  # type: ignore[arg-type]
            write_render(folder / f"room{number:04}" / f"{name}.exr", pixels)


def _room(mitsuba: Any, draws: np.random.Generator, side: int) -> dict[str, Any]:
    """The Cornell box, with other paints, some balls, and another light and viewpoint."""
    room, transform = mitsuba.cornell_box(), mitsuba.ScalarTransform4f

    def colour() -> dict[str, Any]:
        return {"type": "rgb", "value": draws.uniform(0.1, 0.9, 3).tolist()}

    def paint() -> dict[str, Any]:
        squares = {"type": "checkerboard", "color0": colour(), "color1": colour()}
        squares["to_uv"] = transform().scale(draws.uniform(1, 6))
        surface = squares if draws.random() < 0.4 else colour()
        if draws.random() < 0.3:
            return {"type": "roughplastic", "diffuse_reflectance": surface, "alpha": draws.uniform(0.05, 0.3)}
        return {"type": "diffuse", "reflectance": surface}

    for name in SURFACES:
        room[name]["bsdf"] = paint()
    for number in range(draws.integers(1, 5)):
        place, radius = draws.uniform(-0.7, 0.7, 3).tolist(), draws.uniform(0.1, 0.3)
        room[f"ball{number}"] = {"type": "sphere", "center": place, "radius": radius, "bsdf": paint()}
    room["light"]["to_world"] = transform().translate([draws.uniform(-0.5, 0.5), 0, 0]) @ room["light"]["to_world"]
    eye, aim = [*draws.uniform(-0.4, 0.4, 2), draws.uniform(2.2, 3.2)], draws.uniform(-0.2, 0.2, 3).tolist()
    room["sensor"]["to_world"] = transform().look_at(eye, aim, [0, 1, 0])
    room["sensor"]["film"] |= {"width": side, "height": side, "rfilter": {"type": "box"}}
    light = {"type": "path", "max_depth": BOUNCES}
    room["integrator"] = {"type": "aov", "aovs": "albedo:albedo,normal:sh_normal", "light": light}
    return room
