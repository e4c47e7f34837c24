"""Boxes, the camera, terrain and rays."""
