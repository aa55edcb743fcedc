"""Every operation, handed on from the folder that it belongs to.

Each is a pair of pure functions, as ``capsnet`` describes. Gradients come back in the order of the
inputs. Arguments are never changed, and the dtype is kept.
"""

from capsules_np.capsnet.decoder import (
    mask_backward,
    mask_forward,
    reconstruction_loss_backward,
    reconstruction_loss_forward,
)
from capsules_np.capsnet.length import length_backward, length_forward
from capsules_np.capsnet.margin_loss import margin_loss_backward, margin_loss_forward
from capsules_np.capsnet.squash import squash_backward, squash_forward
from capsules_np.capsnet.votes import votes_backward, votes_forward
from capsules_np.layers.activations import (
    relu_backward,
    relu_forward,
    sigmoid_backward,
    sigmoid_forward,
    softmax_backward,
    softmax_forward,
)
from capsules_np.layers.attention import attention_backward, attention_forward
from capsules_np.layers.conv import conv2d_backward, conv2d_forward
from capsules_np.layers.dense import dense_backward, dense_forward
from capsules_np.layers.fast_conv import fast_conv2d_backward, fast_conv2d_forward
from capsules_np.layers.norms import (
    batch_norm_backward,
    batch_norm_forward,
    layer_norm_backward,
    layer_norm_forward,
)
from capsules_np.layers.warp import bilinear_backward, bilinear_forward, warp_backward, warp_forward
from capsules_np.papers.attention.depthwise import (
    depthwise_conv2d_backward,
    depthwise_conv2d_forward,
)
from capsules_np.papers.attention.routing import exp_squash_backward, exp_squash_forward
from capsules_np.papers.cnn.operations import (
    cross_entropy_loss_backward,
    cross_entropy_loss_forward,
    max_pool_backward,
    max_pool_forward,
)
from capsules_np.papers.em.capsule_layers import (
    primary_matrix_capsules_backward,
    primary_matrix_capsules_forward,
)
from capsules_np.papers.em.routing import pose_votes_backward, pose_votes_forward
from capsules_np.papers.em.spread_loss import spread_loss_backward, spread_loss_forward
from capsules_np.papers.geometric.loss import (
    part_loss_backward,
    part_loss_forward,
    pose_loss_backward,
    pose_loss_forward,
    presence_loss_backward,
    presence_loss_forward,
    similarity_loss_backward,
    similarity_loss_forward,
)
from capsules_np.papers.geometric.poses import (
    mean_pose_backward,
    mean_pose_forward,
    pose_distance_backward,
    pose_distance_forward,
    top_down_backward,
    top_down_forward,
)
from capsules_np.papers.geometric.votes import (
    rigid_votes_backward,
    rigid_votes_forward,
    similarity_votes_backward,
    similarity_votes_forward,
)
from capsules_np.papers.glom.losses import island_loss_backward, island_loss_forward
from capsules_np.papers.scae.competing_losses import (
    part_mixture_backward,
    part_mixture_forward,
    sparsity_loss_backward,
    sparsity_loss_forward,
)
from capsules_np.papers.scae.matching_loss import matching_loss_backward, matching_loss_forward
from capsules_np.papers.scae.pixel_mixture import pixel_mixture_backward, pixel_mixture_forward
from capsules_np.papers.scae.poses import (
    affine_pose_backward,
    affine_pose_forward,
    object_votes_backward,
    object_votes_forward,
)

__all__ = [
    "affine_pose_backward",
    "affine_pose_forward",
    "attention_backward",
    "attention_forward",
    "batch_norm_backward",
    "batch_norm_forward",
    "bilinear_backward",
    "bilinear_forward",
    "conv2d_backward",
    "conv2d_forward",
    "cross_entropy_loss_backward",
    "cross_entropy_loss_forward",
    "dense_backward",
    "dense_forward",
    "depthwise_conv2d_backward",
    "depthwise_conv2d_forward",
    "exp_squash_backward",
    "exp_squash_forward",
    "fast_conv2d_backward",
    "fast_conv2d_forward",
    "island_loss_backward",
    "island_loss_forward",
    "layer_norm_backward",
    "layer_norm_forward",
    "length_backward",
    "length_forward",
    "margin_loss_backward",
    "margin_loss_forward",
    "mask_backward",
    "mask_forward",
    "matching_loss_backward",
    "matching_loss_forward",
    "max_pool_backward",
    "max_pool_forward",
    "mean_pose_backward",
    "mean_pose_forward",
    "object_votes_backward",
    "object_votes_forward",
    "part_loss_backward",
    "part_loss_forward",
    "part_mixture_backward",
    "part_mixture_forward",
    "pixel_mixture_backward",
    "pixel_mixture_forward",
    "pose_distance_backward",
    "pose_distance_forward",
    "pose_loss_backward",
    "pose_loss_forward",
    "pose_votes_backward",
    "pose_votes_forward",
    "presence_loss_backward",
    "presence_loss_forward",
    "primary_matrix_capsules_backward",
    "primary_matrix_capsules_forward",
    "reconstruction_loss_backward",
    "reconstruction_loss_forward",
    "relu_backward",
    "relu_forward",
    "rigid_votes_backward",
    "rigid_votes_forward",
    "sigmoid_backward",
    "sigmoid_forward",
    "similarity_loss_backward",
    "similarity_loss_forward",
    "similarity_votes_backward",
    "similarity_votes_forward",
    "softmax_backward",
    "softmax_forward",
    "sparsity_loss_backward",
    "sparsity_loss_forward",
    "spread_loss_backward",
    "spread_loss_forward",
    "squash_backward",
    "squash_forward",
    "top_down_backward",
    "top_down_forward",
    "votes_backward",
    "votes_forward",
    "warp_backward",
    "warp_forward",
]
