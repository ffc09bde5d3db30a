"""The `kiln` command, as a script would use it."""

import json
import os
import pty
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

LAYER = """
graph(%x: f32[batch,3], %w: f32[3,4]) {
  %product = matmul %x, %w from "dense"
  %y = tanh %product from "activation"
  return %y as y
}
"""
X = np.linspace(-1, 1, 15, dtype=np.float32).reshape(5, 3)
W = np.linspace(1, -2, 12, dtype=np.float32).reshape(3, 4)


@dataclass
class Kiln:
    program: Path

    def call(self, arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, *arguments.split()], check=False, capture_output=True, text=True)

    def __call__(self, arguments: str) -> str:
        result = self.call(arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, arguments: str, status: int = 1) -> str:
        """The one line that a command which must fail prints."""
        result = self.call(arguments)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1), result.stderr
        return result.stderr

    def description(self, options: str) -> dict:
        self(f"compile layer.txt -o described.kiln {options}")
        return json.loads(self("inspect described.kiln --json"))


@pytest.fixture
def kiln(build: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Kiln:
    """Works in a folder that holds layer.txt and its inputs."""
    monkeypatch.chdir(tmp_path)
    Path("layer.txt").write_text(LAYER)
    Path("in").mkdir()
    np.save("in/x.npy", X)
    np.save("in/w.npy", W)
    return Kiln(build / "bin/kiln")


def save_onnx(nodes: list[onnx.NodeProto], inputs: dict[str, int], **options: object) -> None:
    """Writes model.onnx, whose inputs have rank 2 if they are floats, and else rank 1."""
    declared = [
        helper.make_tensor_value_info(name, dtype, [None] * (2 if dtype == TensorProto.FLOAT else 1))
        for name, dtype in inputs.items()
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "model", declared, [output], [numpy_helper.from_array(W, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), "model.onnx", **options)


def expect_layer_output() -> None:
    np.testing.assert_allclose(np.load("out/y.npy"), np.tanh(X @ W), atol=1e-6)


@pytest.mark.parametrize("options", ["", "--compress", "--target host", "--dim batch=5", "--dim batch=1:8"])
def test_a_compiled_file_runs(kiln: Kiln, options: str) -> None:
    result = kiln.call(f"compile layer.txt -o layer.kiln {options}")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    kiln("run layer.kiln --inputs in --outputs out --threads 2")
    expect_layer_output()


def test_the_loader_alone_runs_it_too(kiln: Kiln) -> None:
    kiln("compile layer.txt -o layer.kiln")
    Kiln(kiln.program.with_name("kiln-run"))("layer.kiln --input x=in/x.npy --input w=in/w.npy --outputs out")
    expect_layer_output()


def test_the_jit_reads_fortran_order_and_big_endian_inputs(kiln: Kiln) -> None:
    np.save("in/x.npy", np.asfortranarray(X))
    np.save("in/w.npy", W.astype(">f4"))
    kiln("run layer.txt --inputs in --outputs out")
    expect_layer_output()


def test_the_jit_freezes_an_input_that_decides_a_shape(kiln: Kiln) -> None:
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["y"])]
    save_onnx(nodes, {"x": TensorProto.FLOAT, "shape": TensorProto.INT64})
    np.save("shape.npy", np.array([3, 1, 5]))
    kiln("run model.onnx --inputs in --input shape=shape.npy --outputs out")
    np.testing.assert_array_equal(np.load("out/y.npy"), X.reshape(3, 1, 5))
    assert "--const shape" in kiln.refusal("compile model.onnx -o model.kiln")


def test_compiling_twice_gives_the_same_bytes(kiln: Kiln) -> None:
    for name in "ab":
        kiln(f"compile layer.txt -o {name}.kiln --const w=in/w.npy --target portable,aarch64")
    assert Path("a.kiln").read_bytes() == Path("b.kiln").read_bytes()


def test_const_freezes_an_input(kiln: Kiln) -> None:
    assert [spec["name"] for spec in kiln.description("--const w=in/w.npy")["inputs"]] == ["x"]
    Path("in/w.npy").unlink()
    kiln("run described.kiln --inputs in --outputs out")
    expect_layer_output()


def test_dim_fixes_or_bounds_a_dimension(kiln: Kiln) -> None:
    assert kiln.description("--dim batch=2")["outputs"][0]["shape"] == [2, 4]
    assert kiln.description("--dim batch=1:4")["dimensions"][0]["max"] == 4
    assert "batch" in kiln.refusal("run described.kiln --inputs in")


def test_target_lists_images_best_first(kiln: Kiln) -> None:
    images = kiln.description("--target x86-64-v2,aarch64,x86-64-v4,x86-64-v2")["images"]
    assert [image["target"] for image in images] == ["x86-64-v4", "x86-64-v2", "aarch64"]


def test_a_budget_counts_the_largest_pages_of_its_targets(kiln: Kiln) -> None:
    def arena_bytes(targets: str) -> int:
        uses = kiln.description(f"--dim batch=2 --memory-budget 4MiB --target {targets}")["memory_uses"]
        return next(use["bytes"] for use in uses if use["kind"] == "arena")

    assert (arena_bytes("x86-64-v2"), arena_bytes("x86-64-v2,aarch64")) == (4096, 65536)


def test_compress_makes_a_smaller_file(kiln: Kiln) -> None:
    assert kiln.description("--compress")["file_bytes"] < kiln.description("")["file_bytes"]


def test_the_command_line_overrides_a_config_file(kiln: Kiln) -> None:
    settings = {"target": ["aarch64"], "compress": True, "dim": {"batch": [1, 8]}, "const": {"w": "in/w.npy"}}
    Path("options.json").write_text(json.dumps(settings))
    description = kiln.description("--config options.json --target x86-64-v2")
    assert description["options"] == {"target": ["x86-64-v2"], "compress": True, "dim": {"batch": [1, 8]}}
    assert len(description["inputs"]) == 1


def test_recorded_options_are_a_config_file(kiln: Kiln) -> None:
    first = kiln.description("--dim batch=2: --target host --compress")
    Path("options.json").write_text(json.dumps(first["options"]))
    assert kiln.description("--config options.json") == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "expected a JSON object"),
        ('{"speed": 11}', "unknown option 'speed'; expected one of"),
        ('{"memory_bugdet": 1}', "unknown option 'memory_bugdet'; did you mean 'memory_budget'?"),
        ('{"dim": ' + "[" * 1000, "the options are nested more than 32 deep"),
        ('{"compress": "yes"}', "compress: expected true or false"),
        ('{"target": []}', "target: expected at least one target"),
        ('{"dim": {"batch": -1}}', "dim: expected a size"),
        ('{"dim": null}', "dim: expected"),
    ],
)
def test_a_bad_config_file_is_named(kiln: Kiln, text: str, message: str) -> None:
    Path("options.json").write_text(text)
    assert f"options.json: {message}" in kiln.refusal("compile layer.txt -o a.kiln --config options.json")


def test_opt_runs_the_passes_that_are_named(kiln: Kiln) -> None:
    assert "pack" not in kiln("opt layer.txt --passes none")
    packed = kiln("opt layer.txt --passes pack_operands --dim batch=7")
    assert "pack" in packed and "f32[7,3]" in packed and "fused" not in packed


def test_what_opt_gives_is_a_model(kiln: Kiln) -> None:
    Path("fused.txt").write_text(kiln("opt layer.txt"))
    kiln("opt layer.txt -o fused.kir")
    assert "fused" in kiln("opt fused.kir --passes none")
    for model in ("fused.txt", "fused.kir"):
        kiln(f"run {model} --inputs in --outputs out")
        expect_layer_output()


def test_dumps_and_timings(kiln: Kiln) -> None:
    result = kiln.call(
        "compile layer.txt -o a.kiln --target x86-64-v3 --time-passes --dump-after fuse"
        " --dump-llvm a.ll --dump-asm a.s"
    )
    assert result.stdout.startswith("// after fuse\n") and "fused" in result.stdout
    assert {"import", "fuse", "codegen", "write"} <= {line.split()[-1] for line in result.stderr.splitlines()}
    assert "@llvm.fmuladd" in Path("a.ll").read_text()
    assert "vfmadd" in Path("a.s").read_text()


def save_wide_layer() -> str:
    """Gives the arguments for a layer that is large enough to have its precision lowered."""
    Path("wide.txt").write_text("graph(%x: f32[n,64], %w: f32[64,64]) {\n%y = matmul %x, %w\nreturn %y\n}")
    np.save("wide.npy", np.linspace(-1, 1, 4096, dtype=np.float32).reshape(64, 64))
    return "wide.txt --const w=wide.npy"


def test_passes_of_every_kind_are_dumped_and_timed(kiln: Kiln) -> None:
    passes = ["lower_precision", "split_stages", "stream_weights"]
    result = kiln.call(
        f"compile {save_wide_layer()} -o a.kiln --precision bf16 --offload-weights on"
        f" --time-passes --dump-after {','.join(passes)}"
    )
    assert [line.split()[-1] for line in result.stdout.splitlines() if line.startswith("// after")] == passes
    assert set(passes) <= {line.split()[-1] for line in result.stderr.splitlines()}


def test_a_dump_of_a_pass_that_did_not_run_says_so(kiln: Kiln) -> None:
    result = kiln.call("compile layer.txt -o a.kiln --dump-after stream_weights")
    assert (result.stdout, result.returncode) == ("", 0)
    assert "stream_weights did not run" in result.stderr


def test_opt_lowers_precision_as_one_of_its_passes(kiln: Kiln) -> None:
    assert "bf16" in kiln(f"opt {save_wide_layer()} --passes lower_precision --precision bf16")
    assert "need the pass lower_precision" in kiln.refusal("opt layer.txt --passes fuse --precision bf16")
    assert "no effect" in kiln.refusal("opt layer.txt --passes lower_precision --quantize q4_0")
    assert "no effect" in kiln.refusal("opt layer.txt --passes lower_precision")


def test_steps_are_listed_for_each_stage(kiln: Kiln) -> None:
    Path("two.txt").write_text(
        "graph(%x: f32[n,8]) {\n%a = softmax %x axes=[1]\n%y = normalize %a axes=[1]\nreturn %y\n}"
    )
    kiln("compile two.txt -o two.kiln --stages 2")
    first, second = kiln("inspect two.kiln --steps --dim n=3").split("Steps of stage 1")
    assert "launch softmax_0" in first and "launch normalize_1" in second


def test_a_terminal_gets_a_progress_bar(kiln: Kiln) -> None:
    screen, terminal = pty.openpty()
    subprocess.run([kiln.program, "compile", "layer.txt", "-o", "a.kiln"], stderr=terminal, check=True)
    assert os.read(screen, 4096).startswith(b"\r[")
    os.close(screen)
    os.close(terminal)


def test_verify_reports_each_output(kiln: Kiln) -> None:
    for inputs in ("", "--inputs in"):
        assert "  y  error " in kiln(f"verify layer.txt --target host {inputs}")


def test_verify_names_the_first_node_that_differs(kiln: Kiln) -> None:
    # The interpreter rounds the sum to f16, and the kernel keeps it in f32.
    Path("lossy.txt").write_text("""
        graph(%x: f16[4]) {
          %big = constant value=f16[4] [1000, 2000, 3000, 4000]
          %sum = add %x, %big from "raise"
          %back = sub %sum, %big from "cancel"
          %y = neg %back from "after"
          return %y
        }""")
    result = kiln.call("verify lossy.txt --target host")
    assert result.returncode == 1
    assert "the first node that differs is cancel (sub)" in result.stderr


def test_verify_allows_for_rounding_only_in_what_follows_it(kiln: Kiln) -> None:
    # Rounding the sum to f16 loses 3% of x: too much for f16, but not for bf16.
    graph = """
        graph(%x: f16[4], %other: f32[4]) {
          %big = constant value=f16[4] [100, 100, 100, 100]
          %sum = add %x, %big
          %back = sub %sum, %big from "cancel"
          %wide = cast %back to=f32
          %coarse = cast ROUNDED to=bf16
          %y = cast %coarse to=f32
          return %y, OTHER
        }"""
    np.save("x.npy", np.array([1.03, 1, 1, 1], "f2"))
    Path("after.txt").write_text(graph.replace("ROUNDED", "%wide").replace("OTHER", "%other"))
    assert "output0  error 3." in kiln("verify after.txt --target host --input x=x.npy")
    Path("beside.txt").write_text(graph.replace("ROUNDED", "%other").replace("OTHER", "%wide"))
    result = kiln.call("verify beside.txt --target host --input x=x.npy")
    assert result.returncode == 1
    assert "the first node that differs is cancel (sub)" in result.stderr


def test_verify_goes_round_a_node_that_magnifies_rounding(kiln: Kiln) -> None:
    # The sine of a sum near a million depends on the order of its terms.
    graph = """
        graph(%x: f32[n, 999], %h: f16[4]) {
          %sum = reduce %x reduction=sum axes=[1]
          %wave = sin %sum from "wave"
          %y = exp %wave
          %big = constant value=f16[4] [BIG, BIG, BIG, BIG]
          %raised = add %h, %big
          %back = sub %raised, %big from "cancel"
          return %y, %back
        }"""
    np.save("x.npy", np.random.default_rng(0).uniform(0, 2000, (9, 999)).astype("f4"))
    Path("sound.txt").write_text(graph.replace("BIG", "0"))
    report = kiln("verify sound.txt --target host --input x=x.npy")
    assert "bypassed 1 node that is ill-conditioned on these inputs: wave" in report
    Path("lossy.txt").write_text(graph.replace("BIG", "4000"))
    result = kiln.call("verify lossy.txt --target host --input x=x.npy")
    assert result.returncode == 1
    assert "the first node that differs is cancel (sub)" in result.stderr


def test_verify_allows_for_halves_that_underflow(kiln: Kiln) -> None:
    Path("faint.txt").write_text("""
        graph(%x: f16[4]) {
          %small = constant value=f16[4] [1e-6, 1e-6, 1e-6, 1e-6]
          %faint = mul %x, %small from "shrink"
          %y = div %faint, %small
          return %y
        }""")
    np.save("x.npy", np.array([0.2, 0.31, 0.27, 0.09], "f2"))
    assert "on these inputs: shrink" in kiln("verify faint.txt --target host --input x=x.npy")


def test_bench_takes_a_model(kiln: Kiln) -> None:
    report = json.loads(kiln("bench layer.txt --json --seconds 0"))
    assert {"median_ms", "p99_ms", "load_ms", "first_run_ms", "items_per_second"} <= report.keys()


def test_only_run_takes_the_inputs_of_a_stream_as_stacked(kiln: Kiln) -> None:
    save_onnx([helper.make_node("Transpose", ["x"], ["y"], perm=[1, 0])], {"x": TensorProto.FLOAT})
    model = onnx.load("model.onnx")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(model, "model.onnx")
    report = json.loads(kiln("bench model.onnx --inputs in --stream --seconds 0.01 --json"))
    assert report["inputs"] == [{"name": "x", "type": "f32[5, 3]"}]
    np.save("stacked.npy", np.stack([X, X]))
    assert kiln("run model.onnx --input x=stacked.npy --stream") == "y: f32[2, 3, 5]\n"


def test_help_and_version(kiln: Kiln) -> None:
    assert kiln("--version").startswith("kiln 0.")
    for command in ("compile", "run", "bench", "inspect", "verify", "opt"):
        assert command in kiln("--help")
        assert "--help" in kiln(f"{command} --help")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "bake layer.txt",
        "compile layer.txt",
        "compile layer.txt -o a.kiln --fast",
        "compile layer.txt -o a.kiln --target z80",
        "compile layer.txt -o a.kiln --dim batch",
        "compile layer.txt -o a.kiln --dim batch=8:1",
        "compile layer.txt -o a.kiln --const w",
        "compile layer.txt -o a.kiln --compress=perhaps",
        "compile layer.txt -o a.kiln --dump-after nothing",
        "opt layer.txt --passes fuse,nothing",
        "run layer.txt --threads 0",
    ],
)
def test_wrong_usage_has_status_2(kiln: Kiln, arguments: str) -> None:
    assert "--help" in kiln.refusal(arguments, status=2)


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("complie layer.txt", "compile"),
        ("compile layer.txt --outptu a.kiln", "--output"),
        ("compile layer.txt -o a.kiln --budget=1MiB", "--memory-budget"),
        ("run layer.txt --thread 2", "--threads"),
        ("opt layer.txt --passes fold-constant", "fold_constants"),
        ("compile layer.txt -o a.kiln --stage-option 0.thraeds=1", "threads"),
    ],
)
def test_a_slip_is_answered_with_the_nearest_name(kiln, arguments, meant):
    assert f"did you mean '{meant}'?" in kiln.refusal(arguments, status=2)


@pytest.mark.parametrize(("size", "count"), [("64MiB", 64 << 20), ("64M", 64 << 20), ("1.5 GB", 15 * 10**8)])
def test_files_as_windows_saves_them_read_like_clean_ones(kiln, size, count):
    options = f'// The budget\n{{"dim": {{"batch": [1, 8]}},\n /* é */ "memory_budget": "{size}"}}\n'
    Path("options.json").write_text(options, "utf-8-sig", newline="\r\n")
    clean = kiln.description(f"--dim batch=1:8 --memory-budget {count}")
    Path("layer.txt").write_text("# Ein Gewicht für alle" + LAYER, "utf-8-sig", newline="\r\n")
    assert kiln.description("--config options.json") == clean


def test_paths_may_hold_spaces_and_any_script(kiln, output_of):
    folder = Path("мои модели, 模型 (1) $x")
    Path("in").rename(folder)
    model, file, results = (
        Path("layer.txt").rename(folder / "נוסחה a=b.txt"),
        folder / "é é.kiln",
        folder / "ε ξ",
    )
    output_of(kiln.program, "compile", model, "-o", file, "--const", f"w={folder}/w.npy")
    output_of(kiln.program, "run", file, "--input", f"x={folder}/x.npy", "--outputs", results)
    np.testing.assert_allclose(np.load(results / "y.npy"), np.tanh(X @ W), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile absent.onnx -o a.kiln", "absent.onnx: No such file"),
        ("compile in -o a.kiln", "in: "),
        ("compile in/x.npy -o a.kiln", "or GraphIr text, got another kind of file"),
        ("compile layer.txt -o absent/a.kiln", "absent/a.kiln: No such file"),
        ("compile layer.txt -o layer.txt", "would replace the model"),
        ("compile layer.txt -o a.kiln --dump-asm layer.txt", "would replace the model"),
        ("opt layer.txt -o layer.txt", "would replace the model"),
        ("compile layer.txt -o a.kiln --dim length=3", "no free dimension 'length'; it has batch"),
        ("compile layer.txt -o a.kiln --const v=in/w.npy", "no input 'v'; it has w, x"),
        ("compile layer.txt -o a.kiln --const w=in/x.npy", "expected f32[3,4], got f32[5,3]"),
        ("compile layer.txt -o a.kiln --const w=absent.npy", "absent.npy: No such file"),
        ("run layer.txt --inputs in --input z=in/x.npy", "'z'"),
        ("run layer.txt --input x=in/x.npy", "input 'w': expected f32[3, 4], got nothing"),
        ("run layer.txt --inputs in --input x=in/w.npy", "expected f32[batch, 3], got f32[3, 4]"),
        ("run layer.txt --inputs in --input x=layer.txt", "layer.txt: "),
        ("verify layer.txt --target host --input x=in/w.npy", "input 'x': expected f32[batch,"),
        ("verify layer.txt --entry other", "no entry point 'other'"),
        ("inspect layer.txt", "layer.txt: "),
    ],
)
def test_bad_input_gets_one_line(kiln: Kiln, arguments: str, message: str) -> None:
    assert message in kiln.refusal(arguments)
    assert sorted(path.name for path in Path().iterdir()) == ["in", "layer.txt"]


def test_an_input_of_the_wrong_type_is_refused(kiln: Kiln) -> None:
    np.save("in/x.npy", X.astype(np.float64))
    assert "expected f32[batch, 3], got f64[5, 3]" in kiln.refusal("run layer.txt --inputs in")


@pytest.mark.parametrize("name", ["layer.kiln", "layer.kir", "model.onnx", "layer.txt"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_named(kiln: Kiln, name: str, share: float) -> None:
    kiln("compile layer.txt -o layer.kiln --target host")
    kiln("opt layer.txt -o layer.kir")
    save_onnx([helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": TensorProto.FLOAT})
    os.truncate(name, int(Path(name).stat().st_size * share))
    assert name in kiln.refusal(f"run {name} --inputs in")


def test_missing_external_data_is_named(kiln: Kiln) -> None:
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    save_onnx(nodes, {"x": TensorProto.FLOAT}, save_as_external_data=True, location="w.bin", size_threshold=0)
    kiln("compile model.onnx -o a.kiln --target host")
    Path("w.bin").unlink()
    assert "w.bin" in kiln.refusal("compile model.onnx -o a.kiln")


def test_unsupported_operators_are_listed_at_once(kiln: Kiln) -> None:
    steps = [("Glaze", "x", "a"), ("Glaze", "a", "b"), ("Fire", "b", "y")]
    save_onnx([helper.make_node(op, [x], [y], f"node_{y}") for op, x, y in steps], {"x": TensorProto.FLOAT})
    result = kiln.call("compile model.onnx -o a.kiln")
    assert result.returncode == 1
    assert all(word in result.stderr for word in ("Glaze", "2", "node_a", "Fire", "node_y"))


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_compile_leaves_only_the_earlier_file(kiln: Kiln, interrupt: signal.Signals) -> None:
    # The product is folded only as the file is written, which then takes seconds.
    Path("slow.txt").write_text("graph(%w: f32[2500,2500]) {\n%y = matmul %w, %w\nreturn %y\n}")
    np.save("w.npy", np.ones((2500, 2500), np.float32))
    folder = Path("out")
    folder.mkdir()
    (folder / "a.kiln").write_text("earlier")
    with subprocess.Popen(
        [kiln.program, "compile", "slow.txt", "--const", "w=w.npy", "-o", folder / "a.kiln"],
        preexec_fn=lambda: signal.signal(interrupt, signal.SIG_DFL),  # A background job inherits SIG_IGN.
    ) as process:
        while len(list(folder.iterdir())) == 1 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(interrupt)
    assert process.returncode == -interrupt
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("a.kiln", "earlier")]


def test_an_output_never_replaces_external_weights(kiln):
    weights = numpy_helper.from_array(np.arange(1024, dtype=np.float32), "w")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["None", "None", 1024]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "add", [x], [y], [weights])
    onnx.save(helper.make_model(graph), "add.onnx", save_as_external_data=True, location="add.bin")
    assert "a file that the model needs" in kiln.refusal("compile add.onnx -o add.bin")

    np.save("x.npy", np.zeros((2, 3, 1024), np.float32))
    kiln("run add.onnx --input x=x.npy --outputs out")
    np.testing.assert_array_equal(np.load("out/y.npy")[1, 2], np.arange(1024))


def test_one_of_a_thing_is_singular(kiln):
    Path("one.txt").write_text("graph(%x: f32[4]) {\n  %y = tanh %x\n  return %y\n}\n")
    kiln("compile one.txt -o one.kiln --target host")
    assert " 1 kernel in 1 step, " in kiln("inspect one.kiln")
    assert " on 1 thread with " in kiln("bench one.kiln --threads 1 --seconds 0.01")
