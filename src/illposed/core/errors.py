"""Mistakes that the user can mend, and the wording that helps them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """Its message names the cause and the remedy, so the command line shows it without a traceback."""


class ChangedError(UserError):
    """An input or some code changed while it was in use, so the result belongs to neither version of it."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {error.name}. Install it with: pip install 'illposed[{extra}]'") from error


def listing(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them all when none is near."""
    spellings = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]}?"
    return f"Choose from: {listing(spellings.values(), most=30)}."


def readable(text: str) -> str:
    """With the bytes of a file name that are not UTF-8 spelled out, as in caf\\xe9, so that any format can hold it."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
