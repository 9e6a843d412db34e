"""The commands and snippets of the README and the tutorials run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/predict.md", *sorted(ROOT.glob("docs/tutorial-*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w.-]+\.(?:toml|py))\n")


# This environment is the one that these lines would make, and the tests are running.
SETUP = re.compile(r"python3 -m venv|(\.venv/bin/)?(pip|pytest)\b|source ")
SHELL = f'set -euo pipefail\nspdebayes() {{ "{sys.executable}" -m spdebayes "$@"; }}\n'


def statement(language, text):
    """A block as Python: a file to save, a snippet, or commands for the shell."""
    if named := FILE_NAME.match(text):
        return f"__import__('pathlib').Path({named[1]!r}).write_text({text!r}, encoding='utf-8')"
    if language != "sh":
        return text if language == "python" else ""
    commands = (command.strip() for line in text.splitlines() for command in line.split(" && "))
    script = "\n".join(command.removeprefix(".venv/bin/") for command in commands if not SETUP.match(command))
    return f"__import__('subprocess').run(['bash', '-c', {SHELL + script!r}], check=True)"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs(page, tmp_path):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    assert any("spdebayes" in text for _, text in blocks)
    (tmp_path / "page.py").write_text("\n".join(statement(*block) for block in blocks), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
