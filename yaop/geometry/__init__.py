"""The geometry of boxes, cameras and terrain. Nothing here reads a file.

Start with `camera.py`, `surface.py` (the terrain) and `sight.py` (a camera over terrain). `outlines.py` projects the
ground into a picture, and `box_casting.py` goes the other way. `rays.py`, `depth_map.py`, `paging.py` and `pyramid.py`
are the compiled ray caster beneath them. `frame.py`, `grid.py`, `datums.py` and `gcj02.py` convert coordinates.
`sampling.py` finds a region's shape from a test of points, such as which rays meet a site.
`tracing.py` turns outlines into masks and back, and `mending.py` makes a drawn outline valid.
"""
