"""XML from strangers."""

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
