"""Users' text, made fit for a file name or for markup."""

import re
import unicodedata

_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def safe_name(text: str) -> str:
    """A name of letters in any script, digits, `_` and `-`, which every file system takes. It is not unique."""
    name = re.sub(r"[^\w]+", "-", unicodedata.normalize("NFC", text))[:60].strip("-") or "unnamed"
    return f"{name}_" if _RESERVED_ON_WINDOWS.fullmatch(name) else name


def xml_text(text: str) -> str:
    """The text with a space for each control character that XML, and so XLSX, cannot hold."""
    return _NOT_IN_XML.sub(" ", text)
