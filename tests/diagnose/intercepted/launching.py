"""Arguments, faults, what is kept, and Triton's compiler in its child."""

import gc
import mmap
import os
import re
import weakref
import zipfile

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.tools.tensor_descriptor import TensorDescriptor

import workbench as wb
from support.wheels import in_child
from tests.diagnose.intercepted import kernels
from tests.diagnose.intercepted.kernels import all_write_one_place, copy_tile, gather_rows, scale


@pytest.fixture
def launches():
    with wb.intercept() as launches:
        yield launches


def cuda(values):
    return torch.as_tensor(values, device="cuda")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_narrow_floats(launches, dtype):
    x, out = cuda([0.5, -3, 96]).to(dtype), cuda([0.0] * 3)
    scale[(1,)](x, out, 2.0, 3)
    assert out.tolist() == [1, -6, 192]
    assert launches[0].arguments["x"].dtype.name == str(dtype).removeprefix("torch.")


def test_a_reinterpreted_tensor(launches):
    out = cuda([0.0] * 2)
    scale[(1,)](triton.reinterpret(cuda([0x3C, 0x40]).to(torch.int8), tl.float8e5), out, 2.0, 2)
    assert out.tolist() == [2, 4]


def test_arguments_are_as_they_were_and_still_overlap(launches):
    x = cuda([1.0, 2, 3, 4, 5, 6, 7, 8])
    scale[(1,)](x[4:], x[4:7], 2.0, 3)
    assert x.tolist() == [1, 2, 3, 4, 10, 12, 14, 8]
    kept = launches[0].arguments
    assert kept[0].tolist() == [5, 6, 7, 8] and kept[2:] == (2.0, 3) and np.shares_memory(kept[0], kept[1])
    assert launches[0].run()["x"].tolist() == [10, 12, 14, 8] and launches[0].arguments["x"][0] == 5


@pytest.mark.parametrize("kind", [np.frombuffer, torch.frombuffer])
@pytest.mark.parametrize(("allocated_at", "view_at", "sectors"), [(0, 0, 16), (16, 0, 16), (16, 4, 20)])
def test_a_profile_does_not_depend_on_the_hosts_allocator(launches, kind, allocated_at, view_at, sectors):
    page = memoryview(mmap.mmap(-1, 4096))
    x = kind(page[allocated_at:], dtype=np.float32 if kind is np.frombuffer else torch.float32)[view_at:]
    scale[(1,)](x, torch.zeros(128), 2.0, 128)
    assert launches[0].profile().totals.global_load_sectors == sectors


def test_a_later_launch_that_fails_is_kept_as_it_was(launches):
    x = cuda([1.0] * 256)
    for _ in range(5):
        scale[(2,)](x, x, 2.0, 256)
    with pytest.raises(wb.Error, match="out of bounds at element 256") as raised:
        scale[(3,)](x, x, 2.0, 272)
    assert [launch.count for launch in launches] == [5, 1]
    assert (raised.value.launch.arguments["x"] == 32).all()
    here = kernels.line_of(test_a_later_launch_that_fails_is_kept_as_it_was, "scale[(3,)]")
    assert f"{__file__}:{here}: note: scale was launched here" in str(raised.value)
    assert list(launches.table()["outcome"].str[:10]) == ["ok", "'ld.global"]
    assert "BLOCK=128" in repr(launches) and launches._repr_html_().count("<tr>") == 3


def test_a_fault_leaves_the_tensors_as_they_were(launches):
    out = cuda([9]).int()
    all_write_one_place[(1,)](out)
    with pytest.raises(wb.Error, match="in a race"):
        all_write_one_place[(4,)](out.fill_(7))
    assert out == 7 and [launch.arguments["out"][0] for launch in launches] == [9, 7]


def test_no_tensor_of_the_program_is_held(launches):
    x = cuda([1.0] * 256)
    scale[(2,)](x, x, 2.0, 256)
    storage = weakref.ref(x.untyped_storage())
    del x
    gc.collect()
    assert storage() is None


def test_a_cluster_whose_ctas_keep_to_their_own_memory_runs(launches):
    x, out = torch.arange(1000.0, device="cuda"), torch.zeros(1000, device="cuda")
    scale[(2,)](x, out, 2.0, 1000, BLOCK=512, num_ctas=2)
    assert torch.equal(out, 2 * x)


def test_a_kernel_that_the_cpu_cannot_run_fails_and_has_a_history(launches):
    """Its CTAs add up their sums through each other's shared memory."""
    with pytest.raises(wb.Error, match=r"'mapa.*is not a PTX instruction") as raised:
        kernels.add_up[(1,)](cuda([1.0] * 1024), cuda([0.0]), num_ctas=2)
    assert [*launches] == [raised.value.launch] and "reqnctapercluster" in str(
        launches[0].history.stages["ptx"]
    )


def test_a_launcher_that_outlives_its_interception_says_so():
    with wb.intercept():
        x = cuda([1.0] * 256)
        launcher = scale[(2,)](x, x, 2.0, 256).run
    with pytest.raises(wb.Error, match="which has ended"):
        launcher(2, 1, 1, 0, 0, None, None, None, None, x, x, 2.0, 256, 128)


def test_no_more_is_kept_than_was_asked():
    with wb.intercept(keep=1500) as launches:
        x = cuda([1.0] * 256)
        scale[(2,)](x, x, 2.0, 256)
        scale[(4,)](x, x, 2.0, 256, BLOCK=64)
    assert launches[0].arguments["n"] == 256
    with pytest.raises(wb.Error, match="no room to keep"):
        launches[1].run()


def test_a_view_may_reach_its_storage_only_if_that_check_is_off():
    def beyond_the_view():
        x, out = cuda([1.0] * 256), cuda([0.0] * 256)
        scale[(2,)](x[:128], out, 2.0, 256)
        return out

    with wb.intercept(), pytest.raises(wb.Error, match=r"outside the argument x(.|\n)*'views'"):
        beyond_the_view()
    with wb.intercept(skip={"sc*": "views"}) as launches:
        assert beyond_the_view().sum() == 512 and launches[0].run()["out"].sum() == 512
        with pytest.raises(wb.Error, match="out of bounds"):
            scale[(2,)](cuda([1.0] * 200)[:128], cuda([0.0] * 256), 2.0, 256)


def test_one_kind_of_check_is_off_for_one_kernel():
    with wb.intercept(skip={"all_write_one_place": "global-races"}) as launches:
        out = cuda([9]).int()
        all_write_one_place[(4,)](out)
        assert 0 <= out < 4 and 0 <= launches[0].run()[0] < 4
        with pytest.raises(wb.Error, match="out of bounds"):
            all_write_one_place[(4,)](out[:0])
    for skip in {"scale": "global-races"}, {"all_write_one_place": "shared-races"}:
        with wb.intercept(skip=skip), pytest.raises(wb.Error, match=r"in a race(.|\n)*'global-races'"):
            all_write_one_place[(4,)](out)


def test_a_broken_promise_is_a_fault_that_can_be_skipped():
    @triton.jit
    def assuming(x, n):
        tl.assume(n > 2)
        tl.store(x, n)

    with wb.intercept(), pytest.raises(wb.Error, match="skip the check 'promises'") as raised:
        assuming[(1,)](x := cuda([0]), 2)
    assert raised.value.line == kernels.line_of(assuming, "tl.assume")
    with wb.intercept(skip={"assuming": "promises"}):
        assuming[(1,)](x, 2)
    assert x == 2


def test_a_table_of_pointers_is_followed_also_after_saving(launches, tmp_path):
    rows, out = [torch.randn(40, device="cuda")[8:] for _ in range(3)], torch.zeros(3, 32, device="cuda")
    gather_rows[(3,)](cuda([row.data_ptr() for row in rows]), out)
    assert torch.equal(out, torch.stack(rows))
    launches[0].save(tmp_path / "rows")
    for row in rows:
        row.zero_()
    assert (wb.load_launch(tmp_path / "rows").run()["out"] == out.numpy()).all() and out.all()
    with pytest.raises(wb.Error, match="out of bounds"):
        gather_rows[(1,)](cuda([rows[0].data_ptr() + 16]), out)


def test_a_saved_launch_names_no_folder_and_runs_without_triton(launches, tmp_path):
    x, out = torch.randn(20, 16, device="cuda"), torch.ones(16, 16, device="cuda")
    copy_tile[(1,)](TensorDescriptor.from_tensor(x, [16, 16]), out, debug=True)
    launches[0].save(tmp_path / "tile")
    with zipfile.ZipFile(tmp_path / "tile") as archive:
        text = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
    spelt = "".join(
        chr(int(number)) for number in re.findall(r"(?<=[ ,{])\d{2,3}\b", re.sub("//.*", "", text))
    )
    for folder in map(os.path.dirname, (__file__, triton.__file__, triton.knobs.cache.dir)):
        assert folder not in text and folder not in spelt
    assert "kernels.py" in text and "kernels.py" in spelt
    there = in_child("tests.diagnose.saved:run_and_describe", str(tmp_path / "tile"))
    assert there == [out.tolist(), [record.name for record in launches[0].history.passes], []]


def test_a_descriptor_made_on_the_device_needs_an_allocator(launches):
    @triton.jit
    def through_descriptor(x, out):
        copy_tile(tl.make_tensor_descriptor(x, [24, 16], [16, 1], [16, 16]), out)

    x, out, sizes = torch.randn(24, 16, device="cuda"), torch.ones(16, 16, device="cuda"), []
    with pytest.raises(RuntimeError, match="no allocator was set"):
        through_descriptor[(1,)](x, out)
    triton.set_allocator(lambda size, alignment, stream: sizes.append(size))
    through_descriptor[(1,)](x, out)
    assert torch.equal(out, x[8:]) and sizes == [128]


def test_warmup_launches_nothing_and_its_kernel_can_be_launched(launches):
    compiled = scale.warmup(torch.float32, torch.float32, 2.0, 256, grid=(1,))
    assert "tt.load" in compiled.asm["ttgir"] and not launches
    x = cuda([1.0] * 256)
    compiled[2, 1, 1](x, x, 3.0, 256, 128)
    assert (x == 3).all()
    with pytest.raises(wb.Error, match="more than 65,535 programs"):
        compiled[1, 65_536, 1](x, x, 3.0, 256, 128)
    with pytest.raises(wb.Error, match="the argument out must be a tensor, not str"):
        compiled[2, 1, 1](x, "x", 3.0, 256, 128)
    with pytest.raises(wb.Error, match="the argument x has no memory"):
        compiled[2, 1, 1](torch.ones(256, device="meta"), x, 3.0, 256, 128)


class Elsewhere(torch.Tensor):
    """Stands for a tensor on a real GPU: its memory can be reached only by a copy of its storage."""

    is_cpu = False
    away = 1 << 50

    def data_ptr(self):
        return super().data_ptr() + self.away

    def untyped_storage(self):
        storage = super().untyped_storage()
        methods = {
            "cpu": storage.clone,
            "copy_": storage.copy_,
            "data_ptr": lambda: storage.data_ptr() + self.away,
        }
        return type("Storage", (), {name: staticmethod(method) for name, method in methods.items()})()


def test_tensors_on_a_real_gpu_are_copied_in_and_back(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    x = torch.arange(512.0)
    with wb.intercept():
        scale[(2,)](x[:256].as_subclass(Elsewhere), x[256:].as_subclass(Elsewhere), 2.0, 256)
    assert torch.equal(x, torch.cat([torch.arange(256.0), 2 * torch.arange(256.0)]))


class Reporting:
    """Triton asks for its `size` as it compiles."""

    def __init__(self, then):
        self.then = then

    @property
    def size(self):
        print("compiled by", os.getpid())
        return self.then()


@triton.jit
def compiled_with(REPORTING: tl.constexpr):
    REPORTING.size  # noqa: B018


def test_triton_compiles_in_a_child_whose_output_and_errors_come_back(launches, capsys):
    compiled_with[(1,)](Reporting(int))
    assert int(capsys.readouterr().out.removeprefix("compiled by")) != os.getpid()
    with pytest.raises(CompilationError, match="ZeroDivisionError"):
        compiled_with[(1,)](Reporting(lambda: 1 // 0))
    with pytest.raises(
        wb.Error, match=r"Triton crashed \(Aborted\) while it compiled compiled_with"
    ) as crash:
        compiled_with[(1,)](Reporting(os.abort))
    assert crash.value.file == __file__


def test_a_fault_is_placed_in_the_file_that_was_run_not_in_its_cached_twin(launches, tmp_path):
    for name in "first.py", "second.py":
        (tmp_path / name).write_text(
            "import triton\n@triton.jit\ndef k(x):\n    triton.language.store(x + 1, 0)\n"
        )
        names = {"__name__": "twin"}
        exec(compile((tmp_path / name).read_text(), str(tmp_path / name), "exec"), names)
        with pytest.raises(wb.Error) as raised:
            names["k"][(1,)](cuda([0]))
        assert raised.value.file == str(tmp_path / name)


def test_targets_nest_and_each_has_its_own_limits():
    def launch():
        a, c = torch.ones(64, 512, device="cuda").half(), torch.zeros(64, 64, device="cuda")
        kernels.product.warmup(a, a, c, 512, 256, num_stages=3, grid=(1,))._init_handles()

    with wb.intercept("cuda:90"):
        launch()
        with wb.intercept("cuda:89"), pytest.raises(triton.OutOfResources, match="Hardware limit: 101376"):
            assert torch.cuda.get_device_capability() == (8, 9)
            launch()
        assert torch.cuda.get_device_capability() == (9, 0) and torch.ones(1).cuda().is_cuda
