"""The Python examples of the README and of every page run as written, and the links between pages lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What the prose says of its examples, beyond their own assertions.
CLAIMS = {
    "analysis": "[trace.inputs['question'] for trace in mistakes] == ['The box came empty']",
    "app-versions": "result.passed",
    "judges": "result.summary['errors'].sum() == 0",
    "prompts": "result.passed",
    "scorers": "result.summary['errors'].sum() == 0",
    "trusting-judges": "estimate.raw == 0.5 < estimate.low < 0.75 < estimate.high"
    " and aligned.alignment.spent.calls == 90",
}


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.stem)
def test_the_examples_of_a_page_run(provider, page):
    names = {"__name__": "__main__"}
    exec("\n".join(examples(page)), names)
    if page.stem in CLAIMS:
        assert eval(CLAIMS[page.stem], names)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
