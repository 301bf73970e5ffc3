"""Listing users' folders, and writing files whole or not at all."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from illposed.core.errors import UserError
from illposed.core.places import outputs_root

LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin"}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp"}


def visible_files(path: Path) -> list[Path]:
    """The file itself, or all below a folder but what file managers leave, in one order on every system."""
    if not path.is_dir():
        return [path]
    with os.scandir(path) as entries:
        shown = sorted(
            (each.name, each.is_dir()) for each in entries if each.name[0] != "." and each.name.lower() not in LITTER
        )
    files = []
    for name, is_folder in shown:
        if not is_folder:
            files.append(path / name)
        elif (path / name).resolve() != outputs_root().resolve():  # our own figures are no input
            files += visible_files(path / name)
    return files


def image_files(path: Path) -> list[Path]:
    return [file for file in visible_files(path) if file.suffix.lower() in IMAGE_SUFFIXES]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden draft beside `path`, which takes its place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        for pause in (0.05, 0.2, 1.0, None):  # Windows refuses while another process is reading the file
            try:
                draft.replace(path)
                break
            except PermissionError:
                if pause is None:
                    raise
                time.sleep(pause)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy, or delete its folder.") from error


def check_format(content: dict[str, Any], known: int, path: Path) -> None:
    if content["format"] > known:
        raise UserError(
            f"{path} has format {content['format']}, and this release reads up to {known}. Upgrade illposed."
        )
