"""The code blocks of the README and the docs.

code_blocks.py FOLDER writes each to FOLDER/NAME.inc: C as it is, and any other as a C string.
"""

import json
import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Sample:
    name: str  # "c-api/running" is the first under that page's heading, "c-api/running-2" the next
    language: str
    text: str
    page: Path
    line: int  # where the text begins

    def adapted(self, replacements):
        """The text, with what the test has in place of a user, a device or a path."""
        text = self.text
        for placeholder, value in replacements.items():
            assert placeholder in text, f"{self.name} no longer has {placeholder}"
            text = text.replace(placeholder, str(value))
        return text

    def assert_comments_give(self, printed):
        """Each line must be a comment, or the part of one before a colon."""
        assert printed
        for line in printed.splitlines():
            stated = rf"(#|/\*) {re.escape(line)}(:|$| \*/)"
            assert re.search(stated, self.text, re.MULTILINE), f"{self.name} prints {line}"


def samples_of(page):
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    section, seen = page.stem, Counter()
    for position, token in enumerate(tokens):
        if token.type == "heading_open":
            words = re.findall(r"\w+", tokens[position + 1].content.lower())
            section = f"{page.stem}/{'-'.join(words)}"
        elif token.type in ("fence", "code_block"):
            seen[section] += 1
            name = section if seen[section] == 1 else f"{section}-{seen[section]}"
            line = token.map[0] + 1 + (token.type == "fence")
            yield Sample(name, token.info.strip(), token.content, page, line)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SAMPLES = {sample.name: sample for page in PAGES for sample in samples_of(page)}


def extract(folder):
    for stale in folder.glob("*/*.inc"):
        stale.unlink()
    for sample in SAMPLES.values():
        path = folder / f"{sample.name}.inc"
        path.parent.mkdir(parents=True, exist_ok=True)
        is_c = sample.language == "c"
        text = sample.text if is_c else json.dumps(sample.text.strip(), ensure_ascii=False)
        path.write_text(f'#line {sample.line} "{sample.page.relative_to(ROOT)}"\n{text}\n', "utf-8")


if __name__ == "__main__":
    extract(Path(sys.argv[1]))
