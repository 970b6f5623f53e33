cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport clip, float64_t, intp_t
from otree._kernels.data cimport Table

include "predict/projection.pxd"
include "predict/terms.pxd"
