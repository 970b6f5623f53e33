"""scikit-learn's metadata routing, from a decomposition to its members and its folds."""

import copy
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

Metadata = dict[str, Any]


def make_router(model: Any, own: MetadataRequest, learner: Any) -> MetadataRouter:
    """Build the router of a decomposition, whose own requests are `own`.

    A base learner that neither requests nor declines `sample_weight` gets it in two cases: it is
    the default tree, on which the user cannot set a request, or the decomposition requests it.
    """
    own, member = copy.deepcopy(own), get_routing_for_object(learner)
    is_asked = own.fit.requests.get("sample_weight")
    if is_asked is None:
        own.fit.add_request(param="sample_weight", alias=False)
    is_silent = isinstance(member, MetadataRequest) and (
        member.fit.requests.get("sample_weight", False) is None
    )
    if is_silent and (is_asked or model.estimator is None):
        member.fit.add_request(param="sample_weight", alias=True)
    router = MetadataRouter(owner=type(model).__name__).add_self_request(own)
    router.add(estimator=member, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    return router.add(
        splitter=model.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
    )


def route(model: Any, sample_weight: Any, metadata: Metadata) -> tuple[Any, Metadata, Metadata]:
    """The members' sample weights, their other metadata, and that of the splitter."""
    if not get_config()["enable_metadata_routing"]:
        if metadata:
            raise TypeError(
                f"fit got {sorted(metadata)}, which it can pass on only with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return sample_weight, {}, {}
    router = model.get_metadata_routing()
    router.validate_metadata(method="fit", params=metadata)  # weights that all decline are no error
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    routed = router.route_params(caller="fit", params=weights | metadata)
    for_members = dict(routed["estimator"]["fit"])
    return for_members.pop("sample_weight", None), for_members, dict(routed["splitter"]["split"])
