"""From a photograph or a drawing to ink, and no further."""

FRAME, BOX = 28, 20  # pixels along a side
