"""Small labelled frames on disk, for training tests."""

from PIL import Image

from pipeline.core.samples import Location, Sample
from tests.support.bundles import scene

CLASSES = ("helmet", "head")


def square_samples(folder, count=6, size=(160, 96), covers=CLASSES):
    """Frames with a red `head` and a green `helmet`, also written as a YOLO set. Every third is val."""
    (folder / "data.yaml").write_text(f"names: [{', '.join(CLASSES)}]\n")
    samples = []
    for index in range(count):
        split = "val" if index % 3 == 2 else "train"
        pixels, truth = scene(("head", index % 3, 0, 1), ("helmet", index // 3, 2, 1), size=size, seed=index)
        image, labels = folder / split / "images" / f"{index}.png", folder / split / "labels" / f"{index}.txt"
        image.parent.mkdir(parents=True, exist_ok=True)
        labels.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(image)
        labels.write_text(
            "".join(
                f"{CLASSES.index(label)} {(x + 16) / size[0]} {(y + 16) / size[1]} {32 / size[0]} {32 / size[1]}\n"
                for label, (x, y, _, _) in zip(truth.labels, truth.boxes, strict=True)
            )
        )
        place = {"frame": str(index), "group": str(index), "split": split, "location": Location(image)}
        samples.append(Sample(width=size[0], height=size[1], truth=truth, covers=covers, **place))
    return samples
