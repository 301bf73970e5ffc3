"""Writes docs/reference from the source. The pages are committed, so that they can be read without the site."""

from pathlib import Path

import api_page
import commands_page
import config_pages

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- Made from the source by `scripts/docs reference`. Edit the source, and not this page. -->"


def out_of_date():
    """Each page that differs from what the source now gives, with its new text."""
    pages = {"api": api_page.blocks(), "commands": commands_page.blocks(), **config_pages.pages()}
    texts = {FOLDER / f"{name}.md": "\n\n".join(filter(None, [*blocks, NOTICE])) for name, blocks in pages.items()}
    return {file: text for file, text in texts.items() if not file.exists() or file.read_text("utf-8").strip() != text}


if __name__ == "__main__":
    for file, text in out_of_date().items():
        file.write_text(f"{text}\n", encoding="utf-8", newline="\n")
