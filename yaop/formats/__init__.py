"""Other tools' files to records, and back."""
