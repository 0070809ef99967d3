"""The manual's examples run, its links lead somewhere, and its generated pages are fresh."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tfbridge
from tfbridge import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    """Those on the example model, or on what earlier ones made of it."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        shlex.split(each, comments=True)[1:]
        for each in lines
        if re.match(r"tfbridge .*shapes", each)
    ]


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands(page, workplace):
    assert [each for each in commands(page) if cli.main(each)] == []


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "examples/" in "".join(blocks(p, "python"))],
    ids=lambda page: page.name,
)
def test_python_examples(page, workplace):
    """In a process of their own, as they register passes and kernels."""
    assert not any(map(cli.main, commands(page)))
    code = "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_links():
    links = [
        (p, t)
        for p in PAGES
        for t in re.findall(r"\]\((?!http)([\w./-]+)[)#]", p.read_text("utf-8"))
    ]
    assert [
        (page.name, target) for page, target in links if not (page.parent / target).exists()
    ] == []


def test_the_public_names_are_listed():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in tfbridge.__all__ if not re.search(rf"[`.]{name}\b", page)] == []


def test_generated_pages_are_fresh(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "make_docs.py", tmp_path], check=True)
    stale = [
        p.name
        for p in tmp_path.iterdir()
        if p.read_bytes() != (ROOT / "docs" / p.name).read_bytes()
    ]
    assert stale == [], "run `make docs`"
