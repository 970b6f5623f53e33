cdef class Quadratic(Criterion):
    pass
