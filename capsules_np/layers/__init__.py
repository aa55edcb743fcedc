"""What any network uses: convolution, dense layers, activations, norms, attention and warping.

The optimisations for speed are kept here, so that the capsule code can look like its equations.
"""
