import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from yaop.geometry.ordering import order_by

values = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.3, np.nextafter(0.3, 1), -0.3, np.nextafter(-0.3, -1), 1e300, 5e-324])


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 2**30]), values, values), max_size=60))
def test_the_order_is_that_of_lexsort_down_to_the_last_bit(rows):
    group, keys = np.array([row[0] for row in rows], np.int64), np.array([row[1:] for row in rows]).reshape(-1, 2)
    assert order_by(group, keys).tolist() == np.lexsort((keys[:, 1], keys[:, 0], group)).tolist()
