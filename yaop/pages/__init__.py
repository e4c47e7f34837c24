"""The shared parts of yaop's HTML pages. Each page is one file that works without a network.

`html.py` fills templates, which extend `templates/base.html`. `thumbnails.py` draws labels on images, `charts.py` makes
Matplotlib figures, and `report_path.py` checks where a report may be written.

A template gets these from `base.html` and its script, `page.js`:

- `<nav class="sections">` is filled with a link to every `<h2>` that has an id.
- A table in `<div class="scroll">` can be swiped. Its `row-name` cells stay in sight, and a `number` cell is never
  shown in part. `tables.html` has a macro for a plain table of figures.
- A `picture`, or a chart in a `<figure>`, enlarges when it is clicked.
"""
