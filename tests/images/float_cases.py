"""Models of ordinary numbers, at odd sizes, that between them reach the kernel families."""

from tests.images.cases import ONE_FREE_SIZE, OnnxCase, SuppressionCase

FLOAT_CASES = {
    "functions": OnnxCase(
        """(float[3,n] x) => (float[3,n] smooth, float[3,n] periodic, float[3,n] rounded) {
            e = Exp(x)  l = Log(e)  t = Tanh(l)  g = Gelu(x)  s = Sigmoid(x)  r = Sqrt(e)  p = Pow(e, s)
            smooth = Sum(t, g, r, p)
            sine = Sin(x)  cosine = Cos(x)  periodic = Max(sine, cosine)
            nearest = Round(x)  below = Floor(x)  rounded = Add(nearest, below)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "element_types": OnnxCase(
        """(float[n,7] x, int64[n,7] i) => (float16[n,7] h, double[n,7] d, int8[n,7] narrow, bool[n,7] b,
                                            int64[n,7] chosen) {
            h = Cast<to=10>(x)
            wide = Cast<to=11>(x)  d = Mul(wide, wide)
            narrow = Cast<to=3>(x)
            f = Cast<to=1>(i)  b = Less(f, x)
            three = Constant<value=int64{3}>()  quotient = Div(i, three)  square = Mul(i, i)
            chosen = Where(b, quotient, square)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "movement": OnnxCase(
        """(float[5,n,3] x, int64[n] i, float[11,9] w) => (float[3,10,n] moved, float[n,9] rows,
                                                          float[8,?,4] padded) {
            both = Concat<axis=0>(x, x)  moved = Transpose<perm=[2,0,1]>(both)
            rows = Gather(w, i)
            pads = Constant<value_ints=[1,2,0,2,1,1]>()  padded = Pad(x, pads)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "rows": OnnxCase(
        """(float[3,n,37] x, float[37] w_gain, float[37] w_bias)
                => (float[3,n,37] along, float[3,n,37] across, float[3,n,37] normal,
                    float[3,1,37] sum, float[3,n,1] largest, int64[3,n,1] position) {
            along = Softmax(x)  across = Softmax<axis=1>(x)
            normal = LayerNormalization(x, w_gain, w_bias)
            middle = Constant<value_ints=[1]>()  sum = ReduceSum(x, middle)
            last = Constant<value_ints=[2]>()  largest = ReduceMax(x, last)
            position = ArgMax<axis=2>(x)
        }""",
        ["softmax", "normalize", "reduce"],
        ONE_FREE_SIZE,
    ),
    "dense": OnnxCase(
        """(float[n,131] x, float[131,203] w1, float[203] w_bias, float[5,203] w2) => (float[n,5] y) {
            product = Gemm(x, w1, w_bias)  hidden = Gelu(product)  y = Gemm<transB=1>(hidden, w2)
        }""",
        ["matmul"],
        ONE_FREE_SIZE,
    ),
    "matrix_vector": OnnxCase(
        "(float[1,301] x, float[301,1003] w) => (float[1,1003] y) { y = MatMul(x, w) }", ["matmul"]
    ),
    "product_of_inputs": OnnxCase(
        "(float[2,m,k] a, float[2,k,n] b) => (float[2,m,n] y) { y = MatMul(a, b) }",
        ["pack", "matmul"],
        [{"m": 1, "k": 1, "n": 1}, {"m": 9, "k": 35, "n": 67}, {"m": 0, "k": 3, "n": 5}],
    ),
    "convolutions": OnnxCase(
        """(float[n,3,h,21] x, float[22,3,5,5] w1, float[22] w_bias, float[14,11,3,3] w2, float[9,14,1,1] w3)
                => (float[n,9,?,?] y) {
            strided = Conv<strides=[2,2], pads=[2,2,2,2]>(x, w1, w_bias)  active = Relu(strided)
            grouped = Conv<group=2, dilations=[2,1], pads=[2,1,2,1]>(active, w2)
            y = Conv(grouped, w3)
        }""",
        ["conv"],
        [{"n": 1, "h": 1}, {"n": 3, "h": 19}],
    ),
    "winograd": OnnxCase(
        """(float[n,64,27,29] x, float[64,64,3,3] w) => (float[n,64,27,29] y) {
            branch = Conv<pads=[1,1,1,1]>(x, w)  sum = Add(branch, x)  y = Relu(sum)
        }""",
        ["winograd_input", "winograd_output"],
        [{"n": 1}, {"n": 2}],
    ),
    "windows": OnnxCase(
        """(float[2,19,11,n] x, float[19,1,3,3] w) => (float[2,19,?,?] largest, float[2,19,?,?] mean) {
            depthwise = Conv<group=19, pads=[1,1,1,1]>(x, w)
            largest = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(depthwise)
            mean = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(depthwise)
        }""",
        ["conv", "pool"],
        ONE_FREE_SIZE,
    ),
    "attention": OnnxCase(
        """(float[2,3,m,13] q, float[2,3,n,13] k, float[2,3,n,10] v, float[2,1,1,n] mask)
                => (float[2,3,m,10] y) {
            keys = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, keys)  masked = Add(scores, mask)
            shares = Softmax(masked)  y = MatMul(shares, v)
        }""",
        ["attention"],
        [{"m": 1, "n": 1}, {"m": 37, "n": 5}, {"m": 7, "n": 301}],
    ),
    "masked_decoding": OnnxCase(
        """(float[2,3,m,32] q, float[2,3,n,32] k, float[2,3,n,24] v, float[2,1,m,n] mask)
                => (float[2,3,m,24] y) {
            keys = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, keys)  masked = Add(scores, mask)
            shares = Softmax(masked)  y = MatMul(shares, v)
        }""",
        ["attention"],
        [{"m": 1, "n": 133}, {"m": 2, "n": 7}, {"m": 3, "n": 64}],
    ),
    "fourier": OnnxCase(
        """(float[n,60,2] x, float[n,77,1] real) => (float[n,60,2] y, float[n,39,2] half) {
            y = DFT<inverse=1>(x)  half = DFT<onesided=1>(real)
        }""",
        ["fourier"],
        ONE_FREE_SIZE,
    ),
    "transposes": OnnxCase(
        """(float[2,n,83] x, float[2,83,n] skip) => (float[2,83,n] y) {
            turned = Transpose<perm=[0,2,1]>(x)  y = Add(turned, skip)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "group_norm": OnnxCase(
        """(float[1,8,n,9] x, float[32,8,1,1] w1, float[32] w_gain, float[32] w_bias, float[8,32,1,1] w2)
                => (float[1,8,n,9] y) {
            wide = Conv(x, w1)  normal = GroupNormalization<num_groups=8>(wide, w_gain, w_bias)
            y = Conv(normal, w2)
        }""",
        ["normalize"],
        ONE_FREE_SIZE,
    ),
    "reflected_padding": OnnxCase(
        """(float[1,16,66,65] x, float[3,16,3,3] w) => (float[1,3,?,?] y) {
            active = Relu(x)
            pads = Constant<value_ints=[0,0,2,1,0,0,1,3]>()  padded = Pad<mode="reflect">(active, pads)
            y = Conv<strides=[2,3]>(padded, w)
        }""",
        ["conv"],
    ),
    "top_k": OnnxCase(
        """(float[3,n] x) => (float[3,5] largest, int64[3,5] positions) {
            five = Constant<value_ints=[5]>()  largest, positions = TopK(x, five)
        }""",
        ["argsort"],
        [{"n": 5}, {"n": 70}, {"n": 1500}],
    ),
    "suppression": SuppressionCase(),
}
