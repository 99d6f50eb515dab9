"""Runs the examples of README.md and docs/.

Each page gets a folder with model.pt, which takes a 1x64 tensor, and with the page's rule file as my.rules.
"""

import os
import re
import runpy
import shlex
from pathlib import Path

import pytest
import torch

import torchgraft

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMAND = re.compile(r"(?m)^(?:\$ )?((?:\w+=\S+ )*)(?:\S*python3? -m |\S*/)?torchgraft (.+)")


def blocks(page, languages):
    return re.findall(rf"(?ms)^```(?:{languages})\n(.*?)^```", page.read_text())


def commands(page):
    return COMMAND.findall("".join(blocks(page, "sh|bash|console")).replace("\\\n", ""))


def pages_with(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def folder(command, page):
    rules = [text for text in blocks(page, "text") if re.search(r"(?m)^rule ", text)]
    Path("my.rules").write_text("".join(rules))
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run_in_order(page, folder):
    source = "\n".join(blocks(page, "python"))
    Path("example.py").write_text(source)
    runpy.run_path(os.path.abspath("example.py"), run_name=f"example_of_{page.stem}")
    if re.search(r"torchgraft\.(bench|explain|verify)\(", source):
        assert torchgraft.stats()["compiled_calls"] > 0


@pages_with(commands)
def test_commands_succeed(page, folder, command):
    for variables, line in commands(page):
        arguments = shlex.split(line, comments=True)
        with pytest.MonkeyPatch.context() as environment:
            for variable in shlex.split(variables):
                environment.setenv(*variable.split("=", 1))
            result = command("", *arguments, *(["--seconds", "0"] if arguments[0] == "bench" else []))
        assert result.status == 0, f"{line}\n{result.err}"
        assert result.out


@pages_with(lambda page: "<!-- from " in page.read_text())
def test_excerpts_are_from_code_that_is_built(page):
    excerpts = re.findall(r"(?ms)^<!-- from (\S+) -->\n```\w+\n(.*?)^```", page.read_text())
    assert excerpts
    for path, text in excerpts:
        assert " ".join(text.split()) in " ".join((ROOT / path).read_text().split()), path


def test_the_listings_are_what_the_compiler_prints(capsys, tmp_path):
    page = ROOT / "docs" / "architecture.md"
    (tmp_path / "example.py").write_text(blocks(page, "python")[0])
    runpy.run_path(str(tmp_path / "example.py"), run_name="listed_example")
    printed = " ".join(capsys.readouterr().out.split())
    listings = re.findall(r"(?ms)^<!-- printed -->\n```text\n(.*?)^```", page.read_text())
    assert listings
    assert [text for text in listings if " ".join(text.split()) not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([\w./]*)(?:#([\w-]+))?\)",
        re.sub(r"(?ms)^```.*?^```|`[^`\n]*\]\(.*?`", "", page.read_text()),
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        titles = re.findall(r"(?m)^#+ (.+)", target.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
        ]


def test_the_reference_has_every_public_name_and_variable():
    reference = (ROOT / "docs" / "api.md").read_text()
    sources = [path for folder in ("csrc", "passes") for path in (ROOT / folder).rglob("*.cpp")]
    variables = {name for path in sources for name in re.findall(r'"(TORCHGRAFT\w*)"', path.read_text())}
    assert set(re.findall(r"(?m)^\| `(TORCHGRAFT\w*)`", reference)) == variables
    assert [name for name in torchgraft.__all__ if not re.search(rf"`{name}\b", reference)] == []
