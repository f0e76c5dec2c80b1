import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/trusting-judges.md"


def test_the_examples_of_the_page_run(provider):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)), names)
    estimate = names["estimate"]
    assert estimate.raw == 0.5 < estimate.low < 0.75 < estimate.high
    assert names["aligned"].alignment.spent.calls == 90
