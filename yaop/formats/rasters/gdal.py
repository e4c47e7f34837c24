"""How GDAL is set up, and how its failures are told."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from yaop.errors import InputError

Reader = Any
"""An open rasterio dataset."""

# Map tiles have no georeferencing of their own, and a file that lacks it gets an error.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

if "GDAL_CACHEMAX" not in os.environ:
    # GDAL's own limit is a twentieth of the machine's memory, for blocks that yaop caches anyway.
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", 160 << 20)

# A VRT may name a cloud bucket, whose driver would otherwise look for credentials at a metadata address.
_OPTIONS = {"AWS_NO_SIGN_REQUEST": "YES", "GS_NO_SIGN_REQUEST": "YES", "AZURE_NO_SIGN_REQUEST": "YES"}
_REMOTE_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.25",
    "GDAL_HTTP_TIMEOUT": "60",
}


@contextmanager
def reading(name: str, *, remote: bool = False) -> Iterator[None]:
    """The setting for any use of GDAL on the raster of this name."""
    try:
        with rasterio.Env(session=rasterio.session.DummySession(), **_OPTIONS, **(_REMOTE_OPTIONS if remote else {})):
            yield
    except RasterioError as error:
        if remote:
            # GDAL's words would repeat the whole address, with any key in it.
            raise InputError(f"{name} could not be read as a raster. Check the address, and try again.") from None
        cause = str(error.__cause__ or error).rstrip(".")
        raise InputError(f"{name} cannot be read as a raster: {cause}. Check the file with gdalinfo.") from None
