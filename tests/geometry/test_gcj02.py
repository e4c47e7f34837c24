import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yaop.geometry.gcj02 import from_gcj02, in_china, to_gcj02


def test_beijing_shifts_as_the_coordtransform_library_documents():
    assert to_gcj02(116.404, 39.915) == pytest.approx((116.41024449916938, 39.91640428150164), abs=1e-9)


@given(st.floats(74, 135), st.floats(18, 53))
def test_the_shift_is_undone_to_a_millimetre(lon, lat):
    assert from_gcj02(*to_gcj02(lon, lat)) == pytest.approx((lon, lat), abs=1e-8)


def test_china_is_an_outline_and_not_a_rectangle():
    inside = {"Yan'an": (109.49, 36.6), "Kashgar": (75.99, 39.47), "Sanya": (109.51, 18.25), "Mohe": (122.54, 52.97)}
    outside = {"Seoul": (126.98, 37.57), "Delhi": (77.2, 28.6), "Ulaanbaatar": (106.9, 47.9), "Hanoi": (105.85, 21.03)}
    assert in_china(*np.transpose(list(inside.values()))).all()
    assert not in_china(*np.transpose(list(outside.values()))).any()
