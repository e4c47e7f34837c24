"""The FiftyOne plugin. Its operators ship inside yaop, so that they always match the installed version."""

from yaop.curation.labelling.operators import register

__all__ = ["register"]
