"""The Python in README.md and docs/ runs: a page's blocks in order, in one namespace."""

import doctest
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
OPTIONAL = {"torch", "jax", "numba", "matplotlib", "scipy", "pandas", "dask", "surprise", "cornac"}

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def run_page(page, namespace):
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        indent, language, code = fence.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        line = text.count("\n", 0, fence.start(3))
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), namespace)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
            test.globs = namespace  # a doctest would otherwise work on a copy
            runner = doctest.DebugRunner(
                optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            )
            try:
                doctest.DocTestRunner.run(runner, test, clear_globs=False)
            except doctest.UnexpectedException as stop:
                raise stop.exc_info[1] from None
            except doctest.DocTestFailure as stop:
                place = f"{page.name}, line {line + stop.example.lineno + 1}"
                raise AssertionError(f"{place} says\n{stop.example.want}not\n{stop.got}") from None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    try:
        run_page(page, vars(module))
    except ImportError as error:
        package = (getattr(error.__cause__ or error, "name", None) or "").partition(".")[0]
        if package not in OPTIONAL or find_spec(package):
            raise
        pytest.skip(f"the page needs {package}")


def test_a_wrong_page_fails(tmp_path):
    page = tmp_path / "page.md"
    blocks = (
        "```python\nx = 1\n```\n```sh\nexit\n```\n- A list:\n  ```pycon\n  >>> y = x + 1\n  ```\n"
    )
    page.write_text(blocks + "```python\nassert y == 2\n```\n```pycon\n>>> y\n3\n```\n")
    with pytest.raises(AssertionError, match="line 15 says\n3\nnot\n2"):
        run_page(page, {})
