"""Plans of views, and the images made from them."""
