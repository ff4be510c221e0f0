"""Takes one model's rows and columns out of a block that may serve many."""

import math

from tuyere.kernels import F64, I32, Array, kernel

# In place of a device's own index:
UNSEEN = -1
UNWANTED = -2
NEW = -3


@kernel
def pick(
    columns: Array[I32, "signals"],
    shared: int,
    own: Array[I32, "devices"],
    device: Array[I32, "rows"],
    time: Array[F64, "rows"],
    values: Array[F64, "rows width"],
    own_device: Array[I32, "rows"],
    own_time: Array[F64, "rows"],
    own_values: Array[F64, "rows signals"],
) -> int:
    """Gives the number of rows taken; or -1 after marking as NEW the devices that must first be admitted.

    In a `shared` block, a row that has none of the columns is some other model's.
    """
    taken = 0
    strangers = False
    for row, each in enumerate(device):
        if own[each] == UNWANTED:
            continue
        ours = not shared
        for j, column in enumerate(columns):
            own_values[taken, j] = values[row, column]
            ours = ours or not math.isnan(values[row, column])
        if ours and own[each] < 0:
            own[each] = NEW
            strangers = True
        elif ours:
            own_device[taken] = own[each]
            own_time[taken] = time[row]
            taken += 1
    return -1 if strangers else taken
