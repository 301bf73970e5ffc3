"""Photographs that do not fit in memory: a DataLoader reads them, in a shuffled order, into a buffer that slides on.

Decoding a photograph for each small crop would take longer than training on the crop, so crops are drawn from the
buffer. Which photographs it holds is a function of the seed and the batch number, so a run resumes exactly.
"""

import itertools
import multiprocessing
import os
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from illposed.n2n.data.pairs import SHUFFLE, BatchSpec
from illposed.n2n.data.photos import Images

BUFFER_BYTES, FEWEST_BUFFERED, MOST_BUFFERED = 2**28, 16, 1024
DECODED_PER_CROPPED = 12  # pixels. At this ratio, decoding costs a small part of training on a CPU
MOST_WORKERS = 4


class PhotoFiles(Dataset[Tensor]):
    def __init__(self, images: Images) -> None:
        self.images, self.names = images, list(images)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Tensor:
        return torch.from_numpy(self.images[self.names[index]])


class PhotoStream:
    def __init__(self, images: Images, workers: int | None = None) -> None:
        self.dataset, self.workers = PhotoFiles(images), _spare_cores() if workers is None else workers
        self.mean_area = float(np.mean([each.area for each in images.facts.values()]))
        fitting = int(BUFFER_BYTES / (3 * self.mean_area))
        self.size = min(max(fitting, FEWEST_BUFFERED), MOST_BUFFERED, len(images))
        self.close()

    def close(self) -> None:
        self.buffer: dict[tuple[int, int], Tensor] = {}  # by seed, and position in that seed's endless order
        self.loader: Iterator[Tensor] = iter(())
        self.next: tuple[int, int] | None = None  # what the loader will give next

    def buffered(self, spec: BatchSpec) -> list[Tensor]:
        """The photographs that this batch is cut from."""
        seed, number = spec.key
        new_per_batch = spec.batch_size * min(1.0, DECODED_PER_CROPPED * spec.crop**2 / self.mean_area)
        first = int(number * new_per_batch)
        wanted = [(seed, position) for position in range(first, first + self.size)]
        self.buffer = {key: self.buffer[key] for key in wanted if key in self.buffer}
        for key in wanted:
            if key not in self.buffer:
                self.buffer[key] = self._read(*key)
        return [self.buffer[key] for key in wanted]

    def _read(self, seed: int, position: int) -> Tensor:
        if self.next != (seed, position):
            order = _shuffled_for_ever(len(self.dataset), seed, position)
            unused = torch.Generator()  # or the loader would draw from the global one
            self.loader = iter(
                DataLoader(self.dataset, None, sampler=order, num_workers=self.workers, generator=unused)
            )
        self.next = seed, position + 1
        photo = next(self.loader)
        return photo.clone() if self.workers else photo  # a worker's tensor holds a file open while it lives


def _shuffled_for_ever(count: int, seed: int, start: int) -> Iterator[int]:
    """One permutation after another, from the position `start` on."""
    first_epoch, skipped = divmod(start, count)
    epochs = (
        np.random.default_rng([SHUFFLE, seed, epoch]).permutation(count) for epoch in itertools.count(first_epoch)
    )
    return map(int, itertools.islice(itertools.chain.from_iterable(epochs), skipped, None))


def _spare_cores() -> int:
    if multiprocessing.current_process().daemon:  # as a sweep's worker may be, which cannot have children
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(MOST_WORKERS, cores // 4)
