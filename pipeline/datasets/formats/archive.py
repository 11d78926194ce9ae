"""Unpacking a zip, within limits."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.datasets.formats.folder import MAX_DEPTH, MAX_FILES

MAX_UNPACKED_BYTES = 200 * 10**9
MAX_RATIO = 200
"""Applies above `_SMALL_BYTES`. Photos hardly compress, and label files some twenty times."""
_SMALL_BYTES = 200 * 10**6


@contextmanager
def unpacked(path: Path, scratch: Path) -> Iterator[Path]:
    """Yield `path`, or for a zip its content under `scratch`, which is emptied before and after."""
    if path.is_dir() or path.suffix.lower() != ".zip":
        yield path
        return
    shutil.rmtree(scratch, ignore_errors=True)
    target = scratch / "content"
    target.mkdir(parents=True)
    try:
        _extract(path, target)
        yield target
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _extract(path: Path, target: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)  # zipfile never reads past a stated size
            if len(members) > MAX_FILES or size > MAX_UNPACKED_BYTES:
                limits = f"{MAX_FILES:,} files or {MAX_UNPACKED_BYTES // 10**9} GB"
                raise UserError(f"{path} unpacks to more than {limits}. Import it in parts.")
            if size > max(_SMALL_BYTES, MAX_RATIO * path.stat().st_size):
                raise UserError(f"{path} unpacks to over {MAX_RATIO} times its size, unlike photos. Check its source.")
            if size > shutil.disk_usage(target).free:
                raise UserError(f"{path} unpacks to {size // 10**6:,} MB, more than the disk has free. Make room.")
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as some Windows tools write it
                if member.filename.count("/") > MAX_DEPTH:
                    raise UserError(f"{path} holds files more than {MAX_DEPTH} folders deep. Move them up.")
            archive.extractall(target, members)  # it drops `..` and leading slashes, and makes no links
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(f"{path} is not a whole zip file ({error}). Copy or download it again.") from None
    except RuntimeError:
        raise UserError(f"{path} is encrypted or packed in an unusual way. Unpack it and import the folder.") from None
