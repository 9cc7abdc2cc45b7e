"""The short form of `python -m benchmarks.server`."""

import sys

import pytest

from benchmarks.server import CLIENTS, measure


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory from /proc")
def test_32_clients_beside_a_writer():
    report = measure(12, 50_000)
    assert (report.errors, report.wrong) == ([], [])
    assert len(report.seconds) > CLIENTS and report.commits and int(report.status["Batches"])
    assert report.memory_in_quarter(4) < report.memory_in_quarter(3) + 50e6
