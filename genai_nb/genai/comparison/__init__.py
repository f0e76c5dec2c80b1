"""Sets evaluation runs side by side: which rows pair, what changed, and whether it is more than chance."""
