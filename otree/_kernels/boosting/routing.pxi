"""A node's rows through a split.

The bins decide most rows. One whose sum is within its error of the threshold is read from the
table itself, so that every row goes where prediction will send it.
"""

cdef enum:
    FILL_BUCKETS
    FIND_SIDES
    SCATTER
    RUN = 2048  # rows whose sums stay in the cache


@cython.final
cdef class Routing(Job):
    """Each part is a slice of the node's sampled rows, and one of its other rows."""

    cdef ByteTable bins
    cdef RowBuffers rows
    cdef SplitTables split
    cdef Team team
    cdef Projector projector
    cdef NewtonNode* node
    cdef int64_t[::1] sums  # by position in the buffers
    cdef uint8_t[::1] side
    cdef int32_t[:, ::1] buckets  # by part
    cdef int32_t[:, ::1] moved  # by part: what rows in doubt add to the left side
    cdef intp_t n_left[2][MAX_PARTS]  # of the other rows and the sampled ones, by part
    cdef intp_t n_parts
    cdef bint is_sum, moves_stats

    def __init__(self, SplitTables split, RowBuffers rows, Team team):
        self.bins, self.rows, self.split, self.team = split.bins, rows, split, team
        self.projector = Projector(self.bins.table)
        self.sums = np.empty(self.bins.n_rows, np.int64)
        self.side = np.empty(self.bins.n_rows, np.uint8)
        self.buckets = aligned_zeros(MAX_PARTS * BUCKETS * rows.units.width, np.int32).reshape(
            MAX_PARTS, -1
        )
        self.moved = aligned_zeros(MAX_PARTS * MAX_WIDTH, np.int32).reshape(MAX_PARTS, -1)

    cdef void begin(self, NewtonNode* node) noexcept nogil:
        cdef intp_t n = node.sampled.end - node.sampled.start + node.others.end - node.others.start
        self.node, self.n_parts = node, count_parts(n, self.team.size)

    cdef const int32_t* fill_buckets(self) noexcept nogil:
        """The cumulative histogram of the split's sum."""
        cdef intp_t part
        self.team.run(self, FILL_BUCKETS, self.n_parts)
        for part in range(1, self.n_parts):
            add_stats(&self.buckets[0, 0], &self.buckets[part, 0], 1, self.buckets.shape[1])
        accumulate(&self.buckets[0, 0], BUCKETS, self.rows.units.width, NULL)
        return &self.buckets[0, 0]

    cdef void find_sides(self, bint is_sum, int32_t* left) noexcept nogil:
        """`left` has the left side by the bins, and is made exact. A sum has filled the buckets."""
        cdef intp_t part
        self.is_sum = is_sum
        self.projector.aim(self.split.plane)
        self.team.run(self, FIND_SIDES, self.n_parts)
        self.projector.release()
        for part in range(self.n_parts):
            add_stats(left, &self.moved[part, 0], 1, self.rows.units.width)

    cdef void scatter(self, bint moves_stats) noexcept nogil:
        """Copy the rows to the other buffer, with those of the left side first."""
        self.moves_stats = moves_stats
        self.node.n_sampled_left = self._count_left(True, self.n_parts)
        self.node.n_others_left = self._count_left(False, self.n_parts)
        self.team.run(self, SCATTER, self.n_parts)

    cdef inline intp_t _count_left(self, bint is_sampled, intp_t n_parts) noexcept nogil:
        cdef intp_t part, total = 0
        for part in range(n_parts):
            total += self.n_left[is_sampled][part]
        return total

    cdef void run(self, int step, intp_t part) noexcept nogil:
        if step == FILL_BUCKETS:
            self._fill_buckets(part)
        elif step == FIND_SIDES:
            memset(&self.moved[part, 0], 0, self.rows.units.width * sizeof(int32_t))
            self._find_sides(True, self.node.sampled, part)
            self._find_sides(False, self.node.others, part)
        else:
            self._scatter(True, self.node.sampled, part)
            self._scatter(False, self.node.others, part)

    cdef void _fill_buckets(self, intp_t part) noexcept nogil:
        cdef Span own = part_of(self.node.sampled, part, self.n_parts)
        cdef int n, width = self.rows.units.width
        memset(&self.buckets[part, 0], 0, BUCKETS * width * sizeof(int32_t))
        while own.start < own.end:
            n = min(<intp_t>RUN, own.end - own.start)
            self._look_up(own.start, n)
            fill_buckets(
                &self.sums[own.start], self.rows.stats_at(self.node.depth, own.start), n, width,
                &self.buckets[part, 0],
            )
            own.start += n

    cdef void _find_sides(self, bint is_sampled, Span whole, intp_t part) noexcept nogil:
        cdef Span own = part_of(whole, part, self.n_parts)
        cdef intp_t n, n_left = 0
        while own.start < own.end:
            n = min(<intp_t>RUN, own.end - own.start)
            if not (is_sampled and self.is_sum):
                self._look_up(own.start, n)
            n_left += find_sides(&self.sums[own.start], n, self.split.limit, &self.side[own.start])
            if self.is_sum:  # a cut of one column leaves no doubt
                n_left += self._settle(own.start, n, &self.moved[part, 0] if is_sampled else NULL)
            own.start += n
        self.n_left[is_sampled][part] = n_left

    cdef void _scatter(self, bint is_sampled, Span whole, intp_t part) noexcept nogil:
        cdef Span own = part_of(whole, part, self.n_parts)
        cdef intp_t before = self._count_left(is_sampled, part), depth = self.node.depth
        scatter(
            &self.side[0] + own.start, self.rows.index_at(depth, own.start),
            self.rows.stats_at(depth, own.start), own.end - own.start,
            self.rows.units.width if is_sampled and self.moves_stats else 0, whole.start + before,
            own.start + self._count_left(is_sampled, self.n_parts) - before,
            self.rows.index_at(depth + 1, 0), self.rows.stats_at(depth + 1, 0),
        )

    cdef void _look_up(self, intp_t start, intp_t n) noexcept nogil:
        cdef const int32_t* index = self.rows.index_at(self.node.depth, start)
        cdef intp_t i, t
        look_up(
            &self.bins.cells[0], self.bins.stride, index, n, self.split.columns,
            &self.split.tables[0, 0], self.split.n_dense, &self.sums[start],
        )
        for t in range(self.split.n_dense, self.split.n_columns):
            for i in range(n):
                self.sums[start + i] += self.split.tables[
                    t, self.bins.cell(index[i], self.split.columns[t])
                ]

    cdef intp_t _settle(self, intp_t start, intp_t n, int32_t* moved) noexcept nogil:
        """Find the sides of the rows in doubt. Returns how many more go left."""
        cdef const int32_t* index = self.rows.index_at(self.node.depth, start)
        cdef uint8_t* side = &self.side[start]
        cdef int32_t position[RUN + 1]
        cdef int32_t unsure[RUN]
        cdef float64_t exact[RUN]
        cdef intp_t i, n_left = 0, n_unsure = list_unsure(side, n, position)
        cdef int change
        for i in range(n_unsure):
            unsure[i] = index[position[i]]
        self.projector.project_run(unsure, n_unsure, n_unsure, exact)
        for i in range(n_unsure):
            change = goes_left(exact[i], self.split.plane.threshold) - (side[position[i]] & 1)
            side[position[i]] = (side[position[i]] & 1) + change
            n_left += change
            if change and moved != NULL:
                add_stats(
                    moved, self.rows.stats_at(self.node.depth, start + position[i]), change,
                    self.rows.units.width,
                )
        return n_left
