"""The labeling screen, the Labeling tab and "Send to labeling"."""
