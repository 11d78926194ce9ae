from datetime import timedelta

import pytest

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import decode_image, encode_jpeg
from pipeline.core.splits import SLOT, slot_is_drawn
from pipeline.mining.audit import even_chance
from pipeline.mining.budget import spend_budget
from pipeline.mining.offers import offer, offer_audit
from pipeline.store.tables.base import now
from tests.support.bundles import scene
from tests.support.footage import hours_in
from tests.support.harvest import GATE, MINUTE, doubtful, rows, set_camera

LAST_WEEK = (now() - timedelta(days=7)).replace(minute=0, second=0, microsecond=0)
TRAIN, TEST = (next(hours_in(split, GATE, start=LAST_WEEK)) for split in ("train", "test"))


def send(store, moment, hardness=0.5, seed=0, **changes):
    jpeg = encode_jpeg(scene(doubtful(24), seed=seed)[0])
    case = {"camera": "gate", "jpeg": jpeg, "reason": "Why.", "predictions": Detections.of(), "model": "m"} | changes
    return offer(store, captured_at=moment, hardness=hardness, **case)


def test_a_devices_case_is_masked_and_competes_with_its_duplicates_and_only_in_train_hours(site):
    store = set_camera(site(), masks=[[(0, 0), (0.2, 0), (0.2, 1), (0, 1)]])
    assert not send(store, TEST)
    assert [send(store, TRAIN, hardness, seed) for seed, hardness in enumerate([0.5, 0.4, 0.6])] == [True, False, True]
    assert spend_budget(store) == 1 and not send(store, TRAIN, 1, seed=9)
    [frame] = rows(store)
    assert (frame.origin, frame.hardness, frame.reason) == ("hard", 0.6, "Why.")
    assert decode_image(store.frames.get(frame.id))[:, :50].max() < 10

    for moment, changes, words in [
        (now() + 60 * MINUTE, {}, "clock"),
        (TRAIN, {"camera": "nowhere"}, "No camera"),
        (TRAIN, {"jpeg": b"text"}, "not a JPEG"),
    ]:
        with pytest.raises(UserError, match=words):
            send(store, moment, **changes)


def test_a_device_cannot_choose_its_audit_frames(site):
    store = site()
    chance = even_chance(store.workspace.site, store.workspace.site.cameras[0])
    moments = [hour + slot * SLOT + late * MINUTE for hour in (TRAIN, TEST) for slot in range(12) for late in (0, 1)]
    for seed, moment in enumerate(moments):
        offer_audit(store, camera="gate", captured_at=moment, jpeg=encode_jpeg(scene(seed=seed)[0]))
    drawn = [(moment, chance, "test") for moment in moments[24::2] if slot_is_drawn("gate", moment, chance)]
    assert [(frame.captured_at, frame.probability, frame.split) for frame in rows(store)] == drawn
