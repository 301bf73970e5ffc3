"""Drawing episodes: a few classes, their labelled support items, and queries in no telling order."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from illposed.core.errors import UserError
from illposed.ptmap.config import EpisodesConfig
from illposed.ptmap.features import Labelled
from illposed.ptmap.overlap import check_apart

TEST, VALIDATION, CLASSES = range(3)  # random streams
ITEMS_IN_A_BATCH = 80_000


class Episodes(NamedTuple):
    item: np.ndarray  # (episodes,)
    rows: np.ndarray  # (episodes, support + queries): rows of the feature matrix
    support_labels: np.ndarray  # (support,)
    query_labels: np.ndarray  # (episodes, queries)
    fingerprint: np.ndarray  # (episodes,): equal for the same items in the same roles


def samplers(config: EpisodesConfig, test: Labelled, val: Labelled | None) -> tuple["Sampler", "Sampler | None"]:
    """For testing and for validation. The two never share a class."""
    test_classes, val_classes = class_rows(test), class_rows(val) if val else []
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
    elif val:
        check_apart(val, "data.val_path", test)
    fewer = config.model_copy(update={"ways": max(2, min(config.ways, len(val_classes)))})
    return Sampler(config, test, test_classes, TEST), Sampler(fewer, val, val_classes, VALIDATION) if val else None


def class_rows(labelled: Labelled) -> list[np.ndarray]:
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
        if config.dirichlet and (room := min(map(len, self.classes)) - config.shots) < config.ways * config.queries:
            self.summary += f"; a small class can give only {room} queries, which limits the imbalance"
        episodes = config.episodes if stream == TEST else min(config.episodes, config.val_episodes)
        self.starts = range(0, episodes, max(1, ITEMS_IN_A_BATCH // (config.ways * needed)))

    @property
    def drawn_from(self) -> Labelled:
        """The items that episodes can hold, less their features. Validation may have only some of a set's."""
        rows = np.concatenate(self.classes)
        whole = self.labelled
        items, files = ([each[row] for row in rows] if each else [] for each in (whole.items, whole.files))
        return replace(whole, items=items, labels=whole.labels[rows], files=files)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Episodes]:
        generator = np.random.default_rng([self.config.seed, self.stream])
        support_labels = np.arange(self.config.ways).repeat(self.config.shots)
        context = zlib.crc32(support_labels.tobytes() + self.labelled.digest.encode())
        for start in self.starts:
            item = np.arange(start, min(start + self.starts.step, self.starts.stop))
            # A whole batch is drawn even so, which makes fewer episodes the first of more.
            rows, query_labels = (each[: len(item)] for each in self.draw(generator, self.starts.step))
            fingerprint = np.array([zlib.crc32(each.tobytes(), context) for each in rows])
            yield Episodes(item, rows, support_labels, query_labels, fingerprint)

    def draw(self, generator: np.random.Generator, episodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Their rows, and the labels of their queries."""
        ways, shots = self.config.ways, self.config.shots
        sizes = np.array([len(rows) for rows in self.classes])
        classes = distinct(generator, np.full(episodes, len(sizes)), ways)  # (episodes, ways)
        counts = self._query_counts(generator, sizes[classes] - shots)
        places = distinct(generator, sizes[classes], shots + counts.max()) + (np.cumsum(sizes) - sizes)[classes, None]
        is_query = np.arange(counts.max()) < counts[..., None]
        queries, labels = (
            places[..., shots:][is_query].reshape(episodes, -1),
            is_query.nonzero()[1].reshape(episodes, -1),
        )
        order = generator.permuted(np.indices(queries.shape)[1], axis=1)
        chosen = np.hstack([places[..., :shots].reshape(episodes, -1), np.take_along_axis(queries, order, 1)])
        return np.concatenate(self.classes)[chosen], np.take_along_axis(labels, order, 1)

    def _query_counts(self, generator: np.random.Generator, room: np.ndarray) -> np.ndarray:
        """Equal, or in Dirichlet shares (Veilleux et al. 2021). What a class has no room for goes to the others."""
        if self.config.dirichlet is None:
            return np.full(room.shape, self.config.queries)
        total = self.config.queries * self.config.ways
        wanted = generator.dirichlet([self.config.dirichlet] * self.config.ways, len(room)) * total
        counts = np.minimum(wanted.astype(int), room)
        while (short := np.flatnonzero(counts.sum(1) < total)).size:
            counts[short, np.where(counts < room, wanted - counts, -np.inf)[short].argmax(1)] += 1
        return counts


def distinct(generator: np.random.Generator, sizes: np.ndarray, count: int) -> np.ndarray:
    """(..., count) draws without replacement from each range(size). Those past a size mean nothing.

    Each draw is a place among the values that are left, and is then moved up past the draws before it.
    """
    drawn = np.stack([generator.integers(np.maximum(sizes - taken, 1)) for taken in range(count)])
    for taken in reversed(range(count - 1)):
        drawn[taken + 1 :] += drawn[taken + 1 :] >= drawn[taken]
    return np.moveaxis(drawn, 0, -1)
