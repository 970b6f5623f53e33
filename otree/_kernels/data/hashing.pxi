"""A number for each row of a table, by which repeated rows are found."""

cdef enum:
    HASHED_ROWS = 16  # that are fetched at once


cdef union Bits:
    float64_t value
    uint64_t whole


cdef inline uint64_t hash_cell(float64_t value, uint64_t factor) noexcept nogil:
    """Zero gives zero, so that a sparse table can skip it."""
    cdef Bits bits
    bits.value = value + 0.0  # which turns -0.0 into 0.0
    bits.whole ^= bits.whole >> 32  # a short number has all its bits at the top
    return (bits.whole ^ (bits.whole >> 20)) * factor


def hash_rows(Table table, Monitor monitor):
    """64 bits for each row, which are the same for equal rows, however the table is stored."""
    result = np.empty(table.n_rows, np.uint64)
    cdef uint64_t[::1] out = result, factor = np.empty(table.n_numeric, np.uint64)
    cdef uint64_t[::1] of_level = np.empty(table.n_features + 1, np.uint64)
    cdef float64_t[::1] buffer = np.empty(HASHED_ROWS * table.n_numeric + 1)
    cdef const float64_t* x[HASHED_ROWS]
    cdef int32_t rows[HASHED_ROWS]
    cdef intp_t i, j, row
    cdef uint64_t total
    with nogil:
        for j in range(table.n_numeric):
            factor[j] = mix(j, 0) | 1
        for j in range(table.n_numeric, table.n_features + 1):
            of_level[j] = mix(j, 1)
        for row in range(table.n_rows):
            total, i = 0, row % HASHED_ROWS
            if table.is_sparse:
                for j in range(table.indptr[row], table.indptr[row + 1]):
                    total += hash_cell(table.data[j], factor[table.indices[j]])
            elif table.n_numeric:
                if i == 0:
                    for j in range(HASHED_ROWS):
                        rows[j] = min(row + j, table.n_rows - 1)
                    table.find_rows(rows, HASHED_ROWS, &buffer[0], x)
                for j in range(table.n_numeric):
                    total += hash_cell(x[i][j], factor[j])
            for j in range(table.n_categorical):
                total += of_level[table.codes[row, j]]
            out[row] = mix(total, 2)
            if i == 0:
                monitor.tick(HASHED_ROWS * table.row_cost)
    return result


def hash_pairs(const uint64_t[:] first, const uint64_t[:] second):
    result = np.empty(first.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef intp_t i
    for i in range(first.shape[0]):
        out[i] = mix(first[i] ^ mix(second[i], 0), 1)
    return result


cdef inline intp_t find_slot(
    uint64_t key, const int32_t* number, const uint64_t* distinct, uint64_t mask
) noexcept nogil:
    """Where a key is in a table with linear probing, or else the free slot where it belongs."""
    cdef uint64_t slot = mix(key, 0) & mask
    while number[slot] >= 0 and distinct[number[slot]] != key:
        slot = (slot + 1) & mask
    return slot


def number_keys(const uint64_t[::1] keys):
    """`np.unique(keys, return_inverse=True)` for hashes, without its slow indirect sort."""
    in_order = np.sort(keys)
    result = np.empty(keys.shape[0], np.intp)
    cdef uint64_t[::1] distinct = in_order
    cdef intp_t[::1] index = result
    cdef intp_t i, n = 0
    cdef uint64_t mask = (2 << result.size.bit_length()) - 1
    cdef int32_t[::1] number = np.full(mask + 1, -1, np.int32)
    with nogil:
        for i in range(keys.shape[0]):
            if n == 0 or distinct[i] != distinct[n - 1]:
                distinct[n] = distinct[i]
                number[find_slot(distinct[n], &number[0], &distinct[0], mask)] = n
                n += 1
        for i in range(keys.shape[0]):
            index[i] = number[find_slot(keys[i], &number[0], &distinct[0], mask)]
    return in_order[:n], result
