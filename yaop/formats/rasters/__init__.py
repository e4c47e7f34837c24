"""Reading imagery and elevation models from files, folders, URLs and tile servers.

Start from `imagery.open_imagery` and `elevation.open_dem`. Both call `raster_sources`, which chooses among one file
(`raster_file`), many files (`mosaic`) and map tiles (`xyz`). `bands` turns stored values into colours or heights, and
`colouring` chooses the bands and the stretch. `collars` and `placeholders` find no-data areas that a source does not
declare. `relief` computes imagery from an elevation model, and `data_extent` outlines the ground that has data.
`placement` and `sidecars` find where a file lies. `picture_raster` opens a plain TIFF or PNG.
`remote` downloads and caches, and `gdal` holds GDAL's settings.
"""
