"""Progress bars on standard error, which stay quiet for short work and sparse in a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(items, desc=label, file=sys.stderr, leave=False, delay=2, mininterval=interval, miniters=0, **options)
