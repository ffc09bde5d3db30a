"""What the sections for Vulkan devices share."""
