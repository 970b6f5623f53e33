@cython.final
cdef class Stepwise:
    cdef Moments moments
    cdef Options options
    cdef float64_t ridge
    cdef intp_t n_chosen, n_columns
    cdef int32_t[::1] chosen  # candidates, in the order of their entry
    cdef float64_t residual  # the variance of the response that they leave
    cdef float64_t[:, ::1] factor  # row s is the Cholesky column of chosen[s]
    cdef float64_t[::1] free_variance, free_covariance  # by candidate, given the chosen ones
    cdef float64_t[::1] coordinates  # of the response on the factor's rows
    cdef float64_t[:, ::1] inverse
    cdef float64_t[::1] spare

    cdef intp_t fit(
        self, const float64_t[::1] covariance, float64_t variance, float64_t[::1] weights
    ) noexcept nogil
    cdef void fit_slopes(self, float64_t variance, float64_t[::1] weights) noexcept nogil
    cdef float64_t usual_ridge(self) noexcept nogil
    cdef void start(
        self, const float64_t[::1] covariance, float64_t variance, float64_t ridge
    ) noexcept nogil
    cdef bint add_best(self, float64_t f_to_enter) noexcept nogil
    cdef void add_all(self) noexcept nogil
    cdef void start_removing(self) noexcept nogil
    cdef bint remove_worst(self, float64_t f_to_stay) noexcept nogil
    cdef void solve(self, float64_t[::1] weights) noexcept nogil
    cdef void solve_remaining(self, float64_t[::1] weights) noexcept nogil
    cdef void _add(self, intp_t j) noexcept nogil
    cdef float64_t _pair_gain(self, intp_t i, intp_t j) noexcept nogil
    cdef bint _shares_column(self, intp_t j) noexcept nogil
    cdef float64_t _f_statistic(
        self, float64_t gain, float64_t residual, intp_t n_terms
    ) noexcept nogil
