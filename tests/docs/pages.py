"""Reads a page's fences, and compares the output that it shows with the real one. CONTRIBUTING.md has the rules."""

import re
import textwrap
from dataclasses import dataclass

FENCE = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1``` *$", re.DOTALL | re.MULTILINE)
ANY_ID = r"[0-9a-f]{8,64}"
ANY_NUMBER = r"[-+−]?\d+(?:[,.]\d+)*(?:e[-+]?\d+)?"  # noqa: RUF001
ANY_RULE = r"[─━]+(?: [─━]+)*"
VARIABLE = re.compile(rf"(?P<dots> ?(?:\.\.\.|…) ?)|(?P<id>\b{ANY_ID}\b)|(?P<number>{ANY_NUMBER})|(?P<rule>{ANY_RULE})")
PATTERNS = {"dots": ".*", "id": ANY_ID, "number": ANY_NUMBER, "rule": ANY_RULE}


@dataclass(frozen=True)
class Fence:
    language: str
    title: str | None
    text: str


def fences(markdown):
    for _, language, attributes, text in FENCE.findall(markdown):
        title = re.search(r'title="([^"]+)"', attributes)
        yield Fence(language, title and title[1], textwrap.dedent(text))


def lines_of(text):
    """The lines that are not blank, with those that end in a backslash joined to the next."""
    return [line.strip() for line in text.replace("\\\n", " ").splitlines() if line.strip()]


def transcript(text):
    """Each `$ command` of a console fence, with the lines that are shown below it."""
    commands = []
    for line in lines_of(text):
        if line.startswith("$ "):
            commands.append((line.removeprefix("$ "), []))
        else:
            assert commands, f"A console fence must start with `$ `, and this one starts with: {line}"
            commands[-1][1].append(line)
    return commands


def first_missing(shown, printed):
    """The first of the lines `shown` that is not in the text `printed` after the line before it, or else None."""
    remaining = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown:
        if line in ("...", "…"):
            continue
        pattern = _pattern(" ".join(line.split()))
        if not any(pattern.search(each) for each in remaining):
            return line
    return None


def _pattern(line):
    """Matches the line, whatever its numbers, its ids, the length of its rules, and what stands for its dots."""
    pieces, end = [], 0
    for match in VARIABLE.finditer(line):
        pieces += [re.escape(line[end : match.start()]), PATTERNS[match.lastgroup]]
        end = match.end()
    return re.compile("".join([*pieces, re.escape(line[end:])]))
