import logging
import sqlite3
import stat
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from sqlite_utils.migrations import Migrations

import genai_nb as gn
from genai_nb import store
from genai_nb.exceptions import InvalidInput, StoreError
from genai_nb.store import database, opening, schema
from tests import processes

echo = gn.trace(lambda x: x)


def test_the_default_store_is_in_the_project_root_private_and_ignored_by_git(tmp_path, monkeypatch):
    (tmp_path / "project/deep/er").mkdir(parents=True)
    (tmp_path / "project/pyproject.toml").touch()
    monkeypatch.chdir(tmp_path / "project/deep/er")
    gn.set_tracking_uri(None)
    echo(1)
    monkeypatch.chdir(tmp_path)
    assert len(gn.search_traces()) == 1
    folder = tmp_path / "project/.genai_nb"
    assert gn.get_tracking_uri() == f"sqlite:///{folder / 'store.db'}"
    assert (folder / ".gitignore").read_text() == "*\n"
    if sys.platform != "win32":
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("store.db*")} == {0o600}


@pytest.mark.parametrize(
    "uri", ["databricks", "http://localhost:5000", "postgresql://u:pass1234@h/db", "sqlite:///:memory:"]
)
def test_a_server_address_is_refused_with_the_way_forward(uri):
    with pytest.raises(InvalidInput, match="name a file") as refusal:
        gn.set_tracking_uri(uri)
    assert "pass1234" not in str(refusal.value)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE alembic_version (v)", "MLflow's own"),
        ("CREATE TABLE notes (v)", "another program's"),
        (f"PRAGMA application_id = {opening.APPLICATION_ID}; PRAGMA user_version = 999", "newer genai_nb"),
        (None, "damaged or is no database"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_untouched(tmp_path, script, message):
    path = tmp_path / "other.db"
    if script:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text("question,answer\n" * 100)
    before = path.read_bytes()
    gn.set_tracking_uri("sqlite:///other.db")
    with pytest.raises(StoreError, match=message):
        gn.search_traces()
    assert path.read_bytes() == before
    assert [found.name for found in tmp_path.glob("other.db*")] == ["other.db"]


def test_the_format_version_counts_the_migrations():
    with store.current().read() as db:
        assert db.execute("SELECT count(*) FROM _sqlite_migrations").fetchone()[0] == opening.FORMAT_VERSION


@pytest.mark.parametrize("fails", [False, True])
def test_a_migration_backs_up_first_and_happens_whole_or_not_at_all(fresh_store, monkeypatch, fails):
    echo("kept")
    fresh_store.close()
    later = Migrations("genai_nb")

    @later()
    def add_notes(db):
        db["notes"].create({"text": str})
        if fails:
            db.execute("SELECT no_such_column")

    version = opening.FORMAT_VERSION
    monkeypatch.setattr(schema, "migrations", later)
    monkeypatch.setattr(opening, "FORMAT_VERSION", version + 1)
    if fails:
        with pytest.raises(StoreError):
            gn.search_traces()
    else:
        assert gn.search_traces()["response"].tolist() == ["kept"]
    backup = fresh_store.path.with_name(f"store.db.format-{version}.backup")
    for path, migrated in ((fresh_store.path, not fails), (backup, False)):
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA user_version").fetchone()[0] == version + migrated
            assert db.execute("SELECT count(*) FROM sqlite_master WHERE name = 'notes'").fetchone()[0] == migrated
            assert db.execute("SELECT count(*) FROM traces").fetchone()[0] == 1


@pytest.mark.parametrize(("file_system", "mode"), [("ext4", "wal"), ("nfs4", "delete")])
def test_a_network_file_system_gets_no_write_ahead_log(tmp_path, monkeypatch, file_system, mode):
    mounts = [("/", "ext4"), (str(tmp_path), file_system)]
    partitions = [SimpleNamespace(mountpoint=path, fstype=kind, opts="rw") for path, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    with store.current().read() as db:
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == mode


def test_a_full_disk_costs_one_warning_and_no_call_and_loses_nothing_once_there_is_room(fresh_store, caplog):
    with fresh_store.read() as db:
        db.execute("PRAGMA max_page_count = 1")
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            assert len(echo("x" * 100_000)) == 100_000
            assert gn.search_traces().empty
    assert [record.message.split(".")[0] for record in caplog.records] == ["Traces are not being stored"]
    db.execute("PRAGMA max_page_count = 1000000")
    assert len(gn.search_traces()) == 3


def test_storing_starts_again_by_itself_after_the_queue_has_overflowed(fresh_store, monkeypatch):
    monkeypatch.setattr(database, "MAX_QUEUED", 1)
    with fresh_store.read() as db:
        db.execute("PRAGMA max_page_count = 1")
    echo("x" * 100_000)
    processes.wait_until(lambda: fresh_store.failure and not fresh_store._writer_due)
    db.execute("PRAGMA max_page_count = 1000000")
    echo("dropped")
    processes.wait_until(lambda: not fresh_store.failure, seconds=30)
    echo("kept")
    assert [len(text) for text in gn.search_traces()["response"]] == [4, 100_000]


def test_an_interrupt_during_a_commit_writes_nothing_twice(fresh_store):
    class Interrupted(sqlite3.Connection):
        def commit(self):
            super().commit()
            raise KeyboardInterrupt

    class Note:
        order = 0

        @staticmethod
        def apply(db, batch):
            db.execute("INSERT INTO experiments (name, created_ms) VALUES (random(), 0)")

    gn.search_experiments()
    with fresh_store._lock:
        fresh_store.close()
        fresh_store._db = sqlite3.connect(fresh_store.path, isolation_level=None, factory=Interrupted)
        fresh_store.enqueue(Note())
        with pytest.raises(KeyboardInterrupt):
            fresh_store.flush()
        fresh_store._disconnect()
    assert len(gn.search_experiments()) == 2


def test_an_unusable_store_does_not_break_the_app(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    gn.set_tracking_uri(tmp_path / "file/store.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "shop")
    assert echo(1) == 1


def test_several_processes_create_and_write_one_store_at_once():
    program = """
        import genai_nb as gn
        gn.set_experiment("shared")
        app = gn.trace(lambda i: i)
        for i in range(200):
            app(i)
            if i % 20 == 0:
                gn.log_feedback(trace_id=gn.get_last_active_trace_id(), value=i)
    """
    for process in [processes.start(program) for _ in range(4)]:
        processes.finish(process)
    gn.set_experiment("shared")
    traces = gn.search_traces(return_type="list")
    assert (len(traces), sum(len(trace.info.assessments) for trace in traces)) == (800, 40)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_traces_from_a_pool_of_forked_workers_are_kept():
    processes.run("""
        import multiprocessing, genai_nb as gn

        @gn.trace
        def double(i):
            return 2 * i

        double(100); gn.search_traces(); double(101)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(double, range(20))
    """)
    assert sorted(gn.search_traces()["response"]) == [*range(0, 40, 2), 200, 202]


def test_another_process_reads_and_writes_while_a_slow_scorer_runs():
    entered, release = threading.Event(), threading.Event()

    @gn.scorer
    def slow(outputs):
        entered.set()
        return release.wait(200)

    job = gn.start_evaluation([{"inputs": {}, "outputs": 1}], [slow])
    assert entered.wait(60)
    seen = processes.run("""
        import genai_nb as gn
        from genai_nb.entities import AssessmentSource
        trace, = gn.search_traces(return_type="list")
        gn.log_feedback(trace_id=trace.trace_id, name="slow", value=False, source=AssessmentSource("HUMAN", "a"))
        print(gn.search_runs()["status"][0])
    """)
    release.set()
    assert seen == "RUNNING"
    assert job.result().metrics == {"slow/mean": 0.0}
