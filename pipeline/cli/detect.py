"""`detect`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.output import JsonFlag, note, print_json

app = typer.Typer()


class Runtime(StrEnum):
    """The values of a fleet's `runtime`."""

    ONNXRUNTIME = "onnxruntime"
    ONNXRUNTIME_CPU = "onnxruntime-cpu"
    OPENVINO = "openvino"
    OPENVINO_BF16 = "openvino-bf16"


@app.command()
def detect(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="An image, folder, video, or RTSP or HTTP camera.")],
    model: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="By default the starter model.")] = None,
    confidence: Annotated[float | None, typer.Option(min=0, max=1, help="Replaces the bundle's own.")] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="OUT", help="A .jpg or .png for one image, an .mp4, or a folder.")
    ] = None,
    plant: Annotated[str | None, typer.Option(help="Use this plant's own thresholds, if the bundle has any.")] = None,
    runtime: Annotated[Runtime, typer.Option(help="What runs the model.")] = Runtime.ONNXRUNTIME,
    as_json: JsonFlag = False,
) -> None:
    """Find helmets and bare heads, with no workspace. Prints a line for each frame.

    \b
    Example:
      helmetloop detect photo.jpg --draw boxes.jpg
    """
    from collections import Counter
    from contextlib import closing, nullcontext

    from pipeline.app.drawings import open_drawings
    from pipeline.cameras.readers import CameraFrame, Source, open_frames
    from pipeline.core.detections import Detections
    from pipeline.inference.bundle import Bundle
    from pipeline.inference.detector import Detector
    from pipeline.inference.parallel import map_frames
    from pipeline.inference.starter import STARTER_BUNDLE

    bundle = Bundle.open(model or STARTER_BUNDLE)
    thresholds = bundle.manifest.thresholds.at(plant)
    if confidence is not None:
        thresholds = thresholds.model_copy(update={"confidence": dict.fromkeys(thresholds.confidence, confidence)})

    def look(detector: Detector, frame: CameraFrame) -> tuple[CameraFrame, Detections]:
        return frame, detector.detect(frame.pixels, thresholds)

    frames = open_frames(Source(source), lambda problem: note(f"Skipped {problem}"))
    with open_drawings(draw, Path(source)) if draw else nullcontext() as save, closing(frames):
        for frame, found in map_frames(bundle, runtime.value, look, frames):
            if save:
                save(frame, found)
            if as_json:
                height, width = frame.pixels.shape[:2]
                place = {"source": frame.source, "index": frame.index, "width": width, "height": height}
                print_json(place | {"detections": found.to_rows()})
            else:
                counts = ", ".join(f"{count} {label}" for label, count in sorted(Counter(found.labels).items()))
                typer.echo(f"{frame.source}{f' #{frame.index}' if frame.index else ''}: {counts or 'nobody'}")
