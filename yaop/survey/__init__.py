"""Mapping the suspected landslides of a region from its imagery. `run_survey.py` calls these steps in order.

1. Plan. `job.py` names the inputs, `view_sources.py` supplies the images, `view_layout.py` covers the area with views,
   and `blocks.py` groups the views into units of work.
2. Detect. `block_search.py` runs the detector on one block, here or through `dask_cluster.py`, and `box_casts.py` casts
   the boxes and outlines onto the terrain. `journal.py` stores each block, and `input_digests.py` tells whether stored
   blocks can be reused. `block_results.py` collects the blocks into an `Evidence` (`evidence.py`).
3. Fuse. `candidates.py` leads this step. For outlines, `cell_votes.py` collects the views' votes on a grid,
   `outline_pieces.py` counts them tile by tile, and `outline_fusion.py` joins the pieces. For boxes, `association.py`
   groups them by landslide, and `agreed_outline.py` outlines each group. `trimming.py` removes overlaps and ground with
   no data. `survey_findings.py` adds the slope, a picture (`finding_pictures.py`) and a plan (`monitoring.py`).
4. Score. `inventory_matching.py` matches findings to known landslides, `area_scores.py` compares their areas, and
   `inventory_scores.py` builds the figures.
5. Write. `survey_results.py` is what the caller gets. `gis_files.py` and `map_page.py` write the files, and
   `new_sites.py` adds the findings to a dataset.
"""
