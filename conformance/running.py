"""Runs each file in a process of its own, so that a crash or a hang costs only the record that caused it."""

import itertools
import multiprocessing
import os
import tempfile
from dataclasses import dataclass

from conformance.records import Record, read_records
from conformance.verdicts import Judge, Verdict

TIMEOUT = 30.0  # seconds for one record, on both engines
_DIED, _HUNG = "the process died", "no answer in time"

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


@dataclass(frozen=True)
class Outcome:
    record: Record
    verdict: Verdict
    reason: str
    details: str

    def __str__(self):
        sql = " ".join(self.record.sql.split())
        return f"{self.record.path.name}:{self.record.line}: {sql[:400]}\n      {self.details[:300]}".rstrip()


def run_file(path, timeout=TIMEOUT, every=1):
    """An outcome for each statement, and for one query in `every`."""
    count = itertools.count(1)
    records = [record for record in read_records(path) if not record.is_query or not next(count) % every]
    return run_records(records, Judge, timeout)


def run_records(records, judge_class, timeout):
    """After a crash, a new process replays the statements and goes on."""
    outcomes = []
    while len(outcomes) < len(records):
        replay = [o.record for o in outcomes if not o.record.is_query and o.verdict is not Verdict.CRASHED]
        ours, theirs = _processes.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as folder, ours:
            work = judge_class, folder, replay, records[len(outcomes) :], theirs
            process = _processes.Process(target=_judge_records, args=work, daemon=True)
            process.start()
            theirs.close()
            try:
                for record in records[len(outcomes) :]:
                    outcomes.append(Outcome(record, *_next_verdict(ours, process, timeout)))
                    if outcomes[-1].reason in (_DIED, _HUNG):
                        break
            finally:
                process.kill()
                process.join()
    return outcomes


def _next_verdict(pipe, process, timeout):
    try:
        if pipe.poll(timeout):
            return pipe.recv()
    except EOFError:
        process.join()
        return Verdict.CRASHED, _DIED, f"exit code {process.exitcode}"
    return Verdict.CRASHED, _HUNG, f"{timeout:g} seconds"


def _judge_records(judge_class, folder, replay, records, pipe):
    os.chdir(folder)  # whatever the file writes goes there
    judge = judge_class()
    for record in replay:
        judge.judge(record)
    for record in records:
        pipe.send(judge.judge(record))


def files_in(paths):
    return [file for path in paths for file in (sorted(path.rglob("*.test")) if path.is_dir() else [path])]
