"""Storing a style in a GeoPackage, so that QGIS opens its layer in colour."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from lxml import etree

_FILL_ALPHA = 60
"""The fill is mostly transparent (this is out of 255), so that the imagery shows through it."""
_TABLE = """
CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256), f_table_schema TEXT(256),
    f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30), update_time DATETIME
);
INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES ('layer_styles', 'attributes', 'layer_styles');
"""
"""QGIS makes this table when a user saves a style, and looks for a layer's default style in it."""
_ROW = """
INSERT INTO layer_styles
    (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML, useAsDefault)
SELECT '', '', table_name, column_name, 'yaop', ?, 1 FROM gpkg_geometry_columns
"""


@dataclass(frozen=True)
class StyleRule:
    """A line of a layer's legend. Its polygons are those for which `condition`, a QGIS expression, is true."""

    label: str
    condition: str
    colour: str
    """The colour, as `#rrggbb`."""


def _qml(rules: Sequence[StyleRule]) -> str:
    root = etree.Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = etree.SubElement(root, "renderer-v2", type="RuleRenderer")
    listed, symbols = etree.SubElement(renderer, "rules", key="all"), etree.SubElement(renderer, "symbols")
    for number, rule in enumerate(rules):
        name, rgb = str(number), ",".join(map(str, bytes.fromhex(rule.colour.removeprefix("#"))))
        etree.SubElement(listed, "rule", key=name, symbol=name, label=rule.label, filter=rule.condition)
        symbol = etree.SubElement(symbols, "symbol", name=name, type="fill")
        options = etree.SubElement(etree.SubElement(symbol, "layer", {"class": "SimpleFill"}), "Option", type="Map")
        look = {"color": f"{rgb},{_FILL_ALPHA}", "outline_color": f"{rgb},255", "outline_width": "0.4"}
        for key, value in look.items():
            etree.SubElement(options, "Option", type="QString", name=key, value=value)
    return etree.tostring(root, encoding="unicode")


def with_style(geopackage: bytes, rules: Sequence[StyleRule]) -> bytes:
    """Return a GeoPackage of one polygon layer, with these rules as that layer's default style."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(geopackage)
        database.executescript(_TABLE)
        database.execute(_ROW, [_qml(rules)])
        database.commit()
        return database.serialize()
