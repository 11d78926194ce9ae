"""The manual's links lead somewhere, and its command lines name real commands and options."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from pipeline.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```.*?^```$|(?<=\n\n)(?: {4}[^\n]*\n)+", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|&&|\$\(|/bin/|exec hub) *helmetloop +([^\n&|)]+)", re.MULTILINE)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def command_lines(page):
    """What follows `helmetloop` in the page's code blocks and inline code."""
    code = CODE_BLOCK.findall(page.read_text()) + re.findall(r"`([^`]+)`", prose(page))
    return COMMAND.findall("\n".join(code))


def is_real(line):
    command, words = get_command(app), shlex.split(line, comments=True)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command = command.commands.get(words.pop(0))
        if command is None:
            return False
    options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return {word.partition("=")[0] for word in words if word.startswith("--")} <= {*options, "--help"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_are_real(page):
    assert list(broken_links(page)) == []
    assert [line for line in command_lines(page) if not is_real(line)] == []
