"""Notes that must stand wherever a run's figures do."""

from typing import Literal, Self

Kind = Literal["simulated", "embedded", "pretrained", "overlap", "estimated", "budget", "unreliable", "debugging"]


class Caveat(str):
    """A note with a kind. Every comparison and table of the run repeats it, whatever its wording."""

    kind: Kind

    def __new__(cls, kind: Kind, text: str) -> Self:
        caveat = super().__new__(cls, text)
        caveat.kind = kind
        return caveat

    def __getnewargs__(self) -> tuple[Kind, str]:  # type: ignore[override]
        return self.kind, str(self)
