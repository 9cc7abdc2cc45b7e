"""The short form of the benchmark `server`."""

import sys

import pytest

from benchmarks.harness.sides import NEW, Side
from benchmarks.suites.server import CLIENTS, measure


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory from /proc")
def test_32_clients_beside_a_writer():
    report = measure(Side(NEW, "oncedb", threads=2), 12, 50_000)
    assert (report.errors, report.wrong) == ([], [])
    assert len(report.seconds) > CLIENTS and report.commits and int(report.status["Batches"])
    assert report.memory_in_quarter(4) < report.memory_in_quarter(3) + 50e6
