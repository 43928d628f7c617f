"""Importing a real CoreSight trace, and moving about in it. Without the sample, nothing is run."""

import json
import os
import random

import pytest

from harness import YORE, run
from measure import Figure, PeakMemory, cold_cache, fresh, interleave, ratios, seconds, timed
from remote import serve
from trace_files import copy_of, rewrite
from waits import FLAT

COPIES = 40


def cc1(copies=1):
    try:
        folder = copy_of("etm-cc1")
    except pytest.skip.Exception:
        return None
    rewrite(folder / "cstrace.bin", lambda frames: frames * copies)
    return folder


def importer(folder, *options):
    return lambda: seconds(YORE, "import", folder, "-o", fresh("imported"), *options)


def megabytes_to_import(folder):
    """Of the largest process. The decoders come and go, one for each core at a time."""
    with PeakMemory() as memory:
        importer(folder)()
    return max(memory.peaks.values(), default=0) / 1e3


def import_row(bench):
    copies = max(int(COPIES * bench.workloads.scale), 1)
    short, long = cc1(copies), cc1(4 * copies)
    if not short:
        return
    times = interleave(bench.runs, one=importer(short, "-j", 1), all=importer(short))
    count = json.loads(run(YORE, "flow", "imported", "--summary", "--json").stdout)["instructions"]
    yield Figure("million instructions", [count / time / 1e6 for time in times["all"]], "/s")
    yield Figure(f"{len(os.sched_getaffinity(0))} cores against 1",
                 ratios(times["all"], times["one"]), "x")
    peaks = [megabytes_to_import(folder) for folder in (short, long)]
    yield Figure(f"memory, {4 * count / 1e6:.0f} M instructions", peaks[1:], "MB")
    yield Figure("memory, against a quarter", [peaks[1] / max(peaks[0], 1)], "x", FLAT)


def seek_row(bench):
    folder, chance = cc1(), random.Random(1)
    if not folder:
        return
    importer(folder)()
    (process,) = json.loads(run(YORE, "info", "imported", "--json").stdout)["processes"]
    with cold_cache(), serve("imported") as remote:
        def seek(position):
            remote.monitor(f"seek {position}")
            remote.ask("g")
        times = []
        for _ in range(20 * bench.runs):
            # A segment is read whole, so the place inside it makes no difference.
            position = f"{chance.randrange(process['snapshots'] - 2)}:{chance.randrange(10000)}"
            times.append(timed(seek, position) * 1e3)
    yield Figure("to a random position", times, "ms", 200)
    yield Figure("the slowest of them", [max(times)], "ms", 200)


ROWS = {"trace/import": import_row, "trace/seek": seek_row}
