"""The examples in the README and the manual. Run this file to renew their outputs and pictures."""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ROOT / "docs" / "images"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A text block that follows an example at once is its output.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)


def run_examples(page):
    """What each prints. Their files go to the current folder."""
    namespace, outputs = {"__name__": "__main__"}, []
    for code, _ in EXAMPLE.findall(page.read_text("utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), namespace)
        outputs.append(re.sub(r" +$", "", printed.getvalue(), flags=re.M))
    return outputs


def renew(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs = iter(run_examples(page))
        for picture in Path().glob("*.png"):
            shutil.copy(picture, IMAGES)

    def with_output(match):
        printed = next(outputs)
        return f"```python\n{match[1]}```\n" + (printed and f"\n```text\n{printed}```\n")

    page.write_text(EXAMPLE.sub(with_output, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    for each in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        renew(each)
