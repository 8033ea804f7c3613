"""The calls that PyTorch makes on a backend, in terms of our group's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._backend import NAME
from ._backend_connection import Connection, Steps
from ._backend_tensors import Parts, copy_back, flat_like, lengths_of, only, plain, reduction_of
from ._backend_work import Work

Tensors = Sequence[Tensor]


def _scaled(tensor: Tensor, factor: Any) -> Tensor:
    return tensor if factor is None else tensor * factor


def _in_place(tensor: Tensor, call: Callable[[Tensor], None]) -> Steps:
    """As with Gloo, the ranks' tensors need agree only in size, so the call gets a flat one."""
    if tensor.dim() == 1:
        return [lambda: call(tensor)]
    flat = tensor.reshape(-1)
    return [lambda: call(flat), lambda: copy_back(tensor, flat)]


class Calls:
    """Each method's `prepare` checks the arguments, and gives the steps that follow."""

    _connection: Connection

    def getBackendName(self) -> str:
        return NAME

    def _get_sequence_number_for_group(self) -> int:
        return self._connection.collectives_called

    def _set_sequence_number_for_group(self) -> None:
        """Every rank counts from 0."""

    def shutdown(self) -> None:
        self._connection.end(None)

    def abort(self) -> None:
        self._connection.end(0, 0)

    def _submit(self, outputs: Tensors, opts: Any, *prepare: Callable[[], Steps]) -> Work | None:
        return self._connection.collective(outputs, getattr(opts, "asyncOp", True), prepare)

    def _each(
        self, outputs: Tensors, opts: Any, prepare: Callable[..., Steps], *lists: Any
    ) -> Work | None:
        def refuse() -> Steps:
            raise ValueError(f"The call's lists differ in length: {[*map(len, lists)]}.")

        if len({*map(len, lists)}) > 1:
            return self._submit(outputs, opts, refuse)
        calls = (functools.partial(prepare, *one, opts) for one in zip(*lists, strict=True))
        return self._submit(outputs, opts, *calls)

    def barrier(self, opts: Any = None) -> Work | None:
        return self._submit([], opts, lambda: [self._connection.group.barrier])

    def monitored_barrier(self, opts: Any = None, wait_all_ranks: bool = False) -> None:
        self._connection.monitored_barrier(getattr(opts, "timeout", opts), wait_all_ranks)

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Work:
        return self._connection.message(only(tensors), dstRank, tag, sends=True)

    def recv(self, tensors: Tensors, srcRank: int, tag: int) -> Work:
        return self._connection.message(only(tensors), srcRank, tag, sends=False)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._connection.message(only(tensors), None, tag, sends=False)

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work | None:
        def prepare() -> Steps:
            root = opts.rootRank if opts else 0
            group = self._connection.group
            return _in_place(plain(only(tensors)), lambda flat: group.broadcast(flat, root))

        return self._submit(tensors, opts, prepare)

    def _all_reduce(self, given: Tensor, opts: Any) -> Steps:
        tensor = plain(given)
        op, factor = reduction_of(opts)
        if factor is not None:
            with torch.inference_mode():
                tensor.mul_(factor)
        return _in_place(tensor, lambda flat: self._connection.group.all_reduce(flat, op))

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work | None:
        return self._submit(tensors, opts, lambda: self._all_reduce(only(tensors), opts))

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work | None:
        return self._each(tensors, opts, self._all_reduce, tensors)

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work | None:
        def prepare() -> Steps:
            group = self._connection.group
            root = opts.rootRank if opts else 0
            op, factor = reduction_of(opts)
            tensor = plain(only(tensors))
            if factor is not None:
                with torch.inference_mode():
                    tensor = tensor.mul_(factor) if group.rank == root else tensor * factor
            return _in_place(tensor, lambda flat: group.reduce(flat, root, op))

        return self._submit(tensors, opts, prepare)

    def _all_gather_list(self, outputs: Tensors, input: Tensor, opts: Any) -> Steps:
        group = self._connection.group
        parts, mine = Parts(outputs, group.size, input.dtype), plain(input).reshape(-1)
        return [
            lambda: group.all_gather(parts.flat, mine, output_parts=parts.lengths),
            parts.unpack,
        ]

    def allgather(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work | None:
        written = [tensor for tensors in outputs for tensor in tensors]
        return self._submit(
            written, opts, lambda: self._all_gather_list(only(outputs), only(inputs), opts)
        )

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work | None:
        """Here `outputs` has a list for each rank."""
        written = [tensor for tensors in outputs for tensor in tensors]
        is_even = all(len(tensors) == len(inputs) for tensors in outputs)
        by_input = list(zip(*outputs, strict=True)) if is_even else []
        return self._each(written, opts, self._all_gather_list, by_input, inputs)

    def _all_gather(self, output: Tensor, input: Tensor, opts: Any) -> Steps:
        whole, mine = plain(output), plain(input).reshape(-1)
        flat = flat_like(whole)
        return [
            lambda: self._connection.group.all_gather(flat, mine),
            lambda: copy_back(whole, flat),
        ]

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work | None:
        return self._each([output], opts, self._all_gather, [output], [input])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work | None:
        return self._each(outputs, opts, self._all_gather, outputs, inputs)

    def _reduce_scatter(
        self, output: Tensor, input: Tensor, opts: Any, lengths: list[int] | None = None
    ) -> Steps:
        op, factor = reduction_of(opts)
        mine, whole = plain(output), _scaled(plain(input), factor).reshape(-1)
        flat = flat_like(mine)
        return [
            lambda: self._connection.group.reduce_scatter(flat, whole, op, input_parts=lengths),
            lambda: copy_back(mine, flat),
        ]

    def reduce_scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None
    ) -> Work | None:
        def prepare(output: Tensor, tensors: Tensors, opts: Any) -> Steps:
            parts = Parts(tensors, self._connection.group.size, output.dtype).pack()
            return self._reduce_scatter(output, parts.flat, opts, parts.lengths)

        return self._each(outputs, opts, prepare, outputs, inputs)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work | None:
        return self._each([output], opts, self._reduce_scatter, [output], [input])

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work | None:
        return self._each(outputs, opts, self._reduce_scatter, outputs, inputs)

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work | None:
        def prepare() -> Steps:
            group, root = self._connection.group, opts.rootRank if opts else 0
            mine = plain(only(inputs)).reshape(-1)
            if group.rank != root:
                return [lambda: group.gather(None, mine, root)]
            parts = Parts(only(outputs), group.size, mine.dtype)
            return [
                lambda: group.gather(parts.flat, mine, root, output_parts=parts.lengths),
                parts.unpack,
            ]

        return self._submit([tensor for tensors in outputs for tensor in tensors], opts, prepare)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work | None:
        def prepare() -> Steps:
            group, root = self._connection.group, opts.rootRank if opts else 0
            mine = plain(input).reshape(-1)
            if group.rank != root:
                return [lambda: group.gather(None, mine, root)]
            whole = plain(output)
            flat = flat_like(whole)
            return [lambda: group.gather(flat, mine, root), lambda: copy_back(whole, flat)]

        return self._submit([output], opts, prepare)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work | None:
        def prepare() -> Steps:
            group, root = self._connection.group, opts.rootRank if opts else 0
            mine = plain(only(outputs))
            flat, whole, lengths = flat_like(mine), None, None
            if group.rank == root:
                parts = Parts(only(inputs), group.size, mine.dtype).pack()
                whole, lengths = parts.flat, parts.lengths
            return [
                lambda: group.scatter(flat, whole, root, input_parts=lengths),
                lambda: copy_back(mine, flat),
            ]

        return self._submit(outputs, opts, prepare)

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> Work | None:
        output_rows, input_rows = list(output_rows), list(input_rows)

        def prepare() -> Steps:
            group = self._connection.group
            whole, mine = plain(output), plain(input).reshape(-1)
            flat = flat_like(whole)
            sent = lengths_of(input, input_rows, group.size)
            received = lengths_of(output, output_rows, group.size)
            return [
                lambda: group.all_to_all(flat, mine, input_parts=sent, output_parts=received),
                lambda: copy_back(whole, flat),
            ]

        return self._submit([output], opts, prepare)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work | None:
        def prepare() -> Steps:
            group = self._connection.group
            sent = Parts(inputs, group.size, inputs[0].dtype).pack()
            received = Parts(outputs, group.size, inputs[0].dtype)
            return [
                lambda: group.all_to_all(
                    received.flat,
                    sent.flat,
                    input_parts=sent.lengths,
                    output_parts=received.lengths,
                ),
                received.unpack,
            ]

        return self._submit(outputs, opts, prepare)

    # The names that these have in some versions of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
