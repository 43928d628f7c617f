"""`record --trace` against the software trace unit, and replay with what it captured."""

import errno
import json
import re
from pathlib import Path

import pytest

from harness import build, gdb_values, line_of, record, require, run, yore
from trace_files import addresses, addresses_by_perf, build_with_encoder, flow_of, symbols_of

HARDWARE = Path("/sys/bus/event_source/devices/intel_pt")
SYSFS = {
    "type": "42", "tsc_art_ratio": "200:2", "max_nonturbo_ratio": "24",
    "format/pt": "config:0", "format/cyc": "config:1", "format/mtc": "config:9",
    "format/tsc": "config:10", "format/noretcomp": "config:11", "format/branch": "config:13",
    "format/mtc_period": "config:14-17", "format/cyc_thresh": "config:19-22",
    "format/psb_period": "config:24-27", "caps/mtc": "1", "caps/psb_cyc": "1",
    "caps/mtc_periods": "249", "caps/psb_periods": "17", "caps/cycle_thresholds": "1ff",
}

pytestmark = pytest.mark.usefixtures("stub")


def soft_unit(**settings):
    """The environment that gives yore the software unit."""
    for name, text in SYSFS.items():
        path = Path("sysfs/intel_pt") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    library = build_with_encoder("trace/soft_unit", "-shared", "-fPIC", "-U_FORTIFY_SOURCE")
    return {"LD_PRELOAD": str(library), "SOFT_UNIT_SYSFS": str(Path("sysfs").resolve()),
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            **{f"SOFT_UNIT_{name.upper()}": str(value) for name, value in settings.items()}}


def spinner():
    return build("trace/spin", "-O1", "-static", "-pthread")


def address(name):
    return symbols_of(spinner())[name]


def record_spinner(*options, **settings):
    recording = record(spinner(), options=options, env=soft_unit(**settings))
    assert recording.stdout == "500500\n"
    return recording


def positions_of(recording, name):
    wanted = f'"pc":"{address(name):#x}"'
    lines = yore("flow", recording, "--json").stdout.splitlines()
    return [json.loads(line)["position"] for line in lines if wanted in line]


def time_between(recording, *points):
    return yore("time", recording, *points, "--json").rows[0]


def assert_total_is_exact(recording):
    line = line_of("trace/spin.c", "the total is whole")
    shown = recording.gdb("handle SIGUSR1 nostop", f"break {line}", "continue", "print total")
    assert gdb_values(shown) == ["500500"]


def test_threads_a_signal_and_a_spin_wait_verify_with_the_true_lap_count():
    recording = record_spinner(count=address("spin_lap"))
    assert recording.info()["trace"] == "pt"
    totals = recording.verify()
    laps = Path("count").stat().st_size
    assert totals["trace_gaps"] == 0 and totals["traced_branches"] > laps > 2
    assert len(positions_of(recording, "spin_lap")) == laps


def test_without_a_trace_idle_laps_go_uncounted():
    recording = record(spinner(), options=["--trace", "none"], env=soft_unit())
    assert recording.info()["trace"] == "none"
    assert len(positions_of(recording, "spin_lap")) <= 2 * recording.verify()["segments"]


@pytest.mark.parametrize("interval", ["20ms", "100s"])
def test_a_small_ring_wraps_around_within_and_across_segments(interval):
    totals = record_spinner("--trace", "pt", "--interval", interval, ring=4096).verify()
    # The unit sends ten bytes for six branches, and more for the indirect ones.
    assert totals["trace_gaps"] == 0 and totals["traced_branches"] * 10 / 6 > 4096


def test_forks_execs_and_code_written_at_run_time_verify():
    program = build("trace/family", "-O1", "-static")
    recording = record(program, env=soft_unit())
    assert recording.stdout == "1 2 3\n" and len(recording.info()["processes"]) == 3
    assert recording.verify()["trace_gaps"] == 0


def test_one_altered_branch_bit_is_reported_at_its_position():
    recording = record_spinner(lie=address("work_branch"))
    (divergence,) = yore("verify", recording, "--json", status=1).rows[-1]["divergences"]
    position = re.search(r"part at (\d+:\d+)", divergence["message"])[1]
    assert position == positions_of(recording, "work_branch")[0]
    assert "in the replay, but not in the trace" in divergence["message"]
    assert_total_is_exact(recording)


def test_times_and_cycles_come_from_the_trace():
    recording = record_spinner("--interval", "100s")
    laps = positions_of(recording, "work_lap")
    whole = time_between(recording, "start", "end")
    assert whole["source"] == "measured"
    assert 30e6 < whole["time_ns"] < recording.info()["duration_ns"]
    loop = time_between(recording, laps[100], laps[700])
    assert (loop["source"], loop["instructions"]) == ("measured", 1800)
    assert abs(loop["cycles"] - 3 * 1800) <= 3 * 18
    assert 0 < loop["time_ns"] < whole["time_ns"]
    assert "measured" in recording.gdb("monitor when", options=["--at", laps[5]])


@pytest.mark.parametrize("fault", ["overflow", "stall"])
def test_a_loss_leaves_a_gap_in_timing_and_every_value_exact(fault):
    recording = record_spinner("--interval", "100s", **{fault: address("work_lap")})
    assert recording.verify()["trace_gaps"] == 1
    laps = positions_of(recording, "work_lap")
    assert len(laps) == 1000
    assert time_between(recording, "0:100", "0:200")["source"] == "measured"
    assert time_between(recording, laps[10], laps[12])["source"] == "estimated"
    assert_total_is_exact(recording)
    assert ("overflowed" in recording.result.stderr) == (fault == "stall")


@pytest.mark.parametrize("fault", ["overflow", "stall"])
def test_the_trace_resumes_in_the_segment_after_a_loss(fault):
    recording = record_spinner(**{fault: address("spin_lap")})
    assert recording.verify()["trace_gaps"] in (1, 2)
    laps = positions_of(recording, "work_lap")
    assert time_between(recording, laps[10], laps[12])["source"] == "measured"


def test_a_thread_that_cannot_be_traced_is_recorded_all_the_same():
    recording = record_spinner(refuse=errno.EMFILE, grant=2)
    assert "some threads have no hardware trace" in recording.result.stderr
    totals = recording.verify()
    assert totals["trace_gaps"] > 0 and totals["traced_branches"] > 0


def test_a_forbidden_unit_is_explained_when_asked_for_and_passed_over_otherwise():
    env = soft_unit(refuse=errno.EACCES)
    refusal = yore("record", "-o", "run", "--trace", "pt", "true", env=env, status=125)
    assert "perf_event_paranoid" in refusal.stderr and not Path("run").exists()
    assert "perf_event_paranoid" in yore("doctor", env=env, status=None).stdout
    assert record("true", env=env).info()["trace"] == "none"


@pytest.mark.parametrize("unit, advice", [("pt", "virtual machines"), ("etm", "coresight drivers")])
def test_an_absent_unit_is_explained(unit, advice):
    env = {**soft_unit(), "SOFT_UNIT_SYSFS": "nowhere"}
    assert advice in yore("record", "--trace", unit, "true", env=env, status=125).stderr


def test_doctor_finds_the_unit():
    rows = yore("doctor", "--json", env=soft_unit(), status=None).rows
    assert [row["available"] for row in rows if row["name"] == "hardware trace"] == [True]


@pytest.mark.skipif(not HARDWARE.exists(), reason="this machine has no Intel PT")
def test_on_hardware_a_capture_verifies_and_an_import_matches_perf():
    recording = record(spinner(), options=["--trace", "pt"])
    assert recording.verify()["traced_branches"] > 1000
    assert time_between(recording, "start", "0:100")["source"] == "measured"

    require("perf")
    run("perf", "record", "-e", "intel_pt//u", "-o", "perf.data", build("trace/subject", "-static"))
    yore("import", "perf.data", "-o", "imported")
    assert set(addresses(flow_of("imported"))) == set(addresses_by_perf("perf.data"))
