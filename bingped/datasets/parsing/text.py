"""Reading text and JSON files, with errors that name the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from bingped.errors import BingpedError

MAX_BYTES = 2 << 30


@contextmanager
def wrap_read_errors(source: object, expected: str) -> Iterator[None]:
    """Turn a block's OSError or ValueError into a BingpedError that names `source` and the `expected` format.

    Other errors are bugs in bingped, and propagate unchanged.
    """
    try:
        yield
    except BingpedError:
        raise
    except OSError as error:
        raise BingpedError(f"{source}: cannot be read ({error.strerror or error})") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise BingpedError(f"{source}: not valid {expected}: {error}") from error


@contextmanager
def wrap_field_errors(source: object, expected: str) -> Iterator[None]:
    """Like `wrap_read_errors`, for a block that only takes fields out of a document.

    There a KeyError, TypeError, IndexError or AttributeError means that the file is invalid.
    """
    with wrap_read_errors(source, expected):
        try:
            yield
        except KeyError as error:
            raise ValueError(f"{error} is missing") from error
        except (TypeError, IndexError, AttributeError) as error:
            raise ValueError(f"a field has the wrong type or length ({error})") from error


def read_text(path: Path, limit: int = -1) -> str:
    """The text of a UTF-8 file, or its first `limit` characters. Bytes that are not UTF-8 are replaced."""
    with wrap_read_errors(path, "text"), path.open(encoding="utf-8-sig", errors="replace") as file:
        if limit < 0 and os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise BingpedError(f"{path}: is past the limit of {MAX_BYTES >> 30} GB for a text file")
        text = file.read(limit)
    if limit < 0 and "\0" in text:
        raise BingpedError(f"{path}: is binary or UTF-16; save it as UTF-8 text")
    return text


def read_json(path: Path) -> Any:
    """The document in a JSON file."""
    with wrap_read_errors(path, "JSON"):
        return orjson.loads(read_text(path))


def read_xml(path: Path) -> Any:
    """Return the root element of an XML file, which the parser decodes as the file declares."""
    from lxml import etree  # The standard library's parser rejects multi-byte encodings such as GB2312.

    # Labelling tools on Windows write image paths in the local code page without declaring it, so invalid
    # bytes are replaced, as in `read_text`. Every other error still fails.
    parser = etree.XMLParser(recover=True, resolve_entities=False, remove_comments=True)
    with wrap_read_errors(path, "XML"):
        try:
            root = etree.fromstring(path.read_bytes().lstrip(), parser)
        except etree.XMLSyntaxError as error:
            raise ValueError(error.msg) from error
        for entry in parser.error_log.filter_from_fatals():
            if entry.type != etree.ErrorTypes.ERR_INVALID_ENCODING:
                raise ValueError(f"{entry.message}, line {entry.line}")
    return root


def iter_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """For each line that is not blank: the file and line number as text for messages, and the value."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with wrap_read_errors(location := f"{path}, line {number}", "JSON"):
                value = orjson.loads(line)
            yield location, value


def normalize_id(id: object) -> str:
    """Return "139" for 139, 139.0, "139" and "000139"."""
    text = str(id).strip().removesuffix(".0")
    return text.lstrip("0") or "0" if text.isdecimal() else text
