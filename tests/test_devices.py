"""Two gloo ranks, started by Lightning or by hand as two nodes on loopback."""

import os
import signal
import subprocess
from pathlib import Path

from lightning.fabric.plugins.environments.lightning import find_free_network_port

from dance_lightning.methods.dance import Dance
from tests.support import Run

ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[1]), "OMP_NUM_THREADS": "1"}


class KillsItsRank(Dance):
    def adapt(self, views):
        if self.seen == 10:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().adapt(views)


def two_nodes(command):
    """The exit status and standard error of each."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port()), "GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen(
            [*command, "--trainer.num_nodes", "2"],
            env=os.environ | ENVIRONMENT | meeting | {"NODE_RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        errors = [node.communicate(timeout=300)[1] for node in nodes]
    finally:
        for node in nodes:
            node.kill()
    return [node.returncode for node in nodes], errors


def test_a_killed_rank_stops_the_run_and_two_devices_finish_it_as_one_would(cli, photos, tmp_path):
    (photos / "dog" / "3.png").write_bytes(b"")
    # Batches of three leave the ranks uneven shares, and the last batch leaves rank 1 with none.
    arguments = ["--data.root", photos, "--data.views", 3, "--data.limit", 22, "--data.skip_unreadable", "true"]
    command = cli.process("test", *arguments, "--output", "shared")

    statuses, errors = two_nodes([*command, "--model.method", f"{__name__}.KillsItsRank"])
    assert statuses == [-signal.SIGKILL, 1]
    assert "Start the same command again" in errors[1]
    assert not (tmp_path / "shared" / "results.json").exists()

    subprocess.run([*command, "--trainer.devices", "2"], env=os.environ | ENVIRONMENT, check=True, timeout=300)
    shared, alone = Run(tmp_path / "shared"), cli("test", *arguments)
    assert (shared.results["samples"], shared.results["skipped_paths"]) == (21, ["dog/3.png"])
    assert (shared.encoded, alone.encoded) == (3 * 9, 0)  # four batches were kept, and rank 1's next image
    assert shared.rows == alone.rows
    assert shared.results["curves"] == alone.results["curves"]
    assert shared.classes == cli("test", *arguments, "--cache_dir", "fresh").classes


def test_torchrun_must_agree_with_the_trainer(cli, photos, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "1", "WORLD_SIZE": "8"}.items():
        monkeypatch.setenv(name, value)
    assert "torchrun started 8 processes" in cli.refuses("test", "--data.root", photos)
