"""The examples of the manual run, and its links resolve."""

import re
from pathlib import Path

import restabench
from restabench.cli import main

PROJECT_DIRECTORY = Path(__file__).parents[1]
PAGES = [*sorted(PROJECT_DIRECTORY.glob("*.md")), *sorted(PROJECT_DIRECTORY.glob("docs/*.md"))]


def read_examples(page_name, language):
    text = (PROJECT_DIRECTORY / "docs" / page_name).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def read_relative_links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8"))


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in read_anchors(target))


def test_relative_links_resolve():
    links = [(page, link) for page in PAGES for link in read_relative_links(page)]
    assert links
    assert [(page.name, link) for page, link in links if not is_valid_link(page, link)] == []


def test_spec_examples_pass_on_distilgpt2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in read_examples("specs.md", "yaml"):
        file_name = example.partition("\n")[0].removeprefix("# ")
        Path(file_name).write_text(example)
    assert main(["run", "nightly.resta.yaml", "--model", "distilgpt2"]) == 0


def test_python_example_finds_planted_delay():
    code = read_examples("python.md", "python")[0]
    namespace = {}
    exec(code, namespace)
    by_delay = namespace["scores"].query("metric == 'rsa_lag'").groupby("delay_s")["value"].mean()
    assert by_delay.idxmax() == 4


def test_tutorial_draws_rising_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = read_examples("tutorial.md", "python")
    assert len(code.splitlines()) < 40
    exec(code, {})
    assert Path("training.pdf").read_bytes().startswith(b"%PDF")
    assert restabench.compare("out", a={"step": 20}, b={"step": 0})["low"].item() > 0
