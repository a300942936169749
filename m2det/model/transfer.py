"""Fine-tuning's first step: starting one network from another's weights."""

import torch

from m2det.model.weights import Model


@torch.no_grad()
def transfer(source: Model, target: Model) -> float:
    """Copy every tensor that fits, and of the class layers, the rows of classes with the same name.

    A head is fitted to the maps of its neck, so from a network with another kind of neck only the backbone is taken.
    Returns the share of the target's values that lay in a tensor which the source could fill.
    """
    old, new = source.network.state_dict(), target.network.state_dict()
    if source.description.network.neck != target.description.network.neck:
        old = {key: tensor for key, tensor in old.items() if key.startswith("backbone.")}
    old_rows, new_rows = (model.network.head.class_rows(model.description.classes) for model in (source, target))
    filled = 0
    for key, tensor in new.items():
        layer = key.removeprefix("head.").rpartition(".")[0]
        if key not in old or old[key].shape[1:] != tensor.shape[1:]:
            continue
        if layer in new_rows and layer in old_rows:
            place = {meaning: row for row, meaning in enumerate(old_rows[layer])}
            kept = [row for row, meaning in enumerate(new_rows[layer]) if meaning in place]
            tensor[kept] = old[key][[place[new_rows[layer][row]] for row in kept]]
        elif old[key].shape == tensor.shape:
            tensor.copy_(old[key])
        else:
            continue
        filled += tensor.numel()
    return filled / sum(tensor.numel() for tensor in new.values())
