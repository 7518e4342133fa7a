import importlib
import re
from pathlib import Path

from code_blocks import SAMPLES
from docs_driver import CLAIMED

HERE = Path(__file__).parent
DIAGRAMS = {"architecture/architecture"}


def test_every_sample_is_run_or_listed():
    for module in HERE.glob("test_*.py"):
        importlib.import_module(module.stem)
    fragments = "".join(path.read_text() for path in HERE.glob("fragments/*.c"))
    included = set(re.findall(r'^#include "(.+)\.inc"', fragments, re.MULTILINE))
    assert SAMPLES.keys() == CLAIMED | included | DIAGRAMS, "see docs/testing.md#the-samples"
