"""How a module's names and dtypes relate to a checkpoint's, where no library says otherwise."""

import torch

from ._model_layout import Layout

# The dtypes that `dtype` replaces, and that it may be. Narrower floats are quantised.
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def add_once(layouts: dict[str, Layout], name: str, layout: Layout) -> None:
    if name in layouts:
        raise ValueError(
            f"The checkpoint's '{layouts[name].stored_keys()[0]}' and '{layout.stored_keys()[0]}' "
            f"both stand for '{name}'. Have `rename` return None for one of them."
        )
    layouts[name] = layout


class Rules:
    # Whether tied parameters are parted when the file gives them different values.
    unties = False

    def __init__(self, dtype: torch.dtype | None) -> None:
        self.dtype = dtype

    def convert(
        self, stored: dict[str, Layout], tensors: dict[str, torch.Tensor]
    ) -> dict[str, Layout]:
        """The file's tensors, by the names that a module with `tensors` would give them."""
        return stored

    def ties(self) -> dict[str, str]:
        """For a name, the one whose tensor it should share even if it does not yet."""
        return {}

    def loaded_dtype(self, name: str, tensor: torch.Tensor) -> torch.dtype:
        return self.dtype if self.dtype is not None and tensor.dtype in FLOATS else tensor.dtype

    def default(self, name: str, tensor: torch.Tensor) -> torch.Tensor | None:
        """The value of what the file lacks, or None if that is an error."""
        return None if tensor.is_meta or isinstance(tensor, torch.nn.Parameter) else tensor

    def is_expected_unused(self, name: str) -> bool:
        return False

    def finish(self) -> None:
        """Runs once the module has its tensors."""
