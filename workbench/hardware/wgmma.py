"""The shapes of Hopper's `wgmma`, from the PTX manual."""

#: The warps that issue one together.
GROUP = 4
ROWS = 64
FEWEST_COLUMNS, MOST_COLUMNS = 8, 256
#: What one instruction takes of each line of a factor, along k.
DEPTH_BYTES = 32
