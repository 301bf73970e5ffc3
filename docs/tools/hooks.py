"""MkDocs hooks: maths becomes MathML, which browsers draw with no script, and nothing may load from another host."""

import html
import logging
import re

from latex2mathml.converter import convert

log = logging.getLogger("mkdocs.hooks")  # under --strict, a warning fails the build
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
REMOTE = re.compile(r'<(?:img|script|link|iframe|source)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]*)"')
# Where latex2mathml's output would look other than TeX's.
SPACING = {
    r"<mi>(&#x000B1;|;)</mi>": r"<mo>\1</mo>",
    r"<mi>&#x0007E;</mi>": "<mo>&#x0223C;</mo>",  # \sim
    r"<mi>(ln|log|exp|sin|cos|tanh)</mi>": r'<mo lspace="0.17em" rspace="0.17em">\1</mo>',
    r"<mo>(&#x02016;|&#x0007C;|&#x0002F;)</mo>": r'<mo stretchy="false" lspace="0" rspace="0">\1</mo>',
}


def on_page_content(content, page, **_):
    def as_mathml(match):
        tag, latex = match[1], html.unescape(match[2])
        latex = re.sub(r"\\arg(?![a-z])", r"\\operatorname{arg}", latex)  # which latex2mathml lacks
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        for pattern, replacement in SPACING.items():
            mathml = re.sub(pattern, replacement, mathml)
        for command in re.findall(r"\\[a-zA-Z]+", mathml):
            log.warning("%s: %s cannot be rendered, in %s", page.file.src_uri, command, latex)
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    return FORMULA.sub(as_mathml, content)


def on_post_page(output, page, **_):
    for address in REMOTE.findall(output):
        log.warning("%s would load %s from another host", page.file.src_uri, address)
