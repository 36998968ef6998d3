"""CLIP's frozen towers, and the prompts that describe each class to the text tower."""
