"""Truth and predictions in, scores and reports out."""
