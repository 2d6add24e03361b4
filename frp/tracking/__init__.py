"""Multi-object tracking: motion models, association, and the schedule of detector calls."""
