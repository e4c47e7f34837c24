"""Running any detector over datasets, folders of images and rasters.

`detect_images` reads whole images in batches, and `detect_raster` reads a large raster by window. `loose_images` lists
images that are in no dataset. `tiling` and `flips` wrap a detector, and `tile_outlines` joins the outlines that tiles
cut. `seen_images` marks the images that a model was trained on. `checked_detection` checks outlines.
"""
