"""Ctrl-C and SIGTERM, put off until the end of a step so that a checkpoint can be saved."""

import signal
import threading
from collections.abc import Iterator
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
    in_main_thread = threading.current_thread() is threading.main_thread()
    ours = {
        number: handler
        for number, handler in defaults.items()
        if in_main_thread and signal.getsignal(number) == handler
    }
    for number in ours:
        signal.signal(number, request)
    try:
        yield
        if _requested.is_set():
            raise Interrupted
    finally:
        _requested.clear()
        for number, handler in ours.items():
            signal.signal(number, handler)


@contextmanager
def at_once() -> Iterator[None]:
    """SIGTERM and a closed terminal unwind as Ctrl-C does, so that no draft is left behind."""

    def stop(number: int, frame: Any) -> None:
        raise Interrupted

    numbers = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    ours = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in ours:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
