"""Turns bytes into text, or says on which line that fails."""

import codecs
import re

import webencodings

from evaluators.errors import BoardError, quoted


class EncodingError(BoardError):
    """The file is not in the encoding that it was read with."""

    def __init__(self, line: int, fault: str, file: str = "the file") -> None:
        self.line, self.fault = line, fault
        self.cause = f"Line {line} of {file} {fault}. Save it as UTF-8, or name its encoding, such as cp1252."
        super().__init__(f"{self.cause} Use --encoding.")


def decode(content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text and its encoding: that of a byte-order mark, or else the given one, or else UTF-8."""
    name = encoding or "utf-8"
    try:
        "".encode(name)  # Python has codecs that are not for text, such as `hex`.
        text, used = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)), errors="strict")
    except UnicodeDecodeError as error:
        used_name = name if error.encoding == "charmap" else error.encoding
        before = error.object[: error.start].decode(used_name, errors="ignore")
        line = len(re.findall(r"\r\n?|\n", before)) + 1
        raise EncodingError(line, f"is not valid {used_name}") from None
    except (LookupError, ValueError):
        raise BoardError(f"There is no text encoding called {quoted(name)}. Try utf-8 or cp1252.") from None
    if "\0" in text[:4]:
        raise EncodingError(1, "holds NUL characters, as UTF-32 does, or UTF-16 with no byte-order mark")
    return text.lstrip("\ufeff").rstrip("\x1a"), used.name
