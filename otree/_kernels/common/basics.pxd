ctypedef Py_ssize_t intp_t
ctypedef double float64_t

cpdef enum:
    LEAF = -1  # the child of a node that has none

cpdef enum:  # feature selection
    KEEP_ALL
    FORWARD
    BACKWARD

cpdef enum:  # monotone constraints in a split
    UNCONSTRAINED
    ALIGNED  # the terms of constrained features all favour the same child
    UPHILL  # and that child has the higher mean
    AVOIDED  # they take no part

cdef float64_t TIE, ROUNDING, COARSE  # relative tolerances; see `_constants.py`


cdef inline bint goes_left(float64_t projection, float64_t threshold) noexcept nogil:
    return projection <= threshold


cdef inline float64_t between(float64_t below, float64_t above) noexcept nogil:
    """A threshold that parts two values, even if they are neighbouring floats."""
    cdef float64_t middle = below / 2 + above / 2
    return middle if below <= middle < above else below


cdef inline bint exceeds(float64_t a, float64_t b) noexcept nogil:
    """Whether a > b >= 0 by more than a tie."""
    return a > b * (1 + TIE)


cdef inline uint64_t mix(uint64_t seed, uint64_t salt) noexcept nogil:
    """The SplitMix64 hash of two numbers."""
    cdef uint64_t z = seed + (salt + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline float64_t unit_interval(uint64_t bits) noexcept nogil:
    return (bits >> 11) / 9007199254740992.0


cdef inline float64_t uniform(uint64_t* state) noexcept nogil:
    """Draw from [0, 1) and advance the state."""
    state[0] = mix(state[0], 2)
    return unit_interval(state[0])


cdef inline float64_t clip(float64_t value, float64_t low, float64_t high) noexcept nogil:
    """NaN, which an overflow can make, gives `high`."""
    value = value if value < high else high
    return value if value > low else low
