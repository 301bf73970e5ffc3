"""Drawing episodes: a few classes, their labelled support items, and queries in no telling order."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from illposed.core.errors import UserError
from illposed.ptmap.config import EpisodesConfig
from illposed.ptmap.features import Labelled

TEST, VALIDATION, CLASSES = range(3)  # random streams
ITEMS_IN_A_BATCH = 80_000
MOST_SHARED = 0.01  # public sets hold a few repeated images


class Episodes(NamedTuple):
    item: np.ndarray  # (episodes,)
    rows: np.ndarray  # (episodes, support + queries): rows of the feature matrix
    support_labels: np.ndarray  # (support,)
    query_labels: np.ndarray  # (episodes, queries)
    fingerprint: np.ndarray  # (episodes,): equal for the same items in the same roles


def samplers(config: EpisodesConfig, test: Labelled, val: Labelled | None) -> tuple["Sampler", "Sampler | None"]:
    """For testing and for validation. The two never share a class."""
    test_classes, val_classes = _classes(test), _classes(val) if val else []
    if val is None and config.val_fraction:
        if len(test_classes) < 2 * config.ways:
            raise UserError(
                f"{test.source} has {len(test_classes)} classes: too few to set {config.ways} aside for validation. "
                "Give data.val_path, or lower data.ways."
            )
        count = min(max(config.ways, round(config.val_fraction * len(test_classes))), len(test_classes) - config.ways)
        shuffled = [
            test_classes[place]
            for place in np.random.default_rng([config.seed, CLASSES]).permutation(len(test_classes))
        ]
        val, val_classes, test_classes = test, shuffled[:count], shuffled[count:]
    elif val and (shared := len(set(val.items) & set(test.items))) > MOST_SHARED * len(val.items):
        raise UserError(f"{shared:,} items of data.val_path are test items too. Give other classes, or leave it out.")
    return Sampler(config, test, test_classes, TEST), Sampler(config, val, val_classes, VALIDATION) if val else None


def _classes(labelled: Labelled) -> list[np.ndarray]:
    """The rows of each, in the order in which they first appear, so that the spelling of labels changes nothing."""
    _, classes, sizes = np.unique(labelled.labels, return_inverse=True, return_counts=True)
    return sorted(np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1]), key=lambda rows: rows[0])


class Sampler:
    def __init__(self, config: EpisodesConfig, labelled: Labelled, members: list[np.ndarray], stream: int) -> None:
        self.config, self.labelled, self.stream = config, labelled, stream
        sizes = [len(rows) for rows in members]
        needed = config.shots + config.queries
        self.classes = [rows for rows in members if len(rows) >= needed]
        if len(sizes) < config.ways:
            raise UserError(
                f"{labelled.source} has {len(sizes)} classes, and data.ways is {config.ways}. Lower data.ways."
            )
        if len(self.classes) < config.ways:
            raise UserError(
                f"An episode takes {needed} items from each of {config.ways} classes, but only {len(self.classes)} "
                f"classes of {labelled.source} have that many. Lower data.shots + data.queries to "
                f"{np.sort(sizes)[-config.ways]}, or lower data.ways."
            )
        self.summary = f"{len(self.classes):,} classes and {sum(map(len, self.classes)):,} items of {labelled.source}"
        if small := len(sizes) - len(self.classes):
            self.summary += f"; {small:,} classes with fewer than {needed} items are left out"
        episodes = config.episodes if stream == TEST else min(config.episodes, config.val_episodes)
        self.starts = range(0, episodes, max(1, ITEMS_IN_A_BATCH // (config.ways * needed)))

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Episodes]:
        generator = np.random.default_rng([self.config.seed, self.stream])
        support_labels = np.arange(self.config.ways).repeat(self.config.shots)
        for start in self.starts:
            item = np.arange(start, min(start + self.starts.step, self.starts.stop))
            rows, query_labels = zip(*(self._draw(generator) for _ in item), strict=True)
            context = zlib.crc32(support_labels.tobytes() + self.labelled.digest.encode())
            fingerprint = np.array([zlib.crc32(each.tobytes(), context) for each in rows])
            yield Episodes(item, np.stack(rows), support_labels, np.stack(query_labels), fingerprint)

    def _draw(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        ways, shots = self.config.ways, self.config.shots
        classes = [self.classes[place] for place in generator.choice(len(self.classes), ways, replace=False)]
        counts = self._query_counts(generator, classes)
        drawn = [
            rows[generator.choice(len(rows), shots + count, replace=False)]
            for rows, count in zip(classes, counts, strict=True)
        ]
        order = generator.permutation(ways * self.config.queries)
        queries = np.concatenate([rows[shots:] for rows in drawn])[order]
        return np.concatenate([*(rows[:shots] for rows in drawn), queries]), np.arange(ways).repeat(counts)[order]

    def _query_counts(self, generator: np.random.Generator, classes: list[np.ndarray]) -> list[int]:
        """Equal, or in Dirichlet shares (Veilleux et al. 2021). What a class cannot supply goes to the others."""
        if self.config.dirichlet is None:
            return [self.config.queries] * len(classes)
        total = self.config.queries * len(classes)
        wanted = generator.dirichlet([self.config.dirichlet] * len(classes)) * total
        room = np.array([len(rows) for rows in classes]) - self.config.shots
        counts = np.minimum(wanted.astype(int), room)
        for _ in range(total - counts.sum()):
            counts[np.argmax(np.where(counts < room, wanted - counts, -np.inf))] += 1
        return counts.tolist()
