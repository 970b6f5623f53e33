"""A Dask cluster of two worker processes on loopback."""

import os
from unittest import mock

import pytest


@pytest.fixture(scope="module")
def cluster(request):
    dask, distributed, cloudpickle = map(
        pytest.importorskip, ("dask", "distributed", "cloudpickle")
    )
    settings = {
        # The memory manager drops idle copies of the data at moments that a test cannot foresee.
        "distributed.scheduler.active-memory-manager.start": False,
        # Otherwise a worker is retired if it happens to be down 15 s after an earlier death.
        "distributed.deploy.lost-worker-timeout": "1h",
        "distributed.worker.profile.enabled": False,
    }
    # The workers cannot import the test file.
    cloudpickle.register_pickle_by_value(request.module)
    with (
        mock.patch.dict(os.environ),  # Dask sets variables here for its workers
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
    cloudpickle.unregister_pickle_by_value(request.module)


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=120)
    return cluster
