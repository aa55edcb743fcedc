"""The figures of the lessons, so that a cell of mathematics holds no drawing code."""
