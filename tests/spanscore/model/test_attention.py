import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from spanscore.model.attention import dot_attention


@pytest.mark.parametrize("dropout", [0.1, 0.5])
def test_dropout_zeroes_its_share_of_torchs_weights_and_scales_up_the_rest(dropout):
    torch.manual_seed(0)
    query, key = torch.randn(2, 3, 5, 101, 8)
    # With these values the contexts are the weights themselves.
    value = torch.eye(101).expand(3, 5, -1, -1)
    first, second = (dot_attention(query, key, value, None, dropout) for _ in range(2))
    whole = scaled_dot_product_attention(query, key, value)
    torch.testing.assert_close(first[first != 0], whole[first != 0] / (1 - dropout), rtol=1e-4, atol=0)
    zeros = (first == 0).flatten()
    for lane in range(4):
        assert zeros[lane::4].float().mean() == pytest.approx(dropout, abs=0.01)
    for other in (zeros.roll(1), (second == 0).flatten()):
        assert (zeros & other).float().mean() == pytest.approx(dropout**2, abs=0.01)
