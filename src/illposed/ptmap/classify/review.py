"""A page of thumbnails by predicted class, the least sure first."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd
from PIL import Image

from illposed.core.io.files import write_text
from illposed.core.io.images import read_rgb

SIDE, MOST_IN_A_CLASS, MOST_IN_ALL = 112, 100, 2000


def write_review(
    path: Path, labels: pd.DataFrame, names: Sequence[str], files: Sequence[Path] | None, summary: Sequence[str]
) -> None:
    """Writes the page. The index of `labels` gives each item's place in `files`, which is None for feature files."""
    most = max(1, min(MOST_IN_A_CLASS, MOST_IN_ALL // len(names)))
    ordered = dict(list(labels.sort_values("confidence", kind="stable").groupby("label")))
    classes = []
    for name in names:
        own = ordered.get(name, labels[:0])
        shown = [
            {"item": item, "confidence": confidence, "picture": files and _thumbnail(files[place])}
            for place, item, _, confidence in own[:most].itertuples()
        ]
        classes.append({"name": name, "count": len(own), "shown": shown})
    template = jinja2.Template(Path(__file__).with_name("review.html").read_text(encoding="utf-8"), autoescape=True)
    write_text(path, template.render(classes=classes, summary=summary))


def _thumbnail(file: Path) -> str:
    image, content = Image.fromarray(read_rgb(file)), io.BytesIO()
    image.thumbnail((SIDE, SIDE))
    image.save(content, "JPEG", quality=85)
    return base64.b64encode(content.getvalue()).decode()
