"""Taking erased frames out of reports."""

import re
from collections.abc import Collection

PICTURE_SUFFIX = ".jpg"
"""A report's file of this kind may show any frame of its dataset. Plots are PNG, and show none."""
PAGE_SUFFIX = ".html"

_PICTURE = re.compile(rb'<img (?:data-frame="(\w+)" )?src="data:image/jpeg;[^>]*>')


def without_frames(page: bytes, frames: Collection[str]) -> bytes:
    """A page without its pictures of these frames, and without those that do not say which frame they show."""

    def replacement(picture: re.Match[bytes]) -> bytes:
        return picture[0] if picture[1] and picture[1].decode() not in frames else b"<p>This frame was erased.</p>"

    return _PICTURE.sub(replacement, page)
