from yaop.kernels import kernel


def test_a_kernel_that_cannot_be_kept_is_compiled_with_a_warning(caplog):
    # numba refuses a function with no file just as it refuses one whose folders are all read-only.
    assert kernel()(eval("lambda number: number + 1"))(1) == 2
    assert "NUMBA_CACHE_DIR" in caplog.text
