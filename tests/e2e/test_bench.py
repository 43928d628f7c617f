"""The benchmark still runs. Its figures are not judged here."""

import json
from pathlib import Path

from harness import ROOT, YORE, run

# Takes rr's command lines, and does the work with yore.
PEER = f"""#!/bin/sh
[ "$1" = replay ] && exec {YORE} verify "$3"
exec {YORE} "$@"
"""


def test_rows_are_measured_beside_a_peer_and_written_as_json():
    Path("peer").write_text(PEER)
    Path("peer").chmod(0o755)
    rows = ["record/startup", "replay/gzip", "wait/open", "wait/next"]
    table = run("/usr/bin/python3", "-B", ROOT / "tests" / "bench", "--quick", "--long", "0.3",
                "--peer", "./peer", "--json", "figures", *rows,
                env={"PYTHONPATH": str(Path(__file__).parent)}).stdout
    figures = [json.loads(line) for line in Path("figures").read_text().splitlines()]
    assert [figure["row"] for figure in figures] == [
        line.split()[0] for line in table.splitlines()[1:]]
    assert {figure["row"] for figure in figures} == set(rows)
    assert {figure["row"] for figure in figures if figure["name"] == "peer"} == set(rows[:2])
