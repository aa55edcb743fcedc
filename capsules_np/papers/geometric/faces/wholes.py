"""The upper layer: parts vote for faces and houses, and the votes are routed."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes
from capsules_np.layers.initial import normal
from capsules_np.papers.geometric.faces.presence import (
    WholePresenceCache,
    whole_presence_backward,
    whole_presence_forward,
)
from capsules_np.papers.geometric.faces.upper_votes import (
    ROLE_COUNT,
    UpperVotesCache,
    roles_of,
    upper_votes_backward,
    upper_votes_forward,
)
from capsules_np.papers.geometric.poses import (
    MeanPoseCache,
    mean_pose_backward,
    mean_pose_forward,
    pose_distance_forward,
)
from capsules_np.papers.geometric.routing import (
    SimilarityRoutingCache,
    similarity_routing_backward,
    similarity_routing_forward,
)
from capsules_np.papers.geometric.votes import as_complex

PART_COUNTS = np.array([4, 2])  # of a face and of a house
CLUSTER = 0.25  # votes that are closer than this, by the pose distance, are for one whole


@dataclass(frozen=True)
class RoutedParts:
    M: Array  # the parts' poses, (n, p, 4)
    role: Array  # (n, 2 p)
    V: Array  # (n, 2 p, j, 4)
    c: Array  # (n, 2 p, j)
    votes: UpperVotesCache
    routing: SimilarityRoutingCache


@dataclass(frozen=True)
class Whole:
    kind: int
    pose: Array  # (4,)
    presence: float
    parts: Array  # which of the page's parts chose it


UpperCache = tuple[RoutedParts, MeanPoseCache, WholePresenceCache]


@dataclass(frozen=True)
class UpperLayer:
    """Its only parameters are the part-whole relations W: one for each role and each whole."""

    iterations: int
    lam: float
    epsilon: float
    penalty: float  # for each loose part

    def route(self, params: Params, M: Array, kind: Array) -> RoutedParts:
        """Parts with poses M (n, p, 4) and kinds (n, p) vote, and the votes are routed."""
        role = roles_of(kind)
        V, votes = upper_votes_forward(params["relations.W"], M, role)
        a = (role >= 0).astype(V.dtype)  # a vote that is not cast gives no support
        t = np.broadcast_to(a[..., None], V.shape[:3])  # and gets no parent
        c, routing = similarity_routing_forward(
            V, a, t, iterations=self.iterations, lam=self.lam, epsilon=self.epsilon
        )
        return RoutedParts(M, role, V, c, votes, routing)

    def presence(self, routed: RoutedParts, P: Array) -> tuple[Array, WholePresenceCache]:
        """Of wholes with the poses P (n, j, 4). One page's parts may serve all n."""
        V, c = (np.broadcast_to(x, (len(P), *x.shape[1:])) for x in (routed.V, routed.c))
        z, (centre, q) = as_complex(routed.M)[0], as_complex(P[:, None])
        inside = (abs(z[..., None] - centre) < abs(q)) & (routed.role[:, 0::2, None] >= 0)
        return whole_presence_forward(V, c, P, inside=inside, N=PART_COUNTS, penalty=self.penalty)

    def forward(self, params: Params, M: Array, kind: Array) -> tuple[Array, Array, UpperCache]:
        """Each whole's presence (n, j) and pose (n, j, 4), for scenes with at most one of each."""
        routed = self.route(params, M, kind)
        P, mean = mean_pose_forward(routed.V, routed.c)
        presence, present = self.presence(routed, P)
        return presence, P, (routed, mean, present)

    def backward(self, dpresence: Array, dP: Array, cache: UpperCache) -> tuple[Params, Array]:
        """Return the parameters' gradients, and dM. The votes were used three times."""
        routed, mean, present = cache
        dV_presence, dc_presence, dP_presence = whole_presence_backward(dpresence, present)
        dV_mean, dc_mean = mean_pose_backward(dP + dP_presence, mean)
        dV_routing, _, _ = similarity_routing_backward(dc_presence + dc_mean, routed.routing)
        dW, dM = upper_votes_backward(dV_presence + dV_mean + dV_routing, routed.votes)
        return {"relations.W": dW}, dM

    def wholes(self, routed: RoutedParts) -> list[Whole]:
        """Every cluster of votes on one page, the most present first. Each vote is tried as one."""
        V, c = routed.V[0], routed.c[0]
        seeds, kinds = np.nonzero(c > 0.2)
        around, all_votes = np.broadcast_arrays(V[seeds, None], V)
        weight = c * (pose_distance_forward(around, all_votes)[0] < CLUSTER)
        P = mean_pose_forward(all_votes, weight)[0]
        presence = self.presence(routed, P)[0][range(len(seeds)), kinds]
        wholes, spent = [], np.zeros(c.shape, bool)
        for k in np.argsort(-presence, kind="stable"):
            if not spent[seeds[k], j := kinds[k]]:
                chose = weight[k, :, j] > 0.2
                spent[chose, j] = True
                parts = np.unique(np.flatnonzero(chose) // 2)
                wholes.append(Whole(int(j), P[k, j], float(presence[k]), parts))
        return wholes

    @staticmethod
    def shapes() -> Shapes:
        return {"relations.W": (ROLE_COUNT, len(PART_COUNTS), 5)}

    @classmethod
    def init(cls, rng: np.random.Generator) -> Params:
        """At first a part takes its whole to be almost itself. An eye's two roles start side by
        side, since one that started far behind would lose both eyes to the other.
        """
        W = normal(cls.shapes()["relations.W"], 0.1, rng)
        W[..., 2] += 1
        return {"relations.W": W}
