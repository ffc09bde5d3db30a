"""Control flow as exporters write it: sequences, and ranks that depend on the run."""

import re

import numpy as np
import pytest

import kiln
from kiln.onnx import InferenceSession
from tests.onnx.sessions import expect_agreement, expect_one_file_agrees, parse

RANDOM = np.random.default_rng(0)
NUMBERS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "flat": [-1],
    "first": 0,
    "second": 1,
    "last": -1,
    "go": True,
    "nought": np.float32(0),
}


def model_of(graph):
    words = set(re.findall(r"\w+", graph))
    return parse(graph, **{name: value for name, value in NUMBERS.items() if name in words})


def rows(*counts, width=3):
    return [{"x": RANDOM.normal(size=(count, width)).astype(np.float32)} for count in counts]


def over_rows(body, ending, initial="SequenceEmpty()"):
    """A loop that carries the sequence `old` to `new`, which then is `items`."""
    return f"""(float[n,3] x) => (float[] y) {{
        sizes = Shape(x)
        trips = Gather(sizes, first)
        start = {initial}
        items = Loop(trips, go, start)
                <body = b (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {{
            d = Identity(c)
            at = Unsqueeze(i, zero)
            after = Add(at, one)
            {body}
        }}>
        {ending}
    }}"""


APPEND_ROW = "row = Gather(x, i)\n new = SequenceInsert(old, row)"
APPEND_PREFIX = "prefix = Slice(x, zero, after)\n new = SequenceInsert(old, prefix)"
SEQUENCES = {
    "stack": over_rows(APPEND_ROW, "y = ConcatFromSequence<axis=1, new_axis=1>(items)"),
    "join": over_rows(APPEND_ROW, "y = ConcatFromSequence<axis=0>(items)"),
    "ragged": over_rows(APPEND_PREFIX, "y = ConcatFromSequence<axis=0>(items)"),
    "ragged item": over_rows(APPEND_PREFIX, "y = SequenceAt(items, last)"),
    "clamped slices": over_rows(
        "row = Slice(x, at, after)\n new = SequenceInsert(old, row)", "y = ConcatFromSequence<axis=1>(items)"
    ),
    "in front": over_rows(
        APPEND_PREFIX.replace("prefix)", "prefix, first)"), "y = ConcatFromSequence<axis=0>(items)"
    ),
    "erase": over_rows(
        APPEND_PREFIX,
        "fewer = SequenceErase(items, second)\n y = ConcatFromSequence<axis=0>(fewer)",
        "SequenceConstruct(x)",
    ),
    "from the latest": over_rows(
        "latest = SequenceAt(old, last)\n next = Tanh(latest)\n new = SequenceInsert(old, next)",
        "y = ConcatFromSequence<axis=0, new_axis=1>(items)",
        "SequenceConstruct(x)",
    ),
    "filter": over_rows(
        """row = Gather(x, i)
        head = Gather(row, first)
        keep = Greater(head, nought)
        new = If(keep) <then_branch = a () => (seq(float[]) more) { more = SequenceInsert(old, row) },
                        else_branch = b () => (seq(float[]) same) { same = Identity(old) }>""",
        "total = ReduceSum<keepdims=0>(x, zero)\n all = SequenceInsert(items, total)\n"
        "y = ConcatFromSequence<axis=0>(all)",
    ),
    "unbind": """(float[n,3] x) => (float[] y) {
        items = SplitToSequence<keepdims=0>(x)
        count = SequenceLength(items)
        middle = Div(count, pair)
        y = SequenceAt(items, middle)
    }""".replace("(float[] y) {", "(float[] y) <int64 pair = {2}> {"),
    "chunks": """(float[n,3] x) => (float[] y) <int64 pair = {2}> {
        items = SplitToSequence(x, pair)
        mapped = SequenceMap(items) <body = b (float[] item) => (float[] out) { out = Softmax<axis=0>(item) }>
        y = ConcatFromSequence<axis=0>(mapped)
    }""",
    "position from data": """(float[n,3] x) => (float[] y) {
        doubled = Concat<axis=0>(x, x)
        items = SequenceConstruct(x, doubled, x)
        totals = ReduceSum<keepdims=0>(x, zero)
        best = ArgMax<keepdims=0>(totals)
        y = SequenceAt(items, best)
    }""",
}


@pytest.mark.parametrize("graph", SEQUENCES.values(), ids=SEQUENCES)
def test_sequences(graph, tmp_path):
    expect_one_file_agrees(model_of(graph), tmp_path, *rows(1, 2, 5, 37))


def test_items_of_other_shapes_cannot_be_stacked():
    executable = kiln.compile(
        model_of(over_rows(APPEND_PREFIX, "y = ConcatFromSequence<axis=0, new_axis=1>(items)")), target="host"
    )
    with pytest.raises(kiln.Error, match=r"must have one shape|must split into"):
        executable(rows(3)[0])


TOTAL = """(float[n,3] x) => ({outputs}) {{
    sizes = Shape(x)
    trips = Gather(sizes, first)
    total, steps = Loop(trips, go, nought)
            <body = b (int64 i, bool c, float[] old) => (bool d, float[] new, float[] seen) {{
        d = Identity(c)
        row = Gather(x, i)
        seen = ReduceSum<keepdims=0>(old)
        new = Add(old, row)
    }}>
    {ending}
}}"""


def test_a_total_that_starts_as_a_scalar(tmp_path):
    model = model_of(TOTAL.format(outputs="float[] total, float[] steps", ending=""))
    session = expect_one_file_agrees(model, tmp_path, *rows(1, 2, 6))
    with pytest.raises(kiln.InputError, match=r"the rank of 'total' is fixed.*whether the loop runs at all"):
        session.run(None, rows(0)[0])


def test_a_loop_may_have_no_trips_if_the_ranks_meet_again(tmp_path):
    model = model_of(TOTAL.format(outputs="float[] y", ending="y = Reshape(total, flat)"))
    expect_one_file_agrees(model, tmp_path, *rows(0, 1, 6))


@pytest.mark.parametrize("bounds", ["t, next, zero", "corner, beyond"])
def test_slices_at_a_carried_counter(tmp_path, bounds):
    model = model_of(f"""(float[n,3] x) => (float[] y) <int64 most = {{100}}> {{
        end = Shape<end=1>(x)
        stop, y = Loop(most, go, zero)
                <body = b (int64 i, bool c, int64[1] t) => (bool[1] d, int64[1] next, float[] row) {{
            next = Add(t, one)
            d = Less(next, end)
            odd = Mod(t, two)
            corner = Concat<axis=0>(t, odd)
            size = Concat<axis=0>(one, two)
            beyond = Add(corner, size)
            row = Slice(x, {bounds})
        }}>
    }}""")
    expect_one_file_agrees(model, tmp_path, *rows(1, 4, 40))


SQUEEZED = """width = Shape<start=-1>({x})
    is_one = Equal(width, one)
    {y} = If(is_one) <then_branch = a () => (float[] p) {{ p = Squeeze({x}, flat) }},
                      else_branch = b () => (float[] q) {{ q = Identity({x}) }}>"""
MATRICES = [{"x": RANDOM.normal(size=shape).astype(np.float32)} for shape in [(2, 1), (2, 3), (1, 1), (1, 4)]]


@pytest.mark.parametrize(
    "ending",
    [
        "y = Reshape(s, flat)",
        "e = Exp(s)\n r = Relu(e)\n t = Transpose(r)\n y = ReduceSum<keepdims=0>(t)",
        "shape = Shape(s)\n filled = Expand(nought, shape)\n sum = Add(filled, s)\n y = Flatten<axis=0>(sum)",
        "again = Squeeze(x)\n sum = Add(s, again)\n y = Reshape(sum, flat)",
        "v0 = Neg(s)\n" + "".join(f"v{i + 1} = Sin(v{i})\n" for i in range(60)) + "y = Reshape(v60, flat)",
    ],
    ids=["at once", "later", "through a shape", "two questions", "far on"],
)
def test_branches_of_two_ranks(tmp_path, ending):
    model = model_of(f"(float[n,m] x) => (float[] y) {{ {SQUEEZED.format(x='x', y='s')}\n {ending} }}")
    expect_one_file_agrees(model, tmp_path, *MATRICES)


def test_many_squeezes_in_a_row_are_joined_one_by_one(tmp_path):
    steps = "".join(
        f"s{i} = Squeeze(v{i})\n e{i} = Cos(s{i})\n v{i + 1} = Reshape(e{i}, shape)\n" for i in range(12)
    )
    model = model_of(f"(float[n,m] x) => (float[] v12) {{ shape = Shape(x)\n v0 = Neg(x)\n {steps} }}")
    expect_one_file_agrees(model, tmp_path, *MATRICES)


def test_an_output_whose_rank_depends_on_a_size(tmp_path):
    graph = f"(float[n,m] x) => (float[] y) {{ {SQUEEZED.format(x='x', y='y')} }}"
    with pytest.raises(kiln.CompileError, match="these dimensions are free: 'm'"):
        kiln.compile(model_of(graph))
    expect_agreement(model_of(graph), *MATRICES)

    declared = model_of(graph.replace("(float[] y)", "(float[n] y)"))
    with pytest.raises(kiln.InputError, match="the rank of 'y' is fixed"):
        expect_one_file_agrees(declared, tmp_path, MATRICES[0]).run(None, MATRICES[1])
    expect_agreement(declared, *MATRICES)


POSITIVE = """(float[5] x) => (float[] y) {{
    mask = Greater(x, nought)
    found = NonZero(mask)
    positions = Squeeze(found)
    {}
}}"""
SIGNS = [{"x": np.float32(x)} for x in ([1, -1, 2, 3, -4], [-1] * 5, [-1, -1, 2, -3, -4])]


def test_squeeze_of_a_count_that_only_the_run_knows(tmp_path):
    expect_one_file_agrees(
        model_of(POSITIVE.format("picked = Gather(x, positions)\n y = Reshape(picked, flat)")),
        tmp_path,
        *SIGNS[::2],
    )
    session = expect_one_file_agrees(
        model_of(POSITIVE.format("y = Gather(x, positions)")), tmp_path, *SIGNS[:2]
    )
    with pytest.raises(kiln.Error, match="whether an axis that is squeezed has size 1"):
        session.run(None, SIGNS[2])


@pytest.mark.parametrize(
    "failing", ["Gather(x, far)", "Reshape(x, far)", "Add(x, three)", "Squeeze(x, zero)"]
)
def test_a_branch_that_could_only_fail(failing):
    model = parse(
        f"""(float[2] x, bool fine) => (float[] y) {{
            y = If(fine) <then_branch = a () => (float[] p) {{ p = Neg(x) }},
                    else_branch = b () => (float[] q) {{ q = {failing} }}>
        }}""",
        far=[5],
        zero=[0],
        three=np.ones(3, np.float32),
    )
    session, x = InferenceSession(model.SerializeToString()), np.float32([1, 2])
    np.testing.assert_array_equal(session.run(None, {"x": x, "fine": np.array(True)}), [-x])
    with pytest.raises(kiln.Error, match="a branch that can only fail"):
        session.run(None, {"x": x, "fine": np.array(False)})


def test_what_kiln_lacks_is_refused_even_in_a_branch():
    model = parse("""(float[2] x, bool fine) => (float[] y) {
        y = If(fine) <then_branch = a () => (float[] p) { p = Neg(x) },
                else_branch = b () => (float[] q) { q = Neg<odd=1>(x) }>
    }""")
    with pytest.raises(kiln.CompileError, match="attribute 'odd'"):
        kiln.compile(model)


@pytest.mark.parametrize("innermost", ["Neg(v0)", "Concat<axis=0>(v0, v0)"])
def test_loops_nested_thirty_deep(innermost):
    nest = f"y0 = {innermost}"
    for i in range(30):
        nest = f"""y{i + 1} = Loop(trips, "", v{i + 1})
                <body = b (int64 i{i}, bool c{i}, float[] v{i}) => (bool d{i}, float[] y{i}) {{
            d{i} = Identity(c{i})
            {nest} }}>"""
    model = parse(f"(float[2] v30, int64 trips) => (float[] y30) {{ {nest} }}")
    result = kiln.compile(model, target="host")(np.float32([1, 2]), 1)
    assert result.tolist() == ([-1, -2] if innermost.startswith("Neg") else [1, 2, 1, 2])


@pytest.mark.parametrize("kept", ["in a sequence", "as a scan output"])
def test_adding_an_item_does_not_copy_the_earlier_ones(kept):
    graph = {
        "in a sequence": """(int64 n, float[64] x) => (float[] y) {
            none = SequenceEmpty()
            all = Loop(n, "", none)
                    <body = b (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {
                d = Identity(c)
                new = SequenceInsert(old, x)
            }>
            y = ConcatFromSequence<axis=0, new_axis=1>(all)
        }""",
        "as a scan output": """(int64 n, float[64] x) => (float[] y) {
            y = Loop("", go) <body = b (int64 i, bool c) => (bool d, float[] row) {
                next = Add(i, one)
                d = Less(next, n)
                row = Identity(x)
            }>
        }""",
    }[kept]
    executable = kiln.compile(parse(graph, go=True, one=1), target="host")
    # Copying them all on each trip would move over 10 terabytes.
    row = np.arange(64, dtype=np.float32)
    np.testing.assert_array_equal(executable(300_000, row), np.broadcast_to(row, (300_000, 64)))


def branch(name, nodes):
    """The nodes make {s} from the sequence s, and {k} from the count k."""
    s, k = f"{name}_s", f"{name}_k"
    return f"{name} () => (seq(float[]) {s}, int64 {k}) {{ {nodes.replace('{s}', s).replace('{k}', k)} }}"


IDLE = "{s} = Identity(s) {k} = Identity(k)"
APPEND = "{s} = SequenceInsert(s, row) {k} = Add(k, one)"
RAGGED = "some = Greater(row, zero) piece = Compress(row, some) " + APPEND.replace("row", "piece")
NESTED = (
    "large = Greater(total, limit) {s}, {k} = "
    f"If(large) <then_branch = {branch('c', APPEND)}, else_branch = {branch('d', IDLE)}>"
)


@pytest.mark.parametrize(
    ("if_true", "if_false"),
    [(APPEND, IDLE), (IDLE, APPEND), (RAGGED, IDLE), (NESTED, IDLE), (APPEND, RAGGED)],
    ids=["then", "else", "ragged", "nested", "both"],
)
def test_a_loop_appends_under_a_condition(tmp_path, if_true, if_false):
    model = parse(
        f"""(float[n,4] x) => (float[?] y, int64 count) {{
            shape = Shape(x)
            trips = Gather(shape, none)
            empty = SequenceEmpty()
            all, count = Loop(trips, , empty, none) <body = trip (int64 i, bool on, seq(float[]) s, int64 k)
                => (bool still, seq(float[]) next_s, int64 next_k) {{
                still = Identity(on)
                row = Gather(x, i)
                total = ReduceSum<keepdims=0>(row)
                wanted = Greater(total, zero)
                next_s, next_k = If(wanted) <then_branch = {branch("a", if_true)},
                                             else_branch = {branch("b", if_false)}>
            }}>
            y = ConcatFromSequence<axis=0>(all)
        }}""",
        none=0,
        one=1,
        zero=np.float32(0),
        limit=np.float32(1),
    )
    random = np.random.default_rng(0)
    calls = [{"x": random.normal(size=(rows, 4)).astype(np.float32)} for rows in (12, 300)]
    expect_one_file_agrees(model, tmp_path, *calls)
