"""The bins of the decoded variable and their geometry."""
