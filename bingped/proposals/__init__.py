"""From a frame to ranked candidate boxes."""
