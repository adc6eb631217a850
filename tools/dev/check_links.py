#!/usr/bin/env python3
"""Fails unless every relative link in the given Markdown pages leads to a file, and every anchor to a heading."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit


def prose(page: Path) -> str:
    """The page's text, with empty lines in place of its code blocks."""
    text = page.read_text(encoding="utf-8")
    return re.sub(r"^ *```.*?^ *```", lambda block: "\n" * block[0].count("\n"), text, flags=re.MULTILINE | re.DOTALL)


@cache
def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives to the page's headings. A repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    for number, line in enumerate(prose(page).splitlines(), start=1):
        for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", line)):
            url = urlsplit(link)
            if url.scheme:
                continue
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists():
                yield f"{page}:{number}: {link}: no such file"
            elif url.fragment and target.suffix == ".md" and url.fragment not in anchors(target):
                yield f"{page}:{number}: {link}: no such heading"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, nargs="+")
    problems = [problem for page in parser.parse_args().pages for problem in broken_links(page)]
    for problem in problems:
        print(problem)
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
