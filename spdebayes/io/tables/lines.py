"""A text file as lines: its encoding, its separator, and which lines are rows."""

import gzip
import json
import re
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.tables.cells import MISSING, is_value
from spdebayes.io.tables.columns import require_room
from spdebayes.io.tables.dates import DATE

HEAD = 400
"""The separator and the header are found in this many lines."""
_MAX_LINE = 1 << 25  # room for a vector of the most modes in one row
_WESTERN = ["cp1252", "latin_1"]
"""Latin-1 accepts every byte, so that numbers under names in another script can be chosen by position."""
_BLOCK = 1 << 22
_FORECAST = 1 << 27  # after this many bytes, the rest of a file is taken to be like its start
_BLANK = re.compile(r"[\s,;]*")
_BLANK_OR_MARKED = re.compile(r"\n(?:[^\S\n]|[,;])*+(?=[\n#@%`&])")
# A comment's mark, unless it starts #N/A or #DIV/0!; a Markdown fence; or the & that ends a set in an .xvg.
_COMMENT = re.compile(r"\s*(#(?!N/?A\b|[A-Z/0]+[!?])|@|%|```|&\s*$)")
_CROWDED = re.compile(r"\s*[-+.\deE]*\d(\s+[-+]?[.\d][-+.\deE]*)+\s*")  # numbers with blanks between
_SPACED = re.compile(r"-?[1-9]\d{0,2}( \d{3})+(\.\d+)?")  # one number, as in 1 234


def read_text(path: Path, name: str) -> str:
    """Read in blocks, so that an oversized file is refused before it fills the memory."""
    from charset_normalizer import from_bytes

    content, count, size = bytearray(), 0, path.stat().st_size
    with path.open("rb") as file:
        stream = gzip.open(file) if path.suffix.lower() == ".gz" else file  # noqa: SIM115
        while block := stream.read(_BLOCK):
            content += block
            count += block.count(b"\n") or block.count(b"\r")
            if len(content) > _MAX_LINE and not any(content.find(end, -_MAX_LINE) + 1 for end in b"\n\r"):
                raise InputError(f"{name} has a line of over {_MAX_LINE >> 20} MB; save the numbers as .npy")
            whole = size / file.tell() if size and len(content) > _FORECAST else 1
            require_room(name, whole * count - HEAD, whole * (6 * len(content) + 150 * count))
    # A table is no prose to be judged. Shown one character, the library takes the tightest valid encoding.
    codes = [json.detect_encoding(content).removesuffix("-sig"), *_WESTERN]
    text = str(from_bytes(bytes(content), steps=1, chunk_size=1, threshold=np.inf, cp_isolation=codes).best())
    if "\0" in text:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "").rstrip("\x1a")  # joined files keep their byte-order marks


def split(line: str, separator: str | None) -> list[str]:
    if not line.strip():
        return []
    cells = np.loadtxt([line], object, None, separator, quotechar='"', ndmin=1)
    return [cell.strip().strip('"') for cell in cells]


def are_rows(text: str, lines: Array) -> Array:
    """False for blank lines and comments."""
    # One search of the whole text is several times faster than a look at each line.
    starts = [match.start() for match in _BLANK_OR_MARKED.finditer(f"\n{text}\n")]
    found = list(accumulate(text.count("\n", *between) for between in pairwise([0, *starts])))
    marked = [number for number in found if _COMMENT.match(lines[number])]
    rows = np.ones(len(lines), bool)
    rows[marked] = rows[[number for number in found if _BLANK.fullmatch(lines[number])]] = False
    if rows.sum() == 1 and not any(map(is_value, re.split(r"[\s,;|]+", header := lines[rows][0]))):
        # Under a lone header, lines with its separators are rows whose ids all start like a comment.
        for number in marked:
            alike = all(lines[number].count(mark) >= header.count(mark) for mark in "\t;,|")
            rows[number] = alike and number > rows.argmax()
    return rows


def find_separator(head: Array) -> str | None:
    """None stands for blanks. CleverCSV, which is slow to import, is asked only if there is a choice."""
    lines = re.sub(r'"[^"]*"', "q", "\n".join(line[:2000] for line in head)).split("\n")
    sample = [line for line in lines if re.search(r"\d", line)] or lines
    sample = sample[len(sample) // 2 :][:50]
    found = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in sample) >= len(sample)]
    names = [line for line in lines[: lines.index(sample[0])] if not re.search(r"\d", line)][-1:]
    if len({len(line.split()) for line in sample}) == 1:
        # Numbers side by side in one cell: the tab was padding, or the comma a decimal mark.
        for mark in {"\t", ","}.intersection(found):
            is_named = mark == "," and any(line.count(",") == sample[0].count(",") for line in names)
            crowded = [cell for line in sample for cell in line.split(mark) if _CROWDED.fullmatch(cell)]
            if crowded and not is_named and not (mark == "\t" and all(map(_SPACED.fullmatch, crowded))):
                found.remove(mark)
    found = [mark for mark in found if any(mark in line for line in names)] or found
    if len(found) > 1:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(sample), found, method="consistency")
        return dialect.delimiter if dialect and dialect.delimiter else found[0]
    is_one_name = not names or len(names[0].split()) != len(sample[0].split())
    if not found and is_one_name and all(DATE.fullmatch(line.strip()) for line in sample):
        return "\t"  # a single column, whose blanks are within its dates
    return found[0] if found else None


def close_quotes(lines: Array, rows: Array, separator: str | None, name: str) -> Array:
    """Make each row one line, in place, and return the numbers of the lines that joined an earlier one.

    A quote that nothing closes is an ordinary character.
    """
    edge = re.escape(separator) if separator else r"\s"
    # A quote that starts a cell and has no partner in its line, and a line whose first quote ends a cell.
    opening = re.compile(rf'(?:^|(?<={edge}))"(?=(?:[^"]|"")*+$)([^{edge}]*)')
    closing = re.compile(rf'(?:[^"]|"")*+" *(?:{edge}|$)')
    odd = np.flatnonzero(np.array([line.count('"') for line in lines]) % 2).tolist()
    joined: list[int] = []
    for position, first in enumerate(odd):
        if (joined and first <= joined[-1]) or not rows[first] or not opening.search(lines[first]):
            continue
        last = odd[position + 1] if position + 1 < len(odd) else None
        if last is None or not closing.match(lines[last]):
            lines[first] = opening.sub(lambda m: '"' + m[0].replace('"', '""') + '"', lines[first], 1)
            continue
        row = " ".join(lines[first : last + 1])
        cells = split(row, separator)
        numeric = [index for index, cell in enumerate(cells) if is_value(cell)]
        parts = (split(line.replace('"', ""), separator) for line in lines[first : last + 1])
        whole = (part for part in parts if len(part) >= len(cells))
        if sum(all(is_value(p[i]) or p[i].lower() in MISSING for i in numeric) for p in whole) > 1:
            raise InputError(
                f"{name}, line {first + 1}: an unclosed quote would swallow the rows down to line "
                f"{last + 1}; remove the quote, or close it on its own line"
            )
        lines[first] = row
        joined += range(first + 1, last + 1)
    return np.array(joined, int)
