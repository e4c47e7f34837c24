"""XML from strangers."""

from typing import IO

from lxml import etree

from yaop.errors import InputError


def parse_xml(data: bytes, place: object) -> etree._Element:
    """The root element, without comments. Entities are refused, and libxml2 limits nesting to 256 levels."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{place}: not well-formed XML: {error.msg}.") from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise InputError(f"{place} declares XML entities, which are not read. Write their text in place.")
    return root


class _Nowhere:
    """A parser's target that keeps nothing."""

    def close(self) -> None: ...


def require_shallow(file: IO[bytes], place: object) -> None:
    """Hold XML that another library will parse to libxml2's limits, without building it."""
    parser = etree.XMLParser(target=_Nowhere(), resolve_entities=False, no_network=True)  # type: ignore[call-overload]
    try:
        etree.parse(file, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{place}: not well-formed XML: {error.msg}.") from None
