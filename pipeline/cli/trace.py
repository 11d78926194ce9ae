"""The `trace` command."""

from typing import Annotated, Any

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, print_json, print_table

app = typer.Typer()

LINKS = ("alarm", "device", "model", "dataset", "frame")
FRAME_COLUMNS = ("frame", "split", "plant", "camera", "captured_at", "boxes", "labelled_by", "label")


@app.command()
def trace(
    name: Annotated[str, typer.Argument(metavar="ID", help="A device, alarm, model, dataset version or frame.")],
    frames: Annotated[bool, typer.Option("--frames", help="List every frame, as --json always does.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Follow a device or an alarm to its model, the dataset version, the frames and who labelled them.

    \b
    Example:
      helmetloop trace gate-1
    """
    from pipeline.app import trace as lineage

    chain = lineage.trace(open_store(), name)
    if as_json:
        print_json(chain)
        return
    for link in LINKS:
        if link in chain:
            print_table([link.capitalize(), ""], _facts(chain[link]))
    if "dataset" not in chain and "frame" not in chain:
        cause = "its model was not trained in this workspace" if "model" in chain else "it names no model known here"
        typer.echo(f"The trail ends here: {cause}.")
    if frames and "frames" in chain:
        print_table(list(map(_title, FRAME_COLUMNS)), ([row[key] for key in FRAME_COLUMNS] for row in chain["frames"]))


def _facts(link: dict[str, Any]) -> list[tuple[str, str]]:
    return [(_title(key), _text(key, value)) for key, value in link.items() if value]


def _title(key: str) -> str:
    return "MLflow version" if key == "mlflow_version" else key.replace("_", " ").capitalize()


def _text(key: str, value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {count}" for name, count in value.items())
    if isinstance(value, list) and key == "decisions":
        return "\n".join("{at} {action} in {fleet} by {by}. {reason}".format_map(row) for row in value)
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
