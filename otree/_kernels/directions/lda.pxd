from libc.stdint cimport uint8_t

from otree._kernels.common cimport float64_t, intp_t


cdef class Discriminant(Direction):
    cdef Grouping grouping
    cdef Response response
    cdef intp_t n_groupings  # how many are proposed
    cdef const uint8_t* inside  # by class, whether it is in the group on the high side
    cdef float64_t[::1] covariance
    cdef float64_t share  # of that group
    cdef float64_t slope  # log odds for each unit of weights . z
