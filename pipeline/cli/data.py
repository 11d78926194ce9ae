"""The data commands."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.app.opening import open_store
from pipeline.cli.output import JsonFlag, counted, note, print_json, print_table, progress

app = typer.Typer(help="Import and export labelled photos, look at dataset versions, and erase frames.")

_PROBLEMS_SHOWN = 20


class Format(StrEnum):
    """What `data export` writes."""

    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"


@app.command("import")
def import_(
    path: Annotated[Path, typer.Argument(help="A folder, a zip, or one JSON, XML or YAML label file.")],
    as_json: JsonFlag = False,
) -> None:
    """Add photos with YOLO, Pascal VOC, COCO, CVAT or Label Studio labels. Importing twice adds nothing.

    \b
    Example:
      helmetloop data import ~/site-photos.zip
    """
    from pipeline.datasets.formats.source import NothingUsableError
    from pipeline.datasets.importing import Imported, import_photos

    def show(result: Imported) -> None:
        if as_json:
            return print_json(result.to_json())
        problems = result.report.problems
        for line in (*problems[:_PROBLEMS_SHOWN], *result.report.notes()):
            note(line)
        if len(problems) > _PROBLEMS_SHOWN:
            note(f"{len(problems) - _PROBLEMS_SHOWN} more problems are not shown; --json lists them all.")
        return None

    try:
        with progress("Importing") as advance:
            result = import_photos(open_store(), path, advance)
    except NothingUsableError as error:
        show(Imported(error.report))
        raise
    show(result)
    if not as_json:
        print(f"Added {result.images} labelled images ({counted(result.boxes, 'no boxes')}).")
        print(f"Updated: {result.updated}. Already here: {result.unchanged}. Problems: {len(result.report.problems)}.")


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    format_: Annotated[Format, typer.Option("--format", case_sensitive=False, help="The label format.")] = Format.COCO,
    as_json: JsonFlag = False,
) -> None:
    """Write all labelled frames, with their images and splits, for another tool.

    \b
    Example:
      helmetloop data export ~/frames --format coco
    """
    from pipeline.datasets.exporting import export_frames

    with progress("Exporting") as advance:
        result = export_frames(open_store(), folder, format_, advance)
    if result["partial"] and format_ != Format.COCO:
        note(f"{result['partial']} frames were not labelled for every class, which only the COCO export records.")
    if as_json:
        print_json(result)
    else:
        print(f"Wrote {result['images']} images ({counted(result['boxes'], 'no boxes')}) to {folder}.")


@app.command()
def versions(
    create: Annotated[bool, typer.Option("--create", help="First record the current labels as a version.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the dataset versions, oldest first. Each retrain records one.

    \b
    Example:
      helmetloop data versions --create
    """
    from pipeline.datasets.history import list_versions
    from pipeline.datasets.versions import create_version

    store = open_store()
    if create:
        with progress("Packing and pushing") as advance:
            version = create_version(store, advance)
        note(f"The current labels are version {version.id[:12]}.")
    listed = list_versions(store)
    if as_json:
        print_json(listed)
    elif listed:
        rows = (
            (
                v["id"][:12],
                v["created_at"][:16].replace("T", " "),
                v["commit"][:12],
                *map(counted, (v["frames"], v["boxes"], v["plants"])),
                v["erased"] or "",
            )
            for v in listed
        )
        print_table(("Version", "Created (UTC)", "Commit", "Frames", "Boxes", "Plants", "Erased"), rows)
    else:
        print("There is no dataset version yet. A retrain records one, and so does --create.")


@app.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="A", help="The start of a version's id.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The start of another's.")],
    as_json: JsonFlag = False,
) -> None:
    """Show how two dataset versions differ in frames, labels, classes and plants.

    \b
    Example:
      helmetloop data diff 3fa9 c07e
    """
    from pipeline.datasets.history import diff_versions

    changes = diff_versions(open_store(), first, second)
    if as_json:
        print_json(changes)
        return
    counts = (f"{len(changes[how])} {how}" for how in ("added", "removed", "relabelled", "erased"))
    print(f"Frames: {', '.join(counts)}.")
    rows = (
        (title.format(name), count["before"], count["after"], f"{count['after'] - count['before']:+}")
        for key, title in {"splits": "{} frames", "classes": "{} boxes", "plants": "frames of {}"}.items()
        for name, count in changes[key].items()
    )
    print_table(("", changes["before"][:12], changes["after"][:12], "Change"), rows)


@app.command()
def restore(
    version: Annotated[str, typer.Argument(help="The start of a version's id.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Fetch a dataset version from DVC's cache or remote, and check it. It also works in a fresh git clone.

    \b
    Example:
      helmetloop data restore 3fa9 data
    """
    from pipeline.core.workspace import Workspace
    from pipeline.datasets.restoring import restore_version

    with progress("Restoring") as advance:
        result = restore_version(Workspace.find(), version, folder, advance)
    if as_json:
        print_json(result)
        return
    print(f"Restored {result['frames']} frames of version {result['id'][:12]} to {folder}.")
    if result["erased"]:
        print(f"Erased since it was made: {result['erased']} more.")


@app.command()
def forget(
    frames: Annotated[list[str] | None, typer.Argument(help="Frame ids, or the image files themselves.")] = None,
    camera: Annotated[str | None, typer.Option(help="Only this camera's footage.")] = None,
    since: Annotated[str | None, typer.Option(help="From this moment on, in the plant's time.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to this moment; by default now.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase frames, or a camera's or a time's footage, everywhere and for good. It first shows what would go.

    \b
    Example:
      helmetloop data forget --camera gate-1 --since "2026-03-01 14:00" --until "2026-03-01 15:00"
    """
    from pipeline.app.forget_plan import preview, read_request

    store = open_store()
    request = read_request(store, frames or (), camera, since, until)
    if not yes:
        _show_erasure(preview(store, request) | {"erased": False}, as_json)
        if as_json or not sys.stdin.isatty():
            note("Nothing was erased. To erase this, add --yes.")
            return
        typer.confirm("Erase this for good?", abort=True)

    from pipeline.app import forget as erasing

    with progress("Erasing") as advance:
        result = erasing.forget(store, request, advance)
    _show_erasure(result | {"erased": not result["pending"]}, as_json)
    erasing.check_finished(result["pending"])


def _show_erasure(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    rows: list[tuple[str, object]] = []
    if result["until"]:
        start, end = (
            moment and f"{moment[:19].replace('T', ' ')} UTC" for moment in (result["since"], result["until"])
        )
        rows.append(("Footage", f"{result['camera'] or 'every camera'}, from {start or 'the start'} to {end}"))
    rows += [
        ("Frames", f"{len(result['frames'])}, of which {result['labelled']} labelled"),
        ("By camera", counted(result["cameras"])),
        ("Waiting hard cases", result["hard_cases"]),
        ("Alarms with pictures", result["alarms"]),
        ("Dataset versions", counted({f"in {id[:12]}": count for id, count in result["versions"].items()})),
    ]
    for model in result["models"]:
        how = f"trained on {model['frames']} of them" if model["frames"] else "may have learnt them through another"
        rows.append(("Model, kept", f"{model['model'][:12]}, {how}"))
    print_table(("", ""), [*rows, *(("Out of reach", place) for place in result["unreached"])])
    if result["erased"]:
        print("Erased, and barred from being stored again.")
