"""With PyTorch on a real GPU. It needs no pytest: python tests/paddle_lite/python/test_gpu.py -v"""

import contextlib
import tempfile
import unittest

import torch
from processes import run, run_ddp_job

import paddle_lite as pl
from paddle_lite.torch import (
    clip_grad_norm_,
    load_model,
    load_state,
    save_state,
    use_arena,
    weight_cache,
)

GPU = "cuda:0"
COUNT = 1 << 20


def delay():
    """Keeps the current stream busy for about 0.2 s."""
    torch.cuda._sleep(400_000_000)


def delayed_stream():
    """One of ours whose work starts late."""
    stream = pl.Stream(GPU)
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.native_handle)):
        delay()
    return stream


def twice(test):
    """Runs it on both kinds of PyTorch stream. Loading a kernel waits for the device, which would
    hide a missing order, so each also runs a second time."""

    def on_each_stream(self):
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            for self.warm in (False, True):
                torch.cuda.synchronize()
                with self.subTest(stream=stream, warm=self.warm), torch.cuda.stream(stream):
                    test(self)

    return on_each_stream


@unittest.skipUnless(torch.cuda.is_available(), "PyTorch sees no GPU")
class WithPyTorch(unittest.TestCase):
    def assert_all(self, tensor, value):
        torch.testing.assert_close(tensor, torch.full_like(tensor, value))

    @contextlib.contextmanager
    def no_host_wait(self):
        delay()
        event = torch.cuda.Event()
        event.record()
        yield
        self.assertFalse(self.warm and event.query(), "the host waited for the stream")

    @twice
    def test_clipping_is_ordered_with_the_current_stream(self):
        parameter = torch.nn.Parameter(torch.zeros(COUNT, device=GPU))
        parameter.grad = torch.zeros_like(parameter)
        with self.no_host_wait():
            parameter.grad.fill_(2)
            norm = clip_grad_norm_(parameter, 1024)
            after = parameter.grad.clone()
        self.assert_all(after, 1)
        self.assert_all(norm, 2048)

    @twice
    def test_a_named_stream_follows_the_current_one(self):
        gradient, stream = torch.zeros(COUNT, device=GPU), pl.Stream(GPU)
        pl.global_norm(gradient, GPU, stream=stream).item()
        with self.no_host_wait():
            norm = pl.global_norm(gradient.fill_(2), GPU, stream=stream)
        self.assertEqual(norm.item(), 2048)

    @twice
    def test_the_current_stream_follows_a_named_one(self):
        gradient = torch.full((COUNT,), 2.0, device=GPU)
        pl.clip_by_global_norm(gradient, 1024, GPU, stream=delayed_stream())
        self.assert_all(gradient.clone(), 1)

    @twice
    def test_an_export_waits_on_the_consumers_stream(self):
        ours = pl.zeros(COUNT, place=GPU).fill_(3, stream=delayed_stream())
        theirs = torch.from_dlpack(ours)
        self.assertEqual(theirs.data_ptr(), ours.data_ptr())
        self.assert_all(theirs.clone(), 3)

    @twice
    def test_lasting_views_stay_in_order(self):
        made_by_us, made_by_them = pl.zeros(COUNT, place=GPU), torch.zeros(COUNT, device=GPU)
        for ours, theirs in [
            (made_by_us, torch.from_dlpack(made_by_us)),
            (pl.from_dlpack(made_by_them), made_by_them),
        ]:
            with self.no_host_wait():
                theirs.fill_(1)
                ours.fill_(2)
                theirs.add_(1)
            self.assertEqual(ours[-1].item(), 3)

    @twice
    def test_pinned_memory_outlives_a_non_blocking_copy(self):
        device = torch.empty(COUNT, device=GPU)
        staging = torch.from_dlpack(pl.full(COUNT, 5, place="pinned"))
        with self.no_host_wait():
            device.copy_(staging, non_blocking=True)
            del staging
        pl.full(COUNT, 9, place="pinned")
        self.assert_all(device, 5)

    def test_pinned_memory_is_pinned_for_pytorch_too(self):
        staging = pl.pin_empty(COUNT)
        staging.copy_(torch.full((COUNT,), 4.0, device=GPU), stream=delayed_stream())
        theirs = torch.from_dlpack(staging)
        self.assert_all(theirs, 4)
        self.assertTrue(theirs.is_pinned())
        self.assert_all(theirs.to(GPU, non_blocking=True), 4)
        self.assertEqual(pl.global_norm(torch.ones(4).pin_memory(), "cpu").item(), 2)

    def test_a_checkpoint_makes_the_round_trip(self):
        dtypes = [torch.bool, torch.int64, torch.float8_e4m3fn, torch.bfloat16, torch.float32]
        model = {str(dtype): torch.randn(33, 65, device=GPU).to(dtype).T for dtype in dtypes}
        with tempfile.TemporaryDirectory() as folder:
            pl.save(model, f"{folder}/model.safetensors")
            loaded = pl.load(folder, torch.device(GPU))
        for name, tensor in model.items():
            self.assertTrue(torch.equal(torch.from_dlpack(loaded[name]).float(), tensor.float()))

    @twice
    def test_a_save_has_the_values_at_its_call(self):
        weight = torch.zeros(COUNT, device=GPU)
        with tempfile.TemporaryDirectory() as folder:
            delay()
            weight.fill_(1)
            pending = save_state({"weight": weight}, f"{folder}/state")
            weight.fill_(2)
            pending.wait()
            load_state({"weight": weight}, f"{folder}/state")
        self.assert_all(weight, 1)

    def test_clipping_spans_the_cpu_and_the_device(self):
        parameters = [torch.zeros(1, device=device, requires_grad=True) for device in (GPU, "cpu")]
        for parameter, value in zip(parameters, (3, 4), strict=True):
            parameter.grad = torch.full_like(parameter, value)
        norm = clip_grad_norm_(parameters, 1)
        self.assertEqual((norm.item(), str(norm.device)), (5, GPU))
        self.assert_all(parameters[0].grad, 0.6)
        self.assert_all(parameters[1].grad, 0.8)

    def test_a_graph_capture_survives_a_refused_call(self):
        tensor, graph = torch.zeros(4, device=GPU), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            tensor.add_(1)
            with self.assertRaisesRegex(RuntimeError, "captured"):
                pl.global_norm(tensor, GPU)
        graph.replay()
        self.assert_all(tensor, 1)

    def test_an_unmodified_models_weights_and_graph_survive_a_sleep(self):
        arena = pl.Arena(GPU)
        with use_arena(arena):
            model = torch.nn.Linear(8192, 8192, device=GPU).requires_grad_(False)
        size = model.weight.nbytes
        x, graph = torch.randn(4, 8192, device=GPU), torch.cuda.CUDAGraph()
        expected = model(x)
        with torch.cuda.graph(graph):
            y = model(x)

        held, free = pl.memory_stats(GPU).reserved, torch.cuda.mem_get_info()[0]
        arena.sleep()
        self.assertLessEqual(pl.memory_stats(GPU).reserved, held - size)
        self.assertGreaterEqual(torch.cuda.mem_get_info()[0], free + size)
        with self.assertRaisesRegex(RuntimeError, "asleep"):
            pl.global_norm(model.weight, GPU)
        arena.wake()
        graph.replay()
        torch.testing.assert_close(y, expected)

        arena.sleep(discard=True)
        arena.wake()
        self.assert_all(model.weight, 0)

    def test_an_arena_gets_back_what_pytorch_drops_and_explains_a_refusal(self):
        arena, before = pl.Arena(GPU), pl.memory_stats(GPU)
        with use_arena(arena):
            kept = torch.ones(8 * COUNT, device=GPU)
            torch.ones(8 * COUNT, device=GPU)
        self.assertEqual(pl.memory_stats(GPU).allocated, before.allocated + kept.nbytes)
        del kept
        torch.cuda.empty_cache()
        self.assertEqual(pl.memory_stats(GPU).allocated, before.allocated)

        self.addCleanup(pl.set_memory_limit, GPU, before.limit)
        pl.set_memory_limit(GPU, before.reserved + 64 * COUNT)
        with self.assertRaises(torch.OutOfMemoryError) as raised, use_arena(arena):
            torch.empty(before.reserved + 128 * COUNT, dtype=torch.uint8, device=GPU)
        self.assertIn("set_memory_limit", raised.exception.__notes__[0])

    def saved_layers(self):
        """A function that builds eight layers of 4 MiB, their folder, and the layers themselves."""

        def make():
            layers = [torch.nn.Linear(1024, 1024) for _ in range(8)]
            model = torch.nn.Sequential(*layers, torch.nn.BatchNorm1d(1024))
            model.register_buffer("absent", torch.arange(3), persistent=False)
            return model

        folder = self.enterContext(tempfile.TemporaryDirectory())
        saved = make().eval()
        pl.save(saved.state_dict(), f"{folder}/model.safetensors")
        return make, folder, saved.to(GPU)

    @twice
    def test_load_model_puts_every_tensor_on_the_device(self):
        make, folder, saved = self.saved_layers()
        delay()
        model = load_model(make, folder, GPU, dtype=torch.bfloat16)
        torch.testing.assert_close(model.state_dict(), saved.bfloat16().state_dict())
        torch.testing.assert_close(model.absent, saved.absent)

    @twice
    def test_a_weight_is_not_evicted_under_a_queued_operator(self):
        make, folder, saved = self.saved_layers()
        x = torch.randn(4, 1024, device=GPU)
        budget = 13 << 20
        for pinned_budget in (0, 64 << 20):
            model = load_model(make, folder, GPU, budget=budget, pinned_budget=pinned_budget)
            self.assertEqual(model[0].weight.device, torch.device(GPU))
            with torch.no_grad():
                for _ in range(3):
                    delay()
                    torch.testing.assert_close(model(x), saved(x))
            stats = weight_cache(model).stats()
            self.assertLessEqual(stats.peak_bytes, budget)
            self.assertEqual(stats.pinned_bytes > 0, pinned_budget > 0)
            with self.assertRaisesRegex(RuntimeError, "cannot be converted, moved"):
                model.cpu()

    def test_either_import_order_works_and_exits_quietly(self):
        for order in ("paddle_lite as pl, torch", "torch, paddle_lite as pl"):
            code = f"""
            import {order}
            theirs = torch.from_dlpack(pl.full((2, 2), 3, place="cuda:0"))
            ours = pl.from_dlpack(theirs @ theirs)
            print(ours[0, 0].item())
            """
            self.assertEqual(run(code), "18.0\n")

    def test_two_ranks_train_as_with_gloo(self):
        self.assertEqual(run_ddp_job(GPU, "auto").count("matches by symmetric"), 2)


if __name__ == "__main__":
    unittest.main()
