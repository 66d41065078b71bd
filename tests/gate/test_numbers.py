import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.core.gate import gist
from delm_rlm.core.rejection import Rejection


@pytest.mark.parametrize(
    "text", ["3,182 rows", "about 3200", "14.0% of them", "14%", "in 2024-03", "H2O, v1.2, COVID-19"]
)
def test_rounded_figures_and_names_pass(text):
    assert gist.check_numbers(text, ["3182", "0.14047"]) is None


@pytest.mark.parametrize("text", ["3,183 rows", "3000", "15%", "14.5%", "有447个"])
def test_other_figures_do_not(text):
    with pytest.raises(Rejection):
        gist.check_numbers(text, ["3182", "0.14047"])


@settings(derandomize=True, max_examples=100)
@given(st.floats(0, 1e9), st.integers(0, 4))
def test_any_rounding_of_a_value_passes(number, digits):
    assert gist.check_numbers(f"it is {number:,.{digits}f}", [gist.numbers_of(number)]) is None
