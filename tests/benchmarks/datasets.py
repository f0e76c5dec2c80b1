"""Times datasets and files at 100,000 records: python tests/benchmarks/datasets.py [records]"""

import sys
import tempfile
import time
from pathlib import Path

if __name__ == "__main__":
    sys.path.pop(0)  # or this file would stand in for Hugging Face's `datasets`

import genai_nb as gn
from genai_nb import store


def timed(label, step, limit=None):
    start, cpu = time.perf_counter(), time.process_time()
    step()
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    goal = f"  (goal {limit * 1000:,.0f})" if limit else ""
    print(f"{label:<34}{seconds * 1000:>10,.1f} ms{cpu * 1000:>10,.1f} ms of CPU{goal}")


def stored_bytes():
    with store.current().read() as db:
        return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def main(count, folder):
    store.select(folder / "store.db")
    rows = [
        {
            "inputs": {"question": f"How long does the refund for order {n} take to arrive?"},
            "expectations": {"expected_response": f"Order {n} is refunded within five working days."},
            "tags": {"topic": f"topic {n % 20}"},
        }
        for n in range(count)
    ]
    dataset = gn.create_dataset("benchmark")
    timed(f"merge {count:,} new records", lambda: dataset.merge_records(rows), 3)
    timed("merge them again", lambda: dataset.merge_records(rows), 3)
    timed("read them all", lambda: dataset.records)
    ids = [record.dataset_record_id for record in dataset.records[:: count // 100]]
    timed("edit one", lambda: dataset.update_record(ids[50], expectations={"expected_response": "Ten days."}), 0.05)
    timed("merge one", lambda: dataset.merge_records([rows[7] | {"tags": {"checked": "yes"}}]), 0.05)
    timed("diff of the last version", dataset.diff)
    before = stored_bytes()
    for record_id in ids:
        dataset.update_record(record_id, expectations={"expected_response": "Three days."})
    print(f"{'growth of the file for each edit':<34}{(stored_bytes() - before) / len(ids):>10,.0f} bytes")
    for suffix in ("csv", "jsonl", "xlsx"):
        path = folder / f"rows.{suffix}"
        timed(f"export to .{suffix}", lambda path=path: dataset.export(path))
        timed(f"read_rows of .{suffix}", lambda path=path: gn.read_rows(path))
    store.current().close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(temporary))
