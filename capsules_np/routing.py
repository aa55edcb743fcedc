"""Every kind of routing, handed on from its paper's folder."""

from capsules_np.capsnet.routing import dynamic_routing_backward, dynamic_routing_forward
from capsules_np.papers.attention.routing import (
    attention_routing_backward,
    attention_routing_forward,
)
from capsules_np.papers.em.capsule_layers import (
    class_capsules_backward,
    class_capsules_forward,
    conv_capsules_backward,
    conv_capsules_forward,
)
from capsules_np.papers.em.e_step import e_step_backward, e_step_forward
from capsules_np.papers.em.m_step import m_step_backward, m_step_forward
from capsules_np.papers.em.routing import em_routing_backward, em_routing_forward
from capsules_np.papers.geometric.routing import (
    kernel_routing_backward,
    kernel_routing_forward,
    similarity_routing_backward,
    similarity_routing_forward,
)

__all__ = [
    "attention_routing_backward",
    "attention_routing_forward",
    "class_capsules_backward",
    "class_capsules_forward",
    "conv_capsules_backward",
    "conv_capsules_forward",
    "dynamic_routing_backward",
    "dynamic_routing_forward",
    "e_step_backward",
    "e_step_forward",
    "em_routing_backward",
    "em_routing_forward",
    "kernel_routing_backward",
    "kernel_routing_forward",
    "m_step_backward",
    "m_step_forward",
    "similarity_routing_backward",
    "similarity_routing_forward",
]
