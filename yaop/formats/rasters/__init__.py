"""Imagery and elevation, from files, folders, URLs and tile servers."""
