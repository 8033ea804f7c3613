"""The rules by which transformers' from_pretrained loads a model, taken from its own tables."""

import collections
import copy
import functools
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

import torch

from ._model_building import build
from ._model_layout import Layout
from ._model_rules import FLOATS, Rules, add_once


def is_transformers_model(model: Any) -> bool:
    """Whether it is a model of transformers 5 or later, which has the tables. Imports nothing."""
    module = sys.modules.get("transformers.modeling_utils")
    return (
        module is not None
        and isinstance(model, module.PreTrainedModel)
        and "transformers.conversion_mapping" in sys.modules
    )


def _main_dtype(model: Any) -> torch.dtype:
    counts: collections.Counter[torch.dtype] = collections.Counter()
    for parameter in model.parameters():
        if parameter.dtype in FLOATS:
            counts[parameter.dtype] += parameter.numel()
    return max(counts, key=counts.__getitem__, default=torch.float32)


def _folder_of(path: Path) -> Path:
    """Where the files that go with the checkpoint at `path` are."""
    if not path.is_dir():
        return path.parent
    snapshots, main = path / "snapshots", path / "refs" / "main"
    if (path / "config.json").exists() or not snapshots.is_dir():
        return path
    return snapshots / main.read_text().strip() if main.exists() else next(snapshots.iterdir())


def _generation_config(model: Any, folder: Path) -> Any:
    if not model.can_generate():
        return None
    read = importlib.import_module("transformers").GenerationConfig.from_pretrained
    if (folder / "generation_config.json").exists():
        return read(folder)
    if (folder / "config.json").exists():
        return read(folder, config_file_name="config.json", _from_model_config=True)
    return None


def _copy_configs(model: Any) -> None:
    """Gives the model configs of its own, since the caller may build another from the same."""
    copies: dict[int, Any] = {}
    original = model.config
    copy.deepcopy(original, copies)
    for module in model.modules():
        if id(vars(module).get("config")) in copies:
            module.config = copies[id(module.config)]


def _matches(patterns: Any, name: str) -> bool:
    return any(re.search(pattern, name) for pattern in patterns or ())


class _NamedOperation:
    """One step of a conversion, whose errors say which it is."""

    def __init__(self, operation: Any, name: str) -> None:
        self._operation = operation
        self._name = name

    def convert(self, *args: Any, **kwargs: Any) -> Any:
        about = f"transformers makes '{self._name}' with {type(self._operation).__name__}"
        try:
            return self._operation.convert(*args, **kwargs)
        except (NotImplementedError, TypeError) as error:
            raise NotImplementedError(
                f"{about}, a conversion that load_model lacks. Load the model with "
                "from_pretrained, and save it with save_pretrained(save_original_format=False)."
            ) from error
        except (ValueError, IndexError) as error:
            raise ValueError(f"{about}, which the checkpoint does not suit: {error}.") from error


class TransformersRules(Rules):
    unties = True

    def __init__(self, model: Any, path: Any, dtype: torch.dtype | None) -> None:
        built = _main_dtype(model)
        super().__init__(dtype or built)
        self._model = model
        self._casts = self.dtype != built
        self._in_float32 = [
            pattern.replace("*", ".*") for pattern in model._get_dtype_plan(self.dtype)
        ]
        self._generation = _generation_config(model, _folder_of(Path(os.fsdecode(path))))

    @functools.cached_property
    def _twin(self) -> Any:
        """The model as from_pretrained would build it, or None if it needs more than its config.

        Only the constructor knows which tensors follow the dtype, and what the buffers hold.
        """
        config = copy.deepcopy(self._model.config)
        try:
            with torch.device("cpu"):
                return build(lambda: type(self._model)._from_config(config, dtype=self.dtype))
        except TypeError:
            return None

    def _in_twin(self, name: str, tensor: torch.Tensor) -> torch.Tensor | None:
        try:
            found = functools.reduce(getattr, name.split("."), self._twin)
        except AttributeError:
            return None
        return found if isinstance(found, torch.Tensor) and found.shape == tensor.shape else None

    def convert(
        self, stored: dict[str, Layout], tensors: dict[str, torch.Tensor]
    ) -> dict[str, Layout]:
        loading = importlib.import_module("transformers.core_model_loading")
        mapping = importlib.import_module("transformers.conversion_mapping")
        table = mapping.get_model_conversion_mapping(self._model)
        renamings = [entry for entry in table if isinstance(entry, loading.WeightRenaming)]
        converters = [entry for entry in table if isinstance(entry, loading.WeightConverter)]
        by_pattern = {pattern: entry for entry in converters for pattern in entry.source_patterns}
        prefix = self._model.base_model_prefix

        layouts: dict[str, Layout] = {}
        pending: dict[str, Any] = {}
        # Experts are stacked in this order, and some renamings depend on the keys before.
        for key in sorted(stored, key=loading.dot_natural_key):
            name, pattern = loading.rename_source_key(key, renamings, converters, prefix, tensors)
            if name not in tensors and key in tensors:
                name, pattern = key, None
            if name not in tensors:
                layouts.setdefault(name if name not in layouts else key, stored[key])
            elif pattern is None:
                add_once(layouts, name, stored[key])
            else:
                if name not in pending:
                    pending[name] = copy.deepcopy(by_pattern[pattern])
                pending[name].add_tensor(name, key, pattern, functools.partial(stored.get, key))

        for first, converter in pending.items():
            converter.operations = [_NamedOperation(step, first) for step in converter.operations]
            made = converter.convert(first, model=self._model, config=self._model.config)
            for name, layout in made.items():
                add_once(layouts, name, layout[0] if isinstance(layout, list) else layout)
        return layouts

    def ties(self) -> dict[str, str]:
        return dict(getattr(self._model, "all_tied_weights_keys", {}))

    def loaded_dtype(self, name: str, tensor: torch.Tensor) -> torch.dtype:
        if tensor.dtype not in FLOATS:
            return tensor.dtype
        if _matches(self._in_float32, name):
            return torch.float32
        if not self._casts:
            return tensor.dtype
        twin = self._in_twin(name, tensor)
        return super().loaded_dtype(name, tensor) if twin is None else twin.dtype

    def default(self, name: str, tensor: torch.Tensor) -> torch.Tensor | None:
        if isinstance(tensor, torch.nn.Parameter):
            if not _matches(self._model._keys_to_ignore_on_load_missing, name):
                return None
            if tensor.is_meta:
                return self._initialised(name, tensor)
            return tensor.detach().to(self.loaded_dtype(name, tensor), copy=True)
        if not tensor.is_meta and not self._casts:
            return tensor
        twin = self._in_twin(name, tensor)
        if twin is None or twin.is_meta:
            return super().default(name, tensor)
        if tensor.is_meta or torch.equal(twin.to(tensor), tensor):
            return twin
        return tensor.to(twin.dtype)

    def _initialised(self, name: str, tensor: torch.Tensor) -> torch.Tensor | None:
        """A parameter that checkpoints may leave out, such as a table of sines."""
        twin = self._in_twin(name, tensor)
        if twin is None or not twin.is_floating_point():
            return None
        value = torch.nn.Parameter(torch.full_like(twin, torch.nan, device="cpu"))
        *path, attribute = name.split(".")
        module = owner = self._twin
        for step in path:
            module = getattr(module, step)
            if is_transformers_model(module):
                owner = module
        setattr(module, attribute, value)
        with torch.no_grad():
            owner._init_weights(module)
        return None if value.isnan().any() else value.detach()

    def is_expected_unused(self, name: str) -> bool:
        # Older versions saved these two buffers.
        obsolete = name.endswith(("rotary_emb.inv_freq", "position_ids"))
        return obsolete or _matches(self._model._keys_to_ignore_on_load_unexpected, name)

    def finish(self) -> None:
        model = self._model
        tensors = dict(model.named_parameters(remove_duplicate=False))
        for name, source in self.ties().items():
            if tensors.get(name) is not tensors.get(source):
                del model.all_tied_weights_keys[name]
        if self._casts or model.config.dtype != self.dtype:
            _copy_configs(model)
        for config in [model.config, *(getattr(model.config, x) for x in model.config.sub_configs)]:
            if config is not None:
                config.dtype = self.dtype
        if self._generation is not None:
            model.generation_config = self._generation
