"""The zip archive of labels and vocabularies that may follow a model in its file."""

import io
import re
from collections.abc import Sequence

from flatbuf.tflite.decoder import Corrupt

_END_OF_ARCHIVE = b"PK\x05\x06"
_RECORD, _LONGEST_COMMENT = 22, 0xFFFF
_MAX_FILES = 10_000


def read_attachments(content: bytes) -> tuple[tuple[str, bytes], ...]:
    if not _ends_in_archive(content):
        return ()
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if len(members) > _MAX_FILES or size > len(content) + (32 << 20):
                raise Corrupt(f"the {len(members):,} files appended to it unpack to {size:,} bytes")
            return tuple((m.filename, archive.open(m).read(m.file_size)) for m in members)
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, OSError) as error:
        raise Corrupt(f"the zip archive appended to it cannot be read ({error})") from error


def _ends_in_archive(content: bytes) -> bool:
    """The last record gives the length of the comment after it, which weights do not by chance."""
    tail = bytes(content[-_RECORD - _LONGEST_COMMENT :])
    return any(
        tail[found.start() + _RECORD - 2 :][:2] == comment.to_bytes(2, "little")
        for found in re.finditer(_END_OF_ARCHIVE, tail)
        if (comment := len(tail) - found.start() - _RECORD) >= 0
    )


def with_attachments(content: bytes, attachments: Sequence[tuple[str, bytes]]) -> bytes:
    if not attachments:
        return content
    import zipfile

    stream = io.BytesIO(content)
    stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in attachments:
            archive.writestr(zipfile.ZipInfo(name), data)  # undated, so the bytes never vary
    return stream.getvalue()
