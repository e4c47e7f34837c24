"""Loading from transformers without its warnings and progress bars, and with errors that a user can act on."""

from typing import Any

from safetensors import SafetensorError
from transformers.utils import logging

from yaop.detectors.model_location import PRETRAINED_ADVICE, locate_pretrained
from yaop.errors import InputError
from yaop.hub.client import hub_session
from yaop.hub.references import HubRef


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call `loader.from_pretrained` on a folder or a name on the Hub. Code in a repository is never run."""
    if isinstance(place := locate_pretrained(name), HubRef):
        source, revision, advice = place.repo, place.revision or "main", PRETRAINED_ADVICE
    else:
        source, revision, advice = name, "main", "\nCopy all of the model's files into that folder."
    with hub_session(name, bars=False, advice=advice):
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda bar, arguments, given: bar(*arguments, **given | {"disable": True}))
        try:
            return loader.from_pretrained(source, revision=revision, trust_remote_code=False, **options)
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{name} cannot be loaded as a transformers model: {str(error).splitlines()[0]}{advice}"
            ) from None
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)
