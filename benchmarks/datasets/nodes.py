"""Made-up series of node exporters, with the labels that the real one gives each metric."""

import itertools
import re

import numpy as np

from benchmarks.datasets.metrics import Samples

JOB = "node"
_CPUS = ("0", "1", "2", "3")
_MODES = ("idle", "iowait", "irq", "nice", "softirq", "steal", "system", "user")
_TCP_STATES = ("established", "fin_wait1", "fin_wait2", "listen", "time_wait", "close_wait", "syn_sent")
_LABELS = {  # by the start of a metric's name. Each combination of the values is a series
    "node_cpu_seconds": {"cpu": _CPUS, "mode": _MODES},
    "node_cpu_guest": {"cpu": _CPUS, "mode": ("nice", "user")},
    "node_cpu": {"cpu": _CPUS},
    "node_schedstat": {"cpu": _CPUS},
    "node_softnet": {"cpu": _CPUS},
    "node_interrupts": {"cpu": _CPUS, "type": ("LOC", "RES", "CAL", "TLB")},
    "node_disk": {"device": ("nvme0n1", "sda", "dm-0")},
    "node_filesystem": {"device": ("/dev/sda1",), "fstype": ("ext4",), "mountpoint": ("/", "/boot", "/var")},
    "node_network": {"device": ("eth0", "eth1", "lo")},
    "node_arp": {"device": ("eth0", "eth1")},
    "node_hwmon_chip": {"chip": ("platform_coretemp_0",), "chip_name": ("coretemp",)},
    "node_hwmon": {"chip": ("platform_coretemp_0",), "sensor": ("temp1", "temp2")},
    "node_cooling": {"name": _CPUS, "type": ("Processor",)},
    "node_processes_state": {"state": ("D", "I", "R", "S")},
    "node_scrape": {"collector": ("cpu", "diskstats", "filesystem", "loadavg", "meminfo", "netdev", "stat")},
    "node_systemd_units": {"state": ("activating", "active", "deactivating", "failed", "inactive")},
    "node_systemd_socket": {"name": ("dbus.socket", "ssh.socket")},
    "node_tcp": {"state": _TCP_STATES},
    "node_udp": {"ip": ("v4", "v6"), "queue": ("rx", "tx")},
    "": {},
}
_COUNTER = re.compile(r"_total$|^node_(netstat|vmstat)_")
_CONSTANT = re.compile(r"Total|size|_max|_min_|limit|speed|mtu|boot|crit|names")


def host(number):
    return f"10.0.0.{number + 1}:9100"


def generate(names, hosts, scrapes):
    """Counters rise, some of them seldom; limits stay; other gauges wander."""
    random, labels, rows = np.random.default_rng(3), [], []
    for number, name in itertools.product(range(hosts), names):
        own = next(each for start, each in _LABELS.items() if name.startswith(start))
        for values in itertools.product(*own.values()):
            labels.append({"__name__": name, "instance": host(number), "job": JOB})
            labels[-1] |= dict(zip(own, values, strict=True))
            level = 10 ** random.uniform(0, 9 if "bytes" in name else 3)
            if _COUNTER.search(name):
                rises = random.poisson(level / 100, scrapes) / (100 if "seconds" in name else 1)
                rows.append((rises.cumsum() + round(level * 1000)).round(2))
            else:
                drift = 0 if _CONSTANT.search(name) else 0.002
                rows.append((level * np.exp(random.normal(0, drift, scrapes).cumsum())).round())
    return Samples(labels, np.array(rows))
