"""Names as the file stores them: bytes that are nearly always UTF-8.

Any other byte becomes a private-use character. Unlike Python's surrogate escapes these can be
printed and saved anywhere, and they turn back into the same bytes on a rewrite.
"""

_ESCAPES = {byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_SURROGATES = {escape: 0xDC00 + byte for byte, escape in _ESCAPES.items()}


def decode_text(raw: bytes) -> str:
    try:
        text = raw.decode()
        if encode_text(text) == raw:
            return text
    except UnicodeDecodeError:
        pass
    return raw.decode("latin-1").translate(_ESCAPES)


def encode_text(text: str) -> bytes:
    return (text if text.isascii() else text.translate(_SURROGATES)).encode(
        errors="surrogateescape"
    )
