"""Taking sites to the field, and bringing the visits back."""
