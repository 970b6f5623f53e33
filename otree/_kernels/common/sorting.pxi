"""Sorting of keys with an index attached, free of unpredictable branches."""


cdef inline void merge(
    const float64_t* keys, const int32_t* index, intp_t middle, intp_t n,
    float64_t* to_keys, int32_t* to_index,
) noexcept nogil:
    """Merge the runs before and after `middle`, of which the first is not the shorter.

    Each step waits for the last, so most of the work is done from both ends at once.
    """
    cdef intp_t k, source, i = 0, j = middle, last_i = middle - 1, last_j = n - 1
    for k in range(n - middle):
        source = keys[j] < keys[i]
        to_keys[k] = min(keys[i], keys[j])
        to_index[k] = index[i + source * (j - i)]
        j += source
        i += 1 - source
        source = keys[last_j] < keys[last_i]
        to_keys[n - 1 - k] = max(keys[last_i], keys[last_j])
        to_index[n - 1 - k] = index[last_j + source * (last_i - last_j)]
        last_i -= source
        last_j -= 1 - source
    for k in range(n - middle, middle):
        source = j if i > last_i or (j <= last_j and keys[j] < keys[i]) else i
        to_keys[k], to_index[k] = keys[source], index[source]
        i, j = i + (source < middle), j + (source >= middle)


@cython.final
cdef class Sorter:
    """Buffers of keys and indices, which the caller fills, and sorts in place."""

    def __init__(self, intp_t capacity, Monitor monitor):
        self.keys, self.spare_keys = np.empty((2, capacity + 1))
        self.index, self.spare_index = np.empty((2, capacity + 1), np.int32)
        self.monitor = monitor

    cdef int sort(self, intp_t start, intp_t end) except -1 nogil:
        """Stable merge sort of keys[start:end], none of them NaN, and of index with them."""
        cdef float64_t* keys = &self.keys[start]
        cdef int32_t* index = &self.index[start]
        cdef float64_t* to_keys = &self.spare_keys[0]
        cdef int32_t* to_index = &self.spare_index[0]
        cdef intp_t n = end - start, run = n, first = 0
        while run > RUN:  # so that the runs are of about one length, all the way up
            run = (run + 1) // 2
        while first < n:
            sort_run(keys + first, index + first, min(run, n - first))
            first += run
        while run < n:
            first = 0
            while first < n:
                merge(
                    keys + first, index + first, min(run, n - first), min(2 * run, n - first),
                    to_keys + first, to_index + first,
                )
                first += 2 * run
            keys, to_keys = to_keys, keys
            index, to_index = to_index, index
            run *= 2
            self.monitor.tick(4 * n)
        if keys != &self.keys[start]:
            memcpy(to_keys, keys, n * sizeof(float64_t))
            memcpy(to_index, index, n * sizeof(int32_t))
        return 0

    cdef int sort_smallest(self, intp_t n, intp_t k) except -1 nogil:
        """Put the k smallest of n keys first, in order. The others are lost."""
        cdef intp_t i, kept, step, size
        cdef float64_t pivot = 0
        while n > RUN and n > 3 * k:
            # The k-th smallest of a sample bounds that of the whole. A lower rank is tried first.
            step = n // RUN
            for i in range(RUN):
                self.spare_keys[i] = self.keys[i * step]
            sort_run(&self.spare_keys[0], &self.spare_index[0], RUN)
            size = 2 + 3 * k // (2 * step)
            kept = 0
            while kept < k and size < RUN:
                pivot = self.spare_keys[size]
                kept = 0
                for i in range(n):
                    kept += self.keys[i] <= pivot
                size *= 2
            if kept < k or kept == n:
                break
            kept = 0
            for i in range(n):
                self.keys[kept], self.index[kept] = self.keys[i], self.index[i]
                kept += self.keys[kept] <= pivot
            n = kept
        return self.sort(0, n)
