"""CapsNet (Sabour, Frosst and Hinton, 2017). Start here. From the smallest piece up:

    length, squash          what a capsule is
    votes, routing          how children choose their parents
    margin_loss             what the class capsules are trained on
    decoder, loss           the reconstruction loss, and the sum of the two losses
    model                   the whole network, from an image to a gradient

Each operation is a pair of pure functions, with the derivative under the equation:

    v, cache = squash_forward(s)
    ds = squash_backward(dv, cache)

``dv`` is ∂L/∂v for some loss L, and has the shape of ``v``. ``reference`` has the same passes as
plain loops, and ``cases`` the inputs on which the two are compared.
"""
