"""Datasets, and files of rows."""

import genai_nb as gn
from tests.views.screen import Screen


def measure(bench):
    rows, dataset = bench.rows, gn.create_dataset("questions")
    bench.time("merge new records", lambda: dataset.merge_records(rows))
    bench.time("merge them again", lambda: dataset.merge_records(rows))
    middle = bench.time("read them all", lambda: dataset.records)[len(rows) // 2].dataset_record_id
    bench.time("edit one", lambda: dataset.update_record(middle, expectations={"team": "legal"}))
    bench.time("diff of that version", dataset.diff)
    for suffix in ("csv", "jsonl", "xlsx"):
        path = bench.folder / f"rows.{suffix}"
        bench.time(f"export to .{suffix}", lambda path=path: dataset.export(path))
        bench.time(f"read_rows of .{suffix}", lambda path=path: len(gn.read_rows(path)))

    screen = Screen(dataset)
    bench.time("widget: first frame", lambda: screen.html)
    bench.click("next page", screen, screen.view, "page", by=1)
    bench.click("search", screen, screen.view, "search", text="order 7:")
