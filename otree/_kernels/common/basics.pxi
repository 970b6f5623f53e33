"""The types, tolerances and small helpers that all kernels share."""

TIE, ROUNDING, COARSE = constants.TIE, constants.ROUNDING, constants.COARSE


def aligned(intp_t n_rows, intp_t width):
    """A matrix of zeros that starts on a cache line, so that no vector straddles two."""
    buffer = np.zeros(n_rows * width + 8)
    cdef float64_t[::1] view = buffer
    cdef intp_t skip = (-<intp_t>&view[0] & 63) // 8
    return buffer[skip:skip + n_rows * width].reshape(n_rows, width)
