"""What makes a run the run that it is, apart from its order. Runs are skipped, averaged and compared by this."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from dance_lightning.backbone.prompts import CLIP_TEMPLATES, template_list
from dance_lightning.datamodule import StreamDataModule
from dance_lightning.files import file_digest
from dance_lightning.module import AdaptationModule

FILE_OPTIONS = ("data.classes", "data.prompts", "data.context", "model.pretrained", "model.state")  # some take names
IRRELEVANT = ("seed", "workers", "batch_size", "cache_dir")


def run_options(module: AdaptationModule, data: StreamDataModule, stage: str = "test") -> dict[str, Any]:
    """Every option that bears on the results, resolved, under its name on the command line."""
    plan = module.plan_for(data)
    stream = {field.name: getattr(data, field.name) for field in fields(data) if field.name not in IRRELEVANT}
    stream |= data.resolve(plan.inputs, stage)
    stream["root"] = None if data.benchmark else data.root  # a benchmark is the same wherever it lies
    stream["templates"] = next(
        (name for name in CLIP_TEMPLATES if template_list(name) == stream["templates"]), stream["templates"]
    )
    sections = {
        "model": {**module.hparams, "method": plan.name},
        "model.method": plan.config()["init_args"],
        "data": stream,
    }
    return {
        f"{section}.{name}": str(value) if isinstance(value, Path) else value
        for section, options in sections.items()
        for name, value in options.items()
    }


def changed_options(module: AdaptationModule, data: StreamDataModule, stage: str) -> list[str]:
    """The options that depart from the method as published, on this split and backbone."""
    usual = run_options(
        AdaptationModule(module.plan_for(data).name, module.backbone),
        StreamDataModule(name=data.name, root=data.root, split=data.split, tuned_on_test=data.tuned_on_test),
        stage,
    )
    return [name for name, value in run_options(module, data, stage).items() if value != usual[name]]


def file_contents(options: dict[str, Any]) -> dict[str, str]:
    """A digest of each file that the options name, since a path does not say what was in it."""
    paths = {name: Path(options[name]).expanduser() for name in FILE_OPTIONS if isinstance(options[name], str)}
    return {name: file_digest(path) for name, path in paths.items() if path.is_file()}
