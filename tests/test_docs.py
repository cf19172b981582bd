"""The manual's code runs, its links hold, and its API reference is current."""

import re
import runpy

import matplotlib.pyplot as plt
import pytest

from docs.make_api import reference_page
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_hold(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": page.stem}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "name", sorted({path.name for path in (ROOT / "examples").glob("*.py")} - {"photo_colours.py"})
)
def test_the_example_gives_output(name, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())


def test_the_api_reference_is_current():
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == reference_page(), "run python docs/make_api.py"
