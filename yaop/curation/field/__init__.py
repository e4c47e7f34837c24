"""Field verification: export the sites to visit, and import the results.

`field_kit` writes what a team takes along: the `stops` in the order that `route` finds, the printable `route_page` and
`site_sheets`, and the `blank_form`. `visit_import` stores the visits that `filled_form` reads, with their `photos`.
`vocabulary` lists the headings and words that a form may use.
"""
