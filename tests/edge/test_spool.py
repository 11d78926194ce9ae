import errno
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.edge import spool as module
from pipeline.edge.spool import BLOCK_BYTES, KINDS, Spool


def drain(spool, route="hub"):
    ids = []
    while item := spool.next(route):
        assert item.read() == item.id.encode()
        ids.append(item.id)
        spool.remove(item)
    return ids


def put(spool, *ids, route="hub"):
    for id in ids:
        spool.put(route, id.rstrip("0123456789"), id, id.encode())


def test_items_outlive_the_process_and_leave_most_urgent_first(tmp_path):
    put(Spool(tmp_path, 10**6), "hard_case1", "clip1", "alarm1", "snapshot1")
    (tmp_path / ".000000000005.hub.clip.cut_off").write_bytes(b"half")
    put(spool := Spool(tmp_path, 10**6), "alarm2")
    put(spool, "alarm2", route="mqtt")
    assert drain(Spool(tmp_path, 10**6)) == ["alarm1", "alarm2", "snapshot1", "clip1", "hard_case1"]
    assert [(path.name, path.stat().st_mode & 0o77) for path in tmp_path.iterdir()] == [
        ("000000000006.mqtt.alarm.alarm2", 0)
    ]


def test_full_spool_drops_hard_cases_then_clips_then_alarms_and_keeps_count(tmp_path):
    put(spool := Spool(tmp_path, 3 * BLOCK_BYTES), "alarm1", "clip1", "hard_case1", "alarm2")
    assert spool.dropped == {"hard_case": 1}
    spool.put("hub", "snapshot", "huge", bytes(4 * BLOCK_BYTES))
    put(spool, "alarm3", "hard_case2", "alarm4")
    restarted = Spool(tmp_path, 3 * BLOCK_BYTES)
    assert restarted.dropped == {"hard_case": 2, "clip": 1, "snapshot": 1, "alarm": 1}
    assert drain(restarted) == ["alarm2", "alarm3", "alarm4"]


def test_full_disk_gives_way_to_an_alarm_and_a_dead_one_still_lets_it_out(tmp_path, monkeypatch):
    def write(path, content, private=False):
        if len(list(tmp_path.glob("0*"))) >= 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        path.write_bytes(content)

    monkeypatch.setattr(module, "write_atomically", write)
    put(spool := Spool(tmp_path, 10**6), "clip1", "alarm1", "alarm2")
    for id in ("alarm3", "clip2"):
        with pytest.raises(OSError, match="No space"):
            put(spool, id)
    assert (drain(spool), spool.dropped) == (["alarm1", "alarm2", "alarm3"], {"clip": 2})


@given(st.lists(st.sampled_from(KINDS), max_size=6), st.integers(1, 4))
def test_spool_keeps_what_matters_most_and_accounts_for_the_rest(kinds, blocks):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda _: None)
        put(spool := Spool(Path(folder), blocks * BLOCK_BYTES), *(f"{kind}{n}" for n, kind in enumerate(kinds)))
        kept = [id.rstrip("0123456789") for id in drain(spool)]
    assert kept == sorted(kinds, key=KINDS.index)[:blocks]
    assert (len(kept) + spool.dropped.total(), spool.bytes) == (len(kinds), 0)
