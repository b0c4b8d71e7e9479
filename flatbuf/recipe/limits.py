"""How large a recipe may be. Each limit is checked before the work that it guards."""

from flatbuf.tflite.reader import MAX_ELEMENTS, MAX_RANK

TEXT_BYTES = 64 << 20
BLOCKS = 1_000_000
VALUES = 10_000_000
NESTING = 16
RANK = MAX_RANK
OPERAND_ELEMENTS = MAX_ELEMENTS
CONSTANT_ELEMENTS = 1 << 28
"""Over all the fillers of a recipe."""
RAW_FILE_BYTES = 256 << 20
"""Over all the files of metadata, attachments and custom options."""
