"""The manual's code runs, its links hold, and its API reference is current."""

import contextlib
import functools
import io
import re
import runpy
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from docs.make_api import reference_page
from examples import photo_patches
from tests.helpers import DATA, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def assert_says_the_same(printed, shown):
    """The same words, and numbers within one of the last digit, which another machine may round the other way."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    for found, expected in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        last_digit = 10.0 ** -len(expected.partition(".")[2]) if "." in expected or abs(int(expected)) > 9 else 0
        assert abs(float(found) - float(expected)) <= 1.01 * last_digit, printed


@functools.cache
def run_code(page):
    """A block of text that follows some code is what that code prints."""
    shutil.copytree(DATA, "tests/data")
    names = {"__name__": page.stem}
    for code, shown in CODE.findall(page.read_text(encoding="utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        if shown:
            assert_says_the_same(printed.getvalue(), shown)
    return names


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


def test_the_new_kind_of_component_finds_the_truth_and_its_likelihood():
    names = run_code(ROOT / "docs" / "architecture.md")
    order = names["fit"]["means"][0, :, 0].argsort()
    weights, means, scales = (names["fit"][name][0, order] for name in ("weights", "means", "scales"))
    assert_allclose(weights, [0.75, 0.25], atol=0.01)
    assert_allclose(means, [[-4, 0], [4, 2]], atol=0.06)
    assert_allclose(scales, [[1, 1], [0.5, 0.5]], rtol=0.1)  # three standard errors
    densities = stats.laplace.pdf(names["X"][:, None], means, scales).prod(axis=2)
    assert_allclose(names["solution"].log_likelihood, np.log(densities @ weights).mean(), atol=1e-6)
    assert (np.diff(names["solution"].run.history_of(0)) > -1e-9).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_hold(page):
    run_code(page)
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


@pytest.mark.parametrize(
    "name", sorted({path.name for path in (ROOT / "examples").glob("*.py")} - {"photo_colours.py", "photo_patches.py"})
)
def test_the_example_gives_output(name, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())


def test_the_example_of_many_components_runs_on_few(capsys):
    photo_patches.main(k=200, n=3000)
    assert "200 components" in capsys.readouterr().out


def test_the_api_reference_is_current():
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == reference_page(), "run python docs/make_api.py"
