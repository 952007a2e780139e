"""A page or a plot carries its own hash, which tells an unedited one of ours from any other file."""

from __future__ import annotations

import zlib

from rddl_transfer.store.journal import as_bytes, sha256

PNG_START = b"\x89PNG\r\n\x1a\n"
# The empty chunk that ends every PNG: its length, its name and its checksum.
PNG_END_BYTES = 12


def is_png(content: bytes) -> bool:
    return content.startswith(PNG_START)


def signed(content: str | bytes) -> bytes:
    """The hash goes in a comment at the end of a page, and in a text chunk before the end of a PNG."""
    content = as_bytes(content)
    digest = sha256(content).encode()
    if not is_png(content):
        return content + b"<!-- rddl-transfer " + digest + b" -->\n"
    text = b"rddl-transfer\0" + digest
    chunk = len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)
    return content[:-PNG_END_BYTES] + chunk + content[-PNG_END_BYTES:]


def is_signed(content: bytes) -> bool:
    sample, end = (PNG_START, content[-PNG_END_BYTES:]) if is_png(content) else (b"", b"")
    added = len(signed(sample)) - len(sample)
    return signed(content[: -added - len(end)] + end) == content
