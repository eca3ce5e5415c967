"""What ``map`` does with torchvision's transforms."""

from itertools import takewhile
from typing import Any

from toys.blocks import Block, Dense, Table
from toys.blocks.infer import list_as_array
from toys.core.schema import Key
from toys.node import Deferred, Node
from toys.ops.function import Function
from toys.vision.known import flattened, is_v2, name_of
from toys.vision.pictures import Fail, Pictures, transformed
from toys.vision.plans import STEPS
from toys.vision.recipes import RESIZES, Recipes


def after_transform(cells: Block, transform: Any, recipes: Recipes, fail: Fail) -> Block:
    """Cells after a transform. It joins those that they have yet to go through."""
    transforms = flattened(transform)
    if transforms and not name_of(transforms[-1]):  # As for any function of cells.
        transforms.append(list_as_array)
    if isinstance(cells, Pictures):
        transforms, cells = cells.recipe.transforms + transforms, cells.inputs
    return transformed(cells, recipes.of(transforms), fail)


def check_takes_tensors(function: Function) -> None:
    """The second version's ``ToTensor`` would leave the bytes of a tensor unscaled, in silence."""
    for name in takewhile(bool, map(name_of, flattened(function.fn))):
        if name == "ToPILImage":
            return
        if name == "ToTensor":
            raise TypeError(
                "toys.images gives tensors of bytes, which ToTensor does not convert. In its "
                "place, use v2.ToDtype(torch.float32, scale=True)."
            )


def _leaves_scalars_alone(function: Function) -> bool:
    """The second version's transforms take a whole row, and these change only its images."""
    steps = flattened(function.fn) if function.is_torchvisions and not function.held_out else []
    return bool(steps) and all(is_v2(s) and name_of(s) in (*STEPS, *RESIZES) for s in steps)


def changes_first_column_only(function: Function, source: Node) -> bool:
    """Whether a function of whole rows is known to be one of their first cells."""
    schema = source.schema
    if schema.container not in (tuple, dict) or not (
        schema.width and _leaves_scalars_alone(function)
    ):
        return False
    first, *others = (source.column(j) for j in range(schema.width))
    is_image = first.decodes or len(first.schema.shape or ()) == 3
    return is_image and all(other.schema.shape == () for other in others)


def is_image_and_label(block: Table, function: Function, key: Key | None) -> bool:
    """Whether a function changes only the images in rows such as torchvision's datasets have."""
    if block.schema.container is not tuple or block.schema.names != (None, None):
        return False
    labels = block.parts[1]
    if key is not None:
        return key == 0
    is_plain = not isinstance(labels, Deferred) and set(map(type, labels)) == {int}
    return (
        is_plain
        and isinstance(block.parts[0], Pictures | Dense)
        and _leaves_scalars_alone(function)
    )
