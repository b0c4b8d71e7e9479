"""What a file is, when it is not what its name promised."""

import re

_UNPACK = "Unpack it first."
_CONVERT = "Convert it to .tflite first."
_STAND_INS = (
    (
        rb"version https://git-lfs",
        'a Git LFS pointer. Fetch the real file with "git lfs pull".',
    ),
    (rb"(\.\./)*(\.git|/annex)/\S*objects/", 'a git-annex pointer. Run "git annex get" on it.'),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)",
        "an HTML or XML page. Download the raw file, not the page that shows it.",
    ),
)
_OTHER_FORMATS = (
    (
        rb"(?s)....CIR\d",
        "a Samsung ONE .circle model. Use the .tflite or the recipe that it was made from.",
    ),
    (rb"(?s).{0,4}PK\x03\x04", f"a zip archive (as .task, .keras and .npz files are). {_UNPACK}"),
    (rb"\x1f\x8b", f"gzip-compressed. {_UNPACK}"),
    (rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", f"compressed. {_UNPACK}"),
    (rb"(?s).{257}ustar", f"a tar archive. {_UNPACK}"),
    (rb"LITERTLM", "a LiteRT-LM bundle. Extract the .tflite model from it first."),
    (rb"\x89HDF", f"an HDF5 (Keras) file. {_CONVERT}"),
    (rb"GGUF", f"a GGUF model. {_CONVERT}"),
    (rb"(?s)....ET\d\d", f"an ExecuTorch program. {_CONVERT}"),
    (rb"\x08[\x01-\x0f][\x12\x3a]", f"a protobuf, such as an ONNX model. {_CONVERT}"),
    (rb"\x93NUMPY", "a NumPy array."),
    (rb"\x89PNG|\xff\xd8\xff", "an image."),
    (rb"\x80[\x02-\x05][\x95}\]c(]", "a Python pickle, which is never loaded."),
    (
        rb"(?s)[\t\n\r -~]*0x54,\s*0x46,\s*0x4[cC],\s*0x33",
        "a model written as a C array. Use the .tflite file that it was made from.",
    ),
)


def identify(head: bytes) -> str | None:
    """What follows "it is", for a file that starts with `head` and is of a well-known kind."""
    return identify_stand_in(head) or _first_match(_OTHER_FORMATS, head)


def identify_stand_in(head: bytes) -> str | None:
    """The same, but only for what a failed download leaves. Raw data never looks like these."""
    return _first_match(_STAND_INS, head) if head else "empty."


def _first_match(kinds: tuple[tuple[bytes, str], ...], head: bytes) -> str | None:
    return next((what for start, what in kinds if re.match(start, head[:2048])), None)
