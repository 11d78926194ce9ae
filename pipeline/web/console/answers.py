"""The first page's answers, each a tone and a sentence. No news is never called good news."""

from typing import Any, NamedTuple

from pipeline.evaluation.verdict import Verdict
from pipeline.web.console.wording import plural, points, tone

SHORT_BACKLOG_DAYS, LONG_BACKLOG_DAYS = 2, 7


class Answer(NamedTuple):
    """`tone` is good, busy, warn, bad or plain."""

    tone: str
    text: str


def device_tone(device: dict[str, Any]) -> str:
    """A device that reports a problem is not well, whatever it runs."""
    of_state = tone(device["state"])
    return "warn" if device["problems"] and of_state in ("good", "busy") else of_state


def health(camera_tones: list[str], device_tones: list[str]) -> Answer:
    """Is every camera and device healthy?"""
    groups = {"camera": camera_tones, "device": device_tones}
    for level, start, end in (("bad", "No: ", " down"), ("warn", "", " to check")):
        if found := [plural(tones.count(level), noun) for noun, tones in groups.items() if level in tones]:
            return Answer(level, start + " and ".join(found) + end)
    in_use = [plural(n, noun) for noun, tones in groups.items() if (n := len(tones) - tones.count("plain"))]
    return Answer("good", f"Yes: {' and '.join(in_use)}") if in_use else Answer("plain", "None is in use yet")


def labelling(pace: dict[str, Any]) -> Answer:
    """Is labelling keeping up? `pace` is from `labelling_pace`."""
    days = pace["days_to_clear"]
    if not pace["backlog"]:
        return Answer("good", "Yes: nothing waits") if pace["labelling"] else Answer("plain", "Nothing waits")
    if days is None:
        return Answer("warn", "No: nobody labelled this week")
    if days > SHORT_BACKLOG_DAYS and pace["arriving"] > pace["labelling"]:
        return Answer("warn", "No: frames come faster than labels")
    work = "under a day" if days < 1 else plural(round(days), "day")
    return Answer("warn", f"No: {work} of work") if days > LONG_BACKLOG_DAYS else Answer("good", f"Yes: {work} of work")


def improvement(verdicts: list[Verdict]) -> Answer:
    """Is one fleet's model getting better? `verdicts` are its champions', oldest first."""
    if not verdicts:
        return Answer("plain", "Not yet: still the starter model")
    last = verdicts[-1]
    if last.before.head_recall is None or last.after.head_recall is None or last.verdict == "inconclusive":
        return Answer("warn", "Unknown: shipped without proof")
    change = f"recall {points(last.after.head_recall - last.before.head_recall)} points"
    if last.verdict == "fail":
        return Answer("bad", f"It failed the gate: {change}")
    if any(part.kind == "overall" and part.better for part in last.slices):
        return Answer("good", f"Yes: {change}")
    return Answer("good", f"It passed the gate: {change}")
