"""Which calls were drawn at random. Several uniform samples of one run are together a uniform sample too."""

from __future__ import annotations

from collections.abc import Iterable

from genai_nb.store import Store, label_samples, pages
from genai_nb.store.label_samples import Sample


def positions(samples: Iterable[Sample]) -> list[int]:
    return sorted({position for sample in samples for position in sample.positions})


def trace_ids(store: Store, runs: Iterable[int]) -> set[str]:
    drawn = {run: positions(label_samples.of_run(store, run)) for run in runs}
    return {trace_id for run in drawn if drawn[run] for trace_id in pages.trace_ids(store, drawn[run], run)}
