"""`train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.output import JsonFlag, note, print_json, print_table, progress
from pipeline.core.errors import UserError
from pipeline.core.settings.presets import PRESETS, overlay

app = typer.Typer()

SHOWN_PROBLEMS = 5


@app.command()
def train(
    data: Annotated[Path, typer.Option(metavar="DIR", help="Labelled photos, in any format that `data import` reads.")],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder for the bundle, its weights and reports.")],
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(PRESETS)}. The first is the default.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Time to train. Export and scoring come after.")] = None,
    steps: Annotated[int | None, typer.Option(help="Steps to train; 2000 if no budget is given.")] = None,
    epochs: Annotated[float | None, typer.Option(help="Epochs to train.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed and steps give the same model.")] = None,
    weights: Annotated[
        Path | None, typer.Option(help="Start from this weights.safetensors, or from `starter`, not from ImageNet.")
    ] = None,
    teacher: Annotated[
        Path | None, typer.Option(help="Distil from this weights.safetensors. edge-nano's default is `starter`.")
    ] = None,
    unlabelled: Annotated[Path | None, typer.Option(metavar="DIR", help="Photos for the teacher to label.")] = None,
    params: Annotated[Path | None, typer.Option(metavar="FILE", help="A params.yaml for all other settings.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train and export a model, with no workspace or service. Run it again to resume after a kill.

    \b
    Example:
      helmetloop train --data photos --preset cross-d1 --minutes 5 --out my-model
    """
    from pipeline.app.unlabelled import read_unlabelled
    from pipeline.core.settings.base import check_settings, read_yaml
    from pipeline.core.settings.params import Params
    from pipeline.datasets.formats.read import read_samples
    from pipeline.inference.starter import STARTER_WEIGHTS

    budget = _given(minutes=minutes, steps=steps, epochs=epochs)
    if len(budget) > 1:
        raise UserError("Give one of --minutes, --steps and --epochs.")
    recipe = ({"minutes": None, "epochs": None} | budget if budget else {}) | _given(seed=seed)
    if teacher or unlabelled:
        recipe["distil"] = {"enabled": True}
    changes = _given(preset=preset) | {"train": recipe}
    settings = check_settings(overlay(read_yaml(params) if params else {}, changes), Params, "The settings")
    with progress("Reading") as report:
        samples, source = read_samples(data, settings, report)
    spare, problems = read_unlabelled(unlabelled, samples, settings) if unlabelled else ([], [])
    problems = [*source.problems, *problems]
    for problem in problems[:SHOWN_PROBLEMS]:
        note(problem)
    if len(problems) > SHOWN_PROBLEMS:
        note(f"And {len(problems) - SHOWN_PROBLEMS} more problems.")
    for name, count in source.ignored.items():
        note(f"Ignored {count} boxes named {name!r}. To use them, map the name under `aliases` in --params.")

    from pipeline.app.standalone import train_bundle

    weights, teacher = (STARTER_WEIGHTS if path == Path("starter") else path for path in (weights, teacher))
    result = train_bundle(samples, settings, out, weights, progress, teacher or STARTER_WEIGHTS, spare)
    if result and as_json:
        print_json(result)
    elif result:
        shown = ("ap50", "ap", "val_frames", "steps", "images_per_second")
        print_table(
            ("", ""), [(key, "no val boxes" if result[key] is None else round(result[key], 3)) for key in shown]
        )
        print(f"Try it: helmetloop detect PHOTO --model {out}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
