"""Measuring a process's anonymous memory; mapped files do not count. Linux only."""

import ctypes
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa


def added_memory(engine, work, *arguments):
    """The most bytes that `work(engine, *arguments)` adds to a new worker, imports aside."""
    engine.arrow("SELECT i || 'a' AS s, sum(i) FROM range(10) AS r(i) GROUP BY s ORDER BY s")
    return peak_memory(lambda: work(engine, *arguments))


def read_through(engine, sql):
    return sum(map(len, pa.RecordBatchReader.from_stream(engine.db.sql(sql))))


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_memory(work):
    """The most anonymous memory that `work` adds to this process, sampled from a thread."""
    samples, done = [anonymous_bytes()], threading.Event()

    def sample():
        while not done.wait(0.0005):
            samples.append(anonymous_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        done.set()
        sampler.join()
    return max(samples) - samples[0]


def anonymous_bytes(process="self"):
    return int(Path(f"/proc/{process}/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024


class _MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def allocated_bytes():
    """What malloc has handed out, without the freed memory that it keeps. See mallinfo2(3)."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    _, _, _, _, mapped, _, _, in_arenas, _, _ = mallinfo().counts
    return mapped + in_arenas
