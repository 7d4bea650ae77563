"""Programs that take torch to have a GPU."""

import io

import numpy as np
import pytest
import torch
import triton
from torch.utils.checkpoint import checkpoint

import workbench as wb
from tests.diagnose.intercepted.kernels import scale

GPU = torch.device("cuda", 0)
#: A kernel and its call, in the form in which Inductor writes them.
MODULE = '''
import torch
from torch._C import _cuda_getCurrentRawStream as get_raw_stream
from torch._inductor.async_compile import AsyncCompile

empty_strided_cuda = torch._C._dynamo.guards._empty_strided_cuda
async_compile = AsyncCompile()
twice = async_compile.triton("twice", """
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={"x": 4096},
    filename=__file__,
    triton_meta={
        "signature": {"in_ptr0": "*fp32", "out_ptr0": "*fp32", "xnumel": "i32", "XBLOCK": "constexpr"},
        "device": DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32),
        "constants": {},
        "configs": [{(0,): [["tt.divisibility", 16]]}],
    },
    inductor_meta={"grid_type": "Grid1D", "kernel_name": "twice", "mutated_arg_names": []},
)
@triton.jit
def twice(in_ptr0, out_ptr0, xnumel, XBLOCK: tl.constexpr):
    x = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(out_ptr0 + x, 2 * tl.load(in_ptr0 + x, x < xnumel), x < xnumel)
""", device_str="cuda")
async_compile.wait(globals())


def call(x):
    with torch.cuda._DeviceGuard(0):
        torch.cuda.set_device(0)
        out = empty_strided_cuda((3000,), (1,), torch.float32)
        twice.run(x, out, 3000, stream=get_raw_stream(0))
    return out
'''


@pytest.fixture
def launches():
    with wb.intercept() as launches:
        yield launches


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.is_cuda
        out = torch.empty(x.shape, device="cuda")
        scale[(1,)](x.contiguous(), out, 3.0, x.numel())
        return out

    backward = forward


def test_a_move_copies_just_when_it_would_with_a_gpu(launches):
    numbers = np.ones(4, np.float32)
    host = torch.from_numpy(numbers)
    for move in torch.Tensor.cuda, lambda x: x.to(GPU), lambda x: torch.as_tensor(x, device="cuda"):
        x = move(host)
        before = x.cpu()
        assert move(x) is x and before.cpu() is before
        x.zero_()
        assert numbers.all() and before.all()
    torch.as_tensor(numbers, device=0).zero_()
    assert numbers.all()


def test_a_result_lies_with_its_inputs(launches):
    host, x = torch.ones(4), torch.ones(4, device="cuda")
    saved = io.BytesIO()
    torch.save(host, saved)
    with torch.device("cuda"):
        on_gpu = [torch.ones(1), torch.load(io.BytesIO(saved.getvalue()), map_location="cuda")]
    on_gpu += [x[1:], torch.cat([x, x]), x.sort().values, x.half(), host.type_as(x), torch.empty_like(x)]
    on_host = [host + 1, x.cpu()[1:], host.copy_(x), host.view_as(x), torch.empty_like(x, device="cpu")]
    assert all(each.is_cuda and each.device == GPU for each in on_gpu)
    assert all(each.is_cpu and each.device.type == "cpu" for each in on_host)


def test_a_model_trains(launches):
    model = torch.nn.Linear(8, 8).cuda()
    optimiser, losses = torch.optim.SGD(model.parameters(), 0.01), []
    x = torch.randn(4, 8, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    for _ in range(3):
        optimiser.zero_grad()
        losses.append(checkpoint(lambda x: Triple.apply(model(x)).square(), x, use_reentrant=False).mean())
        losses[-1].backward()
        (expected,) = torch.autograd.grad((3 * model(x)).square().mean(), model.weight)
        torch.testing.assert_close(model.weight.grad, expected)
        optimiser.step()
    assert losses[0] > losses[2] and [launch.count for launch in launches] == [9]
    with torch.autocast("cuda"):
        assert model(x).dtype == torch.float16


def test_a_norm_of_halves_sums_in_f32_as_on_a_gpu(launches):
    x, bias = (
        torch.randn(4096, 8, device="cuda").half(),
        torch.zeros(8, device="cuda").half().requires_grad_(),
    )
    normed = torch.nn.functional.layer_norm(x, [8], torch.ones_like(bias), bias)
    normed.backward(torch.ones_like(x))
    assert normed.dtype == torch.float16 and normed.is_cuda and (bias.grad == 4096).all()


@pytest.mark.parametrize(
    ("target", "capability", "multiprocessors"), [("cuda:80", (8, 0), 108), ("hip:gfx942", (9, 4), 304)]
)
def test_queries_answer_for_the_target(target, capability, multiprocessors):
    with wb.intercept(target):
        assert torch.cuda.is_available() and torch.cuda.get_device_capability() == capability
        assert torch.cuda.get_device_properties("cuda").multi_processor_count == multiprocessors
        assert bool(torch.version.hip) == target.startswith("hip")
        assert triton.runtime.driver.active.get_active_torch_device() == GPU
    assert not torch.cuda.is_available()


def test_a_module_that_inductor_wrote_runs_and_is_checked():
    names = {"__name__": "output_code"}
    with wb.intercept() as launches:
        exec(MODULE, names)
        x = torch.randn(3000, device="cuda")
        assert torch.equal(names["call"](x), 2 * x) and [launch.count for launch in launches] == [1]
    with wb.intercept(), pytest.raises(wb.Error, match="outside the argument in_ptr0"):
        names["call"](x[:2000])


def test_torch_compile_gives_the_eager_result(launches):
    x = torch.ones(4, 4, device="cuda")
    assert torch.compile(lambda x: (x + 1).sum(1), backend="eager")(x).tolist() == [8] * 4
