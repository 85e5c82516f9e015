"""The worked example: 3 users, 4 items, 10 ratings and rank 1."""

import numpy as np

R = np.array([[3, 5, 4, 5], [2, 4, np.nan, 5], [5, np.nan, 3, 4]])
M = ~np.isnan(R)
P = np.array([[0.5], [0.1], [0.2]])
Q = np.array([[0.1], [0.2], [0.2], [0.3]])
LR = 0.1
L2 = 0.1

for _array in (R, M, P, Q):
    _array.flags.writeable = False
