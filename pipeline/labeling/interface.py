"""What annotators see: the labelling page, its guide and the list of tasks."""

from collections.abc import Sequence

from pipeline.core.detections import HEAD, HELMET, UNSURE
from pipeline.labeling.regions import CONTROL, IMAGE

COLOURS = {HELMET: "#00c878", HEAD: "#ff3c3c", UNSURE: "#9aa0a6"}
IMAGE_WIDTH = "calc(100% - 48px)"
"""The page fits a small frame before its toolbar appears, and would then hide the frame's edges to make room."""

GUIDE = """\
<h3>Draw one box on every person's head</h3>
<ul>
<li><b>helmet</b>: a safety helmet worn on the head. The box covers the helmet and the face, down to the chin.</li>
<li><b>head</b>: a head with no safety helmet on it. A cap, a hood, or a helmet in the hand still makes a
<b>head</b>. The box runs from the hair to the chin.</li>
<li><b>unsure</b>: you cannot tell which, the head is under 8 pixels across, or a crowd is too dense to box.
Training and scoring ignore it.</li>
</ul>
<p>A helmet that nobody wears gets no box. Of a partly hidden head, box what you can see.</p>
<p>Boxes that are already drawn are a model's guesses. Correct or delete the wrong ones, and look for the heads it
missed. Some frames come with none on purpose.</p>
<p>If nobody is in the frame, <b>Submit</b> it with no boxes. <b>Skip</b> only a frame that is unusable.</p>
<p>The number keys choose a label, and Ctrl+Enter submits. While a box is selected, a number key changes its label and
Backspace deletes it, so press Esc before you draw the next.</p>"""

REVIEW_GUIDE = f"""\
<h3>Settle a doubted label</h3>
<p>The line above the frame says why it is here. The boxes are its present label, and the <b>grey</b> ones are in
dispute. Select each grey box and press its label's key, or delete it. Leave it grey if you cannot tell. Check the
other boxes too, then <b>Submit</b>: your boxes replace the label. <b>Skip</b> leaves the label as it is.</p>
{GUIDE}"""

TASK_LIST = {
    "title": "Most useful first",
    "type": "list",
    "target": "tasks",
    "ordering": ["-tasks:data.priority"],
    "hiddenColumns": {
        "explore": [
            f"tasks:{column}"
            for column in (
                *("data.frame", "data.caption", "data.classes", "inner_id", "annotations_results"),
                *("annotations_ids", "predictions_score", "predictions_model_versions", "predictions_results"),
                *("file_upload", "storage_filename", "created_at", "updated_at", "updated_by", "avg_lead_time"),
                *("draft_exists", "total_predictions"),
            )
        ],
        "labeling": [],
    },
}


def label_config(classes: Sequence[str]) -> str:
    """The labelling page for these classes and `unsure`. Class names are slugs, so they need no escaping."""
    keys = dict(zip(classes, "123456789", strict=False)) | {UNSURE: "0"}
    labels = "".join(
        f'    <Label value="{name}"'
        + (f' hotkey="{keys[name]}"' if name in keys else "")
        + (f' background="{COLOURS[name]}"' if name in COLOURS else "")
        + "/>\n"
        for name in (*classes, UNSURE)
    )
    return (
        "<View>\n"
        '  <Header value="$caption" size="5"/>\n'
        f'  <RectangleLabels name="{CONTROL}" toName="{IMAGE}" canRotate="false" strokeWidth="2" opacity="0.1">\n'
        f"{labels}"
        "  </RectangleLabels>\n"
        f'  <Image name="{IMAGE}" value="$image" maxWidth="{IMAGE_WIDTH}" zoom="true" zoomControl="true"'
        ' brightnessControl="true" contrastControl="true"/>\n'
        "</View>"
    )
