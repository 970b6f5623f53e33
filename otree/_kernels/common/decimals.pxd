cdef int decimal_exponent(float64_t x) noexcept nogil
cdef float64_t times_ten_to(float64_t whole, int power) noexcept nogil
cdef float64_t to_digits(float64_t x, int digits, int shift) noexcept nogil
