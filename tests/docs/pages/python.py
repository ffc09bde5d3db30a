import torch


def bert(input_ids, attention_mask):
    return input_ids * attention_mask


# The page's blocks.

np.testing.assert_allclose(y, module(torch.from_numpy(x)).detach(), atol=1e-4)
np.testing.assert_allclose(attended, x, atol=1e-4)
varied = torch.arange(15.0).reshape(5, 3)
np.testing.assert_allclose(executable(varied), module(varied).detach(), atol=1e-4)
np.testing.assert_allclose(compiled(varied).detach(), module(varied).detach(), atol=1e-4)
np.testing.assert_allclose(
    attend(varied, varied, varied),
    torch.nn.functional.scaled_dot_product_attention(varied, varied, varied),
    atol=1e-4,
)
assert counter.variables["total"].tolist() == [1, 2, 3]
assert sum_of_squares(np.float32([1, 2, 3])) == 14
