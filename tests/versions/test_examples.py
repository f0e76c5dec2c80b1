import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["prompts.md", "app-versions.md"])
def test_the_examples_of_a_page_run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), names)
    assert names["result"].passed
