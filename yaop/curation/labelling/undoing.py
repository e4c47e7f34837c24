"""The former place of `yaop.curation.undoing`."""

from yaop.curation.undoing import undo_last_action, undoable_edit

__all__ = ["undo_last_action", "undoable_edit"]
