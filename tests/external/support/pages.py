"""Reads the project's Markdown."""

import re

from support.paths import ROOT

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
SPAN = re.compile(r"`([^`]+)`")
# A block in any other language, or in none, is taken for a shell's.
NOT_SHELL = {"json", "python", "text", "ts", "yaml"}


def read(page):
    return (ROOT / page).read_text()


def shell_blocks(text):
    return [body for language, body in FENCE.findall(text) if language not in NOT_SHELL]


def commands(text):
    """Each line of the shell blocks, less its comment, and each span of code that reads as a program with arguments."""
    lines = [line for block in shell_blocks(text) for line in block.replace("\\\n", " ").splitlines()]
    found = [re.sub(r"(^|\s)#.*", "", line) for line in lines]
    found += [span for span in SPAN.findall(FENCE.sub("", text)) if re.match(r"(\w+=\S*\s+)*[a-z.][\w./-]*\s+\S", span)]
    return list(dict.fromkeys(" ".join(it.split()) for it in found if it.strip()))


def links(text):
    return re.findall(r"\]\(([^)\s]+)\)", SPAN.sub("", FENCE.sub("", text)))


def anchors(text):
    """Those that GitHub gives the headings, and those that are written out."""
    prose = FENCE.sub("", text)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    generated = {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}
    return generated | set(re.findall(r'<a id="([^"]+)">', prose))
