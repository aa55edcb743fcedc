"""The face network as plain loops: slow, and sharing no code with the fast passes."""

import math

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.reference import perceptron
from capsules_np.papers.geometric import reference as lower

ROLES_OF = {0: (0, 1), 1: (2,), 2: (3,), 3: (4,), 4: (5,), -1: ()}


def upper_votes(W: Array, M: Array, role: Array) -> Array:
    V = np.zeros((*role.shape, W.shape[1], 4))
    for n, i in np.ndindex(role.shape):
        relations = W[role[n, i]] if role[n, i] >= 0 else np.tile([0, 0, 1, 0, 0], (W.shape[1], 1))
        V[n, i] = lower.similarity_votes(relations[None, None], M[n, i // 2][None, None])[0, 0]
    return V


def whole_presence(
    V: Array, c: Array, P: Array, *, inside: Array, N: Array, penalty: float
) -> Array:
    presence = np.zeros(P.shape[:2])
    for n, j in np.ndindex(presence.shape):
        agreed = loose = 0.0
        for p in range(inside.shape[1]):
            votes = (2 * p, 2 * p + 1)
            D = {i: float(lower.pose_distance(V[n, i, j], P[n, j])) for i in votes}
            agreed += max(c[n, i, j] * math.exp(-2 * D[i]) for i in votes)
            if inside[n, p, j]:
                loose += 1 - max(sum(c[n, i]) for i in votes)
        presence[n, j] = agreed / (N[j] + penalty * loose)
    return presence


def part_pose(params: Params, patches: Array, z: Array, q: Array, kind: int) -> Array:
    """The mean of some edges' votes for one kind of part, in pixels."""
    votes = []
    for patch, position, direction in zip(patches, z / 6, q, strict=True):
        out = perceptron(params, "voter", patch)
        relation = np.array([[[[*out[4 * kind : 4 * kind + 4], out[-2]]]]])
        frame = np.array([[[position.real, position.imag, direction.real, direction.imag]]])
        votes.append(lower.similarity_votes(relation, frame)[0, 0, 0])
    return np.asarray(np.mean(votes, axis=0) * [6, 6, 10, 10])


def wholes(
    W: Array, M: Array, kinds: list[int], *, lam: float, epsilon: float, penalty: float
) -> tuple[Array, Array]:
    """The presences and the poses of the face and the house, from one scene's parts M (p, 4)."""
    role = np.array([[(*ROLES_OF[kind], -1, -1)[r] for kind in kinds for r in (0, 1)]])
    V, cast = upper_votes(W, M[None], role), role[0] >= 0
    c = np.zeros(V.shape[:3])
    c[:, cast] = lower.similarity_routing(
        V[:, cast], np.ones((1, cast.sum())), lam=lam, epsilon=epsilon
    )
    P, inside = lower.mean_pose(V, c), np.zeros((1, len(M), 2), bool)
    for p, j in np.ndindex(len(M), 2):
        near = math.dist(M[p, :2], P[0, j, :2]) < math.hypot(*P[0, j, 2:])
        inside[0, p, j] = near and kinds[p] >= 0
    return whole_presence(V, c, P, inside=inside, N=np.array([4, 2]), penalty=penalty)[0], P[0]
