"""A synthetic landscape that resembles the Loess Plateau, generated from a random seed.

`hills.py` makes the terrain with the water routing of `drainage.py`, `scars.py` cuts landslides into it, `cover.py`
paints the orthophoto, and `landscape_files.py` writes the files. `noise.py` has the raster functions that they share.

The numbers in these files were chosen for their looks, and model no real process. The demo's leaderboard pins the hash
of the dataset that is made from this landscape, so do not change a number, or the order in which random ones are drawn.
"""
