"""Run by tools/test_hosts.sh, in an environment that has Ray Serve and the wheel."""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_replicas_share_a_cache_and_one_may_die(tmp_path: Path) -> None:
    model = tmp_path / "encoder.pt"
    subprocess.run([sys.executable, HERE / "export.py", model], check=True)
    command = [sys.executable, HERE / "load.py", model, tmp_path / "cache", "--seconds", "30"]
    rounds = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    stock, ours, killed = rounds["stock"], rounds["torchgraft"], rounds["one killed"]

    assert all(one["right"] > 0 and one["wrong"] == 0 for one in rounds.values())
    assert stock["failed"] == ours["failed"] == 0
    assert killed["failed"] <= 4  # One for each client.
    assert all(replica["compiled_calls"] == 0 for replica in stock["replicas"].values())
    assert len(ours["replicas"]) == 2
    assert killed["replicas"].keys() - ours["replicas"].keys(), "no replica has taken the dead one's place"
    for replica in [*ours["replicas"].values(), *killed["replicas"].values()]:
        assert replica["compiled_calls"] > 0
        assert replica["cache_hits"] > 0
        assert replica["plans_compiled"] == 0
