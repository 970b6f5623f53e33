cdef struct Plane:
    # The split w . x <= threshold. Features ascend, and terms are added in that order.
    intp_t n_terms
    int32_t* feature
    float64_t* weight
    float64_t threshold


@cython.final
cdef class Projector:
    cdef Table table
    cdef Plane plane
    cdef intp_t n_numeric_terms, n_columns
    cdef float64_t[::1] weight_of  # by feature; zero outside aim ... release
    cdef int32_t[::1] columns  # the categorical columns that the plane reads

    cdef void project(
        self, Plane plane, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil
    cdef void aim(self, Plane plane) noexcept nogil
    cdef void project_run(
        self, const int32_t* rows, intp_t n, intp_t n_wanted, float64_t* out
    ) noexcept nogil
    cdef void release(self) noexcept nogil


cdef intp_t partition(
    int32_t* rows, intp_t n, const float64_t* projection, float64_t threshold, int32_t* scratch
) noexcept nogil
