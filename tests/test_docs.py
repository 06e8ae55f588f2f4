"""Runs each page's Python and Bash examples, in order, in an empty folder."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from pyg_gnn.cli import main

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {page.name: BLOCK.findall(page.read_text(encoding="utf-8")) for page in DOCS.glob("*.md")}


def run_line(line):
    if not line.startswith("pyg-gnn "):
        return subprocess.run(line, shell=True).returncode
    with pytest.raises(SystemExit) as stop:  # in this process, which has imported torch already
        main(shlex.split(line, comments=True)[1:])
    return stop.value.code


@pytest.mark.parametrize("page", sorted(name for name, blocks in PAGES.items() if blocks))
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for number, (language, code) in enumerate(PAGES[page]):
        if language == "python":
            script = tmp_path / f"example{number}.py"  # PyG reads a layer's source
            script.write_text(code, encoding="utf-8")
            exec(compile(code, script, "exec"), names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                assert run_line(line) == 0, line


def test_links_between_pages_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
