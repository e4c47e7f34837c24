"""Google Earth tours of each site's optimal view and its orthophoto twin."""

import argparse
from pathlib import Path

import yaop

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sites", help="KML, KMZ, GeoJSON, GeoPackage, a shapefile, CSV, XLSX or .geprint files")
parser.add_argument("folder", type=Path, help="where the plan and the tours go")
parser.add_argument("--dem", help="elevation, or copernicus; not needed if every site has a tilted view saved with it")
parser.add_argument("--range", default="1200", help="metres from camera to target, or fit")
arguments = parser.parse_args()

plan = arguments.folder / "plan.csv"
print(yaop.plan_views(plan, sites=arguments.sites, views="optimal", dem=arguments.dem, range_m=arguments.range))
print(yaop.write_tours(plan, arguments.folder / "tours"))
