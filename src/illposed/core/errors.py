"""Mistakes that the user can mend, and the wording that helps them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """Its message names the cause and the remedy, so the command line shows it without a traceback."""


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
