"""The parts of the axis analysis (`axis_info`): each op's rule, the user's hints, and what may be assumed."""
