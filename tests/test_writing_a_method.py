"""The guide's examples, taken from the page itself."""

import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs/writing-a-method.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_guides_methods_run_by_its_commands(cli, photos, tmp_path, monkeypatch):
    (tmp_path / "my_methods.py").write_text("\n".join(blocks("python")), encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    means, spread = (cli(*shlex.split(line.removeprefix("python -m dance_lightning"))) for line in blocks("bash"))

    assert (means.results["method"], means.results["settings"]) == ("my_methods.RunningMeans", {"weight": 10})
    assert means.results["ece"] != means.results["zero_shot_ece"]
    assert means.results["cache_accuracy"] is None
    assert spread.predictions != cli("test", "--data.root", photos, "--data.views", 1).predictions
