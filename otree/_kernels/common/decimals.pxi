"""Rounding to few decimal digits. Each result is the double that its printed digits parse to."""

cdef enum:
    EXACT_POWERS = 23  # of ten, in a double
    MAX_DIGITS = 15  # of a whole number that a double is sure to hold

cdef const float64_t[::1] POWERS = np.array([float(10**power) for power in range(EXACT_POWERS)])


cdef float64_t times_ten_to(float64_t whole, int power) noexcept nogil:
    """The double nearest to a whole number times a power of ten."""
    cdef char text[48]
    if 0 <= power < EXACT_POWERS:
        return whole * POWERS[power]
    if -EXACT_POWERS < power < 0:
        return whole / POWERS[-power]
    snprintf(text, sizeof(text), "%.0fe%d", whole, power)  # no decimal point, so no locale
    return strtod(text, NULL)


cdef inline float64_t in_steps(float64_t x, int power) noexcept nogil:
    """x / 10**power. A large power is applied in two halves, so that it cannot overflow."""
    if -EXACT_POWERS < power <= 0:
        return x * POWERS[-power]
    return x / pow(10, power // 2) / pow(10, power - power // 2)


cdef int decimal_exponent(float64_t x) noexcept nogil:
    """The power of ten of the first digit of a finite x, or 0 for zero."""
    return <int>floor(log10(fabs(x))) if x else 0


cdef float64_t to_digits(float64_t x, int digits, int shift) noexcept nogil:
    """x rounded to so many significant digits, times ten to the power of `shift`."""
    if digits > MAX_DIGITS:
        return x * times_ten_to(1, shift)
    cdef int power = decimal_exponent(x) - digits + 1
    return times_ten_to(rint(in_steps(x, power)), power + shift)


cdef float64_t shortest_between(float64_t low, float64_t high, float64_t near) noexcept nogil:
    """The number of fewest significant digits in [low, high] that is closest to `near`.

    `near` lies in the range, and is returned if nothing shorter does.
    """
    cdef int digits, power, offset
    cdef float64_t steps, candidate, best
    if near == 0:
        return 0
    for digits in range(1, MAX_DIGITS + 1):
        power = decimal_exponent(near) - digits + 1
        steps, best = rint(in_steps(near, power)), INFINITY
        for offset in range(-1, 2):  # both neighbours, as `steps` may have rounded either way
            candidate = times_ten_to(steps + offset, power)
            if low <= candidate <= high and fabs(candidate - near) < fabs(best - near):
                best = candidate
        if best < INFINITY:
            return best
        if low <= 0 <= high:
            return 0
    return near


def shortest(const float64_t[::1] low, const float64_t[::1] high, const float64_t[::1] near):
    """`shortest_between` for arrays. An empty range leaves `near` as it is."""
    result = np.array(near)
    cdef float64_t[::1] out = result
    cdef intp_t i
    with nogil:
        for i in range(near.shape[0]):
            if low[i] <= high[i]:
                out[i] = shortest_between(low[i], high[i], clip(near[i], low[i], high[i]))
    return result
