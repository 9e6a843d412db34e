"""The commands and snippets of the README and the tutorials run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorial-*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w.-]+\.(?:toml|py))\n")


def script(page, folder):
    """One shell script for the page. Its Python snippets share one interpreter, which runs last."""
    lines, snippets = ["set -euo pipefail"], []
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := FILE_NAME.match(text):
            lines.append(f"cat > {named[1]} <<'END_OF_BLOCK'\n{text}END_OF_BLOCK")
        elif language == "python":
            snippets.append(text)
        elif language == "sh":
            # This environment is the one that the set-up lines would make, and the tests are running.
            commands = (command.strip() for line in text.splitlines() for command in line.split(" && "))
            setup = re.compile(
                r"python3 -m venv|(\.venv/bin/)?(pip|pytest)\b|source |git clone|benchmarks/run"
            )
            lines += [command.removeprefix(".venv/bin/") for command in commands if not setup.match(command)]
    (folder / "snippets.py").write_text("\n".join(snippets), encoding="utf-8")
    return "\n".join([*lines, "python snippets.py"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs(page, tmp_path):
    commands = script(page, tmp_path)
    assert "spdebayes" in commands + (tmp_path / "snippets.py").read_text(encoding="utf-8")
    tools = f'python() {{ "{sys.executable}" "$@"; }}\nspdebayes() {{ python -m spdebayes "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    done = subprocess.run(
        ["bash", "-c", tools + commands], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
