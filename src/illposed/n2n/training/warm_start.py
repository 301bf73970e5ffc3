"""Starting from the weights of an earlier model, which may have been made for other data."""

import logging
from pathlib import Path

from illposed.core.errors import UserError, listing
from illposed.core.saved import read_weights
from illposed.n2n.inference.restorer import Restorer

log = logging.getLogger(__name__)


def copy_weights(module: Restorer, folder: Path, earlier_keys: list[str], is_same_task: bool) -> None:
    """`earlier_keys` are the overrides that would give `module` the earlier network, if it has another.

    One network has other outer layers for grey than for colour, or for filling in pixels. Those layers start afresh.
    """
    own, saved = module.weights(), read_weights(folder)
    fitting = {name: each for name, each in saved.items() if name in own and own[name].shape == each.shape}
    if not len(fitting) == len(own) == len(saved):
        if earlier_keys:
            raise UserError(f"init_from names a model with another network. Give {' '.join(earlier_keys)}.")
        if is_same_task or not fitting:
            raise UserError("The weights of init_from do not fit this network. Has its code changed since then?")
        fresh = [name.removeprefix("network.") for name in own if name not in fitting]
        log.info("The earlier model was made for other data, so these start afresh: %s.", listing(fresh, most=4))
    module.load_state_dict(fitting, strict=False)
