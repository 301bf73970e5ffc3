"""The schemas that stand in for a method's, when a config names a plain LightningModule and data module."""

import re
from typing import Annotated, Any, ClassVar, Literal

from illposed.core.caveats import Caveat
from illposed.core.errors import listing
from illposed.core.parts import Part, PartOr
from illposed.core.protocol import DataConfig, Method, ModelConfig
from illposed.core.saved import Trained

DEFAULT_EPOCHS = 10
METHOD = Method("lightning", metrics=lambda columns: [], load="illposed.lab.plain.saved.load")
SPLIT_KEY = re.compile("seed|split|fold(?!er)|(val|test|train)_?(size|frac|ratio|share|pct)")
LOWER = re.compile(r"loss|err(or)?|r?mse|mae|mape|nll|ece|perplexity|ppl|[wc]er|fid|lpips|distance|bpd")
HIGHER = re.compile(r"acc(uracy)?\d*|top\d+|f1|au(ro)?c|psnr|ssim|r2|m?iou|dice|precision|recall|m?ap|bleu|reward")


class PlainModel(ModelConfig):
    method: ClassVar[Method] = METHOD
    trains_in_parallel: ClassVar[bool] = True

    model: Annotated[Part, PartOr()]
    """The LightningModule's class, with its arguments."""

    def node(self) -> dict[str, Any]:
        return self.model.node()

    def build(self, data: Any, seed: int) -> Any:
        return self.model()


class PlainData(DataConfig):
    method: ClassVar[Method] = METHOD

    data: Annotated[Part | None, PartOr(None)]
    """The data module's class, with its arguments. Without one, the LightningModule's own loaders are used."""

    def node(self) -> dict[str, Any]:
        return self.data.node() if self.data else {"_target_": None}

    def build(self) -> Any:
        return self.data() if self.data else None

    def moves_split(self, key: str) -> bool:
        return bool(SPLIT_KEY.search(key))

    def seen_by(self, trained: Trained, data: Any) -> list[Caveat]:
        theirs, own = trained.data, self.node()
        moved = [
            f"data.{key}" for key in {**theirs, **own} if self.moves_split(key) and theirs.get(key) != own.get(key)
        ]
        text = f"Overlap: the model may have learnt from these test items, since it had another {listing(moved)}"
        return [Caveat("overlap", text)] if theirs and moved else []


def direction_of(name: str) -> Literal["lower", "higher"] | None:
    """Which way a logged metric is better, if a word of its name tells."""
    words = re.split(r"[^a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if any(map(LOWER.fullmatch, words)):
        return "lower"
    return "higher" if any(map(HIGHER.fullmatch, words)) else None


def headline_of(names: list[str]) -> str:
    """The first that was logged, but a loss only if there is nothing else whose direction is known."""
    names = [name for name in names if not re.search("_step($|/)", name)] or names  # those are of one batch
    return next((name for name in names if direction_of(name) and "loss" not in name.lower()), names[0])
