"""Ctrl-C and SIGTERM, put off until the end of a step so that a checkpoint can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_requested = threading.Event()


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Lightning would turn into an exit of its own."""


def is_requested() -> bool:
    return _requested.is_set()


@contextmanager
def deferred() -> Iterator[None]:
    """A second signal stops at once. A signal that a launcher already handles is left to it."""

    def request(number: int, frame: Any) -> None:
        if _requested.is_set():
            raise Interrupted
        _requested.set()

    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    with _handled(defaults, request):
        try:
            yield
            if _requested.is_set():
                raise Interrupted
        finally:
            _requested.clear()


@contextmanager
def at_once() -> Iterator[None]:
    """SIGTERM and a closed terminal unwind as Ctrl-C does, so that no draft is left behind."""

    def stop(number: int, frame: Any) -> None:
        raise Interrupted

    numbers = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    with _handled(dict.fromkeys(numbers, signal.SIG_DFL), stop):
        yield


@contextmanager
def _handled(defaults: Mapping[Any, Any], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Takes over those signals that still have their default handlers, and gives them back afterwards."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    ours = [number for number, default in defaults.items() if in_main_thread and signal.getsignal(number) == default]
    for number in ours:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, defaults[number])
