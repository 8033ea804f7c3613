"""A tensor whose values are in a WeightCache, and are held only while an operator runs.

__torch_dispatch__ sees every operator. One that makes a view gives another CachedTensor and reads
nothing, one that writes is refused, and any other gets the real tensors. Autograd is above that, so
what it saves for the backward pass holds no memory either.
"""

import copy
import functools
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch
import torch.nn.functional as F

from . import _core


class Weight(NamedTuple):
    cache: _core.WeightCache
    name: str
    device: torch.device


class _Operator(NamedTuple):
    # The position and the name of each argument that it writes.
    written: list[tuple[int, str]]
    # For batch norm and its like: the flag with which it writes its running statistics unannounced.
    trains: tuple[int, str] | None
    statistics: list[tuple[int, str]]
    # Whether its result may share memory with its first argument.
    is_view: bool
    is_composite: bool


@functools.cache
def _describe(func: Any) -> _Operator:
    schema = func._schema
    written = [
        (position, argument.name)
        for position, argument in enumerate(schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]
    named = [(position, argument.name) for position, argument in enumerate(schema.arguments)]
    trains = next((it for it in named if it[1] in ("training", "use_input_stats")), None)
    statistics = [it for it in named if it[1] in ("running_mean", "running_var")]
    is_view = not written and any(result.alias_info is not None for result in schema.returns)
    is_composite = func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    return _Operator(written, trains, statistics, is_view, is_composite)


def _argument(args: Any, kwargs: dict[str, Any], position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([_map_tensors(function, item) for item in value])
    return value


def _viewed_as(base: torch.Tensor, view: torch.Tensor) -> torch.Tensor:
    """The elements of the contiguous `base` that `view` has of its own storage."""
    if view.dtype != base.dtype:
        base = base.view(-1).view(view.dtype)
    result = base.as_strided(view.shape, view.stride(), view.storage_offset())
    if view.is_conj():
        result = result.conj()
    return torch._neg_view(result) if view.is_neg() else result


class CachedTensor(torch.Tensor):  # type: ignore[misc, unused-ignore]
    _weight: Weight
    # On `meta`: the whole weight, and the view of it that this is.
    _whole: torch.Tensor
    _view: torch.Tensor

    @staticmethod
    def __new__(cls: Any, weight: Weight, whole: torch.Tensor, view: torch.Tensor) -> Any:
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            view.shape,
            strides=view.stride(),
            storage_offset=view.storage_offset(),
            dtype=view.dtype,
            device=weight.device,
        )
        self._weight, self._whole, self._view = weight, whole, view
        self._guard_address()
        return self

    def _guard_address(self) -> None:
        """An extension, or `other.data = self`, would otherwise get a null pointer."""
        # Only builds with CUDA have the call that covers reads too.
        if hasattr(torch._C, "_set_storage_data_ptr_access_error_msg"):
            with torch._C.DisableTorchFunctionSubclass():
                storage = self.untyped_storage()
            torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, self._no_memory())
        else:
            torch._C._set_throw_on_mutable_data_ptr(self)

    def _with_view(self, view: torch.Tensor) -> "CachedTensor":
        if not torch.is_inference_mode_enabled():
            return CachedTensor(self._weight, self._whole, view)
        # A view of an ordinary tensor must be an ordinary one.
        with torch.inference_mode(False):
            return CachedTensor(self._weight, self._whole, view)

    def _fetch(self) -> torch.Tensor:
        whole = torch.utils.dlpack.from_dlpack(self._weight.cache.get(self._weight.name))
        return whole if self._view is self._whole else _viewed_as(whole, self._view)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if func in _DIRECT and _is_plain_call(args, kwargs):
                return _run(func, args, kwargs, may_alias=False)
            if func is torch._has_compatible_shallow_copy_type:
                # Module.to() asks this before it replaces a parameter with its conversion.
                if args[0] is not args[1]:
                    _first_cached(args)._refuse_replacement()
                return True
            if func is torch.autograd.grad or func is torch.autograd.backward:
                _first_cached([*args, *kwargs.values()])._refuse_gradient()
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = _describe(func)
        trains = operator.trains is not None and _argument(args, kwargs, *operator.trains)
        for where in operator.written + operator.statistics if trains else operator.written:
            _map_tensors(_refuse_write, _argument(args, kwargs, *where))
        if func.overloadpacket is torch.ops.aten.set_:
            raise RuntimeError(_first_cached(args)._no_memory())
        if operator.is_view and operator.is_composite:
            # reshape, to and their like come whole in inference mode, and may view or copy.
            return func.decompose(*args, **kwargs)
        if operator.is_view and isinstance(args[0], CachedTensor):
            return _map_tensors(args[0]._with_view, func(args[0]._view, *args[1:], **kwargs))
        return _run(func, args, kwargs, may_alias=True)

    def _about(self) -> str:
        return f"'{self._weight.name}' was loaded with a budget"

    def _refuse_gradient(self) -> NoReturn:
        raise RuntimeError(
            f"{self._about()}, so it can have no gradient. Load with no budget to train it."
        )

    def _refuse_replacement(self) -> NoReturn:
        raise RuntimeError(
            f"{self._about()}, so it cannot be converted, moved or replaced. Give load_model the "
            "place and the dtype that you want."
        )

    def _no_memory(self) -> str:
        return f"{self._about()}, so it has no memory of its own. clone() gives a tensor that has."

    @property
    def requires_grad(self) -> bool:
        return False

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> "CachedTensor":
        if requires_grad:
            self._refuse_gradient()
        return self

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        if value is not self:
            self._refuse_replacement()

    def data_ptr(self) -> NoReturn:
        raise RuntimeError(self._no_memory())

    def share_memory_(self) -> NoReturn:
        raise RuntimeError(self._no_memory())

    def __dlpack__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise BufferError(self._no_memory())

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise RuntimeError(self._no_memory())

    def __deepcopy__(self, memo: dict[int, Any]) -> "CachedTensor":
        """The copy shares the cache, which nothing can write."""
        result = self._with_view(self._view)
        for name, value in vars(self).items():
            if name not in vars(result):
                setattr(result, name, copy.deepcopy(value, memo))
        return result

    def tolist(self) -> Any:
        return self.clone().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        array = self.clone().numpy(force=force)
        array.flags.writeable = False
        return array

    def __format__(self, format_spec: str) -> str:
        return format(self.item() if self.ndim == 0 else repr(self), format_spec)

    def __repr__(self, *, tensor_contents: Any = None) -> str:
        return (
            f"CachedTensor('{self._weight.name}', size={tuple(self.shape)}, dtype={self.dtype}, "
            f"device='{self.device}')"
        )


def cached_parameter(weight: Weight, old: torch.Tensor, dtype: torch.dtype) -> CachedTensor:
    """A parameter with the shape and the attributes of `old`."""
    whole = torch.empty(old.shape, dtype=dtype, device="meta")
    parameter = CachedTensor(weight, whole, whole)
    parameter.__dict__ = vars(old) | vars(parameter)
    parameter._is_param = True  # What isinstance(parameter, torch.nn.Parameter) looks for.
    return parameter


def _first_cached(values: Any) -> CachedTensor:
    tensors: list[torch.Tensor] = []
    _map_tensors(tensors.append, values)
    return next(tensor for tensor in tensors if isinstance(tensor, CachedTensor))


def _refuse_write(tensor: torch.Tensor) -> None:
    if isinstance(tensor, CachedTensor):
        raise RuntimeError(
            f"{tensor._about()}, so it is read-only. Change a clone() of it, or load with no "
            "budget."
        )


# The functions that most weights go to. They neither write nor view an argument, so they can skip
# the dispatcher's calls back into Python, of which linear makes two.
_DIRECT = frozenset([F.linear, F.layer_norm, F.conv2d, torch.addmm, torch.Tensor.mul])


def _is_plain_call(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether it has no `out`, and autograd will save none of its arguments."""
    if "out" in kwargs:
        return False
    return not torch.is_grad_enabled() or not any(
        isinstance(value, torch.Tensor) and value.requires_grad
        for value in (*args, *kwargs.values())
    )


def _run(func: Any, args: Any, kwargs: dict[str, Any], *, may_alias: bool) -> Any:
    held: list[tuple[CachedTensor, torch.Tensor]] = []

    def fetch(tensor: torch.Tensor) -> torch.Tensor:
        if not isinstance(tensor, CachedTensor):
            return tensor
        held.append((tensor, tensor._fetch()))
        return held[-1][1]

    def hide(result: torch.Tensor) -> torch.Tensor:
        """Some operators, such as dropout and einsum, return a view without declaring it."""
        for tensor, real in held:
            if torch._C._is_alias_of(result, real):
                return tensor._with_view(_viewed_as(tensor._whole, result))
        return result

    def call() -> Any:
        real_kwargs = {name: _map_tensors(fetch, value) for name, value in kwargs.items()}
        return func(*[_map_tensors(fetch, value) for value in args], **real_kwargs)

    try:
        return _map_tensors(hide, call()) if may_alias else call()
    except BaseException as error:
        # Whoever keeps the error would keep the weights, through its frames.
        traceback.clear_frames(error.__traceback__)
        held.clear()
        raise
