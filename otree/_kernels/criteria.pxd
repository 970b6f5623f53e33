from libc.math cimport log
from libc.stdint cimport int32_t, uint64_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.data cimport Node, Sample, Targets

include "criteria/criterion.pxd"
