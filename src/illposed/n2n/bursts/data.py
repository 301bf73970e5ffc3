"""From a user's folder to pairs and examples, with a note of all that was found on the way."""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, listing
from illposed.core.io.images import find_images
from illposed.core.io.places import real
from illposed.n2n.bursts.burst import Burst
from illposed.n2n.bursts.examples import BurstExample, CheckedExample
from illposed.n2n.bursts.pairs import BurstPairs, NeighbourPairs
from illposed.n2n.bursts.repeats import find_repeats
from illposed.n2n.bursts.scenes import Series, ask_for_axes, read_series
from illposed.n2n.config import BurstsConfig
from illposed.n2n.data import ImageData, middle, spread
from illposed.n2n.intensity import noise_level
from illposed.n2n.shelf import Shelf
from illposed.n2n.task import Task

MOST_VALIDATED, MOST_TESTED = 10, 40
TESTED_PIXELS = 2**17  # that pin a gain of 10 dB to about 0.1
PLAINLY_STILL = 0.02  # the share of pixels that may move
CORRELATED = 0.7  # the noise between neighbours, over that between pixels two apart
ALIKE, ALIKE_WITH_NAME = 0.8, 0.4  # the cosine of two scenes' outlines
REMARKS = {
    "identical": "Dropped frames that copy another",
    "different": "Dropped frames that show something else",
    "shifted": "Aligned frames that had shifted",
    "moving": "Kept apart the pixels that move in",
    "changing": "Too much changes between the frames to pair them in",
    "single": "Left out, since other scenes have repeats and these have none",
}


class Collection:
    """The bursts of one folder."""

    def __init__(self, path: Path, everything: list[Series], seed: int) -> None:
        self.found: dict[str, Counter[str]] = {event: Counter() for event in REMARKS}
        self.series: dict[str, Series] = {}
        self.seed = seed
        bursts = self._as_one_scene(path, everything) or [burst for each in everything for burst in self._bursts(each)]
        repeated = [burst for burst in bursts if len(burst.frames) > 1]
        if repeated:
            self.found["single"].update(self.series[each.name].scene for each in bursts if len(each.frames) == 1)
        self.bursts, self.has_repeats = repeated or bursts, bool(repeated)
        if not self.bursts:
            raise UserError(f"Every image in {path} is blank, so there is no noise to learn from.")
        pixels = sum(burst.shape[0] * burst.shape[1] for burst in self.bursts[:MOST_TESTED])
        for burst in self.bursts:
            burst.period = next((period for period in (16, 8) if pixels / period >= TESTED_PIXELS), 4)

    def _as_one_scene(self, path: Path, everything: list[Series]) -> list[Burst]:
        """A user may point at one scene's own folder. Its images count as repeats only if nothing speaks against it."""
        frames = [frame for series in everything for frame in series.frames]
        are_loose = all(
            len(each.frames) == 1 and not each.plane and each.files[0].parent == path for each in everything
        )
        if len(frames) < 2 or not are_loose or len({frame.shape for frame in frames}) > 1:
            return []
        try:
            files = [series.files[0] for series in everything]
            return self._bursts(Series(path.name, (), frames, files, doubt=path))
        except UserError:
            return []

    def _bursts(self, series: Series) -> list[Burst]:
        frames = series.frames
        repeats = find_repeats(frames) if len(frames) > 1 else None
        if series.doubt and (not repeats or repeats.events["different"] or repeats.moving.mean() > PLAINLY_STILL):
            raise ask_for_axes(series.doubt)
        if repeats:
            for event, count in (
                repeats.events + Counter(moving=int(repeats.moving.mean() > PLAINLY_STILL / 5))
            ).items():
                self.found[event][series.scene] += count
            frames = repeats.frames
        elif len(frames) > 1:
            self.found["changing"][series.scene] += 1
        if repeats and len(frames) > 1:
            bursts = [Burst(series.name, repeats, self.seed)]
        else:
            names = [f"{series.name} #{place + 1}" if len(frames) > 1 else series.name for place in range(len(frames))]
            bursts = [Burst(name, frame, self.seed) for name, frame in zip(names, frames, strict=True)]
        self.series |= {burst.name: series for burst in bursts}
        return [burst for burst in bursts if not burst.is_blank]

    @property
    def notes(self) -> list[str]:
        def counted(event: str) -> list[str]:
            is_of_frames = event in ("identical", "different", "shifted")
            return [f"{count} in " * is_of_frames + scene for scene, count in self.found[event].items()]

        return [f"{REMARKS[event]}: {listing(counted(event), most=5)}" for event in REMARKS if self.found[event]]


def burst_data(config: BurstsConfig) -> ImageData:
    clean_files = find_images(config.clean_path) if config.clean_path else []
    training, testing = (_series(path, config, clean_files) for path in (config.path, config.test_path))
    training, apart = _without_tested(training, testing)
    own = Collection(config.path, training, config.seed)
    tested = Collection(config.test_path, testing, config.seed) if config.test_path else own
    channels, counts = min(burst.shape[2] for burst in own.bursts), [len(burst.frames) for burst in own.bursts]
    by_neighbours = config.neighbours or not own.has_repeats
    scenes = {own.series[burst.name].scene for burst in own.bursts}
    notes = [
        f"Bursts ({'colour' if channels == 3 else 'grey'}): {sum(counts):,} exposures of {len(counts):,} planes "
        f"in {len(scenes):,} scenes",
        *apart,
        *own.notes,
        *(tested.notes if tested is not own else []),
    ]
    if by_neighbours:
        notes.append("Neighbouring pixels stand in for repeats. If a stack holds repeats, give data.axes=TYX")
        if correlated := [burst.name for burst in _some(own.bursts, MOST_TESTED) if _is_correlated(burst)]:
            shared = f"Noise seems shared by neighbours, so much of it will stay, in: {listing(correlated, most=5)}"
            notes.append(Caveat("unreliable", shared))
    if not config.clean_path:
        source = "other exposures" if tested.has_repeats else "neighbouring pixels, which is rough"
        notes.append(Caveat("estimated", f"Estimated PSNR: there is no clean image, and the reference is {source}"))
    elif tested is own:
        notes.append(Caveat("overlap", "Overlap: test/psnr is of the frames trained on. data.test_path gives others"))
    data = ImageData(
        Task(kind="burst", channels=channels),
        (NeighbourPairs if by_neighbours else BurstPairs)(own.bursts, channels),
        [BurstExample(burst, is_test=False) for burst in _some(own.bursts, MOST_VALIDATED)],
        _test_examples(tested, tested is not own, config.clean_path, clean_files),
        notes,
    )
    data.reads_late = config.clean_path is not None  # whole files are then denoised as `predict` would
    return data


def _series(path: Path | None, config: BurstsConfig, clean_files: list[Path]) -> list[Series]:
    """Less the clean images, should their folder lie inside this one."""
    if path is None:
        return []
    is_around = config.clean_path is not None and real(path).is_relative_to(real(config.clean_path))
    clean = set() if is_around else set(map(real, clean_files))
    if not (files := [file for file in find_images(path) if real(file) not in clean]):
        raise UserError(f"{path} holds only the images of data.clean_path. Keep the exposures apart from them.")
    return list(read_series(path, files, config.axes, Shelf()))


def _without_tested(training: list[Series], testing: list[Series]) -> tuple[list[Series], list[str]]:
    """A scene that shares a frame with the test is left out whole: its other exposures show the same picture."""
    tested = {frame.digest for series in testing for frame in series.frames if np.ptp(frame[...])}
    shared = {each.scene for each in training if tested and tested.intersection(frame.digest for frame in each.frames)}
    if not shared:
        return training, _look_alikes(training, testing)
    if rest := [series for series in training if series.scene not in shared]:
        return rest, [
            f"Left out of training, since data.test_path has their frames: {listing(sorted(shared), most=5)}",
            *_look_alikes(rest, testing),
        ]
    return training, [
        Caveat("overlap", "Overlap: every training scene is in data.test_path, which flatters the scores")
    ]


def _look_alikes(training: list[Series], testing: list[Series]) -> list[str]:
    """Other exposures, or a crop, of a training scene share no frame with it. They are known by their outlines."""
    if not testing:
        return []
    likeness = np.stack(list(map(_outline, testing))) @ np.stack(list(map(_outline, training))).T
    is_namesake = np.equal.outer(*([each.scene for each in part] for part in (testing, training)))
    is_alike = (likeness > np.where(is_namesake, ALIKE_WITH_NAME, ALIKE)).any(axis=1)
    names = listing(dict.fromkeys(each.scene for each in itertools.compress(testing, is_alike)), most=5)
    return [Caveat("overlap", f"Overlap: these test scenes look like training scenes: {names}")] if names else []


def _outline(series: Series) -> np.ndarray:
    """The edges in a thumbnail of its first frame, at unit length. Uneven lighting, which all scenes share, has few."""
    thumbnail = np.asarray(Image.fromarray(series.frames[0][...].mean(axis=-1)).resize((12, 12), Image.Resampling.BOX))
    edges = np.concatenate([np.diff(thumbnail, 2, axis=axis).ravel() for axis in (0, 1)])
    return edges / max(float(np.linalg.norm(edges)), 1e-30)


def _test_examples(
    collection: Collection, is_unseen: bool, clean_path: Path | None, clean_files: list[Path]
) -> list[BurstExample]:
    bursts = _some(collection.bursts, MOST_TESTED)
    if clean_path is None:
        return [BurstExample(burst, True, is_unseen) for burst in bursts]
    clean = {name: file for file in clean_files for name in (file.stem, file.name)}
    examples: list[BurstExample] = []
    for burst in bursts:
        series = collection.series[burst.name]
        if series.scene not in clean:
            raise UserError(f"{clean_path} has no image called {series.scene}. It needs one for each scene.")
        examples.append(CheckedExample(burst, is_unseen, list(dict.fromkeys(series.files)), clean[series.scene]))
    return examples


def _some(bursts: list[Burst], most: int) -> list[Burst]:
    return [bursts[place] for place in spread(len(bursts), most)]


def _is_correlated(burst: Burst) -> bool:
    frame = burst.frame(0, middle(burst.shape, 512))
    return noise_level(frame) < CORRELATED * noise_level(frame[::2, ::2])
