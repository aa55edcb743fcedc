"""The cheapest one-to-one assignment of rows to columns, by the Hungarian method."""

import numpy as np

from capsules_np._arrays import Array, check_shape


def cheapest_assignment(cost: Array) -> Array:
    """cost (n, size, size) -> for each of the n problems, the column of each row, (n, size).

    Rows are added one at a time. Each follows the shortest augmenting path to a free column, and
    every row on that path moves to the path's next column. The prices on rows and columns (the dual
    variables) keep every step's length from being negative, so Dijkstra's algorithm finds the path.
    All n problems are solved at once.
    """
    n, size, _ = check_shape("cost", cost, ("n", "size", cost.shape[-1]))
    check_shape("cost", cost, (n, size, size))
    cost, every = np.nan_to_num(cost.astype(np.float64), posinf=1e30, neginf=-1e30), np.arange(n)
    row_price, column_price = np.zeros((2, n, size))
    column_of, row_of = np.full((2, n, size), -1)
    for new in range(size):
        # Find the shortest path from the new row to a free column.
        distance = cost[:, new] - column_price
        came_from, settled = np.full((n, size), new), np.zeros((n, size), bool)
        end, searching = np.zeros(n, int), every
        while len(searching):
            column = np.where(settled[searching], np.inf, distance[searching]).argmin(axis=1)
            settled[searching, column], end[searching] = True, column
            taken = row_of[searching, column] >= 0
            searching, column = searching[taken], column[taken]
            row = row_of[searching, column]
            onward = cost[searching, row] - column_price[searching]
            onward += (distance[searching, column] - row_price[searching, row])[:, None]
            at, closer = np.nonzero((onward < distance[searching]) & ~settled[searching])
            distance[searching[at], closer] = onward[at, closer]
            came_from[searching[at], closer] = row[at]

        # Update the prices, and reassign the rows along the path, from its end backwards.
        column_price -= settled * (distance[every, end][:, None] - distance)
        moving = every
        while len(moving):
            row = came_from[moving, end]
            row_of[moving, end], left = row, column_of[moving, row]
            column_of[moving, row] = end
            moving, end = moving[left >= 0], left[left >= 0]
        reduced_cost = cost - column_price[:, None]
        row_price = np.take_along_axis(reduced_cost, column_of[:, :, None], 2)[..., 0]
    return column_of
