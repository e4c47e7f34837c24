"""A tour of yaop on a synthetic landscape."""
